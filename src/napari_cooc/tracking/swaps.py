"""Undoing exchanges of identity, by the animals' appearance over the whole clip."""

from dataclasses import dataclass

import numpy as np

from napari_cooc.tracking.forest import NO_ROW
from napari_cooc.tracking.tracklets import Tracklets


@dataclass(frozen=True)
class SwapCriteria:
    correlation_frames: float = 30.0
    """The number of frames that make one independent view, with the slow changes of place and light."""
    min_gain: float = 3.0
    """In log-likelihood, against the motion that the first assignment followed."""


CRITERIA = SwapCriteria()


def undo_swaps(rows_by_step: np.ndarray, tracklets: Tracklets) -> np.ndarray:
    """Return the (step, animal) rows, after each exchange at an encounter that makes two animals more consistent."""
    rows_by_step = rows_by_step.copy()
    is_shared = (rows_by_step[:, :, None] == rows_by_step[:, None]) & (rows_by_step != NO_ROW)[..., None]
    ids = np.where((is_shared.sum(axis=2) == 1), tracklets.ids[rows_by_step], NO_ROW)
    steps, first, second = np.nonzero(np.triu(is_shared[:-1] & ~is_shared[1:], 1))
    if not len(steps):
        return rows_by_step
    counts = (ids != NO_ROW)[..., None] / CRITERIA.correlation_frames
    views = np.dstack(
        [counts * (tracklets.appearances - tracklets.appearances[ids[ids != NO_ROW]].mean(axis=0))[ids], counts]
    )
    sums = views.cumsum(axis=0)

    def compute_evidence(totals: np.ndarray) -> np.ndarray:
        """Return the log-likelihood that views with these sums, and then count, have one mean."""
        ratios = 1 + totals[..., -1:] * tracklets.variances / 2
        return (totals[..., :-1] ** 2 * tracklets.variances / 2 / ratios - np.log(ratios)).sum(axis=-1) / 2

    while True:
        totals, heads = sums[-1, [first, second]], sums[steps, [first, second]]
        gains = (compute_evidence(heads + (totals - heads)[::-1]) - compute_evidence(totals)).sum(axis=0)
        if gains[index := np.argmax(gains)] < CRITERIA.min_gain:
            return rows_by_step
        tail, pair = slice(steps[index] + 1, None), [first[index], second[index]]
        rows_by_step[tail, pair], views[tail, pair] = rows_by_step[tail, pair[::-1]], views[tail, pair[::-1]]
        sums[:, pair] = views[:, pair].cumsum(axis=0)
        for animals in (first, second):
            is_moved = (steps > steps[index]) & np.isin(animals, pair)
            animals[is_moved] = sum(pair) - animals[is_moved]
