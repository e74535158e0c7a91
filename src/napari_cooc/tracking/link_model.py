"""How likely it is that two instances are one object. It is fitted to each sequence.

A gain is the log of the ratio between the likelihoods of a link and of a new track that starts anywhere.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from napari_cooc.core.intensity_range import MAD_TO_SIGMA
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.tracking.detections import Detections


@dataclass(frozen=True)
class LinkParameters:
    start_probability: float = 0.001
    """That an instance starts a track."""
    border_gain: float = -1.5
    """Objects enter and leave at the border."""
    degrees_of_freedom: float = 2.5
    """Of the t-distributions, whose heavy tails allow for a jump or a faulty mask."""
    centroid_noise: float = 0.1
    """In radii."""
    min_embedding_noise: float = 0.08
    appearance_weight: float = 0.1
    overlap_weight: float = 2.0
    """Of the IoU of the bounding boxes."""
    max_radii: float = 4.0
    max_sigmas: float = 16.0
    """A link reaches as far as the greater of these two."""
    miss_probability: float = 0.02
    """That an object has no instance in a frame."""
    sample_size: int = 40
    """Of the pairs of frames that the model is fitted to."""


PARAMETERS = LinkParameters()


@dataclass(frozen=True)
class LinkModel:
    detections: Detections
    step_sigma: float
    """Along one axis, of the error of a predicted position."""
    persistence: float
    """The fraction of a step that the next one repeats."""
    embedding_sigmas: np.ndarray
    """Of the change within a track."""
    population_sigmas: np.ndarray
    """Of the difference between two objects."""
    max_distance: float
    """In pixels, or 0 to take it from the step and the radii."""

    @classmethod
    def fit(cls, detections: Detections, max_distance: float = 0) -> Self:
        """Take the nearest instances in the previous and the next frame for the same object."""
        centroids, steps, embeddings = detections.centroids, detections.steps, detections.embeddings
        triples = []
        for index in sample_uniform_indices(len(steps), PARAMETERS.sample_size):
            rows, sides = steps[index], (steps[abs(index - 1) % len(steps)], steps[min(index + 1, len(steps) - 1)])
            triples.append([rows, *(side[KDTree(centroids[side]).query(centroids[rows])[1]] for side in sides)])
        rows, previous_rows, next_rows = np.hstack(triples)
        is_inner = (previous_rows < rows) & (rows < next_rows)
        moves, next_moves = centroids[rows] - centroids[previous_rows], centroids[next_rows] - centroids[rows]

        def measure_sigma(persistence: float) -> float:
            errors = (next_moves - persistence * moves)[is_inner] if is_inner.any() else moves
            return float(np.quantile(np.linalg.norm(errors, axis=1), 0.6) / np.sqrt(detections.dimension_count))

        persistence = min((0.0, 0.25, 0.5, 0.75, 1.0), key=measure_sigma)
        changes, differences = embeddings[rows] - embeddings[previous_rows], embeddings[rows] - embeddings[rows[::-1]]
        sigmas = (MAD_TO_SIGMA * np.median(np.abs(changes), axis=0)).clip(min=PARAMETERS.min_embedding_noise)
        population_sigmas = np.maximum(differences.std(axis=0), sigmas)
        return cls(detections, measure_sigma(persistence), persistence, sigmas, population_sigmas, max_distance)

    def compute_link_gains(self, rows: np.ndarray, next_rows: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """`velocities` are those of `rows`, in pixels for each frame. A pair that is out of reach gets -inf."""
        table = self.detections
        durations = table.frame_indices[next_rows] - table.frame_indices[rows]
        moves = table.centroids[next_rows] - table.centroids[rows]
        errors = np.linalg.norm(moves - self.predict_moves(velocities, durations), axis=1)
        radii = (table.radii[rows] + table.radii[next_rows]) / 2
        variances = self.step_sigma**2 * durations + (PARAMETERS.centroid_noise * radii) ** 2
        overlaps = table.measure_box_overlaps(rows, next_rows)
        gains = (
            self.compare_positions(errors, variances, next_rows)
            + self.compare_appearances(rows, next_rows)
            + PARAMETERS.overlap_weight * overlaps / (table.box_sizes[rows] + table.box_sizes[next_rows] - overlaps)
            + np.log(PARAMETERS.miss_probability) * (table.step_indices[next_rows] - table.step_indices[rows] - 1)
            + self.compute_start_gains(next_rows)
        )
        return np.where(self._is_in_reach(moves, errors, radii, durations), gains, -np.inf)

    def predict_moves(self, velocities: np.ndarray, durations: np.ndarray) -> np.ndarray:
        return velocities * (self.persistence ** ((durations + 1) / 2) * durations)[:, None]

    def compare_appearances(self, rows: np.ndarray, other_rows: np.ndarray, noise_ratio: float = 1) -> np.ndarray:
        differences = self.detections.embeddings[rows] - self.detections.embeddings[other_rows]
        sigmas = np.minimum(noise_ratio * self.embedding_sigmas, self.population_sigmas)
        ratios = compute_log_density(differences, sigmas**2) - compute_log_density(
            differences, self.population_sigmas**2
        )
        return PARAMETERS.appearance_weight * ratios.sum(axis=1)

    def compare_positions(self, errors: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        table = self.detections
        return compute_log_density(errors, variances, table.dimension_count) - np.log(table.densities[rows])

    def compute_start_gains(self, rows: np.ndarray) -> np.ndarray:
        return self.compute_border_gains(rows) - np.log(PARAMETERS.start_probability)

    def compute_border_gains(self, rows: np.ndarray) -> np.ndarray:
        return PARAMETERS.border_gain * self.detections.is_at_border[rows]

    def _is_in_reach(
        self, moves: np.ndarray, errors: np.ndarray, radii: np.ndarray, durations: np.ndarray
    ) -> np.ndarray:
        if self.max_distance:
            return np.linalg.norm(moves, axis=1) <= self.max_distance * durations
        return errors <= np.maximum(
            PARAMETERS.max_radii * radii, PARAMETERS.max_sigmas * self.step_sigma * durations**0.5
        )


def compute_log_density(errors: np.ndarray, variances: np.ndarray, dimension_count: int = 1) -> np.ndarray:
    """Return that of an isotropic t-distribution, with the normal distribution's constant."""
    freedom = PARAMETERS.degrees_of_freedom
    decay = (freedom + dimension_count) * np.log1p(errors**2 / variances / freedom)
    return -(decay + dimension_count * np.log(2 * np.pi * variances)) / 2
