"""Kinds of object that the dominant population outvotes, but which recur among themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.core.proposals import Proposals
from napari_cooc.hybrid_graph.proposal_graph import compute_similarities
from napari_cooc.masks.packing import pack_proposals
from napari_cooc.models.recurrence import Choice


@dataclass(frozen=True)
class MinorityCriteria:
    min_quality: float = 0.87
    min_completeness: float = 0.9
    min_similarity: float = 0.25
    min_count: int = 3
    """Of the similar proposals in the sample, itself included."""
    min_area_fraction: float = 0.05
    """Of their area to that of the accepted proposals."""
    max_count: int = 1000


CRITERIA = MinorityCriteria()


def find_minorities(choices: Sequence[Choice]) -> np.ndarray | None:
    """Return the descriptors of well-outlined proposals that lie beside the accepted ones, and resemble each other."""
    candidates = Proposals.concatenate([_pack_free_proposals(choice) for choice in choices])
    candidates = candidates.select_rows(np.argsort(-candidates.areas, kind="stable")[: CRITERIA.max_count])
    is_similar = compute_similarities(candidates.descriptors, candidates.descriptors) > CRITERIA.min_similarity
    min_area = CRITERIA.min_area_fraction * sum(choice.accepted.areas.sum() for choice in choices)
    recurs = (is_similar.sum(axis=1) >= CRITERIA.min_count) & (is_similar @ candidates.areas >= min_area)
    return candidates.descriptors[recurs] if recurs.any() else None


def _pack_free_proposals(choice: Choice) -> Proposals:
    is_whole = choice.proposals.completeness > CRITERIA.min_completeness
    free = choice.proposals.select_rows(choice.is_free & is_whole & (choice.proposals.qualities > CRITERIA.min_quality))
    return free.select_rows(pack_proposals(free.areas, free.areas, free.measure_overlaps()))
