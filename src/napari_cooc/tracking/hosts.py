"""Objects that are hidden in another's mask, their host, and where in it they lie."""

from typing import NamedTuple

import numpy as np

from napari_cooc.core.links import Insertions
from napari_cooc.tracking.detections import Detections
from napari_cooc.tracking.forest import NO_ROW, Forest

MIN_HOST_OVERLAP = 0.4  # of an instance's bounding box that lies in its host's


class HiddenObjects(NamedTuple):
    frame_indices: np.ndarray
    template_rows: np.ndarray
    """An instance of each object in another frame."""
    host_rows: np.ndarray


def find_hosts(forest: Forest, rows: np.ndarray, step: int) -> np.ndarray:
    """Return the instance that covers most of each of `rows`, in the frame `step` later, or else `NO_ROW`."""
    detections = forest.model.detections
    indices, candidates = detections.find_neighbors(rows, step, 3)
    fractions = detections.measure_box_overlaps(rows[indices], candidates) / detections.box_sizes[rows[indices]]
    fractions *= forest.shots[rows[indices]] == forest.shots[candidates]
    order = np.argsort(fractions, kind="stable")
    order, hosts = order[fractions[order] >= MIN_HOST_OVERLAP], np.full(len(rows), NO_ROW)
    hosts[indices[order]] = candidates[order]  # the last assignment stays
    return hosts


def locate_hidden_objects(detections: Detections, track_ids: np.ndarray, hidden: HiddenObjects) -> Insertions:
    """Interpolate each track between the frames in which it is alone. A host's tracks move onto it together."""
    hidden_ids, has_host = track_ids[hidden.template_rows], hidden.host_rows != NO_ROW
    hosts, host_indices, guest_counts = np.unique(hidden.host_rows[has_host], return_inverse=True, return_counts=True)
    is_alone = np.ones(len(detections), bool)
    is_alone[hosts] = False
    is_alone |= ~np.isin(track_ids, track_ids[is_alone])  # a track that is never alone stays at its centroids

    points = _interpolate_tracks(detections, track_ids, is_alone, hidden_ids, hidden.frame_indices)
    sums = _interpolate_tracks(detections, track_ids, is_alone, track_ids[hosts], detections.frame_indices[hosts])
    np.add.at(sums, host_indices, points[has_host])
    points[has_host] += (detections.centroids[hosts] - sums / (guest_counts[:, None] + 1))[host_indices]
    points = (points + detections.offsets[hidden.frame_indices]) / detections.pixel_size
    return Insertions(hidden.frame_indices, hidden_ids, points, hidden.host_rows, hidden.template_rows)


def _interpolate_tracks(
    detections: Detections, track_ids: np.ndarray, is_known: np.ndarray, ids: np.ndarray, frame_indices: np.ndarray
) -> np.ndarray:
    """Return the position of each of `ids` at each of `frame_indices`. Beyond its ends a track stays where it was."""
    frame_count = len(detections.offsets)
    keys = (track_ids * frame_count + detections.frame_indices)[is_known]
    order = np.argsort(keys, kind="stable")
    keys, centroids = keys[order], detections.centroids[is_known][order]
    first, last = keys[keys.searchsorted(ids * frame_count)], keys[keys.searchsorted((ids + 1) * frame_count) - 1]
    queries = (ids * frame_count + frame_indices).clip(first, last)
    return np.column_stack([np.interp(queries, keys, coordinates) for coordinates in centroids.T])
