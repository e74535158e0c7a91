"""The frames of an input that a run uses: a range, a region and some channels of an image series."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched
from typing import Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from dask.tokenize import tokenize

from napari_cooc.core.types import Frame
from napari_cooc.errors import CoocError
from napari_cooc.io.arrays import ArraySeries
from napari_cooc.io.fingerprint import describe_file_versions
from napari_cooc.io.layout import Layout
from napari_cooc.io.normalization import Normalization
from napari_cooc.io.series import ImageSeries

HASH_BATCH_SIZE = 64


def _make_unique_key() -> str:
    return uuid.uuid4().hex


def _is_uniform(frame: Frame) -> bool:
    """A subsample settles it for most frames, without converting all their pixels."""
    return all((part.rgb == part.rgb[0, 0]).all() for part in (frame.subsample_pixels(1024), frame))


@dataclass(frozen=True, eq=False)
class Stack:
    """Lazy frames. `stack[i]` is frame i as RGB uint8, at its own size."""

    series: ImageSeries
    normalization: Normalization
    layout: Layout
    series_indices: Sequence[int]
    requested_axes: str | None = None
    """The `axes` argument that `series` was opened with."""
    requested_channels: tuple[int, ...] | None = None
    """The `channels` argument."""
    key: str = field(default_factory=_make_unique_key)
    """Identifies the frames in a cache."""

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.get_frame(index).rgb

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        layout, channel_count = self.layout, len(self.normalization.channels)
        frames = f"{len(self)} frame{'s' * (len(self) != 1)}"
        if len(layout.shape) > 1:
            frames += f" ({' × '.join(f'{n} {axis}' for axis, n in zip(layout.axes, layout.shape, strict=True))})"
        size = "{1}×{0}".format(*layout.sizes[0]) if layout.has_uniform_size else "mixed sizes"
        color = "RGB" if self.normalization.is_rgb else "grey" if channel_count == 1 else f"{channel_count} channels"
        skipped = f". Skipped: {', '.join(layout.skipped)}" if layout.skipped else ""
        return f"{frames}, {size}, {color}{skipped}"

    def get_frame(self, index: int, pixels: np.ndarray | None = None) -> Frame:
        """Return the region of frame `index`, with native pixels. `pixels` is what `read_pixels` gives, if known."""
        window, calibration = self.layout.get_window(index), self.layout.get_calibration(index)

        def read_window() -> np.ndarray:
            return (self.read_pixels(index) if pixels is None else pixels)[window]

        return Frame(index, (calibration["Y"].step, calibration["X"].step), read_window, self.normalization)

    def read_pixels(self, index: int) -> np.ndarray:
        """Return all of frame `index` as (Y, X, C), with its native dtype and all of its channels."""
        return self.series.read_pixels(self.series_indices[index])

    def read_rgb(self, index: int) -> np.ndarray:
        """Return all of frame `index`, including what lies outside the region, as (Y, X, 3) uint8."""
        return self.normalization.convert_to_rgb(self.read_pixels(index))

    @cached_property
    def pixel_tasks(self) -> list[Delayed] | None:
        """For a dask array, the task in its graph that gives `read_pixels` of each frame."""
        tasks = self.series.make_pixel_tasks() if isinstance(self.series, ArraySeries) else None
        return tasks and [tasks[index] for index in self.series_indices]

    def select_frames(self, indices: Sequence[int]) -> Self:
        """Return the frames at `indices`, along one axis."""
        series_indices = tuple(self.series_indices[index] for index in indices)
        layout = self.layout.select_frames(indices)
        return replace(self, layout=layout, series_indices=series_indices, key=_make_unique_key())

    def crop(self, frames: Sequence[int] | None, region: Sequence[int] | None) -> Self:
        """Return the (start, stop) range `frames` of the first axis, within (top, left, bottom, right) `region`."""
        if (frames and len(frames) != 2) or (region and len(region) != 4):
            raise CoocError("Give frames as start and stop, and a region as top, left, bottom and right.")
        length, *inner_shape = self.layout.shape
        start, stop = map(int, frames or (0, length))
        if not 0 <= start < stop <= length:
            raise CoocError(f"Frames {start} to {stop} are not in {self.series.label}: choose from 0 to {length}.")
        stride = len(self) // length
        stack = self.select_frames(range(start * stride, stop * stride))
        layout = replace(
            stack.layout,
            axes=self.layout.axes,
            shape=(stop - start, *inner_shape),
            first=self.layout.first + start,
            region=tuple(map(int, region)) if region else self.layout.region,
        )
        return replace(stack, layout=layout)

    def with_content_key(self, report_progress: Callable[[int, int], None]) -> Self:
        """Return this stack with a key that equals an earlier one only if the frames have not changed since.

        Files are identified by their size and modification time, and arrays by a hash of their present content.
        """
        content = describe_file_versions(self.series.list_files()) or self._hash_frames(report_progress)
        arrangement = self.requested_axes, self.layout.axes, self.layout.shape, self.layout.region
        return replace(self, key=tokenize(content, self.normalization, tuple(self.series_indices), arrangement))

    def _hash_frames(self, report_progress: Callable[[int, int], None]) -> list[str]:
        hashes: list[str] = []
        for indices in batched(range(len(self)), HASH_BATCH_SIZE, strict=False):
            report_progress(len(hashes), len(self))
            if tasks := self.pixel_tasks:
                hashes += dask.compute(*(delayed(tokenize)(tasks[index]) for index in indices))
            else:
                hashes += (tokenize(self.read_pixels(index)) for index in indices)
        return hashes

    def require_content(self) -> None:
        """Raise `CoocError` if every frame is uniform, so that nothing can be learned."""
        if all(map(_is_uniform, map(self.get_frame, range(len(self))))):
            raise CoocError(f"{self.series.label} has only blank frames: check the input and the chosen channels.")
