"""Feature tokenization (section 2.1): SIFT and colour words, bound along tracks and culled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_cooc.config.schema import TokenSettings
from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.types import Tokens
from napari_cooc.features.keypoints import SiftFeatures
from napari_cooc.features.quantization import find_nearest_words, fit_k_means

MAX_SAMPLE_DESCRIPTORS = 20_000


@dataclass(frozen=True)
class SiftVocabulary:
    """Descriptors map to their nearest center, with SIFT's indexed before colour's, and from there to a word."""

    sift_centers: np.ndarray
    color_centers: np.ndarray
    word_by_center: np.ndarray
    """Bound centers share a word, and culled ones have -1."""

    def __len__(self) -> int:
        return int(self.word_by_center.max()) + 1

    @classmethod
    def fit_centers(cls, sample: Sequence[SiftFeatures], settings: TokenSettings, rng: np.random.Generator) -> Self:
        """Return a vocabulary in which each center is a word."""

        def fit_descriptors(descriptors: list[np.ndarray], count: int) -> np.ndarray:
            return fit_k_means(sample_rows(np.concatenate(descriptors), MAX_SAMPLE_DESCRIPTORS, rng), count, rng)

        sift_centers = fit_descriptors([features.sift_descriptors for features in sample], settings.sift_words)
        color_centers = fit_descriptors([features.colors for features in sample], settings.color_words)
        return cls(sift_centers, color_centers, np.arange(len(sift_centers) + len(color_centers)))

    def merge_centers(self, groups: np.ndarray, is_kept: np.ndarray) -> Self:
        """Return the vocabulary with a word for each kept one of the `groups` of SIFT centers, and for each colour."""
        sift_words = np.where(is_kept, is_kept.cumsum() - 1, -1)[groups]
        color_words = is_kept.sum() + np.arange(len(self.color_centers))
        return replace(self, word_by_center=np.concatenate([sift_words, color_words]).astype(np.int32))

    def quantize_features(self, features: SiftFeatures) -> Tokens:
        """Return tokens whose word indices are those of their nearest centers."""
        count = len(features.sift_points) if len(self.sift_centers) else 0
        sift_indices = find_nearest_words(features.sift_descriptors[:count], self.sift_centers)
        color_indices = find_nearest_words(features.colors, self.color_centers) + len(self.sift_centers)
        points = np.concatenate([features.sift_points[:count], features.color_points])
        return Tokens(points, np.concatenate([sift_indices, color_indices]), np.array(features.grey.shape))

    def bind_tokens(self, quantized: Tokens) -> Tokens:
        """Map the result of `quantize_features` to words, and drop the culled tokens."""
        word_indices = self.word_by_center[quantized.word_indices]
        return Tokens(quantized.points[word_indices >= 0], word_indices[word_indices >= 0], quantized.grid_size)


def bind_words(
    visits: Iterable[np.ndarray], word_count: int, *, min_visit_count: int = 3, min_visit_fraction: float = 0.1
) -> np.ndarray:
    """Return the group of each word, from (N, 2) arrays of word pairs that one track has visited.

    Binding is transitive, so a pair needs `min_visit_count` visits that are `min_visit_fraction` of both words' visits.
    """
    counts = np.zeros((word_count, word_count), np.int32)
    for pairs in visits:
        np.add.at(counts, tuple(pairs.T), 1)
    counts = counts + counts.T
    totals = counts.sum(axis=1)
    is_bound = (counts >= min_visit_count) & (counts >= min_visit_fraction * np.maximum.outer(totals, totals))
    return connected_components(coo_array(is_bound), directed=False)[1]


def filter_visual_words(words_by_frame: Iterable[np.ndarray], word_count: int, settings: TokenSettings) -> np.ndarray:
    """Return which words persist through the frames, and seldom occur twice in one."""
    present_counts, repeated_counts, frame_count = np.zeros(word_count), np.zeros(word_count), 0
    for word_indices in words_by_frame:
        occurrences = np.bincount(word_indices, minlength=word_count)
        present_counts += occurrences > 0
        repeated_counts += occurrences > 1
        frame_count += 1
    is_persistent = (present_counts > 0) & (present_counts >= settings.persistence * frame_count)
    return is_persistent & (repeated_counts <= settings.repetition * present_counts)
