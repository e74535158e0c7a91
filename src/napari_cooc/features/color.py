"""Color features of (H, W, 3) uint8 RGB images."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.geometry import resize_image
from napari_cooc.core.regions import compute_region_means, find_region_centers
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.segmenters.mean_shift import convert_to_luv, mean_shift

LAB_WEIGHTS = np.array([0.5, 1, 1], np.float32)  # halving L reduces the sensitivity of distances to shading


@dataclass(frozen=True)
class ColorPatchParameters:
    """Mean-shift parameters of the oversegmentation in `extract_color_patches`."""

    spatial_bandwidth: float = 3
    """In pixels."""
    color_bandwidth: float = 3
    """In L*u*v* units."""
    min_size: int = 20
    """Minimum superpixel area, in pixels."""


@dataclass(frozen=True)
class PaletteParameters:
    """The Lab palette of `compute_color_descriptors`. It is densest near gray, like the colors of natural images."""

    lightness_levels: tuple[float, ...] = (10, 35, 60, 85)
    """Values of L, at each of which all chroma rings are repeated."""
    chroma_rings: tuple[tuple[float, int], ...] = ((0, 1), (14, 6), (32, 8), (60, 6))
    """(chroma, hue count) of each circle of equally spaced colors in the a-b plane."""
    sigma: float = 10
    """Standard deviation of the Gaussian soft assignment, in Lab units after LAB_WEIGHTS."""


DEFAULT_PATCH_PARAMETERS = ColorPatchParameters()
DEFAULT_PALETTE_PARAMETERS = PaletteParameters()


def extract_color_patches(
    image: np.ndarray, *, parameters: ColorPatchParameters = DEFAULT_PATCH_PARAMETERS
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) (row, column) centers and the (N, 3) mean L*u*v* colors of mean-shift superpixels."""
    labels = mean_shift(image, parameters.spatial_bandwidth, parameters.color_bandwidth, parameters.min_size)
    return find_region_centers(labels), compute_region_means(labels, convert_to_luv(image))


def compute_color_descriptors(
    image: np.ndarray, grid_shape: tuple[int, ...], *, parameters: PaletteParameters = DEFAULT_PALETTE_PARAMETERS
) -> np.ndarray:
    """Soft-assign the mean color of each grid cell to a palette. Returns (*grid_shape, palette size), L2-normalized."""
    cell_colors = resize_image(convert_to_lab(image), grid_shape).reshape(-1, 3)
    squared_distances = cdist(cell_colors * LAB_WEIGHTS, _build_palette(parameters) * LAB_WEIGHTS, "sqeuclidean")
    # Subtracting the minimum prevents underflow, and cancels in the normalization.
    min_squared_distances = squared_distances.min(axis=1, keepdims=True)
    similarities = np.exp((min_squared_distances - squared_distances) / (2 * parameters.sigma**2))
    return normalize_l2(similarities).reshape(*grid_shape, -1)


def _build_palette(parameters: PaletteParameters) -> np.ndarray:
    """Return the (palette size, 3) Lab colors."""
    rings = [
        chroma * np.exp(2j * np.pi * np.arange(hue_count) / hue_count) for chroma, hue_count in parameters.chroma_rings
    ]
    ab_values = np.concatenate(rings)  # complex: a + ib
    return np.array([(lightness, ab.real, ab.imag) for lightness in parameters.lightness_levels for ab in ab_values])


def convert_to_lab(image: np.ndarray) -> np.ndarray:
    """Convert RGB values from 0 to 255 to float32 CIE Lab, with L from 0 to 100."""
    return cv2.cvtColor(image * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
