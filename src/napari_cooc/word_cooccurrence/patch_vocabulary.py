"""Tokens over a grid of patches. A word joins three descriptors: the patch's own, its colour and SIFT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.types import Tokens
from napari_cooc.features.patches import INT16_SCALE, PatchFeatures
from napari_cooc.features.quantization import find_nearest_words, fit_words


@dataclass(frozen=True)
class VocabularyParameters:
    candidate_sizes: tuple[int, ...] = (128, 192, 288)
    sufficient_similarity: float = 0.86
    """The mean cosine between patches and their words at which a size is large enough."""
    max_novel_similarity: float = 0.7
    """A patch whose best word has a lower cosine needs a new word."""
    autocorrelation_lag: int = 2
    """In patches: beyond where the SIFT windows overlap."""
    max_sample_patches: int = 12_000


PARAMETERS = VocabularyParameters()


@dataclass(frozen=True)
class PatchVocabulary:
    descriptor_weights: np.ndarray
    """(3,): of the patch's own descriptor, its colour and SIFT."""
    words: np.ndarray
    """(word_count, D) unit vectors."""

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def fit(cls, sample: Sequence[PatchFeatures], word_count: int, rng: np.random.Generator) -> Self:
        """With a `word_count` of 0, the vocabulary grows until its words are similar enough to the patches."""
        weights = _estimate_descriptor_weights(sample)
        descriptors = _sample_descriptors(sample, weights, rng)
        for size in (word_count,) if word_count else PARAMETERS.candidate_sizes:
            words = fit_words(descriptors, size, rng)
            if (descriptors @ words.T).max(axis=1).mean() >= PARAMETERS.sufficient_similarity:
                break
        return cls(weights, words)

    def append_novel_words(self, sample: Sequence[PatchFeatures], rng: np.random.Generator) -> Self:
        descriptors = _sample_descriptors(sample, self.descriptor_weights, rng)
        novel = descriptors[(descriptors @ self.words.T).max(axis=1) < PARAMETERS.max_novel_similarity]
        count = round(PARAMETERS.candidate_sizes[0] * len(novel) / len(descriptors))
        return replace(self, words=np.concatenate([self.words, fit_words(novel, count, rng)])) if count else self

    def tokenize_patches(self, features: PatchFeatures) -> Tokens:
        descriptors = features.join_descriptors(self.descriptor_weights)
        word_indices = find_nearest_words(descriptors.reshape(-1, descriptors.shape[2]), self.words)
        return make_patch_tokens(word_indices, descriptors.shape[:2])


def make_patch_tokens(word_indices: np.ndarray, grid_shape: tuple[int, ...]) -> Tokens:
    """Return one token for each patch, in row-major order."""
    return Tokens(np.argwhere(np.ones(grid_shape)).astype(np.float32), word_indices, np.array(grid_shape))


def _sample_descriptors(sample: Sequence[PatchFeatures], weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grids, count = (
        (features.join_descriptors(weights) for features in sample),
        PARAMETERS.max_sample_patches // len(sample),
    )
    return np.concatenate([sample_rows(grid.reshape(-1, grid.shape[2]), count, rng) for grid in grids])


def _estimate_descriptor_weights(sample: Sequence[PatchFeatures]) -> np.ndarray:
    """Return 1 for the patch's own descriptor, and for colour and SIFT their spatial autocorrelation."""
    lag, covariances, variances = PARAMETERS.autocorrelation_lag, np.zeros(2), np.full(2, 1e-9)
    for features in sample[:: max(1, len(sample) // 8)]:
        for index, quantized in enumerate(features.quantized_context):
            values = quantized / INT16_SCALE
            values = values - values.mean(axis=(0, 1))
            covariances[index] += (
                (values[lag:] * values[:-lag]).sum() + (values[:, lag:] * values[:, :-lag]).sum()
            ) / 2
            variances[index] += (values * values).sum()
    return np.append(1, (covariances / variances).clip(min=0)).astype(np.float32)
