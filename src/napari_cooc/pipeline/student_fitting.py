"""Training the small model of a repeated scene on a sample's chosen proposals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_cooc.config.schema import Settings
from napari_cooc.core.types import Frame
from napari_cooc.core.views import fit_tone_curve, sample_levels
from napari_cooc.engine.executor import Executor
from napari_cooc.masks.instance_maps import InstanceMapExtractor
from napari_cooc.models import student_training
from napari_cooc.models.examples import Example, Examples, compute_f1, count_matches, make_examples
from napari_cooc.models.scale_search import FrameProposals, ProposalWeights
from napari_cooc.models.student import StudentModel, StudentWeights, compute_student_zoom
from napari_cooc.networks.device import select_torch_device
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.proposal_sample import ProposalSample


@dataclass(frozen=True)
class Student:
    weights: StudentWeights
    f1: float
    """With the examples that it was trained on."""


def sample_frame_levels(executor: Executor, frames: FrameSource, sample: ProposalSample) -> list[np.ndarray]:
    return list(executor.map_frames("levels", sample_levels, frames, subset=sample.frames.indices))


def fit_student(executor: Executor, frames: FrameSource, sample: ProposalSample, settings: Settings) -> Student:
    is_network, seed = settings.feature_section.features == "learned", settings.run.seed
    torch_device, indices = select_torch_device(executor.device) if is_network else "cpu", sample.frames.indices

    def count_steps() -> Iterator[int]:
        for step in range(student_training.PARAMETERS.step_count):
            executor.report_progress("training", step, student_training.PARAMETERS.step_count)
            yield step

    def train_student() -> Student:
        tone_curve = fit_tone_curve(sample_frame_levels(executor, frames, sample))
        work = partial(_make_examples, sample.weights, tone_curve, compute_student_zoom(sample.object_width))
        stage = executor.map_frames("examples", work, frames, sample.frames, subset=indices)
        examples, rng = [item for frame in stage for item in frame.items], np.random.default_rng(seed)
        if is_network:
            layers = student_training.train_network(examples, count_steps(), rng, torch_device)
        else:
            layers = student_training.train_perceptron(examples, rng)
        weights = StudentWeights(sample.object_width, tone_curve, examples[0].image.shape[2], layers)
        return Student(weights, _measure_agreement(StudentModel(weights, torch_device), examples))

    return executor.compute_once("training", Student, train_student, sample.frames, frames.key, seed, torch_device)


def _make_examples(
    weights: ProposalWeights, tone_curve: np.ndarray, zoom: float, frame: Frame, features: FrameProposals
) -> Examples:
    return Examples(tuple(make_examples(frame, features.make_choice(weights), features.boxes, tone_curve, zoom)))


def _measure_agreement(model: StudentModel, examples: Sequence[Example]) -> float:
    extractor, counts = InstanceMapExtractor(0.5), np.zeros(3)
    for example in examples:
        foreground, distance = np.moveaxis(model.predict_image(example.image), 2, 0)
        counts += count_matches(extractor.label_objects(foreground, distance), example.labels, example.is_known, 0.5)
    return compute_f1(counts)
