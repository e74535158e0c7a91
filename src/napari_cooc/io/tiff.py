"""TIFF files and their variants, read a plane at a time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_cooc.io.arrays import MAX_LIKELY_CHANNEL_COUNT, ArraySeries, check_width, guess_axes
from napari_cooc.io.calibration import Calibration, rename_calibrated_axes
from napari_cooc.io.paths import make_absolute
from napari_cooc.io.series import apply_orientation, translate_read_errors
from napari_cooc.io.tiff_dataset import TiffDataset, open_dataset
from napari_cooc.io.tiff_pages import ConcatenatedArray, Key
from napari_cooc.io.tiff_samples import SampleEncoding

SUFFIXES = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ptif", ".ptiff"}
SUFFIXES |= {".lsm", ".stk", ".svs", ".ndpi", ".qptiff", ".scn", ".bif", ".gel", ".pcoraw"}
MAGIC_NUMBERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_MISLABELED_CHANNEL_COUNT = 4  # a wider last axis is trusted if the metadata names every axis


def is_tiff(path: Path) -> bool:
    """Return whether the file at `path` is a TIFF, by its suffix or content, or the companion file of an OME-TIFF."""
    if path.suffix.lower() in (*SUFFIXES, ".ome"):
        return True
    with translate_read_errors(path), path.open("rb") as file:
        return file.read(4) in MAGIC_NUMBERS


class _TiffArray:
    """The pixels of a dataset. After unpickling, its pages are indexed again on the first read."""

    def __init__(self, dataset: TiffDataset, path: Path, axes: str | None) -> None:
        self.shape, self.dtype, self._path, self._axes = dataset.shape, dataset.dtype, path, axes
        self._pixels: ConcatenatedArray | None = dataset.pixels

    def __getitem__(self, key: Key) -> np.ndarray:
        if self._pixels is None:
            self._pixels = open_dataset(self._path, self._axes).pixels
        return self._pixels[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pixels": None}


class TiffSeries(ArraySeries):
    """Every plane of a TIFF, upright, with the axes and calibration of its metadata.

    Appended batches are concatenated, and other series of one shape are stacked along a position axis, P.
    """

    def __init__(self, path: Path, axes: str | None = None) -> None:
        self.path: Path = make_absolute(path)
        dataset = open_dataset(self.path, axes)
        array = _TiffArray(dataset, self.path, axes)
        super().__init__(array, _choose_axes(dataset, axes), str(path), infer_alpha=False)
        self.pixel_files = dataset.pixel_files
        self._metadata_file = dataset.metadata_file

        self._orientation = dataset.orientation
        self._encoding = encoding = self._select_encoding(dataset)
        self.channel_count = self.channel_count // encoding.sample_count * encoding.channel_count
        self.is_uint8 = self.is_uint8 and encoding.palette is None
        if encoding.is_color or encoding.sample_count > 1:
            self.is_rgb = self.channel_count == 3 and (encoding.is_color or self.is_uint8)

        is_transposed = self._orientation in (5, 6, 7, 8)
        sizes = tuple(size[::-1] for size in self.layout.sizes) if is_transposed else self.layout.sizes
        self.layout = replace(self.layout, sizes=sizes, calibrations=self._map_calibrations(dataset, is_transposed))

    def list_files(self) -> list[Path]:
        return sorted({*self.pixel_files, self._metadata_file})

    def read_pixels(self, index: int) -> np.ndarray:
        with translate_read_errors(self.path):
            samples = super().read_pixels(index)
            size = samples.shape[:2]
            channels = self._encoding.convert_samples(samples.reshape(*size, -1, self._encoding.sample_count))
        return apply_orientation(channels.reshape(*size, -1), self._orientation)

    def _select_encoding(self, dataset: TiffDataset) -> SampleEncoding:
        """Samples are converted only if their axis is read as S or C, and only S has alpha."""
        encoding, axis = dataset.encoding, dataset.sample_axis
        if axis is None:
            return encoding
        if dataset.shape[axis] != encoding.sample_count or self.axes[axis] not in "SC":
            return SampleEncoding()
        return encoding if self.axes[axis] == "S" else replace(encoding, alpha_index=None)

    def _map_calibrations(self, dataset: TiffDataset, is_transposed: bool) -> tuple[Calibration, ...]:
        """Return one calibration, or one for each frame if the positions differ."""
        axes = self.axes.translate(str.maketrans("YX", "XY")) if is_transposed else self.axes
        # A single plane, or an unnamed sequence, keeps its time step.
        implicit_axes = "T" if "T" not in axes and self.layout.time_axis is not None else ""
        calibrations = [
            rename_calibrated_axes(calibration, implicit_axes + dataset.axes, implicit_axes + axes)
            for calibration in dataset.calibrations
        ]
        if len(set(calibrations)) == 1:
            return (calibrations[0],)
        if self.axes[0] != self.layout.axes[0]:
            return (Calibration(),)
        frames_per_series = len(self.layout) // len(calibrations)
        return tuple(calibration for calibration in calibrations for _ in range(frames_per_series))


def _choose_axes(dataset: TiffDataset, requested_axes: str | None) -> str:
    """Return a letter for each axis of `dataset`. `requested_axes` may omit the axis that counts series."""
    if requested_axes:
        requested_axes = requested_axes.upper()
        if dataset.is_stacked and len(requested_axes) == len(dataset.axes) - 1:
            return next(letter for letter in dataset.axes[0] + "PNO" if letter not in requested_axes) + requested_axes
        return requested_axes
    axes, unnamed_count = dataset.axes, dataset.axes.count("Q")
    free_letters = [letter for letter in ("TZ" if unnamed_count > 1 else "TI") if letter not in axes]
    if unnamed_count > len(free_letters) or (unnamed_count > 1 and "S" not in axes):
        return guess_axes(dataset.shape)
    if axes.endswith("X"):
        is_named = not set(axes) & set("QI")
        check_width(dataset.shape, MAX_MISLABELED_CHANNEL_COUNT if is_named else MAX_LIKELY_CHANNEL_COUNT)
    for letter in free_letters:
        axes = axes.replace("Q", letter, 1)
    return axes
