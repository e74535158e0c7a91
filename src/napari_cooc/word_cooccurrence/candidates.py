"""Candidate objects: the nodes of the words' average-linkage tree, and what a sample of frames shows of each."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from napari_cooc.core.types import Tokens
from napari_cooc.features.patches import make_border_mask
from napari_cooc.word_cooccurrence.coherence import RegionFit
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts

MAX_RELATIVE_SALIENCY = 3


def list_tree_nodes(affinity: np.ndarray) -> np.ndarray:
    """Return a float32 row of 0 and 1 over the words for each node of their average-linkage tree."""
    nodes = list(np.eye(len(affinity), dtype=np.float32))
    if len(nodes) > 1:
        tree = linkage(squareform(1 - affinity, checks=False).clip(min=0), "average")
        for left, right in tree[:, :2].astype(int):
            nodes.append(nodes[left] + nodes[right])
    return np.array(nodes)


class Candidates:
    """Each public array but `word_counts` has an entry, or a row, for each candidate."""

    def __init__(self, affinity: np.ndarray, tokens: Sequence[Tokens], contexts: Sequence[PatchContexts]) -> None:
        self.word_sets, self.region_fit = list_tree_nodes(affinity), RegionFit(tokens, contexts, len(affinity))
        self._word_indices = np.concatenate([frame.word_indices for frame in tokens])
        self.word_counts = np.bincount(self._word_indices, minlength=len(affinity))
        self.token_counts = self.word_sets @ self.word_counts
        self.area_fraction = self.token_counts / len(self._word_indices)

        self._speed = np.concatenate([frame.speed.ravel() for frame in contexts])
        saliency = np.concatenate([frame.saliency.ravel() for frame in contexts], dtype=np.float32)
        self._saliency = (saliency / saliency.mean().clip(min=1e-9)).clip(max=MAX_RELATIVE_SALIENCY)
        self._edge_strength = np.concatenate([frame.edge_strength.ravel() for frame in contexts], dtype=np.float32)
        is_on_border = np.concatenate([make_border_mask(frame.speed.shape).ravel() for frame in contexts])

        self.speed, self.saliency = self._average_tokens(self._speed), self._average_tokens(self._saliency)
        self.border_enrichment = self._average_tokens(is_on_border) / is_on_border.mean()
        self.coherence = self.region_fit.compute_coherence(self.word_sets)
        areas = self.region_fit.frame_word_counts @ self.word_sets.T
        self.persistence = self.token_counts**2 / (len(areas) * (areas**2).sum(axis=0)).clip(min=1)
        """1 if the area is the same in all frames, and 1 / frame_count if it is all in one."""

    def find_textureless(self, max_edge_strength: float) -> np.ndarray:
        max_edge_strength = min(max_edge_strength, float(self._edge_strength.mean()) / 2)
        is_flat_on_average = self._average_tokens(self._edge_strength) <= max_edge_strength
        # Background beside an object takes in some of its outline, which lifts the mean.
        is_mostly_flat = self._average_tokens(self._edge_strength <= max_edge_strength) > 0.5
        return is_flat_on_average | (is_mostly_flat & (self.saliency < 1))

    def compute_motion_correlation(self, is_free_word: np.ndarray, saliency_weight: float) -> np.ndarray:
        """Return the point-biserial correlation with speed plus weighted saliency, among the tokens of free words."""
        is_free = is_free_word[self._word_indices]
        fraction = (self.token_counts / is_free.sum()).clip(max=0.999)
        speed, saliency = ((v - v[is_free].mean()) / (v[is_free].std() + 1e-9) for v in (self._speed, self._saliency))
        return self._average_tokens(speed + saliency_weight * saliency) * np.sqrt(fraction / (1 - fraction))

    def _average_tokens(self, values: np.ndarray) -> np.ndarray:
        sums_by_word = np.bincount(self._word_indices, values, len(self.word_counts))
        return self.word_sets @ sums_by_word / self.token_counts.clip(min=1)
