"""The optical flow of a stack, its key frames, and maps for the frames between them."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.tokenize import tokenize

from napari_cooc.config.schema import TokenSettings
from napari_cooc.core.types import FrameFlow, ProbabilityMaps
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.engine.views import Neighbors
from napari_cooc.features import key_frames
from napari_cooc.features.key_frames import KeyFrameFlow
from napari_cooc.io.stack import Stack
from napari_cooc.models.propagation import propagate_maps
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.tracking.shots import CRITERIA


@dataclass(frozen=True)
class _KeyFrames:
    indices: np.ndarray
    is_sequence: bool


@dataclass(frozen=True)
class FlowSequence:
    """`sequence[i]` is the flow from frame i to the key frames before and after it, where no cut lies between."""

    greys: Stage[np.ndarray]
    flows: Stage[FrameFlow]
    key_frames: tuple[int, ...]
    is_sequence: bool
    """Whether flow relates most frames to the next. Otherwise they are a collection, or planes in depth."""

    @property
    def key(self) -> str:
        return tokenize(self.flows, self.key_frames)

    def __len__(self) -> int:
        return len(self.flows)

    def __getitem__(self, index: int) -> list[KeyFrameFlow]:
        before, after = bisect_left(self.key_frames, index), bisect_right(self.key_frames, index)
        neighbors = (*self.key_frames[max(before - 1, 0) : before], *self.key_frames[after : after + 1])
        return [flow for key in neighbors if (flow := key_frames.trace_flow(self.flows, self.greys, index, key))]


def estimate_flow_sequence(executor: Executor, stack: Stack, settings: TokenSettings) -> FlowSequence:
    reduce_frame = partial(key_frames.reduce_to_grey, patch_count=settings.patches)
    greys = executor.map_frames("reading", reduce_frame, FrameSource(stack))
    neighbors = Neighbors(greys, stack.layout.sequence_length)
    flows = executor.map_frames("motion", key_frames.estimate_frame_flow, greys, neighbors)
    max_gap = min(settings.key_gap, max(1, len(stack) // key_frames.PARAMETERS.min_key_frame_count))

    def select_key_frames() -> _KeyFrames:
        changes = [flow.change for flow in flows]
        pair_count = len(stack) - len(stack) // stack.layout.sequence_length
        is_sequence = pair_count > 0 and np.isfinite(changes).sum() >= CRITERIA.min_related_fraction * pair_count
        return _KeyFrames(np.array(key_frames.select_key_frames(changes, max_gap)), bool(is_sequence))

    selected = executor.compute_once("key frames", _KeyFrames, select_key_frames, flows, max_gap)
    return FlowSequence(greys, flows, tuple(selected.indices.tolist()), selected.is_sequence)


@dataclass(frozen=True)
class PropagatedMaps:
    """The maps of every frame, from `key_frame_maps`."""

    key_frame_maps: Stage[ProbabilityMaps]
    sequence: FlowSequence

    @property
    def key(self) -> str:
        return tokenize(self.key_frame_maps, self.sequence.key)

    def __len__(self) -> int:
        return len(self.sequence)

    def __getitem__(self, index: int) -> ProbabilityMaps:
        own_maps = self.key_frame_maps[index] if index in self.sequence.key_frames else None
        return propagate_maps(
            own_maps, [(flow, self.key_frame_maps[flow.key_frame_index]) for flow in self.sequence[index]]
        )
