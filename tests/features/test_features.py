import numpy as np
import pytest
from scipy.spatial.distance import cdist

from napari_cooc.features.color import extract_color_patches
from napari_cooc.features.harris import extract_harris_parts, normalize_windows
from napari_cooc.features.quantization import find_nearest_words, fit_k_means
from napari_cooc.features.sift import detect_sift_keypoints


def test_nearest_word_is_the_nearest_center():
    rng = np.random.default_rng(0)
    descriptors, centers = rng.random((3000, 5), np.float32), rng.random((7, 5), np.float32)
    np.testing.assert_array_equal(find_nearest_words(descriptors, centers), cdist(descriptors, centers).argmin(axis=1))


def test_k_means_converges_to_cluster_means_and_drops_empty_clusters():
    rng = np.random.default_rng(0)
    assert sorted(fit_k_means(np.array([[0.0], [2], [10], [12]]), 2, rng).ravel()) == [1, 11]
    assert fit_k_means(np.ones((9, 2)), 5, rng).tolist() == [pytest.approx([1, 1])]


def test_coordinates_are_in_row_column_order():
    image = np.zeros((90, 160, 3), np.uint8)
    image[26:35, 116:125] = 255
    for points, _ in (detect_sift_keypoints(image[..., 0]), extract_harris_parts(image, 1)):
        assert np.abs(points - [30, 120]).max() < 2
    assert [30, 120] in extract_color_patches(image)[0].tolist()


def test_blank_frames_have_no_keypoints():
    blank_image = np.zeros((60, 60, 3), np.uint8)
    assert detect_sift_keypoints(blank_image[..., 0])[1].shape == (0, 128)
    assert extract_harris_parts(blank_image, 10)[1].shape == (0, 625)


def test_dot_products_of_normalized_windows_are_correlations():
    windows = np.random.default_rng(0).integers(0, 256, (4, 625))
    np.testing.assert_allclose(
        normalize_windows(windows) @ normalize_windows(windows).T, np.corrcoef(windows), atol=1e-6
    )
