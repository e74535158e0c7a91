"""Binarization of a mask map over superpixels: merging, Otsu's threshold and region growing (HGM section 3.2.4)."""

import numpy as np
from skimage.filters import threshold_otsu

from napari_cooc.core.jit import jit


def grow_object(values: np.ndarray, areas: np.ndarray, adjacency: np.ndarray, tolerance: float) -> np.ndarray:
    """Return an (N,) boolean array that marks the foreground superpixels.

    `values` (N,) is the mask map, from 0 to 1, `areas` (N,) is in pixels, and `adjacency` is (N, N) boolean.
    After merging regions within `tolerance`, seeds above (1 + t) / 2 grow into neighbors above Otsu's threshold t.
    """
    merged_values = merge_similar_regions(values, areas, adjacency, tolerance)
    threshold = compute_otsu_threshold(merged_values, areas)
    is_candidate = merged_values > threshold
    is_foreground = merged_values > (1 + threshold) / 2
    # The paper adds the highest-valued neighbor until none is above t, which is equivalent to this flood fill.
    while (frontier := adjacency[is_foreground].any(axis=0) & is_candidate & ~is_foreground).any():
        is_foreground |= frontier
    return is_foreground


def compute_otsu_threshold(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the threshold that maximizes the between-class variance of `values`, with optional positive `weights`.

    It is the midpoint of the two values adjacent to the split. If all values are equal, it is that value.
    """
    levels, level_indices = np.unique(values, return_inverse=True)
    if len(levels) == 1:
        return float(levels[0])
    counts = np.bincount(level_indices.ravel(), weights)
    # scikit-image returns the highest level of the lower class, and computes class means in the dtype of the levels.
    lower_level = threshold_otsu(hist=(counts, levels.astype(np.float64)))
    lower_index = np.searchsorted(levels, lower_level)
    return float(levels[lower_index] + levels[lower_index + 1]) / 2


@jit
def merge_similar_regions(values: np.ndarray, areas: np.ndarray, adjacency: np.ndarray, tolerance: float) -> np.ndarray:
    """Repeatedly merge the two adjacent regions with the closest `values`, while they differ by less than `tolerance`.

    Returns the area-weighted mean value of the region that contains each superpixel, as (N,) float64.
    """
    values, areas = values.astype(np.float64), areas.astype(np.float64)
    labels = np.arange(len(values))
    edge_starts, edge_ends = np.nonzero(np.triu(adjacency))
    while True:
        min_difference, a, b = tolerance, -1, -1
        for edge in range(len(edge_starts)):
            i, j = labels[edge_starts[edge]], labels[edge_ends[edge]]
            if i != j and abs(values[i] - values[j]) < min_difference:
                min_difference, a, b = abs(values[i] - values[j]), i, j
        if a < 0:
            return values[labels]
        values[a] = (values[a] * areas[a] + values[b] * areas[b]) / (areas[a] + areas[b])
        areas[a] += areas[b]
        labels[labels == b] = a
