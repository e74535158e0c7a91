"""The values that both kinds of token share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Contexts:
    labels: np.ndarray
    """(segmenter_count, h, w) regions from 0, on the grid of the frame's tokens."""


@dataclass(frozen=True)
class PairSums:
    """The nonzero entries of a matrix of words by words, summed over some frames."""

    pairs: np.ndarray
    """(2, N) distinct rows and columns."""
    sums: np.ndarray


def accumulate_pair_sums(partial_sums: Iterable[PairSums], word_count: int) -> np.ndarray:
    total = np.zeros((word_count, word_count))
    for partial_sum in partial_sums:
        total[tuple(partial_sum.pairs)] += partial_sum.sums
    return total
