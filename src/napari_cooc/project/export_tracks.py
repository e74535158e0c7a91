"""Tracks in the formats of the Cell Tracking Challenge and of geff."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_cooc.io.calibration import PIXEL
from napari_cooc.project.export_ome import describe_axis
from napari_cooc.project.project import Project
from napari_cooc.project.time_points import collect_time_points


def write_ctc(project: Project, directory: Path) -> None:
    """A track of this format has no gaps, so what follows one gets a new label, with the earlier part as its parent.

    Each stage position gets a subdirectory. Times count from the first frame of the run.
    """
    layout, table = project.layout, project.measure_instances()
    points, groups = collect_time_points(project, table), layout.group_frames(links_time=True)
    sources = points.predecessors
    is_start = (sources < 0) | (points.ids[sources] != points.ids) | (points.times[sources] != points.times - 1)
    is_first = np.diff(points.ids, prepend=0)[is_start] > 0
    new_labels = points.ids.max(initial=0) + np.cumsum(~is_first)
    labels = np.where(is_first, points.ids[is_start], new_labels)[is_start.cumsum() - 1]
    dtype = np.promote_types(np.uint16, np.min_scalar_type(labels.max(initial=0)))
    times = points.times - (layout.first if layout.time_axis == 0 else 0)
    tracks = np.column_stack(
        [
            labels[is_start],
            times[is_start],
            times[np.roll(is_start, -1)],
            np.where(sources < 0, 0, labels[sources])[is_start],
        ]
    )

    def read_plane(index: int) -> np.ndarray:
        rows = table.get_frame_rows(index)
        nodes = np.sort(points.node_by_row[rows])  # and so ordered by id
        return np.append(0, labels[nodes]).astype(dtype)[
            np.append(0, points.ids[nodes]).searchsorted(project.mask(index))
        ]

    for position, group in enumerate(groups):
        output_directory = directory / "ctc" / (f"position{position}" if len(groups) > 1 else "")
        output_directory.mkdir(parents=True)
        for time, indices in enumerate(group):
            planes = np.array([read_plane(index) for index in indices.tolist()])
            path = output_directory / f"mask{time:0{max(3, len(str(len(group) - 1)))}d}.tif"
            tifffile.imwrite(
                path, planes if len(planes) > 1 else planes[0], photometric="minisblack", compression="zlib"
            )
        group_labels = labels[points.node_by_row[np.isin(table.frame_indices, group)]]
        np.savetxt(output_directory / "res_track.txt", tracks[np.isin(tracks[:, 0], group_labels)], fmt="%d")


def write_geff(project: Project, directory: Path) -> None:
    """A node has its time and position in the input's units, and its `id` in the masks as `track_id`."""
    from geff import GeffMetadata
    from geff.core_io import write_arrays

    points, calibration = collect_time_points(project, project.measure_instances()), project.layout.calibration
    coordinates = {"T": points.times * calibration["T"].step}
    coordinates |= dict(zip("ZYX"[-points.positions.shape[1] :], points.positions.T, strict=True))
    axes: Any = [{"unit": "frame" if axis == "T" else PIXEL} | describe_axis(calibration[axis]) for axis in coordinates]
    tracklet: Any = {"tracklet": "track_id"} if project.has_tracks else None
    metadata = GeffMetadata(
        directed=True, axes=axes, node_props_metadata={}, edge_props_metadata={}, track_node_props=tracklet
    )
    columns = {axis.lower(): values.astype(float) for axis, values in coordinates.items()} | {"track_id": points.ids}
    scores = points.link_scores[points.edges[:, 1]]
    write_arrays(
        directory / "tracks.geff",
        np.arange(len(points.ids)),
        {name: {"values": values, "missing": None} for name, values in columns.items()},
        points.edges,
        {"score": {"values": np.nan_to_num(scores), "missing": np.isnan(scores)}},
        metadata,
    )
