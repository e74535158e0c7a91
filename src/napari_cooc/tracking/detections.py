"""The instances of a sequence as one table, in a field that does not drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from napari_cooc.core.types import Instances
from napari_cooc.features.instance_features import SCALES
from napari_cooc.tracking.drift import estimate_shift

STEP_DISTANCE = 1e7  # more than any frame is wide, so that one tree serves all steps
BORDER_SPACINGS, MIN_BORDER_COUNT = 0.25, 30


@dataclass(frozen=True)
class Detections:
    """A row for each instance, ordered by frame. Lengths are in pixels along X."""

    frame_starts: np.ndarray
    """(frame count + 1,) rows."""
    centroids: np.ndarray
    boxes: np.ndarray
    """(N, 2, D) start and stop."""
    sizes: np.ndarray
    """Areas or volumes."""
    embeddings: np.ndarray
    is_at_border: np.ndarray
    field_size: float
    pixel_size: np.ndarray
    offsets: np.ndarray
    """(frame count, D): the drift that has been subtracted from each frame."""

    @classmethod
    def from_frames(cls, frames: Sequence[Instances]) -> Self:
        """Each of `frames` is read once."""
        columns = [(f.regions.centroids, f.regions.bounding_boxes, f.regions.areas, f.embeddings) for f in frames]
        centroids, boxes, areas, embeddings = zip(*columns, strict=True)
        shape, pixel_size = frames[0].shape, frames[0].spacing / frames[0].spacing[-1]
        all_boxes, all_areas = np.concatenate(boxes).reshape(-1, 2, len(shape)), np.concatenate(areas)
        return cls(
            np.cumsum([0, *map(len, areas)]),
            np.concatenate(centroids) * pixel_size,
            (all_boxes - 0.5) * pixel_size,
            all_areas * pixel_size.prod(),
            np.log(all_areas)[:, None] / SCALES.log_area if embeddings[0] is None else np.concatenate(embeddings),
            _find_border_rows(all_boxes[..., -2:], shape[-2:], len(frames)),
            float((shape * pixel_size).prod()),
            pixel_size,
            np.zeros((len(frames), len(shape))),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def dimension_count(self) -> int:
        return self.centroids.shape[1]

    @cached_property
    def frame_indices(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets)), np.diff(self.frame_starts))

    @cached_property
    def steps(self) -> list[np.ndarray]:
        """The rows of each frame that has any. Blank frames take no part in linking."""
        return [np.arange(start, stop) for start, stop in pairwise(np.unique(self.frame_starts))]

    @cached_property
    def step_indices(self) -> np.ndarray:
        return np.unique(self.frame_indices, return_inverse=True)[1]

    @cached_property
    def densities(self) -> np.ndarray:
        """For each row, the number of instances in a unit of its frame's area or volume."""
        return np.diff(self.frame_starts)[self.frame_indices] / self.field_size

    @cached_property
    def radii(self) -> np.ndarray:
        return self.compute_radius(self.sizes)

    def compute_radius[S: (float, np.ndarray)](self, size: S) -> S:
        """Return that of a disc or ball of `size`."""
        return (size / (np.pi if self.dimension_count == 2 else 4 / 3 * np.pi)) ** (1 / self.dimension_count)

    def remove_drift(self) -> Self:
        offsets = np.zeros(self.offsets.shape)
        for previous, rows in pairwise(self.steps):
            radius = float(np.median(self.radii[rows]))
            offsets[self.frame_indices[rows[0]]] = estimate_shift(
                self.centroids[previous], self.centroids[rows], radius
            )
        offsets = offsets.cumsum(axis=0)
        shifts = offsets[self.frame_indices]
        return replace(self, centroids=self.centroids - shifts, boxes=self.boxes - shifts[:, None], offsets=offsets)

    def measure_box_overlaps(self, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
        """Return the size of the intersection of each pair's boxes."""
        boxes, other_boxes = self.boxes[rows], self.boxes[other_rows]
        sides = np.minimum(boxes[:, 1], other_boxes[:, 1]) - np.maximum(boxes[:, 0], other_boxes[:, 0])
        return sides.clip(min=0).prod(axis=1)

    @cached_property
    def box_sizes(self) -> np.ndarray:
        return (self.boxes[:, 1] - self.boxes[:, 0]).prod(axis=1)

    def find_neighbors(self, rows: np.ndarray, step: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return pairs of an index into `rows`, and one of the `count` rows nearest to it `step` steps later."""
        queries = np.column_stack([self.centroids[rows], (self.step_indices[rows] + step) * STEP_DISTANCE])
        distances, neighbors = self._tree.query(
            queries, list(range(1, count + 1)), distance_upper_bound=STEP_DISTANCE / 2
        )
        return np.nonzero(np.isfinite(distances))[0], neighbors[np.isfinite(distances)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack([self.centroids, self.step_indices * STEP_DISTANCE]), balanced_tree=False)


def _find_border_rows(boxes: np.ndarray, shape: np.ndarray, frame_count: int) -> np.ndarray:
    """Masks may cover only part of the field. With enough instances in a frame, the edge of that part counts too."""
    is_at_border = (boxes == [0 * shape, shape]).any(axis=(1, 2))
    if len(boxes) >= MIN_BORDER_COUNT * frame_count:
        extent = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        spacing = np.sqrt(np.ptp(extent, axis=0).prod() * frame_count / len(boxes))
        is_at_border |= (np.abs(boxes - extent) < BORDER_SPACINGS * spacing).any(axis=(1, 2))
    return is_at_border
