"""Statistics of the regions of a label image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_cooc.core.jit import jit


@dataclass(frozen=True)
class RegionTable:
    """A row for each nonzero label of a D-dimensional label image, in pixels."""

    labels: np.ndarray
    areas: np.ndarray
    centroids: np.ndarray
    """(N, D)."""
    bounding_boxes: np.ndarray
    """(N, 2 * D): the start along each axis, and then the exclusive stop."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def widths(self) -> np.ndarray:
        return compute_disc_widths(self.areas)

    @classmethod
    def concatenate(cls, tables: Sequence[RegionTable]) -> Self:
        return cls(
            np.concatenate([table.labels for table in tables]),
            np.concatenate([table.areas for table in tables]),
            np.concatenate([table.centroids for table in tables]),
            np.concatenate([table.bounding_boxes for table in tables]),
        )

    def select_rows(self, rows: np.ndarray | slice) -> RegionTable:
        return RegionTable(self.labels[rows], self.areas[rows], self.centroids[rows], self.bounding_boxes[rows])

    def make_lookup(self, values: np.ndarray) -> np.ndarray:
        """Return a lookup table from label to that row's entry of `values`, with 0 for other labels."""
        lookup = np.zeros(int(self.labels.max(initial=0)) + 1, values.dtype)
        lookup[self.labels] = values
        return lookup

    def translate(self, offset: Sequence[int]) -> Self:
        return replace(self, centroids=self.centroids + offset, bounding_boxes=self.bounding_boxes + np.tile(offset, 2))


def compute_disc_widths(areas: ArrayLike) -> np.ndarray:
    """Return the diameters of discs with these `areas`."""
    return 2 * np.sqrt(np.divide(areas, np.pi))


def measure_regions(labels: np.ndarray) -> RegionTable:
    """Measure a 2D or 3D image of unsigned `labels`, as `skimage.measure.regionprops_table` does.

    On 512×512 pixels with 93 cells it takes 0.5 ms, and that function 7 ms.
    """
    volume = np.ascontiguousarray(labels).reshape(-1, *labels.shape[-2:])
    areas, coordinate_sums, starts, stops = _accumulate_regions(volume)
    present, axes = np.flatnonzero(areas), slice(-labels.ndim, None)
    centroids = coordinate_sums[present, axes] / areas[present, None]
    return RegionTable(present, areas[present], centroids, np.hstack([starts[present, axes], stops[present, axes]]))


@jit
def _accumulate_regions(volume: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count = int(volume.max()) + 1
    areas, coordinate_sums = np.zeros(count, np.int64), np.zeros((count, 3), np.int64)
    starts, stops = np.full((count, 3), volume.size, np.int64), np.zeros((count, 3), np.int64)
    for z in range(volume.shape[0]):
        for y in range(volume.shape[1]):
            for x in range(volume.shape[2]):
                label = volume[z, y, x]
                if label:
                    areas[label] += 1
                    for axis, coordinate in enumerate((z, y, x)):
                        coordinate_sums[label, axis] += coordinate
                        starts[label, axis] = min(starts[label, axis], coordinate)
                        stops[label, axis] = max(stops[label, axis], coordinate + 1)
    return areas, coordinate_sums, starts, stops


@jit
def compute_region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the (label_count, C) float32 means of (H, W, C) `values` for each of (H, W) `labels` from 0."""
    sums = np.zeros((labels.max() + 1, values.shape[2]))
    areas = np.zeros((len(sums), 1))
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            areas[label, 0] += 1
            for channel in range(values.shape[2]):
                sums[label, channel] += values[row, column, channel]
    return (sums / np.maximum(areas, 1)).astype(np.float32)


@jit
def find_region_centers(labels: np.ndarray) -> np.ndarray:
    """Return the (row, column) of the pixel of each label from 0 that is nearest to its centroid."""
    height, width = labels.shape
    sums = np.zeros((labels.max() + 1, 3))
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            sums[label, 0] += row
            sums[label, 1] += column
            sums[label, 2] += 1
    centroids = sums[:, :2] / sums[:, 2:]
    centers, min_distances = np.zeros((len(sums), 2), np.float32), np.full(len(sums), np.inf)
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            distance = (row - centroids[label, 0]) ** 2 + (column - centroids[label, 1]) ** 2
            if distance < min_distances[label]:
                min_distances[label], centers[label, 0], centers[label, 1] = distance, row, column
    return centers


@jit
def compute_adjacency(labels: np.ndarray) -> np.ndarray:
    """Return a symmetric boolean matrix of which of (H, W) `labels` from 0 are 4-connected neighbors."""
    adjacency = np.zeros((labels.max() + 1, labels.max() + 1), np.bool_)
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            for neighbor in (labels[max(row - 1, 0), column], labels[row, max(column - 1, 0)]):
                if neighbor != label:
                    adjacency[label, neighbor] = adjacency[neighbor, label] = True
    return adjacency


def map_labels(lookup: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `lookup[labels]` for (H, W) `labels`, faster. `take` copies its indices, so it gets them in strips."""
    if labels.dtype == np.uint8 and lookup.dtype in (np.uint8, np.uint16):
        return cv2.LUT(labels, np.resize(lookup, 256))
    result = np.empty(labels.shape, lookup.dtype)
    for top in range(0, len(labels), 64):
        lookup.take(labels[top : top + 64], out=result[top : top + 64], mode="clip")
    return result


def sample_labels(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the value of (H, W, ...) `labels` at the pixel nearest to each of (N, 2) `points`."""
    rows, columns = np.rint(points).astype(int).clip(0, np.array(labels.shape[:2]) - 1).T
    return labels[rows, columns]


def measure_object_width(mask: np.ndarray) -> float:
    """Return the diameter of the disc whose pixels have the same mean depth as those of a boolean (H, W) `mask`."""
    depths = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)[mask]
    return 6 * float(depths.clip(max=max(mask.shape)).mean()) if len(depths) else 0.0


def measure_compactness(labels: np.ndarray, label_count: int) -> np.ndarray:
    """Return, for each of (H, W) `labels` from 0, its area over that of the ellipse with the same second moments."""
    (y, x), values = np.nonzero(labels), labels[labels > 0]
    areas = np.bincount(values, minlength=label_count)
    means = (np.bincount(values, term, label_count) / areas.clip(min=1) for term in (y, x, y * y, x * y, x * x))
    return compute_compactness(areas, *means)


def compute_compactness(areas: np.ndarray, *means: np.ndarray) -> np.ndarray:
    """`means` are those of y, x, y², xy and x² over each region."""
    y, x, yy, xy, xx = means
    determinant = (yy - y * y + 1 / 12) * (xx - x * x + 1 / 12) - (xy - x * y) ** 2
    return areas / (4 * np.pi * np.sqrt(determinant.clip(min=1e-9)))
