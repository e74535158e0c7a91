import numpy as np
from skimage.filters import threshold_otsu

from napari_cooc.masks.growing import compute_otsu_threshold, grow_object, merge_similar_regions


def make_path_adjacency(vertex_count):
    return np.eye(vertex_count, k=1, dtype=bool) | np.eye(vertex_count, k=-1, dtype=bool)


def test_closest_neighbors_merge_first_into_their_area_weighted_mean():
    merged_values = merge_similar_regions(
        np.array([0, 0.025, 0.045, 0.5]), np.array([1, 1, 3, 1]), make_path_adjacency(4), 0.03
    )
    np.testing.assert_allclose(merged_values, [0, 0.04, 0.04, 0.5])


def test_otsu_threshold_of_weighted_levels_matches_that_of_the_raw_values():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.integers(0, 120, 300), rng.integers(90, 250, 100)])
    levels, counts = np.unique(values, return_counts=True)
    np.testing.assert_array_equal(values > compute_otsu_threshold(levels, counts), values > threshold_otsu(values))


def test_otsu_threshold_is_the_midpoint_between_the_classes():
    assert compute_otsu_threshold(np.float32([[0, 1], [8, 9]])) == 4.5


def test_otsu_threshold_of_constant_values_is_that_value():
    assert compute_otsu_threshold(np.full(5, 0.25)) == 0.25


def test_growing_includes_only_regions_connected_to_a_seed():
    values = np.array([0, 1, 0.62, 0.05, 0.6, 0.1])  # threshold t = 0.35: only index 1 exceeds (1 + t) / 2
    assert grow_object(values, np.ones(6), make_path_adjacency(6), 0.03).tolist() == [
        False,
        True,
        True,
        False,
        False,
        False,
    ]
