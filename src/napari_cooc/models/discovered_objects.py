"""The model of `discover` in the default and classic presets: several classes' appearance, through the hybrid graph."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from napari_cooc.config.schema import PatchGraphSettings
from napari_cooc.core.types import Frame, ProbabilityMaps
from napari_cooc.features.discriminant import compute_decision_scores
from napari_cooc.features.patches import PatchFeatures
from napari_cooc.features.quantization import compute_soft_assignments, get_hard_assignments
from napari_cooc.hybrid_graph.patch_graph import solve_patch_graph
from napari_cooc.masks.outliers import reject_outlier_components
from napari_cooc.models.self_training import ClassAppearance
from napari_cooc.word_cooccurrence.patch_vocabulary import PatchVocabulary, make_patch_tokens

WINDOW_MARGIN = 0.06  # for `GraphCutExtractor`: each class is cut only near where it is likely


@dataclass(frozen=True)
class DiscoveredObjectWeights:
    vocabulary: PatchVocabulary
    classes: tuple[ClassAppearance, ...]
    word_counts: np.ndarray
    """How many tokens of each word the affinity was measured on."""


@dataclass(frozen=True)
class DiscoveredObjectModel:
    vocabulary: PatchVocabulary
    classes: tuple[ClassAppearance, ...]
    graph_settings: PatchGraphSettings
    min_score: float = 0.25
    """If no patch scores above this for a class, the graph could not make a mask of it, and is not solved."""
    min_peak: float = 0.5
    """A small or distant object never reaches likelihood 1, so each map is divided by its peak, or at least by this."""
    embedding_length: int = 96

    def predict_probabilities(self, frame: Frame, features: PatchFeatures) -> ProbabilityMaps:
        grid = features.decode_grid(self.vocabulary.descriptor_weights)
        vectors, word_count = grid.concatenate_features(), len(self.vocabulary)
        assignments = compute_soft_assignments(grid.flat_descriptors, self.vocabulary.words)
        tokens = make_patch_tokens(get_hard_assignments(assignments), grid.shape)

        discriminants = np.array([item.discriminant for item in self.classes]).reshape(-1, vectors.shape[1] + 1)
        scores = compute_decision_scores(vectors, discriminants.T).T.reshape(-1, *grid.shape)
        likelihoods = np.zeros((len(self.classes), *features.layout.superpixels.shape), np.float32)
        if visible := np.flatnonzero(scores.max(axis=(1, 2)) > self.min_score).tolist():
            word_scores = np.zeros((len(visible), word_count))  # the vocabulary may have grown since a class was fitted
            for row, index in zip(word_scores, visible, strict=True):
                row[: len(self.classes[index].word_scores)] = self.classes[index].word_scores
            _, likelihoods[visible] = solve_patch_graph(
                scores[visible], word_scores, assignments, features.layout, self.graph_settings
            )
        likelihoods /= likelihoods.max(axis=(1, 2), keepdims=True).clip(self.min_peak, 1)

        for likelihood, appearance in zip(likelihoods, self.classes, strict=True):
            if (mask := likelihood > 0.5).any():
                inliers = reject_outlier_components(mask, grid.descriptors, appearance.exemplars)
                outlier_surroundings = cv2.dilate((mask & ~inliers).view(np.uint8), np.ones((9, 9), np.uint8))
                likelihood[outlier_surroundings > inliers] = 0
        embeddings = vectors @ _make_random_projection(vectors.shape[1], self.embedding_length)
        return ProbabilityMaps(likelihoods, tokens, embeddings=embeddings.reshape(*grid.shape, -1))


@cache
def _make_random_projection(input_length: int, output_length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((input_length, output_length), np.float32)
