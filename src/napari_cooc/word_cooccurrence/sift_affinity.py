"""Contexts (section 2.2), co-occurrence (section 2.3), and the paper's proximity control (section 2.5)."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from napari_cooc.config.schema import AffinitySettings, ContextSettings
from napari_cooc.core.geometry import resize_longest_side
from napari_cooc.core.regions import sample_labels
from napari_cooc.core.types import Frame, Tokens
from napari_cooc.segmenters.catalogue import segment_image
from napari_cooc.word_cooccurrence.types import Contexts, PairSums


def segment_frame_contexts(frame: Frame, longest_side: int, settings: ContextSettings) -> Contexts:
    image = resize_longest_side(frame.rgb, longest_side)
    labels = np.stack([segment_image(spec, image) for spec in settings.segmenters])
    return Contexts(labels.astype(np.min_scalar_type(labels.max())))


def count_shared_segments(
    tokens: Sequence[Tokens], contexts: Sequence[Contexts], word_count: int, settings: AffinitySettings
) -> PairSums:
    """Return Σ_ST P(ST) · Σ_frames [words i and j share a region of that frame's segmentation ST]."""
    sums = np.zeros((word_count, word_count))
    for frame_tokens, frame_contexts in zip(tokens, contexts, strict=True):
        # Indexed addition counts a repeated pair once, as the paper's indicator does.
        if settings.context == "proximity":
            sums[_find_nearby_pairs(frame_tokens, settings.distance)] += 1
            continue
        weights = np.array(settings.weights or np.ones(len(frame_contexts.labels)))
        for labels, weight in zip(frame_contexts.labels, weights / weights.sum(), strict=True):
            sums[_find_pairs_in_one_region(frame_tokens, labels, word_count)] += weight
    pairs = np.nonzero(sums)
    return PairSums(np.array(pairs), sums[pairs])


def _find_pairs_in_one_region(tokens: Tokens, labels: np.ndarray, word_count: int) -> tuple[np.ndarray, np.ndarray]:
    regions = sample_labels(labels, tokens.points)
    shape = word_count, int(regions.max(initial=0)) + 1
    incidence = csr_array((np.ones(len(regions), bool), (tokens.word_indices, regions)), shape=shape)
    return (incidence @ incidence.T).nonzero()


def _find_nearby_pairs(tokens: Tokens, distance: float) -> tuple[np.ndarray, np.ndarray]:
    words = tokens.word_indices
    first, second = words[KDTree(tokens.points).query_pairs(distance, output_type="ndarray")].T
    return np.concatenate([first, second, words]), np.concatenate([second, first, words])
