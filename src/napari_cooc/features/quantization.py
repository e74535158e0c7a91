"""Vector quantization: from descriptors to visual words."""

import numpy as np
from scipy.sparse import csr_array

from napari_cooc.core.jit import jit
from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.vectors import normalize_l2

BLOCK_SIZE = 2048  # descriptors at a time, so that their distances stay in the CPU cache


def find_nearest_words(descriptors: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the int32 index of the nearest of (K, D) `centers` for each of (N, D) `descriptors`."""
    half_squared_norms = 0.5 * (centers**2).sum(axis=1)
    word_indices = np.zeros(len(descriptors), np.int32)
    for start in range(0, len(descriptors) if len(centers) else 0, BLOCK_SIZE):
        scores = descriptors[start : start + BLOCK_SIZE].astype(np.float32, copy=False) @ centers.T
        scores -= half_squared_norms
        word_indices[start : start + BLOCK_SIZE] = scores.argmax(axis=1)
    return word_indices


def fit_k_means(descriptors: np.ndarray, count: int, rng: np.random.Generator, iteration_count: int = 10) -> np.ndarray:
    """Return at most `count` float32 centers of (N, D) `descriptors` by Lloyd's algorithm. Empty clusters are dropped.

    scikit-learn's KMeans saves 0.05 s of 0.35 s on 12,000 descriptors and 256 centers, but takes 0.8 s to import.
    """
    descriptors = descriptors.astype(np.float32, copy=False)
    centers = descriptors[rng.permutation(len(descriptors))[:count]]
    rows = np.arange(len(descriptors))
    for _ in range(iteration_count if len(descriptors) else 0):
        _, clusters, sizes = np.unique(
            find_nearest_words(descriptors, centers), return_inverse=True, return_counts=True
        )
        weights = (1 / sizes).astype(np.float32)[clusters]
        centers = csr_array((weights, (clusters, rows)), shape=(len(sizes), len(rows))) @ descriptors
    return centers


def fit_words(
    descriptors: np.ndarray, count: int, rng: np.random.Generator, iteration_count: int = 10, max_rows: int = 12_000
) -> np.ndarray:
    """Return at most `count` unit-length words, from a sample of `max_rows` of (N, D) `descriptors`."""
    return normalize_l2(fit_k_means(sample_rows(descriptors, max_rows, rng), count, rng, iteration_count))


def compute_soft_assignments(
    descriptors: np.ndarray, words: np.ndarray, count: int = 5, temperature: float = 0.05
) -> csr_array:
    """Return an (N, K) softmax over the `count` most similar of `words` for each of `descriptors`.

    Both hold unit vectors. The entries of each row are stored from the most to the least similar.
    """
    similarities, count = descriptors @ words.T, min(count, len(words))
    top_words = _find_top_columns(similarities, count)
    weights = np.take_along_axis(similarities, top_words, axis=1)
    weights = np.exp((weights - weights[:, :1]) / temperature)
    weights /= weights.sum(axis=1, keepdims=True)
    row_starts = np.arange(len(weights) + 1) * count
    return csr_array((weights.ravel(), top_words.ravel(), row_starts), shape=similarities.shape)


def get_hard_assignments(soft_assignments: csr_array) -> np.ndarray:
    """Return the most similar word of each row of what `compute_soft_assignments` returned."""
    return soft_assignments.indices[soft_assignments.indptr[:-1]].astype(np.int32)


@jit
def _find_top_columns(values: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of the `count` greatest values of each row, in descending order, by insertion.

    For 5 of 256 columns it is 2.6 times as fast as `numpy.argpartition` and a sort.
    """
    columns = np.zeros((len(values), count + 1), np.int32)
    for row in range(len(values)):
        top_values = np.full(count + 1, -np.inf, values.dtype)
        for column in range(values.shape[1]):
            rank = count
            while rank and values[row, column] > top_values[rank - 1]:
                top_values[rank], columns[row, rank] = top_values[rank - 1], columns[row, rank - 1]
                rank -= 1
            top_values[rank], columns[row, rank] = values[row, column], column
    return columns[:, :count]
