"""Choosing the reader for an input."""

import glob
import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from napari_cooc.errors import CoocError
from napari_cooc.io import animation, images, ome_zarr, tiff
from napari_cooc.io.arrays import ArraySeries
from napari_cooc.io.layers import ChannelLayerSeries, is_layer, open_layer
from napari_cooc.io.normalization import fit_normalization
from napari_cooc.io.series import ImageSeries
from napari_cooc.io.stack import Stack

RESULT_IMAGE_DIRECTORIES = ("masks", "exports", "backup")


def read(
    source: Any,
    *,
    axes: str | None = None,
    channels: Sequence[int] | None = None,
    frames: Sequence[int] | None = None,
    region: Sequence[int] | None = None,
    skip_bad: bool = False,
) -> Stack:
    """Open frames lazily.

    Parameters
    ----------
    source
        A directory of images, a glob or a list of them, a video, an animation, a TIFF stack, an OME-Zarr, one
        image, a numpy, dask or zarr array, a napari layer, or a list of Image layers as channels.
    axes : str, optional
        A letter for each axis of an array or TIFF, such as "TCYX". C is channels and S is RGB(A) samples.
    channels : sequence of int, optional
        The channels to use, counted from 0. By default, all.
    frames : (start, stop), optional
        The part of the first axis to use.
    region : (top, left, bottom, right), optional
        The part of each frame to use. Results keep the frames' whole size.
    skip_bad : bool
        Read every image of a directory now, and leave out those that fail. `layout.skipped` lists them.
    """
    if isinstance(source, Stack):
        if axes is not None or channels is not None:
            raise CoocError("This stack's axes and channels are already set: pass them to the first read instead.")
        stack = source
    else:
        series = _open_series(source, axes, skip_bad)
        channels = None if channels is None else tuple(channels)
        stack = Stack(
            series, fit_normalization(series, channels), series.layout, range(len(series.layout)), axes, channels
        )
    return stack.crop(frames, region) if frames or region else stack


def _open_series(source: Any, axes: str | None, skip_bad: bool) -> ImageSeries:
    if isinstance(source, str | os.PathLike):
        return open_path(Path(source).expanduser(), axes, skip_bad)
    if isinstance(source, list | tuple) and source and all(isinstance(item, str | os.PathLike) for item in source):
        return images.ImageFileSeries([Path(item).expanduser() for item in source], "the list of files", axes, skip_bad)
    if isinstance(source, list | tuple) and source and all(map(is_layer, source)):
        return ChannelLayerSeries(source, axes)
    if is_layer(source):
        return open_layer(source, axes)
    if hasattr(source, "shape") and hasattr(source, "dtype"):
        return ArraySeries(source, axes)
    raise CoocError(f"Cannot read frames from a {type(source).__name__}: give a path, an array or an Image layer.")


def open_path(path: Path, axes: str | None, skip_bad: bool = False) -> ImageSeries:
    """Open a file, a directory or a glob pattern."""
    if ome_zarr.is_zarr(path):
        return ome_zarr.ZarrSeries(path, axes)
    if path.is_dir():
        return images.ImageFileSeries(images.list_images(path.iterdir(), str(path)), str(path), axes, skip_bad)
    if not path.is_file():
        return _open_pattern(path, axes, skip_bad)
    if tiff.is_tiff(path):
        return tiff.TiffSeries(path, axes)
    if path.suffix.lower() not in images.SUFFIXES:
        from napari_cooc.io.video import VideoSeries

        return VideoSeries(path)
    return animation.AnimationSeries(path) if animation.is_animated(path) else images.ImageFileSeries([path], str(path))


def is_video(series: ImageSeries) -> bool:
    """Return whether `series` was opened through FFmpeg."""
    path = series.path
    return path is not None and path.is_file() and path.suffix.lower() not in images.SUFFIXES and not tiff.is_tiff(path)


def _open_pattern(pattern: Path, axes: str | None, skip_bad: bool) -> ImageSeries:
    literal_parts = tuple(takewhile(lambda part: not set(part) & set("*?["), pattern.parts))
    if literal_parts == pattern.parts:
        raise CoocError(f"{pattern} does not exist: check the path.")
    matches = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 - Path.glob takes no absolute pattern
    paths = images.list_images((path for path in matches if not _is_result_output(path, pattern)), str(pattern))
    return images.ImageFileSeries(paths, str(pattern), axes, skip_bad, Path(*literal_parts))


def _is_result_output(path: Path, pattern: Path) -> bool:
    """Return whether `path` is among the images of a saved result, in a directory that `pattern` does not name."""
    directories = (parent for parent in path.parents if parent.name in RESULT_IMAGE_DIRECTORIES)
    return any(
        directory.name not in pattern.parts
        and all((directory.parent / name).is_file() for name in ("result.json", "model.npz"))
        for directory in directories
    )
