"""A watershed that keeps only the basins behind a deep enough neck."""

import numpy as np

from napari_cooc.core.jit import jit


def label_basins(heights: np.ndarray, max_neck_ratio: float, min_peak: float = 0.0) -> np.ndarray:
    """Return consecutive int32 labels for the pixels of n-dimensional `heights` that are positive.

    Two peaks get separate labels if the highest path between them falls below `max_neck_ratio` of the lower one, and
    that one reaches `min_peak`.
    scikit-image's `reconstruction`, `local_maxima` and `watershed` take 19 times as long together.
    """
    padded = np.pad(np.ascontiguousarray(heights), 1)
    indices = np.flatnonzero(padded > 0)
    values = padded.ravel()[indices]
    ranks = (values * (np.iinfo(np.uint16).max / values.max(initial=1e-9))).astype(np.uint16)  # for a radix sort
    order = indices[np.argsort(~ranks, kind="stable")]
    steps = np.array(padded.strides) // padded.itemsize
    labels = _flood_basins(padded.ravel(), order, np.concatenate([-steps, steps]), max_neck_ratio, min_peak)
    return labels.reshape(padded.shape)[(slice(1, -1),) * heights.ndim]


@jit
def _flood_basins(
    heights: np.ndarray, order: np.ndarray, steps: np.ndarray, max_neck_ratio: float, min_peak: float
) -> np.ndarray:
    """Visit the pixels from high to low. Each joins its highest visited neighbor, whose root is its basin's peak."""
    parents = np.full(len(heights), -1, np.int32)
    for index in order:
        highest = -1
        for step in steps:
            neighbor = index + step
            if parents[neighbor] >= 0 and (highest < 0 or heights[neighbor] > heights[highest]):
                highest = neighbor
        parents[index] = index if highest < 0 else _find_root(parents, highest)
        for step in steps:
            neighbor = index + step
            if parents[neighbor] >= 0:
                first, second = _find_root(parents, index), _find_root(parents, neighbor)
                low, high = (first, second) if heights[first] < heights[second] else (second, first)
                if heights[index] >= max_neck_ratio * heights[low] or heights[low] < min_peak:
                    parents[low] = high

    labels, count = np.zeros(len(heights), np.int32), 0
    for index in range(len(heights)):
        if parents[index] >= 0:
            root = _find_root(parents, index)
            if labels[root] == 0:
                count += 1
                labels[root] = count
            labels[index] = labels[root]
    return labels


@jit
def _find_root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index
