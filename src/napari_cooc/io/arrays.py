"""Arrays as frames: numpy, dask, zarr and anything else that slices like them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed

from napari_cooc.errors import CoocError
from napari_cooc.io.calibration import Calibration
from napari_cooc.io.layout import Layout
from napari_cooc.io.series import composite_over_white

MAX_LIKELY_CHANNEL_COUNT = 16


def guess_axes(shape: tuple[int, ...]) -> str:
    """Return the axis letters for an array of `shape`, or raise `CoocError` if several readings are likely."""
    has_samples = len(shape) > 2 and shape[-1] in (1, 3, 4)
    plane_axes = "YXS" if has_samples else "YX"
    leading_shape = shape[: -len(plane_axes)]
    if not has_samples:
        check_width(shape)
    if len(shape) < 2 or len(leading_shape) > 2:
        raise CoocError(f"Cannot tell the axes of shape {shape}: name them, as in --axes TZCYX (axes= in Python).")
    if not has_samples and (leading_shape == (3,) or (len(leading_shape) == 2 and 2 <= leading_shape[1] <= 4)):
        with_channels, with_frames = ("CYX", "TYX") if len(leading_shape) == 1 else ("TCYX", "TZYX")
        raise CoocError(
            f"The {leading_shape[-1]} in shape {shape} could count channels or frames: "
            f"pass --axes {with_channels} or --axes {with_frames} (axes= in Python)."
        )
    return "TZ"[: len(leading_shape)] + plane_axes


def has_trailing_channels(shape: tuple[int, ...], max_channel_count: int = MAX_LIKELY_CHANNEL_COUNT) -> bool:
    """Return whether the last axis of `shape` is so short that it is more likely channels than columns."""
    if len(shape) < 3:
        return False
    return shape[-1] == 2 or (shape[-1] <= max_channel_count and 4 * shape[-1] <= min(shape[-3:-1]))


def check_width(shape: tuple[int, ...], max_channel_count: int = MAX_LIKELY_CHANNEL_COUNT) -> None:
    """Raise `CoocError` if the last axis of `shape` is more likely channels than columns."""
    if has_trailing_channels(shape, max_channel_count):
        leading_count = len(shape) - 3
        axes = ("T" if leading_count == 1 else "PQRTZ"[5 - leading_count :]) + "YXC"
        raise CoocError(
            f"The {shape[-1]} in shape {shape} could count channels or columns: "
            f"name the axes, as in --axes {axes} (axes= in Python)."
        )


class ArraySeries:
    """In `axes`, Y and X are the plane, C is channels, S is samples, and any other letter is a leading axis.

    Of 2 or 4 samples the last is alpha, unless `infer_alpha` is false.
    """

    path: Path | None = None

    def __init__(
        self,
        array: Any,
        axes: str | None = None,
        label: str = "The array",
        calibration: Calibration | None = None,
        *,
        infer_alpha: bool = True,
    ) -> None:
        self.array, self.label = array, label
        shape, dtype = tuple(array.shape), np.dtype(array.dtype)
        if dtype.kind not in "buif" or 0 in shape:
            raise CoocError(f"{label} has type {dtype} and shape {shape}: give real numbers, with no empty axis.")
        self.axes = axes = (axes or guess_axes(shape)).upper()
        if len(axes) != len(shape) or len(set(axes)) != len(axes) or not {"Y", "X"} <= set(axes):
            raise CoocError(f"Axes {axes} do not fit shape {shape}: give each axis its own letter, Y and X included.")
        lengths = dict(zip(axes, shape, strict=True))
        self._leading_axes = "".join(axis for axis in axes if axis not in "YXCS")
        leading_shape = tuple(lengths[axis] for axis in self._leading_axes)
        size = lengths["Y"], lengths["X"]
        self.layout = Layout.from_shape(self._leading_axes or "T", leading_shape or (1,), size, calibration)
        self.has_alpha = infer_alpha and lengths.get("S") in (2, 4) and "C" not in axes
        self.channel_count = lengths.get("C", 1) * lengths.get("S", 1) - self.has_alpha
        self.is_uint8 = dtype == np.uint8
        self.is_rgb = self.channel_count == 3 and ("S" in axes or axes[-1] == "C" or self.is_uint8)

    def list_files(self) -> Sequence[Path]:
        """Return the chunk and metadata files of a zarr array in a local directory, and otherwise none."""
        root = getattr(getattr(self.array, "store", None), "root", None)
        if not isinstance(root, Path):
            return ()
        return sorted(path.absolute() for path in (root / self.array.path).rglob("*") if path.is_file())

    def read_pixels(self, index: int) -> np.ndarray:
        coordinates = dict(zip(self._leading_axes, np.unravel_index(index, self.layout.shape), strict=False))
        key = tuple(int(coordinates[axis]) if axis in coordinates else slice(None) for axis in self.axes)
        frame_axes = "".join(axis for axis in self.axes if axis not in coordinates)
        return _arrange_as_frame(np.asarray(self.array[key]), frame_axes, self.has_alpha)

    def make_pixel_tasks(self) -> list[Delayed] | None:
        """Return a dask array's frames as tasks of its graph, so that a chunk is computed once for all its frames."""
        if not is_dask_collection(self.array):
            return None
        chunks = tuple(1 if axis in self._leading_axes else -1 for axis in self.axes)
        blocks = self.array.rechunk(chunks).to_delayed().ravel()
        return [delayed(_arrange_as_frame)(block, self.axes, self.has_alpha) for block in blocks]


def _arrange_as_frame(pixels: np.ndarray, axes: str, has_alpha: bool) -> np.ndarray:
    pixels = np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return composite_over_white(pixels) if has_alpha else pixels
