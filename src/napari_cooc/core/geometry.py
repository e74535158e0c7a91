"""Resizing, tiling and coordinate conversion. Every `size` is (height, width)."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import cv2
import numpy as np

type Window = tuple[slice, slice]

# Minimum axis lengths, in pixels, for OpenCV's fast 2× downsampling. It shifts the end of an odd-length axis by one
# pixel, which is negligible only on a long axis.
MIN_EVEN_HALVING_LENGTH = 400
MIN_ODD_HALVING_LENGTH = 1000


def compute_scaled_size(size: Sequence[int], longest_side: float) -> tuple[int, int]:
    """Scale `size` so that its longest side is `longest_side`, preserving the aspect ratio."""
    scale = longest_side / max(size[:2])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def compute_grid_shape(size: Sequence[int], cell_count: float) -> tuple[int, int]:
    """Return the (rows, columns) of a grid of approximately `cell_count` square cells that covers `size`."""
    scale = (cell_count / size[0] / size[1]) ** 0.5
    row_count, column_count = (int(np.clip(round(length * scale), 1, cell_count)) for length in size[:2])
    return row_count, column_count


def iterate_tiles(size: Sequence[int], max_tile_size: int, margin: int) -> Iterator[tuple[Window, Window, Window]]:
    """Partition an image into near-equal tiles with sides of at most `max_tile_size` pixels.

    Yields (tile, padded, crop). `tile` and `padded` index the image, and `padded` extends `tile` by up to `margin`
    pixels on each side. `crop` removes that margin: `image[padded][crop]` equals `image[tile]`.
    """
    row_slices = _split_axis(size[0], max_tile_size, margin)
    column_slices = _split_axis(size[1], max_tile_size, margin)
    for rows, columns in product(row_slices, column_slices):
        tile, padded, crop = zip(rows, columns, strict=True)
        yield tile, padded, crop


def _split_axis(length: int, max_tile_size: int, margin: int) -> list[tuple[slice, slice, slice]]:
    """Return the (tile, padded, crop) slices of `iterate_tiles` along one axis."""
    tile_count = math.ceil(length / max_tile_size)
    boundaries = np.linspace(0, length, tile_count + 1).round().astype(int).tolist()
    slices = []
    for start, stop in pairwise(boundaries):
        leading_margin = min(start, margin)
        padded = slice(start - leading_margin, stop + margin)
        crop = slice(leading_margin, leading_margin + stop - start)
        slices.append((slice(start, stop), padded, crop))
    return slices


def resize_image(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize an (H, W[, C]) image to `size`: by area averaging to downsample, and bilinearly to upsample."""
    height, width = size[:2]
    while _can_halve_axis(image.shape[0], height) and _can_halve_axis(image.shape[1], width):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    is_downsampling = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR)


def _can_halve_axis(length: int, target_length: int) -> bool:
    min_length = MIN_ODD_HALVING_LENGTH if length % 2 else MIN_EVEN_HALVING_LENGTH
    return length >= max(2 * target_length, min_length)


def compute_foreground_fraction(mask: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize a boolean `mask` to `size`, and return the float32 foreground fraction of each output pixel."""
    return resize_image(mask.astype(np.float32), size)


def resize_longest_side(image: np.ndarray, longest_side: float) -> np.ndarray:
    """Resize `image` so that its longest side is `longest_side` pixels, preserving the aspect ratio."""
    return resize_image(image, compute_scaled_size(image.shape, longest_side))


def limit_longest_side(image: np.ndarray, longest_side: int) -> np.ndarray:
    """Downsample `image` if its longest side exceeds `longest_side` pixels. Otherwise return it unchanged."""
    return resize_longest_side(image, longest_side) if max(image.shape[:2]) > longest_side else image


def resize_labels(labels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize the last two axes of `labels` by nearest-neighbor sampling."""
    if tuple(size) == labels.shape[-2:]:
        return labels
    row_indices, column_indices = (
        ((np.arange(target_length) + 0.5) * source_length / target_length).astype(int)
        for target_length, source_length in zip(size, labels.shape[-2:], strict=True)
    )
    return labels.take(row_indices, axis=-2).take(column_indices, axis=-1)


def rescale_points(points: np.ndarray, source_size: Sequence[int], target_size: Sequence[int]) -> np.ndarray:
    """Convert (N, 2) (row, column) coordinates between image sizes. Pixel centers have integer coordinates."""
    return (points + 0.5) * np.divide(target_size, source_size) - 0.5


def compute_depths(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's float32 distance to the nearest one outside the boolean `mask`.

    OpenCV's last bits depend on the alignment of its buffers, so the squares are rounded to the integers that they are.
    """
    depths = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.sqrt(np.rint(np.square(depths.clip(max=sum(mask.shape)))))
