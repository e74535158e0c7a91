"""GraphCutSettings refinement: conversion of a foreground likelihood to a full-resolution binary mask by graph cuts."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.config.schema import GraphCutSettings
from napari_cooc.core.geometry import compute_grid_shape, iterate_tiles, resize_image
from napari_cooc.masks.cues import (
    compute_color_log_likelihood_ratio,
    compute_local_color_score,
    compute_pairwise_weights,
)
from napari_cooc.masks.min_cut import solve_min_cut


@dataclass(frozen=True)
class RefinementParameters:
    """Parameters of `refine_mask_with_graph_cut` that are not user settings."""

    likelihood_weight: float = 6.0
    """Weight of the likelihood in the unary term. The weights in `GraphCutSettings` are relative to it."""
    local_radius_divisor: float = 18.0
    """The radius of the local color model is the square root of the pixel count, divided by this."""
    max_pixel_count: int = 500_000
    """A larger frame is segmented at about this pixel count, and then at full resolution in tiles on the boundary."""
    tile_size: int = 192
    """Maximum side of those tiles, in pixels."""
    tile_margin: int = 24
    """Context around each tile, and the radius of its local color model, in pixels."""
    coarse_mask_sigma: float = 1.0
    """Standard deviation of the Gaussian that smooths the coarse mask before upsampling, in coarse pixels."""
    min_tile_range: int = 64
    """A tile is on the boundary if the range of the upsampled mask (0 to 255) in it exceeds this."""


@dataclass(frozen=True)
class SmoothingParameters:
    """Parameters of `smooth_mask_with_graph_cut` that are not user settings."""

    likelihood_weight: float = 6.0
    """Weight of the likelihood in the unary term."""
    pairwise_weight: float = 0.3
    """Constant cost of each pair of neighbors with different labels."""
    tile_size: int = 256
    """Maximum side of the tiles that are solved independently, in pixels."""
    tile_margin: int = 12
    """Context around each tile, in pixels."""


DEFAULT_REFINEMENT = RefinementParameters()
DEFAULT_SMOOTHING = SmoothingParameters()


def refine_mask_with_graph_cut(
    frame: np.ndarray,
    likelihood: np.ndarray,
    settings: GraphCutSettings,
    *,
    parameters: RefinementParameters = DEFAULT_REFINEMENT,
) -> np.ndarray:
    """Segment `frame` with unary terms from `likelihood` and color models, and contrast-sensitive pairwise weights.

    `frame` is (H, W, 3) uint8 RGB, and `likelihood` is a 2D float32 array of any resolution, from 0 to 1.
    Returns an (H, W) boolean mask. If `settings.cuts` is 0, the likelihood is only resized and thresholded.
    """
    size = frame.shape[:2]
    if not settings.cuts:
        return resize_image(likelihood, size) > settings.threshold
    is_downsampled = size[0] * size[1] > parameters.max_pixel_count
    image = resize_image(frame, compute_grid_shape(size, parameters.max_pixel_count)) if is_downsampled else frame
    scores = resize_image(likelihood, image.shape[:2]) - np.float32(settings.threshold)
    local_radius = round(scores.size**0.5 / parameters.local_radius_divisor)
    mask = _iterate_graph_cuts(image, scores, local_radius, settings, parameters.likelihood_weight)
    return _refine_boundary_tiles(frame, mask, settings, parameters) if is_downsampled else mask


def smooth_mask_with_graph_cut(
    likelihood: np.ndarray, settings: GraphCutSettings, *, parameters: SmoothingParameters = DEFAULT_SMOOTHING
) -> np.ndarray:
    """Threshold a full-resolution (H, W) float32 `likelihood`, and remove pixel noise with constant pairwise weights.

    Returns an (H, W) boolean mask. If `settings.cuts` is 0, the likelihood is only thresholded.
    """
    threshold = np.float32(settings.threshold)
    mask = likelihood > threshold
    if not settings.cuts:
        return mask
    for tile, padded, crop in iterate_tiles(mask.shape, parameters.tile_size, parameters.tile_margin):
        if mask[padded].any():
            unary = parameters.likelihood_weight * (likelihood[padded] - threshold)
            pairwise_weights = np.full((4, *unary.shape), parameters.pairwise_weight, np.float32)
            mask[tile] = solve_min_cut(unary, pairwise_weights)[crop]
    return mask


def _refine_boundary_tiles(
    frame: np.ndarray, coarse_mask: np.ndarray, settings: GraphCutSettings, parameters: RefinementParameters
) -> np.ndarray:
    """Upsample `coarse_mask` to the size of `frame`, and repeat the graph cuts in each tile on its boundary."""
    smoothed_mask = cv2.GaussianBlur(coarse_mask * np.uint8(255), (0, 0), parameters.coarse_mask_sigma)
    soft_mask = resize_image(smoothed_mask, frame.shape[:2])
    mask = soft_mask > 127
    for tile, padded, crop in iterate_tiles(mask.shape, parameters.tile_size, parameters.tile_margin):
        if np.ptp(soft_mask[tile]) > parameters.min_tile_range:
            scores = 2 * (soft_mask[padded] / np.float32(255) - 0.5)  # from -1 to 1
            padded_mask = _iterate_graph_cuts(
                frame[padded], scores, parameters.tile_margin, settings, parameters.likelihood_weight
            )
            mask[tile] = padded_mask[crop]
    return mask


def _iterate_graph_cuts(
    image: np.ndarray, scores: np.ndarray, local_radius: int, settings: GraphCutSettings, score_weight: float
) -> np.ndarray:
    """Alternate `settings.cuts` times between fitting the color models and solving the cut, from `scores` > 0."""
    mask = scores > 0
    if mask.all() or not mask.any():
        return mask
    # numba would compile separate specializations for non-contiguous and read-only arrays.
    image = np.require(image, requirements=["C", "W"])
    pairwise_weights = compute_pairwise_weights(image, settings.smoothness)
    for _ in range(settings.cuts):
        unary = score_weight * scores + settings.color * compute_color_log_likelihood_ratio(image, mask)
        if settings.local_color:
            unary += settings.local_color * compute_local_color_score(image, mask, local_radius)
        mask = solve_min_cut(unary.astype(np.float32, copy=False), pairwise_weights)
    return mask
