"""Segmentation of a grid of patches by clustering their descriptors."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from skimage.measure import label

from napari_cooc.features.quantization import find_nearest_words, fit_k_means


def cluster_patches(
    descriptors: np.ndarray, cluster_count: int, rng: np.random.Generator, *, iteration_count: int = 6
) -> np.ndarray:
    """Cluster (rows, columns, D) `descriptors` by k-means, and return the (rows, columns) cluster indices."""
    vectors = descriptors.reshape(-1, descriptors.shape[2])
    centers = fit_k_means(vectors, cluster_count, rng, iteration_count=iteration_count)
    return find_nearest_words(vectors, centers).reshape(descriptors.shape[:2])


def build_linkage_tree(descriptors: np.ndarray) -> Callable[[float], np.ndarray]:
    """Build an average-linkage dendrogram of L2-normalized (rows, columns, D) `descriptors`.

    Returns a function that cuts the dendrogram at a cosine distance and returns (rows, columns) labels from 0.
    Unlike a fixed cluster count, a distance threshold adapts the number of clusters to the complexity of the scene.
    """
    vectors = descriptors.reshape(-1, descriptors.shape[2])
    cosine_distances = squareform(1 - vectors @ vectors.T, checks=False).clip(min=0)
    dendrogram = linkage(cosine_distances, "average")

    def cut_dendrogram(max_distance: float) -> np.ndarray:
        return fcluster(dendrogram, max_distance, "distance").reshape(descriptors.shape[:2]) - 1

    return cut_dendrogram


def label_components(labels: np.ndarray) -> np.ndarray:
    """Label the 8-connected components of equal value in (H, W) non-negative `labels`, consecutively from 0."""
    return label(labels.astype(int), background=-1, connectivity=2) - 1
