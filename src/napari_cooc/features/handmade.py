"""Patch features that need no weights: edges, colour, position and saliency."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_image
from napari_cooc.core.types import FeatureGrid
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.errors import CoocError
from napari_cooc.features.color import convert_to_lab
from napari_cooc.features.saliency import compute_saliency_cues

type FeatureFunction = Callable[[np.ndarray], np.ndarray]
"""A user's function from an RGB uint8 image to (rows, columns, features) planes of any size."""

LAB_PALETTE = np.array(
    [
        (lightness, a, b)
        for lightness in (15, 45, 70, 95)
        for a, b in ((0, 0), (20, 20), (-20, 25), (0, -25), (5, 30), (45, 25))
    ],
    np.float32,
)
POSITION_ANCHORS = np.linspace(-0.8, 0.8, 5)  # along each axis, where the frame spans -1 to 1


@dataclass(frozen=True)
class HandmadeParameters:
    patch_pixels: int = 8
    """The side of a patch in the image that is analysed."""
    orientation_count: int = 6
    position_weight: float = 0.4
    """Relative to edges and colour. Photographers put one kind of object in much the same position."""
    saliency_weight: float = 0.07
    """Small, or the discriminant would only learn to repeat the saliency that its seed labels came from."""
    color_bandwidth: float = 500
    """The squared Lab distance over which the similarity to a palette colour falls by e."""
    position_bandwidth: float = 0.15


PARAMETERS = HandmadeParameters()


def extract_handmade_patches(
    image: np.ndarray, grid_shape: tuple[int, int], feature_function: FeatureFunction | None = None
) -> FeatureGrid:
    """Describe an RGB uint8 `image`. `feature_function` replaces the edges, colour and position."""
    rows, columns = (length * PARAMETERS.patch_pixels for length in grid_shape)
    lab = convert_to_lab(resize_image(image, (rows, columns)))
    cues = resize_image(compute_saliency_cues(resize_image(lab, (rows // 2, columns // 2))), grid_shape)
    barrier_distance, color_contrast = cues[..., 0], cues[..., 1]
    cues = np.dstack([cues, barrier_distance * color_contrast])
    if feature_function:
        descriptors = _average_over_patches(np.atleast_3d(np.asarray(feature_function(image), np.float32)), grid_shape)
    else:
        edges, colors = _describe_edges(lab[..., 0], grid_shape), _describe_colors(resize_image(lab, grid_shape))
        descriptors = np.dstack([edges, colors, PARAMETERS.position_weight * _describe_positions(grid_shape)])
    details = PARAMETERS.saliency_weight * np.dstack([cues, _blur_planes(cues, 2)])
    return FeatureGrid(normalize_l2(descriptors), details, barrier_distance + color_contrast)


def _average_over_patches(planes: np.ndarray, grid_shape: tuple[int, int]) -> np.ndarray:
    if planes.ndim != 3 or not planes.size or not np.isfinite(planes).all():
        raise CoocError(f"The feature function gave shape {planes.shape}: return finite (rows, columns, features).")
    return np.dstack([resize_image(plane, grid_shape) for plane in np.moveaxis(planes, 2, 0)])


def _blur_planes(planes: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(planes, (0, 0), sigma)


def _describe_edges(lightness: np.ndarray, grid_shape: tuple[int, int]) -> np.ndarray:
    """Return gradient magnitude by orientation, and flatness: in each patch, around it, and on its four sides."""
    count = PARAMETERS.orientation_count
    dy, dx = np.gradient(_blur_planes(lightness, 0.8))
    magnitude = np.sqrt(dy**2 + dx**2) + np.float32(1e-6)
    planes = []
    for angle in np.arange(count, dtype=np.float32) * np.float32(np.pi / count):
        cosine = (dy * np.sin(angle) + dx * np.cos(angle)) / magnitude
        planes.append(magnitude * np.square(np.square(np.square(cosine))))
    planes += [np.exp(-magnitude / scale) for scale in (0.5, 2)]
    center = np.sqrt(np.dstack([resize_image(plane, grid_shape) for plane in planes]))
    center[..., :count] /= 3 * center[..., :count].mean() + 0.1
    padded = np.pad(_blur_planes(center, 1), ((2, 2), (2, 2), (0, 0)), mode="edge")
    sides = [padded[y : y + grid_shape[0], x : x + grid_shape[1]] for y, x in ((0, 2), (4, 2), (2, 0), (2, 4))]
    return np.dstack([center, _blur_planes(center, 3), *sides])


def _describe_colors(lab: np.ndarray) -> np.ndarray:
    similarities = np.exp(-((lab[:, :, None] - LAB_PALETTE) ** 2).sum(axis=3) / PARAMETERS.color_bandwidth)
    return similarities / (similarities.sum(axis=2, keepdims=True) + 1e-6)


def _describe_positions(grid_shape: tuple[int, int]) -> np.ndarray:
    """Return each patch's proximity to a 5×5 lattice of anchors."""
    offsets = (np.linspace(-1, 1, length)[:, None] - POSITION_ANCHORS for length in grid_shape)
    rows, columns = (np.exp(-(offset**2) / PARAMETERS.position_bandwidth) for offset in offsets)
    return np.einsum("ya,xb->yxab", rows, columns).reshape(*grid_shape, -1).astype(np.float32)
