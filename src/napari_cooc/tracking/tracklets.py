"""Stretches in which an animal is surely alone, and what the clip shows of how they differ in appearance."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from napari_cooc.tracking.forest import NO_ROW, Forest
from napari_cooc.tracking.link_model import compute_log_density


@dataclass(frozen=True)
class TrackletCriteria:
    max_single_area: float = 1.45
    """In animals' areas."""
    max_area_change: float = 1.2
    min_link_score: float = 0.98
    correlation_frames: float = 8.0
    """The number of frames that make one independent view."""
    drift_variance: float = 0.15
    """Of an animal's appearance from one tracklet to another, against 1 for that within a tracklet."""


CRITERIA = TrackletCriteria()


@dataclass(frozen=True)
class Tracklets:
    ids: np.ndarray
    """For each detection, or `NO_ROW` if it may hold several animals."""
    appearances: np.ndarray
    """The mean of each tracklet, along axes on which the variance within tracklets is 1."""
    lengths: np.ndarray
    variances: np.ndarray
    """Along each axis, between tracklets that coexist, and so are different animals."""

    def compare_appearances(self, sums: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (A, R) cost that the tracklets of `rows` are A animals, with these `sums` over `counts` frames."""
        ids = self.ids[rows]
        differences = (sums / counts.clip(min=1)[:, None])[:, None] - self.appearances[ids]
        view_variances = (
            CRITERIA.correlation_frames / counts.clip(min=1)[:, None] + CRITERIA.correlation_frames / self.lengths[ids]
        )
        variances = (CRITERIA.drift_variance + view_variances.clip(max=2))[..., None]
        costs = compute_log_density(differences, variances + self.variances) - compute_log_density(
            differences, variances
        )
        return costs.sum(axis=2) * (counts > 0)[:, None]


def find_tracklets(forest: Forest, animal_area: float) -> Tracklets:
    """Cut the tracks of `forest` wherever they are in doubt."""
    table, predecessors = forest.model.detections, forest.predecessors
    is_single = table.sizes < CRITERIA.max_single_area * animal_area
    is_steady = np.abs(np.log(table.sizes / table.sizes[predecessors])) < np.log(CRITERIA.max_area_change)
    is_sure = is_steady & is_single & is_single[predecessors] & (forest.scores > CRITERIA.min_link_score)
    ids = forest.label_tracks(is_cut=~is_sure)
    lengths, means = np.bincount(ids), np.zeros((ids.max() + 1, table.embeddings.shape[1]))
    np.add.at(means, ids, table.embeddings / lengths[ids, None])

    rows = np.flatnonzero(is_single & (lengths[ids] > CRITERIA.correlation_frames))
    within = _compute_scatter(table.embeddings[rows] - means[ids[rows]]) + 1e-5 * np.eye(means.shape[1])
    coexists = table.frame_indices[rows[:-1]] == table.frame_indices[rows[1:]]
    between = _compute_scatter((means[ids[rows[:-1]]] - means[ids[rows[1:]]])[coexists])
    variances, axes = eigh(between, within)
    return Tracklets(np.where(is_single, ids, NO_ROW), means @ axes, lengths, variances.clip(min=0))


def _compute_scatter(differences: np.ndarray) -> np.ndarray:
    return differences.T @ differences / max(len(differences), 1)
