"""The feature extractor of the default and classic presets: a grid of patches over superpixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_grid_shape, resize_image
from napari_cooc.core.types import FeatureGrid, Frame, FrameFlow
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.color import compute_color_descriptors
from napari_cooc.features.handmade import FeatureFunction, extract_handmade_patches
from napari_cooc.features.key_frames import normalize_speed
from napari_cooc.features.learned import extract_learned_patches
from napari_cooc.features.sift import compute_dense_sift
from napari_cooc.networks.dinov2 import Dinov2
from napari_cooc.segmenters.superpixel_layout import SuperpixelLayout, segment_superpixel_layout

INT16_SCALE = np.float32(32_000)  # features are stored as int16, which numpy converts faster than float16


@dataclass(frozen=True)
class PatchFeatures:
    """One frame's patches. The quantized arrays are (rows, columns, D) values from -1 to 1 times `INT16_SCALE`."""

    quantized_descriptors: np.ndarray
    quantized_details: np.ndarray
    saliency: np.ndarray
    layout: SuperpixelLayout
    quantized_context: tuple[np.ndarray, ...] = ()
    """For discovery: the colour descriptors, and the dense SIFT descriptors."""

    def decode_grid(self, context_weights: np.ndarray | None = None) -> FeatureGrid:
        """With `context_weights`, the descriptors are those of `join_descriptors`."""
        if context_weights is None:
            descriptors = self.quantized_descriptors / INT16_SCALE
        else:
            descriptors = self.join_descriptors(context_weights)
        return FeatureGrid(descriptors, self.quantized_details / INT16_SCALE, self.saliency)

    def join_descriptors(self, weights: np.ndarray) -> np.ndarray:
        """Return unit vectors of the patch, colour and SIFT descriptors: as many as there are `weights` for."""
        groups = zip(weights, (self.quantized_descriptors, *self.quantized_context), strict=False)
        return normalize_l2(np.dstack([np.float32(weight) * (values / INT16_SCALE) for weight, values in groups]))


@dataclass(frozen=True)
class PatchFeatureExtractor:
    descriptor_source: Dinov2 | FeatureFunction | None
    """A network, a user's function, or None for edges, colour and position."""
    patch_count: int
    includes_context: bool = False
    """Whether to add colour and SIFT descriptors, and without a network, motion."""
    motion_weight: float = 0.3

    def extract_features(self, frame: Frame) -> PatchFeatures:
        grid_shape, source = compute_grid_shape(frame.size, self.patch_count), self.descriptor_source
        if isinstance(source, Dinov2):
            grid = extract_learned_patches(frame.rgb, grid_shape, source)
        else:
            grid = extract_handmade_patches(frame.rgb, grid_shape, source)
        layout = segment_superpixel_layout(frame.rgb, grid_shape)
        features = PatchFeatures(_quantize(grid.descriptors), _quantize(grid.details), grid.saliency, layout)
        if not self.includes_context:
            return features
        if frame.flow and not isinstance(source, Dinov2):
            descriptors = self._append_motion(features.quantized_descriptors / INT16_SCALE, frame.flow)
            features = replace(features, quantized_descriptors=_quantize(descriptors))
        sift = compute_dense_sift(cv2.cvtColor(layout.image, cv2.COLOR_RGB2GRAY), grid_shape)
        context = compute_color_descriptors(layout.image, grid_shape), normalize_l2(np.sqrt(sift, dtype=np.float32))
        return replace(features, quantized_context=tuple(map(_quantize, context)))

    def _append_motion(self, descriptors: np.ndarray, flow: FrameFlow) -> np.ndarray:
        """Edges and colours alone cannot tell that a rider's helmet and wheels are one object. Unknown motion is 0."""
        speed = resize_image(normalize_speed(flow.residual_speed.astype(np.float32)), descriptors.shape[:2])
        angles = np.pi * np.dstack([speed, cv2.GaussianBlur(speed, (0, 0), 1.5)])
        weight = self.motion_weight * (flow.has_backward_flow or flow.has_forward_flow)
        return normalize_l2(np.dstack([descriptors, weight * np.cos(angles), weight * np.sin(angles)]))


def make_border_mask(grid_shape: tuple[int, ...]) -> np.ndarray:
    """Return floats that are 1 on the outermost patches, and 0 within."""
    border = np.ones(grid_shape)
    border[1:-1, 1:-1] = 0
    return border


def _quantize(values: np.ndarray) -> np.ndarray:
    return (values * INT16_SCALE).astype(np.int16)
