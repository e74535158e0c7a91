"""Mask proposals without a network: the components of threshold hierarchies, and their parts between necks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from scipy.ndimage import find_objects

from napari_cooc.core.jit import jit
from napari_cooc.core.proposals import Proposals, suppress_duplicates
from napari_cooc.core.regions import compute_compactness, compute_disc_widths
from napari_cooc.core.views import View, measure_noise
from napari_cooc.features.outlines import make_proposals, measure_outline
from napari_cooc.masks.basins import label_basins


@dataclass(frozen=True)
class ThresholdParameters:
    """Lengths are in the view's pixels, and contrasts in its 255 levels."""

    smoothing_sigma: float = 1.2
    level_step: float = 18.0
    background_sigmas: tuple[float, ...] = (3.0, 10.0)
    """Each gives a further hierarchy, of the difference from the local mean."""
    min_snr: float = 1.0
    """Of that difference."""
    min_width: float = 7.0
    max_width: float = 70.0
    max_neck_ratio: float = 0.7
    edge_weight: float = 0.25
    """Of the fraction of the nearby gradient that crosses the outline."""
    compactness_weight: float = 0.5
    """Of the area over that of the ellipse with the same second moments."""
    cut_weight: float = 0.25
    """Of the fraction of the outline that is a cut through a neck."""
    max_quality: float = 0.95
    min_quality: float = 0.76
    min_contrast: float = 55.0
    faintness_weight: float = 0.15
    """Of the log of the ratio by which a region falls short of that. Any texture has faint regions that recur."""
    appearance_scale: float = 80.0


PARAMETERS = ThresholdParameters()


@dataclass(frozen=True)
class ThresholdProposer:
    object_width: ClassVar[float] = 24.0

    def propose_masks(self, view: View) -> Proposals:
        grey = view.image.mean(axis=2)
        smoothed = cv2.GaussianBlur(grey, (0, 0), PARAMETERS.smoothing_sigma)
        gradient = np.hypot(*np.gradient(smoothed))
        peak_gradient = cv2.dilate(gradient, np.ones((5, 5), np.uint8))
        masks, origins, qualities = [], [], []
        for labels in _iterate_segmentations(smoothed, measure_noise(grey)):
            region_qualities = _score_regions(labels, gradient, peak_gradient)
            for label, window in enumerate(find_objects(labels), 1):
                if region_qualities[label] > PARAMETERS.min_quality:
                    masks.append(labels[window] == label)
                    origins.append((window[0].start, window[1].start))
                    qualities.append(region_qualities[label])

        pixel_lists = [
            np.ravel_multi_index((np.argwhere(m) + o).T, grey.shape) for m, o in zip(masks, origins, strict=True)
        ]
        outlines, kept_qualities, appearances = [], [], []
        for index in suppress_duplicates(pixel_lists, np.array(qualities)):
            if outline := measure_outline(view, masks[index], origins[index]):
                values = grey.ravel()[pixel_lists[index]]
                outlines.append(outline)
                faintness = np.log(PARAMETERS.min_contrast / (np.abs(outline.contrast).mean() + 1)).clip(min=0)
                kept_qualities.append(qualities[index] - PARAMETERS.faintness_weight * faintness)
                appearances.append((values.mean(), values.std()))
        scaled_appearances = np.reshape(appearances, (-1, 2)) / PARAMETERS.appearance_scale
        return make_proposals(view, outlines, np.array(kept_qualities), scaled_appearances)


def _iterate_segmentations(image: np.ndarray, noise: float) -> Iterator[np.ndarray]:
    step = PARAMETERS.level_step
    for level in np.arange(image.min() + step / 2, image.max(), step):
        yield from _label_components(image > level)
        yield from _label_components(image < level)
    for sigma in PARAMETERS.background_sigmas:
        difference = image - cv2.GaussianBlur(image, (0, 0), sigma)
        for level in (PARAMETERS.min_snr * noise / 4 + 1, step / 2):
            yield from _label_components(difference > level)
            yield from _label_components(difference < -level)


def _label_components(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the labels of the components of `mask`, and of their parts."""
    yield cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
    distance = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    yield label_basins(cv2.GaussianBlur(distance.clip(max=999), (0, 0), 1) * mask, PARAMETERS.max_neck_ratio)


def _score_regions(labels: np.ndarray, gradient: np.ndarray, peak_gradient: np.ndarray) -> np.ndarray:
    """Return the quality of each label, which is 0 unless its width is in range."""
    area_sums, boundary_sums = _accumulate_regions(labels, gradient, peak_gradient)
    areas = area_sums[:, 0]
    *moments, mean_gradient = area_sums[:, 1:].T / areas.clip(min=1)
    edge_length, edge_gradient, edge_peak_gradient, cut_length = boundary_sums.T
    compactness = compute_compactness(areas, *moments)
    edge_support = edge_gradient / (np.maximum(edge_peak_gradient, mean_gradient * edge_length) + 1e-9)
    qualities = (
        PARAMETERS.max_quality
        + PARAMETERS.edge_weight * (edge_support - 1)
        + PARAMETERS.compactness_weight * (compactness - 1)
        - PARAMETERS.cut_weight * cut_length / (edge_length + cut_length + 1e-9)
    )
    widths = compute_disc_widths(areas)
    return qualities * (widths >= PARAMETERS.min_width) * (widths <= PARAMETERS.max_width)


@jit
def _accumulate_regions(
    labels: np.ndarray, gradient: np.ndarray, peak_gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two tables with a row for each label, whose columns `_score_regions` names."""
    area_sums, boundary_sums = np.zeros((labels.max() + 1, 7)), np.zeros((labels.max() + 1, 4))
    last_row, last_column = labels.shape[0] - 1, labels.shape[1] - 1
    for y in range(last_row + 1):
        for x in range(last_column + 1):
            label = labels[y, x]
            if label == 0:
                continue
            for index, moment in enumerate((np.int64(1), y, x, y * y, x * y, x * x)):
                area_sums[label, index] += moment
            area_sums[label, 6] += gradient[y, x]
            above, below, left, right = max(y - 1, 0), min(y + 1, last_row), max(x - 1, 0), min(x + 1, last_column)
            for row, column in ((above, x), (below, x), (y, left), (y, right)):
                if labels[row, column] == 0:
                    boundary_sums[label, 0] += 1
                    boundary_sums[label, 1] += (gradient[y, x] + gradient[row, column]) / 2
                    boundary_sums[label, 2] += peak_gradient[y, x]
                elif labels[row, column] != label:
                    boundary_sums[label, 3] += 1
    return area_sums, boundary_sums
