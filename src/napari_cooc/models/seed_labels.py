"""Which patches of a sample probably show the common object, before anything is learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_foreground_fraction, resize_image
from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.types import FeatureGrid
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.patches import make_border_mask
from napari_cooc.features.quantization import find_nearest_words, fit_k_means
from napari_cooc.masks.growing import compute_otsu_threshold


@dataclass(frozen=True)
class SeedLabelParameters:
    codebook_count: int = 3
    """Several codebooks vote, since one alone may by chance leave out a part, such as all legs."""
    word_count: int = 32
    max_sample_patches: int = 5000
    max_foreground_fraction: float = 0.75
    min_recurrence_ratio: float = 0.5
    """A word recurs if its recurrence is at least this fraction of the best salient word's."""
    border_offset: float = 0.02
    """Added to the fraction of a word's patches that lie on the border, before its logarithm."""
    similarity_temperature: float = 0.1
    """Of the edge weights in the normalized cut between words."""
    position_prior_exponent: float = 0.4
    position_prior_iterations: int = 3


PARAMETERS = SeedLabelParameters()


def label_salient_patches(sample: Sequence[FeatureGrid]) -> list[np.ndarray]:
    """Return flat boolean labels of each grid's salient part, favouring positions that are salient across `sample`."""
    prior: np.ndarray = np.ones((32, 32), np.float32)
    for _ in range(PARAMETERS.position_prior_iterations):
        scores = [g.saliency * resize_image(prior, g.shape) ** PARAMETERS.position_prior_exponent for g in sample]
        labels = [score > compute_otsu_threshold(score.round(2)) for score in scores]
        total = np.sum([compute_foreground_fraction(mask, prior.shape) for mask in labels], axis=0)
        total = cv2.GaussianBlur(total, (0, 0), 1)
        prior = total / max(total.max(), 1e-9)
    return [mask.ravel() for mask in labels]


def label_common_patches(sample: Sequence[FeatureGrid], rng: np.random.Generator) -> list[np.ndarray]:
    """Return flat boolean labels of the patches whose words draw attention, avoid the border, and recur."""
    votes = [_label_with_one_codebook(sample, rng) for _ in range(PARAMETERS.codebook_count)]
    return [np.mean(frame_votes, axis=0) > 0.5 for frame_votes in zip(*votes, strict=True)]


def _label_with_one_codebook(sample: Sequence[FeatureGrid], rng: np.random.Generator) -> list[np.ndarray]:
    descriptors = [grid.flat_descriptors for grid in sample]
    rows = [sample_rows(values, PARAMETERS.max_sample_patches // len(sample), rng) for values in descriptors]
    centers = fit_k_means(np.concatenate(rows), PARAMETERS.word_count, rng)
    words_by_frame = [find_nearest_words(values, centers) for values in descriptors]
    all_words = np.concatenate(words_by_frame)
    counts = np.bincount(all_words, minlength=len(centers)).clip(min=1)

    def average_by_word(planes: list[np.ndarray]) -> np.ndarray:
        return np.bincount(all_words, np.concatenate([plane.ravel() for plane in planes]), len(centers)) / counts

    saliency = average_by_word([grid.saliency for grid in sample])
    border_fraction = average_by_word([make_border_mask(grid.shape) for grid in sample])
    scores = np.log(saliency + 1e-6) - np.log(border_fraction + PARAMETERS.border_offset)
    is_salient = _select_high_scoring_words(scores, counts, normalize_l2(centers))

    # A word's recurrence is its best match in a third of the frames, and in at least two if there are two.
    best_matches = np.sort([(values @ normalize_l2(centers).T).max(axis=0) for values in descriptors], axis=0)
    recurrence = best_matches[-min(len(sample), max(2, -(-len(sample) // 3)))]
    is_common = is_salient & (recurrence >= PARAMETERS.min_recurrence_ratio * recurrence[is_salient].max(initial=0))
    return [is_common[word_indices] for word_indices in words_by_frame]


def _select_high_scoring_words(scores: np.ndarray, counts: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Threshold `scores` where Otsu's between-class variance, over the normalized cut of `words`, is greatest.

    Otsu's criterion alone would rather halve a large background than set a small object apart.
    """
    weights = np.exp((words @ words.T - 1) / PARAMETERS.similarity_temperature) * np.outer(counts, counts)

    def score_partition(is_high: np.ndarray) -> float:
        fraction = counts[is_high].sum() / counts.sum()
        if not 0 < fraction < PARAMETERS.max_foreground_fraction:
            return 0
        high_mean, low_mean = (np.average(scores[side], weights=counts[side]) for side in (is_high, ~is_high))
        cut = weights[is_high][:, ~is_high].sum() * (1 / weights[is_high].sum() + 1 / weights[~is_high].sum())
        return float(fraction * (1 - fraction) * (high_mean - low_mean) ** 2 / cut)

    return max((scores > threshold for threshold in np.sort(scores)[::-1]), key=score_partition)
