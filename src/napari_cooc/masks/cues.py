"""Color terms of the graph cut energy. `image` is (H, W, 3) uint8 RGB, and `mask` is the (H, W) boolean foreground."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_image
from napari_cooc.core.jit import jit
from napari_cooc.masks.min_cut import STEPS

BINS_PER_CHANNEL = 16  # of the RGB histograms
PROBABILITY_EPSILON = 1e-5  # added to each bin's probability, to bound the log-likelihood ratio
# Added to the sum of two squared RGB distances, to attenuate the local score where the two mean colors are similar.
LOCAL_SCORE_REGULARIZER = 300
# 100 / 255 converts 8-bit L to the units of a and b, and 0.6 reduces the sensitivity to shading.
LIGHTNESS_WEIGHT = 0.6 * 100 / 255
# (dy, dx) of the right, lower-left, lower and lower-right neighbors, in the order that `solve_min_cut` expects.
FORWARD_OFFSETS = STEPS[4:]


@dataclass(frozen=True)
class LocalColorParameters:
    """Parameters of the local mean colors, which are computed on a grid of cells and smoothed by a Gaussian."""

    cells_per_radius: int = 4
    """Resolution of the grid."""
    sigma_per_radius: float = 0.4
    """Standard deviation of the Gaussian, as a fraction of the radius."""
    min_sigma: float = 0.5
    """Lower bound of that standard deviation, in cells."""
    global_mean_weight: float = 1e-4
    """Weight of a class's global mean color, which is the fallback where the class has no pixels nearby."""


DEFAULT_PARAMETERS = LocalColorParameters()


@jit
def compute_color_log_likelihood_ratio(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return log(P(color | foreground) / P(color | background)) from RGB histograms, as (H, W) float32."""
    colors, is_foreground = image.reshape(-1, 3), mask.ravel()
    bin_indices = np.empty(len(is_foreground), np.uint16)
    histograms = np.zeros((2, BINS_PER_CHANNEL**3), np.int32)  # background, foreground
    bin_width = 256 // BINS_PER_CHANNEL
    for pixel in range(len(is_foreground)):
        red, green, blue = colors[pixel, 0] // bin_width, colors[pixel, 1] // bin_width, colors[pixel, 2] // bin_width
        bin_indices[pixel] = (red * BINS_PER_CHANNEL + green) * BINS_PER_CHANNEL + blue
        histograms[int(is_foreground[pixel]), bin_indices[pixel]] += 1
    background_area, foreground_area = max(histograms[0].sum(), 1), max(histograms[1].sum(), 1)
    ratio_by_bin, ratios = np.zeros(BINS_PER_CHANNEL**3, np.float32), np.empty(len(is_foreground), np.float32)
    for bin_index in range(len(ratio_by_bin)):
        if histograms[0, bin_index] or histograms[1, bin_index]:
            foreground_probability = histograms[1, bin_index] / foreground_area + PROBABILITY_EPSILON
            background_probability = histograms[0, bin_index] / background_area + PROBABILITY_EPSILON
            ratio_by_bin[bin_index] = np.log(foreground_probability / background_probability)
    for pixel in range(len(is_foreground)):
        ratios[pixel] = ratio_by_bin[bin_indices[pixel]]
    return ratios.reshape(mask.shape)


def compute_local_color_score(
    image: np.ndarray, mask: np.ndarray, radius: int, *, parameters: LocalColorParameters = DEFAULT_PARAMETERS
) -> np.ndarray:
    """Compare each pixel with the mean foreground and background colors within approximately `radius` pixels.

    Returns (H, W) float32 scores from -1 (nearer to the background mean) to 1 (nearer to the foreground mean).
    """
    cell_size = max(1, radius // parameters.cells_per_radius)
    sigma = max(parameters.sigma_per_radius * radius / cell_size, parameters.min_sigma)
    mean_images = []
    for cell_sums in _sum_colors_by_class(image, mask, cell_size):
        fallback_sums = parameters.global_mean_weight * np.array(cv2.mean(cell_sums), np.float32) + 1e-10
        local_sums = cv2.GaussianBlur(cell_sums, (0, 0), sigma) + fallback_sums
        color_sums, pixel_counts = local_sums[..., :3], local_sums[..., 3:]
        rounded_means = (color_sums / pixel_counts + 0.5).astype(np.uint8)
        mean_images.append(resize_image(rounded_means, mask.shape))
    background_means, foreground_means = mean_images
    return _compare_color_distances(image, foreground_means, background_means)


@jit
def _sum_colors_by_class(image: np.ndarray, mask: np.ndarray, cell_size: int) -> np.ndarray:
    """Return (2, rows, columns, 4) float32 sums of (R, G, B, 1) per grid cell, for background and then foreground."""
    height, width = mask.shape
    row_count, column_count = -(-height // cell_size), -(-width // cell_size)  # ceiling division
    sums = np.zeros((2, row_count, column_count, 4), np.float32)
    columns = np.arange(width) * sums.shape[2] // width
    for y in range(height):
        row = y * sums.shape[1] // height
        for x in range(width):
            for channel in range(4):
                sums[int(mask[y, x]), row, columns[x], channel] += image[y, x, channel] if channel < 3 else 1
    return sums


@jit
def _compute_squared_distance(
    image_a: np.ndarray, pixel_a: int, image_b: np.ndarray, pixel_b: int, first_channel_weight: np.float32
) -> np.float32:
    """Return the squared color distance between two pixels of flattened three-channel images."""
    start_a, start_b = np.uint64(3 * pixel_a), np.uint64(3 * pixel_b)  # unsigned indices skip the negative-index check
    squared_distance = np.float32(0)
    for channel in (np.uint64(0), np.uint64(1), np.uint64(2)):
        difference = np.float32(image_a[start_a + channel]) - np.float32(image_b[start_b + channel])
        squared_distance += (difference if channel else first_channel_weight * difference) ** 2
    return squared_distance


@jit
def _compare_color_distances(
    image: np.ndarray, foreground_means: np.ndarray, background_means: np.ndarray
) -> np.ndarray:
    """Return the normalized difference of each pixel's squared distances to two (H, W, 3) uint8 mean images."""
    scores, unit_weight = np.empty(image.size // 3, np.float32), np.float32(1)
    colors, foreground_means, background_means = image.ravel(), foreground_means.ravel(), background_means.ravel()
    for pixel in range(len(scores)):
        foreground_distance = _compute_squared_distance(colors, pixel, foreground_means, pixel, unit_weight)
        background_distance = _compute_squared_distance(colors, pixel, background_means, pixel, unit_weight)
        difference = background_distance - foreground_distance
        scores[pixel] = difference / (background_distance + foreground_distance + np.float32(LOCAL_SCORE_REGULARIZER))
    return scores.reshape(image.shape[:2])


def compute_pairwise_weights(image: np.ndarray, smoothness: float) -> np.ndarray:
    """Return the (4, H, W) float32 contrast-sensitive Potts weights for `solve_min_cut`.

    weight = smoothness · exp(−β d²) / edge length, where d is the Lab distance of two neighbors and β = 1 / (2 mean d²)
    """
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    padded_lab = cv2.copyMakeBorder(lab, top=0, bottom=1, left=1, right=1, borderType=cv2.BORDER_REPLICATE)
    weights = _compute_neighbor_distances(padded_lab)
    beta = 1 / (2 * weights.mean() + np.float32(1e-3))
    weights *= -beta
    weights = cv2.exp(weights.reshape(4, -1)).reshape(weights.shape)
    edge_lengths = np.hypot(*np.transpose(FORWARD_OFFSETS))
    weights *= (smoothness / edge_lengths).astype(np.float32)[:, None, None]
    return weights


@jit
def _compute_neighbor_distances(padded_lab: np.ndarray) -> np.ndarray:
    """Return the (4, H, W) float32 squared distances along FORWARD_OFFSETS, given (H + 1, W + 2, 3) uint8 Lab."""
    lab, padded_width = padded_lab.ravel(), padded_lab.shape[1]
    distances = np.empty((4, len(padded_lab) - 1, padded_width - 2), np.float32)
    for direction, (dy, dx) in enumerate(FORWARD_OFFSETS):
        for y in range(distances.shape[1]):
            for x in range(distances.shape[2]):
                pixel = y * padded_width + x + 1
                neighbor = pixel + dy * padded_width + dx
                distance = _compute_squared_distance(lab, pixel, lab, neighbor, np.float32(LIGHTNESS_WEIGHT))
                distances[direction, y, x] = distance
    return distances
