"""The linker for large objects: it follows their fragments by flow and appearance, and splits those that touch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.links import Links
from napari_cooc.core.types import Fragments, Instances
from napari_cooc.tracking.fragment_costs import Track, assign_smoothly
from napari_cooc.tracking.fragment_tracker import FragmentTracker, SplitEvent
from napari_cooc.tracking.identity import concatenate_track_ids, measure_tracks


@dataclass(frozen=True)
class FragmentLinker:
    """No track continues across a scene cut. A track that is both short and small is flicker, and is dropped."""

    max_flicker_frames: int = 2
    max_flicker_size: float = 0.02
    """As a fraction of the total area of its class's largest track."""

    def link_instances(self, frames: Sequence[Instances]) -> Links:
        def read_fragments(index: int) -> Fragments:
            fragments = frames[index].fragments
            assert fragments is not None
            return fragments

        summaries = [(f.follows_previous_frame, f.areas, f.class_ids) for f in LazyList(read_fragments, len(frames))]
        follows_previous, areas, class_ids = zip(*summaries, strict=True)
        cuts = [index for index in range(1, len(frames)) if not follows_previous[index]]
        track_ids = concatenate_track_ids(
            _track_shot(LazyList(lambda index, start=start: read_fragments(start + index), stop - start))  # type: ignore[misc]
            for start, stop in pairwise([0, *cuts, len(frames)])
        )
        _, relative_sizes, _ = measure_tracks(*map(np.concatenate, (track_ids, areas, class_ids)))
        frame_counts = np.bincount(np.concatenate([np.unique(ids) for ids in track_ids]), minlength=len(relative_sizes))
        is_flicker = (frame_counts <= self.max_flicker_frames) & (relative_sizes < self.max_flicker_size)
        return Links(np.concatenate([np.where(is_flicker[ids], 0, ids) for ids in track_ids]))


def _track_shot(frames: Sequence[Fragments]) -> list[np.ndarray]:
    tracker = FragmentTracker()
    for fragments in frames:
        tracker.add_frame(fragments)
    lookup = tracker.merge_inseparable_tracks()
    for event in reversed(tracker.split_events):
        if lookup[event.parent_id] != lookup[event.child_id]:
            _trace_split_backward(frames, tracker.track_ids, event)
    return [lookup[ids] for ids in tracker.track_ids]


def _trace_split_backward(frames: Sequence[Fragments], track_ids: list[np.ndarray], event: SplitEvent) -> None:
    """Give the child of `event` its fragments in the frames before it split from its parent, in place."""
    later_fragments, tracks = frames[event.frame_index], []
    for track_id in (event.parent_id, event.child_id):
        template = later_fragments.select_rows(track_ids[event.frame_index] == track_id)
        if not template.area:
            return
        velocity = np.mean(template.forward_points - template.points, axis=0)
        tracks.append(Track(track_id, template, event.frame_index, template.centroid, velocity))

    for frame_index in reversed(range(event.frame_index)):
        fragments, is_shared = frames[frame_index], track_ids[frame_index] == event.parent_id
        if not (shared := fragments.select_rows(is_shared)).area:
            return
        adjacent = [later_fragments.select_rows(track_ids[frame_index + 1] == track.id) for track in tracks]
        costs = [
            t.compute_costs(shared, frame_index, a, shared.forward_points)
            for t, a in zip(tracks, adjacent, strict=True)
        ]
        assignments = assign_smoothly(shared, np.array(costs))
        if not np.ptp(assignments):
            return
        track_ids[frame_index][is_shared] = np.where(assignments, event.child_id, event.parent_id)
        for index, track in enumerate(tracks):
            track.update_state(shared.select_rows(assignments == index), frame_index, is_isolated=False)
        later_fragments = fragments
