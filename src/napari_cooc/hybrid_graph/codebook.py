"""The codebook of visual words (section 3.1.1), and its refinement by a hybrid graph (section 4).

`windows` is an (N, D) array with the flattened grayscale window of each part, and `cluster_labels` is (N,) int.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform

from napari_cooc.features.harris import normalize_windows
from napari_cooc.hybrid_graph.solver import solve_hybrid_graph


def cluster_parts(windows: np.ndarray, min_correlation: float) -> np.ndarray:
    """Return `cluster_labels` from 0, by average linkage on normalized cross-correlation, as in Leibe et al."""
    if len(windows) < 2:
        return np.zeros(len(windows), int)
    normalized_windows = normalize_windows(windows)
    distances = squareform(1 - normalized_windows @ normalized_windows.T, checks=False).clip(min=0)
    return fcluster(linkage(distances, "average"), 1 - min_correlation, "distance") - 1


def compute_cluster_centers(windows: np.ndarray, cluster_labels: np.ndarray, selected_labels: np.ndarray) -> np.ndarray:
    """Return the (K, D) float32 visual words: the normalized mean window of each of the K `selected_labels`."""
    means = [normalize_windows(windows[cluster_labels == label]).mean(axis=0) for label in selected_labels]
    return normalize_windows(np.array(means))


def compute_refinement_dependence(
    windows: np.ndarray, points: np.ndarray, image_indices: np.ndarray, decay: float
) -> np.ndarray:
    """Return the (N, N) row-stochastic matrix p_ij ∝ exp(−λ d_g(i, j) / dst(j)), where λ is `decay`.

    d_g is the Euclidean distance between `windows`, and d_s is that between the (N, 2) `points`. The distinctiveness
    dst(j) is the maximum of d_g / d_s between part j and the other parts with the same entry in `image_indices`.
    """
    intensities = windows.astype(float)
    squared_norms = (intensities**2).sum(axis=1)
    gray_distances = np.sqrt((squared_norms[:, None] + squared_norms - 2 * intensities @ intensities.T).clip(min=0))
    distinctiveness = np.empty(len(windows))
    for image_index in np.unique(image_indices):
        part_indices = np.flatnonzero(image_indices == image_index)
        spatial_distances = cdist(points[part_indices], points[part_indices])
        spatial_distances = np.where(spatial_distances > 0, spatial_distances, np.inf)  # exclude coincident parts
        distance_ratios = gray_distances[np.ix_(part_indices, part_indices)] / spatial_distances
        distinctiveness[part_indices] = distance_ratios.max(axis=0)
    dependence = np.exp(-decay * gray_distances / distinctiveness.clip(min=1e-9))
    return dependence / dependence.sum(axis=1, keepdims=True)


def select_important_clusters(
    dependence: np.ndarray, cluster_labels: np.ndarray, max_cluster_count: int, alpha: float
) -> np.ndarray:
    """Return the labels of up to `max_cluster_count` clusters with positive Imp(C) = |C| Σ π_j, in descending order.

    π is the solution of the hybrid graph with the (N, N) `dependence` and undirected edges within each cluster.
    """
    association = cluster_labels[:, None] == cluster_labels
    likelihood = solve_hybrid_graph(dependence, association, alpha)
    importance = np.bincount(cluster_labels) * np.bincount(cluster_labels, likelihood)
    top_labels = np.argsort(-importance, kind="stable")[:max_cluster_count]
    return top_labels[importance[top_labels] > 0]
