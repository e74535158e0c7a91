"""Segmenting a frame in overlapping tiles, so that memory does not grow with it, and no seam divides an instance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_cooc.core.geometry import compute_scaled_size, iterate_tiles, resize_image
from napari_cooc.core.types import Frame, FrameResult, Instances

MAX_UNTILED_PIXELS = 4096**2
MIN_MARGIN, MARGIN_WIDTHS = 128, 3  # in pixels, and in object widths
TILE_MARGINS = 16  # a tile's side


def compute_tile_margin(object_width: float) -> int:
    return max(MIN_MARGIN, round(MARGIN_WIDTHS * object_width))


def segment_tiles(segment: Callable[[Frame], FrameResult], frame: Frame, margin: int, map_side: int) -> FrameResult:
    """Each instance comes whole from the first tile that it reaches, if it is narrower than `margin`."""
    labels, map_size = np.zeros(frame.size, np.uint32), compute_scaled_size(frame.size, map_side)
    maps, class_ids, scores, embeddings, confidences, count = None, [], [], [], [], 0
    for tile, padded, crop in iterate_tiles(frame.size, TILE_MARGINS * margin, margin):
        result = segment(frame.select_pixels(padded))
        instances, rows = result.instances, _find_new_rows(result.instances, labels[padded], crop)
        new_labels = np.zeros(len(instances.regions), np.uint32)
        new_labels[rows] = count + 1 + np.arange(len(rows))
        np.copyto(
            labels[padded], instances.regions.make_lookup(new_labels)[instances.labels], where=labels[padded] == 0
        )
        count += len(rows)
        class_ids.append(instances.class_ids[rows])
        scores.append(result.scores[rows])
        embeddings += [] if instances.embeddings is None else [instances.embeddings[rows]]
        confidences += [result.confidence] if result.confidence else []

        maps = np.zeros((len(result.probabilities), *map_size), np.uint8) if maps is None else maps
        map_window = _scale_window(tile, frame.size, map_size)
        tile_maps = result.probabilities[
            :, *_scale_window(crop, instances.labels.shape, result.probabilities.shape[1:])
        ]
        for plane, tile_plane in zip(maps, tile_maps, strict=True):
            plane[map_window] = resize_image(tile_plane, plane[map_window].shape)

    assert maps is not None
    instances = Instances.from_labels(labels, np.concatenate([[0], *class_ids]), frame.spacing)
    instances = replace(instances, embeddings=np.concatenate(embeddings) if embeddings else None)
    confidence = None if result.confidence is None else float(np.mean(confidences or 0))
    return FrameResult(instances, maps, np.concatenate(scores), None, None, confidence)


def _find_new_rows(instances: Instances, earlier_labels: np.ndarray, crop: tuple[slice, slice]) -> np.ndarray:
    """Return the rows of `instances` that reach into `crop`, and mostly lie where `earlier_labels` has none."""
    regions, length = instances.regions, int(instances.labels.max()) + 1
    is_in_tile = np.bincount(instances.labels[crop].ravel(), minlength=length) > 0
    covered_areas = np.bincount(instances.labels[earlier_labels > 0], minlength=length)
    return np.flatnonzero(is_in_tile[regions.labels] & (covered_areas[regions.labels] < regions.areas / 2))


def _scale_window(window: tuple[slice, ...], size: tuple[int, ...], new_size: tuple[int, ...]) -> tuple[slice, ...]:
    """The result is never empty."""
    return tuple(
        slice(axis.start * new_length // length, -(-axis.stop * new_length // length))
        for axis, length, new_length in zip(window, size, new_size, strict=True)
    )
