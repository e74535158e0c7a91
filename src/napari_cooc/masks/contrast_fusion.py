"""Correcting chosen proposals with a threshold, in frames that are little but objects on a plain background.

Proposals separate touching objects, and a threshold has the tighter outlines and misses no irregular object.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.segmentation import expand_labels

from napari_cooc.core.regions import compute_disc_widths, measure_object_width
from napari_cooc.features.intensity import Polarity, compute_contrast_ratio
from napari_cooc.masks.components import split_touching_instances


@dataclass(frozen=True)
class FusionCriteria:
    """A contrast ratio is a multiple of the threshold."""

    min_explained_variance: float = 0.75
    """Of the intensity by the threshold's mask, from which a frame is plain."""
    min_expected_variance: float = 0.45
    """The same in a set whose frames mostly reach this."""
    max_foreground_fraction: float = 0.45
    max_core_fraction: float = 0.55
    """If most of the mask lies in proposals that it fills less than this, it shows only their cores, and is ignored."""
    min_snapped_fraction: float = 0.33
    """So it is if fewer of the proposals lie in it, or if its objects are `max_width_ratio` times as wide."""
    max_width_ratio: float = 3.0
    min_fraction: float = 0.1
    """Of a proposal that lies in the mask, from which it takes the mask's outline."""
    outline_fraction: float = 0.42
    """Within a proposal, the mask extends to this fraction of its mean there, so that a faint one keeps its size."""
    faint_ratio: float = 0.8
    """Any other proposal is background, unless its mean contrast ratio reaches this."""
    max_growth: float = 0.1
    """Of an outline, in object widths."""
    min_area_ratio: float = 0.1
    """Of a region that no proposal covers, to the median instance, from which it is added."""
    min_added_ratio: float = 1.3
    """The mean contrast ratio that such a region needs."""
    min_thickness_ratio: float = 0.7
    """Between the parts of an instance that is larger than most, for it to be split at its neck."""


CRITERIA = FusionCriteria()
POLARITY_BY_SIGN: dict[int, Polarity] = {1: "bright", -1: "dark"}


def fuse_with_contrast(
    labels: np.ndarray, intensity: np.ndarray, expected_sign: int = 0, is_excluded: np.ndarray | bool = False
) -> np.ndarray:
    """Return int32 `labels`, corrected by the (h, w) float32 `intensity`.

    `expected_sign` is what `find_agreeing_sign` gives in most frames of the set. Added instances follow the greatest
    label, and do not lie where `is_excluded`.
    """
    if not (sign := find_plain_polarity(intensity, (expected_sign,))):
        return labels
    ratio, mask = _apply_threshold(intensity, sign)
    if sign != expected_sign and not _shows_same_objects(labels, mask):
        return labels
    areas = np.bincount(labels.ravel()).clip(min=1)
    mask_areas = np.bincount(labels[mask], minlength=len(areas))
    mean_ratios = np.bincount(labels.ravel(), ratio.ravel()) / areas
    outline_ratios = (
        CRITERIA.outline_fraction * np.bincount(labels[mask], ratio[mask], len(areas)) / mask_areas.clip(min=1)
    )
    mask = mask | binary_fill_holes(mask | (labels > 0) & (ratio > outline_ratios[labels])) & (labels > 0)
    is_snapped = mask_areas >= CRITERIA.min_fraction * areas
    is_kept = is_snapped | (mean_ratios >= CRITERIA.faint_ratio)
    labels = labels * is_kept[labels]
    distance = max(1, CRITERIA.max_growth * measure_object_width(mask))
    fused = np.where(is_snapped[labels] | (labels == 0), expand_labels(labels, distance) * mask, labels)
    additions = _find_missed_objects(mask & (fused == 0) & np.logical_not(is_excluded), ratio, fused)
    return _split_pairs(np.where(additions, additions + len(areas) - 1, fused).astype(np.int32))


def find_agreeing_sign(labels: np.ndarray, intensity: np.ndarray) -> int:
    """Return `find_plain_polarity`, or 0 if its threshold shows other objects than `labels`."""
    sign = find_plain_polarity(intensity, (1, -1))
    return sign if sign and _shows_same_objects(labels, _apply_threshold(intensity, sign)[1]) else 0


def _apply_threshold(intensity: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the contrast ratio, and the mask."""
    ratio = compute_contrast_ratio(intensity, POLARITY_BY_SIGN[sign])
    return ratio, cv2.medianBlur((ratio > 1).view(np.uint8), 3).view(bool)


def _shows_same_objects(labels: np.ndarray, mask: np.ndarray) -> bool:
    if not labels.any():
        return True
    areas = np.bincount(labels.ravel()).clip(min=1)
    mask_areas = np.bincount(labels[mask], minlength=len(areas))
    fractions = mask_areas[1:] / areas[1:]
    shows_cores = 2 * mask_areas[1:][fractions < CRITERIA.max_core_fraction].sum() > mask_areas.sum()
    proposal_width = compute_disc_widths(np.quantile(areas[1:], 0.75))
    shows_wholes = measure_object_width(mask) > CRITERIA.max_width_ratio * proposal_width
    shows_others = np.mean(fractions >= CRITERIA.min_fraction) < CRITERIA.min_snapped_fraction
    return not (shows_cores or shows_wholes or shows_others)


def _find_missed_objects(remainder: np.ndarray, ratio: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Label the parts of the boolean `remainder` that are clear in contrast `ratio`, and not small beside `labels`."""
    opened = cv2.morphologyEx(remainder.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    candidates = split_touching_instances(cv2.connectedComponents(opened)[1])
    instance_areas, areas = np.bincount(labels.ravel())[1:], np.bincount(candidates.ravel())
    median_area = np.median(instance_areas[instance_areas > 0]) if instance_areas.any() else 0
    is_clear = np.bincount(candidates.ravel(), ratio.ravel()) >= CRITERIA.min_added_ratio * areas
    return candidates * (is_clear & (areas >= CRITERIA.min_area_ratio * median_area))[candidates]


def _split_pairs(labels: np.ndarray) -> np.ndarray:
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    if not areas.any():
        return labels
    pairs = labels * (areas > np.median(areas[areas > 0]))[labels]
    parts = split_touching_instances(pairs.copy(), min_thickness_ratio=CRITERIA.min_thickness_ratio)
    return np.where(parts != pairs, parts - pairs.max() + labels.max(), labels)


def find_plain_polarity(intensity: np.ndarray, expected_signs: tuple[int, ...]) -> int:
    """Return 1 if `intensity` is bright objects on a plain background, -1 if it is dark ones, and otherwise 0."""
    best_sign, best_variance = 0, 0.0
    for sign, polarity in POLARITY_BY_SIGN.items():
        mask = compute_contrast_ratio(intensity, polarity) > 1
        if 0 < mask.mean() <= CRITERIA.max_foreground_fraction:
            flattened = np.where(mask, np.median(intensity[mask]), intensity)
            variance = np.corrcoef(mask.ravel(), flattened.ravel())[0, 1] ** 2
            min_variance = CRITERIA.min_expected_variance if sign in expected_signs else CRITERIA.min_explained_variance
            if variance > max(min_variance, best_variance):
                best_sign, best_variance = sign, variance
    return best_sign
