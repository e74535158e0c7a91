import numpy as np
import pytest

from napari_cooc.core.regions import compute_adjacency, compute_region_means, find_region_centers
from napari_cooc.segmenters.coding_length import compute_coding_length, segment_subregions


def test_region_means_centers_and_adjacency():
    labels = np.array([[0, 0, 0, 2], [0, 1, 0, 2], [0, 0, 0, 2]], np.int32)
    assert compute_region_means(labels, np.arange(12.0).reshape(3, 4, 1)).ravel().tolist() == [5, 5, 7]
    rows, columns = find_region_centers(labels).astype(int).T
    assert labels[rows, columns].tolist() == [0, 1, 2]  # region 0 is a ring, so its centroid is outside it
    assert compute_adjacency(labels).astype(int).tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]


def test_coding_length_matches_the_published_formula():
    vectors, distortion = np.random.default_rng(0).normal(1, 2, (30, 4)), 0.3
    mean, covariance = vectors.mean(axis=0), np.cov(vectors.T, bias=True)
    expected = (30 + 4) / 2 * np.log2(np.linalg.det(np.eye(4) + 4 / distortion**2 * covariance))
    expected += 4 / 2 * np.log2(1 + mean @ mean / distortion**2) - 30 * np.log2(30)
    assert compute_coding_length(30.0, vectors.sum(axis=0), vectors.T @ vectors, distortion) == pytest.approx(expected)


def test_subregions_separate_textures_of_equal_mean_color():
    image = np.full((80, 160, 3), 128, np.uint8)
    image[:, 80:] = np.random.default_rng(0).choice([36, 220], (40, 40, 1)).repeat(2, axis=0).repeat(2, axis=1)
    superpixels = np.arange(32, dtype=np.int32).reshape(4, 8).repeat(20, axis=0).repeat(20, axis=1)
    subregion_labels = segment_subregions(image, superpixels, 0.4).reshape(4, 8)
    assert len(set(subregion_labels[:, :3].flat)) == len(set(subregion_labels[:, 5:].flat)) == 1
    assert subregion_labels[0, 0] != subregion_labels[0, 7]
