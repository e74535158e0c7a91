"""What a widget's jobs do. Each stage is cached while the widget lives, so that only what changed runs again."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from napari_cooc.api import make_result
from napari_cooc.config.schema import CosegmentSettings, DiscoverySettings
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.types import FrameResult
from napari_cooc.engine.executor import CORE_COUNT, Executor, ProgressCallback
from napari_cooc.engine.store import Stage, Store
from napari_cooc.io.layout import Layout
from napari_cooc.io.stack import Stack
from napari_cooc.pipeline import discovery
from napari_cooc.pipeline.components import Extensions, assemble_components
from napari_cooc.pipeline.cosegmentation import fit_cosegmentation
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.options import open_stack
from napari_cooc.pipeline.prediction import predict_maps
from napari_cooc.pipeline.run import run_pipeline
from napari_cooc.pipeline.selection import select_scene
from napari_cooc.project.model_state import Selection
from napari_cooc.project.paint import Paint
from napari_cooc.ui.jobs import Job
from napari_cooc.ui.request import InputRequest, RunRequest
from napari_cooc.ui.view_model import ImageCache, ResultViewModel

PROGRESS_INTERVAL = 0.5  # seconds
MIN_DRAFT_SECONDS = 8.0  # of masks still to come, from which they are shown as they finish
SLIDER_DELAY = 0.5  # seconds in which a slider may move again, before all frames follow it
PREVIEW_IMAGE_COUNT, PREVIEW_SHOT_COUNT = 8, 3
DRAFT_NAME = "unfinished masks"


class Session:
    def __init__(self, show_progress: ProgressCallback, show_draft: Callable[..., None]) -> None:
        """Both are called on the GUI thread. `show_draft` gets a stack, a layer name, and a reader of masks."""
        self._show_progress, self._show_draft, self._store = show_progress, show_draft, Store()
        self._image_cache: ImageCache = {}

    def run_stages(self, job: Job, request: RunRequest, last_stage: str, first_index: int | None) -> ResultViewModel:
        """Compute up to `last_stage`. The mask of frame `first_index` is shown before the others are made."""

        def show_finished_masks(masks: Stage[FrameResult]) -> None:
            job.post_call(self._show_draft, stack, DRAFT_NAME, partial(_read_draft_mask, masks, stack.layout))

        def show_first_mask(_: FrameResult) -> None:
            show_finished_masks(executor.latest_stages["masks"])
            job.cancel.wait(SLIDER_DELAY)

        with self._open_executor(job, show_finished_masks) as executor:
            stack, settings = self._open_stack(executor, request.input.open_stack()), request.settings
            # Only a large scene has intermediate stages to stop at.
            if last_stage == "result" or (selection := select_scene(executor, stack, settings)).scene != "large":
                first_frame = None if first_index is None else (first_index, show_first_mask)
                project = run_pipeline(executor, stack, settings, request.objects, request.hints, first_frame)
                view = ResultViewModel.from_result(make_result(project))
            elif isinstance(settings, DiscoverySettings):
                view = _run_discovery_stages(executor, stack, settings, last_stage)
            else:
                view = _run_cosegment_stages(executor, stack, settings, selection, request.hints, last_stage)
            return view.add_figures(self._image_cache)

    def apply_model(self, job: Job, model: Any, input_request: InputRequest) -> ResultViewModel:
        progress = self._throttle_progress(job)
        result = model.apply(input_request.open_stack(), cache=self._store, progress=progress, cancel=job.cancel)
        return ResultViewModel.from_result(result).add_figures(self._image_cache)

    def preview_frame(self, job: Job, request: RunRequest, index: int) -> None:
        """Show one frame's mask, learned from a few. In a video they come with their neighbors, which show motion."""
        stack = request.input.open_stack()
        if isinstance(request.settings, DiscoverySettings):
            centers = [index, *sample_uniform_indices(len(stack), 2 * PREVIEW_SHOT_COUNT - 1)[1::2]]
            indices = sorted({center + step for center in centers for step in (-1, 0, 1)} & set(range(len(stack))))
        else:
            indices = sorted({index, *sample_uniform_indices(len(stack), PREVIEW_IMAGE_COUNT - 1)})
        with self._open_executor(job) as executor:
            sample, settings = self._open_stack(executor, stack.select_frames(indices)), request.settings
            if select_scene(executor, stack, settings).scene == "arena":  # which a few frames do not reveal
                settings = settings.replace_values("run", scene="arena")
            mask = run_pipeline(executor, sample, settings, hints=request.hints).mask(indices.index(index))
        job.post_call(self._show_draft, stack, "preview", {index: mask}.get)

    def _open_stack(self, executor: Executor, stack: Stack) -> Stack:
        return open_stack(executor, stack, {"cache": self._store})

    def _throttle_progress(self, job: Job) -> ProgressCallback:
        last_stage, last_time = "", 0.0

        def report_progress(stage: str, done: int, total: int) -> None:
            nonlocal last_stage, last_time
            if done < total and (stage != last_stage or time.monotonic() - last_time > PROGRESS_INTERVAL):
                last_stage, last_time = stage, time.monotonic()
                job.post_call(self._show_progress, stage, done, total)

        return report_progress

    @contextmanager
    def _open_executor(self, job: Job, on_slow_masks: Callable[[Stage], None] | None = None) -> Iterator[Executor]:
        """`on_slow_masks` gets the stage of masks if it will take a while. A layer for less would only slow the run."""
        start: tuple[float, int] | None = None

        def handle_progress(stage: str, done: int, total: int) -> None:
            nonlocal on_slow_masks, start
            if on_slow_masks and stage == "masks" and total > 1:
                start_time, start_count = start = start or (time.monotonic(), done)
                new_count = done - start_count
                has_steady_rate = new_count > min(CORE_COUNT, total // 2)  # the first few all start at once
                if has_steady_rate and (time.monotonic() - start_time) * (total - done) > MIN_DRAFT_SECONDS * new_count:
                    on_slow_masks(executor.latest_stages[stage])
                    on_slow_masks = None
            report_progress(stage, done, total)

        report_progress = self._throttle_progress(job)
        executor = Executor(self._store, progress=handle_progress, cancel=job.cancel)
        with executor.activate():
            yield executor


def _run_discovery_stages(
    executor: Executor, stack: Stack, settings: DiscoverySettings, last_stage: str
) -> ResultViewModel:
    stack.require_content()
    stages, view = discovery.get_cooccurrence_stages(settings), ResultViewModel(settings.method, stack.layout, stack)
    view.tokens = tokens = stages.tokenize_frames(executor, stack, settings)
    if last_stage == "tokens":
        return view
    segmentations = discovery.segment_contexts(executor, stack, settings)
    view.set_segmentations(segmentations, settings.contexts)
    if last_stage == "segmentations":
        return view
    view.affinity = stages.measure_affinity(executor, tokens, segmentations.contexts, settings)
    if last_stage == "objects":
        view.objects = discovery.find_objects(executor, view.affinity, tokens, segmentations, settings)
    return view


def _run_cosegment_stages(
    executor: Executor,
    stack: Stack,
    settings: CosegmentSettings,
    selection: Selection,
    hints: Paint | None,
    last_stage: str,
) -> ResultViewModel:
    stack.require_content()
    frames, view = (
        FrameSource(stack).with_hints(hints or Paint()),
        ResultViewModel(settings.method, stack.layout, stack),
    )
    model = fit_cosegmentation(executor, frames, settings, selection)
    if last_stage == "maps":
        components = assemble_components(model, stack.layout, False, executor.device, Extensions())
        maps: Any = predict_maps(executor, frames, components, None)
        view.read_map = lambda index, _: stack.layout.upsample_to_frame(maps[index].foreground[0], index)
    return view


def _read_draft_mask(masks: Stage[FrameResult], layout: Layout, index: int) -> np.ndarray | None:
    """Until instances are linked, each has its object's id."""
    if not masks.get_path(index).exists():
        return None
    instances = masks.read_record(index, is_lazy=True).instances
    return layout.upsample_to_frame(instances.make_class_lookup()[instances.labels], index, is_labels=True)
