import numpy as np
import pytest

from napari_cooc.tracking.detections import Detections
from napari_cooc.tracking.shots import assign_shots


@pytest.fixture
def assign_shots_to_scenes(make_point_instances):
    def list_shots(seeds, point_count=60, dimension_count=2):
        """Frames of one seed show the same random points, with noise of 1 pixel. A seed of None is an empty frame."""
        rng, frames = np.random.default_rng(99), []
        for seed in seeds:
            shape = 0 if seed is None else point_count, dimension_count
            centroids = np.random.default_rng(seed or 0).uniform(0, 300, shape) + rng.normal(0, 1, shape)
            frames.append(make_point_instances(centroids, 5.0, 300, (1,) * dimension_count))
        detections = Detections.from_frames(frames).remove_drift()
        return assign_shots(detections)[[rows[0] for rows in detections.steps]].tolist()

    return list_shots


@pytest.mark.parametrize("dimension_count", [2, 3])
@pytest.mark.parametrize("point_count", [20, 60, 2000])
def test_unrelated_frames_are_separate_shots_at_any_density(assign_shots_to_scenes, point_count, dimension_count):
    assert assign_shots_to_scenes(range(8), point_count, dimension_count) == list(range(8))


@pytest.mark.parametrize("point_count", [1, 3, 60])
def test_related_frames_are_one_shot(assign_shots_to_scenes, point_count):
    assert assign_shots_to_scenes([0] * 5, point_count) == [0] * 5


def test_cut_starts_a_new_shot(assign_shots_to_scenes):
    assert assign_shots_to_scenes([0, 0, 0, 1, 1, 1]) == [0, 0, 0, 3, 3, 3]


@pytest.mark.parametrize(("seed", "own_shot"), [(None, []), (1, [3])], ids=["empty", "unrelated"])
def test_one_faulty_frame_does_not_end_a_shot(assign_shots_to_scenes, seed, own_shot):
    assert assign_shots_to_scenes([0, 0, 0, seed, 0, 0, 0]) == [0, 0, 0, *own_shot, 0, 0, 0]


def test_duplicate_image_in_a_collection_is_a_separate_shot(assign_shots_to_scenes):
    assert assign_shots_to_scenes([0, 1, 1, 2, 3]) == [0, 1, 2, 3, 4]
