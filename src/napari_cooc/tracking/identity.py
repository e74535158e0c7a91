"""From tracks to the ids in the masks, and to the edges of the track graph."""

from collections.abc import Iterable, Sequence

import numpy as np


def concatenate_track_ids(groups: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Concatenate independent groups of frames, each with tracks from 1, so that no two share a track. 0 stays 0."""
    track_ids, offset = [], 0
    for group in groups:
        track_ids += [np.where(ids > 0, ids.astype(np.int64) + offset, 0) for ids in group]
        offset += max(int(ids.max(initial=0)) for ids in group)
    return track_ids


def measure_tracks(
    track_ids: np.ndarray, areas: np.ndarray, class_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, indexed by track: its total area, that as a fraction of its class's greatest, and its class."""
    total_areas = np.bincount(track_ids, areas, minlength=1)
    total_areas[0] = 0
    class_by_track = np.zeros(len(total_areas), int)
    class_by_track[track_ids] = class_ids
    max_area_by_class = np.full(class_by_track.max() + 1, 1e-9)
    np.maximum.at(max_area_by_class, class_by_track, total_areas)
    return total_areas, total_areas / max_area_by_class[class_by_track], class_by_track


def vote_classes(track_ids: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Return, for each row, the commonest of its track's `class_ids`."""
    counts = np.zeros((track_ids.max(initial=0) + 1, class_ids.max(initial=0) + 1), np.int32)
    np.add.at(counts, (track_ids, class_ids), 1)
    return counts.argmax(axis=1).astype(class_ids.dtype)[track_ids]


def rank_tracks(
    track_ids: np.ndarray, areas: np.ndarray, class_ids: np.ndarray, *, max_minor_size: float = 0.2
) -> np.ndarray:
    """Return consecutive ids from 1 for `track_ids`, ordered by class and then by descending total area. 0 stays 0.

    A track below `max_minor_size` of its class's largest comes after the major tracks of all classes.
    """
    total_areas, relative_sizes, class_by_track = measure_tracks(track_ids, areas, class_ids)
    order = np.lexsort((-total_areas, class_by_track, relative_sizes < max_minor_size))
    order = order[total_areas[order] > 0]
    id_by_track = np.zeros(len(total_areas), np.int64)
    id_by_track[order] = np.arange(1, len(order) + 1)
    return id_by_track[track_ids]


def find_track_edges(ids: np.ndarray, times: np.ndarray, divisions: np.ndarray) -> np.ndarray:
    """Return (E, 2) row indices that join the first row of each id at each time to that at its next time.

    For each (parent, child) of `divisions` whose ids both occur, an edge also joins the parent to the child.
    """
    keys = ids.astype(np.int64) * (int(times.max(initial=0)) + 1) + times
    rows = np.unique(keys, return_index=True)[1]
    sorted_ids = ids[rows]
    parents, children = divisions[np.isin(divisions, ids).all(axis=1)].T
    division_edges = [rows[sorted_ids.searchsorted(parents, "right") - 1], rows[sorted_ids.searchsorted(children)]]
    return np.hstack([np.array([rows[:-1], rows[1:]])[:, sorted_ids[:-1] == sorted_ids[1:]], division_edges]).T
