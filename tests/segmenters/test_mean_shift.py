import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data, measure

import napari_cooc as cooc
from napari_cooc.segmenters.fusion import fuse_regions
from napari_cooc.segmenters.mean_shift import convert_to_luv, find_modes


def compute_reference_modes(colors, spatial, stride):
    """Run mean shift independently from every pixel, on a lattice of `stride`. Returns the (H, W, 3) mode colors."""
    coordinates = np.argwhere(np.ones(colors.shape[:2]))
    points = np.hstack([coordinates / spatial, colors.reshape(-1, 3)])
    samples = points[(coordinates % stride == 0).all(axis=1)]
    mode_colors = []
    for point in points:
        for _ in range(20):
            offsets = samples - point
            in_kernel = ((offsets[:, :2] ** 2).sum(axis=1) < 1) & ((offsets[:, 2:] ** 2).sum(axis=1) < 1)
            shift = offsets[in_kernel].mean(axis=0) if in_kernel.any() else np.zeros(5)
            point = point + shift
            if shift @ shift < 0.01:
                break
        mode_colors.append(point[2:])
    return np.reshape(mode_colors, colors.shape)


@pytest.mark.parametrize(("spatial", "color", "stride"), [(4, 3, 1), (7, 6.5, 2), (14, 12, 4)])
def test_modes_match_the_reference_implementation(spatial, color, stride):
    colors = convert_to_luv(data.astronaut()[100:220:3, 150:300:3]) / np.float32(color)
    mode_indices, mode_colors = find_modes(colors, spatial)
    expected = compute_reference_modes(colors, spatial, stride)
    actual = mode_colors[mode_indices]
    error = np.linalg.norm(actual - expected, axis=2)
    unfiltered_error = np.linalg.norm(colors - expected, axis=2)
    assert np.median(error) < 0.25 * np.median(unfiltered_error) + 0.05
    assert (error < 0.5).mean() > 0.9  # 0.5 is the fusion threshold, in bandwidths
    expected_without_subsampling = compute_reference_modes(colors, spatial, stride=1)
    assert (np.linalg.norm(actual - expected_without_subsampling, axis=2) < 0.5).mean() > 0.8


def test_noisy_flat_regions_are_recovered_exactly():
    expected_labels = np.zeros((60, 90), int)
    expected_labels[10:40, 15:50], expected_labels[30:, 60:] = 1, 2
    colors = np.array([[200, 60, 60], [60, 200, 60], [90, 90, 200]])
    image = (colors[expected_labels] + np.random.default_rng(0).normal(0, 3, (60, 90, 3))).astype(np.uint8)
    np.testing.assert_array_equal(cooc.mean_shift(image, 7, 6.5, 50), expected_labels)


def test_regions_fuse_within_half_a_bandwidth_and_small_regions_merge_into_the_nearest_color():
    mode_colors = np.array([[0, 0, 0], [0.4, 0, 0], [5, 0, 0], [7, 0, 0]], np.float32)
    mode_indices = np.array([[0, 0, 1, 1, 2, 3, 3, 3]], np.int32)
    assert fuse_regions(mode_indices, mode_colors, 1).tolist() == [[0, 0, 0, 0, 1, 2, 2, 2]]
    assert fuse_regions(mode_indices, mode_colors, 2).tolist() == [[0, 0, 0, 0, 1, 1, 1, 1]]


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.5, 30), st.floats(0.5, 60), st.integers(0, 300))
def test_regions_are_connected_at_least_min_size_and_consecutive(height, width, spatial, color, min_size):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    labels = cooc.mean_shift(image, spatial, color, min_size)
    areas = np.bincount(labels.ravel())
    assert areas.min() >= max(1, min(min_size, labels.size))
    assert measure.label(labels, background=-1, connectivity=1).max() == len(areas)


def test_non_uint8_image_is_rejected():
    with pytest.raises(cooc.CoocError, match="RGB uint8"):
        cooc.mean_shift(np.zeros((8, 8, 3)), 4, 3, 20)
