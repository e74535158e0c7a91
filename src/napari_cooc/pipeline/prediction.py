"""Mapping the components over the frames: features, probability maps, and instances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from napari_cooc.core.geometry import limit_longest_side, resize_labels
from napari_cooc.core.protocols import FeatureExtractor, ForegroundModel, InstanceExtractor, MaskRefiner
from napari_cooc.core.types import Frame, FrameResult, ProbabilityMaps
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.scheduling import Source
from napari_cooc.engine.store import Stage
from napari_cooc.masks.confidence import discount_outlines, estimate_confidence, score_instances
from napari_cooc.models.scale_search import ProposalExtractor
from napari_cooc.models.volume import VolumeModel
from napari_cooc.pipeline.components import Components
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.mosaic import MAX_UNTILED_PIXELS, segment_tiles
from napari_cooc.pipeline.motion import FlowSequence, PropagatedMaps
from napari_cooc.pipeline.volumes import predict_volumes


def extract_features[F](
    executor: Executor, frames: FrameSource, extractor: FeatureExtractor[F], subset: Sequence[int] | None = None
) -> Stage[F]:
    """Features do not depend on hints, so fitting and prediction share them through the store."""
    name = "proposals" if isinstance(extractor, ProposalExtractor) else "features"
    return executor.map_frames(name, extractor.extract_features, replace(frames, scribbles={}), subset=subset)


def predict_maps(
    executor: Executor, frames: FrameSource, components: Components, flow: FlowSequence | None
) -> Source[ProbabilityMaps] | None:
    """With `flow`, only key frames are predicted. Returns None for a model whose maps are too large to store."""
    if components.feature_extractor is None:
        return None
    key_frames = flow.key_frames if flow else None
    features = extract_features(executor, frames, components.feature_extractor, key_frames)
    if isinstance(components.model, VolumeModel):
        return predict_volumes(executor, frames.stack.layout, components.model, features)
    predict = components.model.predict_probabilities
    maps = executor.map_frames("probabilities", predict, frames.without_prefetching(), features, subset=key_frames)
    return PropagatedMaps(maps, flow) if flow else maps


def segment_frames(
    executor: Executor,
    frames: FrameSource,
    maps: Source[ProbabilityMaps] | None,
    components: Components,
    estimates_confidence: bool,
    subset: Sequence[int] | None = None,
) -> Stage[FrameResult]:
    """Extract and refine the instances. Without `maps`, the model predicts from the pixels in the same task."""
    segmenter = _FrameSegmenter(
        components.instance_extractor,
        components.refiners,
        components.max_map_side,
        estimates_confidence,
        components.population_count,
        components.tile_margin,
    )
    if maps is None:
        assert not isinstance(components.model, VolumeModel)
        return executor.map_frames("masks", partial(segmenter.segment_pixels, components.model), frames, subset=subset)
    return executor.map_frames("masks", segmenter.segment_maps, frames, maps, subset=subset)


@dataclass(frozen=True)
class _FrameSegmenter:
    instance_extractor: InstanceExtractor
    refiners: tuple[MaskRefiner, ...]
    max_map_side: int
    estimates_confidence: bool
    population_count: int
    tile_margin: int

    def segment_pixels(self, model: ForegroundModel[Any], frame: Frame) -> FrameResult:
        if self.tile_margin and np.prod(frame.size) > MAX_UNTILED_PIXELS:
            segment_tile = partial(replace(self, tile_margin=0).segment_pixels, model)
            return segment_tiles(segment_tile, frame, self.tile_margin, self.max_map_side)
        return self.segment_maps(frame, model.predict_probabilities(frame, None))

    def segment_maps(self, frame: Frame, maps: ProbabilityMaps) -> FrameResult:
        instances = self.instance_extractor.extract_instances(frame, maps)
        for refiner in self.refiners:
            instances = refiner.refine_masks(frame, maps, instances)
        planes = [limit_longest_side(plane, self.max_map_side) for plane in maps.foreground]
        confidence = (
            estimate_confidence(frame.rgb, instances.labels > 0, planes[0]) if self.estimates_confidence else None
        )
        probabilities = (np.array(planes or np.zeros((0, 1, 1))).clip(0, 1) * 255).round().astype(np.uint8)
        if self.population_count > 1:
            class_mask = instances.make_class_lookup()[resize_labels(instances.labels, probabilities.shape[1:])]
            probabilities = probabilities * (class_mask == np.arange(1, self.population_count + 1)[:, None, None])
        scores = score_instances(instances, probabilities)
        return FrameResult(
            instances,
            probabilities,
            discount_outlines(scores, instances.regions.widths) if self.population_count else scores,
            maps.tokens,
            maps.subregions,
            confidence,
        )
