"""Telling a sequence from a collection of unrelated images, and finding its cuts, by the instances' positions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from napari_cooc.tracking.detections import Detections


@dataclass(frozen=True)
class ContinuityCriteria:
    max_chance_count: float = 0.25
    """Two frames are related if, for the median instance, a ball that reaches its nearest neighbor in the other frame
    would hold fewer instances than this by chance. Between unrelated frames the median is about ln 2 = 0.69."""
    density_neighbor_count: int = 4
    """The chance comes from the local density, which is measured over this many neighbors."""
    max_gap_frames: int = 3
    """A frame may continue any of this many earlier ones, so that one faulty frame does not end a shot."""
    min_related_fraction: float = 0.5
    """Of the pairs of adjacent frames. With fewer, the input is a collection."""
    max_sample_size: int = 200


CRITERIA = ContinuityCriteria()


def assign_shots(detections: Detections) -> np.ndarray:
    """Return a shot number for each row of `detections`. Instances may be linked only within a shot."""
    steps = detections.steps
    shots, related_count = np.arange(len(steps)), 0
    for index, rows in enumerate(steps):
        for earlier_index in reversed(range(max(index - CRITERIA.max_gap_frames, 0), index)):
            if _are_related(detections, rows, steps[earlier_index]):
                shots[index] = shots[earlier_index]
                related_count += earlier_index == index - 1
                break
    is_sequence = related_count >= CRITERIA.min_related_fraction * (len(steps) - 1)
    return shots[detections.step_indices] if is_sequence else detections.step_indices


def _are_related(detections: Detections, rows: np.ndarray, other_rows: np.ndarray) -> bool:
    rows, count = rows[:: 1 + len(rows) // CRITERIA.max_sample_size], CRITERIA.density_neighbor_count
    tree = KDTree(detections.centroids[other_rows])
    nearest_distances, outer_distances = tree.query(detections.centroids[rows], k=[1, count])[0].T
    if len(other_rows) <= count:
        count, outer_distances = len(other_rows), detections.compute_radius(detections.field_size)
    chance_counts = count * (nearest_distances / np.maximum(outer_distances, 1e-9)) ** detections.dimension_count
    # Weighted by size, since specks of noise differ even between related frames.
    median = np.quantile(chance_counts, 0.5, weights=detections.sizes[rows], method="inverted_cdf")
    return bool(median < CRITERIA.max_chance_count)
