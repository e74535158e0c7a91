"""From the instances of each frame to the identity table and the track graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_cooc.config.schema import GraphCutSettings
from napari_cooc.core.lazy import LazyList
from napari_cooc.core.types import FrameResult, InstanceTable
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.io.layout import Layout
from napari_cooc.pipeline.components import Components, Numbering
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.linking import count_linked_rows, link_frames
from napari_cooc.pipeline.size_filter import select_instances
from napari_cooc.pipeline.tracked_frames import TrackedFrame, apply_links
from napari_cooc.tracking.identity import find_track_edges, rank_tracks, vote_classes

FOREGROUND_ID = 255


class Identities(NamedTuple):
    labels: Sequence[np.ndarray]
    table: InstanceTable
    edges: np.ndarray
    edge_scores: np.ndarray


def assign_identities(
    executor: Executor,
    frames: FrameSource,
    results: Stage[FrameResult],
    components: Components,
    settings: GraphCutSettings,
) -> Identities:
    layout, divisions = frames.stack.layout, np.zeros((0, 2), np.int64)
    tracked_frames: Sequence[TrackedFrame] = LazyList(lambda index: _leave_unlinked(results[index]), len(results))
    if components.numbering is Numbering.TRACK:
        frame_starts = count_linked_rows(results)
        links = link_frames(executor, results, frame_starts, layout, components.linker, components.depth_linker)
        tracked_frames, divisions = apply_links(executor, frames, results, links, frame_starts), links.divisions

    table, link_scores = _build_table(tracked_frames, layout)
    track_ids = table.ids
    is_kept = select_instances(table, track_ids, layout, settings) & (track_ids > 0)
    table = _number_instances(table, is_kept, components.numbering).select_rows(is_kept)

    edges = np.zeros((0, 2), np.int64)
    if components.linker and layout.time_axis is not None:
        times = layout.get_coordinates(table.frame_indices)[layout.time_axis]
        edges = find_track_edges(track_ids[is_kept], times, divisions)
    labels = LazyList(lambda index: tracked_frames[index].instances.labels, len(results))
    return Identities(labels, table, edges, link_scores[is_kept][edges[:, 1]].astype(np.float32))


def _leave_unlinked(result: FrameResult) -> TrackedFrame:
    labels = result.instances.regions.labels
    return TrackedFrame(result.instances, result.scores, labels, np.full(len(labels), np.nan))


def _build_table(frames: Sequence[TrackedFrame], layout: Layout) -> tuple[InstanceTable, np.ndarray]:
    """Return a table whose ids are the tracks, and the score of the link to each row."""
    tables, link_scores = [], []
    for index, frame in enumerate(frames):
        regions, class_ids = frame.instances.regions.translate(layout.region_origin), frame.instances.class_ids
        tables.append(InstanceTable(np.full(len(regions), index), frame.track_ids, class_ids, regions, frame.scores))
        link_scores.append(frame.link_scores)
    return InstanceTable.concatenate(tables), np.concatenate(link_scores)


def _number_instances(table: InstanceTable, is_kept: np.ndarray, numbering: Numbering) -> InstanceTable:
    match numbering:
        case Numbering.FOREGROUND:
            return replace(table, ids=np.full(len(table.ids), FOREGROUND_ID))
        case Numbering.CLASS:
            return replace(table, ids=table.class_ids.astype(np.int64))
        case Numbering.LABEL:
            counts = is_kept.cumsum()
            return replace(
                table, ids=counts - (counts - is_kept)[table.frame_indices.searchsorted(table.frame_indices)]
            )
        case Numbering.TRACK:
            class_ids = vote_classes(table.ids, table.class_ids)
            return replace(
                table, ids=rank_tracks(table.ids * is_kept, table.regions.areas, class_ids), class_ids=class_ids
            )
