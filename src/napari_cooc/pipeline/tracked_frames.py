"""Each frame's instances with their tracks, after the changes to its masks that the links imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.links import Links
from napari_cooc.core.regions import map_labels
from napari_cooc.core.types import Frame, FrameResult, Instances
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.engine.views import Values
from napari_cooc.masks.confidence import score_instances
from napari_cooc.masks.corrections import MissingObject, insert_objects
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.tracking.fragments import join_fragments

INSERTED_SCORE = 0.3  # the confidence of an instance that only its track implies, and of the link to it


@dataclass(frozen=True)
class TrackedFrame:
    instances: Instances
    scores: np.ndarray
    track_ids: np.ndarray
    link_scores: np.ndarray
    """NaN if the linker gives none."""


@dataclass(frozen=True)
class _Insertion:
    track_id: int
    point: np.ndarray
    host_row: int
    template_frame: int
    template_row: int


@dataclass(frozen=True)
class _FrameLinks:
    track_ids: np.ndarray
    scores: np.ndarray
    insertions: list[_Insertion]

    @property
    def changes_masks(self) -> bool:
        kept_ids = self.track_ids[self.track_ids > 0]
        return bool(self.insertions) or len(np.unique(kept_ids)) < len(kept_ids)


def apply_links(
    executor: Executor, frames: FrameSource, results: Stage[FrameResult], links: Links, frame_starts: np.ndarray
) -> Sequence[TrackedFrame]:
    """`frame_starts` are the rows of `links` at which each frame starts, and the last one ends."""
    frame_links = _split_links(links, frame_starts)
    if results[0].instances.fragments is not None:
        return executor.map_frames("instances", _join_frame, frames.without_prefetching(), results, Values(frame_links))
    indices = {index for index, item in enumerate(frame_links) if item.changes_masks}
    corrected = indices and executor.map_frames(
        "corrections", partial(_correct_frame, results), results, Values(frame_links), subset=indices
    )

    def read_frame(index: int) -> TrackedFrame:
        if corrected and index in indices:
            return corrected[index]
        result, item = results[index], frame_links[index]
        return TrackedFrame(result.instances, result.scores, item.track_ids, item.scores)

    return LazyList(read_frame, len(results))


def _split_links(links: Links, frame_starts: np.ndarray) -> list[_FrameLinks]:
    scores = np.full(len(links.track_ids), np.nan) if links.scores is None else links.scores
    parts = zip(np.split(links.track_ids, frame_starts[1:-1]), np.split(scores, frame_starts[1:-1]), strict=True)
    frame_links = [_FrameLinks(track_ids, link_scores, []) for track_ids, link_scores in parts]
    if insertions := links.insertions:
        template_frames = frame_starts.searchsorted(insertions.template_rows, "right") - 1
        host_rows = (insertions.host_rows - frame_starts[insertions.frame_indices]).clip(min=-1)
        template_rows = insertions.template_rows - frame_starts[template_frames]
        columns = insertions.track_ids, insertions.points, host_rows, template_frames, template_rows
        for index, *values in zip(insertions.frame_indices, *columns, strict=True):
            frame_links[index].insertions.append(_Insertion(*values))
    return frame_links


def _join_frame(frame: Frame, result: FrameResult, links: _FrameLinks) -> TrackedFrame:
    """`links` has a track for each fragment."""
    track_by_label = np.union1d(0, links.track_ids)
    instances = join_fragments(frame, result.instances, track_by_label.searchsorted(links.track_ids))
    scores = score_instances(instances, result.probabilities)
    return TrackedFrame(instances, scores, track_by_label[instances.regions.labels], np.full(len(scores), np.nan))


def _correct_frame(results: Stage[FrameResult], result: FrameResult, links: _FrameLinks) -> TrackedFrame:
    """The labels become consecutive, in the order of their tracks."""
    instances, inserted_ids = result.instances, [item.track_id for item in links.insertions]
    track_by_label = np.union1d([0, *inserted_ids], links.track_ids)
    new_labels = track_by_label.searchsorted(links.track_ids)
    class_ids, scores, link_scores = (
        np.zeros(len(track_by_label), np.uint8),
        *np.full((2, len(track_by_label)), INSERTED_SCORE),
    )
    order = np.argsort(instances.regions.areas, kind="stable")  # of joined instances, the largest is assigned last
    for target, values in ((class_ids, instances.class_ids), (scores, result.scores), (link_scores, links.scores)):
        target[new_labels[order]] = values[order]

    objects = []
    for item, label in zip(links.insertions, track_by_label.searchsorted(inserted_ids).tolist(), strict=True):
        template = results[item.template_frame].instances
        class_ids[label], host_label = template.class_ids[item.template_row], 0
        if item.host_row >= 0:
            host_label = new_labels[item.host_row]
        offsets = np.zeros((0, 2)) if host_label else _list_pixel_offsets(template, item.template_row)
        objects.append(MissingObject(label, item.point, host_label, offsets))
    labels = insert_objects(
        map_labels(
            instances.regions.make_lookup(new_labels.astype(np.min_scalar_type(len(track_by_label)))), instances.labels
        ),
        objects,
    )
    corrected = Instances.from_labels(labels, class_ids, tuple(instances.spacing))
    rows = corrected.regions.labels
    return TrackedFrame(corrected, scores[rows].astype(np.float32), track_by_label[rows], link_scores[rows])


def _list_pixel_offsets(instances: Instances, row: int) -> np.ndarray:
    top, left, bottom, right = instances.regions.bounding_boxes[row]
    pixels = np.argwhere(instances.labels[top:bottom, left:right] == instances.regions.labels[row])
    return pixels - pixels.mean(axis=0)
