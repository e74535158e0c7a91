"""Learning the appearance of object classes from seed labels, and again from the masks that those give."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_cooc.core.sampling import sample_rows
from napari_cooc.core.types import FeatureGrid
from napari_cooc.features.discriminant import DiscriminantFitter, compute_decision_scores
from napari_cooc.features.quantization import compute_soft_assignments, fit_words
from napari_cooc.masks.outliers import Exemplars, compute_mean_embedding, find_inliers


@dataclass(frozen=True)
class ClassAppearance:
    """What is learned about one object class."""

    word_scores: np.ndarray
    """(word_count,): the fraction of each word's patches that lie on the object."""
    discriminant: np.ndarray
    """Weights for a patch's concatenated features, followed by the offset."""
    exemplars: Exemplars


@dataclass(frozen=True)
class SelfTrainingParameters:
    revision_count: int = 0
    """How often the seed labels are replaced by the discriminant's decisions, which corrects rough ones."""
    similarity_bounds: tuple[float, float] | None = None
    """For `find_inliers`. None accepts every mask, which suits descriptors that cannot tell classes apart."""
    trial_threshold: float = 0.5
    """The likelihood threshold of the trial masks."""
    max_sample_patches: int = 12_000
    k_means_iterations: int = 4
    """A patch is assigned to several words, so rough ones suffice."""


type SampleSegmenter = Callable[[tuple[ClassAppearance, ...]], Sequence[np.ndarray]]
"""Returns, for each sample frame, the (class_count, rows, columns) foreground fraction of its patches."""


class SelfTrainer:
    """Holds a bounded subset of the patches of `sample`, and a codebook: `words`, or that many new ones."""

    def __init__(
        self,
        sample: Sequence[FeatureGrid],
        words: int | np.ndarray,
        parameters: SelfTrainingParameters,
        rng: np.random.Generator,
    ) -> None:
        self._sample, self._parameters = sample, parameters
        rows_per_frame = parameters.max_sample_patches // len(sample)
        self._rows = [sample_rows(np.arange(grid.saliency.size), rows_per_frame, rng) for grid in sample]
        self._features = self._gather_rows(grid.concatenate_features() for grid in sample)
        descriptors = self._features[:, : sample[0].descriptors.shape[2]]
        is_count = isinstance(words, int)
        self.words = (
            fit_words(descriptors, int(words), rng, parameters.k_means_iterations) if is_count else np.asarray(words)
        )
        self._assignments = compute_soft_assignments(descriptors, self.words)
        self._fitter = DiscriminantFitter(self._features)

    def train_classes(
        self, seed_labels: Iterable[Sequence[np.ndarray]], segment_sample: SampleSegmenter
    ) -> tuple[ClassAppearance, ...]:
        """Fit each class to its `seed_labels` for each frame, segment the sample, and fit it again to those masks."""
        initial_classes = tuple(self.fit_classifier(labels, self._parameters.revision_count) for labels in seed_labels)
        fractions_by_class = zip(*segment_sample(initial_classes), strict=True)
        return tuple(map(self._fit_to_inliers, fractions_by_class))

    def fit_classifier(self, fractions: Sequence[np.ndarray], revision_count: int = 0) -> ClassAppearance:
        """Fit to the foreground fraction of each patch of each frame. The result accepts every mask."""
        targets = self._gather_rows(frame_fractions.ravel() for frame_fractions in fractions)
        for _ in range(revision_count):
            targets = compute_decision_scores(self._features, self._fitter.fit(targets > 0.5)) > 0.5
        word_scores = targets @ self._assignments / (self._assignments.sum(axis=0) + 1e-6)
        return ClassAppearance(word_scores, self._fitter.fit(targets > 0.5), Exemplars(self.words[:1], -1.0))

    def _fit_to_inliers(self, fractions: Sequence[np.ndarray]) -> ClassAppearance:
        bounds = self._parameters.similarity_bounds
        if bounds is None or len(fractions) < 2:
            return self.fit_classifier(fractions)
        pairs = zip(self._sample, fractions, strict=True)
        embeddings = np.array([compute_mean_embedding(grid.descriptors, weights) for grid, weights in pairs])
        is_inlier, min_similarity = find_inliers(embeddings, bounds)
        appearance = self.fit_classifier([values * keep for values, keep in zip(fractions, is_inlier, strict=True)])
        return replace(appearance, exemplars=Exemplars(embeddings[is_inlier], min_similarity))

    def _gather_rows(self, values_by_frame: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([values[rows] for values, rows in zip(values_by_frame, self._rows, strict=True)])
