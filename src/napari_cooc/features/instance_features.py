"""The size, shape and colour of instances, by which they are grouped into populations and linked through time."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.core.types import Instances


@dataclass(frozen=True)
class EmbeddingScales:
    """Each term is divided by its scale, so that objects of one kind lie about 1 apart."""

    log_area: float = 0.6
    log_elongation: float = 0.4
    log_contrast: float = 0.7
    hue: float = 0.25
    contrast_offset: float = 30.0
    """Of 255 levels. The hue of a contrast well below this counts for little."""


SCALES = EmbeddingScales()


def embed_instances(instances: Instances, rgb: np.ndarray, stride: int = 1) -> np.ndarray:
    """Return a float32 row for each of `instances` in (Y, X, 3) uint8 `rgb`, which has every `stride`-th pixel."""
    labels, rgb = np.ascontiguousarray(instances.labels), np.require(rgb, requirements=["C", "W"])
    sums = _accumulate_moments(labels, rgb)
    means = sums[:, 1:] / sums[:, :1].clip(min=1)
    y, x, yy, xy, xx = means[instances.regions.labels, :5].T
    half_trace = (yy - y * y + xx - x * x) / 2 + 1 / 12
    half_difference = np.hypot((yy - y * y - xx + x * x) / 2, xy - x * y)
    contrasts = means[instances.regions.labels, 5:] - _measure_surroundings(
        labels, rgb, instances.regions.bounding_boxes, np.array(cv2.mean(rgb[::8])[:3])
    )
    contrast_norms = np.hypot(np.linalg.norm(contrasts, axis=1), SCALES.contrast_offset)
    columns = [
        np.log(instances.regions.areas * stride**2) / SCALES.log_area,
        np.log((half_trace + half_difference) / (half_trace - half_difference)) / 2 / SCALES.log_elongation,
        np.log(contrast_norms) / SCALES.log_contrast,
        contrasts / contrast_norms[:, None] / SCALES.hue,
    ]
    return np.column_stack(columns).astype(np.float32)


@jit
def _accumulate_moments(labels: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Return, for each nonzero label, the sums of 1, y, x, y², xy, x², red, green and blue."""
    sums = np.zeros((np.int64(labels.max()) + 1, 9))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] == 0:
                continue
            row = sums[labels[y, x]]
            for index, moment in enumerate((np.int64(1), y, x, y * y, x * y, x * x)):
                row[index] += moment
            for channel in range(3):
                row[6 + channel] += rgb[y, x, channel]
    return sums


@jit
def _measure_surroundings(labels: np.ndarray, rgb: np.ndarray, boxes: np.ndarray, frame_mean: np.ndarray) -> np.ndarray:
    """Return the mean colour of the background near each of `boxes`. Where there is none, it is `frame_mean`."""
    means = np.empty((len(boxes), 3))
    for index in range(len(boxes)):
        top, left, bottom, right = boxes[index]
        margin, count = min(bottom - top, right - left) // 2 + 2, 1
        means[index] = frame_mean
        for y in range(max(top - margin, 0), min(bottom + margin, labels.shape[0]), 2):
            for x in range(max(left - margin, 0), min(right + margin, labels.shape[1]), 2):
                if labels[y, x] == 0:
                    count += 1
                    for channel in range(3):
                        means[index, channel] += rgb[y, x, channel]
        means[index] /= count
    return means
