"""Patch features from DINOv2."""

import cv2
import numpy as np

from napari_cooc.core.geometry import iterate_tiles, resize_image
from napari_cooc.core.types import FeatureGrid
from napari_cooc.networks.dinov2 import PATCH_SIZE, Dinov2

# In patches. The cost of attention grows with the square of their number.
TILE_SIDE, TILE_MARGIN = 40, 4
MAX_UNTILED_PATCHES = (TILE_SIDE + TILE_MARGIN) ** 2


def extract_learned_patches(image: np.ndarray, grid_shape: tuple[int, int], network: Dinov2) -> FeatureGrid:
    """Describe an RGB uint8 `image` by last-layer tokens (its semantics) and middle-layer tokens (its appearance)."""
    image = resize_image(image, (grid_shape[0] * PATCH_SIZE, grid_shape[1] * PATCH_SIZE))
    tile_side = TILE_SIDE if grid_shape[0] * grid_shape[1] > MAX_UNTILED_PATCHES else max(grid_shape)
    planes: list[np.ndarray] = []
    for tile, padded_tile, interior in iterate_tiles(grid_shape, tile_side, TILE_MARGIN):
        window = tuple(slice(span.start * PATCH_SIZE, span.stop * PATCH_SIZE) for span in padded_tile)
        tokens = network.extract_tokens(image[window])
        outputs = tokens.last, tokens.middle, tokens.class_attention / tokens.class_attention.mean()
        planes = planes or [np.empty(grid_shape + output.shape[2:], np.float32) for output in outputs]
        for plane, output in zip(planes, outputs, strict=True):
            plane[tile] = output[interior]
    descriptors, details, attention = planes
    # The median removes the attention that the network puts on a few arbitrary patches.
    return FeatureGrid(descriptors, details, cv2.medianBlur(attention, 3))
