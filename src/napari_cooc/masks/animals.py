"""The instance extractor of an arena, and the size and number of its animals."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from napari_cooc.core.geometry import resize_image
from napari_cooc.core.regions import map_labels, measure_regions
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.masks.basins import label_basins

MIN_AREA_RATIO = 0.25  # of a region to an animal: smaller ones are debris, limbs or noise
MIN_PAIR_RATIO, MIN_PART_RATIO = 1.4, 0.55  # a larger region is split at its necks, if each part is that large
MAX_NECK_RATIO = 0.7


@dataclass(frozen=True)
class AnimalExtractor:
    threshold: float
    animal_area: float

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        likelihood = maps.foreground[0]
        likelihood = likelihood if likelihood.shape == frame.size else resize_image(likelihood, frame.size)
        components = cv2.connectedComponents((likelihood > self.threshold).view(np.uint8))[1]
        regions = measure_regions(components)
        regions = regions.select_rows(regions.areas >= MIN_AREA_RATIO * self.animal_area)
        max_count = len(regions) + int(regions.areas.sum() / (MIN_PART_RATIO * self.animal_area))
        lookup, count = np.zeros(int(components.max()) + 1, np.min_scalar_type(max_count)), len(regions)
        lookup[regions.labels] = np.arange(1, count + 1)
        labels = map_labels(lookup, components)
        for row in np.flatnonzero(regions.areas >= MIN_PAIR_RATIO * self.animal_area).tolist():
            top, left, bottom, right = regions.bounding_boxes[row]
            window = labels[top:bottom, left:right]
            parts = self._split_region(window == row + 1)
            window[parts > 1] = count - 1 + parts[parts > 1]
            count += int(parts.max()) - 1
        return Instances.from_labels(labels, np.ones(count + 1), frame.spacing)

    def _split_region(self, mask: np.ndarray) -> np.ndarray:
        distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
        heights = cv2.GaussianBlur(distance, (0, 0), 1) * mask
        parts = label_basins(heights, MAX_NECK_RATIO, float(heights.max()) / 2)
        is_animal = np.bincount(parts[mask]) >= MIN_PART_RATIO * self.animal_area
        return _absorb_parts(parts, is_animal) * mask if is_animal.sum() > 1 else mask.astype(np.int32)


def _absorb_parts(parts: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Number the kept labels of `parts` from 1, and give each other pixel the nearest of them."""
    labels = (is_kept * is_kept.cumsum())[parts]
    return labels[*distance_transform_edt(labels == 0, return_distances=False, return_indices=True)]


def estimate_animal_area(areas_by_frame: Sequence[np.ndarray]) -> float:
    """Return the median area of the regions in the frames that have the most, where the fewest animals touch."""
    if not len(areas := np.concatenate(areas_by_frame)):
        return 0.0
    min_area = MIN_AREA_RATIO * np.quantile(areas, 0.3, weights=areas, method="inverted_cdf")
    large_areas = [frame_areas[frame_areas >= min_area] for frame_areas in areas_by_frame]
    min_count = np.quantile([len(frame_areas) for frame_areas in large_areas], 0.75, method="higher")
    return float(
        np.median(np.concatenate([frame_areas for frame_areas in large_areas if len(frame_areas) >= min_count]))
    )


def count_animals(areas: np.ndarray, animal_area: float) -> np.ndarray:
    """Return how many animals each region of `areas` seems to hold."""
    return np.where(areas >= MIN_AREA_RATIO * animal_area, (areas / animal_area).round().clip(min=1), 0).astype(int)
