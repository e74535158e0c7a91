"""Mean-shift segmentation (Comaniciu and Meer, 2002): mode seeking, region fusion and small-region merging."""

import math

import cv2
import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.errors import CoocError
from napari_cooc.segmenters.fusion import fuse_regions

# The density is estimated on a subsampled lattice. The lattice is stored as overlapping vertical strips, so that
# every kernel window is one contiguous range of WINDOW_LENGTH floats and the loop over it vectorizes.
MAX_LATTICE_RADIUS = 4  # upper bound of the spatial bandwidth, in lattice samples
STRIP_STEP = 2 * MAX_LATTICE_RADIUS  # lattice columns between the origins of consecutive strips
STRIP_WIDTH = 4 * MAX_LATTICE_RADIUS  # STRIP_STEP plus a margin of MAX_LATTICE_RADIUS on each side
WINDOW_LENGTH = 2 * MAX_LATTICE_RADIUS * STRIP_WIDTH
PADDING_COLOR = 1e4  # value of samples outside the image, which excludes them from every kernel

MAX_ITERATIONS = 20  # per starting pixel
CONVERGENCE_SQUARED_SHIFT = 0.01  # iteration stops below this squared shift, in bandwidths
MAX_BASIN_SQUARED_DISTANCE = 0.25  # a pixel on a trajectory gets its mode below this color distance, in bandwidths


def mean_shift(image: np.ndarray, spatial: float, color: float, min_size: int) -> np.ndarray:
    """Segment an image by mean shift in the joint space of position and L*u*v* color.

    Parameters
    ----------
    image : (H, W, 3) uint8 array
        An RGB image.
    spatial, color : float
        The kernel bandwidths, in pixels and in L*u*v* units.
    min_size : int
        Minimum region area, in pixels. A smaller region is merged into the adjacent region of the nearest color.

    Returns
    -------
    labels : (H, W) int32 array
        Connected regions, numbered consecutively from 0.
    """
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or image.size == 0:
        raise CoocError(
            f"image must be a non-empty RGB uint8 array of shape (H, W, 3), not {image.dtype} {image.shape}."
        )
    if not (spatial > 0 and color > 0):
        raise CoocError(f"The bandwidths must be positive, not spatial={spatial} and color={color}.")
    normalized_colors = convert_to_luv(image) / np.float32(color)
    mode_indices, mode_colors = find_modes(normalized_colors, spatial)
    return fuse_regions(mode_indices, mode_colors, int(min_size))


def convert_to_luv(image: np.ndarray) -> np.ndarray:
    """Convert an (H, W, 3) uint8 RGB image to float32 L*u*v*.

    Gamma is not decoded, as in EDISON, so that published color bandwidths remain valid.
    """
    return cv2.cvtColor(image * np.float32(1 / 255), cv2.COLOR_LRGB2Luv)


def find_modes(colors: np.ndarray, spatial_bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the density mode to which each pixel converges.

    `colors` is (H, W, 3) float32, divided by the color bandwidth, and `spatial_bandwidth` is in pixels.
    Returns the (H, W) int32 mode indices and the (mode_count, 3) float32 mode colors.
    """
    stride = math.ceil(spatial_bandwidth / MAX_LATTICE_RADIUS)
    lattice_radius = np.float32(spatial_bandwidth / stride)
    return _seek_modes(colors, _build_lattice_strips(colors, stride), stride, lattice_radius)


@jit
def _build_lattice_strips(colors: np.ndarray, stride: int) -> np.ndarray:
    """Subsample `colors` by `stride` into a (strip_count, 3, padded_row_count * STRIP_WIDTH) float32 array."""
    row_count, column_count = (colors.shape[0] - 1) // stride + 1, (colors.shape[1] - 1) // stride + 1
    strip_count, padded_row_count = column_count // STRIP_STEP + 1, row_count + 2 * MAX_LATTICE_RADIUS
    strips = np.full((strip_count, 3, padded_row_count * STRIP_WIDTH), PADDING_COLOR, np.float32)
    for strip in range(len(strips)):
        first_column = strip * STRIP_STEP - MAX_LATTICE_RADIUS
        for row in range(row_count):
            for column in range(max(first_column, 0), min(first_column + STRIP_WIDTH, column_count)):
                for channel in range(3):
                    value = colors[row * stride, column * stride, channel]
                    strips[strip, channel, (row + MAX_LATTICE_RADIUS) * STRIP_WIDTH + column - first_column] = value
    return strips


@jit
def _seek_modes(
    colors: np.ndarray, strips: np.ndarray, stride: int, radius: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Iterate mean shift with a flat kernel of `radius` lattice samples from each pixel that has no mode yet.

    Pixels on a trajectory whose color is close to the current mean are assigned its mode without iterating.
    """
    height, width = colors.shape[:2]
    zero, one = np.float32(0), np.float32(1)
    window_rows = (np.arange(WINDOW_LENGTH) // STRIP_WIDTH).astype(np.float32)
    window_columns = (np.arange(WINDOW_LENGTH) % STRIP_WIDTH).astype(np.float32)
    mode_indices = np.full((height, width), -1, np.int32)
    mode_colors = np.empty((height * width, 3), np.float32)
    trajectory = np.empty((MAX_ITERATIONS + 1, 2), np.int64)
    scale = np.float32(stride)
    mode_count = 0
    for row in range(height):
        for column in range(width):
            if mode_indices[row, column] >= 0:
                continue
            y, x = np.float32(row) / scale, np.float32(column) / scale  # lattice coordinates
            lightness, u, v = colors[row, column, 0], colors[row, column, 1], colors[row, column, 2]
            trajectory[0, 0], trajectory[0, 1] = row, column
            trajectory_length, mode_index = 1, -1
            for _ in range(MAX_ITERATIONS):
                strip, top_row = int(x) // STRIP_STEP, int(y) + 1
                window_start = np.uint64(top_row * STRIP_WIDTH)  # unsigned indices skip the negative-index check
                center_y = y - np.float32(top_row - MAX_LATTICE_RADIUS)
                center_x = x - np.float32(strip * STRIP_STEP - MAX_LATTICE_RADIUS)
                sample_count = sum_y = sum_x = sum_l = sum_u = sum_v = zero
                for offset in range(WINDOW_LENGTH):
                    index = window_start + np.uint64(offset)
                    dy, dx = window_rows[offset] - center_y, window_columns[offset] - center_x
                    dl = strips[strip, 0, index] - lightness
                    du = strips[strip, 1, index] - u
                    dv = strips[strip, 2, index] - v
                    in_kernel = (dy * dy + dx * dx < radius * radius) & (dl * dl + du * du + dv * dv < one)
                    weight = one if in_kernel else zero
                    sample_count += weight
                    sum_y += weight * dy
                    sum_x += weight * dx
                    sum_l += weight * dl
                    sum_u += weight * du
                    sum_v += weight * dv
                inverse_count = one / max(sample_count, one)
                y, x = y + sum_y * inverse_count, x + sum_x * inverse_count
                lightness = lightness + sum_l * inverse_count
                u, v = u + sum_u * inverse_count, v + sum_v * inverse_count
                squared_sum_norm = (sum_y**2 + sum_x**2) / radius**2 + sum_l**2 + sum_u**2 + sum_v**2
                squared_shift = squared_sum_norm * inverse_count * inverse_count
                if squared_shift < CONVERGENCE_SQUARED_SHIFT:
                    break
                i, j = int(y * scale + 0.5), int(x * scale + 0.5)  # the pixel nearest to the mean
                squared_distance = (
                    (colors[i, j, 0] - lightness) ** 2 + (colors[i, j, 1] - u) ** 2 + (colors[i, j, 2] - v) ** 2
                )
                if squared_distance < MAX_BASIN_SQUARED_DISTANCE:
                    mode_index = mode_indices[i, j]
                    if mode_index >= 0:
                        break
                    trajectory[trajectory_length, 0], trajectory[trajectory_length, 1] = i, j
                    trajectory_length += 1
            if mode_index < 0:
                mode_index = mode_count
                mode_colors[mode_index, 0], mode_colors[mode_index, 1], mode_colors[mode_index, 2] = lightness, u, v
                mode_count += 1
            for step in range(trajectory_length):
                mode_indices[trajectory[step, 0], trajectory[step, 1]] = mode_index
    return mode_indices, mode_colors[:mode_count]
