"""Bounded samples of rows and frames."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np


def sample_rows(rows: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `max_count` random rows, in their original order."""
    return rows[np.sort(rng.permutation(len(rows))[:max_count])]


def sample_uniform_indices(length: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices from 0 to `length` - 1."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int).tolist()


def find_nearest_index(sorted_indices: Sequence[int], index: int) -> int:
    """Return the entry of `sorted_indices` that is nearest to `index`, or the earlier of two."""
    position = bisect_left(sorted_indices, index)
    return min(sorted_indices[max(position - 1, 0) : position + 1], key=lambda entry: abs(entry - index))
