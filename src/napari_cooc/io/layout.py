"""The names, sizes and arrangement of a stack's frames, which its results share."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from napari_cooc.core.geometry import rescale_points, resize_image, resize_labels
from napari_cooc.core.lazy import LazyList
from napari_cooc.errors import CoocError
from napari_cooc.io.calibration import Calibration

type Size = tuple[int, int]
"""(height, width) in pixels."""

DEPTH_AND_POSITION_AXES = "ZPRM"  # tifffile has R for positions, and M for tiles
MAX_FRAME_PIXELS = 450_000_000
MAX_FRAME_COUNT = 2_000_000
MAX_CONCURRENT_PIXELS = 70_000_000  # over the frames that all workers hold, which bounds memory


@dataclass(frozen=True)
class Layout:
    """Frames are indexed in C order over the leading axes, whose letters are `axes` and whose lengths are `shape`."""

    names: tuple[str, ...]
    sizes: tuple[Size, ...]
    axes: str
    shape: tuple[int, ...]
    calibrations: tuple[Calibration, ...] = (Calibration(),)
    """One for all frames, or one for each frame if they differ."""
    file_names: tuple[str, ...] = ()
    """If each frame is a file, its POSIX path relative to the input directory."""
    first: int = 0
    """The index along the input's first axis at which these frames start."""
    region: tuple[int, ...] | None = None
    """The top, left, bottom and right of the part of each frame that is processed."""
    skipped: tuple[str, ...] = ()
    """The names of files that could not be read."""

    def __post_init__(self) -> None:
        for name, (height, width) in zip(self.names, self.sizes, strict=True):
            if height * width > MAX_FRAME_PIXELS:
                raise CoocError(
                    f"Frame {name} is {width}×{height}, over {MAX_FRAME_PIXELS:,} pixels: crop or shrink it."
                )
            top, left, bottom, right = self.region or (0, 0, height, width)
            if not (0 <= top < min(bottom, height) and 0 <= left < min(right, width)):
                raise CoocError(f"The region {self.region} misses frame {name}: give top, left, bottom, right in it.")
        if len(set(self.calibrations)) == 1:
            object.__setattr__(self, "calibrations", self.calibrations[:1])

    @classmethod
    def from_shape(cls, axes: str, shape: tuple[int, ...], size: Size, calibration: Calibration | None = None) -> Self:
        """Return the layout of frames of one `size`, named by their zero-padded index."""
        if (count := math.prod(shape)) > MAX_FRAME_COUNT:
            raise CoocError(
                f"There are {count:,} frames, over {MAX_FRAME_COUNT:,}: check the axes, or split the stack."
            )
        digit_count = max(5, len(str(count - 1)))
        names = tuple(f"{index:0{digit_count}d}" for index in range(count))
        return cls(names, (size,) * count, axes, shape, (calibration or Calibration(),))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def has_uniform_size(self) -> bool:
        return len(set(self.sizes)) == 1

    @cached_property
    def max_size(self) -> Size:
        heights, widths = zip(*self.sizes, strict=True)
        return max(heights), max(widths)

    @property
    def max_concurrent_frames(self) -> int:
        return max(1, MAX_CONCURRENT_PIXELS // max(height * width for height, width in self.sizes))

    @property
    def time_axis(self) -> int | None:
        """The index in `axes` of the axis along which instances may be tracked: T, or a single unknown axis."""
        if "T" in self.axes:
            return self.axes.index("T")
        return 0 if len(self.axes) == 1 and self.axes not in DEPTH_AND_POSITION_AXES else None

    @property
    def depth_axis(self) -> int | None:
        """The index in `axes` of Z, if there are several planes along it."""
        return self.axes.index("Z") if "Z" in self.axes and self.shape[self.axes.index("Z")] > 1 else None

    @property
    def sequence_length(self) -> int:
        """The number of consecutive frames that are consecutive in time, which is 1 unless time varies fastest."""
        axis = self.time_axis
        return self.shape[axis] if axis is not None and math.prod(self.shape[axis + 1 :]) == 1 else 1

    @property
    def calibration(self) -> Calibration:
        """The calibration that all frames share, which is empty if they differ."""
        return self.calibrations[0] if len(self.calibrations) == 1 else Calibration()

    @property
    def region_origin(self) -> tuple[int, ...]:
        return (self.region or (0, 0))[:2]

    @property
    def plane_spacing(self) -> float:
        """The distance between planes, in pixels. It is 1 unless Z and X are calibrated."""
        z, x = self.calibration["Z"], self.calibration["X"]
        return z.step / x.step if z.unit == x.unit else 1.0

    def group_frames(self, links_time: bool) -> np.ndarray:
        """Return the frame indices with the shape (independent group, time, depth)."""
        linked_axes = self.time_axis if links_time else None, self.depth_axis
        present_axes = [axis for axis in linked_axes if axis is not None]
        indices = np.moveaxis(np.arange(len(self)).reshape(self.shape), present_axes, range(-len(present_axes), 0))
        return indices.reshape(-1, *(1 if axis is None else self.shape[axis] for axis in linked_axes))

    def get_calibration(self, index: int) -> Calibration:
        return self.calibrations[index if len(self.calibrations) > 1 else 0]

    def select_frames(self, indices: Sequence[int]) -> Self:
        """Return the layout of the frames at `indices`, along one T axis."""
        return replace(
            self,
            names=tuple(self.names[index] for index in indices),
            sizes=tuple(self.sizes[index] for index in indices),
            axes="T",
            shape=(len(indices),),
            calibrations=tuple(map(self.get_calibration, indices)),
            file_names=self.file_names and tuple(self.file_names[index] for index in indices),
        )

    def get_coordinates(self, frame_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the indices of frames along each of the input's leading axes."""
        first_axis, *other_axes = np.unravel_index(frame_indices, self.shape)
        return first_axis + self.first, *other_axes

    def get_window(self, index: int) -> tuple[slice, slice]:
        """Return the part of frame `index` that is processed."""
        height, width = self.sizes[index]
        top, left, bottom, right = self.region or (0, 0, height, width)
        return slice(top, min(bottom, height)), slice(left, min(right, width))

    def get_window_size(self, index: int) -> Size:
        rows, columns = self.get_window(index)
        return rows.stop - rows.start, columns.stop - columns.start

    def upsample_to_frame(self, plane: np.ndarray, index: int, is_labels: bool = False) -> np.ndarray:
        """Resize an (h, w, ...) `plane` over the window of frame `index`, and pad it with 0 to the frame's size."""
        if plane.shape[:2] != (size := self.get_window_size(index)):
            plane = resize_labels(plane, size) if is_labels else resize_image(plane, size)
        if self.region is None:
            return plane
        padded = np.zeros((*self.sizes[index], *plane.shape[2:]), plane.dtype)
        padded[self.get_window(index)] = plane
        return padded

    def map_points_to_frame(self, points: np.ndarray, size: Sequence[int], index: int) -> np.ndarray:
        """Convert (N, 2) `points` on a grid of `size` over the window of frame `index` to the frame's pixels."""
        return rescale_points(points, size, self.get_window_size(index)) + self.region_origin

    def make_lazy_array(
        self, read_frame: Callable[[int], np.ndarray], dtype: DTypeLike, plane_shape: tuple[int, ...] = ()
    ) -> Any:
        """Return a dask array of shape (*shape, *plane_shape, H, W), or a lazy list if the frames' sizes differ."""
        import dask.array as da

        if not self.has_uniform_size:
            return LazyList(read_frame, len(self))
        leading_shape, frame_shape = self.shape, (*plane_shape, *self.sizes[0])

        def read_block(block_id: tuple[int, ...]) -> np.ndarray:
            frame = read_frame(int(np.ravel_multi_index(block_id[: len(leading_shape)], leading_shape)))
            return frame.astype(dtype, copy=False)[(np.newaxis,) * len(leading_shape)]

        chunks = (*((1,) * length for length in leading_shape), *((length,) for length in frame_shape))
        meta = np.empty((0,) * len(chunks), dtype)
        return da.map_blocks(read_block, chunks=chunks, meta=meta, name=f"frames-{uuid.uuid4().hex}")
