"""Agglomerative grouping of superpixels by lossy coding length (Yang, Wright, Ma and Sastry, 2008)."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.core.regions import compute_adjacency
from napari_cooc.features.color import convert_to_lab


@dataclass(frozen=True)
class TextureParameters:
    """Parameters of the per-pixel texture features."""

    window_size: int = 7
    """Side of the square window around each pixel, in pixels. Must be odd."""
    component_count: int = 8
    """Number of principal components that are retained."""
    min_samples_per_component: float = 2.5
    """A superpixel with fewer interior pixels per component is modeled from all of its pixels."""


DEFAULT_PARAMETERS = TextureParameters()


def segment_subregions(
    image: np.ndarray, superpixels: np.ndarray, distortion: float, *, parameters: TextureParameters = DEFAULT_PARAMETERS
) -> np.ndarray:
    """Merge adjacent superpixels greedily while the total coding length decreases.

    `image` is (H, W, 3) uint8 RGB, `superpixels` is (H, W) with consecutive labels from 0, and `distortion` is ε in
    `compute_coding_length`. Returns the subregion label of each superpixel. These labels are not consecutive.
    """
    sample_mask = _select_interior_pixels(superpixels, parameters)
    features = compute_texture_features(image, parameters=parameters)
    counts, sums, outer_sums = _accumulate_moments(superpixels[sample_mask], features[sample_mask])
    # Extrapolate the moments from the sampled pixels to the full area of each superpixel.
    weights = np.bincount(superpixels.ravel()) / counts
    counts, sums, outer_sums = counts * weights, sums * weights[:, None], outer_sums * weights[:, None, None]
    return _merge_regions(counts, sums, outer_sums, compute_adjacency(superpixels), distortion)


def _select_interior_pixels(superpixels: np.ndarray, parameters: TextureParameters) -> np.ndarray:
    """Return an (H, W) mask of the pixels whose window is inside one superpixel, plus all pixels of thin superpixels.

    Windows that cross a boundary are excluded, because they would model every edge as a separate texture.
    """
    labels = superpixels.astype(np.uint16)
    footprint = np.ones((parameters.window_size, parameters.window_size), np.uint8)
    is_interior = cv2.erode(labels, footprint) == cv2.dilate(labels, footprint)
    interior_counts = np.bincount(superpixels.ravel(), is_interior.ravel())
    is_thin = interior_counts < parameters.min_samples_per_component * parameters.component_count
    return is_interior | is_thin[superpixels]


def compute_texture_features(image: np.ndarray, *, parameters: TextureParameters = DEFAULT_PARAMETERS) -> np.ndarray:
    """Project the window of Lab values (divided by 100) around each pixel onto the leading principal components.

    `image` is (H, W, 3) uint8 RGB. Returns (H, W, component_count) float32.
    """
    window_size, radius = parameters.window_size, parameters.window_size // 2
    lab = convert_to_lab(image) / np.float32(100)
    padded = np.pad(lab, ((radius, radius), (radius, radius), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (window_size, window_size), axis=(0, 1))
    samples = windows[::window_size, ::window_size].reshape(-1, 3 * window_size**2)
    mean = samples.mean(axis=0)
    scatter = (samples - mean).T @ (samples - mean)
    components = np.linalg.eigh(scatter).eigenvectors[:, -parameters.component_count :]
    # Project one row at a time, to avoid copying all windows into memory.
    projections = np.stack([row.reshape(len(row), -1) @ components for row in windows])
    return projections - mean @ components


@jit
def compute_coding_length(count: float, vector_sum: np.ndarray, outer_sum: np.ndarray, distortion: float) -> float:
    """Return the number of bits that encode N = `count` vectors of D dimensions up to the distortion ε.

    (N + D)/2 · log₂ det(I + D/ε² · Σ)  +  D/2 · log₂(1 + μᵀμ/ε²)  −  N log₂ N

    `vector_sum` (D,) is the sum of the vectors, and `outer_sum` (D, D) is the sum of their outer products.
    The last term encodes the membership of the vectors, up to an additive constant.
    """
    dimension = len(vector_sum)
    mean = vector_sum / count
    matrix = np.empty((dimension, dimension))
    for i in range(dimension):
        for j in range(dimension):
            matrix[i, j] = (i == j) + dimension / distortion**2 * (outer_sum[i, j] / count - mean[i] * mean[j])
    determinant = 1.0
    for pivot in range(dimension):  # the matrix is positive definite, so Gaussian elimination needs no row swaps
        determinant *= matrix[pivot, pivot]
        for i in range(pivot + 1, dimension):
            for j in range(pivot + 1, dimension):
                matrix[i, j] -= matrix[i, pivot] * matrix[pivot, j] / matrix[pivot, pivot]
    mean_bits = dimension / 2 * np.log2(1 + (mean * mean).sum() / distortion**2)
    covariance_bits = (count + dimension) / 2 * np.log2(determinant)
    return covariance_bits + mean_bits - count * np.log2(count)


@jit
def _accumulate_moments(labels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, sum and sum of outer products of the (N, D) `features` for each value of the (N,) `labels`."""
    region_count, dimension = labels.max() + 1, features.shape[1]
    counts = np.zeros(region_count)
    sums = np.zeros((region_count, dimension))
    outer_sums = np.zeros((region_count, dimension, dimension))
    for pixel, label in enumerate(labels):
        counts[label] += 1
        for i in range(dimension):
            value = np.float64(features[pixel, i])
            sums[label, i] += value
            for j in range(dimension):
                outer_sums[label, i, j] += value * features[pixel, j]
    return counts, sums, outer_sums


@jit
def _merge_regions(
    counts: np.ndarray, sums: np.ndarray, outer_sums: np.ndarray, adjacency: np.ndarray, distortion: float
) -> np.ndarray:
    """Merge the adjacent pair that saves the most bits until no pair saves any. Overwrites the array arguments."""
    region_count = len(counts)
    labels = np.arange(region_count)
    coding_lengths = np.array(
        [compute_coding_length(counts[a], sums[a], outer_sums[a], distortion) for a in range(region_count)]
    )
    saved_bits = np.zeros((region_count, region_count))
    changed_regions = np.arange(region_count)
    while True:
        for a in changed_regions:
            for b in np.flatnonzero(adjacency[a]):
                merged_length = compute_coding_length(
                    counts[a] + counts[b], sums[a] + sums[b], outer_sums[a] + outer_sums[b], distortion
                )
                saved_bits[a, b] = saved_bits[b, a] = coding_lengths[a] + coding_lengths[b] - merged_length
        a, b = divmod(saved_bits.argmax(), region_count)
        if saved_bits[a, b] <= 0:
            return labels

        # Merge region b into region a.
        coding_lengths[a] += coding_lengths[b] - saved_bits[a, b]
        counts[a] += counts[b]
        sums[a] += sums[b]
        outer_sums[a] += outer_sums[b]
        for other in range(region_count):
            is_adjacent = (adjacency[a, other] or adjacency[b, other]) and other != a and other != b
            adjacency[a, other] = adjacency[other, a] = is_adjacent
            adjacency[b, other] = adjacency[other, b] = False
            saved_bits[b, other] = saved_bits[other, b] = 0
            labels[other] = a if labels[other] == b else labels[other]
        changed_regions = np.array([a])
