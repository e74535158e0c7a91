"""A frame's chosen proposals as training examples, and how well another model agrees with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_labels
from napari_cooc.core.regions import measure_compactness
from napari_cooc.core.types import Frame
from napari_cooc.core.views import read_view
from napari_cooc.models.recurrence import Choice
from napari_cooc.models.scribbles import constrain_labels

OUTLINE_KERNEL = np.ones((5, 5), np.uint8)  # so near an instance, whatever is no instance is background
MIN_COMPACTNESS, MAX_COMPACTNESS_LOSS = 0.95, 0.04
MARGIN_WIDTHS = 0.6  # of an object: how far from a box's inner edges the objects may have been cut off


@dataclass(frozen=True)
class Example:
    image: np.ndarray
    """(h, w, C) from 0 to 255."""
    labels: np.ndarray
    is_known: np.ndarray
    """False where a doubtful proposal lies, or an object may have been cut off."""


@dataclass(frozen=True)
class Examples:
    items: tuple[Example, ...]


def make_examples(
    frame: Frame, choice: Choice, boxes: np.ndarray, tone_curve: np.ndarray, zoom: float
) -> Iterator[Example]:
    for box in boxes:
        top, left, bottom, right = box.tolist()
        size = ((box[2:] - box[:2]) * zoom).round().clip(1).astype(int)
        labels = resize_labels(choice.label_instances(frame, box, 2 * size.max()), size)
        proposed_labels = choice.accepted.draw_labels(box, size)
        labels = np.where(_find_ragged_labels(proposed_labels, labels)[proposed_labels], proposed_labels, labels)
        is_doubtful = (choice.doubtful.draw_labels(box, size) > 0) | (proposed_labels > 0)
        is_background = find_inner_pixels(frame, box, size, choice.object_width) & ~is_doubtful
        is_known = is_background | (cv2.dilate((labels > 0).view(np.uint8), OUTLINE_KERNEL) > 0)
        if frame.scribbles is not None:
            scribbles = resize_labels(frame.scribbles[top:bottom, left:right], size)
            labels, is_known = constrain_labels(labels, scribbles), is_known | (scribbles > 0)
        yield Example(read_view(frame, tone_curve, (top, left, bottom, right), size).image, labels, is_known)


def _find_ragged_labels(proposed_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return which compact proposals a threshold has made ragged, as it does around bright spots. They teach whole."""
    count = max(proposed_labels.max(), labels.max()) + 1
    before, after = (measure_compactness(each, count) for each in (proposed_labels, labels))
    return (before > MIN_COMPACTNESS) & (after > 0) & (after < before - MAX_COMPACTNESS_LOSS)


def find_inner_pixels(frame: Frame, box: np.ndarray, size: Sequence[int], object_width: float) -> np.ndarray:
    """Return a mask of `size` over `box`, without its margins where the frame continues."""
    margin = round(MARGIN_WIDTHS * object_width * size[0] / (box[2] - box[0]))
    top, left, bottom, right = margin * (box != (0, 0, *frame.size))
    is_inner = np.zeros(size, bool)
    is_inner[top : size[0] - bottom, left : size[1] - right] = True
    return is_inner


def count_matches(predicted: np.ndarray, expected: np.ndarray, is_known: np.ndarray, min_iou: float) -> np.ndarray:
    """Return the numbers of matched instances, of `predicted` ones in known regions, and of `expected` ones."""
    predicted_areas, expected_areas = np.bincount(predicted.ravel()), np.bincount(expected.ravel())
    is_shared = (predicted > 0) & (expected > 0)
    pairs, overlaps = np.unique(predicted[is_shared].astype(np.int64) << 32 | expected[is_shared], return_counts=True)
    unions = predicted_areas[pairs >> 32] + expected_areas[pairs & 0xFFFFFFFF] - overlaps
    is_counted = np.bincount(predicted[is_known], minlength=len(predicted_areas)) > predicted_areas / 2
    return np.array([(overlaps > min_iou * unions).sum(), is_counted[1:].sum(), np.count_nonzero(expected_areas[1:])])


def compute_f1(counts: np.ndarray) -> float:
    """`counts` is a sum of results of `count_matches`."""
    return float(2 * counts[0] / max(counts[1] + counts[2], 1))
