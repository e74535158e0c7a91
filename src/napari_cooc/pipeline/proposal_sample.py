"""The proposals of a few frames, which the models of a repeated scene are fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_cooc.core.types import Frame
from napari_cooc.core.views import read_intensity
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.masks.contrast_fusion import find_agreeing_sign
from napari_cooc.models.intensity_trial import MAX_SIDE
from napari_cooc.models.minorities import find_minorities
from napari_cooc.models.recurrence import collect_hints, collect_population
from napari_cooc.models.scale_search import FrameProposals, ProposalExtractor, ProposalWeights
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.prediction import extract_features


@dataclass(frozen=True)
class ProposalSample:
    frames: Stage[FrameProposals]
    weights: ProposalWeights
    object_widths: np.ndarray
    """Of the frames in which something recurs."""

    @property
    def object_width(self) -> float:
        """0 if nothing recurs."""
        return float(np.median(self.object_widths)) if len(self.object_widths) and self.weights.population else 0.0


def sample_proposals(
    executor: Executor,
    frames: FrameSource,
    extractor: ProposalExtractor,
    keeps_minorities: bool,
    indices: Sequence[int],
) -> ProposalSample:
    """`indices` must include the frames that have scribbles."""
    stage = extract_features(executor, frames, extractor, indices)
    signs = executor.map_frames("polarity", _find_frame_sign, frames, stage, subset=indices)

    def fit_weights() -> ProposalWeights:
        hints = collect_hints([(stage[index].proposals, scribbles) for index, scribbles in frames.scribbles.items()])
        choices = [frame.make_choice(ProposalWeights(hints=hints)) for frame in stage]
        if (population := collect_population(choices)) and keeps_minorities:
            population = replace(population, minorities=find_minorities(choices))
        return ProposalWeights(population, hints, _find_common_sign(list(signs)))

    weights = executor.compute_once("recurrence", ProposalWeights, fit_weights, stage, frames.key, keeps_minorities)
    return ProposalSample(stage, weights, np.array([frame.object_width for frame in stage if frame.object_width]))


def _find_frame_sign(frame: Frame, features: FrameProposals) -> int:
    intensity = read_intensity(frame, features.boxes[0], MAX_SIDE)
    labels = features.make_choice(ProposalWeights()).accepted.draw_labels(features.boxes[0], intensity.shape)
    return find_agreeing_sign(labels, intensity)


def _find_common_sign(signs: Sequence[int]) -> int:
    """Return the sign that at least half of `signs` have and none opposes, or else 0."""
    return int(np.sign(sum(signs))) if 2 * abs(sum(signs)) >= len(signs) and not {1, -1} <= set(signs) else 0
