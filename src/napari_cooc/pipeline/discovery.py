"""Fitting for `discover`: tokens and segmentations → affinity → objects → a model that detects them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from napari_cooc.config.fields import ModelKind
from napari_cooc.config.schema import DiscoverySettings
from napari_cooc.core.lazy import LazyList
from napari_cooc.core.objects import Object, renumber_objects
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError, StaleObjects
from napari_cooc.io.stack import Stack
from napari_cooc.pipeline import patch_discovery, sift_discovery
from napari_cooc.pipeline.stage_outputs import FrameSegmentations, WordTokens
from napari_cooc.project.model_state import ModelState, Selection, Weights, compute_vocabulary_id


class CooccurrenceStages(Protocol):
    """The stages of Stepleton and Lee, for one kind of token."""

    def tokenize_frames(self, executor: Executor, stack: Stack, settings: DiscoverySettings) -> WordTokens[Any]: ...

    def segment_contexts(self, executor: Executor, stack: Stack, settings: DiscoverySettings) -> Stage[Any]: ...

    def measure_affinity(
        self, executor: Executor, tokens: WordTokens[Any], contexts: Stage[Any], settings: DiscoverySettings
    ) -> np.ndarray: ...

    def cluster_words(
        self,
        executor: Executor,
        affinity: np.ndarray,
        tokens: WordTokens[Any],
        contexts: Stage[Any],
        settings: DiscoverySettings,
    ) -> tuple[Object, ...]: ...

    def fit_weights(
        self,
        executor: Executor,
        tokens: WordTokens[Any],
        affinity: np.ndarray | None,
        objects: Sequence[Object],
        settings: DiscoverySettings,
    ) -> Weights: ...


def get_cooccurrence_stages(settings: DiscoverySettings) -> CooccurrenceStages:
    if settings.feature_kind is ModelKind.SIFT:
        return sift_discovery
    return patch_discovery


def fit_discovery(
    executor: Executor,
    stack: Stack,
    settings: DiscoverySettings,
    selection: Selection,
    objects: Sequence[Object] | None = None,
) -> tuple[ModelState, Sequence[np.ndarray]]:
    """Return the model, and the segmentations that it was fitted on. `objects` take the place of clustering."""
    stages = get_cooccurrence_stages(settings)
    tokens = stages.tokenize_frames(executor, stack, settings)
    objects = None if objects is None else check_objects(objects, tokens.vocabulary)
    segmentations = segment_contexts(executor, stack, settings)
    affinity = stages.measure_affinity(executor, tokens, segmentations.contexts, settings)
    objects = find_objects(executor, affinity, tokens, segmentations, settings) if objects is None else objects
    weights = stages.fit_weights(executor, tokens, affinity, objects, settings)
    return ModelState(settings, selection, weights, objects, affinity), segmentations.frames


def segment_contexts(executor: Executor, stack: Stack, settings: DiscoverySettings) -> FrameSegmentations:
    contexts = get_cooccurrence_stages(settings).segment_contexts(executor, stack, settings)
    labels = LazyList(lambda index: contexts[index].labels, len(contexts))
    return FrameSegmentations(stack.layout, labels, contexts, settings.contexts)


def find_objects(
    executor: Executor,
    affinity: np.ndarray,
    tokens: WordTokens[Any],
    segmentations: FrameSegmentations,
    settings: DiscoverySettings,
) -> tuple[Object, ...]:
    objects = get_cooccurrence_stages(settings).cluster_words(
        executor, affinity, tokens, segmentations.contexts, settings
    )
    vocabulary_id = compute_vocabulary_id(tokens.vocabulary)
    return tuple(replace(item, vocabulary_id=vocabulary_id) for item in objects)


def check_objects(objects: Sequence[Object], vocabulary: Any) -> tuple[Object, ...]:
    """Return a user's `objects`, numbered from 1, or raise `CoocError` unless their words are those of `vocabulary`."""
    vocabulary_id, word_count = compute_vocabulary_id(vocabulary), 1 if vocabulary is None else len(vocabulary)
    for item in objects:
        has_valid_words = item.words and all(0 <= word < word_count for word in item.words)
        if item.vocabulary_id not in ("", vocabulary_id) or not has_valid_words:
            raise StaleObjects(
                f"objects has {item.label}, whose words are from another vocabulary: use the input and the settings "
                "of the run that found it, or that result's model.apply."
            )
    max_count = 1 if vocabulary is None else np.iinfo(np.uint8).max
    if len(objects) > max_count:
        raise CoocError(f"objects has {len(objects)} entries: give at most {max_count} for this scene.")
    return renumber_objects(replace(item, vocabulary_id=vocabulary_id) for item in objects)
