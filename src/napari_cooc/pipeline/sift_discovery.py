"""The stages of discovery as they were published: SIFT and colour words, mean-shift contexts and FindClusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_cooc.config.schema import DiscoverySettings
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.types import Tokens
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.engine.views import Windows
from napari_cooc.features.keypoints import SiftFeatures
from napari_cooc.io.stack import Stack
from napari_cooc.models.word_coverage import WordCoverageWeights
from napari_cooc.pipeline.components import make_feature_extractor
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.prediction import extract_features
from napari_cooc.pipeline.stage_outputs import WordTokens
from napari_cooc.word_cooccurrence.cluster_consensus import group_cluster_runs
from napari_cooc.word_cooccurrence.find_clusters import find_clusters
from napari_cooc.word_cooccurrence.keypoint_tracking import find_track_visits
from napari_cooc.word_cooccurrence.sift_affinity import count_shared_segments, segment_frame_contexts
from napari_cooc.word_cooccurrence.sift_vocabulary import SiftVocabulary, bind_words, filter_visual_words
from napari_cooc.word_cooccurrence.types import Contexts, accumulate_pair_sums

SAMPLE_FRAME_COUNT = 50
TRACK_WINDOW = 16  # frames within which a keypoint is tracked
AFFINITY_WINDOW = 16  # fixed, so that sums are taken in one order


@dataclass(frozen=True)
class _ClusterRuns:
    concatenated_words: np.ndarray
    sizes: np.ndarray


def tokenize_frames(executor: Executor, stack: Stack, settings: DiscoverySettings) -> WordTokens[SiftVocabulary]:
    features = extract_features(executor, FrameSource(stack), make_feature_extractor(settings, executor.device))
    dependencies = features, settings.tokens, settings.run.seed

    def fit_centers() -> SiftVocabulary:
        sample = [features[index] for index in sample_uniform_indices(len(features), SAMPLE_FRAME_COUNT)]
        return SiftVocabulary.fit_centers(sample, settings.tokens, np.random.default_rng(settings.run.seed))

    centers = executor.compute_once("vocabulary", SiftVocabulary, fit_centers, *dependencies)
    quantized = executor.map_frames("words", centers.quantize_features, features)
    bind_centers = partial(_bind_and_cull, executor, centers, features, quantized, settings)
    vocabulary = executor.compute_once("binding", SiftVocabulary, bind_centers, *dependencies)
    tokens = executor.map_frames("tokens", vocabulary.bind_tokens, quantized)
    return WordTokens(stack.layout, tokens, stack, settings, vocabulary, features)


def _bind_and_cull(
    executor: Executor,
    centers: SiftVocabulary,
    features: Stage[SiftFeatures],
    quantized: Stage[Tokens],
    settings: DiscoverySettings,
) -> SiftVocabulary:
    sift_count = len(centers.sift_centers)
    groups = np.arange(sift_count)
    if settings.tokens.track and sift_count:
        windows = Windows(features, TRACK_WINDOW, overlap=1), Windows(quantized, TRACK_WINDOW, overlap=1)
        groups = bind_words(executor.map_frames("keypoint tracks", find_track_visits, *windows), sift_count)
    groups_by_frame = (groups[tokens.word_indices[tokens.word_indices < sift_count]] for tokens in quantized)
    return centers.merge_centers(groups, filter_visual_words(groups_by_frame, sift_count, settings.tokens))


def segment_contexts(executor: Executor, stack: Stack, settings: DiscoverySettings) -> Stage[Contexts]:
    work = partial(segment_frame_contexts, longest_side=settings.frames.size, settings=settings.contexts)
    return executor.map_frames("segmentations", work, FrameSource(stack))


def measure_affinity(
    executor: Executor, tokens: WordTokens[SiftVocabulary], contexts: Stage[Contexts], settings: DiscoverySettings
) -> np.ndarray:
    word_count = len(tokens.vocabulary)
    work = partial(count_shared_segments, word_count=word_count, settings=settings.affinity)
    sums = executor.map_frames(
        "affinity", work, Windows(tokens.frames, AFFINITY_WINDOW), Windows(contexts, AFFINITY_WINDOW)
    )
    # Rounded, so that an affinity that equals α is not pushed over it by the order of a sum.
    return (accumulate_pair_sums(sums, word_count) / len(tokens)).round(12)


def cluster_words(
    executor: Executor, affinity: np.ndarray, tokens: object, contexts: object, settings: DiscoverySettings
) -> tuple[Object, ...]:
    """FindClusters needs only the affinity."""
    runs = _run_find_clusters(executor, affinity, settings)
    word_sets = [set(words.tolist()) for words in np.split(runs.concatenated_words, runs.sizes.cumsum()[:-1])]
    return group_cluster_runs(word_sets, settings.clusters.objects)


def fit_weights(
    executor: Executor,
    tokens: WordTokens[SiftVocabulary],
    affinity: np.ndarray | None,
    objects: Sequence[Object],
    settings: DiscoverySettings,
) -> WordCoverageWeights:
    sizes = np.zeros(0, int) if affinity is None else _run_find_clusters(executor, affinity, settings).sizes
    return WordCoverageWeights(tokens.vocabulary, np.bincount(sizes))


def _run_find_clusters(executor: Executor, affinity: np.ndarray, settings: DiscoverySettings) -> _ClusterRuns:
    arguments = settings.clusters.alpha, settings.clusters.beta, settings.clusters.runs, settings.run.seed

    def run_clustering() -> _ClusterRuns:
        runs = find_clusters(affinity, *arguments)
        return _ClusterRuns(np.concatenate([sorted(run) for run in runs]), np.array([len(run) for run in runs]))

    return executor.compute_once("clusters", _ClusterRuns, run_clustering, affinity, arguments)
