"""The populations of a repeated scene, and the tokens and proposals that show how they were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_cooc.core.geometry import resize_labels
from napari_cooc.core.lazy import LazyList
from napari_cooc.core.types import Frame, FrameResult, Instances, Tokens
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.features.instance_features import embed_instances
from napari_cooc.features.quantization import find_nearest_words
from napari_cooc.models.scale_search import FrameProposals, ProposalWeights
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.mosaic import MAX_UNTILED_PIXELS
from napari_cooc.pipeline.proposal_sample import ProposalSample
from napari_cooc.project.project import FrameData
from napari_cooc.word_cooccurrence.populations import Populations, find_populations

MAX_SAMPLE_SIDE = int(MAX_UNTILED_PIXELS**0.5)
NO_PROPOSALS = np.zeros((1, 1, 1), np.uint16)


@dataclass(frozen=True)
class ChoiceSummary:
    """Of one frame of the sample."""

    embeddings: np.ndarray
    """Of its instances that no edge cuts off."""
    areas: np.ndarray
    rejected: Tokens
    candidates: np.ndarray


def summarize_choices(executor: Executor, frames: FrameSource, sample: ProposalSample) -> Stage[ChoiceSummary]:
    work = partial(_summarize_choice, sample.weights)
    return executor.map_frames("populations", work, frames, sample.frames, subset=sample.frames.indices)


def fit_populations(summaries: Stage[ChoiceSummary], seed: int) -> Populations | None:
    """Returns None if the sample has no whole instance."""
    embeddings, areas = zip(*((summary.embeddings, summary.areas) for summary in summaries), strict=True)
    return find_populations(embeddings, areas, np.random.default_rng(seed)) if any(map(len, areas)) else None


def _summarize_choice(weights: ProposalWeights, frame: Frame, features: FrameProposals) -> ChoiceSummary:
    choice, box = features.make_choice(weights), features.boxes[0]
    stride = 1 + (max(box[2:] - box[:2]) - 1) // MAX_SAMPLE_SIDE
    rgb = frame.select_pixels(np.s_[box[0] : box[2] : stride, box[1] : box[3] : stride]).rgb
    labels = resize_labels(choice.label_instances(frame, box, MAX_SAMPLE_SIDE), rgb.shape[:2])
    instances = Instances.from_labels(labels, np.ones(labels.max() + 1), frame.spacing)
    is_whole = (instances.regions.bounding_boxes != (0, 0, *labels.shape)).all(axis=1)
    embeddings, areas = embed_instances(instances, rgb, stride)[is_whole], instances.regions.areas[is_whole] * stride**2
    return ChoiceSummary(embeddings, areas, choice.list_rejected(frame.size), choice.draw_candidates(frame.size))


def list_instance_tokens(result: FrameResult, words: np.ndarray) -> Tokens:
    """Return a token for each instance, followed by any proposals that its model rejected."""
    instances = result.instances
    word_indices = np.zeros(len(instances.regions), np.int32)
    if instances.embeddings is not None:
        word_indices = find_nearest_words(instances.embeddings, words)
    tokens = Tokens(instances.regions.centroids, word_indices, instances.shape, result.scores, instances.regions.widths)
    return tokens if result.tokens is None else tokens.append_rows(result.tokens)


def add_sample_proposals(frames: FrameData, summaries: Stage[ChoiceSummary]) -> FrameData:
    """Add the sample's proposals to the data of a model that makes none itself."""
    instance_tokens: Sequence[Tokens] = frames.tokens or ()

    def read_tokens(index: int) -> Tokens:
        tokens = instance_tokens[index]
        return tokens.append_rows(summaries[index].rejected) if index in summaries.indices else tokens

    def read_candidates(index: int) -> np.ndarray:
        return summaries[index].candidates[None] if index in summaries.indices else NO_PROPOSALS

    tokens = LazyList(read_tokens, len(summaries)) if instance_tokens else None
    return replace(frames, tokens=tokens, segmentations=LazyList(read_candidates, len(summaries)))
