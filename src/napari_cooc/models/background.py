"""The model of an arena: an animal is what differs from the background of a fixed camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import limit_longest_side, resize_image, resize_longest_side
from napari_cooc.core.intensity_range import MAD_TO_SIGMA
from napari_cooc.core.types import Frame, ProbabilityMaps
from napari_cooc.features.intensity import find_threshold


@dataclass(frozen=True)
class BackgroundParameters:
    max_side: int = 1280
    """At which frames are compared."""
    quantile: float = 0.94
    """Of a pixel's levels, away from the animals' own. An animal may rest on it for this fraction of the clip."""
    light_side: int = 16
    """The longer side of the grid on which the illumination is measured."""
    light_offset: float = 16.0
    """Added to the levels, of 255, before their ratio is taken."""
    max_sign_balance: float = 0.6
    """If the weaker of bright and dark imprints reaches this fraction of the other, animals may be either."""
    min_snr: float = 6.0
    min_contrast: float = 8.0


PARAMETERS = BackgroundParameters()


@dataclass(frozen=True)
class BackgroundWeights:
    sign: int
    """1 for animals that are brighter than the background, -1 for darker ones, and 0 for either."""
    threshold: float
    animal_area: float
    """In the frames' pixels."""
    background: np.ndarray | None = None
    """Of the input that the model is applied to. It is an image of that input, so a result does not keep it."""


@dataclass(frozen=True)
class BackgroundModel:
    weights: BackgroundWeights

    def predict_probabilities(self, frame: Frame, features: None = None) -> ProbabilityMaps:
        assert self.weights.background is not None
        difference = compute_difference(read_grey(frame), self.weights.background, self.weights.sign)
        return ProbabilityMaps((difference * np.float32(0.5 / self.weights.threshold)).clip(0, 1)[None])


def read_grey(frame: Frame) -> np.ndarray:
    grey = cv2.cvtColor(limit_longest_side(frame.rgb, PARAMETERS.max_side), cv2.COLOR_RGB2GRAY)
    return cv2.GaussianBlur(grey, (3, 3), 0)


def compute_difference(grey: np.ndarray, background: np.ndarray, sign: int) -> np.ndarray:
    """Return the float32 contrast of `grey` with `background` under the same light, which is positive on animals."""
    difference = match_light(grey, background) - background
    return sign * difference if sign else np.abs(difference)


def match_light(grey: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `grey` as float32, under a smooth gain that matches it to `reference`."""
    offset = np.float32(PARAMETERS.light_offset)
    ratios = (reference[::4, ::4] + offset) / (grey[::4, ::4] + offset)
    typical_ratio = np.median(ratios[::2, ::2])
    ratios = ratios.clip(0.8 * typical_ratio, 1.25 * typical_ratio)  # which limits the animals' influence
    gains = cv2.medianBlur(resize_longest_side(ratios, PARAMETERS.light_side), 5)
    matched = cv2.multiply(grey + offset, resize_image(gains, grey.shape))
    return np.subtract(matched, offset, out=matched)


def equalize_light(greys: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (N, h, w) uint8 `greys` under one light."""
    reference = np.median(greys[:: 1 + len(greys) // 8], axis=0).astype(np.float32)
    return np.array([match_light(grey, reference).clip(0, 255).round() for grey in greys], np.uint8)


def find_animal_sign(greys: np.ndarray) -> int:
    """Dark animals leave their imprints on the minimum of `greys`, and none on the maximum, however long they rest."""
    images = greys.max(axis=0), greys.min(axis=0), np.median(greys, axis=0).astype(np.uint8)
    gradients = [cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for image in images]
    common_gradient = np.minimum.reduce(gradients)
    bright, dark = (np.square(gradient - common_gradient, dtype=np.float32).sum() for gradient in gradients[:2])
    return int(np.sign(bright - dark)) if min(bright, dark) < PARAMETERS.max_sign_balance * max(bright, dark) else 0


def estimate_background(greys: np.ndarray, sign: int) -> np.ndarray:
    """Return the float32 mean of each pixel's levels that lie near the side opposite to the animals."""
    rank = round((len(greys) - 1) * (0.5 - sign * (PARAMETERS.quantile - 0.5)))
    extreme = np.partition(greys, rank, axis=0)[rank]
    sums, counts = np.zeros((2, *extreme.shape), np.float32)
    tolerance = max(PARAMETERS.min_contrast, 4 * _measure_noise(cv2.absdiff(greys[0], greys[-1])))
    for grey in greys:
        is_near = cv2.absdiff(grey, extreme) <= tolerance
        sums += grey * is_near
        counts += is_near
    return sums / counts


def fit_threshold(differences: np.ndarray) -> float:
    """Otsu's, on the pixels that noise does not explain and as many zeros, so that it ignores the arena's size."""
    floor = max(PARAMETERS.min_contrast, PARAMETERS.min_snr * _measure_noise(differences[:, ::4, ::4]))
    values = differences[differences > floor]
    return max(floor, find_threshold(np.concatenate([values, 0 * values]))) if len(values) else floor


def _measure_noise(differences: np.ndarray) -> float:
    return MAD_TO_SIGMA * float(np.median(np.abs(differences)))
