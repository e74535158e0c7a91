"""Masks as COCO annotations."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_cooc.io.layout import Layout
from napari_cooc.project.measurements import PAINTED_CLASS_NAME
from napari_cooc.project.project import Project


def write_coco(project: Project, directory: Path) -> None:
    """A category's id is its object's. Ids that were only painted get the category after the last object."""
    table, class_names = project.measure_instances(), [item.label for item in project.model.objects]
    if (table.class_ids == 0).any():
        class_names.append(PAINTED_CLASS_NAME)
    has_tracks = project.model.settings.method == "discover"  # cosegment reuses its ids in unrelated images
    annotations: list[dict[str, Any]] = []
    for index in range(len(project.layout)):
        mask, rows = project.mask(index), table.select_rows(table.get_frame_rows(index))
        columns = rows.ids, rows.class_ids, rows.regions.areas, rows.regions.bounding_boxes
        for label, class_id, area, (top, left, bottom, right) in zip(*(c.tolist() for c in columns), strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": index + 1,
                    "category_id": class_id or len(class_names),
                    "track_id": label,
                    # CVAT imports a track only from these two attributes.
                    "attributes": {"track_id": label, "keyframe": True} if has_tracks else {},
                    "segmentation": {"size": mask.shape, "counts": _encode_run_lengths(mask, label, left, right)},
                    "area": area,
                    "bbox": [left, top, right - left, bottom - top],
                    "iscrowd": 0,
                }
            )
    content = {
        "info": {},
        "images": [_describe_image(project.layout, index) for index in range(len(project.layout))],
        "annotations": annotations,
        "categories": [{"id": class_id, "name": name} for class_id, name in enumerate(class_names, 1)],
    }
    (directory / "coco.json").write_text(json.dumps(content), encoding="utf-8")


def _describe_image(layout: Layout, index: int) -> dict[str, Any]:
    file_name = layout.file_names[index] if layout.file_names else f"{layout.names[index]}.png"
    (height, width), calibration = layout.sizes[index], layout.get_calibration(index)
    image = {"id": index + 1, "file_name": file_name, "height": height, "width": width}
    if calibration["X"].ome_symbol:
        image["pixel_size"] = {"y": calibration["Y"].step, "x": calibration["X"].step, "unit": calibration["X"].unit}
    return image


def _encode_run_lengths(mask: np.ndarray, label: int, left: int, right: int) -> list[int]:
    """Return the column-major run lengths of `label`, which lies within the columns `left` to `right`."""
    edges = np.flatnonzero(np.diff(mask[:, left:right].ravel("F") == label, prepend=False, append=False))
    return np.trim_zeros(np.diff(edges + left * len(mask), prepend=0, append=mask.size), "b").tolist()
