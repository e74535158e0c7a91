"""Leaving out instances by their size, or because they touch the border."""

import numpy as np

from napari_cooc.config.schema import GraphCutSettings
from napari_cooc.core.types import InstanceTable
from napari_cooc.io.layout import Layout


def select_instances(table: InstanceTable, ids: np.ndarray, layout: Layout, settings: GraphCutSettings) -> np.ndarray:
    """Return which rows of `table` to keep. In a volume, the rows with one of `ids` are judged together."""
    if not settings.filters_instances:
        return np.ones(len(ids), bool)
    windows = [layout.get_window(index) for index in range(len(layout))]
    limits = np.array([(rows.start, columns.start, rows.stop, columns.stop) for rows, columns in windows])
    is_at_border = (table.regions.bounding_boxes == limits[table.frame_indices]).any(axis=1)
    widths = table.regions.widths
    if (axis := layout.depth_axis) is not None:
        coordinates = np.column_stack(np.unravel_index(table.frame_indices, layout.shape))
        is_at_border |= np.isin(coordinates[:, axis], (0, layout.shape[axis] - 1))
        coordinates[:, axis] = ids
        groups = np.unique(coordinates, axis=0, return_inverse=True)[1]
        is_at_border = np.bincount(groups, is_at_border)[groups] > 0
        widths = np.cbrt(6 / np.pi * layout.plane_spacing * np.bincount(groups, table.regions.areas))[groups]
    is_in_range = (widths >= settings.min_size) & (widths <= (settings.max_size or np.inf))
    return is_in_range & ~(is_at_border & settings.exclude_border)
