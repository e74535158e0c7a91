"""Superpixels that follow both colour edges and a grid of patches."""

from dataclasses import dataclass

import numpy as np

from napari_cooc.core.geometry import resize_image, resize_labels
from napari_cooc.core.regions import find_region_centers, sample_labels
from napari_cooc.segmenters.mean_shift import mean_shift

PATCH_PIXELS = 8  # the side of a patch in the reduced image
FINE_MEAN_SHIFT = (3, 3, 10)  # spatial bandwidth, colour bandwidth and minimum size
COARSE_MEAN_SHIFT = (4, 6.5, 6)  # on an image of half that size


@dataclass(frozen=True)
class SuperpixelLayout:
    image: np.ndarray
    """(h, w, 3) uint8: the frame at `PATCH_PIXELS` for each patch."""
    superpixels: np.ndarray
    """(h, w) int32 labels from 0: the fine subregions, cut along the patches."""
    centers: np.ndarray
    """(superpixel_count, 2)."""
    subregions: np.ndarray
    """(2, superpixel_count): the fine and the coarse subregion of each superpixel."""


def segment_superpixel_layout(image: np.ndarray, grid_shape: tuple[int, int]) -> SuperpixelLayout:
    """Segment an RGB uint8 `image` that `grid_shape` patches cover."""
    size = grid_shape[0] * PATCH_PIXELS, grid_shape[1] * PATCH_PIXELS
    image = resize_image(image, size)
    fine = mean_shift(image, *FINE_MEAN_SHIFT)
    coarse = resize_labels(mean_shift(resize_image(image, (size[0] // 2, size[1] // 2)), *COARSE_MEAN_SHIFT), size)
    patch_indices = resize_labels(np.arange(grid_shape[0] * grid_shape[1]).reshape(grid_shape), size)
    superpixels = np.unique(patch_indices * (fine.max() + 1) + fine, return_inverse=True)[1].astype(np.int32)
    centers = find_region_centers(superpixels)
    subregions = np.stack([sample_labels(labels, centers) for labels in (fine, coarse)])
    return SuperpixelLayout(image, superpixels, centers, subregions)
