"""FindClusters (section 2.4)."""

from typing import Any

import numpy as np
from scipy import sparse

from napari_cooc.core.jit import jit
from napari_cooc.errors import CoocError

MAX_WORD_COUNT = 10_000


def find_clusters(
    affinity: Any, alpha: float = 0.55, beta: float = 0.78, runs: int = 1000, seed: int = 0
) -> list[set[int]]:
    """Grow clusters of strongly connected features from random starts. Clusters may overlap.

    Parameters
    ----------
    affinity : (n, n) array or sparse matrix
        How often each two features co-occur.
    alpha : float
        Two features are connected if their affinity is above this.
    beta : float
        A feature joins a cluster if it is connected to at least this fraction of it.
    runs, seed : int
        How many clusters to grow, and the seed of their random orders.

    Returns
    -------
    clusters : list of set of int
        The features of each run.

    References
    ----------
    T. Stepleton and T. S. Lee. Using Co-occurrence and Segmentation to Learn Feature-Based Object Models
    from Video. WACV/MOTION 2005.
    """
    if (word_count := max(np.shape(affinity), default=0)) > MAX_WORD_COUNT:
        raise CoocError(f"The affinity has {word_count:,} words, over {MAX_WORD_COUNT:,}: use a smaller vocabulary.")
    matrix = affinity.toarray() if sparse.issparse(affinity) else np.asarray(affinity)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise CoocError(f"The affinity must be a square matrix, not of shape {matrix.shape}.")
    if not (0 <= alpha <= 1 and 0 <= beta <= 1 and runs >= 1):
        raise CoocError(f"alpha and beta must be from 0 to 1 and runs at least 1, not {alpha}, {beta} and {runs}.")
    is_connected, rng = np.ascontiguousarray(alpha < matrix.T), np.random.default_rng(seed)
    return [_grow_cluster(is_connected, beta, rng) for _ in range(runs)]


def _grow_cluster(is_connected: np.ndarray, beta: float, rng: np.random.Generator) -> set[int]:
    first = rng.integers(len(is_connected))  # line 1
    is_member = np.arange(len(is_connected)) == first
    connection_counts = is_connected[first].astype(np.int32)  # |J| of each feature, kept up to date
    while _add_connected_features(
        rng.permutation(np.flatnonzero(~is_member)), is_member, connection_counts, is_connected, float(beta)
    ):  # lines 2 and 3
        pass
    return set(np.flatnonzero(is_member).tolist())


@jit
def _add_connected_features(
    order: np.ndarray, is_member: np.ndarray, connection_counts: np.ndarray, is_connected: np.ndarray, beta: float
) -> bool:
    size = initial_size = is_member.sum()
    for feature in order:  # line 4
        if connection_counts[feature] >= beta * size - 1e-9:  # line 6, which the paper misprints with <
            is_member[feature] = True  # line 7
            connection_counts += is_connected[feature]
            size += 1
    return size > initial_size
