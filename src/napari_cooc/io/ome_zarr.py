"""OME-Zarr images, and plain zarr arrays, in a local directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from napari_cooc.errors import CoocError
from napari_cooc.io.arrays import ArraySeries
from napari_cooc.io.calibration import Calibration, rename_calibrated_axes
from napari_cooc.io.ome_zarr_metadata import Metadata, assign_axis_letters, parse_level
from napari_cooc.io.paths import make_absolute
from napari_cooc.io.series import translate_read_errors

MAX_LEVEL_PATH_DEPTH = 3  # directories between an image and the array of one of its levels


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


class ZarrSeries(ArraySeries):
    """The finest level of an image, or one array, with the axes and calibration of its metadata.

    A plate, well or bioformats2raw collection is read if it has one image.
    """

    def __init__(self, path: Path, axes: str | None = None) -> None:
        self.path: Path = make_absolute(path)
        with translate_read_errors(path):
            array, stored_axes, calibration = _open_array(self.path)
        axes = axes.upper() if axes else stored_axes
        calibration = rename_calibrated_axes(calibration, stored_axes, axes)
        super().__init__(array, axes, str(path), calibration)

    def read_pixels(self, index: int) -> np.ndarray:
        with translate_read_errors(self.path):
            return super().read_pixels(index)


def _open_node(path: Path) -> Any:
    import zarr

    return zarr.open(path, mode="r")


def _is_array(node: Any) -> bool:
    return hasattr(node, "shape")


def _read_metadata(path: Path) -> Metadata:
    """Return the OME attributes of a group, which are under the key `ome` since version 0.5."""
    attributes = dict(_open_node(path).attrs) if is_zarr(path) else {}
    return attributes | attributes.get("ome", {})


def _open_array(path: Path) -> tuple[Any, str, Calibration]:
    """Return the array that `path` stands for, its axis letters if the metadata has any, and its calibration."""
    if _is_array(node := _open_node(path)):
        return node, *_describe_array(node, path)
    metadata = _read_metadata(path)
    if not metadata.get("multiscales"):
        return _open_array(_find_only_member(path, metadata))
    multiscale = metadata["multiscales"][0]
    dataset = multiscale["datasets"][0]
    if not is_zarr(level_path := path / str(dataset["path"]).strip("/")):
        raise CoocError(f"The finest level {level_path} is missing: copy the whole image again, or give another level.")
    array = _open_node(level_path)
    return array, *parse_level(multiscale, dataset, array.ndim)


def _describe_array(array: Any, path: Path) -> tuple[str, Calibration]:
    """Use the metadata of the image that `array` is a level of, or else the array's own dimension names."""
    for directory in path.parents[:MAX_LEVEL_PATH_DEPTH]:
        for multiscale in _read_metadata(directory).get("multiscales") or ():
            for dataset in multiscale.get("datasets", ()):
                if directory / str(dataset.get("path")).strip("/") == path:
                    return parse_level(multiscale, dataset, array.ndim)
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    names = [str(name).lower() for name in names]
    if {"y", "x"} <= set(names) <= {"t", "time", "c", "channel", "z", "y", "x"}:
        return assign_axis_letters([{"name": name} for name in names]), Calibration()
    return "", Calibration()


def _find_only_member(path: Path, metadata: Metadata) -> Path:
    """Return the single member of a collection, or raise `CoocError` with the path of one of its images."""
    members = _list_members(path, metadata)
    if len(members) == 1 and is_zarr(members[0]) and {"plate", "well", "bioformats2raw.layout"} & set(metadata):
        return members[0]
    if (example := next(_iterate_images(path), None)) is None:
        raise CoocError(f"{path} is a zarr group with no image or array: check the path, or copy it again.")
    if "plate" in metadata:
        problem = "is a plate: give the path of one well and field"
    elif "well" in metadata:
        problem = f"is a well with {len(members)} fields: give the path of one field"
    elif "bioformats2raw.layout" in metadata:
        problem = f"has {len(members)} series: give the path of one series"
    else:
        problem = "is a zarr group: give the path of one image or array in it"
    raise CoocError(f"{path} {problem}, such as {example}")


def _list_members(path: Path, metadata: Metadata) -> list[Path]:
    """Return the wells of a plate, the fields of a well, the series of a collection, or the children of a group."""
    entries = metadata.get("plate", {}).get("wells") or metadata.get("well", {}).get("images") or ()
    if members := [path / str(entry["path"]).strip("/") for entry in entries]:
        return members
    children = natsorted(child for child in path.iterdir() if child.is_dir() and is_zarr(child))
    if "bioformats2raw.layout" in metadata:
        series_names = _read_metadata(path / "OME").get("series", ())
        return [path / name for name in series_names] or [child for child in children if child.name.isdigit()]
    return children


def _iterate_images(path: Path) -> Iterator[Path]:
    """Yield the paths of the images and arrays that exist at or under `path`."""
    if not is_zarr(path):
        return
    metadata = _read_metadata(path)
    if metadata.get("multiscales") or _is_array(_open_node(path)):
        yield path
    else:
        for member in _list_members(path, metadata):
            yield from _iterate_images(member)
