"""How well sets of words fit the regions of a sample's segmentations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.patch_affinity import count_region_words
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts


class _RegionHistograms(NamedTuple):
    """The regions and groups of all segmentations of one frame."""

    word_counts: csr_array
    segmentation_starts: np.ndarray
    areas: np.ndarray


class RegionFit:
    """A word set is a row of 0 and 1 over the words.

    An object is one region in a few segmentations of a frame, and a part or a crowd in the rest, so only its
    `top_count` best segmentations count.
    """

    def __init__(
        self, tokens: Sequence[Tokens], contexts: Sequence[PatchContexts], word_count: int, top_count: int = 3
    ) -> None:
        self.frame_word_counts = np.array([np.bincount(t.word_indices, minlength=word_count) for t in tokens], "f4")
        self._top_count = min(top_count, max(1, len(contexts[0].labels) // 2))
        self._frames = [_count_words(t.word_indices, c, word_count) for t, c in zip(tokens, contexts, strict=True)]

    def compute_coherence(self, word_sets: np.ndarray) -> np.ndarray:
        """Return the IoU of each of `word_sets` with its best regions, averaged over the frames by area."""
        areas, total = self.frame_word_counts @ word_sets.T, np.zeros(len(word_sets))
        for frame_areas, (frame, ious) in zip(areas, self._iterate_ious(word_sets), strict=True):
            best_by_segmentation = np.maximum.reduceat(ious, frame.segmentation_starts[:-1])
            total += frame_areas * np.sort(best_by_segmentation, axis=0)[-self._top_count :].mean(axis=0)
        return total / areas.sum(axis=0).clip(min=1)

    def compute_enclosed_fractions(self, word_set: np.ndarray, min_iou: float = 0.5) -> np.ndarray:
        """Return the fraction of each word's tokens that lie in the regions that best fit `word_set`."""
        enclosed_counts = np.zeros(len(word_set))
        for frame, ious in self._iterate_ious(word_set[None]):
            best = np.array([start + ious[start:stop].argmax() for start, stop in pairwise(frame.segmentation_starts)])
            best = best[np.argsort(ious[best, 0], kind="stable")[-self._top_count :]]
            enclosed_counts += (ious[best, 0] > min_iou) @ frame.word_counts[best] / len(best)
        return enclosed_counts / self.frame_word_counts.sum(axis=0).clip(min=1)

    def _iterate_ious(self, word_sets: np.ndarray) -> Iterator[tuple[_RegionHistograms, np.ndarray]]:
        columns = np.ascontiguousarray(word_sets.T)
        for counts, frame in zip(self.frame_word_counts, self._frames, strict=True):
            intersections = frame.word_counts @ columns
            yield frame, intersections / (frame.areas[:, None] + counts @ columns - intersections + np.float32(1e-6))


def _count_words(word_indices: np.ndarray, contexts: PatchContexts, word_count: int) -> _RegionHistograms:
    regions, groups = (
        planes.reshape(-1, len(word_indices)).astype(int) for planes in (contexts.labels, contexts.groups)
    )
    has_groups = (regions != groups).any(axis=1)
    groups += regions.max(axis=1, keepdims=True) + 1
    starts = np.cumsum([0, *np.where(has_groups, groups.max(axis=1), regions.max(axis=1)) + 1])
    rows = np.concatenate([regions + starts[:-1, None], (groups + starts[:-1, None])[has_groups]])
    word_counts = count_region_words(rows.ravel(), np.tile(word_indices, len(rows)), word_count)
    return _RegionHistograms(word_counts, starts, word_counts.sum(axis=1))
