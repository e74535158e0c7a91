from math import exp

import numpy as np
import pytest
from scipy.stats import norm

from napari_cooc.config.schema import GraphSettings
from napari_cooc.hybrid_graph.association import compute_spatial_association
from napari_cooc.hybrid_graph.codebook import cluster_parts, compute_refinement_dependence, select_important_clusters
from napari_cooc.hybrid_graph.relations import compute_part_dependence, fit_relation_table


def test_part_clustering_is_invariant_to_brightness_and_contrast():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 625))
    labels = cluster_parts(np.array([a, b, 3 * a + 5, b + 0.3 * rng.random(625), -a]), 0.7)
    assert labels[0] == labels[2] and labels[1] == labels[3] and len(set(labels)) == 3


def test_relation_table_fits_a_gaussian_to_each_pair_of_words():
    matches = np.array([[1, 0, 0], [0, 1, 0]], bool)
    mean, sigma = fit_relation_table(
        [(np.array([[0, 0], [0, distance]]), matches) for distance in (10, 30)], min_sigma=1
    )
    assert (mean[0, 1], sigma[0, 1], mean[1, 0]) == (20, 10, 20)
    assert sigma[0, 0] == sigma[0, 2] == np.inf
    assert fit_relation_table([(np.array([[0, 0], [3, 4]]), matches)], min_sigma=2)[1][0, 1] == 2


def test_dependence_averages_over_matching_word_pairs():
    points = np.array([[0, 0], [0, 10], [0, 25], [0, 40]])
    matches = np.array([[1, 0], [1, 1], [0, 1], [0, 0]], bool)
    mean, sigma = np.array([[12.0, 20], [20, 5]]), np.array([[4.0, 8], [8, 3]])
    density_01, density_02 = (norm.pdf(10, 12, 4) + norm.pdf(10, 20, 8)) / 2, norm.pdf(25, 20, 8)
    dependence = compute_part_dependence(points, matches, mean, sigma)
    np.testing.assert_allclose(dependence[0], np.array([0, density_01, density_02, 0]) / (density_01 + density_02))
    np.testing.assert_allclose(dependence.sum(axis=1), [1, 1, 1, 0])


def test_association_matches_equation_6():
    part_points, superpixel_centers = np.array([[0, 0], [0, 3]]), np.array([[4, 0], [4, 2], [9, 0]])
    subregion_labels = np.array([0, 0, 1])
    association = compute_spatial_association(
        2 * part_points, 2 * superpixel_centers, subregion_labels, GraphSettings(), distance_unit=2
    )
    assert association[0, 1] == pytest.approx(exp(-0.04 * 9))
    assert association[1, 2] == association[2, 1] == pytest.approx(exp(-0.2 * 5))
    assert association[2, 3] == pytest.approx(exp(-0.04 * 4) + 1)
    assert association[2, 4] == pytest.approx(exp(-0.04 * 25))


def test_refinement_dependence_decays_with_gray_distance_over_distinctiveness():
    windows, image_indices = np.array([[0], [10], [4], [34]]), np.array([0, 0, 1, 1])
    points = np.array([[0, 0], [0, 5], [0, 0], [0, 3]])  # distinctiveness is 10/5 in image 0 and 30/3 in image 1
    expected_weights = np.exp(-0.2 * np.array([0 / 2, 10 / 2, 4 / 10, 34 / 10]))
    np.testing.assert_allclose(
        compute_refinement_dependence(windows, points, image_indices, 0.2)[0], expected_weights / expected_weights.sum()
    )


def test_importance_is_size_times_total_score():
    dependence = np.tile(
        [0.1, 0.1, 0.3, 0.5], (4, 1)
    )  # each expected_weights is the stationary distribution: Imp = 0.4, 0.3, 0.5
    assert select_important_clusters(dependence, np.array([0, 0, 1, 2]), 2, alpha=1).tolist() == [2, 0]
