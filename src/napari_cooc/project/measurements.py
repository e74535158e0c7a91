"""The table of measurements, in the input's units."""

from typing import TYPE_CHECKING

import numpy as np

from napari_cooc.core.types import InstanceTable
from napari_cooc.project.project import Project
from napari_cooc.project.time_points import collect_time_points

if TYPE_CHECKING:
    import pandas

PAINTED_CLASS_NAME = "painted"


def build_measurement_table(project: Project) -> pandas.DataFrame:
    """Return a row for each id in each frame. Each frame is measured in its own pixel size."""
    import pandas

    layout, table = project.layout, project.measure_instances()
    table = table.select_rows(np.lexsort((table.ids, table.frame_indices)))
    calibration_indices = table.frame_indices if len(layout.calibrations) > 1 else np.zeros(len(table.ids), int)

    def get_steps(axis: str) -> np.ndarray:
        return np.array([calibration[axis].step for calibration in layout.calibrations])[calibration_indices]

    # With pyarrow, pandas refuses the surrogates of a file name that is not UTF-8.
    frame_names = [name.encode(errors="backslashreplace").decode() for name in layout.names]
    class_names = np.array([PAINTED_CLASS_NAME, *(item.label for item in project.model.objects)])
    columns = {
        "frame": table.frame_indices,
        "name": np.array(frame_names, object)[table.frame_indices],
        "id": table.ids,
        "object": table.class_ids.astype(int),
        "object_name": class_names[table.class_ids],
    }
    for axis, coordinates in zip(layout.axes, layout.get_coordinates(table.frame_indices), strict=True):
        columns[axis.lower()] = coordinates * get_steps(axis)
    pixel_sizes = np.column_stack([get_steps("Y"), get_steps("X")])
    columns["area"] = table.regions.areas * pixel_sizes.prod(axis=1)
    columns["y"], columns["x"] = (table.regions.centroids * pixel_sizes).T
    boxes = table.regions.bounding_boxes * np.tile(pixel_sizes, 2)
    columns["top"], columns["left"], columns["bottom"], columns["right"] = boxes.T
    columns["unit"] = np.array([calibration["X"].unit for calibration in layout.calibrations])[calibration_indices]
    columns["confidence"] = table.scores.astype(float).round(3)
    if project.has_tracks:
        columns |= _measure_motion(project, table)
    return pandas.DataFrame(columns)


def _measure_motion(project: Project, table: InstanceTable) -> dict[str, np.ndarray]:
    """The planes of a 3D instance share its values."""
    points = collect_time_points(project, table)
    sources, first_nodes = points.predecessors, points.ids.searchsorted(points.ids)
    durations = (
        np.where(sources >= 0, points.times - points.times[sources], np.nan) * project.layout.calibration["T"].step
    )
    columns = {
        "parent": np.where(sources >= 0, points.ids[sources], 0)[first_nodes],
        "speed": np.linalg.norm(points.positions - points.positions[sources], axis=1) / durations,
        "displacement": np.linalg.norm(points.positions - points.positions[first_nodes], axis=1),
        "link_score": points.link_scores.round(3),
    }
    return {name: values[points.node_by_row] for name, values in columns.items()}
