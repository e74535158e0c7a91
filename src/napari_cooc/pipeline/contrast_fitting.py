"""Fitting the two models of a repeated scene that need only contrast: that of frames, and that of volumes."""

from functools import partial

import numpy as np

from napari_cooc.config.schema import Settings
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.engine.executor import Executor
from napari_cooc.features.intensity import Polarity
from napari_cooc.models import intensity, volume
from napari_cooc.models.examples import compute_f1
from napari_cooc.models.intensity import IntensityModel, IntensityWeights
from napari_cooc.models.intensity_trial import POLARITIES, count_intensity_matches
from napari_cooc.models.volume import VolumeModel, VolumeWeights
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.pipeline.proposal_sample import ProposalSample
from napari_cooc.pipeline.volumes import count_voxels

MIN_VOLUME_CORRELATION = 0.45  # of intensity with the chosen proposals


def measure_intensity_agreement(
    executor: Executor, frames: FrameSource, sample: ProposalSample
) -> tuple[float, Polarity]:
    """Return the intensity model's F1 with the chosen proposals, for the polarity that has the higher one."""
    work = partial(count_intensity_matches, sample.weights)
    counts = executor.map_frames("threshold", work, frames, sample.frames, subset=sample.frames.indices)
    return max(zip(map(compute_f1, np.sum(list(counts), axis=0)), POLARITIES, strict=True))


def fit_intensity(executor: Executor, frames: FrameSource, settings: Settings, polarity: Polarity) -> IntensityWeights:
    """Only hints teach it anything."""
    if not frames.scribbles:
        return IntensityWeights()
    model, seed = IntensityModel(polarity, settings.feature_section.object_size), settings.run.seed
    indices = sorted({*sample_uniform_indices(len(frames), intensity.PARAMETERS.frame_count), *frames.scribbles})

    def fit_weights() -> IntensityWeights:
        return IntensityWeights(model.fit_pixel_weights((frames[i] for i in indices), np.random.default_rng(seed)))

    return executor.compute_once("hints", IntensityWeights, fit_weights, frames.key, model, seed)


def fit_volume(frames: FrameSource, sample: ProposalSample) -> VolumeWeights | None:
    """The frames are planes of volumes. Returns None unless the chosen proposals are bright or dark in them."""
    layout, width = frames.stack.layout, sample.object_width
    if not width:
        return None
    model, correlations = VolumeModel(VolumeWeights("bright", width)), []
    if count_voxels(layout, model.weights.zoom) > volume.PARAMETERS.max_voxel_count:
        return None
    for index in sample.frames.indices:
        plane, accepted = (
            model.extract_features(frames[index]),
            sample.frames[index].make_choice(sample.weights).accepted,
        )
        labels = accepted.draw_labels((0, 0, *layout.get_window_size(index)), plane.shape)
        correlations.append(volume.measure_object_contrast(plane, labels, width * model.weights.zoom))
    if abs(correlation := np.median([value for value in correlations if value] or 0)) < MIN_VOLUME_CORRELATION:
        return None
    return VolumeWeights("bright" if correlation > 0 else "dark", width)
