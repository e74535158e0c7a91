from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile
from skimage import data

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.core.objects import drop_objects, merge_objects


@pytest.fixture(scope="module")
def horse_clip():
    """A horse that crosses a static cup, while the camera pans in the opposite direction."""
    scene, horse_mask = cv2.resize(data.coffee(), (420, 280)), ~data.horse()[::3, ::3]
    texture = (data.gravel()[: len(horse_mask), : horse_mask.shape[1], None] * [0.3, 0.5, 0.9]).astype(np.uint8)
    frames, truth = np.stack([scene[20:260, 3 * t : 3 * t + 360] for t in range(12)]), np.zeros((12, 240, 360), bool)
    for t in range(12):
        truth[t, 70 : 70 + len(horse_mask), 30 + 8 * t :][:, : horse_mask.shape[1]] = horse_mask
        frames[t][truth[t]] = texture[horse_mask]
    return SimpleNamespace(frames=frames, truth=truth)


@pytest.fixture(scope="module")
def horse_discovery(horse_clip):
    return cooc.discover(horse_clip.frames)


def test_moving_object_is_ranked_first(horse_discovery, horse_clip, compute_iou):
    assert compute_iou(np.asarray(horse_discovery.masks) == 1, horse_clip.truth) > 0.85


def test_classic_preset_ranks_the_moving_object_first(horse_clip, compute_iou):
    assert (
        compute_iou(np.asarray(cooc.discover(horse_clip.frames, preset="classic").masks) == 1, horse_clip.truth) > 0.7
    )


def test_loaded_model_reproduces_its_masks_and_detects_nothing_in_another_scene(horse_discovery, horse_clip, tmp_path):
    horse_discovery.save(tmp_path)
    loaded = cooc.load(tmp_path)
    assert loaded.objects == horse_discovery.objects and loaded.segmentations[0].shape[1:] == (240, 360)
    assert loaded.instances == horse_discovery.instances
    np.testing.assert_array_equal(loaded.model.apply(horse_clip.frames, workers=1).masks, horse_discovery.masks)
    unrelated_result = loaded.model.apply(data.astronaut())
    assert not np.asarray(unrelated_result.masks).any() and not unrelated_result.presence[0].present.any()


def test_presence_in_a_new_image_has_a_score_and_a_bounding_box(horse_discovery, horse_clip):
    row = horse_discovery.model.apply(horse_clip.frames[4, :, ::-1]).presence[0][0]
    rows, columns = np.nonzero(horse_clip.truth[4, :, ::-1])
    assert row.present and row.score > 0.7
    expected = rows.min(), columns.min(), rows.max() + 1, columns.max() + 1
    assert (row.top, row.left, row.bottom, row.right) == pytest.approx(expected, abs=8)


def test_extended_model_keeps_known_objects_and_adds_new_ones(horse_discovery, horse_clip, compute_iou, tmp_path):
    frames = np.stack([cv2.resize(data.rocket(), (360, 240))] * 8)
    disk = cv2.circle(np.zeros((240, 360), np.uint8), (80, 120), 45, 1, -1) > 0
    for t, frame in enumerate(frames):
        frame[np.roll(disk, 9 * t, axis=1)] = data.immunohistochemistry()[:240, :360][disk]
    horse_discovery.save(tmp_path)
    model = cooc.load(tmp_path).model.extended(frames)
    assert model.objects[: len(horse_discovery.objects)] == horse_discovery.objects and len(model.affinity) > len(
        horse_discovery.affinity
    )
    assert compute_iou(np.asarray(model.apply(horse_clip.frames[:4]).masks) == 1, horse_clip.truth[:4]) > 0.85
    assert compute_iou(model.apply(frames).mask(0) == 1, disk) > 0.85


def test_an_object_in_a_quarter_of_the_frames_is_found(horse_clip, compute_iou):
    scene = cv2.resize(data.coffee(), (420, 280))
    frames = np.concatenate([horse_clip.frames[:4], [scene[20:260, 3 * t : 3 * t + 360] for t in range(4, 16)]])
    masks = np.asarray(cooc.discover(frames).masks)
    assert max(compute_iou(masks[:4] == mask_id, horse_clip.truth[:4]) for mask_id in range(1, 6)) > 0.8


def test_stepwise_calls_match_discover_and_objects_can_be_edited(horse_clip, tmp_path):
    options = {"preset": "classic", "settings": {"clusters.objects": 3, "clusters.exact": True}, "cache": tmp_path}
    result = cooc.discover(horse_clip.frames, **options)
    tokens, segmentations = cooc.tokenize(horse_clip.frames, **options), cooc.multisegment(horse_clip.frames, **options)
    objects = cooc.cluster(cooc.cooccurrence(tokens, segmentations), tokens, segmentations)
    assert objects == result.objects and len(objects) == 3
    np.testing.assert_array_equal(cooc.detect(tokens, objects), result.detections)

    (merged_object,) = cooc.discover(
        horse_clip.frames, objects=drop_objects(merge_objects(objects, [1, 3]), [2]), **options
    ).objects
    assert set(merged_object.words) == {*objects[0].words, *objects[2].words}


@pytest.mark.parametrize("preset", ["default", "classic"])
def test_static_objects_are_found_under_a_moving_camera(compute_iou, preset):
    masks = np.asarray(cooc.discover(np.stack(list(cooc.read(samples.TABLE))[:120:5]), preset=preset).masks)
    truth = tifffile.imread(samples.DIRECTORY / "table_truth.tif")[:120:5]
    for label in (1, 2, 3):
        assert max(compute_iou(masks == mask_id, truth == label) for mask_id in (1, 2, 3)) > 0.85
    assert (masks > 3).mean() < (0.005 if preset == "classic" else 1e-9)


def test_cells_are_segmented_by_intensity_and_each_keeps_its_id(compute_iou, tmp_path):
    cooc.discover(samples.NUCLEI).save(tmp_path)
    result = cooc.load(tmp_path)
    assert "by contrast" in repr(result) and len(result.tokens[0]) == 18
    masks, truth = np.asarray(result.masks), tifffile.imread(samples.DIRECTORY / "nuclei_truth.tif")
    assert compute_iou(masks, truth) > 0.9
    assert (
        min(
            compute_iou(masks == np.median(masks[truth == mask_id]), truth == mask_id)
            for mask_id in np.unique(truth)[1:]
        )
        > 0.75
    )


@pytest.mark.parametrize("preset", ["default", "classic", "paper"])
@pytest.mark.parametrize("shape", [(1, 50), (2, 3), (300, 1), (30, 40)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_frames_give_a_result_that_can_be_saved(preset, shape, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape, 3), np.uint8)
    frames[1] = 255
    cooc.discover(frames, preset=preset, settings={"tokens.patches": 64}).save(tmp_path)
    result = cooc.load(tmp_path)
    assert result.masks.shape == frames.shape[:3] and np.isfinite(result.detections).all()


def test_dropping_the_intensity_object_gives_empty_masks(tmp_path):
    cooc.discover(samples.NUCLEI, objects=[]).save(tmp_path / "out")
    result = cooc.load(tmp_path / "out")
    assert not result.objects and not result.instances and not np.asarray(result.masks).any()
    assert len(result.tokens[0]) == 18 and len(result.detections[0]) == 0


@pytest.mark.parametrize("preset", ["classic", "paper"])
def test_objects_from_another_vocabulary_are_rejected(horse_clip, preset):
    frames, settings = horse_clip.frames[:3], {"tokens.patches": 144, "frames.size": 160, "clusters.exact": True}
    objects = cooc.discover(frames, preset=preset, settings=settings).objects
    assert objects and cooc.discover(frames, preset=preset, settings=settings, objects=objects).objects == objects
    for source, overrides in ((frames, {"run.seed": 1}), (frames[:, ::-1], {})):
        with pytest.raises(cooc.CoocError, match="objects has object 1, whose words are from another vocabulary"):
            cooc.discover(source, preset=preset, settings=settings | overrides, objects=objects)


def test_objects_from_another_scene_type_are_rejected(horse_discovery, horse_clip, make_cells):
    cells = make_cells()[0]
    with pytest.raises(cooc.CoocError, match="another vocabulary"):
        cooc.discover(cells, objects=horse_discovery.objects[:1])
    with pytest.raises(cooc.CoocError, match="another vocabulary"):
        cooc.discover(horse_clip.frames[:2], preset="classic", objects=cooc.discover(cells).objects)
