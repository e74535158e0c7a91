"""Estimation of mask quality without ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import (
    compute_foreground_fraction,
    limit_longest_side,
    rescale_points,
    resize_image,
    resize_labels,
)
from napari_cooc.core.regions import sample_labels
from napari_cooc.core.types import Instances


@dataclass(frozen=True)
class ConfidenceParameters:
    """Parameters of `estimate_confidence`."""

    max_side: int = 1024
    """The likelihood is downsampled to at most this longest side, in pixels."""
    probability_slope: float = 2.0
    """Slope of the clipped linear map from likelihood to foreground probability, which maps 0.5 to 0.5."""
    sobel_kernel_size: int = 5
    """Aperture of the gradient filter, in pixels."""
    error_per_boundary_pixel: float = 5.0
    """Expected number of misclassified pixels per boundary pixel that lies on no image edge."""


DEFAULT_PARAMETERS = ConfidenceParameters()


def estimate_confidence(
    frame: np.ndarray,
    mask: np.ndarray,
    likelihood: np.ndarray,
    *,
    parameters: ConfidenceParameters = DEFAULT_PARAMETERS,
) -> float:
    """Estimate the Jaccard index of `mask` from `likelihood`, with a penalty for boundary pixels on no image edge.

    `frame` is (H, W, 3) uint8 RGB, `mask` is (H, W) boolean, and `likelihood` is a 2D float array of any resolution.
    Returns a value from 0 to 1, which is 0 for an empty mask.
    """
    likelihood = limit_longest_side(likelihood, parameters.max_side)
    foreground = compute_foreground_fraction(mask, likelihood.shape) > 0.5
    if not foreground.any():
        return 0.0
    foreground_area = foreground.sum()
    intercept = (1 - parameters.probability_slope) / 2
    probability = (parameters.probability_slope * likelihood + intercept).clip(0, 1)
    soft_jaccard = probability[foreground].sum() / (foreground_area + probability[~foreground].sum())

    gradient = _compute_gradient_magnitude(resize_image(frame, likelihood.shape), parameters.sobel_kernel_size)
    boundary = cv2.morphologyEx(foreground.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    weak_boundary_length = np.exp(-gradient[boundary] / (gradient.mean() + 1e-6)).sum()
    error_fraction = parameters.error_per_boundary_pixel * weak_boundary_length / foreground_area
    return float(soft_jaccard / (1 + error_fraction))


def score_instances(instances: Instances, probabilities: np.ndarray) -> np.ndarray:
    """Return each instance's mean of its class's plane of (class_count, h, w) uint8 `probabilities`, from 0 to 1."""
    size, regions = probabilities.shape[1:], instances.regions
    if not len(regions):
        return np.zeros(0, np.float32)
    labels, class_indices = resize_labels(instances.labels, size), instances.class_ids.astype(int) - 1
    points = rescale_points(regions.centroids, instances.labels.shape, size)
    scores = sample_labels(np.moveaxis(probabilities, 0, 2), points)[np.arange(len(regions)), class_indices]
    scores, (rows, columns) = scores.astype(np.float32), np.nonzero(labels)
    region_rows = regions.make_lookup(np.arange(len(regions)))[labels[rows, columns]]
    areas = np.bincount(region_rows, minlength=len(regions))
    sums = np.bincount(region_rows, probabilities[class_indices[region_rows], rows, columns], len(regions))
    return np.divide(sums, areas, out=scores, where=areas > 0) / 255  # an instance below one cell keeps its center's


def discount_outlines(scores: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Multiply `scores` by the IoU of a disc of each of `widths` with one whose outline lies a pixel farther out."""
    return (scores / (1 + 4 / widths)).astype(np.float32)


def _compute_gradient_magnitude(image: np.ndarray, kernel_size: int) -> np.ndarray:
    """Return the (H, W) float32 Sobel gradient magnitude of a uint8 RGB `image` in Lab space."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    gradient_y = cv2.Sobel(lab, cv2.CV_32F, dx=0, dy=1, ksize=kernel_size)
    gradient_x = cv2.Sobel(lab, cv2.CV_32F, dx=1, dy=0, ksize=kernel_size)
    channel_weights = np.array([[(100 / 255) ** 2, 1, 1]])  # 8-bit Lab scales L by 255 / 100
    return np.sqrt(cv2.transform(gradient_y * gradient_y + gradient_x * gradient_x, channel_weights))
