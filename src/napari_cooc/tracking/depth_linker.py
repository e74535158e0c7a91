"""Joining the cross-sections of a volume's instances through depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.core.types import Instances
from napari_cooc.masks.basins import label_basins
from napari_cooc.tracking.assignment import match_pairs


@dataclass(frozen=True)
class DepthLinker:
    """Links the instances of adjacent planes one to one by their overlap. There is no motion model, and no gap."""

    min_overlap: float = 0.5
    """As a fraction of the smaller cross-section."""
    max_neck_ratio: float = 0.8
    """A stack of cross-sections is split where their width falls below this fraction of the widest on both sides."""

    def link_instances(self, frames: Sequence[Instances]) -> list[np.ndarray]:
        track_ids = self._link_planes(frames)
        ids, areas = np.concatenate(track_ids), np.concatenate([plane.regions.areas for plane in frames])
        order = np.argsort(ids, kind="stable")
        widths = np.insert(np.sqrt(areas[order]), np.flatnonzero(np.diff(ids[order])) + 1, 0)  # 0 between two stacks
        ids[order] = label_basins(widths[None], self.max_neck_ratio)[0, widths > 0]
        return np.split(ids, np.cumsum([len(plane_ids) for plane_ids in track_ids])[:-1])

    def _link_planes(self, frames: Sequence[Instances]) -> list[np.ndarray]:
        track_ids: list[np.ndarray] = []
        previous, track_count = None, 0
        for plane in frames:
            ids = np.zeros(len(plane.regions), np.int64)
            if previous is not None:
                rows, previous_rows = self._match_planes(plane, previous)
                ids[rows] = track_ids[-1][previous_rows]
            new_count = int(np.count_nonzero(ids == 0))
            ids[ids == 0] = track_count + 1 + np.arange(new_count)
            previous, track_count = plane, track_count + new_count
            track_ids.append(ids)
        return track_ids

    def _match_planes(self, plane: Instances, previous: Instances) -> tuple[np.ndarray, np.ndarray]:
        is_shared = (plane.labels > 0) & (previous.labels > 0)
        pairs = plane.labels[is_shared].astype(np.int64) << 32 | previous.labels[is_shared]
        pairs, overlaps = np.unique(pairs, return_counts=True)
        rows = np.searchsorted(plane.regions.labels, pairs >> 32)
        previous_rows = np.searchsorted(previous.regions.labels, pairs & 0xFFFFFFFF)
        min_areas = np.minimum(plane.regions.areas[rows], previous.regions.areas[previous_rows])
        is_same_class = plane.class_ids[rows] == previous.class_ids[previous_rows]
        is_allowed = (overlaps >= self.min_overlap * min_areas) & is_same_class
        matches = match_pairs(rows, previous_rows, overlaps * is_allowed)
        return rows[matches], previous_rows[matches]


@dataclass(frozen=True)
class LabelLinker:
    """For a model that has numbered the instances of the whole volume."""

    def link_instances(self, frames: Sequence[Instances]) -> list[np.ndarray]:
        labels = np.unique(np.concatenate([plane.regions.labels for plane in frames]))
        return [np.searchsorted(labels, plane.regions.labels) + 1 for plane in frames]


def stack_planes(planes: Sequence[Instances], track_ids: Sequence[np.ndarray], plane_spacing: float) -> Instances:
    """Return the (Z, Y, X) instances whose labels are the `track_ids` of the instances of `planes`."""
    class_id_by_label = np.zeros(max(int(ids.max(initial=0)) for ids in track_ids) + 1, np.uint8)
    labels = np.empty((len(planes), *planes[0].shape), np.min_scalar_type(len(class_id_by_label)))
    for index, (plane, ids) in enumerate(zip(planes, track_ids, strict=True)):
        class_id_by_label[ids] = plane.class_ids
        labels[index] = plane.regions.make_lookup(ids.astype(labels.dtype))[plane.labels]
    return Instances.from_labels(labels, class_id_by_label, (plane_spacing, *planes[0].spacing))
