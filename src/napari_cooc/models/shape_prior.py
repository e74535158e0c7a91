"""The model of `cosegment` in the paper preset: local shape priors (Liu et al., 3.1.1) and their mask map (3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.config.schema import CodebookSettings, GraphSettings
from napari_cooc.core.regions import find_region_centers
from napari_cooc.core.types import Frame, ProbabilityMaps, Tokens
from napari_cooc.errors import CoocError
from napari_cooc.features.keypoints import HarrisFeatures
from napari_cooc.hybrid_graph.association import compute_spatial_association
from napari_cooc.hybrid_graph.codebook import (
    cluster_parts,
    compute_cluster_centers,
    compute_refinement_dependence,
    select_important_clusters,
)
from napari_cooc.hybrid_graph.relations import compute_part_dependence, fit_relation_table, match_words
from napari_cooc.hybrid_graph.solver import solve_hybrid_graph
from napari_cooc.segmenters.coding_length import segment_subregions
from napari_cooc.segmenters.superpixels import segment_superpixels


@dataclass(frozen=True)
class ShapePriorWeights:
    """Visual words, and the Gaussian of the distance between each pair of them."""

    words: np.ndarray
    distance_means: np.ndarray
    distance_sigmas: np.ndarray
    min_match_correlation: float


def fit_shape_prior(
    sample: Sequence[HarrisFeatures],
    settings: CodebookSettings,
    alpha: float,
    *,
    max_part_count: int = 3000,
    min_sigma: float = 5.0,
) -> ShapePriorWeights:
    """The refinement graph is dense, so the images share `max_part_count`, and each gives its strongest corners."""
    parts_per_image = max_part_count // len(sample)
    windows = np.concatenate([features.windows[:parts_per_image] for features in sample])
    points_by_image = [features.points[:parts_per_image] for features in sample]
    if not len(windows):
        raise CoocError("The images have no corners to learn from: check that they are not blank, or very thin.")
    clusters = cluster_parts(windows, settings.correlation)
    if settings.refine:
        image_indices = np.repeat(np.arange(len(sample)), [len(points) for points in points_by_image])
        points = np.concatenate(points_by_image)
        dependence = compute_refinement_dependence(windows, points, image_indices, settings.decay)
        selected_clusters = select_important_clusters(dependence, clusters, settings.words, alpha)
    else:
        selected_clusters = np.argsort(-np.bincount(clusters), kind="stable")[: settings.words]
    words = compute_cluster_centers(windows, clusters, selected_clusters)
    matched_parts = ((features.points, match_words(features.windows, words, settings.match)) for features in sample)
    return ShapePriorWeights(words, *fit_relation_table(matched_parts, min_sigma), settings.match)


@dataclass(frozen=True)
class ShapePriorModel:
    weights: ShapePriorWeights
    graph_settings: GraphSettings

    def predict_probabilities(self, frame: Frame, features: HarrisFeatures) -> ProbabilityMaps:
        points, weights, settings = features.points, self.weights, self.graph_settings
        superpixels = segment_superpixels(features.image, settings.superpixels)
        subregions = segment_subregions(features.image, superpixels, settings.distortion)
        association = compute_spatial_association(points, find_region_centers(superpixels), subregions, settings)
        matches = match_words(features.windows, weights.words, weights.min_match_correlation)
        dependence = compute_part_dependence(points, matches, weights.distance_means, weights.distance_sigmas)
        solution = solve_hybrid_graph(np.pad(dependence, (0, len(subregions))), association, settings.alpha)

        part_likelihoods, mask_map = map(_rescale_to_unit_range, np.split(solution, [len(points)]))
        word_indices = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        return ProbabilityMaps(
            mask_map.astype(np.float32)[superpixels][None],
            Tokens(points, word_indices, np.array(superpixels.shape), part_likelihoods.astype(np.float32)),
            subregions=subregions.astype(np.uint16)[superpixels],
            superpixels=superpixels,
        )


def _rescale_to_unit_range(values: np.ndarray) -> np.ndarray:
    """Values that differ only by rounding, as where no part matched a word, all become 0."""
    if not len(values) or np.ptp(values) < 1e-7:
        return np.zeros_like(values)
    return (values - values.min()) / np.ptp(values)
