"""Fitting for the scenes that have one class and no vocabulary: an arena, and masks from another tool."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_cooc.config.schema import CosegmentSettings, Settings
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.types import Frame
from napari_cooc.engine.executor import Executor
from napari_cooc.models.background import BackgroundWeights
from napari_cooc.models.given_labels import LabelWeights, read_labels
from napari_cooc.pipeline.arena import fit_arena
from napari_cooc.pipeline.cosegmentation import COMMON_OBJECT
from napari_cooc.pipeline.discovery import check_objects
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.repeated import REPEATED_OBJECT
from napari_cooc.project.model_state import ModelState, Selection, Weights

LABEL_SAMPLE_SIZE = 24
ANIMALS_BY_SIGN = {1: "bright animals", -1: "dark animals", 0: "animals"}


def fit_one_class(
    executor: Executor, frames: FrameSource, settings: Settings, selection: Selection, objects: Sequence[Object] | None
) -> ModelState:
    weights: Weights
    if selection.scene == "arena":
        weights = replace(fit_arena(executor, frames.stack).weights, background=None)
        description = f"{ANIMALS_BY_SIGN[weights.sign]} of {weights.animal_area:.0f} px, against a temporal background"
        selection = replace(selection, model_choice=description)
    else:
        indices = sample_uniform_indices(len(frames), LABEL_SAMPLE_SIZE)
        values = np.concatenate(list(executor.map_frames("labels", _list_labels, frames, subset=indices)))
        weights = LabelWeights(len(np.unique(values[values > 0])) == 1)
    if isinstance(settings, CosegmentSettings):
        return ModelState(settings, selection, weights, (COMMON_OBJECT,))
    return ModelState(
        settings, selection, weights, (REPEATED_OBJECT,) if objects is None else check_objects(objects, None)
    )


def attach_background(executor: Executor, frames: FrameSource, model: ModelState) -> ModelState:
    """Give the model of an arena the background of `frames`. Any other model is returned as it is."""
    if not isinstance(model.weights, BackgroundWeights):
        return model
    image = fit_arena(executor, frames.stack, model.weights.sign).weights.background
    return replace(model, weights=replace(model.weights, background=image))


def _list_labels(frame: Frame) -> np.ndarray:
    return np.unique(read_labels(frame))
