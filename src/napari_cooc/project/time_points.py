"""The track graph of a result, with its paint: a node for each id at each time, whole in a volume."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_cooc.core.types import InstanceTable
from napari_cooc.project.project import Project
from napari_cooc.tracking.identity import find_track_edges

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class TimePoints:
    """The nodes are ordered by id, and then by time."""

    node_by_row: np.ndarray
    """For each row of the table that they were collected from."""
    ids: np.ndarray
    times: np.ndarray
    """Indices along the input's time axis, or 0 without one."""
    positions: np.ndarray
    """(N, [Z,] Y, X) centroids, in the input's units."""
    predecessors: np.ndarray
    """The node that each is linked from, or -1."""
    link_scores: np.ndarray
    """Of that link. It is NaN without one, and for one that only paint has made."""

    @property
    def edges(self) -> np.ndarray:
        nodes = np.flatnonzero(self.predecessors >= 0)
        return np.column_stack([self.predecessors[nodes], nodes])


def collect_time_points(project: Project, table: InstanceTable) -> TimePoints:
    """`table` is `project.measure_instances()`. Ids that are no tracks give no links."""
    layout, keys = project.layout, _make_keys(project, table)
    unique_keys, first_rows, nodes = np.unique(keys, return_index=True, return_inverse=True)
    ids, times = table.ids[first_rows].astype(np.int64), _get_times(project, table)[first_rows]

    coordinates = [*(table.regions.centroids.T)]
    if layout.depth_axis is not None:
        coordinates.insert(0, layout.get_coordinates(table.frame_indices)[layout.depth_axis])
    sums = np.column_stack([np.bincount(nodes, values * table.regions.areas) for values in coordinates])
    steps = [layout.calibration[axis].step for axis in "ZYX"[-len(coordinates) :]]
    positions = sums / np.bincount(nodes, table.regions.areas)[:, None] * steps

    predecessors, link_scores = np.full(len(ids), -1), np.full(len(ids), np.nan)
    if project.has_tracks:
        divisions = np.array([(parent, child) for child, parent in project.parent_by_id.items()], np.int64)
        sources, targets = find_track_edges(ids, times, divisions.reshape(-1, 2)).T
        predecessors[targets] = np.where(times[sources] < times[targets], sources, -1)  # paint may extend a parent
    if project.edge_scores is not None:
        computed_keys = _make_keys(project, project.table)[project.edges[:, 1]]
        is_present = np.isin(computed_keys, unique_keys[predecessors >= 0])
        link_scores[unique_keys.searchsorted(computed_keys[is_present])] = project.edge_scores[is_present]
    return TimePoints(nodes, ids, times, positions, predecessors, link_scores)


def build_lineage_table(project: Project) -> pandas.DataFrame:
    """Return each id, the `first` and `last` time index that shows it, and its `parent`, or 0."""
    import pandas

    points = collect_time_points(project, project.measure_instances())
    ids, first_nodes, counts = np.unique(points.ids, return_index=True, return_counts=True)
    sources = points.predecessors[first_nodes]
    first_times, last_times = points.times[first_nodes], points.times[first_nodes + counts - 1]
    return pandas.DataFrame(
        {"id": ids, "first": first_times, "last": last_times, "parent": np.where(sources >= 0, points.ids[sources], 0)}
    )


def _get_times(project: Project, table: InstanceTable) -> np.ndarray:
    axis = project.layout.time_axis
    return 0 * table.frame_indices if axis is None else project.layout.get_coordinates(table.frame_indices)[axis]


def _make_keys(project: Project, table: InstanceTable) -> np.ndarray:
    return table.ids.astype(np.int64) * (project.layout.first + len(project.layout)) + _get_times(project, table)
