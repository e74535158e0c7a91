"""The model of bright or dark objects in a volume, such as nuclei. It smooths, thresholds and splits in 3D."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from napari_cooc.core.intensity_range import MAD_TO_SIGMA
from napari_cooc.core.types import Frame
from napari_cooc.core.views import LINEAR_TONE_CURVE, read_view
from napari_cooc.features.intensity import PARAMETERS as CONTRAST_PARAMETERS
from napari_cooc.features.intensity import Polarity, find_threshold
from napari_cooc.masks.basins import label_basins


@dataclass(frozen=True)
class VolumeParameters:
    """Lengths are fractions of the objects' width."""

    object_width: float = 16.0
    """In the pixels that the model works on, unless the input's are coarser."""
    outline_sigma: float = 0.08
    peak_sigma: float = 0.16
    """Of the smoothing that leaves one peak in an object."""
    min_peak_ratio: float = 1.2
    """Of an object's contrast, to that of Otsu's threshold."""
    max_neck_ratio: float = 0.88
    min_volume_ratio: float = 0.04
    """To a ball of the objects' width."""
    max_voxel_count: int = 60_000_000


PARAMETERS = VolumeParameters()


@dataclass(frozen=True)
class VolumeWeights:
    polarity: Polarity
    object_width: float
    """In the frames' pixels."""

    @property
    def zoom(self) -> float:
        return min(PARAMETERS.object_width / self.object_width, 1)


@dataclass(frozen=True)
class PlaneLabels:
    labels: np.ndarray
    """(h, w) instances, whose labels hold through the volume."""
    foreground: np.ndarray
    """(h, w) uint8 contrast, which crosses 127.5 at their outlines."""


@dataclass(frozen=True)
class VolumeMaps:
    planes: tuple[PlaneLabels, ...]


@dataclass(frozen=True)
class VolumeModel:
    weights: VolumeWeights

    def extract_features(self, frame: Frame) -> np.ndarray:
        """Return the plane at the model's resolution, with the objects bright."""
        size = (np.array(frame.size) * self.weights.zoom).round().clip(1).astype(int)
        plane = read_view(frame, LINEAR_TONE_CURVE, (0, 0, *frame.size), size).image.mean(axis=2)
        return plane if self.weights.polarity == "bright" else 255 - plane

    def predict_volume(self, plane_spacing: float, planes: Sequence[np.ndarray]) -> VolumeMaps:
        """`planes` are results of `extract_features`, which lie `plane_spacing` of the frames' pixels apart."""
        voxel_size = np.array([plane_spacing, *[1 / self.weights.zoom] * 2]) / self.weights.object_width
        ratios = _compute_contrast_ratios(np.stack(planes), voxel_size)
        depths = ndimage.distance_transform_edt(mask := ratios > 1, voxel_size).astype(np.float32)
        depths = ndimage.gaussian_filter(depths, PARAMETERS.outline_sigma / voxel_size) * mask
        labels = label_basins(depths, PARAMETERS.max_neck_ratio)
        is_kept = np.bincount(labels.ravel()) * voxel_size.prod() >= PARAMETERS.min_volume_ratio * np.pi / 6
        is_kept[0] = False
        labels = (is_kept * is_kept.cumsum()).astype(np.min_scalar_type(is_kept.sum()))[labels]
        return VolumeMaps(
            tuple(map(PlaneLabels, labels, (ratios * 127.5).clip(0, 255).round().astype(np.uint8), strict=True))
        )


def _compute_contrast_ratios(volume: np.ndarray, voxel_size: np.ndarray) -> np.ndarray:
    """Return each voxel's contrast as a multiple of that at the outline of its object, which has a peak of its own."""
    contrast = ndimage.gaussian_filter(volume, PARAMETERS.outline_sigma / voxel_size)
    sample = contrast.ravel()[:: 1 + contrast.size // 1_000_000]
    threshold = find_threshold(sample)
    background = np.median(sample[sample <= threshold])
    noise = MAD_TO_SIGMA * np.median(np.abs(sample[sample <= threshold] - background))
    contrast, threshold = contrast - background, threshold - background

    heights = ndimage.gaussian_filter(contrast, PARAMETERS.peak_sigma / voxel_size)
    basins = label_basins(heights.clip(min=1e-6) * (contrast > threshold / 2), PARAMETERS.max_neck_ratio)
    peaks = np.zeros(basins.max() + 1, np.float32)
    np.maximum.at(peaks, basins[basins > 0], contrast[basins > 0])
    is_empty = threshold <= CONTRAST_PARAMETERS.min_threshold_snr * noise
    min_peak = CONTRAST_PARAMETERS.empty_frame_snr * noise if is_empty else PARAMETERS.min_peak_ratio * threshold
    is_object = peaks > max(min_peak, CONTRAST_PARAMETERS.min_contrast)
    outline_levels = np.where(is_object, CONTRAST_PARAMETERS.peak_fraction * peaks, np.inf).astype(np.float32)
    return contrast / outline_levels[basins]


def measure_object_contrast(intensity: np.ndarray, labels: np.ndarray, object_width: float) -> float:
    """Return the correlation of the smoothed (h, w) `intensity` with the foreground of `labels`."""
    smoothed, mask = cv2.GaussianBlur(intensity, (0, 0), PARAMETERS.outline_sigma * object_width), labels > 0
    return float(np.corrcoef(smoothed.ravel(), mask.ravel())[0, 1]) if smoothed.std() and mask.std() else 0.0
