"""The stages of discovery in the default and classic presets, over the patches of key frames."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from napari_cooc.config.schema import DiscoverySettings
from napari_cooc.config.segmenters import parse_segmenter
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.types import Frame
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.engine.views import Windows
from napari_cooc.errors import CoocError
from napari_cooc.features.key_frames import KeyFrameFlow
from napari_cooc.features.patches import PatchFeatures
from napari_cooc.io.stack import Stack
from napari_cooc.masks.extractors import GraphCutExtractor
from napari_cooc.models.discovered_objects import WINDOW_MARGIN, DiscoveredObjectModel, DiscoveredObjectWeights
from napari_cooc.models.self_training import ClassAppearance, SelfTrainer, SelfTrainingParameters
from napari_cooc.pipeline.components import make_feature_extractor
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.motion import FlowSequence, estimate_flow_sequence
from napari_cooc.pipeline.prediction import extract_features
from napari_cooc.pipeline.stage_outputs import WordTokens
from napari_cooc.pipeline.trials import LEARNED_TRIAL_THRESHOLD, segment_sample
from napari_cooc.project.model_state import ModelState, compute_vocabulary_id
from napari_cooc.word_cooccurrence.object_selection import select_objects
from napari_cooc.word_cooccurrence.patch_affinity import count_cooccurrences, merge_affinities, normalize_affinity
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts, PatchSegmenter
from napari_cooc.word_cooccurrence.patch_vocabulary import PatchVocabulary
from napari_cooc.word_cooccurrence.types import accumulate_pair_sums

type PatchTokens = WordTokens[PatchVocabulary]

SAMPLE_FRAME_COUNT = 40
AFFINITY_WINDOW = 8  # key frames, which a region of the `volumes` segmenter may span
# Frames of a video are more alike than photos of a class, so absence needs a lower similarity than in `cosegment`.
LEARNED_TRAINING = SelfTrainingParameters(similarity_bounds=(0.6, 0.6), trial_threshold=LEARNED_TRIAL_THRESHOLD)
HANDMADE_TRAINING = SelfTrainingParameters()


def tokenize_frames(executor: Executor, stack: Stack, settings: DiscoverySettings) -> PatchTokens:
    _, features = _extract_key_frame_features(executor, stack, settings)
    word_count, seed = settings.tokens.patch_words, settings.run.seed

    def fit_vocabulary() -> PatchVocabulary:
        return PatchVocabulary.fit(_read_sample(features), word_count, np.random.default_rng(seed))

    vocabulary = executor.compute_once("vocabulary", PatchVocabulary, fit_vocabulary, features, word_count, seed)
    return _apply_vocabulary(executor, stack, features, vocabulary, settings)


def segment_contexts(executor: Executor, stack: Stack, settings: DiscoverySettings) -> Stage[PatchContexts]:
    flow, features = _extract_key_frame_features(executor, stack, settings)
    segmenter = PatchSegmenter(settings.contexts, settings.tokens.features != "learned", settings.run.seed)
    frames = FrameSource(stack, flow.flows).without_prefetching()
    return executor.map_frames(
        "segmentations", partial(_segment_key_frame, segmenter), frames, features, flow, subset=flow.key_frames
    )


def measure_affinity(
    executor: Executor, tokens: PatchTokens, contexts: Stage[PatchContexts], settings: DiscoverySettings
) -> np.ndarray:
    spans_time = [parse_segmenter(spec)[0] == "volumes" for spec in settings.contexts.segmenters]
    weights, word_count = settings.affinity.weights or [1] * len(spans_time), len(tokens.vocabulary)
    work = partial(count_cooccurrences, word_count=word_count, segmenter_weights=weights, spans_time=spans_time)
    sums = executor.map_frames(
        "affinity", work, Windows(tokens.frames, AFFINITY_WINDOW), Windows(contexts, AFFINITY_WINDOW)
    )
    return normalize_affinity(accumulate_pair_sums(sums, word_count))


def cluster_words(
    executor: Executor,
    affinity: np.ndarray,
    tokens: PatchTokens,
    contexts: Stage[PatchContexts],
    settings: DiscoverySettings,
) -> tuple[Object, ...]:
    executor.report_progress("clusters")
    return select_objects(affinity, _read_sample(tokens.frames), _read_sample(contexts), settings.clusters)


def fit_weights(
    executor: Executor,
    tokens: PatchTokens,
    affinity: np.ndarray | None,
    objects: Sequence[Object],
    settings: DiscoverySettings,
) -> DiscoveredObjectWeights:
    """Self-train a classifier for each of `objects`, with its words as the seed labels."""
    vocabulary, indices, word_sets = tokens.vocabulary, _get_sample_indices(tokens.frames), [o.words for o in objects]
    parameters = LEARNED_TRAINING if settings.tokens.features == "learned" else HANDMADE_TRAINING
    extractor = GraphCutExtractor(
        settings.replace_values("masks", threshold=parameters.trial_threshold).masks, WINDOW_MARGIN
    )

    def run_trial(classes: tuple[ClassAppearance, ...]) -> list[np.ndarray]:
        model = DiscoveredObjectModel(vocabulary, classes, settings.graph)
        trials = segment_sample(executor, tokens.stack, tokens.features, indices, model, extractor)
        return [trial.foreground_fractions for trial in trials]

    def train_weights() -> DiscoveredObjectWeights:
        word_counts = np.sum([np.bincount(t.word_indices, minlength=len(vocabulary)) for t in tokens.frames], axis=0)
        if not word_sets:
            return DiscoveredObjectWeights(vocabulary, (), word_counts)
        grids = [tokens.features[index].decode_grid(vocabulary.descriptor_weights) for index in indices]
        trainer = SelfTrainer(grids, vocabulary.words, parameters, np.random.default_rng(settings.run.seed))
        sample = _read_sample(tokens.frames)
        seed_labels = ([np.isin(frame.word_indices, words) for frame in sample] for words in word_sets)
        return DiscoveredObjectWeights(vocabulary, trainer.train_classes(seed_labels, run_trial), word_counts)

    dependencies = tokens.frames, word_sets, settings.graph, extractor, settings.run.seed
    return executor.compute_once("detectors", DiscoveredObjectWeights, train_weights, *dependencies)


def extend_model[M: ModelState](executor: Executor, stack: Stack, model: M) -> M:
    """Add the frames of `stack` to the vocabulary and the affinity of `model`, and append any new objects."""
    settings, old_weights = model.settings, model.weights
    if not isinstance(old_weights, DiscoveredObjectWeights):
        raise CoocError("Only a discovery model of patches takes more frames: run again on all of them.")
    assert isinstance(settings, DiscoverySettings) and model.affinity is not None
    _, features = _extract_key_frame_features(executor, stack, settings)
    vocabulary = old_weights.vocabulary.append_novel_words(
        _read_sample(features), np.random.default_rng(settings.run.seed)
    )
    tokens = _apply_vocabulary(executor, stack, features, vocabulary, settings)
    contexts = segment_contexts(executor, stack, settings)
    new_affinity = measure_affinity(executor, tokens, contexts, settings)
    new_counts = fit_weights(executor, tokens, new_affinity, (), settings).word_counts
    affinity, word_counts = merge_affinities(model.affinity, old_weights.word_counts, new_affinity, new_counts)

    sample = _read_sample(tokens.frames), _read_sample(contexts)
    objects = select_objects(affinity, *sample, settings.clusters, model.objects)
    new_classes = fit_weights(executor, tokens, affinity, objects[len(model.objects) :], settings).classes
    return replace(
        model,
        weights=DiscoveredObjectWeights(vocabulary, old_weights.classes + new_classes, word_counts),
        objects=tuple(replace(item, vocabulary_id=compute_vocabulary_id(vocabulary)) for item in objects),
        affinity=affinity,
    )


def _extract_key_frame_features(
    executor: Executor, stack: Stack, settings: DiscoverySettings
) -> tuple[FlowSequence, Stage[PatchFeatures]]:
    extractor = make_feature_extractor(settings, executor.device)
    flow = estimate_flow_sequence(executor, stack, settings.tokens)
    return flow, extract_features(executor, FrameSource(stack, flow.flows), extractor, flow.key_frames)


def _apply_vocabulary(
    executor: Executor,
    stack: Stack,
    features: Stage[PatchFeatures],
    vocabulary: PatchVocabulary,
    settings: DiscoverySettings,
) -> PatchTokens:
    tokens = executor.map_frames("tokens", vocabulary.tokenize_patches, features, subset=features.indices)
    return WordTokens(stack.layout, tokens, stack, settings, vocabulary, features)


def _segment_key_frame(
    segmenter: PatchSegmenter, frame: Frame, features: PatchFeatures, key_flows: list[KeyFrameFlow]
) -> PatchContexts:
    assert frame.flow is not None
    previous_key_flow = next((flow for flow in key_flows if flow.key_frame_index < frame.index), None)
    return segmenter.segment_contexts(features, frame.flow, previous_key_flow)


def _get_sample_indices(stage: Stage) -> list[int]:
    return [stage.indices[position] for position in sample_uniform_indices(len(stage.indices), SAMPLE_FRAME_COUNT)]


def _read_sample[R](stage: Stage[R]) -> list[R]:
    return [stage[index] for index in _get_sample_indices(stage)]
