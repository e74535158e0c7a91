"""Reading result format 1, whose masks hold their ids, and which has previews but no list of its files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.regions import RegionTable
from napari_cooc.core.sampling import find_nearest_index
from napari_cooc.core.types import InstanceTable, Tokens
from napari_cooc.engine.archive import Archive
from napari_cooc.errors import CoocError
from napari_cooc.io.calibration import AxisCalibration, make_calibration
from napari_cooc.io.layout import Layout
from napari_cooc.project.format2 import decode_layout
from napari_cooc.project.manifest import Manifest, ResultFiles, compute_checksum, is_inside
from napari_cooc.project.model_format import decode_model
from napari_cooc.project.model_state import ModelState
from napari_cooc.project.paint import Paint
from napari_cooc.project.project import FrameData, Project
from napari_cooc.tracking.identity import find_track_edges


def read_project(directory: Path, manifest: Manifest) -> Project:
    stored_layout = manifest["layout"]
    calibration = make_calibration(AxisCalibration(axis, step, unit) for axis, step, unit in stored_layout["spacing"])
    layout = decode_layout(stored_layout, (calibration,), ())
    paths = {name: directory / name for name in _list_data_files(manifest)}
    if not all(is_inside(path, directory) for path in paths.values()):
        raise ValueError("a name or link in it points outside the directory")
    files = ResultFiles(directory, {name: compute_checksum(path) for name, path in paths.items()})

    def open_record(stage: str, index: int) -> Archive:
        key_frames = manifest["stages"][stage]
        index = find_nearest_index(key_frames, index) if key_frames else index
        return files.open_archive(f"frames/{stage}/{index:06d}.npz")

    is_discovery, model = manifest["method"] == "discover", _decode_model(manifest, files)
    records = LazyList(lambda index: open_record("outcome", index), len(layout))
    table = _read_table(records, layout, is_discovery)
    has_tracks = is_discovery and layout.time_axis is not None and model.settings.feature_section.features != "sift"
    times = layout.get_coordinates(table.frame_indices)[layout.time_axis or 0]
    return Project(
        model,
        layout,
        _make_frame_data(open_record, len(layout), is_discovery, "segmentations" in manifest["stages"]),
        table,
        find_track_edges(table.ids, times, np.zeros((0, 2), int)) if has_tracks else np.zeros((0, 2), int),
        confidences=None if is_discovery else np.array([record["confidence"] for record in records]),
        corrections=Paint(files.read_json("paint.json") if manifest["painted"] else {}),
        directory=directory,
    )


def list_unchanged_files(directory: Path, manifest: Manifest) -> set[str]:
    """Return the files that this result wrote. A mask counts only if it is unchanged, and an export never does."""
    names = set(_list_data_files(manifest))
    try:
        project = read_project(directory, manifest)
        for index, frame_name in enumerate(project.layout.names):
            if (path := directory / "masks" / f"{frame_name}.png").is_file() and path.stat().st_size:
                pixels: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
                if np.array_equal(pixels, project.mask(index)):
                    names.add(f"masks/{frame_name}.png")
    except CoocError, OSError:
        pass  # the masks of a damaged result cannot be verified, so they are kept
    return names


def _list_data_files(manifest: Manifest) -> list[str]:
    names = ["model.npz", "paint.json"] if manifest["painted"] else ["model.npz"]
    for stage, key_frames in manifest["stages"].items():
        indices = key_frames or range(len(manifest["layout"]["names"]))
        names += [f"frames/{stage}/{index:06d}.npz" for index in indices]
    return names


def _decode_model(manifest: Manifest, files: ResultFiles) -> ModelState:
    """Its settings were stored with the choices made from the data."""
    method, description = manifest["method"], manifest["model"]
    contrast = description["settings"]["tokens.contrast" if method == "discover" else "parts.contrast"]
    polarity = None if contrast == "off" else contrast
    scene = "repeated" if polarity else "large"
    selection = {
        "scene": scene,
        "reason": "it was saved so",
        "polarity": polarity,
        "patch_count": None,
        "model_choice": "",
    }
    common_object = {"id": 1, "words": [], "score": 1.0, "name": "common object"}
    defaults = {"selection": selection, "channels": None, "objects": [common_object]}
    return decode_model(method, defaults | description, files.open_archive("model.npz"))


def _read_table(records: LazyList[Archive], layout: Layout, is_discovery: bool) -> InstanceTable:
    tables = []
    for index, record in enumerate(records):
        rows = record["table"]
        ids, boxes = rows["id"].astype(np.int64), [rows[side] for side in ("top", "left", "bottom", "right")]
        regions = RegionTable(ids, rows["area"], np.column_stack([rows["y"], rows["x"]]), np.column_stack(boxes))
        class_ids = record["owners"].astype(np.uint8) if is_discovery else np.ones(len(rows), np.uint8)
        tables.append(
            InstanceTable(
                np.full(len(rows), index),
                ids,
                class_ids,
                regions.translate(layout.region_origin),
                np.full(len(rows), np.nan),
            )
        )
    return InstanceTable.concatenate(tables)


def _make_frame_data(
    open_record: Callable[[str, int], Archive], count: int, is_discovery: bool, has_segmentations: bool
) -> FrameData:
    def read_probabilities(index: int) -> np.ndarray:
        record = open_record("outcome", index)
        if not is_discovery:
            return record["likelihood"][None]
        return (record["detections"].astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8)

    def read_tokens(index: int) -> Tokens:
        record = open_record("tokens" if is_discovery else "outcome", index)
        return Tokens(
            record["points"], record["words"], record["size"], None if is_discovery else record["part_likelihood"]
        )

    def read_segmentations(index: int) -> np.ndarray:
        if is_discovery:
            return open_record("segmentations", index)["labels"]
        return open_record("outcome", index)["regions"][None]

    return FrameData(
        LazyList(lambda index: open_record("outcome", index)["mask"], count),
        LazyList(read_probabilities, count),
        LazyList(read_tokens, count),
        LazyList(read_segmentations, count) if has_segmentations or not is_discovery else None,
        LazyList(lambda index: open_record("outcome", index)["preview"], count),
    )
