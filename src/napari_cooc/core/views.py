"""Parts of a frame at another magnification, with a tone curve that reveals faint objects beside bright ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import compute_scaled_size
from napari_cooc.core.intensity_range import MAD_TO_SIGMA
from napari_cooc.core.types import Frame

type Box = tuple[int, int, int, int]
"""Top, left, bottom and right, in the frame's pixels."""


@dataclass(frozen=True)
class ToneParameters:
    equalization: float = 0.4
    """The curve's slope follows the histogram to this power: 0 is a linear stretch, and 1 is equalization."""
    clipped_fraction: float = 0.001
    """At each end of the histogram."""
    max_noise: float = 20.0
    """The slope is limited so that the noise stays below this many of the 255 output levels."""
    knot_count: int = 64
    max_sample_side: int = 512


PARAMETERS = ToneParameters()
LINEAR_TONE_CURVE = np.array([[0, 256], [0, 255]])


@dataclass(frozen=True)
class View:
    image: np.ndarray
    """(h, w, C) float32 from 0 to 255."""
    box: Box
    frame_size: tuple[int, int]

    @property
    def zoom(self) -> float:
        return float(np.sqrt(self.scale.prod()))

    @property
    def scale(self) -> np.ndarray:
        """The view's pixels per frame pixel, along Y and X."""
        return self.image.shape[:2] / np.subtract(self.box[2:], self.box[:2])

    def convert_to_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 2) continuous coordinates."""
        return points / self.scale + self.box[:2]


def fit_tone_curve(samples: Sequence[np.ndarray]) -> np.ndarray:
    """Return (2, knot_count) input and output levels, from (h, w, C) results of `sample_levels`."""
    planes = [sample[..., channel] for sample in samples for channel in range(sample.shape[2])]
    values = np.concatenate([cv2.GaussianBlur(plane, (0, 0), 1).ravel()[::3] for plane in planes])
    fractions = np.linspace(PARAMETERS.clipped_fraction, 1 - PARAMETERS.clipped_fraction, PARAMETERS.knot_count)
    noise = float(np.median([measure_noise(plane) for plane in planes]))
    knots = np.quantile(values, fractions) + (noise + 1e-3) * 2 * (fractions - 0.5)  # and so strictly increasing
    intervals = np.diff(knots)
    steps = intervals ** (1 - PARAMETERS.equalization)
    steps = np.minimum(steps * 255 / steps.sum(), intervals * PARAMETERS.max_noise / max(noise, 1e-3))
    return np.array([knots, np.concatenate([[0], steps.cumsum()]) + (255 - steps.sum()) / 2])


def measure_tone_spread(samples: Sequence[np.ndarray]) -> float:
    """Return the standard deviation, between `samples`, of their dark, median and bright levels on one tone curve."""
    quantiles = [np.quantile(sample, (0.05, 0.5, 0.99), axis=(0, 1)) for sample in samples]
    return float(np.sqrt(np.var(np.interp(quantiles, *fit_tone_curve(samples)), axis=0).mean()))


def measure_noise(plane: np.ndarray) -> float:
    """Return the standard deviation of the white noise in a float32 `plane`."""
    residuals = cv2.sepFilter2D(plane, -1, np.array([1, -2, 1]) / 6**0.5, np.array([1, -2, 1]) / 6**0.5)
    return MAD_TO_SIGMA * float(np.median(np.abs(residuals)))


def sample_levels(frame: Frame) -> np.ndarray:
    """Return the levels of a regular subset of the pixels of `frame`."""
    return frame.convert_to_levels(frame.subsample_pixels(PARAMETERS.max_sample_side).pixels)


def read_view(frame: Frame, tone_curve: np.ndarray, box: Box, size: Sequence[int]) -> View:
    """Resample `box` of `frame` to `size`, and apply `tone_curve`."""
    pixels = frame.pixels[box[0] : box[2], box[1] : box[3]]
    stride = max(1, min(pixels.shape[0] // size[0], pixels.shape[1] // size[1]) // 4)  # 16 samples a pixel suffice
    levels = frame.convert_to_levels(pixels[stride // 2 :: stride, stride // 2 :: stride])
    interpolation = cv2.INTER_AREA if size[0] < len(levels) else cv2.INTER_CUBIC
    planes = [cv2.resize(plane, (size[1], size[0]), interpolation=interpolation) for plane in cv2.split(levels)]
    image: np.ndarray = np.interp(np.dstack(planes), *tone_curve)
    return View(image.astype(np.float32), box, frame.size)


def read_intensity(frame: Frame, box: np.ndarray, max_side: int) -> np.ndarray:
    """Return the mean of the channels in `box` of `frame`, without a tone curve, reduced to `max_side` if need be."""
    box_size = (box[2:] - box[:2]).tolist()
    size = compute_scaled_size(box_size, min(max_side, max(box_size)))
    return read_view(frame, LINEAR_TONE_CURVE, tuple(box.tolist()), size).image.mean(axis=2)
