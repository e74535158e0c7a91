"""How likely it is that a new track is the sister of one beside it. It is fitted to each sequence."""

from dataclasses import dataclass

import numpy as np

from napari_cooc.core.intensity_range import MAD_TO_SIGMA
from napari_cooc.tracking.assignment import match_pairs
from napari_cooc.tracking.forest import CANDIDATE_COUNT, NO_ROW, Candidates, Forest
from napari_cooc.tracking.link_model import compute_log_density


@dataclass(frozen=True)
class DivisionParameters:
    """A unit is the mother's radius, or `unit_sigmas` typical steps if that is more."""

    unit_sigmas: float = 5.0
    separation: float = 2.0
    """The distance between daughters, in units."""
    log_separation_sigma: float = 0.6
    midpoint_sigma: float = 0.35
    """In units, of the distance from the mother to her daughters' midpoint."""
    prior_count: float = 4.0
    """The number of divisions that those values count for."""
    sister_noise_ratio: float = 3.0
    """Of the difference between sisters' appearances to the change within a track."""
    max_units: float = 6.0


PARAMETERS = DivisionParameters()


def list_divisions(forest: Forest) -> Candidates:
    """Return pairs of a row with one successor and a track's start, with the gain of making those two sisters."""
    model, table = forest.model, forest.model.detections
    starts = np.flatnonzero(forest.predecessors == NO_ROW)
    indices, mothers = table.find_neighbors(starts, -1, CANDIDATE_COUNT)
    can_divide = forest.count_successors()[mothers] == 1
    rows, mothers = starts[indices[can_divide]], mothers[can_divide]
    sisters = forest.successors[mothers]
    units = np.maximum(table.radii[mothers], PARAMETERS.unit_sigmas * model.step_sigma)
    midpoint_errors = np.linalg.norm(table.centroids[[sisters, rows]].mean(axis=0) - table.centroids[mothers], axis=1)
    separations = np.linalg.norm(table.centroids[sisters] - table.centroids[rows], axis=1).clip(min=1)
    log_separations = np.log(separations / units)
    division_count, start_count = _count_events(forest)
    fixed_gains = (
        np.log(division_count / start_count)
        + model.compare_appearances(sisters, rows, PARAMETERS.sister_noise_ratio)
        + model.compute_start_gains(sisters)
        + model.compute_border_gains(rows)
        - forest.gains[sisters]
    )
    is_in_reach = separations <= (2 * model.max_distance or PARAMETERS.max_units * units)

    def compute_gains(log_separation: float, separation_sigma: float, midpoint_sigma: float) -> np.ndarray:
        sphere_areas = 2 * (table.dimension_count - 1) * np.pi * separations**table.dimension_count
        gains = (
            model.compare_positions(midpoint_errors, (midpoint_sigma * units) ** 2 + model.step_sigma**2, rows)
            + compute_log_density(log_separations - log_separation, np.array(separation_sigma**2))
            - np.log(sphere_areas * table.densities[rows] / 2)
        )
        return np.where(is_in_reach, fixed_gains + gains, -np.inf)

    prior = np.array([np.log(PARAMETERS.separation), PARAMETERS.log_separation_sigma, PARAMETERS.midpoint_sigma])
    gains = compute_gains(*prior)
    if len(matches := match_pairs(mothers, rows, gains)):
        center = np.median(log_separations[matches])
        deviation = MAD_TO_SIGMA * np.median(np.abs(log_separations[matches] - center))
        measured = np.array([center, deviation, np.median((midpoint_errors / units)[matches])])
        gains = compute_gains(*np.average([prior, measured], axis=0, weights=[PARAMETERS.prior_count, len(matches)]))
    return mothers, rows, gains


def _count_events(forest: Forest) -> tuple[float, float]:
    """Away from the border, faulty masks start as many tracks as they end, and divisions start the rest."""
    table, is_inner = forest.model.detections, ~forest.model.detections.is_at_border
    start_count = np.count_nonzero(is_inner & (forest.predecessors == NO_ROW) & (table.step_indices > 0))
    end_count = np.count_nonzero(is_inner & (forest.successors == NO_ROW) & (table.step_indices < len(table.steps) - 1))
    division_count = np.count_nonzero(forest.count_successors() > 1) + max(int(start_count - end_count), 0)
    return float(division_count + 1), float(end_count + 1)
