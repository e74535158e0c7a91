"""The model of `discover` in the paper preset (Stepleton and Lee, section 3), and masks from its maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.core.geometry import rescale_points, resize_image, resize_labels
from napari_cooc.core.jit import jit
from napari_cooc.core.regions import compute_region_means, sample_labels
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps, Tokens
from napari_cooc.features.keypoints import SiftFeatures
from napari_cooc.segmenters.mean_shift import mean_shift
from napari_cooc.word_cooccurrence.sift_vocabulary import SiftVocabulary

type WordSets = Sequence[tuple[int, ...]]
"""The words of each object class."""


@dataclass(frozen=True)
class WordCoverageWeights:
    vocabulary: SiftVocabulary
    cluster_sizes: np.ndarray
    """The paper's figure 2: entry n counts the runs of FindClusters that ended with n words."""


@dataclass(frozen=True)
class WordCoverageModel:
    vocabulary: SiftVocabulary
    word_sets: WordSets
    radius: float

    def predict_probabilities(self, frame: Frame, features: SiftFeatures) -> ProbabilityMaps:
        tokens = self.vocabulary.bind_tokens(self.vocabulary.quantize_features(features))
        return ProbabilityMaps(compute_word_coverage(tokens, self.word_sets, self.radius), tokens)


def compute_word_coverage(tokens: Tokens, word_sets: WordSets, radius: float, stride: int = 4) -> np.ndarray:
    """Return P(F | O) = |F ∩ C| / |C| for each word set C, where F is the words within `radius` of a point.

    The maps are (len(word_sets), h, w) float32, sampled every `stride` pixels of the tokens' grid.
    """
    rows, columns = (_get_sample_coordinates(length, stride) for length in tokens.grid_size.tolist())
    maps = np.zeros((len(word_sets), len(rows), len(columns)), np.float32)
    is_near_by_word = {
        word: _mark_within_radius(tokens.points[tokens.word_indices == word], rows, columns, radius)
        for word in set().union(*word_sets)
    }
    for plane, words in zip(maps, word_sets, strict=True):
        for word in words:
            plane += is_near_by_word[word]
        plane /= len(words)
    return maps


def _get_sample_coordinates(length: int, stride: int) -> np.ndarray:
    count = -(-length // stride)
    return rescale_points(np.arange(count), [count], [length])


@jit
def _mark_within_radius(points: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: float) -> np.ndarray:
    is_near = np.zeros((len(rows), len(columns)), np.bool_)
    for y, x in points:
        for row in range(np.searchsorted(rows, y - radius), np.searchsorted(rows, y + radius, side="right")):
            for column in range(len(columns)):
                is_near[row, column] |= (rows[row] - y) ** 2 + (columns[column] - x) ** 2 <= radius**2
    return is_near


@dataclass(frozen=True)
class WordCoverageExtractor:
    """Gives each mean-shift region to the class with the greatest score there, if that is above `threshold`."""

    word_sets: WordSets
    threshold: float
    mean_shift_arguments: tuple[float, float, int] = (8, 8, 200)
    """The middle one of the preset's five segmenters."""

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        assert maps.tokens is not None
        regions = mean_shift(resize_image(frame.rgb, maps.tokens.grid_size.tolist()), *self.mean_shift_arguments)
        class_mask = self.classify_regions(regions, maps.foreground, maps.tokens)
        return Instances.from_class_mask(resize_labels(class_mask, frame.size), frame.spacing)

    def classify_regions(self, regions: np.ndarray, maps: np.ndarray, tokens: Tokens) -> np.ndarray:
        """Return the uint8 class id of each pixel of `regions`.

        A map spreads by its radius, and favours objects of few words. So the score is the geometric mean of the
        region's mean coverage and the fraction of its tokens that are the object's.
        """
        token_regions = sample_labels(regions, tokens.points)
        token_counts = np.bincount(token_regions, minlength=regions.max() + 1).clip(min=1)
        scores = [np.full(len(token_counts), self.threshold)]
        for plane, words in zip(maps, self.word_sets, strict=True):
            fractions = (
                np.bincount(token_regions, np.isin(tokens.word_indices, words), len(token_counts)) / token_counts
            )
            coverage = compute_region_means(regions, resize_image(plane, regions.shape)[..., None])[:, 0]
            scores.append(np.sqrt(fractions * coverage))
        return np.argmax(scores, axis=0).astype(np.uint8)[regions]
