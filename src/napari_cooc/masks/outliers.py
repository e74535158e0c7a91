"""Rejecting masks and components whose appearance differs from that of the object in other frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_foreground_fraction, resize_labels
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.core.vectors import normalize_l2


@dataclass(frozen=True)
class OutlierCriteria:
    """Similarities are cosines between mean embeddings."""

    max_distance_ratio: float = 3.2
    """An outlier lies this many times further from the others than the median does."""
    min_subgroup_size: int = 3
    subgroup_similarity_ratio: float = 0.85
    """A subgroup of that many mutually similar masks needs only this fraction of the minimum similarity."""
    component_similarity_ratio: float = 0.75
    """The fraction that one component needs, since it may be only a head, or far away."""
    min_component_patches: int = 4
    """Smaller components are not judged."""


CRITERIA = OutlierCriteria()


@dataclass(frozen=True)
class Exemplars:
    embeddings: np.ndarray
    """(N, D): the object's mean embedding in each sample frame that shows it."""
    min_similarity: float
    """Below this, a mask shows something else. If it is negative, every mask is accepted."""


@dataclass(frozen=True)
class OutlierRefiner:
    """Removes what is unlike `exemplars` from the mask of a single class."""

    exemplars: Exemplars

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        assert maps.embeddings is not None
        mask = reject_outlier_components(instances.labels > 0, maps.embeddings.astype(np.float32), self.exemplars)
        return Instances.from_class_mask(mask, frame.spacing)


def compute_mean_embedding(embeddings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the unit-length mean of (rows, columns, D) `embeddings`, which is 0 if all `weights` are."""
    return normalize_l2(weights.astype(np.float32).ravel() @ embeddings.reshape(weights.size, -1))


def find_inliers(embeddings: np.ndarray, similarity_bounds: tuple[float, float]) -> tuple[np.ndarray, float]:
    """Return which of (N, D) `embeddings` belong to the class, and the minimum similarity of one that does.

    The class grows from its densest half, so that a rarer subgroup belongs too if it is linked or near to it. The
    minimum similarity stays within `similarity_bounds`, as fractions of the median. N must be at least 2.
    """
    similarities, is_present = embeddings @ embeddings.T, embeddings.any(axis=1)
    is_other = ~np.eye(len(embeddings), dtype=bool)
    scores = _average_top_two(similarities[is_other].reshape(len(embeddings), -1))
    median = float(np.median(scores[is_present])) if is_present.any() else 0.0
    lower_bound, upper_bound = (bound * median for bound in similarity_bounds)
    min_similarity = float(np.clip(1 - CRITERIA.max_distance_ratio * (1 - median), lower_bound, upper_bound))

    is_in_subgroup = (similarities >= min_similarity).sum(axis=1) >= CRITERIA.min_subgroup_size
    required = np.where(is_in_subgroup, CRITERIA.subgroup_similarity_ratio * min_similarity, min_similarity)
    is_inlier = scores >= median - 1e-6
    while (is_new_inlier := ~is_inlier & (_average_top_two(similarities[:, is_inlier]) >= required)).any():
        is_inlier |= is_new_inlier
    return is_inlier, min_similarity


def reject_outlier_components(mask: np.ndarray, embeddings: np.ndarray, exemplars: Exemplars) -> np.ndarray:
    """Return a boolean `mask` without its outlier components, or empty if the rest is an outlier too."""
    if exemplars.min_similarity < 0:
        return mask

    def compute_similarity(weights: np.ndarray) -> np.ndarray:
        return _average_top_two(exemplars.embeddings @ compute_mean_embedding(embeddings, weights))

    count, components = cv2.connectedComponents(mask.view(np.uint8))
    patch_components = resize_labels(components, embeddings.shape[:2])
    min_component_similarity = CRITERIA.component_similarity_ratio * exemplars.min_similarity
    is_kept = np.arange(count) > 0
    for label in np.flatnonzero(np.bincount(patch_components.ravel())[1:] >= CRITERIA.min_component_patches) + 1:
        is_kept[label] = compute_similarity(patch_components == label) >= min_component_similarity
    mask = mask if is_kept[1:].all() else is_kept[components.astype(np.intp)]
    return mask & (
        compute_similarity(compute_foreground_fraction(mask, embeddings.shape[:2])) >= exemplars.min_similarity
    )


def _average_top_two(similarities: np.ndarray) -> np.ndarray:
    """Average the two greatest values along the last axis, so that one chance match is not enough."""
    return np.sort(similarities)[..., -2:].mean(axis=-1)
