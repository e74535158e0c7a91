"""The spatial relation table (equation 5), and the dependence between the parts of an image (section 3.2.2).

For N parts and K visual words, `points` is (N, 2), `matches` is (N, K) boolean, and `mean` and `sigma` are (K, K).
"""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.jit import jit
from napari_cooc.features.harris import normalize_windows


def match_words(windows: np.ndarray, words: np.ndarray, min_correlation: float) -> np.ndarray:
    """Return `matches`: which of the (N, D) `windows` correlate with which (K, D) `words` above `min_correlation`."""
    return normalize_windows(windows) @ words.T > min_correlation


def fit_relation_table(
    parts_by_image: Iterable[tuple[np.ndarray, np.ndarray]], min_sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a Gaussian to the distance between the parts that match each pair of words, and return `mean` and `sigma`.

    `parts_by_image` yields the (points, matches) of each image. `sigma` is at least `min_sigma`, and is infinite for
    words that never co-occur, so that their density is 0.
    """
    moments = np.zeros((3, 1, 1))  # sums of d⁰, d¹ and d², broadcast to (3, K, K)
    for points, matches in parts_by_image:
        distances, indicators = cdist(points, points), matches.astype(float)
        off_diagonal = 1 - np.eye(len(points))
        image_moments = [indicators.T @ (off_diagonal * distances**power) @ indicators for power in range(3)]
        moments = moments + np.array(image_moments)
    pair_counts = moments[0]
    mean, mean_square = moments[1:] / pair_counts.clip(min=1)
    sigma = np.sqrt((mean_square - mean**2).clip(min=min_sigma**2))
    return mean, np.where(pair_counts > 0, sigma, np.inf)


def compute_part_dependence(points: np.ndarray, matches: np.ndarray, mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Return the (N, N) matrix p_ij ∝ the mean of N(d_ij; μ_ab, σ_ab) over the words a and b that match parts i and j.

    Rows sum to 1, or to 0 for a part whose densities are all 0.
    """
    density = _compute_mean_density(cdist(points, points), matches, mean, sigma)
    return density / density.sum(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)


@jit
def _compute_mean_density(
    distances: np.ndarray, matches: np.ndarray, mean: np.ndarray, sigma: np.ndarray
) -> np.ndarray:
    """Return the symmetric (N, N) mean Gaussian density of `distances`, with a zero diagonal."""
    words_by_part = [np.flatnonzero(row) for row in matches]
    density = np.zeros(distances.shape)
    for i in range(len(words_by_part)):
        for j in range(i):
            density_sum = 0.0
            for a in words_by_part[i]:
                for b in words_by_part[j]:
                    z_score = (distances[i, j] - mean[a, b]) / sigma[a, b]
                    density_sum += np.exp(-0.5 * z_score**2) / sigma[a, b]
            word_pair_count = max(len(words_by_part[i]) * len(words_by_part[j]), 1)
            density[i, j] = density[j, i] = density_sum / np.sqrt(2 * np.pi) / word_pair_count
    return density
