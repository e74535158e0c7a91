"""The trial masks of self-training: a model applied to its sample, at a reduced size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_cooc.core.geometry import compute_foreground_fraction
from napari_cooc.core.protocols import ForegroundModel
from napari_cooc.core.regions import measure_object_width
from napari_cooc.core.types import Frame
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.features.patches import PatchFeatures
from napari_cooc.io.stack import Stack
from napari_cooc.masks.extractors import GraphCutExtractor
from napari_cooc.pipeline.frames import FrameSource

# Network tokens see beyond their patch, so seed labels have a halo, which a higher threshold removes.
LEARNED_TRIAL_THRESHOLD = 0.7


@dataclass(frozen=True)
class TrialMask:
    foreground_fractions: np.ndarray
    """(class_count, rows, columns)."""
    object_width: float
    """As a fraction of the square root of the frame's area."""


def segment_sample(
    executor: Executor,
    stack: Stack,
    features: Stage[PatchFeatures],
    sample_indices: Sequence[int],
    model: ForegroundModel[PatchFeatures],
    extractor: GraphCutExtractor,
) -> list[TrialMask]:
    work, frames = partial(_segment_frame, model, extractor), FrameSource(stack).without_prefetching()
    return list(executor.map_frames("trial masks", work, frames, features, subset=sample_indices))


def _segment_frame(
    model: ForegroundModel[PatchFeatures], extractor: GraphCutExtractor, frame: Frame, features: PatchFeatures
) -> TrialMask:
    likelihoods = model.predict_probabilities(frame, features).foreground
    class_mask, grid_shape = extractor.compute_class_mask(features.layout.image, likelihoods), features.saliency.shape
    fractions = [compute_foreground_fraction(class_mask == index + 1, grid_shape) for index in range(len(likelihoods))]
    return TrialMask(np.array(fractions), measure_object_width(class_mask > 0) / class_mask.size**0.5)
