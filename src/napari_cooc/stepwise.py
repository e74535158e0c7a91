"""The stages of discovery as calls of their own. Each takes the options of `discover`, over the tokens' settings."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from napari_cooc.api import make_result
from napari_cooc.config.fields import ModelKind
from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import DiscoverySettings
from napari_cooc.core.objects import Object
from napari_cooc.engine.executor import Executor
from napari_cooc.errors import CoocError
from napari_cooc.io.stack import Stack
from napari_cooc.pipeline import discovery, sift_discovery
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.options import Options, open_executor, open_stack
from napari_cooc.pipeline.run import apply_model, run_pipeline
from napari_cooc.pipeline.selection import select_scene
from napari_cooc.pipeline.stage_outputs import FrameSegmentations, FrameTokens, WordTokens
from napari_cooc.project.model_state import ModelState, resolve_settings


def tokenize(source: Any, **options: Unpack[Options]) -> FrameTokens:
    """Learn a vocabulary, and turn each frame into located words."""
    with open_executor(options) as executor:
        stack, settings = _open_input(executor, source, options)
        if settings.requested_scene == "large":
            return discovery.get_cooccurrence_stages(settings).tokenize_frames(executor, stack, settings)
        tokens = make_result(run_pipeline(executor, stack, settings)).tokens
        return FrameTokens(stack.layout, tokens.frames, stack, settings)


def multisegment(source: Any, **options: Unpack[Options]) -> FrameSegmentations:
    """Segment each frame with each of `contexts.segmenters`."""
    with open_executor(options) as executor:
        stack, settings = _open_input(executor, source, options)
        if settings.requested_scene != "large":
            raise CoocError(
                f"The scene is {settings.requested_scene}, and has no contexts: call discover, or set run.scene=large."
            )
        return discovery.segment_contexts(executor, stack, settings)


def cooccurrence(tokens: FrameTokens, segmentations: FrameSegmentations, **options: Unpack[Options]) -> np.ndarray:
    """Return the affinity matrix: how much each two words share a segment."""
    tokens, settings = _check_stage_inputs(tokens, segmentations, options)
    with open_executor(options) as executor:
        stages = discovery.get_cooccurrence_stages(settings)
        return stages.measure_affinity(executor, tokens, segmentations.contexts, settings)


def cluster(
    affinity: np.ndarray,
    tokens: FrameTokens | None = None,
    segmentations: FrameSegmentations | None = None,
    **options: Unpack[Options],
) -> tuple[Object, ...]:
    """Return the objects, best first. Given the affinity alone, they are the recurring runs of FindClusters."""
    with open_executor(options) as executor:
        if tokens is None or segmentations is None:
            settings = load_settings(DiscoverySettings, options.get("preset") or "paper", options.get("settings"))
            if settings.feature_kind is not ModelKind.SIFT:
                raise CoocError("Objects of patches are judged by their regions: pass tokens and segmentations too.")
            return sift_discovery.cluster_words(executor, affinity, None, None, settings)
        tokens, settings = _check_stage_inputs(tokens, segmentations, options)
        if np.shape(affinity) != (len(tokens.vocabulary),) * 2:
            raise CoocError(
                f"affinity has shape {np.shape(affinity)}, and tokens has {len(tokens.vocabulary)} words: "
                "compute it from these tokens."
            )
        return discovery.find_objects(executor, affinity, tokens, segmentations, settings)


def detect(tokens: FrameTokens, objects: Sequence[Object], **options: Unpack[Options]) -> Any:
    """Return, for each frame, a map from 0 to 1 for each object."""
    if not isinstance(tokens, FrameTokens):
        raise CoocError("tokens is from a result: use its model.apply, or call tokenize on the input.")
    settings = load_settings(DiscoverySettings, options.get("preset"), tokens.settings, options.get("settings"))
    with open_executor(options) as executor:
        if not isinstance(tokens, WordTokens):
            return make_result(run_pipeline(executor, tokens.stack, settings, objects)).detections
        objects = discovery.check_objects(objects, tokens.vocabulary)
        weights = discovery.get_cooccurrence_stages(settings).fit_weights(executor, tokens, None, objects, settings)
        model = ModelState(settings, select_scene(executor, tokens.stack, settings), weights, objects)
        return make_result(apply_model(executor, FrameSource(tokens.stack), model)).detections


def _open_input(executor: Executor, source: Any, options: Options) -> tuple[Stack, DiscoverySettings]:
    """The settings that it returns name the scene."""
    settings = load_settings(DiscoverySettings, options.get("preset"), options.get("settings"))
    stack = open_stack(executor, source, options)
    stack.require_content()
    return stack, resolve_settings(settings, select_scene(executor, stack, settings))


def _check_stage_inputs(
    tokens: FrameTokens, segmentations: FrameSegmentations, options: Options
) -> tuple[WordTokens[Any], DiscoverySettings]:
    if not (
        isinstance(tokens, WordTokens)
        and isinstance(segmentations, FrameSegmentations)
        and tokens.layout == segmentations.layout
        and tuple(tokens.frames[0].grid_size) == segmentations.frames[0].shape[1:]
        and tokens.frames.subset == segmentations.contexts.subset
    ):
        raise CoocError(
            "tokens and segmentations differ: make them with tokenize and multisegment, from one stack and preset."
        )
    settings = tokens.settings.model_copy(update={"contexts": segmentations.settings})
    return tokens, load_settings(DiscoverySettings, options.get("preset"), settings, options.get("settings"))
