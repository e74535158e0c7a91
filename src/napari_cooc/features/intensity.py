"""The contrast of small objects that are brighter or darker than a flat background, as in much of microscopy."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_image, resize_longest_side
from napari_cooc.core.intensity_range import MAD_TO_SIGMA, find_robust_maximum
from napari_cooc.core.regions import measure_object_width
from napari_cooc.masks.growing import compute_otsu_threshold

type Polarity = Literal["bright", "dark"]

MAX_LEVEL_PIXELS = 1_000_000  # of a frame, that its background, noise and threshold are measured on


@dataclass(frozen=True)
class ContrastParameters:
    """Contrast is measured from the background, in grey levels. "The threshold" is Otsu's."""

    background_side: int = 64
    """The longer side of the image on which the background is estimated."""
    background_window: int = 25
    """The side of the morphological opening on that image."""
    peak_fraction: float = 0.4
    """An object extends to this fraction of its own peak, so that dim and bright ones get their true size."""
    min_snr: float = 6.0
    """The contrast that an object needs, in multiples of the noise."""
    max_floor_ratio: float = 0.9
    """That need is capped at this multiple of the threshold."""
    min_threshold_snr: float = 1.5
    """A lower threshold has split the background itself: the frame is empty, or nearly."""
    empty_frame_snr: float = 9.0
    """The contrast that an object needs in such a frame."""
    min_threshold_ratio: float = 0.2
    """The outline lies at no less than this multiple of the threshold."""
    max_threshold_ratio: float = 1.3
    """And at no more than this multiple."""
    min_contrast: float = 1.0


PARAMETERS = ContrastParameters()


def compute_contrast_ratio(intensity: np.ndarray, polarity: Polarity, object_width: float = 0) -> np.ndarray:
    """Return each pixel's contrast as a multiple of what an object needs there, so that 1 is the outline.

    `intensity` is (Y, X) float32 in grey levels. An `object_width` of 0 is measured.
    """
    contrast: np.ndarray = cv2.GaussianBlur(intensity, (0, 0), 1)
    contrast *= 1 if polarity == "bright" else -1
    contrast -= _estimate_background(contrast)

    stride = 1 + int((contrast.size / MAX_LEVEL_PIXELS) ** 0.5)
    sample = contrast[::stride, ::stride]
    threshold = find_threshold(sample.clip(max=find_robust_maximum(sample)))
    background = sample[sample <= threshold]
    background_level = float(np.median(background))
    noise = MAD_TO_SIGMA * float(np.median(np.abs(background - background_level)))
    contrast -= background_level
    threshold -= background_level

    window = int((object_width or measure_object_width(contrast > threshold)) / 2) | 1
    peaks: np.ndarray = cv2.blur(cv2.dilate(contrast, np.ones((window, window), np.uint8)), (window // 2 | 1,) * 2)
    peaks *= PARAMETERS.peak_fraction
    floor = _compute_min_contrast(threshold, noise)
    outline_levels = peaks.clip(floor, max(floor, PARAMETERS.max_threshold_ratio * threshold), out=peaks)
    return np.divide(contrast, outline_levels, out=contrast)


def _estimate_background(image: np.ndarray) -> np.ndarray:
    window = np.ones((PARAMETERS.background_window,) * 2, np.uint8)
    opened = cv2.morphologyEx(resize_longest_side(image, PARAMETERS.background_side), cv2.MORPH_OPEN, window)
    return resize_image(cv2.blur(opened, window.shape), image.shape)


def _compute_min_contrast(threshold: float, noise: float) -> float:
    if threshold > PARAMETERS.min_threshold_snr * noise:
        noise_floor = min(PARAMETERS.min_snr * noise, PARAMETERS.max_floor_ratio * threshold)
    else:
        noise_floor = PARAMETERS.empty_frame_snr * noise
    return max(noise_floor, PARAMETERS.min_threshold_ratio * threshold, PARAMETERS.min_contrast)


def find_threshold(values: np.ndarray) -> float:
    counts, edges = np.histogram(values, 256, (values.min(), values.max() + 0.1))
    return compute_otsu_threshold(edges[1:][counts > 0], counts[counts > 0])
