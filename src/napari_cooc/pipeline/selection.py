"""Choosing the kind of scene, from the settings or else from the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.config.schema import Settings
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.core.types import Frame
from napari_cooc.engine.executor import Executor
from napari_cooc.errors import CoocError
from napari_cooc.features.scene_statistics import SceneStatistics, measure_scene_statistics
from napari_cooc.io.layers import holds_labels
from napari_cooc.io.opening import is_video
from napari_cooc.io.stack import Stack
from napari_cooc.models.scale_search import ProposalExtractor, ProposalWeights
from napari_cooc.pipeline.arena import shows_arena
from napari_cooc.pipeline.frames import FrameSource
from napari_cooc.project.model_state import Selection
from napari_cooc.segmenters.threshold_proposals import ThresholdProposer

SAMPLE_FRAME_COUNT = 9
MAX_MEASURED_SIDE = 4096
MAX_LARGE_SCENE_PIXELS = 150_000_000
INSTRUMENT_EVIDENCE = 2.0  # of depth, or of more than 8 bits, which cameras for photographs seldom record
VIDEO_EVIDENCE = -1.0  # of a video file, which instruments seldom write
MAX_HUE_CONCENTRATION = 0.9
MIN_CLEAR_EVIDENCE = 1.0
DECISIVE_EVIDENCE = 3.0  # of stain, or of clear objects in grey frames, which are looked for only where it would decide
MIN_STAINED_FRACTION, MAX_GREY_VARIETY = 0.8, 0.03
MIN_CLEAR_SCORE, MIN_CLEAR_COUNT, MIN_CLEAR_COVERAGE = 0.85, 4, 0.15


@dataclass(frozen=True)
class Cue:
    """Its evidence for a repeated scene is `weight` times the log of the ratio of `neutral` to a statistic."""

    weight: float
    neutral: float
    offset: float
    """Added to both, which bounds the evidence."""
    repeated_reason: str
    large_reason: str

    def compute_evidence(self, values: Sequence[float]) -> float:
        return self.weight * float(np.log((self.neutral + self.offset) / (np.median(values) + self.offset)))


COARSE_VARIANCE = Cue(3.0, 0.3, 0.05, "all parts of a frame look alike", "large regions differ from each other")
CLUTTER = Cue(1.0, 0.08, 0.02, "the background is plain", "the background is cluttered")
COLOR_VARIETY = Cue(1.5, 0.06, 0.05, "there are few hues", "there are many hues")
RECTILINEARITY = Cue(1.5, 0.07, 0.05, "edges run in all directions", "many edges are straight")


@dataclass(frozen=True)
class _FrameStatistics:
    scene: SceneStatistics | None
    is_deep: bool


def select_scene(executor: Executor, stack: Stack, settings: Settings) -> Selection:
    contrast, contrast_key = settings.feature_section.contrast, f"{settings.feature_section_name}.contrast"
    if settings.requested_scene == "labels" or (settings.requested_scene == "auto" and holds_labels(stack.series)):
        return Selection("labels", "the input is masks", model_choice="tracked as they are")
    if settings.requested_scene == "arena":
        return Selection("arena", "run.scene is arena")
    if contrast in ("bright", "dark"):
        return Selection("repeated", f"{contrast_key} is {contrast}", contrast)
    if settings.requested_scene == "large":
        return Selection("large", f"{contrast_key} is off" if contrast == "off" else "run.scene is large")
    if settings.requested_scene == "repeated":
        return Selection("repeated", "run.scene is repeated")

    indices = sample_uniform_indices(len(stack), SAMPLE_FRAME_COUNT)
    sample = list(executor.map_frames("scene", _measure_frame, FrameSource(stack), subset=indices))
    if not (statistics := [frame.scene for frame in sample if frame.scene]):
        return Selection("large", "the sampled frames are uniform")
    if stack.layout.depth_axis is not None or all(frame.is_deep for frame in sample):
        return weigh_scene(statistics, INSTRUMENT_EVIDENCE)
    if settings.method == "discover" and shows_arena(executor, stack):
        return Selection("arena", "the camera is fixed, and a steady number of small objects move")
    format_evidence = VIDEO_EVIDENCE * is_video(stack.series)
    selection = weigh_scene(statistics, format_evidence)
    if selection.scene == "large" and weigh_scene(statistics, format_evidence + DECISIVE_EVIDENCE).scene == "repeated":
        reason = _find_decisive_cue(executor, stack, statistics)
        return Selection("repeated", reason) if reason else selection
    return selection


def _find_decisive_cue(executor: Executor, stack: Stack, statistics: Sequence[SceneStatistics]) -> str | None:
    if np.median([frame.stained_fraction for frame in statistics]) >= MIN_STAINED_FRACTION:
        return "it has the colours of stained tissue"
    if np.median([frame.color_variety for frame in statistics]) <= MAX_GREY_VARIETY:
        indices = sample_uniform_indices(len(stack), SAMPLE_FRAME_COUNT // 3)
        coverages = executor.map_frames("coverage", _measure_coverage, FrameSource(stack), subset=indices)
        if np.median(list(coverages)) >= MIN_CLEAR_COVERAGE:
            return "several clear objects of one kind cover much of a frame"
    return None


def check_frame_sizes(stack: Stack, selection: Selection) -> None:
    """Only a repeated scene is segmented in tiles."""
    pixel_counts = [math.prod(stack.layout.get_window_size(index)) for index in range(len(stack))]
    if selection.scene != "repeated" and max(pixel_counts) > MAX_LARGE_SCENE_PIXELS:
        raise CoocError(
            f"Frame {stack.layout.names[np.argmax(pixel_counts)]} has over {MAX_LARGE_SCENE_PIXELS:,} pixels, and the "
            f"scene is {selection.scene}: crop or shrink it, or for a mosaic of small objects set run.scene=repeated."
        )


def weigh_scene(statistics: Sequence[SceneStatistics], format_evidence: float) -> Selection:
    """Add up the cues, and the evidence of the file format. The reason names the strongest."""
    if format_evidence <= 0 and np.median([_shows_one_colored_object(frame) for frame in statistics]) > 0.5:
        return Selection("large", "one small region on a cluttered background has a hue of its own")
    evidence = {
        COARSE_VARIANCE: COARSE_VARIANCE.compute_evidence([frame.coarse_variance for frame in statistics]),
        CLUTTER: CLUTTER.compute_evidence([frame.clutter for frame in statistics]),
        COLOR_VARIETY: COLOR_VARIETY.compute_evidence([frame.color_variety for frame in statistics]),
        RECTILINEARITY: RECTILINEARITY.compute_evidence([frame.rectilinearity for frame in statistics]),
    }
    total = sum(evidence.values()) + format_evidence
    doubt = ". The evidence is weak: if the masks are wrong, set run.scene={}" * (abs(total) < MIN_CLEAR_EVIDENCE)
    if total > 0:
        return Selection("repeated", max(evidence, key=evidence.__getitem__).repeated_reason + doubt.format("large"))
    return Selection("large", min(evidence, key=evidence.__getitem__).large_reason + doubt.format("repeated"))


def _shows_one_colored_object(statistics: SceneStatistics) -> bool:
    return statistics.hue_concentration > MAX_HUE_CONCENTRATION and statistics.clutter > CLUTTER.neutral / 2


def _measure_coverage(frame: Frame) -> float:
    """Return the fraction of `frame` in threshold proposals that clearly recur."""
    features = ProposalExtractor(ThresholdProposer()).extract_features(frame)
    choice = features.make_choice(ProposalWeights())
    areas = choice.accepted.areas[choice.scores.scores[choice.rows] > MIN_CLEAR_SCORE]
    return float(areas.sum() / features.frame_size.prod()) if len(areas) >= MIN_CLEAR_COUNT else 0.0


def _measure_frame(frame: Frame) -> _FrameStatistics:
    return _FrameStatistics(
        measure_scene_statistics(frame.subsample_pixels(MAX_MEASURED_SIDE).rgb),
        frame.pixels.itemsize > 1 and frame.pixels.shape[2] != 3,
    )
