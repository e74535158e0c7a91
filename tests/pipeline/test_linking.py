import cv2
import numpy as np
import pytest
from skimage import data

import napari_cooc as cooc

FRAME_COUNT = 24


def make_disk_clip(*trajectories, has_occluder=False):
    """Return frames and labels of identical disks, each from (x, y) by (dx, dy) per frame. Later ones are in front."""
    frames = np.repeat(np.dstack([data.gravel()[:160, :320] // 2] * 3)[None], FRAME_COUNT, axis=0)
    truth, disk = (
        np.zeros(frames.shape[:3], np.uint8),
        cv2.circle(np.zeros((45, 45), np.uint8), (22, 22), 22, 1, -1) > 0,
    )
    texture = (data.grass()[:45, :45, None] * [0.5, 0.3, 0.1] + [120, 40, 0]).astype(np.uint8)
    for t in range(FRAME_COUNT):
        for track_id, (x, y, dx, dy) in enumerate(trajectories, 1):
            window = t, slice(y + dy * t, y + dy * t + 45), slice(x + dx * t, x + dx * t + 45)
            frames[window][disk], truth[window][disk] = texture[disk], track_id
    if has_occluder:
        frames[:, :60, 130:190], truth[:, :60, 130:190] = data.gravel()[:60, 130:190, None] // 2, 0
    return frames, truth


@pytest.mark.parametrize(
    "scene",
    [
        make_disk_clip((30, 50, 9, 0), (240, 65, -9, 0)),
        make_disk_clip((30, 10, 9, 0), (240, 100, -4, 0), has_occluder=True),
        make_disk_clip((115, 60, -4, 0), (145, 60, 4, 0)),
    ],
    ids=["crossing", "occluded", "initially touching"],
)
def test_identical_disks_are_one_class_with_separate_track_ids(scene, compute_iou):
    frames, truth = scene
    result = cooc.discover(frames, settings={"tokens.contrast": "off", "tokens.patches": 400, "clusters.objects": 1})
    masks = np.asarray(result.masks)
    assert [(instance.id, instance.object) for instance in result.instances] == [(1, 1), (2, 1)]
    for label in (1, 2):
        track_id = np.median(masks[0][truth[0] == label])
        assert min(compute_iou(masks[t] == track_id, truth[t] == label) for t in (0, -1)) > 0.7
        assert compute_iou(masks == track_id, truth == label) > 0.7
        last_row = result.tracks[result.tracks[:, 0] == track_id][-1]
        assert last_row[1:] == pytest.approx([FRAME_COUNT - 1, *np.argwhere(truth[-1] == label).mean(axis=0)], abs=3)


def test_stage_positions_are_tracked_independently():
    t, position, y, x = np.indices((4, 2, 120, 120))
    frames = ((y - 60 - 4 * position) ** 2 + (x - 30 - 5 * t) ** 2 < 64) * np.uint8(200)
    masks = np.asarray(cooc.discover(frames, axes="TRYX", settings={"tokens.contrast": "bright"}).masks)
    assert masks.max(axis=(2, 3)).tolist() in ([[1, 2]] * 4, [[2, 1]] * 4)


def test_ids_are_constant_through_depth_and_time():
    t, z, y, x = np.indices((3, 7, 160, 160))
    spheres = [
        (3 * (z - depth)) ** 2 + (y - row) ** 2 + (x - 30 - 5 * t) ** 2 < 64
        for depth in (2, 4)
        for row in (10 * depth, 80 + 10 * depth)
    ]
    result = cooc.discover((sum(spheres) * 200).astype(np.uint8), axes="TZYX", settings={"tokens.contrast": "bright"})
    masks = np.asarray(result.masks)
    assert masks.shape == t.shape and result.tracks.shape[1] == 5
    assert sorted(track_id for sphere in spheres for track_id in np.unique(masks[sphere & (masks > 0)])) == [1, 2, 3, 4]


def list_frame_ranges(result):
    return sorted((instance.first, instance.last, instance.frames) for instance in result.instances)


def test_unrelated_images_are_never_linked(make_cells):
    result = cooc.discover(np.concatenate([make_cells(1, seed)[0] for seed in range(6)]))
    assert list_frame_ranges(result) == [(index, index, 1) for index in range(6) for _ in range(12)]
    assert not len(result.track_graph.edges)


def test_cells_are_not_linked_across_a_cut(make_cells):
    result = cooc.discover(np.concatenate([make_cells(4, seed)[0] for seed in range(2)]))
    assert list_frame_ranges(result) == [(0, 3, 4)] * 12 + [(4, 7, 4)] * 12
    assert len(result.track_graph.edges) == 24 * 3


def test_large_object_is_not_linked_across_a_cut(compute_iou):
    frames, truth = (array[:12] for array in make_disk_clip((30, 50, 9, 0)))
    frames[6:] = np.where(truth[6:, ..., None], frames[6:], data.brick()[:160, :320, None])
    result = cooc.discover(frames, settings={"run.scene": "large", "tokens.patches": 400, "clusters.objects": 1})
    assert list_frame_ranges(result) == [(0, 5, 6), (6, 11, 6)]
    assert compute_iou(result.masks, truth) > 0.7


def test_blank_frame_does_not_end_tracks(make_cells):
    frames, labels = make_cells()
    frames[3] = 0
    result = cooc.discover(frames)
    assert list_frame_ranges(result) == [(0, 5, 5)] * 12
    masks = np.asarray(result.masks)
    assert all(len(np.unique(masks[(labels == label) & (masks > 0)])) == 1 for label in range(1, 13))


@pytest.mark.parametrize("method", [cooc.discover, cooc.cosegment])
def test_ids_are_constant_through_depth_and_end_at_a_gap(method, make_cells):
    frames, labels = make_cells(7)
    frames[3], labels[3] = 300, 0
    labels[4:][labels[4:] > 0] += 12
    section = "tokens" if method is cooc.discover else "parts"
    result = method(frames, axes="ZYX", settings={f"{section}.contrast": "bright"})
    masks = np.asarray(result.masks)
    is_shared = (masks > 0) & (labels > 0)
    assert masks.max() == len(set(zip(masks[is_shared], labels[is_shared], strict=True))) == 24
    assert not len(result.track_graph.edges)


def test_more_than_65535_tracks_keep_distinct_ids():
    side_count, cell = 257, np.pad(np.full((4, 4), 200, np.uint8), 3)
    frame = np.tile(cell, (side_count, side_count))
    result = cooc.discover(np.stack([frame, frame]), settings={"tokens.contrast": "bright"})
    ids = np.asarray(result.masks)[:, 5::10, 5::10]
    assert ids.dtype == np.uint32
    np.testing.assert_array_equal(np.sort(ids[0], axis=None), np.arange(1, side_count**2 + 1))
    np.testing.assert_array_equal(ids[1], ids[0])
    assert len(result.instances) == len(result.track_graph.edges) == side_count**2
