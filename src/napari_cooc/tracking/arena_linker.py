"""The linker for a fixed number of animals, which keep their identities through encounters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit

from napari_cooc.core.links import Links
from napari_cooc.core.types import Instances
from napari_cooc.masks.animals import count_animals, estimate_animal_area
from napari_cooc.tracking.detections import Detections
from napari_cooc.tracking.forest import NO_ROW, Forest
from napari_cooc.tracking.hosts import HiddenObjects, locate_hidden_objects
from napari_cooc.tracking.link_model import LinkModel, compute_log_density
from napari_cooc.tracking.swaps import undo_swaps
from napari_cooc.tracking.tracklets import Tracklets, find_tracklets


@dataclass(frozen=True)
class ArenaParameters:
    """Costs are negative log-likelihoods."""

    count_quantile: float = 0.6
    """Of the frames' numbers of animals, some of which may be hidden."""
    occupancy_gain: float = 30.0
    """For the first animal in an instance, since each needs one."""
    crowding_cost: float = 4.0
    """For each animal's area by which an instance is too small for those in it."""
    absence_cost: float = 14.0
    tracklet_gain: float = 100.0
    """For staying on a tracklet."""
    velocity_smoothing: float = 0.5
    max_coasting_frames: int = 12
    """After which a hidden animal is taken to move with its host."""
    position_noise: float = 0.35
    """In radii, of an animal that shares an instance."""


PARAMETERS = ArenaParameters()


@dataclass(frozen=True)
class ArenaLinker:
    animal_count: int = 0
    """0 estimates it."""
    max_distance: float = 0.0
    max_gap: int = 3
    """An animal that is neither seen nor in another's mask is filled in for at most this many frames."""

    def link_instances(self, frames: Sequence[Instances]) -> Links:
        if not len(detections := Detections.from_frames(frames)):
            return Links(np.zeros(0, np.int64))
        animal_area = estimate_animal_area([detections.sizes[rows] for rows in detections.steps])
        counts = np.bincount(detections.step_indices, count_animals(detections.sizes, animal_area))
        animal_count = self.animal_count or int(np.quantile(counts, PARAMETERS.count_quantile, method="nearest"))
        model = LinkModel.fit(detections, self.max_distance)
        tracklets = find_tracklets(Forest(model, np.zeros(len(detections))).link_frames(), animal_area)

        states, scores = _AnimalStates(model, tracklets, animal_count, animal_area), np.zeros(len(detections))
        rows_by_step = undo_swaps(np.array([states.add_frame(rows, scores) for rows in detections.steps]), tracklets)
        track_ids = np.zeros(len(detections), np.int64)
        steps, animals = np.nonzero(rows_by_step != NO_ROW)
        track_ids[rows_by_step[steps, animals]] = animals + 1
        hidden = _list_hidden_animals(detections, rows_by_step, track_ids, self.max_gap)
        return Links(track_ids, scores, insertions=locate_hidden_objects(detections, track_ids, hidden))


class _AnimalStates:
    """A row for each animal: where it is heading, and what it looks like."""

    def __init__(self, model: LinkModel, tracklets: Tracklets, count: int, animal_area: float) -> None:
        self._model, self._tracklets, self._animal_area = model, tracklets, animal_area
        self._positions, self._velocities = np.zeros((2, count, 2))
        self._rows = np.full(count, NO_ROW)
        self._is_known = np.zeros(count, bool)
        self._unseen_counts = np.zeros(count)
        """The number of frames since it was last alone."""
        self._appearance_sums = np.zeros((count, tracklets.appearances.shape[1]))
        self._appearance_counts = np.zeros(count)

    def add_frame(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the one of `rows` that holds each animal, or `NO_ROW`, and set their `scores`."""
        table, count = self._model.detections, len(self._rows)
        capacities = np.minimum(table.sizes[rows] // self._animal_area + 2, count).astype(int)
        slots, ranks = rows.repeat(capacities), np.concatenate(list(map(np.arange, capacities)))
        link_costs = self._compute_costs(slots, ranks)
        crowding = (ranks + 1 - table.sizes[slots] / self._animal_area).clip(min=0)
        occupancy = PARAMETERS.occupancy_gain * (table.sizes[slots] / self._animal_area).clip(max=1)
        costs = link_costs + np.where(ranks, PARAMETERS.crowding_cost * crowding, -occupancy)
        absence_costs = np.where(self._rows == NO_ROW, 0, PARAMETERS.absence_cost)[:, None].repeat(count, axis=1)
        costs = np.hstack([costs, absence_costs])
        columns = linear_sum_assignment(costs)[1]
        assigned_rows = np.append(slots, [NO_ROW] * count)[columns]

        own_costs = costs[np.arange(count), columns]
        exchange_losses = costs[:, columns] + costs[:, columns].T - own_costs - own_costs[:, None]
        np.fill_diagonal(exchange_losses, np.inf)
        is_present = assigned_rows != NO_ROW
        scores[assigned_rows[is_present]] = expit(exchange_losses.min(axis=1))[is_present]
        self._update_states(assigned_rows)
        return assigned_rows

    def _compute_costs(self, slots: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return the (animal, slot) costs. An instance has a slot of each rank, for its first animal and for more."""
        model, table, tracklets = self._model, self._model.detections, self._tracklets
        predicted, radius = self._positions + self._velocities, table.compute_radius(self._animal_area)
        is_single = tracklets.ids[slots] != NO_ROW
        is_first = is_single & (ranks == 0)
        box_distances = np.linalg.norm(
            predicted[:, None] - predicted[:, None].clip(*table.boxes[slots].swapaxes(0, 1)), axis=2
        )
        distances = cdist(predicted, table.centroids[slots])
        distances = np.where(is_first, distances, (3 * box_distances + distances) / 4)
        base_variance = model.step_sigma**2 + (PARAMETERS.position_noise * radius) ** 2
        variances = (base_variance + model.step_sigma**2 * self._unseen_counts**2)[:, None]
        costs = compute_log_density(0 * distances, variances, 2) - compute_log_density(distances, variances, 2)
        if model.max_distance:
            costs[distances > radius + model.max_distance * (1 + self._unseen_counts[:, None])] = 1e6
        costs[~self._is_known] = PARAMETERS.absence_cost / 2 * ((ranks > 0) & is_single) - PARAMETERS.crowding_cost / 2

        own_tracklets = np.where(self._rows == NO_ROW, NO_ROW, tracklets.ids[self._rows])
        is_continued = is_first & (own_tracklets[:, None] == tracklets.ids[slots]) & (self._unseen_counts == 0)[:, None]
        appearance_costs = tracklets.compare_appearances(self._appearance_sums, self._appearance_counts, slots)
        return np.where(is_continued, -PARAMETERS.tracklet_gain, costs + is_first * appearance_costs)

    def _update_states(self, rows: np.ndarray) -> None:
        table, is_present = self._model.detections, rows != NO_ROW
        shares_instance = (rows[:, None] == rows) & is_present
        is_alone = shares_instance.sum(axis=1) == 1
        positions = np.where(self._is_known[:, None], self._positions + self._velocities, table.centroids[rows])
        mean_weights = shares_instance / shares_instance.sum(axis=1, keepdims=True).clip(min=1)
        corrections = (table.centroids[rows] - mean_weights @ positions) * is_present[:, None]
        positions = np.where(
            is_present[:, None], (positions + corrections).clip(*table.boxes[rows].swapaxes(0, 1)), positions
        )

        is_measured = is_alone & (self._unseen_counts == 0) & self._is_known
        self._velocities += np.where(is_measured[:, None], PARAMETERS.velocity_smoothing * corrections, 0)
        is_lost = (self._unseen_counts > PARAMETERS.max_coasting_frames) | ~is_present
        self._velocities[is_lost] /= 2
        self._positions, self._rows, self._is_known = positions, rows, self._is_known | is_present
        self._unseen_counts = np.where(
            is_alone, 0, (self._unseen_counts + 1).clip(max=2 * PARAMETERS.max_coasting_frames)
        )
        is_clear = is_alone & (self._tracklets.ids[rows] != NO_ROW)
        self._appearance_sums[is_clear] += self._tracklets.appearances[self._tracklets.ids[rows[is_clear]]]
        self._appearance_counts += is_clear


def _list_hidden_animals(
    detections: Detections, rows_by_step: np.ndarray, track_ids: np.ndarray, max_gap: int
) -> HiddenObjects:
    """`rows_by_step` is (step, animal). An animal is hidden where its instance has another's id, and in a short gap."""
    frame_indices, hidden = np.unique(detections.frame_indices), []
    for animal, rows in enumerate(rows_by_step.T):
        is_own = (rows != NO_ROW) & (track_ids[rows] == animal + 1)
        if not len(own_steps := np.flatnonzero(is_own)):
            continue
        present_steps = np.flatnonzero(rows != NO_ROW)
        for step in np.flatnonzero(~is_own).tolist():
            index = present_steps.searchsorted(step)
            is_in_gap = (
                0 < index < len(present_steps) and present_steps[index] - present_steps[index - 1] <= max_gap + 1
            )
            if rows[step] != NO_ROW or is_in_gap:
                template_step = own_steps[max(int(own_steps.searchsorted(step)) - 1, 0)]
                hidden.append((frame_indices[step], rows[template_step], rows[step]))
    return HiddenObjects(*np.array(hidden, int).reshape(-1, 3).T)
