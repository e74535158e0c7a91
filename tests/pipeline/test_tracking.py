"""Tracks from end to end: masks that time corrects, masks from another tool, and arenas."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import napari_cooc as cooc
from napari_cooc.cli import main
from napari_cooc.engine.executor import Executor
from napari_cooc.pipeline.arena import shows_arena

CLIPS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/arena_clips.py")
CONTRAST = {"tokens.contrast": "bright"}


def make_faulty_frames():
    """Return 12 frames of 4 disks with a miss, a merge, a split and a speck, and the disks' labels."""
    labels = np.zeros((12, 90, 200), np.uint8)
    for time, plane in enumerate(labels):
        for label, x in enumerate((25, 80, 100, 155), 1):
            cv2.circle(plane, (x + time, 45), 8, label, -1)
    frames = 200 * (labels > 0).astype(np.uint8)
    frames[3][labels[3] == 1] = 0
    frames[5:7, 37:54, 86:106] = 200
    frames[8, :, 162:165] = 0
    frames[9, 10:18, 50:58] = 200
    return frames, labels


def test_time_fills_a_miss_undoes_a_merge_and_a_split_and_drops_a_speck(compute_iou):
    frames, labels = make_faulty_frames()
    result = cooc.discover(frames, settings=CONTRAST)
    masks = np.asarray(result.masks)
    assert result.lineage.drop(columns="id").to_numpy().tolist() == [[0, 11, 0]] * 4 and len(result.measurements) == 48
    for label in range(1, 5):
        track_id = masks[0][labels[0] == label].max()
        assert min(map(compute_iou, masks == track_id, labels == label, strict=True)) > 0.65
    assert result.measurements.query("frame == 3").link_score.min() < 0.5

    uncorrected = cooc.discover(frames, settings=CONTRAST | {"tracking.correct": False})
    assert uncorrected.measurements.groupby("frame").size()[[3, 5, 8, 9]].tolist() == [3, 3, 5, 5]


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.float32, lambda labels: labels > 0, lambda labels: labels.astype(np.uint32) * 50_000],
    ids=["labels", "float", "binary", "sparse"],
)
def test_given_masks_are_tracked_and_not_changed(dividing_labels, convert):
    result = cooc.track(convert(dividing_labels))
    np.testing.assert_array_equal(np.asarray(result.masks) > 0, dividing_labels > 0)
    lineage = result.lineage
    assert sorted(lineage.drop(columns="id").to_numpy().tolist()) == [
        [0, 3, 0],
        [0, 7, 0],
        [0, 7, 0],
        *[[4, 7, lineage.query("last == 3")["id"].item()]] * 2,
    ]


def test_one_small_label_in_a_large_frame_is_tracked():
    labels = np.zeros((4, 300, 300), np.uint16)
    labels[:, 50:52, 50:52] = 1
    assert cooc.track(labels).lineage.to_numpy().tolist() == [[1, 0, 3, 0]]


def test_palette_images_are_tracked_from_the_command_line(dividing_labels, tmp_path):
    (tmp_path / "masks").mkdir()
    for time, plane in enumerate(dividing_labels):
        image = Image.fromarray(plane)
        image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(1, 256, 765).tolist()])
        image.save(tmp_path / f"masks/{time}.png")
    assert main(["track", f"{tmp_path}/masks", "--out", f"{tmp_path}/out"]) == 0
    assert cooc.load(tmp_path / "out").lineage.equals(cooc.track(dividing_labels).lineage)


@pytest.mark.parametrize("value", [0.5, -1, 2**24, np.nan])
def test_values_that_are_no_labels_are_rejected(dividing_labels, value):
    with pytest.raises(cooc.CoocError, match="no label image"):
        cooc.track(np.where(dividing_labels == dividing_labels.max(), value, dividing_labels.astype(float)))


def render_arena(paths, size):
    return np.array(list(CLIPS["render_frames"](paths, size, np.random.default_rng(0))))


def test_twenty_similar_animals_keep_their_identities_through_crossings():
    paths = CLIPS["simulate_paths"](20, 150, (360, 480), np.random.default_rng(5))
    assert sum((cdist(points, points) < 10).sum() > 20 for points in paths) > 30
    result = cooc.discover(render_arena(paths, (360, 480)))
    assert result.model.selection.scene == "arena" and len(result.instances) == 20
    assert CLIPS["compute_idf1"](result.tracks, paths) >= 0.9


@pytest.fixture(scope="module")
def resting_arena():
    """Two animals, of which the first rests for 85% of the clip."""
    paths = CLIPS["simulate_paths"](2, 100, (150, 200), np.random.default_rng(1))
    paths[:, 0] = (
        np.array([30, 30]) + np.arange(-85, 15).clip(min=0)[:, None] * (0, 8) + np.arange(100)[:, None] * (0, 1e-6)
    )
    return render_arena(paths, (150, 200)), paths


@pytest.mark.parametrize("convert", [np.asarray, np.invert], ids=["dark", "bright"])
def test_resting_animal_is_found_under_changing_light(resting_arena, convert):
    frames, paths = resting_arena
    assert CLIPS["compute_idf1"](cooc.discover(convert(frames)).tracks, paths) >= 0.98


def test_arena_model_stores_no_image_and_applies_to_another_clip(resting_arena, tmp_path):
    frames, paths = resting_arena
    cooc.discover(frames).save(tmp_path / "out")
    assert max(array.size for array in np.load(tmp_path / "out/model.npz").values()) == 1
    tracks = cooc.load(tmp_path / "out").model.apply(frames[:, ::-1]).tracks
    assert CLIPS["compute_idf1"](tracks, paths * (-1, 1) + (149, 0)) >= 0.98


def test_number_of_animals_can_be_given(resting_arena):
    assert len(cooc.discover(resting_arena[0], settings={"tracking.animals": 1}).instances) == 1


def test_objects_of_which_many_never_move_are_no_arena():
    paths = CLIPS["simulate_paths"](12, 100, (240, 320), np.random.default_rng(2))
    paths[:, :7] = paths[0, :7]
    with Executor().activate() as executor:
        assert not shows_arena(executor, cooc.read(render_arena(paths, (240, 320))))


def test_arena_needs_a_sequence():
    with pytest.raises(cooc.CoocError, match="3 or more frames"):
        cooc.discover(np.eye(50), settings={"run.scene": "arena"})
