"""Hints: scribbles of "this" and "not this", and how they change a model's scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_foreground_fraction
from napari_cooc.core.types import FeatureGrid, Frame, Instances, ProbabilityMaps
from napari_cooc.core.vectors import normalize_l2

FOREGROUND_LABEL, BACKGROUND_LABEL = 1, 2


@dataclass(frozen=True)
class ScribbleParameters:
    min_patch_fraction: float = 0.1
    """A scribble decides the patches that it covers more of than this."""
    similarity_margin: float = 0.12
    """The cosine by which a scribble's word may trail the codebook's best, and still get half of a patch's weight."""
    sufficient_similarity: float = 0.78
    """The cosine that always gets half."""
    temperature: float = 0.04


PARAMETERS = ScribbleParameters()


@dataclass(frozen=True)
class ScribbleRefiner:
    """Makes the mask of a single class agree with the scribbles on its own frame."""

    has_instances: bool = False
    """Whether the labels are separate objects, which must stay so."""

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        if frame.scribbles is None:
            return instances
        if not self.has_instances:
            mask = apply_hard_constraints(instances.labels > 0, frame.scribbles)
            return Instances.from_class_mask(mask, frame.spacing)
        labels = constrain_labels(instances.labels, frame.scribbles)
        return Instances.from_labels(labels, np.ones(labels.max() + 1, np.uint8), frame.spacing)


def constrain_labels(labels: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    """Erase under "not this". A scribble of "this" extends the instance that it mostly lies on, or adds one."""
    constrained = labels.astype(np.int32)
    for mask, is_foreground in iterate_scribbles(scribbles):
        if is_foreground:
            counts = np.bincount(constrained[mask], minlength=2)[1:]
            constrained[mask & (constrained == 0)] = 1 + (counts.argmax() if counts.any() else constrained.max())
        else:
            constrained[mask] = 0
    return constrained


def iterate_scribbles(scribbles: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the boolean mask of each connected scribble in (Y, X) `scribbles`, and whether it marks foreground."""
    for label in (FOREGROUND_LABEL, BACKGROUND_LABEL):
        count, components = cv2.connectedComponents((scribbles == label).view(np.uint8))
        for component in range(1, count):
            yield components == component, label == FOREGROUND_LABEL


def compute_scribble_words(grid: FeatureGrid, scribbles: np.ndarray) -> list[np.ndarray]:
    """Return a row for each scribble: the mean descriptor under it, followed by 1 for foreground or 0."""
    rows = []
    for mask, is_foreground in iterate_scribbles(scribbles):
        descriptor = normalize_l2(compute_foreground_fraction(mask, grid.shape).ravel() @ grid.flat_descriptors)
        rows.append(np.append(descriptor, np.float32(is_foreground)))
    return rows


def blend_scribble_scores(
    scores: np.ndarray, descriptors: np.ndarray, words: np.ndarray, scribble_words: np.ndarray
) -> np.ndarray:
    """Move the score of each of `descriptors` toward the label of a scribble that matches it as well as `words` do."""
    best_similarities = (descriptors @ words.T).max(axis=1, keepdims=True)
    baselines = (best_similarities - PARAMETERS.similarity_margin).clip(max=PARAMETERS.sufficient_similarity)
    weights = np.exp((descriptors @ scribble_words[:, :-1].T - baselines) / PARAMETERS.temperature)
    return ((scores.ravel() + weights @ scribble_words[:, -1]) / (1 + weights.sum(axis=1))).reshape(scores.shape)


def apply_hard_constraints(plane: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    """Return a frame's scores or mask, of any size, set to 1 or 0 where its `scribbles` lie."""
    foreground, background = (
        compute_foreground_fraction(scribbles == label, plane.shape) for label in (FOREGROUND_LABEL, BACKGROUND_LABEL)
    )
    is_constrained = np.maximum(foreground, background) > PARAMETERS.min_patch_fraction
    return np.where(is_constrained, foreground > background, plane).astype(plane.dtype)
