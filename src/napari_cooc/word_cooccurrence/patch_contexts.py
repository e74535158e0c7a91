"""Segmentations of a key frame's patches, and the weight of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil

import cv2
import numpy as np

from napari_cooc.config.schema import ContextSettings
from napari_cooc.config.segmenters import parse_segmenter
from napari_cooc.core.geometry import resize_image, resize_labels
from napari_cooc.core.types import FrameFlow
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.key_frames import KeyFrameFlow, normalize_speed
from napari_cooc.features.motion import segment_affine_layers
from napari_cooc.features.patches import INT16_SCALE, PatchFeatures
from napari_cooc.segmenters.catalogue import segment_image
from napari_cooc.segmenters.grouping import build_linkage_tree, cluster_patches, label_components
from napari_cooc.word_cooccurrence.types import Contexts


@dataclass(frozen=True)
class PatchContexts(Contexts):
    """`labels` holds connected regions. All planes are (rows, columns) over the patches."""

    groups: np.ndarray
    """As `labels`, but disconnected regions of one cluster keep one label."""
    segmentation_weights: np.ndarray
    """(segmenter_count,), from `compute_segmentation_weights`."""
    speed: np.ndarray
    """From 0 to 1, relative to the camera's motion."""
    saliency: np.ndarray
    edge_strength: np.ndarray
    """The morphological gradient, in grey levels."""
    previous_patch_indices: np.ndarray | None = None
    """The flat index of the patch in the previous key frame that the flow leads to."""


@dataclass(frozen=True)
class PatchSegmenter:
    settings: ContextSettings
    centers_descriptors: bool
    """Handmade descriptors are all positive, and so all similar until they are centered."""
    seed: int
    group_descriptor_weights: tuple[float, float] = (1, 0.5)
    """Of the patch's own descriptor and its colour, in `groups`. Small objects differ most in colour."""
    min_layer_speed: float = 0.3

    def segment_contexts(
        self, features: PatchFeatures, flow: FrameFlow, previous_key_flow: KeyFrameFlow | None
    ) -> PatchContexts:
        grid_shape, image = features.saliency.shape, features.layout.image
        speed = resize_image(flow.residual_speed.astype(np.float32), grid_shape)
        segmenters = self._make_patch_segmenters(features, flow, speed)
        groups = []
        for spec in self.settings.segmenters:
            name, arguments = parse_segmenter(spec)
            if name in segmenters:
                groups.append(segmenters[name](*arguments))
            else:
                groups.append(label_components(resize_labels(segment_image(spec, image), grid_shape)))
        labels = np.array([label_components(plane) for plane in groups], np.uint16)
        gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((5, 5))).max(axis=2)
        return PatchContexts(
            labels,
            np.array(groups, np.uint16),
            compute_segmentation_weights(labels),
            normalize_speed(speed),
            features.saliency,
            resize_image(gradient, grid_shape),
            _follow_flow(previous_key_flow.flow, grid_shape) if previous_key_flow else None,
        )

    def _make_patch_segmenters(
        self, features: PatchFeatures, flow: FrameFlow, speed: np.ndarray
    ) -> dict[str, Callable[[float], np.ndarray]]:
        rng, relative_speed = np.random.default_rng(self.seed), normalize_speed(speed)
        steps = flow.forward_flow if flow.has_forward_flow else flow.backward_flow
        steps = resize_image(steps.astype(np.float32), speed.shape)
        colored_descriptors = features.join_descriptors(np.array(self.group_descriptor_weights))

        @cache
        def get_linkage_tree() -> Callable[[float], np.ndarray]:
            descriptors = features.quantized_descriptors / INT16_SCALE
            if self.centers_descriptors:
                descriptors = normalize_l2(descriptors - descriptors.mean((0, 1)))
            return build_linkage_tree(descriptors)

        is_moving = relative_speed > self.min_layer_speed
        return {
            "likeness": lambda distance: get_linkage_tree()(distance),
            "volumes": lambda distance: label_components(get_linkage_tree()(distance)),
            "groups": lambda count: label_components(cluster_patches(colored_descriptors, ceil(count), rng)),
            "moving": lambda min_speed: label_components(relative_speed > min_speed),
            "layers": lambda count: label_components(segment_affine_layers(steps, speed, is_moving, ceil(count))),
            "squares": lambda side: _segment_squares(speed.shape, ceil(side), rng),
        }


def compute_segmentation_weights(labels: np.ndarray, min_weight: float = 0.02) -> np.ndarray:
    """Return, from 0 to 1 for each plane of `labels`, how much more than by chance the others share its outlines."""
    is_boundary = np.hstack([(np.diff(labels, axis=axis) != 0).reshape(len(labels), -1) for axis in (1, 2)])
    support = (is_boundary.sum(axis=0) - is_boundary) / max(len(labels) - 1, 1)
    chance, lengths = support.mean(axis=1), is_boundary.sum(axis=1)
    agreement = (support * is_boundary).sum(axis=1) / lengths.clip(min=1)
    return ((agreement - chance) / (1 - chance + 1e-9)).clip(min=min_weight) * (lengths > 0)


def _segment_squares(grid_shape: tuple[int, ...], side: int, rng: np.random.Generator) -> np.ndarray:
    rows, columns = ((np.arange(length) + rng.integers(side)) // side for length in grid_shape)
    return label_components(rows[:, None] * grid_shape[1] + columns)


def _follow_flow(flow: np.ndarray, grid_shape: tuple[int, ...]) -> np.ndarray:
    steps = np.moveaxis(resize_image(flow, grid_shape)[..., ::-1], 2, 0) * grid_shape[0] / len(flow)
    targets = (np.indices(grid_shape) + steps).round().astype(int)
    return np.ravel_multi_index(tuple(targets), grid_shape, "clip").astype(np.int32)
