"""Making a frame's masks agree with its tracks: dropping, joining, splitting, and filling in what was missed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from napari_cooc.core.regions import measure_regions

MIN_COVERED_FRACTION = 0.5  # of a missed object's expected mask, from which it is part of the instance that covers it
LLOYD_ITERATION_COUNT = 2


@dataclass(frozen=True)
class MissingObject:
    label: int
    point: np.ndarray
    host_label: int
    """The instance that it is part of, or 0 if that is unknown."""
    offsets: np.ndarray
    """(P, 2): its pixels in another frame, from their centroid. They are needed only without a host."""


def insert_objects(labels: np.ndarray, objects: Sequence[MissingObject]) -> np.ndarray:
    """Draw each of `objects` on the background of `labels`, or cut it out of its host, in place."""
    guests_by_host: dict[int, list[MissingObject]] = {}
    for item in objects:
        if host_label := item.host_label or _draw_or_find_host(labels, item):
            guests_by_host.setdefault(host_label, []).append(item)
    regions = measure_regions(labels)
    for host_label, (top, left, bottom, right) in zip(
        regions.labels.tolist(), regions.bounding_boxes.tolist(), strict=True
    ):
        if guests := guests_by_host.get(host_label):
            pixels = np.argwhere(labels[top:bottom, left:right] == host_label) + np.array([top, left])
            parts = _divide_pixels(pixels, np.array([guest.point for guest in guests]))
            labels[*pixels.T] = np.array([host_label, *(guest.label for guest in guests)])[parts]
    return labels


def _draw_or_find_host(labels: np.ndarray, item: MissingObject) -> int:
    pixels = np.floor(item.offsets + item.point + 0.5).astype(int)
    pixels = pixels[((pixels >= 0) & (pixels < labels.shape)).all(axis=1)]
    covering_labels = labels[*pixels.T]
    if np.count_nonzero(covering_labels) > MIN_COVERED_FRACTION * len(pixels):
        values, counts = np.unique(covering_labels[covering_labels > 0], return_counts=True)
        return int(values[counts.argmax()])
    labels[*pixels[covering_labels == 0].T] = item.label
    return 0


def _divide_pixels(pixels: np.ndarray, guest_points: np.ndarray) -> np.ndarray:
    """Return 0 for the host's own pixels, and i + 1 for those of guest i. Each gets one or more, if it can."""
    host_point = pixels.mean(axis=0) * (len(guest_points) + 1) - guest_points.sum(axis=0)
    centers = np.vstack([host_point, guest_points])
    for _ in range(LLOYD_ITERATION_COUNT + 1):
        distances = cdist(pixels, centers)
        parts = distances.argmin(axis=1)
        parts[linear_sum_assignment(distances.T)[1]] = np.arange(min(distances.shape))
        centers = np.array([pixels[parts == part].mean(axis=0) for part in range(min(distances.shape))])
    return parts
