"""Assigning the fragments of one shot to tracks, frame by frame, also while instances touch, cross or are occluded."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.types import Fragments
from napari_cooc.tracking.fragment_costs import Track, assign_smoothly


@dataclass(frozen=True)
class TrackerParameters:
    max_recovery_cost: float = 0.8
    """The cost up to which a lost track is resumed."""
    min_claim_fraction: float = 0.2
    """Of its own area or the component's, that a track must win to stay in a component."""
    max_part_fraction: float = 0.25
    """A component beside a track that has less than this fraction of its area is a part of it."""
    min_separate_frames: int = 10
    """Two tracks that have touched are distinct instances if they are separate in this many frames."""
    min_gap_ratio: float = 0.4
    """They are separate if the gap exceeds this fraction of the root of their total area, which a pole's does not."""
    max_lost_tracks: int = 20
    """Of one class, that are remembered while they are occluded."""
    max_source_distance: float = 1.5
    """In patches: a new component has split from a track if the flow leads it back to within this."""


PARAMETERS = TrackerParameters()


class SplitEvent(NamedTuple):
    frame_index: int
    parent_id: int
    child_id: int


class FragmentTracker:
    def __init__(self) -> None:
        self.track_ids: list[np.ndarray] = []
        """The track of each fragment of each frame so far."""
        self.split_events: list[SplitEvent] = []
        self._previous_fragments: Fragments | None = None
        self._track_count = 0
        self._tracks_by_class: defaultdict[int, list[Track]] = defaultdict(list)
        self._touching_counts: Counter[tuple[int, int]] = Counter()
        self._separate_counts: Counter[tuple[int, int]] = Counter()
        self._total_areas: defaultdict[int, float] = defaultdict(float)

    def add_frame(self, fragments: Fragments) -> None:
        frame_index, track_ids = len(self.track_ids), np.zeros(len(fragments.areas), np.int32)
        for class_id in np.unique(fragments.class_ids).tolist():
            tracks, rows = self._tracks_by_class[class_id], fragments.class_ids == class_id
            tracks.sort(key=lambda track: -track.last_frame_index)
            active_count = sum(track.last_frame_index >= frame_index - 1 for track in tracks)
            del tracks[active_count + PARAMETERS.max_lost_tracks :]
            class_fragments = fragments.select_rows(rows)
            track_ids[rows] = self._assign_fragments(class_fragments, frame_index, tracks)
            self._update_tracks(class_fragments, track_ids[rows], frame_index, tracks)
        self.track_ids.append(track_ids)
        self._previous_fragments = fragments

    def merge_inseparable_tracks(self) -> np.ndarray:
        """Return a lookup from each track to the one that it is part of: a larger one that it is seldom apart from."""
        lookup = np.arange(self._track_count + 1)
        min_count = min(PARAMETERS.min_separate_frames, len(self.track_ids) / 4)
        split_counts = Counter((event.parent_id, event.child_id) for event in self.split_events)
        for pair, _ in (self._touching_counts + split_counts).most_common():
            first, second = sorted(lookup[list(pair)].tolist())
            if max(self._separate_counts[pair], self._separate_counts[first, second]) < min_count:
                smaller, larger = sorted((first, second), key=self._total_areas.__getitem__)
                lookup[lookup == smaller] = larger
        return lookup

    def _assign_fragments(self, fragments: Fragments, frame_index: int, tracks: list[Track]) -> np.ndarray:
        """Divide each component among the tracks that stay in it. One without any is a lost track, a part, or new."""
        previous = [(self._previous_fragments or fragments).select_rows(self.track_ids[-1] == t.id) for t in tracks]
        if len(tracks) == 1 and previous[0].area and not np.ptp(fragments.labels):
            return np.full(len(fragments.labels), tracks[0].id, np.int32)
        costs = np.empty((len(tracks), len(fragments.areas)))
        for index, track in enumerate(tracks):
            costs[index] = track.compute_costs(fragments, frame_index, previous[index], fragments.backward_points)
        ids = np.array([track.id for track in tracks])
        label_by_track = np.array(
            [_find_component(fragments, costs, i, track, previous[i].area > 0) for i, track in enumerate(tracks)]
        )

        track_ids, areas = np.zeros(len(fragments.areas), np.int32), np.bincount(fragments.labels, fragments.areas)
        for label in sorted(set(fragments.labels), key=lambda label: (label not in label_by_track, -areas[label])):
            rows = fragments.labels == label
            component = fragments.select_rows(rows)
            mean_costs = costs[:, rows] @ component.areas / component.area
            for index in np.argsort(mean_costs) if label not in label_by_track else ():
                is_large_enough = component.area > PARAMETERS.max_part_fraction * tracks[index].template.area
                if not label_by_track[index] and mean_costs[index] < PARAMETERS.max_recovery_cost and is_large_enough:
                    label_by_track[index] = label
                    break
            if (is_resident := label_by_track == label).any():
                track_ids[rows] = ids[is_resident][assign_smoothly(component, costs[is_resident][:, rows])]
            elif enclosing_id := _find_enclosing_track(component, fragments, track_ids):
                track_ids[rows] = enclosing_id
            else:
                track_ids[rows] = self._track_count = self._track_count + 1
                tracks.append(Track(self._track_count, component, frame_index, component.centroid))
                if sources := [index for index in np.argsort(mean_costs) if _flows_from(component, previous[index])]:
                    self.split_events.append(SplitEvent(frame_index, int(ids[sources[0]]), self._track_count))
        return track_ids

    def _update_tracks(
        self, fragments: Fragments, track_ids: np.ndarray, frame_index: int, tracks: list[Track]
    ) -> None:
        by_track = {
            track_id: fragments.select_rows(track_ids == track_id) for track_id in np.unique(track_ids).tolist()
        }
        labels = {track_id: set(rows.labels.tolist()) for track_id, rows in by_track.items()}
        touching_pairs = [(a, b) for a, b in combinations(labels, 2) if labels[a] & labels[b]]
        self._touching_counts.update(touching_pairs)
        other_pairs = set(combinations(labels, 2)).difference(touching_pairs)
        self._separate_counts.update((a, b) for a, b in other_pairs if _are_separate(by_track[a], by_track[b]))
        for track in tracks:
            if track.id in by_track:
                track.update_state(
                    by_track[track.id], frame_index, all(track.id not in pair for pair in touching_pairs)
                )
                self._total_areas[track.id] += by_track[track.id].area


def _find_component(fragments: Fragments, costs: np.ndarray, index: int, track: Track, is_active: bool) -> int:
    """Return the label of the component that row `index` of `costs` wins most of, or 0 if that is too little."""
    is_won = (costs.argmin(axis=0) == index) & (is_active | (costs[index] < PARAMETERS.max_recovery_cost))
    won_areas, areas = (np.bincount(fragments.labels, fragments.areas * mask) for mask in (is_won, True))
    is_enough = won_areas >= PARAMETERS.min_claim_fraction * np.minimum(areas, track.template.area)
    return int((won_areas * is_enough).argmax())


def _find_enclosing_track(component: Fragments, fragments: Fragments, track_ids: np.ndarray) -> int:
    """Return the track that a small `component` is a part of, or 0."""
    gaps = np.where(track_ids > 0, cdist(component.points, fragments.points).min(axis=0), np.inf)
    nearest_id = int(track_ids[gaps.argmin()])
    area = fragments.areas[track_ids == nearest_id].sum()
    is_part = component.area < PARAMETERS.max_part_fraction * area and gaps.min() < area**0.5 / 2 + 1
    return nearest_id if is_part else 0


def _flows_from(component: Fragments, previous: Fragments) -> bool:
    if not previous.area:
        return False
    return bool(
        np.median(cdist(component.backward_points, previous.points).min(axis=1)) < PARAMETERS.max_source_distance
    )


def _are_separate(first: Fragments, second: Fragments) -> bool:
    gap = cdist(first.points, second.points).min()
    return bool(gap > PARAMETERS.min_gap_ratio * (first.area + second.area) ** 0.5)
