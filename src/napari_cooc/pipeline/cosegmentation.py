"""Fitting for `cosegment`: the one class that a sample of the images has in common."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_cooc.config.fields import ModelKind
from napari_cooc.config.schema import MAX_PATCH_COUNT, CosegmentSettings
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_rows
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError
from napari_cooc.masks.extractors import GraphCutExtractor
from napari_cooc.models.common_object import CommonObjectModel, CommonObjectWeights
from napari_cooc.models.scribbles import compute_scribble_words
from napari_cooc.models.seed_labels import label_common_patches, label_salient_patches
from napari_cooc.models.self_training import ClassAppearance, SelfTrainer, SelfTrainingParameters
from napari_cooc.models.shape_prior import ShapePriorWeights, fit_shape_prior
from napari_cooc.pipeline.components import make_feature_extractor
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.prediction import extract_features
from napari_cooc.pipeline.trials import LEARNED_TRIAL_THRESHOLD, TrialMask, segment_sample
from napari_cooc.project.model_state import ModelState, Selection, Weights

COMMON_OBJECT = Object(1, (), 1.0, "common object")
LEARNED_TRAINING = SelfTrainingParameters(2, similarity_bounds=(0.65, 0.85), trial_threshold=LEARNED_TRIAL_THRESHOLD)
HANDMADE_TRAINING = SelfTrainingParameters()


@dataclass(frozen=True)
class GridCriteria:
    """When small objects get a finer grid of patches."""

    patches_across_object: int = 6
    min_patch_side: int = 8
    """In pixels. Smaller patches show nothing new."""
    min_refit_ratio: float = 2.5
    """The model is fitted again only if the objects need this many times more patches."""
    full_sample_patch_count: int = 1024
    """Finer grids take proportionally fewer images, which bounds the sample's memory."""


GRID_CRITERIA = GridCriteria()


def fit_cosegmentation(
    executor: Executor, frames: FrameSource, settings: CosegmentSettings, selection: Selection
) -> ModelState:
    weights: Weights
    if settings.feature_kind is ModelKind.HARRIS:
        weights = _fit_shape_prior(executor, frames, settings)
    else:
        weights, patch_count = _fit_at_object_scale(executor, frames, settings)
        selection = replace(selection, patch_count=None if patch_count == settings.parts.patches else patch_count)
    return ModelState(settings, selection, weights, (COMMON_OBJECT,))


def _fit_shape_prior(executor: Executor, frames: FrameSource, settings: CosegmentSettings) -> ShapePriorWeights:
    if frames.scribbles:
        raise CoocError("The paper's graph takes no hints: use the default or classic preset, or erase them.")
    features, codebook, alpha = (
        _extract_sample_features(executor, frames, settings),
        settings.codebook,
        settings.graph.alpha,
    )
    return executor.compute_once(
        "codebook",
        ShapePriorWeights,
        lambda: fit_shape_prior(list(features), codebook, alpha),
        features,
        codebook,
        alpha,
    )


def _fit_at_object_scale(
    executor: Executor, frames: FrameSource, settings: CosegmentSettings
) -> tuple[CommonObjectWeights, int]:
    """Return the weights, and the number of patches that they are for."""
    layout, requested_count = frames.stack.layout, settings.parts.patches
    area = np.median([np.prod(layout.get_window_size(index)) for index in range(len(layout))])

    def compute_patch_count(object_width: float) -> int:
        patch_side = max(object_width / GRID_CRITERIA.patches_across_object, GRID_CRITERIA.min_patch_side)
        return int(np.clip(area / patch_side**2, requested_count, MAX_PATCH_COUNT))

    if settings.parts.object_size:
        settings = settings.replace_values("parts", patches=compute_patch_count(settings.parts.object_size))
    weights = _fit_common_object(executor, frames, settings)
    if not settings.parts.object_size and weights.object_width > 0:
        patch_count = compute_patch_count(weights.object_width * area**0.5)
        if patch_count >= GRID_CRITERIA.min_refit_ratio * requested_count:
            settings = settings.replace_values("parts", patches=patch_count)
            weights = _fit_common_object(executor, frames, settings)

    if frames.scribbles:
        features = extract_features(
            executor, frames, make_feature_extractor(settings, executor.device), [*frames.scribbles]
        )
        rows = [compute_scribble_words(features[i].decode_grid(), plane) for i, plane in frames.scribbles.items()]
        weights = weights.add_scribble_words([row for frame_rows in rows for row in frame_rows])
    return weights, settings.parts.patches


def _fit_common_object(executor: Executor, frames: FrameSource, settings: CosegmentSettings) -> CommonObjectWeights:
    features, is_learned = _extract_sample_features(executor, frames, settings), settings.parts.features == "learned"
    parameters = LEARNED_TRAINING if is_learned else HANDMADE_TRAINING
    trial_settings = settings.replace_values(
        "masks",
        threshold=parameters.trial_threshold,
        instances=False,
        tolerance=0,
        min_size=0,
        max_size=0,
        exclude_border=False,
    )
    extractor = GraphCutExtractor(trial_settings.masks)

    def train_weights() -> CommonObjectWeights:
        rng, grids = np.random.default_rng(settings.run.seed), [frame.decode_grid() for frame in features]
        trainer = SelfTrainer(grids, settings.codebook.words, parameters, rng)
        seed_labels = label_common_patches(grids, rng) if is_learned else label_salient_patches(grids)
        trials: list[TrialMask] = []

        def run_trial(classes: tuple[ClassAppearance, ...]) -> list[np.ndarray]:
            model = CommonObjectModel(CommonObjectWeights(trainer.words, classes[0]), settings.graph)
            trials.extend(segment_sample(executor, frames.stack, features, features.indices, model, extractor))
            return [trial.foreground_fractions for trial in trials]

        (appearance,) = trainer.train_classes([seed_labels], run_trial)
        return CommonObjectWeights(trainer.words, appearance, float(np.median([t.object_width for t in trials])))

    return executor.compute_once("codebook", CommonObjectWeights, train_weights, features, trial_settings)


def _extract_sample_features(executor: Executor, frames: FrameSource, settings: CosegmentSettings) -> Stage[Any]:
    full_count = GRID_CRITERIA.full_sample_patch_count
    sample_size = max(2, settings.codebook.pictures * full_count // max(settings.parts.patches, full_count))
    indices = sample_rows(np.arange(len(frames)), sample_size, np.random.default_rng(settings.run.seed)).tolist()
    return extract_features(executor, frames, make_feature_extractor(settings, executor.device), indices)
