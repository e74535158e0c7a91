"""The probability maps of any frame, from those of the key frames around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_image
from napari_cooc.core.types import ProbabilityMaps
from napari_cooc.features.key_frames import KeyFrameFlow
from napari_cooc.features.motion import warp_image


@dataclass(frozen=True)
class PropagationParameters:
    key_frame_weight: float = 1.5
    """Of a key frame's own maps, against 1 for those of a key frame that is one step away."""
    error_scale: float = 8
    """The flow error, in grey levels, over which the weight of another frame's maps falls by e."""


PARAMETERS = PropagationParameters()


def propagate_maps(
    own_maps: ProbabilityMaps | None, neighbors: Sequence[tuple[KeyFrameFlow, ProbabilityMaps]]
) -> ProbabilityMaps:
    """Average `own_maps`, which only a key frame has, with those of `neighbors`, warped along their flow.

    Tokens and embeddings are those of the nearest key frame.
    """
    if own_maps:
        tokens, embeddings = own_maps.tokens, own_maps.embeddings
        total_weight: np.ndarray | float = PARAMETERS.key_frame_weight
        total = own_maps.foreground.clip(0, 1) * np.float32(total_weight)
    else:
        nearest_flow, nearest_maps = min(neighbors, key=lambda neighbor: neighbor[0].step_count)
        tokens, embeddings = nearest_maps.tokens, nearest_maps.embeddings
        embeddings = None if embeddings is None else warp_image(embeddings, nearest_flow.flow, cv2.INTER_NEAREST)
        total, total_weight = np.zeros(nearest_maps.foreground.shape, np.float32), 0.0

    size = total.shape[1:]
    for key_flow, maps in neighbors:
        weight = resize_image(np.exp(-key_flow.error / PARAMETERS.error_scale) / key_flow.step_count + 1e-6, size)
        flow = resize_image(key_flow.flow * (size[0] / len(key_flow.flow)), size)
        for class_total, plane in zip(total, maps.foreground, strict=True):
            if plane.any():
                class_total += weight * warp_image(plane.clip(0, 1), flow)
        total_weight = total_weight + weight
    return ProbabilityMaps(total / np.float32(total_weight), tokens, embeddings=embeddings)
