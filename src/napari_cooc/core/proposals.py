"""Candidate masks that may overlap. Each is a small bitmap in a box, so its cost does not depend on its size."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import cv2
import numpy as np
from scipy.sparse import csr_array

from napari_cooc.core.jit import jit
from napari_cooc.core.regions import compute_disc_widths

BITMAP_SIDE = 40
BITMAP_THRESHOLD = 127


@dataclass(frozen=True)
class Proposals:
    """A row for each candidate. Coordinates are continuous: the frame's first pixel spans 0 to 1."""

    boxes: np.ndarray
    """(N, 4) top, left, bottom and right, in the frame's pixels."""
    bitmaps: np.ndarray
    """(N, BITMAP_SIDE, BITMAP_SIDE) uint8 that fill the boxes, and exceed `BITMAP_THRESHOLD` inside the masks."""
    areas: np.ndarray
    """In the frame's pixels."""
    qualities: np.ndarray
    """How well each is outlined, on the scale of an IoU."""
    descriptors: np.ndarray
    """(N, D) size, shape and appearance, scaled so that objects of one kind lie about 1 apart."""
    completeness: np.ndarray
    """From 1 for a mask within the frame, toward 0 for one that the frame's border cuts off."""
    zooms: np.ndarray
    """The magnification of the view that each was found in."""

    def __len__(self) -> int:
        return len(self.areas)

    @property
    def widths(self) -> np.ndarray:
        return compute_disc_widths(self.areas)

    @classmethod
    def concatenate(cls, parts: Sequence[Proposals]) -> Self:
        parts = [part for part in parts if len(part)] or parts[:1]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def select_rows(self, rows: np.ndarray) -> Proposals:
        return Proposals(*(getattr(self, field.name)[rows] for field in fields(Proposals)))

    def measure_overlaps(self) -> csr_array:
        """Return the symmetric (N, N) areas of intersection, without the diagonal."""
        rows, columns, areas = _intersect_bitmaps(self.boxes, self.bitmaps, self.areas)
        upper = csr_array((areas, (rows, columns)), shape=(len(self), len(self)))
        return csr_array(upper + upper.T)

    def measure_contained_fractions(self, points: np.ndarray) -> np.ndarray:
        """Return the fraction of (P, 2) `points` that lies in each mask."""
        points = points[:: 1 + len(points) // 200]
        starts, sizes = self.boxes[:, None, :2], self.boxes[:, None, 2:] - self.boxes[:, None, :2]
        cells = np.floor((points - starts) / sizes * BITMAP_SIDE).astype(int)
        rows, columns = np.moveaxis(cells.clip(0, BITMAP_SIDE - 1), 2, 0)
        is_inside = self.bitmaps[np.arange(len(self))[:, None], rows, columns] > BITMAP_THRESHOLD
        return (is_inside & ((cells >= 0) & (cells < BITMAP_SIDE)).all(axis=2)).mean(axis=1)

    def draw_labels(self, box: Sequence[float] | np.ndarray, size: Sequence[int]) -> np.ndarray:
        """Return int32 labels of `size` that show `box` of the frame. Row i has label i + 1, and covers later rows."""
        labels, origin = np.zeros(size, np.int32), np.array(box[:2], float)
        scale = np.divide(size, np.array(box[2:]) - origin)
        for row in reversed(range(len(self))):
            start, stop = (self.boxes[row].reshape(2, 2) - origin) * scale
            first, last = np.floor(start).astype(int).clip(0, size), np.ceil(stop).astype(int).clip(0, size)
            if (last > first).all():
                step = BITMAP_SIDE / (stop - start)
                offset = (first + 0.5 - start) * step - 0.5
                transform = np.array([[step[1], 0, offset[1]], [0, step[0], offset[0]]])
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                bitmap = cv2.warpAffine(self.bitmaps[row], transform, (last - first)[::-1].tolist(), flags=flags)
                labels[first[0] : last[0], first[1] : last[1]][bitmap > BITMAP_THRESHOLD] = row + 1
        return labels


def suppress_duplicates(pixel_lists: Sequence[np.ndarray], qualities: np.ndarray, min_iou: float = 0.75) -> list[int]:
    """Return, best first, the masks that no better one duplicates. Each mask is a list of flat pixel indices."""
    if not len(pixel_lists):
        return []
    areas, pixels = np.array([len(pixel_list) for pixel_list in pixel_lists]), np.concatenate(pixel_lists)
    membership = csr_array((np.ones(len(pixels), np.float32), pixels, np.append(0, areas.cumsum())))
    pairs = csr_array(membership @ membership.T)
    is_suppressed, kept = np.zeros(len(areas), bool), []
    for index in np.argsort(-qualities, kind="stable").tolist():
        if not is_suppressed[index]:
            kept.append(index)
            span = slice(pairs.indptr[index], pairs.indptr[index + 1])
            others, intersections = pairs.indices[span], pairs.data[span]
            is_suppressed[others] |= intersections > min_iou * (areas[index] + areas[others] - intersections)
    return kept


@jit
def _intersect_bitmaps(boxes: np.ndarray, bitmaps: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each overlapping pair once, with its area of intersection."""
    order = np.argsort(boxes[:, 0])
    rows, columns, intersections = [0][:0], [0][:0], [0.0][:0]
    for rank, first in enumerate(order):
        for second in order[rank + 1 :]:
            if boxes[second, 0] >= boxes[first, 2]:
                break
            if boxes[second, 1] < boxes[first, 3] and boxes[first, 1] < boxes[second, 3]:
                small, large = (first, second) if areas[first] <= areas[second] else (second, first)
                fraction = _measure_contained_fraction(boxes[small], bitmaps[small], boxes[large], bitmaps[large])
                if fraction > 0:
                    rows.append(small)
                    columns.append(large)
                    intersections.append(fraction * areas[small])
    return np.array(rows), np.array(columns), np.array(intersections)


@jit
def _measure_contained_fraction(
    box: np.ndarray, bitmap: np.ndarray, other_box: np.ndarray, other_bitmap: np.ndarray
) -> float:
    """Return the fraction of one mask that lies in another, from every second row and column of its bitmap."""
    height, width = box[2] - box[0], box[3] - box[1]
    other_height, other_width = other_box[2] - other_box[0], other_box[3] - other_box[1]
    count, contained_count = 0, 0
    for row in range(0, BITMAP_SIDE, 2):
        other_row = ((box[0] - other_box[0]) * BITMAP_SIDE + (row + 0.5) * height) / other_height
        for column in range(row // 2 % 2, BITMAP_SIDE, 2):
            if bitmap[row, column] > BITMAP_THRESHOLD:
                count += 1
                other_column = ((box[1] - other_box[1]) * BITMAP_SIDE + (column + 0.5) * width) / other_width
                if 0 <= other_row < BITMAP_SIDE and 0 <= other_column < BITMAP_SIDE:
                    contained_count += other_bitmap[int(other_row), int(other_column)] > BITMAP_THRESHOLD
    return contained_count / max(count, 1)
