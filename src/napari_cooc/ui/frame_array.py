"""Lazy frames as a layer's data, on the axes of the layer that they came from."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from napari_cooc.io.layout import Layout

type FrameReader = Callable[[int], np.ndarray | None]
type FrameWriter = Callable[[int, np.ndarray], None]
type _Part = tuple[int | None, tuple[Any, ...], Any]
"""A frame's index or None, the key within its plane, and the key within the selection."""


class FrameArray:
    """A read-only array that reads a frame when it is sliced.

    It is 0 outside the layout's frames, and constant along any axis that they lack, such as channels.
    """

    def __init__(
        self, layout: Layout, axes: str, shape: tuple[int, ...], dtype: DTypeLike, read_frame: FrameReader
    ) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, np.dtype(dtype), len(shape), math.prod(shape)
        self._layout, self._axes, self._read_frame = layout, axes, read_frame
        self._plane_axes = [index for index, axis in enumerate(axes) if axis in "YXS"]
        self._get_plane = lru_cache(maxsize=2)(self._read_padded_plane)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getitem__(self, key: Any) -> Any:
        values, parts = self._split_key(key)
        for frame_index, plane_key, selection_key in parts:
            values[selection_key] = self._get_plane(frame_index)[plane_key]
        return values[()]

    @property
    def constant_axes(self) -> list[int]:
        return [index for index, axis in enumerate(self._axes) if axis not in f"{self._layout.axes}YXS"]

    def clear_cache(self) -> None:
        self._get_plane.cache_clear()

    def _split_key(self, key: Any) -> tuple[np.ndarray, Iterator[_Part]]:
        """Return zeros in the shape that `key` selects, and a part for each frame in that selection."""
        key = tuple(key) if isinstance(key, tuple) else (key,)
        ellipsis_index = next((index for index, item in enumerate(key) if item is Ellipsis), len(key))
        key = (*key[:ellipsis_index], ..., *key[ellipsis_index + 1 :])
        # Broadcast views need no memory, and give each selected value's coordinates by numpy's own rules.
        frame_indices = np.broadcast_to(self._map_frame_indices(), self.shape)[key]
        values = np.zeros(np.shape(frame_indices), self.dtype)
        if not all(isinstance(item, int | np.integer | slice) or item is Ellipsis for item in key):
            grids = np.ogrid[tuple(map(slice, self.shape))]
            points = [np.broadcast_to(grids[axis], self.shape)[key] for axis in self._plane_axes]
            masks = ((index, frame_indices == index) for index in np.unique(frame_indices))
            return values, ((_get_valid_index(index), tuple(p[mask] for p in points), mask) for index, mask in masks)

        key = (*key[:ellipsis_index], *[slice(None)] * (self.ndim - len(key) + 1), *key[ellipsis_index + 1 :])
        plane_key = tuple(key[axis] for axis in self._plane_axes)
        is_plane_axis = [axis in self._plane_axes for axis, item in enumerate(key) if isinstance(item, slice)]
        counts = [1 if is_plane else length for is_plane, length in zip(is_plane_axis, values.shape, strict=True)]

        def make_part(position: tuple[int, ...]) -> _Part:
            pairs = zip(is_plane_axis, position, strict=True)
            selection_key = tuple(slice(None) if is_plane else coordinate for is_plane, coordinate in pairs)
            return _get_valid_index(frame_indices[position]), plane_key, selection_key

        return values, map(make_part, np.ndindex(*counts) if values.size else ())

    def _map_frame_indices(self) -> np.ndarray:
        """Return the frame index, or -1, at each position of the leading axes, shaped to broadcast over the array."""
        layout = self._layout
        lengths = [1 if axis in self._plane_axes else length for axis, length in enumerate(self.shape)]
        coordinates = dict(zip(self._axes, np.indices(lengths), strict=True))
        first, *others = (coordinates.get(axis, np.zeros(lengths, int)) for axis in layout.axes)
        is_inside = (first >= layout.first) & (first < layout.first + layout.shape[0])
        return np.where(is_inside, np.ravel_multi_index((first - layout.first, *others), layout.shape, "clip"), -1)

    def _read_padded_plane(self, frame_index: int | None) -> np.ndarray:
        plane = np.zeros([self.shape[axis] for axis in self._plane_axes], self.dtype)
        if frame_index is not None and (frame := self._read_frame(frame_index)) is not None:
            self._view_as_yx(plane)[: frame.shape[0], : frame.shape[1]] = frame
        return plane

    def _view_as_yx(self, plane: np.ndarray) -> np.ndarray:
        return plane.swapaxes(0, 1) if self._axes.index("X") < self._axes.index("Y") else plane


class EditableFrameArray(FrameArray, np.lib.mixins.NDArrayOperatorsMixin):
    """Passes each edited frame to `write_frame`. Operators give dask arrays, and copies are compressed in memory."""

    def __init__(
        self,
        layout: Layout,
        axes: str,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        read_frame: FrameReader,
        write_frame: FrameWriter,
    ) -> None:
        super().__init__(layout, axes, shape, dtype, read_frame)
        self._write_frame = write_frame

    def __setitem__(self, key: Any, new_values: Any) -> None:
        values, parts = self._split_key(key)
        values[...] = new_values
        for frame_index, plane_key, selection_key in parts:
            if frame_index is not None:
                plane, (height, width) = self._get_plane(frame_index), self._layout.sizes[frame_index]
                plane[plane_key] = values[selection_key]
                frame = self._view_as_yx(plane)
                frame[height:], frame[:, width:] = 0, 0
                self._write_frame(frame_index, frame[:height, :width].copy())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        arrays = (item.convert_to_dask() if isinstance(item, EditableFrameArray) else item for item in inputs)
        values = getattr(ufunc, method)(*arrays, **options)
        if out is None:
            return values
        (target,) = out
        target[...] = values
        return target

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def copy(self) -> Any:
        return self.astype(self.dtype)

    def astype(self, dtype: DTypeLike) -> Any:
        import zarr

        source = self.convert_to_dask().astype(dtype)
        copy = zarr.zeros(self.shape, chunks=source.chunksize, dtype=source.dtype)
        source.store(copy, lock=False)
        return copy

    def min(self, **options: Any) -> Any:
        return self.convert_to_dask().min(**options).compute()

    def max(self, **options: Any) -> Any:
        return self.convert_to_dask().max(**options).compute()

    def convert_to_dask(self) -> Any:
        import dask.array as da

        chunks = [-1 if axis in self._plane_axes else 1 for axis in range(self.ndim)]
        reader = FrameArray(self._layout, self._axes, self.shape, self.dtype, self._read_frame)
        return da.from_array(reader, chunks, name=False, meta=np.empty((0,) * self.ndim, self.dtype))


def _get_valid_index(frame_index: Any) -> int | None:
    return int(frame_index) if frame_index >= 0 else None
