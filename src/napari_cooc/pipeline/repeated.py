"""Fitting for repeated scenes: proposals on a sample, a choice by recurrence, and the cheapest model that agrees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_cooc.config.schema import CosegmentSettings, Settings
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.views import measure_tone_spread
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.io.layout import Layout
from napari_cooc.models import scale_search
from napari_cooc.models.scale_search import ProposalExtractor, ProposalWeights
from napari_cooc.models.student import StudentWeights
from napari_cooc.pipeline.components import make_proposal_extractor
from napari_cooc.pipeline.contrast_fitting import fit_intensity, fit_volume, measure_intensity_agreement
from napari_cooc.pipeline.cosegmentation import COMMON_OBJECT
from napari_cooc.pipeline.discovery import check_objects
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.populations import ChoiceSummary, fit_populations, summarize_choices
from napari_cooc.pipeline.proposal_sample import ProposalSample, sample_proposals
from napari_cooc.pipeline.student_fitting import fit_student, sample_frame_levels
from napari_cooc.project.model_state import ModelState, Selection, Weights, compute_vocabulary_id
from napari_cooc.segmenters.threshold_proposals import ThresholdProposer


@dataclass(frozen=True)
class FitCriteria:
    """Each F1 is with the sample's chosen proposals."""

    sample_frame_count: int = 6
    min_intensity_f1: float = 0.95
    min_screening_f1: float = 0.85
    """In one frame, for the others to be tried, unless it is empty."""
    min_student_f1: float = 0.5
    max_width_ratio: float = 1.4
    """A frame has the set's scale if its objects are within this factor of the median."""
    min_scale_agreement: float = 0.8
    """The fraction of the frames that have it, below which one small model cannot serve."""
    max_tone_spread: float = 25.0
    """Of 255 levels. Frames whose brightness differs more are unlike any sample of them."""
    max_proposal_frame_count: int = 200
    """Longer inputs, like volumes and mosaics, always get the small model."""


CRITERIA = FitCriteria()
REPEATED_OBJECT = Object(1, (0,), 1.0, vocabulary_id=compute_vocabulary_id(None))
ALL_INSTANCES = [((0,), "")], [((0,), REPEATED_OBJECT.vocabulary_id)]  # the words and vocabulary of such a list


def fit_repeated(
    executor: Executor,
    frames: FrameSource,
    settings: Settings,
    selection: Selection,
    objects: Sequence[Object] | None = None,
) -> tuple[ModelState, Stage[ChoiceSummary] | None]:
    """Return the model, and the choices of proposals that it learned from. `objects` replace the populations."""
    weights, selection, sample = _fit_weights(executor, frames, settings, selection)
    summaries = (
        summarize_choices(executor, frames, sample) if sample and frames.stack.layout.depth_axis is None else None
    )
    populations = summaries and fit_populations(summaries, settings.run.seed)
    if objects is not None and [(item.words, item.vocabulary_id) for item in objects] in ALL_INSTANCES:
        populations = None
    words, affinity = (populations.words, populations.affinity) if populations else (None, None)
    if isinstance(settings, CosegmentSettings):
        keeps_all = isinstance(weights, ProposalWeights) or bool(frames.scribbles)
        objects, selection = _choose_common_object(populations.objects if populations else (), keeps_all, selection)
    else:
        objects = (populations.objects if populations else (REPEATED_OBJECT,)) if objects is None else objects
        objects = check_objects(objects, words)
    model = ModelState(settings, selection, weights, objects, affinity, instance_words=words)
    return model, summaries if isinstance(weights, StudentWeights) else None


def _choose_common_object(
    populations: Sequence[Object], keeps_all: bool, selection: Selection
) -> tuple[tuple[Object, ...], Selection]:
    """With `keeps_all`, hints or each frame's own recurrence have chosen already."""
    if len(populations) > 1 and not keeps_all:
        note = f"the largest of {len(populations)} populations, which discover lists"
        selection, populations = replace(selection, model_choice=f"{selection.model_choice}, {note}"), populations[:1]
    return (
        replace(COMMON_OBJECT, words=tuple(sorted(word for item in populations for word in item.words))),
    ), selection


def _fit_weights(
    executor: Executor, frames: FrameSource, settings: Settings, selection: Selection
) -> tuple[Weights, Selection, ProposalSample | None]:
    if selection.polarity:
        return fit_intensity(executor, frames, settings, selection.polarity), selection, None
    indices = sorted({*sample_uniform_indices(len(frames), CRITERIA.sample_frame_count), *frames.scribbles})
    keeps_minorities = not isinstance(settings, CosegmentSettings)
    extractor = ProposalExtractor(ThresholdProposer(), settings.feature_section.object_size)
    sample_thresholds = partial(sample_proposals, executor, replace(frames, scribbles={}), extractor, keeps_minorities)

    if frames.stack.layout.depth_axis is not None and not frames.scribbles:
        sample = sample_thresholds(indices)
        if volume := fit_volume(frames, sample):
            description = f"{volume.polarity} objects {volume.object_width:.0f} px wide, by contrast in 3D"
            return volume, replace(selection, model_choice=description), sample
    screening_sample = sample_thresholds([indices[len(indices) // 2]])
    screening_f1 = measure_intensity_agreement(executor, frames, screening_sample)[0]
    if screening_f1 >= CRITERIA.min_screening_f1 or not screening_sample.object_width:
        f1, polarity = measure_intensity_agreement(executor, frames, sample := sample_thresholds(indices))
        if f1 >= CRITERIA.min_intensity_f1:
            description = f"which agrees with proposals at F1 {f1:.2f}"
            selection = replace(selection, polarity=polarity, model_choice=description)
            return fit_intensity(executor, frames, settings, polarity), selection, sample

    sample = sample_proposals(
        executor, frames, make_proposal_extractor(settings, executor.device), keeps_minorities, indices
    )
    weights, description = _fit_to_proposals(executor, frames, sample, settings)
    return weights, replace(selection, model_choice=description), sample


def _fit_to_proposals(
    executor: Executor, frames: FrameSource, sample: ProposalSample, settings: Settings
) -> tuple[Weights, str]:
    """Return a small model if it can serve all frames, and otherwise what chooses among each frame's own proposals."""
    if not (width := sample.object_width):
        return sample.weights, f"nothing recurs: try {settings.feature_section_name}.object_size or run.scene=large"
    can_propose = _can_propose_everywhere(frames.stack.layout, width)
    if can_propose and len(frames) == 1:
        return sample.weights, f"{width:.0f} px wide, by proposals"
    tone_spread = measure_tone_spread(sample_frame_levels(executor, frames, sample))
    has_scale = np.abs(np.log(sample.object_widths / width)) < np.log(CRITERIA.max_width_ratio)
    if can_propose and (has_scale.mean() < CRITERIA.min_scale_agreement or tone_spread > CRITERIA.max_tone_spread):
        return sample.weights, "by proposals in each frame, at its own scale"
    student = fit_student(executor, frames, sample, settings)
    if can_propose and student.f1 < CRITERIA.min_student_f1:
        return sample.weights, f"by proposals in each frame, as a small model agrees with them at F1 {student.f1:.2f}"
    return student.weights, f"{width:.0f} px wide, by a small model that agrees with proposals at F1 {student.f1:.2f}"


def _can_propose_everywhere(layout: Layout, object_width: float) -> bool:
    if len(layout) > CRITERIA.max_proposal_frame_count or layout.depth_axis is not None:
        return False
    max_area = max(np.prod(layout.get_window_size(index)) for index in range(len(layout)))
    return bool(np.sqrt(max_area) <= scale_search.PARAMETERS.max_side * object_width)
