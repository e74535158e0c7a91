"""Optical flow between consecutive frames, and the key frames that represent the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_grid_shape, resize_image
from napari_cooc.core.types import Frame, FrameFlow
from napari_cooc.features.motion import (
    DEFAULT_FLOW_PARAMETERS,
    compute_flow_error,
    compute_residual_flow,
    estimate_flow,
    warp_image,
)


@dataclass(frozen=True)
class KeyFrameParameters:
    patch_pixels: int = 5
    """The side of a patch in the grey image that flow is measured on."""
    min_changed_error: float = 20
    """The flow error, in grey levels, above which a pixel counts as changed."""
    max_change: float = 0.05
    """The fraction of a frame that may change between key frames."""
    min_key_frame_count: int = 20
    """A short sequence gets a smaller gap, so that there are this many to learn from."""
    min_speed: float = 0.25
    """In pixels per frame. Slower motion is noise."""
    max_noise: float = 2
    """In grey levels: the change of a static background."""


PARAMETERS = KeyFrameParameters()


@dataclass(frozen=True)
class KeyFrameFlow:
    """The accumulated flow from a frame to a key frame."""

    key_frame_index: int
    step_count: int
    flow: np.ndarray
    """(h, w, 2) float32."""
    error: np.ndarray
    """(h, w) grey levels that `flow` leaves unexplained."""


def reduce_to_grey(frame: Frame, patch_count: int) -> np.ndarray:
    """Return the (h, w) uint8 image that flow is measured on."""
    size = [length * PARAMETERS.patch_pixels for length in compute_grid_shape(frame.size, patch_count)]
    return resize_image(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), size)


def estimate_frame_flow(grey: np.ndarray, neighbors: Sequence[np.ndarray | None]) -> FrameFlow:
    """Estimate the flow from `grey` to the previous and the next of `neighbors`, where they exist and are related."""
    flows = [None if neighbor is None else estimate_flow(grey, neighbor) for neighbor in neighbors]
    related = [(n, flow) for n, flow in zip(neighbors, flows, strict=True) if n is not None and flow is not None]
    # Each direction is wrong where it has an occlusion, so the lesser speed is the better estimate.
    speeds = [compute_residual_flow(grey, neighbor, flow) for neighbor, flow in related]
    speed = np.min(speeds, axis=0) if speeds else np.zeros(grey.shape)
    has_backward_flow, has_forward_flow = (flow is not None for flow in flows)
    change = np.inf
    if has_forward_flow:
        change = float((_compute_local_error(grey, *related[-1]) > PARAMETERS.min_changed_error).mean())
    backward, forward = (np.zeros((*grey.shape, 2), "f2") if flow is None else flow.astype("f2") for flow in flows)
    return FrameFlow(
        backward,
        forward,
        has_backward_flow,
        has_forward_flow,
        speed.astype(np.float16),
        change,
        _keeps_background(grey, neighbors[0]),
    )


def select_key_frames(changes: Sequence[float], max_gap: int) -> tuple[int, ...]:
    """Return the frames to analyse in full, given each frame's `FrameFlow.change`. Both sides of a cut are included."""
    key_frames, accumulated_change = [0], 0.0
    for index in range(1, len(changes)):
        accumulated_change += changes[index - 1]
        if accumulated_change + changes[index] > PARAMETERS.max_change or index - key_frames[-1] >= max_gap:
            key_frames.append(index)
            accumulated_change = 0.0
    return tuple(key_frames)


def trace_flow(
    flows: Sequence[FrameFlow], greys: Sequence[np.ndarray], index: int, key_frame_index: int
) -> KeyFrameFlow | None:
    """Chain the flows from frame `index` to another frame. Returns None if a cut lies between them."""
    is_forward, total = key_frame_index > index, None
    for step_index in range(index, key_frame_index, 1 if is_forward else -1):
        flow = flows[step_index]
        if not (flow.has_forward_flow if is_forward else flow.has_backward_flow):
            return None
        step = (flow.forward_flow if is_forward else flow.backward_flow).astype(np.float32)
        total = step if total is None else total + warp_image(step, total)
    assert total is not None
    error = _compute_local_error(greys[index], greys[key_frame_index], total)
    return KeyFrameFlow(key_frame_index, abs(key_frame_index - index), total, error)


def normalize_speed(speed: np.ndarray) -> np.ndarray:
    """Return `speed` as float32 fractions, from 0 to 1, of its 99th percentile."""
    return (speed / max(np.quantile(speed, 0.99), PARAMETERS.min_speed)).clip(max=1).astype(np.float32)


def _keeps_background(grey: np.ndarray, previous: np.ndarray | None) -> bool:
    if previous is None or previous.shape != grey.shape:
        return False
    gain = (np.median(grey) + 1) / (np.median(previous) + 1)
    change, deviation = np.quantile(np.abs([grey - gain * previous, grey - np.median(grey)]), 0.8, axis=(1, 2))
    return bool(change < DEFAULT_FLOW_PARAMETERS.max_relative_error * deviation + PARAMETERS.max_noise)


def _compute_local_error(grey: np.ndarray, other_grey: np.ndarray, flow: np.ndarray) -> np.ndarray:
    return cv2.blur(compute_flow_error(grey, other_grey, flow), (PARAMETERS.patch_pixels,) * 2)
