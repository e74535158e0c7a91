"""The model of both methods for small bright or dark objects on a flat background.

It works on pixels at the input's own size, since any patch would be coarser than the objects' outlines.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.types import Frame, ProbabilityMaps
from napari_cooc.features.intensity import Polarity, compute_contrast_ratio
from napari_cooc.features.pixel_features import FEATURE_COUNT, LOG_OFFSET, iterate_pixel_features
from napari_cooc.models.scribbles import iterate_scribbles

LOGIT_SCALE = 4
CONTRAST_ONLY_WEIGHTS = LOGIT_SCALE * np.array([1, *[0] * (FEATURE_COUNT - 1), -np.log(1 + LOG_OFFSET)])
"""The pixel weights, and their offset, that put the boundary at a contrast ratio of 1."""


@dataclass(frozen=True)
class ScribbleFitParameters:
    frame_count: int = 12
    """Besides those with scribbles."""
    max_pixel_count: int = 5000
    """From each frame, and from each scribble."""
    scribble_weight: float = 0.07
    """Of one scribble, against 1 for all the foreground that contrast finds."""
    contradiction_distance: float = 0.4
    """Within this feature distance of a scribble, the labels from contrast that contradict it are ignored."""
    regularization: float = 1e-3
    """Toward `CONTRAST_ONLY_WEIGHTS`."""


PARAMETERS = ScribbleFitParameters()


@dataclass(frozen=True)
class IntensityWeights:
    pixel_weights: np.ndarray | None = None
    """Of the pixel features, followed by the offset, if hints have taught any."""


@dataclass(frozen=True)
class IntensityModel:
    polarity: Polarity
    object_width: float = 0.0
    """In pixels. 0 measures it in each frame."""
    pixel_weights: np.ndarray | None = None

    def predict_probabilities(self, frame: Frame, features: None = None) -> ProbabilityMaps:
        ratio = self._compute_ratio(frame)
        if self.pixel_weights is None:
            likelihood = np.divide(ratio, 2, out=ratio)
        else:
            *weights, offset = (self.pixel_weights / (2 * LOGIT_SCALE)).astype(np.float32)
            likelihood = np.full(ratio.shape, offset + 0.5, np.float32)
            for plane, weight in zip(iterate_pixel_features(frame.rgb, ratio), weights, strict=True):
                likelihood += plane * weight
        return ProbabilityMaps(likelihood.clip(0, 1, out=likelihood)[None])

    def fit_pixel_weights(self, frames: Iterable[Frame], rng: np.random.Generator) -> np.ndarray:
        """Return weights that follow the scribbles on some of `frames`, and elsewhere the contrast."""
        contrast_samples, scribble_samples = [], []
        for frame in frames:
            ratio = self._compute_ratio(frame)
            scribbles = [] if frame.scribbles is None else list(iterate_scribbles(frame.scribbles))
            pixel_sets = [rng.integers(ratio.size, size=PARAMETERS.max_pixel_count)]
            pixel_sets += [sample_rows(np.flatnonzero(mask), PARAMETERS.max_pixel_count, rng) for mask, _ in scribbles]
            pixels = np.concatenate(pixel_sets)
            table = np.column_stack([plane.ravel()[pixels] for plane in iterate_pixel_features(frame.rgb, ratio)])
            random_rows, *scribble_rows = np.split(table, np.cumsum([len(each) for each in pixel_sets[:-1]]))
            contrast_samples.append((random_rows, ratio.ravel()[pixel_sets[0]] > 1))
            for rows, (_, is_foreground) in zip(scribble_rows, scribbles, strict=True):
                scribble_samples.append((rows, np.full(len(rows), is_foreground)))

        contrast_rows, contrast_labels = map(np.concatenate, zip(*contrast_samples, strict=True))
        sample_weights = [np.full(len(contrast_rows), 1 / max(contrast_labels.sum(), 1))]
        for rows, labels in scribble_samples:
            distances = KDTree(rows).query(contrast_rows)[0] / PARAMETERS.contradiction_distance
            sample_weights[0] *= 1 - np.exp(-(distances**2)) * (contrast_labels != labels[0])
            sample_weights.append(np.full(len(rows), PARAMETERS.scribble_weight / len(rows)))
        rows, labels = map(np.concatenate, zip(*contrast_samples, *scribble_samples, strict=True))
        return _fit_logistic_regression(rows, labels, np.concatenate(sample_weights))

    def _compute_ratio(self, frame: Frame) -> np.ndarray:
        return compute_contrast_ratio(frame.compute_intensity(), self.polarity, self.object_width)


def _fit_logistic_regression(rows: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Shrink toward `CONTRAST_ONLY_WEIGHTS`, where scikit-learn's logistic regression can only shrink toward 0."""
    from scipy.optimize import minimize

    rows, sample_weights = np.column_stack([rows, np.ones(len(rows))]), sample_weights / sample_weights.sum()

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, deviation = rows @ weights, weights - CONTRAST_ONLY_WEIGHTS
        cross_entropy = sample_weights @ (np.logaddexp(0, logits) - labels * logits)
        gradient = rows.T @ (sample_weights * (expit(logits) - labels)) + PARAMETERS.regularization * deviation
        return cross_entropy + PARAMETERS.regularization * (deviation @ deviation) / 2, gradient

    return minimize(compute_loss, CONTRAST_ONLY_WEIGHTS, jac=True, method="L-BFGS-B").x
