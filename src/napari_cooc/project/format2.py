"""Result format 2. Every key is written out, so that renaming a field cannot change the format."""

import io
import json
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.regions import RegionTable
from napari_cooc.core.types import InstanceTable, Tokens
from napari_cooc.engine.archive import write_archive
from napari_cooc.io.calibration import AxisCalibration, Calibration
from napari_cooc.io.layout import Layout
from napari_cooc.io.reference import InputReference
from napari_cooc.project.manifest import Manifest, ResultFiles, write_manifest
from napari_cooc.project.model_format import decode_model, encode_model
from napari_cooc.project.paint import Paint
from napari_cooc.project.project import FrameData, Project

FRAME_DIRECTORY = "frames/outcome"


def get_frame_file_name(index: int) -> str:
    return f"{FRAME_DIRECTORY}/{index:06d}.npz"


def encode_frame(frames: FrameData, index: int) -> bytes:
    arrays = {"labels": frames.labels[index], "probabilities": frames.probabilities[index]}
    if frames.tokens is not None:
        tokens = frames.tokens[index]
        arrays |= {"points": tokens.points, "words": tokens.word_indices, "grid_size": tokens.grid_size}
        optional_arrays = {"likelihoods": tokens.likelihoods, "widths": tokens.widths}
        arrays |= {key: array for key, array in optional_arrays.items() if array is not None}
    if frames.segmentations is not None:
        arrays["segmentations"] = frames.segmentations[index]
    if frames.previews is not None:
        arrays["preview"] = frames.previews[index]
    write_archive(file := io.BytesIO(), arrays)
    return file.getvalue()


def list_frame_contents(frames: FrameData) -> list[str]:
    optional_contents = {"tokens": frames.tokens, "segmentations": frames.segmentations, "previews": frames.previews}
    return [name for name, values in optional_contents.items() if values is not None]


def decode_frames(
    open_frame: Callable[[int], Mapping[str, np.ndarray]], count: int, contents: Collection[str]
) -> FrameData:
    """`contents` is what `list_frame_contents` returned."""

    def make_list(key: str) -> LazyList[np.ndarray]:
        return LazyList(lambda index: open_frame(index)[key], count)

    def read_tokens(index: int) -> Tokens:
        arrays = open_frame(index)
        return Tokens(
            arrays["points"], arrays["words"], arrays["grid_size"], arrays.get("likelihoods"), arrays.get("widths")
        )

    return FrameData(
        make_list("labels"),
        make_list("probabilities"),
        LazyList(read_tokens, count) if "tokens" in contents else None,
        make_list("segmentations") if "segmentations" in contents else None,
        make_list("preview") if "previews" in contents else None,
    )


def write_metadata(
    project: Project, frame_contents: list[str], reference: InputReference | None, staging: Path, destination: Path
) -> None:
    """Write all but the frames, masks and exports into `staging`, whose files will be moved to `destination`."""
    description, model_arrays = encode_model(project.model)
    write_archive(staging / "model.npz", model_arrays)
    table = project.table
    table_arrays = {
        "frame": table.frame_indices,
        "label": table.regions.labels,
        "id": table.ids,
        "object": table.class_ids,
        "area": table.regions.areas,
        "centroid": table.regions.centroids,
        "box": table.regions.bounding_boxes,
        "confidence": table.scores,
        "edges": project.edges,
    }
    if project.edge_scores is not None:
        table_arrays["edge_score"] = project.edge_scores
    write_archive(staging / "instances.npz", table_arrays)
    edits = [
        {"type": edit_type, "frame": name, "runs": runs}
        for edit_type, paint in (("hint", project.hints), ("paint", project.corrections))
        for name, runs in paint.to_json().items()
    ]
    (staging / "edits.json").write_text(json.dumps(edits), encoding="utf-8")
    entries = {
        "method": project.model.settings.method,
        "model": description,
        "input": reference and _encode_reference(reference, destination),
        "frame_contents": frame_contents,
        "layout": _encode_layout(project.layout),
    }
    if project.confidences is not None:
        entries["confidence"] = dict(zip(project.layout.names, project.confidences.tolist(), strict=True))
    write_manifest(staging, entries)


def read_project(directory: Path, manifest: Manifest) -> Project:
    files, layout = ResultFiles(directory, manifest["files"]), _decode_layout(manifest["layout"])
    model = decode_model(manifest["method"], manifest["model"], files.open_archive("model.npz"))
    frames = decode_frames(
        lambda index: files.open_archive(get_frame_file_name(index)), len(layout), manifest["frame_contents"]
    )
    arrays = files.open_archive("instances.npz")
    regions = RegionTable(arrays["label"], arrays["area"], arrays["centroid"], arrays["box"])
    runs_by_type: dict[str, dict[str, Any]] = {"paint": {}, "hint": {}}
    for edit in files.read_json("edits.json"):
        runs_by_type[edit["type"]].setdefault(edit["frame"], []).extend(edit["runs"])
    confidence = manifest.get("confidence")
    return Project(
        model,
        layout,
        frames,
        InstanceTable(arrays["frame"], arrays["id"], arrays["object"], regions, arrays["confidence"]),
        arrays["edges"],
        confidences=None if confidence is None else np.array([confidence[name] for name in layout.names]),
        input=manifest["input"] and _decode_reference(manifest["input"], directory),
        corrections=Paint(runs_by_type["paint"]),
        hints=Paint(runs_by_type["hint"]),
        directory=directory,
        edge_scores=arrays.get("edge_score"),
    )


def _encode_reference(reference: InputReference, directory: Path) -> dict[str, Any] | None:
    path, directory = reference.path.resolve(), directory.resolve()
    if path.anchor != directory.anchor:
        return None  # no relative path leads to another Windows drive
    return {
        "path": Path(os.path.relpath(path, directory)).as_posix(),
        "file_names": reference.file_names,
        "fingerprint": reference.fingerprint,
        "axes": reference.axes,
        "channels": reference.channels and list(map(int, reference.channels)),
    }


def _decode_reference(stored: Mapping[str, Any], directory: Path) -> InputReference:
    names = [stored["path"], *stored["file_names"]]
    if any(PurePosixPath(name).anchor or PureWindowsPath(name).root for name in names):
        raise ValueError("the path of its input is not relative")
    path, channels = Path(os.path.normpath(directory.resolve() / stored["path"])), stored["channels"]
    return InputReference(
        path, tuple(stored["file_names"]), stored["fingerprint"], stored["axes"], channels and tuple(channels)
    )


def _encode_layout(layout: Layout) -> dict[str, Any]:
    return {
        "names": layout.names,
        "file_names": layout.file_names,
        "sizes": layout.sizes,
        "axes": layout.axes,
        "shape": layout.shape,
        "calibrations": [
            {entry.axis: {"step": entry.step, "unit": entry.unit, "origin": entry.origin} for entry in calibration.axes}
            for calibration in layout.calibrations
        ],
        "first": layout.first,
        "region": layout.region,
        "skipped": layout.skipped,
    }


def _decode_layout(stored: Mapping[str, Any]) -> Layout:
    calibrations = tuple(
        Calibration(tuple(AxisCalibration(axis, e["step"], e["unit"], e["origin"]) for axis, e in entries.items()))
        for entries in stored["calibrations"]
    )
    return decode_layout(stored, calibrations, tuple(stored["file_names"]))


def decode_layout(
    stored: Mapping[str, Any], calibrations: tuple[Calibration, ...], file_names: tuple[str, ...]
) -> Layout:
    """Decode the keys of "layout" that all format versions have."""
    if any(Path(f"{name}.png").name != f"{name}.png" for name in stored["names"]):
        raise ValueError("a frame name points outside the directory")
    return Layout(
        tuple(stored["names"]),
        tuple((height, width) for height, width in stored["sizes"]),
        stored["axes"],
        tuple(stored["shape"]),
        calibrations,
        file_names,
        stored["first"],
        stored["region"] and tuple(stored["region"]),
        tuple(stored["skipped"]),
    )
