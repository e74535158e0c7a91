"""A Labels layer whose edits reach a result, and whose data behaves as that of any other Labels layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels
from numpy.typing import DTypeLike

from napari_cooc.ui.canvas import Canvas
from napari_cooc.ui.frame_array import EditableFrameArray, FrameReader, FrameWriter

MAX_IN_MEMORY_PIXELS = 2**28  # napari's "new label" button needs numpy data. Larger stacks stay lazy.


class ObservedArray(np.ndarray):
    """Calls `on_write` with the key of each assignment to it or to a slice of it. Copies are independent."""

    on_write: Callable[[Any], None] | None = None

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if (on_write := self.on_write) and isinstance(item, ObservedArray) and np.may_share_memory(item, self):
            item.on_write = lambda _: on_write(key)
        return item

    def __setitem__(self, key: Any, values: Any) -> None:
        super().__setitem__(key, values)
        if self.on_write:
            self.on_write(key)


class EditableLabels:
    def __init__(
        self, canvas: Canvas, read_frame: FrameReader, write_frame: FrameWriter, dtype: DTypeLike, **style: Any
    ) -> None:
        self._canvas, self._read_frame, self._write_frame = canvas, read_frame, write_frame
        self._data = self._make_data(dtype)
        self.layer = canvas.add_layer(Labels, self._data, **style)
        self.layer.events.data.connect(self._adopt_replaced_data)

    def rebind(self, read_frame: FrameReader, write_frame: FrameWriter, dtype: DTypeLike) -> None:
        self._read_frame, self._write_frame = read_frame, write_frame
        self._data = self._make_data(dtype)
        with self.layer.events.data.blocker(self._adopt_replaced_data):
            self.layer.data = self._data
        mode, self.layer.editable = self.layer.mode, False  # clears the undo history, which holds the old labels
        self.layer.editable, self.layer.mode = True, mode

    def _make_frames(self, dtype: DTypeLike) -> EditableFrameArray:
        canvas = self._canvas
        return EditableFrameArray(canvas.layout, canvas.axes, canvas.shape, dtype, self._read_frame, self._write_frame)

    def _make_data(self, dtype: DTypeLike) -> Any:
        frames = self._make_frames(dtype)
        distinct_key = tuple(slice(1 if axis in frames.constant_axes else None) for axis in range(frames.ndim))
        if frames.size // np.prod([frames.shape[axis] for axis in frames.constant_axes]) > MAX_IN_MEMORY_PIXELS:
            return frames
        # A stride of 0 makes paint on one channel show on all.
        distinct_values = frames[distinct_key]
        strides = [0 if axis in frames.constant_axes else stride for axis, stride in enumerate(distinct_values.strides)]
        values = np.lib.stride_tricks.as_strided(distinct_values, frames.shape, strides)

        def write_through(key: Any) -> None:
            frames[key] = values[key]
            values[key] = frames[key]  # erases what was painted outside the frames

        data = values.view(ObservedArray)
        data.on_write = write_through
        return data

    def _adopt_replaced_data(self) -> None:
        """Record assigned data, as after a dtype conversion or `layer.data *= mask`, and keep observing it."""
        data = self.layer.data
        if data.shape != self._data.shape:
            return
        frames = self._make_frames(data.dtype)
        for key in self._canvas.iterate_frame_keys():
            frames[key] = np.asarray(data[key])
        self.rebind(self._read_frame, self._write_frame, data.dtype)
