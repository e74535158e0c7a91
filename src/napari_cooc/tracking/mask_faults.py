"""What the tracks of cells say about their masks: which are merged, split, missing or spurious."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_cooc.tracking.forest import NO_ROW, Candidates, Forest
from napari_cooc.tracking.hosts import HiddenObjects, find_hosts


@dataclass(frozen=True)
class CorrectionCriteria:
    max_hidden_steps: int = 30
    hidden_gain: float = 5.0
    """Of the link from an instance that enters a host to one that leaves it."""
    max_gap_ratio: float = 1.0
    """Of a gap to the geometric mean of the runs that it joins."""
    min_daughter_steps: int = 3
    max_flicker_steps: int = 2
    min_shot_steps: int = 8
    """In a shorter shot, no track is taken for flicker."""


CRITERIA = CorrectionCriteria()


def list_hosted_links(forest: Forest) -> Candidates:
    """From a track that ends in another instance, to one that later starts from that instance's track."""
    table, starts = forest.model.detections, np.flatnonzero(forest.predecessors == NO_ROW)
    starts_by_host: dict[int, list[int]] = {}
    for start, host in zip(starts.tolist(), find_hosts(forest, starts, -1).tolist(), strict=True):
        starts_by_host.setdefault(host, []).append(start)
    ends = np.flatnonzero(forest.successors == NO_ROW)
    pairs = [
        (end, start)
        for end, host in zip(ends.tolist(), find_hosts(forest, ends, 1).tolist(), strict=True)
        for row in _follow_track(forest, host)
        for start in starts_by_host.get(row, ())
    ]
    rows, next_rows = np.array(pairs, int).reshape(-1, 2).T
    step_counts = table.step_indices[next_rows] - table.step_indices[rows]
    gains = CRITERIA.hidden_gain - np.log(step_counts) + forest.model.compare_appearances(rows, next_rows)
    return rows, next_rows, gains


def cut_unsupported_gaps(forest: Forest) -> None:
    """Remove each link over a gap that is long beside the unbroken runs on its two sides: those are the faults."""
    steps = forest.model.detections.step_indices
    gaps = np.where(forest.predecessors != NO_ROW, steps - steps[forest.predecessors] - 1, 0)
    runs = forest.label_tracks(is_cut=gaps > 0)
    lengths = np.bincount(runs)[runs]
    is_cut = gaps > CRITERIA.max_gap_ratio * np.sqrt(lengths * lengths[forest.predecessors])
    forest.successors[forest.predecessors[is_cut]] = forest.predecessors[is_cut] = NO_ROW


def find_lasting_rows(forest: Forest) -> np.ndarray:
    """Return which rows are followed for `min_daughter_steps`, or to the last frame."""
    table, rows = forest.model.detections, np.arange(len(forest.successors))
    for _ in range(CRITERIA.min_daughter_steps - 1):
        has_successor = forest.successors[rows] != NO_ROW
        rows = np.where(has_successor, forest.successors[rows], rows)
    return has_successor | (table.step_indices[rows] == len(table.steps) - 1)


def join_false_splits(forest: Forest, track_ids: np.ndarray) -> np.ndarray:
    """Join two tracks that part and meet again, if they then stay together for longer than they were apart."""
    table, predecessors = forest.model.detections, forest.predecessors
    starts = np.append(0, np.unique(track_ids, return_index=True)[1])  # by track
    ends = np.append(0, len(track_ids) - 1 - np.unique(track_ids[::-1], return_index=True)[1])
    rows = np.flatnonzero(forest.successors == NO_ROW)
    hosts = find_hosts(forest, rows, 1)
    rows, hosts = rows[hosts != NO_ROW], hosts[hosts != NO_ROW]
    older_starts, younger_starts = np.sort(starts[track_ids[[rows, hosts]]], axis=0)
    mothers = predecessors[younger_starts]
    origins = np.where(mothers != NO_ROW, mothers, find_hosts(forest, younger_starts, -1))
    have_parted = (origins != NO_ROW) & (
        (track_ids[origins] == track_ids[older_starts]) | (origins == predecessors[older_starts])
    )
    steps_apart = table.step_indices[rows] - table.step_indices[younger_starts] + 1
    is_false = have_parted & (steps_apart <= table.step_indices[ends[track_ids[hosts]]] - table.step_indices[rows])

    pairs = track_ids[np.concatenate([rows[is_false], origins[is_false]])], track_ids[np.tile(hosts[is_false], 2)]
    joins = coo_array((np.ones(len(pairs[0]), bool), pairs), (len(starts),) * 2)
    return connected_components(joins, directed=False)[1][track_ids]


def remove_flicker(forest: Forest, track_ids: np.ndarray) -> np.ndarray:
    """A brief track is joined to the track that it has split from, or else dropped."""
    table, shots = forest.model.detections, forest.shots
    first_steps, last_steps = np.full(shots.max() + 1, len(table.steps)), np.zeros(shots.max() + 1, int)
    np.minimum.at(first_steps, shots, table.step_indices)
    np.maximum.at(last_steps, shots, table.step_indices)
    is_at_edge = table.is_at_border | np.isin(table.step_indices, [first_steps, last_steps])
    is_brief = np.bincount(track_ids) <= CRITERIA.max_flicker_steps
    is_brief[track_ids[is_at_edge]] = is_brief[forest.list_track_divisions(track_ids).ravel()] = False
    is_flicker = is_brief[track_ids] & ((last_steps - first_steps)[shots] >= CRITERIA.min_shot_steps - 1)

    rows, new_ids = np.flatnonzero(is_flicker), np.where(is_flicker, 0, track_ids)
    indices, neighbors = table.find_neighbors(rows, 0, 2)
    rows, earlier_rows = rows[indices], forest.predecessors[neighbors]
    is_in_earlier = table.measure_box_overlaps(rows, earlier_rows) > table.box_sizes[rows] / 2
    is_part = is_in_earlier & (earlier_rows != NO_ROW) & (table.measure_box_overlaps(rows, neighbors) > 0)
    is_part &= ~is_flicker[neighbors]
    new_ids[rows[is_part]] = track_ids[neighbors[is_part]]
    return new_ids


def list_hidden_objects(forest: Forest, track_ids: np.ndarray) -> HiddenObjects:
    """Return one for each step that a link passes over."""
    table, successors, is_kept = forest.model.detections, forest.successors, track_ids > 0
    rows = np.flatnonzero((successors != NO_ROW) & (table.step_indices[successors] > table.step_indices + 1) & is_kept)
    hidden = []
    for row, first_host in zip(rows.tolist(), find_hosts(forest, rows, 1).tolist(), strict=True):
        host_by_step = {table.step_indices[host]: host for host in _follow_track(forest, first_host) if is_kept[host]}
        hidden += [
            (table.frame_indices[table.steps[step][0]], row, host_by_step.get(step, NO_ROW))
            for step in range(table.step_indices[row] + 1, table.step_indices[successors[row]])
        ]
    frame_indices, rows, hosts = np.array(hidden, int).reshape(-1, 3).T

    # A track that was joined to another may be present already, or hidden twice.
    keys, first_indices = np.unique(track_ids[rows] * len(table.offsets) + frame_indices, return_index=True)
    indices = first_indices[~np.isin(keys, track_ids * len(table.offsets) + table.frame_indices)]
    return HiddenObjects(frame_indices[indices], rows[indices], hosts[indices])


def _follow_track(forest: Forest, row: int) -> list[int]:
    rows: list[int] = []
    while row != NO_ROW and len(rows) < CRITERIA.max_hidden_steps:
        rows.append(row)
        row = int(forest.successors[row])
    return rows
