"""The pipeline: select → fit → predict → extract → refine → link → Project."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from napari_cooc.config.schema import CosegmentSettings, DiscoverySettings, Settings
from napari_cooc.core.lazy import LazyList
from napari_cooc.core.objects import Object
from napari_cooc.core.types import FrameResult
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError
from napari_cooc.io.stack import Stack
from napari_cooc.models.discovered_objects import DiscoveredObjectWeights
from napari_cooc.pipeline.components import Extensions, assemble_components
from napari_cooc.pipeline.cosegmentation import fit_cosegmentation
from napari_cooc.pipeline.discovery import fit_discovery
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.identities import assign_identities
from napari_cooc.pipeline.motion import estimate_flow_sequence
from napari_cooc.pipeline.one_class import attach_background, fit_one_class
from napari_cooc.pipeline.populations import add_sample_proposals, list_instance_tokens
from napari_cooc.pipeline.prediction import predict_maps, segment_frames
from napari_cooc.pipeline.repeated import REPEATED_OBJECT, fit_repeated
from napari_cooc.pipeline.selection import check_frame_sizes, select_scene
from napari_cooc.project.model_state import ChannelSelection, ModelState
from napari_cooc.project.paint import Paint
from napari_cooc.project.project import FrameData, Project

NO_EXTENSIONS = Extensions()

type FirstFrameRequest = tuple[int, Callable[[FrameResult], None]]
"""A frame to segment before the others, and a function that receives it."""


def run_pipeline(
    executor: Executor,
    stack: Stack,
    settings: Settings,
    objects: Sequence[Object] | None = None,
    hints: Paint | None = None,
    first_frame: FirstFrameRequest | None = None,
) -> Project:
    """Fit a model to `stack`, with `objects` for discovery or `hints` for co-segmentation, and apply it."""
    frames = FrameSource(stack).with_hints(hints or Paint())
    selection = select_scene(executor, stack, settings)
    if selection.scene != "labels":  # labels need have no contrast
        stack.require_content()
    check_frame_sizes(stack, selection)
    segmentations = summaries = None
    if selection.scene == "repeated":
        model, summaries = fit_repeated(executor, frames, settings, selection, objects)
    elif selection.scene != "large":
        model = fit_one_class(executor, frames, settings, selection, objects)
    elif isinstance(settings, CosegmentSettings):
        model = fit_cosegmentation(executor, frames, settings, selection)
    else:
        model, segmentations = fit_discovery(executor, stack, settings, selection, objects)
    if stack.requested_channels is not None:
        channels = ChannelSelection(stack.normalization.channels, stack.series.channel_count)
        model = replace(model, channel_selection=channels)
    project = apply_model(executor, frames, model, first_frame=first_frame)
    frame_data = replace(project.frames, segmentations=segmentations or project.frames.segmentations)
    frame_data = add_sample_proposals(frame_data, summaries) if summaries else frame_data
    return replace(project, frames=frame_data, hints=hints or Paint())


def apply_model[M: ModelState](
    executor: Executor,
    frames: FrameSource,
    model: M,
    extensions: Extensions = NO_EXTENSIONS,
    first_frame: FirstFrameRequest | None = None,
) -> Project[M]:
    if model.selection.scene != "large" and not model.objects:
        return _apply_without_objects(executor, frames, model, extensions)
    stack, settings, flow = frames.stack, model.settings, None
    check_frame_sizes(stack, model.selection)
    if isinstance(model.weights, DiscoveredObjectWeights) and not extensions.foreground_model:
        assert isinstance(settings, DiscoverySettings)
        flow = estimate_flow_sequence(executor, stack, settings.tokens)
        frames = replace(frames, flows=flow.flows)
    fitted_model = attach_background(executor, frames, model)
    components = assemble_components(
        fitted_model, stack.layout, bool(flow and flow.is_sequence), executor.device, extensions
    )

    maps = predict_maps(executor, frames, components, flow)
    segment = partial(segment_frames, executor, frames, maps, components, isinstance(settings, CosegmentSettings))
    if first_frame:
        index, receive_result = first_frame
        receive_result(segment(subset=[index])[index])
    results = segment()
    if (class_count := len(results[0].probabilities)) != len(model.objects):
        raise CoocError(f"foreground_model gave {class_count} maps: give one for each of {len(model.objects)} objects.")

    labels, table, edges, edge_scores = assign_identities(executor, frames, results, components, settings.masks)
    confidences = None if results[0].confidence is None else np.array([result.confidence for result in results])
    return Project(
        model,
        stack.layout,
        _collect_frame_data(results, labels, model),
        table,
        edges,
        confidences,
        stack,
        edge_scores=edge_scores,
    )


def _apply_without_objects[M: ModelState](
    executor: Executor, frames: FrameSource, model: M, extensions: Extensions
) -> Project[M]:
    """Return no instances and no maps, but keep the local labels, which are a repeated scene's tokens."""
    project = apply_model(executor, frames, replace(model, objects=(REPEATED_OBJECT,), instance_words=None), extensions)
    frame_data = replace(project.frames, probabilities=[np.zeros((0, 1, 1), np.uint8)] * len(frames))
    table = project.table.select_rows(slice(0))
    return replace(project, model=model, frames=frame_data, table=table, edges=project.edges[:0], edge_scores=None)


def _collect_frame_data(results: Stage[FrameResult], labels: Sequence[np.ndarray], model: ModelState) -> FrameData:
    def make_list[T](get_value: Callable[[FrameResult], T | None]) -> Sequence[T] | None:
        values: Sequence = LazyList(lambda index: get_value(results[index]), len(results))
        return None if values[0] is None else values

    words = model.instance_words
    return FrameData(
        labels,
        LazyList(lambda index: results[index].probabilities, len(results)),
        make_list(lambda result: result.tokens if words is None else list_instance_tokens(result, words)),
        make_list(lambda result: None if result.subregions is None else result.subregions[None]),
    )
