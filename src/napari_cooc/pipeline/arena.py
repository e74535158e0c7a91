"""Telling an arena from other scenes, and fitting its background to a sample of the frames."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from skimage.segmentation import clear_border

from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.engine.executor import Executor
from napari_cooc.errors import CoocError
from napari_cooc.io.opening import is_video
from napari_cooc.io.stack import Stack
from napari_cooc.masks.animals import count_animals, estimate_animal_area
from napari_cooc.models import background
from napari_cooc.models.background import BackgroundWeights
from napari_cooc.pipeline.frames import FrameSource


@dataclass(frozen=True)
class ArenaCriteria:
    """Areas are fractions of the frame."""

    sample_frame_count: int = 41
    min_video_frame_count: int = 30
    min_frame_count: int = 100
    """Of an input that is no video file, since time-lapses of cells are shorter, and can look much the same."""
    max_changed_area: float = 0.2
    """Between two of a few frames, in the median. With a camera that moves, more changes."""
    change_level: int = 15
    max_animal_area: float = 0.025
    max_total_area: float = 0.15
    min_explained_fraction: float = 0.8
    """Of the foreground, that lies in regions as large as an animal."""
    min_single_fraction: float = 0.5
    """Of those regions, whose area is within `max_single_ratio` of an animal's."""
    max_single_ratio: float = 1.6
    max_count_ratio: float = 1.25
    """Between the upper and the lower quartile of the number of animals."""
    max_still_count: int = 4
    """Of the objects like animals that lie in the background, as cells would."""
    max_video_still_count: int = 20


CRITERIA = ArenaCriteria()


@dataclass(frozen=True)
class ArenaFit:
    weights: BackgroundWeights
    is_plausible: bool
    still_count: int = 0


def shows_arena(executor: Executor, stack: Stack) -> bool:
    layout = stack.layout
    min_count = CRITERIA.min_video_frame_count if is_video(stack.series) else CRITERIA.min_frame_count
    if layout.sequence_length != len(layout) or len(layout) < min_count or not layout.has_uniform_size:
        return False
    indices = sample_uniform_indices(len(stack), CRITERIA.sample_frame_count)[:: CRITERIA.sample_frame_count // 4]
    greys = background.equalize_light(
        list(executor.map_frames("grey", background.read_grey, FrameSource(stack), subset=indices))
    )
    changed_areas = (np.abs(np.diff(greys.astype(np.int16), axis=0)) > CRITERIA.change_level).mean(axis=(1, 2))
    if np.median(changed_areas) > CRITERIA.max_changed_area:
        return False
    max_still_count = CRITERIA.max_video_still_count if is_video(stack.series) else CRITERIA.max_still_count
    return (fit := fit_arena(executor, stack)).is_plausible and fit.still_count <= max_still_count


def fit_arena(executor: Executor, stack: Stack, sign: int | None = None) -> ArenaFit:
    """`sign` is that of `BackgroundWeights`, if it is known."""
    layout = stack.layout
    if layout.sequence_length != len(layout) or len(layout) < 3 or not layout.has_uniform_size:
        raise CoocError(f"An arena needs one sequence of 3 or more frames of one size, not {stack}: change run.scene.")
    indices = sample_uniform_indices(len(stack), CRITERIA.sample_frame_count)
    sample = executor.map_frames("grey", background.read_grey, FrameSource(stack), subset=indices)
    pixel_count = int(np.prod(layout.get_window_size(0)))
    return executor.compute_once(
        "background", ArenaFit, lambda: _fit_sample(list(sample), sign, pixel_count), sample, sign
    )


def _fit_sample(frames: list[np.ndarray], sign: int | None, frame_pixel_count: int) -> ArenaFit:
    greys = background.equalize_light(frames)
    sign = background.find_animal_sign(greys) if sign is None else sign
    image = background.estimate_background(greys, sign)
    differences = np.array([background.compute_difference(grey, image, sign) for grey in greys])
    threshold = background.fit_threshold(differences)
    areas = [_measure_component_areas(mask) / mask.size for mask in differences > threshold]
    weights = BackgroundWeights(sign, threshold, 0.0, image)
    if not (animal_area := estimate_animal_area(areas)):
        return ArenaFit(replace(weights, animal_area=1.0), False)
    is_plausible, still_count = (
        _is_plausible(areas, animal_area),
        _count_still_objects(weights, animal_area * image.size),
    )
    return ArenaFit(replace(weights, animal_area=animal_area * frame_pixel_count), is_plausible, still_count)


def _count_still_objects(weights: BackgroundWeights, animal_area: float) -> int:
    """Return how many regions inside the background have an animal's contrast, and are no larger than a few."""
    assert weights.background is not None
    window = np.ones((int(3 * animal_area**0.5) | 1,) * 2, np.uint8)
    contrast = cv2.morphologyEx(
        weights.background, cv2.MORPH_TOPHAT if weights.sign > 0 else cv2.MORPH_BLACKHAT, window
    )
    areas = _measure_component_areas(clear_border(contrast > weights.threshold))
    return int(np.isin(count_animals(areas, animal_area), (1, 2)).sum())


def _measure_component_areas(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]


def _is_plausible(areas_by_frame: list[np.ndarray], animal_area: float) -> bool:
    low, high = np.quantile([count_animals(areas, animal_area).sum() for areas in areas_by_frame], (0.25, 0.75))
    areas = np.concatenate(areas_by_frame)
    large_areas = areas[count_animals(areas, animal_area) > 0]
    is_single = np.abs(np.log(large_areas / animal_area)) < np.log(CRITERIA.max_single_ratio)
    return bool(
        animal_area <= CRITERIA.max_animal_area
        and areas.sum() <= CRITERIA.max_total_area * len(areas_by_frame)
        and is_single.mean() >= CRITERIA.min_single_fraction
        and large_areas.sum() >= CRITERIA.min_explained_fraction * areas.sum()
        and 0 < high <= CRITERIA.max_count_ratio * low
    )
