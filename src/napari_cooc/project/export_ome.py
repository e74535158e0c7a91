"""Masks as OME-TIFF and OME-Zarr, with the input's calibration."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from napari_cooc.io.calibration import AxisCalibration, Calibration
from napari_cooc.io.layout import Layout
from napari_cooc.project.project import Project

MAX_CHUNK_SIDE = 2048


class _Arrangement(NamedTuple):
    """The frames on OME's leading axes, which are only T and Z, in that order."""

    frame_indices: np.ndarray
    axes: list[AxisCalibration]


def write_ome_tiff(project: Project, directory: Path) -> None:
    """Frames that differ in size or pixel size become single files in tiff/."""
    layout, dtype = project.layout, project.mask_dtype
    if layout.has_uniform_size and len(layout.calibrations) == 1:
        frame_indices, leading_axes = _arrange_frames(layout)
        masks = (project.mask(index).astype(dtype) for index in frame_indices.flat)
        shape = (*frame_indices.shape, *layout.sizes[0])
        _write_tiff(directory / "masks.ome.tif", masks, shape, dtype, leading_axes, layout.calibration)
        return
    (directory / "tiff").mkdir()
    for index, name in enumerate(layout.names):
        path, mask = directory / "tiff" / f"{name}.tif", project.mask(index).astype(dtype)
        _write_tiff(path, mask, mask.shape, dtype, [], layout.get_calibration(index))


def write_ome_zarr(project: Project, directory: Path) -> None:
    """Write version 0.4, which the most programs read. Smaller frames lie in the top left corner."""
    import zarr

    layout, (frame_indices, leading_axes) = project.layout, _arrange_frames(project.layout)
    group = zarr.open_group(directory / "masks.ome.zarr", mode="w-", zarr_format=2)
    array = group.create_array(
        "0",
        shape=(*frame_indices.shape, *layout.max_size),
        chunks=(*[1] * frame_indices.ndim, *(min(length, MAX_CHUNK_SIDE) for length in layout.max_size)),
        dtype=project.mask_dtype,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for coordinates, index in np.ndenumerate(frame_indices):
        array[(*coordinates, *map(slice, layout.sizes[index]))] = project.mask(index)

    axes = [*leading_axes, layout.calibration["Y"], layout.calibration["X"]]
    transformations = [{"type": "scale", "scale": [entry.step for entry in axes]}]
    if any(entry.origin for entry in axes):
        transformations.append({"type": "translation", "translation": [entry.origin for entry in axes]})
    datasets = [{"path": "0", "coordinateTransformations": transformations}]
    multiscales: Any = [
        {"version": "0.4", "name": "masks", "axes": list(map(describe_axis, axes)), "datasets": datasets}
    ]
    group.attrs.update({"multiscales": multiscales, "image-label": {"version": "0.4"}})


def _arrange_frames(layout: Layout) -> _Arrangement:
    """Axes other than Z, such as stage positions, are flattened into T, which then has no calibration."""
    frame_indices = np.arange(len(layout)).reshape(layout.shape)
    axes = [layout.calibration[axis] for axis in layout.axes]
    axes[0] = replace(axes[0], origin=axes[0].origin + layout.first * axes[0].step)
    depth_axes = [entry for entry in axes if entry.axis == "Z"]
    other_axes = [entry for entry in axes if entry.axis != "Z"]
    if depth_axes:
        frame_indices = np.moveaxis(frame_indices, layout.axes.index("Z"), -1)
    if not other_axes:
        return _Arrangement(frame_indices, depth_axes)
    time_axis = other_axes[0] if [entry.axis for entry in other_axes] == ["T"] else AxisCalibration("T")
    return _Arrangement(frame_indices.reshape(-1, *frame_indices.shape[len(other_axes) :]), [time_axis, *depth_axes])


def describe_axis(entry: AxisCalibration) -> dict[str, str]:
    description = {"name": entry.axis.lower(), "type": "time" if entry.axis == "T" else "space"}
    return description | {"unit": entry.unit} if entry.ome_symbol else description


def _write_tiff(
    path: Path,
    masks: Any,
    shape: tuple[int, ...],
    dtype: np.dtype,
    leading_axes: list[AxisCalibration],
    calibration: Calibration,
) -> None:
    axes = [*leading_axes, calibration["Y"], calibration["X"]]
    metadata: dict[str, Any] = {"axes": "".join(entry.axis for entry in axes)}
    for entry in axes:
        if entry.ome_symbol:
            key = "TimeIncrement" if entry.axis == "T" else f"PhysicalSize{entry.axis}"
            metadata |= {key: entry.step, f"{key}Unit": entry.ome_symbol}
    options: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib", "ome": True, "metadata": metadata}
    tifffile.imwrite(path, masks, shape=shape, dtype=dtype, **options)
