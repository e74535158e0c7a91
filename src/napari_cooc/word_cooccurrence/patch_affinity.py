"""How much the words of patches share regions. The sums add up over frames, so more can follow at any time."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts
from napari_cooc.word_cooccurrence.types import PairSums


def count_cooccurrences(
    tokens: Sequence[Tokens],
    contexts: Sequence[PatchContexts],
    word_count: int,
    segmenter_weights: Sequence[float],
    spans_time: Sequence[bool],
) -> PairSums:
    """Return Σ over regions of weight · nᵢnⱼ / |region|, where nᵢ counts the region's tokens of word i.

    The regions of the segmenters marked in `spans_time` are joined along the flow through these consecutive frames.
    """
    word_indices = np.concatenate([frame_tokens.word_indices for frame_tokens in tokens])
    sums = csr_array((word_count, word_count))
    for plane, (segmenter_weight, is_joined) in enumerate(zip(segmenter_weights, spans_time, strict=True)):
        regions_by_frame = _offset_labels([frame.labels[plane].ravel().astype(int) for frame in contexts])
        regions = _join_along_flow(regions_by_frame, contexts) if is_joined else np.concatenate(regions_by_frame)
        frame_weights = [frame.segmentation_weights[plane] for frame in contexts]
        token_weights = segmenter_weight * np.repeat(frame_weights, [len(labels) for labels in regions_by_frame])
        fractions = count_region_words(regions, word_indices, word_count, token_weights / np.bincount(regions)[regions])
        sums += fractions.T @ count_region_words(regions, word_indices, word_count)
    symmetric_sums = (sums + sums.T).tocoo()
    return PairSums(np.array(symmetric_sums.coords), symmetric_sums.data / 2)


def normalize_affinity(sums: np.ndarray) -> np.ndarray:
    """Divide each entry by the geometric mean of its two diagonal entries, so that word frequency cancels."""
    norms = np.sqrt(sums.diagonal()).clip(min=1e-9)
    return sums / np.outer(norms, norms)


def merge_affinities(
    old_affinity: np.ndarray, old_counts: np.ndarray, new_affinity: np.ndarray, new_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of two affinities, weighted by token counts, and the total counts. The new may be larger."""
    padding = (0, len(new_affinity) - len(old_affinity))
    old_affinity, old_counts = np.pad(old_affinity, padding), np.pad(old_counts, padding)
    old_sums = old_affinity * np.sqrt(np.outer(old_counts, old_counts))
    new_sums = new_affinity * np.sqrt(np.outer(new_counts, new_counts))
    return normalize_affinity(old_sums + new_sums), old_counts + new_counts


def count_region_words(
    regions: np.ndarray, word_indices: np.ndarray, word_count: int, weights: np.ndarray | None = None
) -> csr_array:
    """Return a (region_count, word_count) histogram of tokens, given the region and the word of each."""
    values = np.ones(len(word_indices), np.float32) if weights is None else weights
    return csr_array((values, (regions, word_indices)), shape=(int(regions.max()) + 1, word_count))


def _offset_labels(labels_by_frame: Sequence[np.ndarray]) -> list[np.ndarray]:
    offsets = np.cumsum([0] + [labels.max() + 1 for labels in labels_by_frame[:-1]])
    return [labels + offset for labels, offset in zip(labels_by_frame, offsets, strict=True)]


def _join_along_flow(
    regions_by_frame: Sequence[np.ndarray], contexts: Sequence[PatchContexts], min_iou: float = 0.5
) -> np.ndarray:
    """Concatenate `regions_by_frame`, with one label for regions that the flow maps onto each other."""
    regions = np.concatenate(regions_by_frame)
    correspondences = [
        (regions_by_frame[index], regions_by_frame[index - 1][frame.previous_patch_indices.ravel()])
        for index, frame in enumerate(contexts)
        if index and frame.previous_patch_indices is not None
    ]
    if not correspondences:
        return regions
    (current, previous), shape = np.hstack(correspondences), (regions.max() + 1,) * 2
    overlaps = csr_array((np.ones(len(current)), (current, previous)), shape=shape).tocoo()
    unions = np.bincount(current)[overlaps.row] + np.bincount(previous)[overlaps.col] - overlaps.data
    is_same = overlaps.data > min_iou * unions
    links = coo_array((overlaps.data[is_same], (overlaps.row[is_same], overlaps.col[is_same])), shape=shape)
    return connected_components(links, directed=False)[1][regions]
