"""Joining instances through depth and linking them through time, separately for each stage position."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial

import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.links import Insertions, Links
from napari_cooc.core.protocols import Linker, PlaneLinker
from napari_cooc.core.types import FrameResult, Instances
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.io.layout import Layout
from napari_cooc.tracking.depth_linker import stack_planes


def count_linked_rows(results: Stage[FrameResult]) -> np.ndarray:
    """Return the row of `Links` at which each frame starts, and then the number of rows."""
    instances = (result.instances for result in results)
    return np.cumsum([0, *(len((frame.fragments or frame).class_ids) for frame in instances)])


def link_frames(
    executor: Executor,
    results: Stage[FrameResult],
    frame_starts: np.ndarray,
    layout: Layout,
    linker: Linker | None,
    depth_linker: PlaneLinker,
) -> Links:
    """Nothing is linked along an axis other than time or depth."""
    frame_groups = layout.group_frames(links_time=linker is not None)

    def read_instances(frame_indices: np.ndarray, position: int) -> Instances:
        executor.report_progress("tracks", int(frame_indices[position]), len(results))
        return results[int(frame_indices[position])].instances

    def make_frame_list(frame_indices: np.ndarray) -> LazyList[Instances]:
        return LazyList(partial(read_instances, frame_indices), len(frame_indices))

    def link_group(frame_indices: np.ndarray) -> Links:
        if linker and layout.depth_axis is None:
            return linker.link_instances(make_frame_list(frame_indices[:, 0]))
        return _link_volumes(list(map(make_frame_list, frame_indices)), linker, depth_linker, layout)

    def link_all_groups() -> Links:
        return _merge_groups(list(map(link_group, frame_groups)), frame_groups, frame_starts)

    dependencies = results, linker, depth_linker, layout.axes, layout.shape, layout.plane_spacing
    return executor.compute_once("tracks", Links, link_all_groups, *dependencies)


def _link_volumes(
    volumes: Sequence[Sequence[Instances]], linker: Linker | None, depth_linker: PlaneLinker, layout: Layout
) -> Links:
    """Join the planes of each of `volumes`, and link the 3D instances through time. The rows are those of planes."""
    plane_ids = [depth_linker.link_instances(planes) for planes in volumes]
    volume_ids = [np.concatenate(ids) for ids in plane_ids]
    if linker is None or len(volumes) == 1:
        return Links(volume_ids[0])
    plane_spacing = layout.plane_spacing * layout.calibration["X"].step
    links = linker.link_instances(
        LazyList(lambda time: stack_planes(volumes[time], plane_ids[time], plane_spacing), len(volumes))
    )
    starts = np.cumsum([0, *(ids.max(initial=0) for ids in volume_ids[:-1])])
    rows = np.concatenate([start + ids - 1 for start, ids in zip(starts, volume_ids, strict=True)])
    return Links(links.track_ids[rows], None if links.scores is None else links.scores[rows], links.divisions)


def _merge_groups(groups: Sequence[Links], frame_groups: np.ndarray, frame_starts: np.ndarray) -> Links:
    """Give the links of `groups`, whose frames are `frame_groups`, the rows of all frames and distinct tracks."""
    track_ids, scores = np.zeros(frame_starts[-1], np.int64), np.full(frame_starts[-1], np.nan, np.float32)
    divisions, insertions, track_count = [], [], 0
    for links, frame_indices in zip(groups, frame_groups.reshape(len(groups), -1), strict=True):
        rows = np.concatenate([np.arange(*frame_starts[index : index + 2]) for index in frame_indices])
        track_ids[rows] = np.where(links.track_ids > 0, links.track_ids.astype(np.int64) + track_count, 0)
        scores[rows] = np.nan if links.scores is None else links.scores
        divisions.append(links.divisions + track_count)
        if part := links.insertions:
            insertions.append(
                replace(
                    part,
                    frame_indices=frame_indices[part.frame_indices],
                    track_ids=part.track_ids + track_count,
                    host_rows=np.where(part.host_rows < 0, -1, rows[part.host_rows]),
                    template_rows=rows[part.template_rows],
                )
            )
        track_count += int(links.track_ids.max(initial=0))
    columns = (np.concatenate([getattr(part, field.name) for part in insertions]) for field in fields(Insertions))
    return Links(track_ids, scores, np.concatenate(divisions), Insertions(*columns) if insertions else None)
