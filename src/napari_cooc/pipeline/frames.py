"""A stack as the source of frames that stages are mapped over."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from dask.delayed import Delayed
from dask.tokenize import tokenize

from napari_cooc.core.types import Frame, FrameFlow
from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError
from napari_cooc.io.stack import Stack
from napari_cooc.models.scribbles import BACKGROUND_LABEL, FOREGROUND_LABEL
from napari_cooc.project.paint import Paint


@dataclass(frozen=True)
class FrameSource:
    stack: Stack
    flows: Stage[FrameFlow] | None = None
    scribbles: Mapping[int, np.ndarray] = field(default_factory=dict)
    prefetches_pixels: bool = True
    """Whether a dask array's frames are computed in the stage's own graph. Otherwise they are read on demand."""

    @cached_property
    def key(self) -> str:
        return tokenize(self.stack.key, self.flows, self.scribbles)

    def __len__(self) -> int:
        return len(self.stack)

    def __getitem__(self, index: int) -> Frame:
        return self.make_frame(index, None)

    def make_frame(self, index: int, pixels: np.ndarray | None) -> Frame:
        flow = None if self.flows is None else self.flows[index]
        return replace(self.stack.get_frame(index, pixels), flow=flow, scribbles=self.scribbles.get(index))

    def get_pixel_task(self, index: int) -> Delayed | None:
        return tasks[index] if self.prefetches_pixels and (tasks := self.stack.pixel_tasks) else None

    def get_max_concurrency(self) -> int:
        return self.stack.layout.max_concurrent_frames

    def without_prefetching(self) -> Self:
        """For a stage that seldom or never reads pixels."""
        return replace(self, prefetches_pixels=False)

    def with_hints(self, hints: Paint) -> Self:
        """Attach the `hints` that lie in these frames' regions. Hints on other frames of the input are allowed."""
        if not hints:
            return self
        layout, input_layout = self.stack.layout, self.stack.series.layout
        hints.check_frames(dict(zip(input_layout.names, input_layout.sizes, strict=True)), "hints")
        if not hints.labels <= {0, FOREGROUND_LABEL, BACKGROUND_LABEL}:
            raise CoocError(
                f"hints has the label {max(hints.labels)}: use {FOREGROUND_LABEL} for this and "
                f"{BACKGROUND_LABEL} for not this."
            )
        planes = {
            index: hints.apply_to(name, np.zeros(layout.sizes[index], np.uint8))[layout.get_window(index)]
            for index, name in enumerate(layout.names)
            if name in hints
        }
        return replace(self, scribbles={index: plane for index, plane in planes.items() if plane.any()})
