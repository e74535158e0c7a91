"""Links between detections while they are being chosen."""

from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from napari_cooc.tracking.assignment import match_pairs, score_matches
from napari_cooc.tracking.link_model import LinkModel

CANDIDATE_COUNT = 4  # of the nearest instances that one may be linked to
NO_ROW = -1

type Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Earlier rows, later rows, and gains."""


class Forest:
    """Each row has at most one predecessor. A row with two successors divides, and `successors` has the first."""

    def __init__(self, model: LinkModel, shots: np.ndarray) -> None:
        """`shots` has a number for each row. Only rows of one shot are linked."""
        self.model, self.shots, row_count = model, shots, len(model.detections)
        self.predecessors, self.successors = np.full((2, row_count), NO_ROW)
        self.scores, self.gains = np.zeros((2, row_count))
        """Of the link that leads to each row."""
        self.velocities = np.zeros(model.detections.centroids.shape)

    def add_links(self, rows: np.ndarray, next_rows: np.ndarray, gains: np.ndarray) -> None:
        """Add the best one-to-one choice of these candidates."""
        is_allowed = np.isfinite(gains) & (self.shots[rows] == self.shots[next_rows])
        rows, next_rows, gains = rows[is_allowed], next_rows[is_allowed], gains[is_allowed]
        matches = match_pairs(rows, next_rows, gains)
        self.scores[next_rows[matches]] = score_matches(rows, next_rows, gains, matches)
        rows, next_rows, table = rows[matches], next_rows[matches], self.model.detections
        self.predecessors[next_rows], self.gains[next_rows] = rows, gains[matches]
        self.successors[rows] = np.where(self.successors[rows] == NO_ROW, next_rows, self.successors[rows])
        durations = table.frame_indices[next_rows] - table.frame_indices[rows]
        self.velocities[next_rows] = (table.centroids[next_rows] - table.centroids[rows]) / durations[:, None]

    def link_frames(self, max_gap: int = 0) -> Self:
        """Link each frame in turn to the tracks that were seen at most `max_gap` + 1 steps before it."""
        table, rows = self.model.detections, np.zeros(0, int)
        for step, next_rows in enumerate(table.steps):
            rows = rows[(self.successors[rows] == NO_ROW) & (table.step_indices[rows] >= step - 1 - max_gap)]
            durations = table.frame_indices[next_rows[0]] - table.frame_indices[rows]
            points = table.centroids[rows] + self.model.predict_moves(self.velocities[rows], durations)
            count = min(CANDIDATE_COUNT, len(next_rows))
            targets = next_rows[KDTree(table.centroids[next_rows]).query(points, count)[1].ravel()]
            sources = rows.repeat(count)
            self.add_links(sources, targets, self.model.compute_link_gains(sources, targets, self.velocities[sources]))
            rows = np.concatenate([rows, next_rows])
        return self

    def count_successors(self) -> np.ndarray:
        return np.bincount(self.predecessors[self.predecessors != NO_ROW], minlength=len(self.predecessors))

    def label_tracks(self, is_cut: np.ndarray | bool = False) -> np.ndarray:
        """Return each row's track from 0. Tracks end at divisions, and start at the rows where `is_cut`."""
        is_continued = (self.predecessors != NO_ROW) & (self.count_successors()[self.predecessors] == 1)
        rows = np.flatnonzero(is_continued & np.logical_not(is_cut))
        edges = coo_array((np.ones(len(rows), bool), (rows, self.predecessors[rows])), (len(self.predecessors),) * 2)
        return connected_components(edges, directed=False)[1]

    def list_track_divisions(self, track_ids: np.ndarray) -> np.ndarray:
        """Return the (parent, child) of each link between two of `track_ids` at a row that divides."""
        is_daughter = (self.predecessors != NO_ROW) & (self.count_successors()[self.predecessors] > 1)
        pairs = np.column_stack([track_ids[self.predecessors[is_daughter]], track_ids[is_daughter]])
        return pairs[pairs[:, 0] != pairs[:, 1]]
