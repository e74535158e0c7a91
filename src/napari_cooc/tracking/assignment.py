"""One-to-one assignment among candidate pairs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching


def match_pairs(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the indices of the distinct pairs that share no row or column, and have the greatest sum of `gains`."""
    if not len(indices := np.flatnonzero(gains > 0)):
        return indices
    rows, columns = (np.unique(values[indices], return_inverse=True)[1] for values in (rows, columns))
    row_count, column_count, ceiling = rows.max() + 1, columns.max() + 1, gains.max() + 1
    # Each row has a column of its own that leaves it unmatched. No cost is 0, which would be no edge.
    own_rows = np.arange(row_count)
    coordinates = np.concatenate([rows, own_rows]), np.concatenate([columns, column_count + own_rows])
    costs = csr_array((np.concatenate([ceiling - gains[indices], np.full(row_count, ceiling)]), coordinates))
    column_by_row = min_weight_full_bipartite_matching(costs)[1]
    return indices[column_by_row[rows] == columns]


def score_matches(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Return the probability of each of `matches`, against leaving it out or taking one of its rivals.

    `gains` are log-likelihood ratios. A rival whose other end is matched counts at half the loss of the exchange.
    """
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (rows, columns))
    gain_by_row, gain_by_column = np.zeros((2, len(gains)))
    gain_by_row[rows[matches]] = gain_by_column[columns[matches]] = gains[matches]
    row_gains, column_gains = gain_by_row[rows], gain_by_column[columns]
    displaced_gains = np.where(
        (row_gains > 0) & (column_gains > 0), (row_gains + column_gains) / 2, row_gains + column_gains
    )
    odds = np.exp((gains - displaced_gains).clip(-50, 0))
    rival_odds = np.bincount(rows, odds)[rows[matches]] + np.bincount(columns, odds)[columns[matches]] - 2
    return 1 / (1 + rival_odds + np.exp(-gains[matches]))
