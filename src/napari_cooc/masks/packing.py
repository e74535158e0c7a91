"""Choosing among overlapping proposals."""

import numpy as np
from scipy.sparse import csr_array


def pack_proposals(
    values: np.ndarray, areas: np.ndarray, overlaps: csr_array, *, max_overlap: float = 0.3
) -> np.ndarray:
    """Return the rows of proposals with a high sum of `values`, no two of which overlap by more than `max_overlap`.

    That is a fraction of the smaller one. From small to large, a proposal replaces those that it overlaps if it is
    worth more than they are together, which is optimal for nested proposals. A second pass fills the gaps left.
    """
    is_chosen = np.zeros(len(values), bool)
    order = [row for row in np.argsort(areas, kind="stable").tolist() if values[row] > 0]
    for row in order * 2:
        span = slice(overlaps.indptr[row], overlaps.indptr[row + 1])
        neighbors = overlaps.indices[span]
        is_conflict = overlaps.data[span] > max_overlap * np.minimum(areas[row], areas[neighbors])
        rivals = neighbors[is_conflict & is_chosen[neighbors]]
        if values[row] > values[rivals].sum():
            is_chosen[rivals], is_chosen[row] = False, True
    return np.flatnonzero(is_chosen)
