"""The model of `cosegment` in the default and classic presets: one class's appearance, through the hybrid graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_cooc.config.schema import PatchGraphSettings
from napari_cooc.core.geometry import rescale_points
from napari_cooc.core.types import Frame, ProbabilityMaps, Tokens
from napari_cooc.features.discriminant import compute_decision_scores
from napari_cooc.features.patches import PatchFeatures
from napari_cooc.features.quantization import compute_soft_assignments, get_hard_assignments
from napari_cooc.hybrid_graph.patch_graph import solve_patch_graph
from napari_cooc.models.scribbles import apply_hard_constraints, blend_scribble_scores
from napari_cooc.models.self_training import ClassAppearance


@dataclass(frozen=True)
class CommonObjectWeights:
    words: np.ndarray
    """(word_count, D) unit vectors."""
    appearance: ClassAppearance
    object_width: float = 0.0
    """The object's median thickness in the sample, as a fraction of the square root of the frame's area."""
    scribble_words: np.ndarray | None = None
    """The rows of `compute_scribble_words`."""

    def add_scribble_words(self, rows: Sequence[np.ndarray]) -> Self:
        """Make each scribble a word of the graph, whose score is certain."""
        exemplars = self.appearance.exemplars
        # Each is added twice, since presence is judged by the two best matches.
        embeddings = np.vstack([exemplars.embeddings, *[row[:-1] for row in rows if row[-1]] * 2])
        appearance = replace(self.appearance, exemplars=replace(exemplars, embeddings=embeddings))
        return replace(self, appearance=appearance, scribble_words=np.array(rows))


@dataclass(frozen=True)
class CommonObjectModel:
    weights: CommonObjectWeights
    graph_settings: PatchGraphSettings

    def predict_probabilities(self, frame: Frame, features: PatchFeatures) -> ProbabilityMaps:
        grid, layout, appearance = features.decode_grid(), features.layout, self.weights.appearance
        scores = compute_decision_scores(grid.concatenate_features(), appearance.discriminant).reshape(grid.shape)
        words, word_scores = self.weights.words, appearance.word_scores
        assignments = compute_soft_assignments(grid.flat_descriptors, words)
        word_indices = get_hard_assignments(assignments)

        if (scribble_words := self.weights.scribble_words) is not None:
            scores = blend_scribble_scores(scores.clip(0, 1), grid.flat_descriptors, words, scribble_words)
            scores = scores if frame.scribbles is None else apply_hard_constraints(scores, frame.scribbles)
            word_scores = blend_scribble_scores(word_scores, words, words, scribble_words)
            word_scores = np.append(word_scores, scribble_words[:, -1])
            assignments = compute_soft_assignments(grid.flat_descriptors, np.vstack([words, scribble_words[:, :-1]]))

        patch_likelihoods, likelihoods = solve_patch_graph(
            scores[None], word_scores[None], assignments, layout, self.graph_settings
        )
        size = layout.superpixels.shape
        points = rescale_points(np.argwhere(np.ones(grid.shape)), grid.shape, size).astype(np.float32)
        return ProbabilityMaps(
            likelihoods,
            Tokens(points, word_indices, np.array(size), patch_likelihoods.ravel().clip(0, 1)),
            subregions=layout.subregions[-1].astype(np.uint16)[layout.superpixels],
            embeddings=features.quantized_descriptors if appearance.exemplars.min_similarity >= 0 else None,
        )
