"""Features of each pixel's contrast, surroundings and colour, from which hints teach the intensity model."""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_cooc.core.regions import measure_object_width
from napari_cooc.features.color import convert_to_lab

FEATURE_COUNT = 9
LOG_OFFSET = 0.15  # added to the contrast ratio before its logarithm
MIN_OBJECT_WIDTH = 6
CHROMA_SCALE = 15  # Lab units


def iterate_pixel_features(image: np.ndarray, contrast_ratio: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `FEATURE_COUNT` (Y, X) planes for an RGB `image`, one at a time, since a frame may be large.

    The first is the logarithm of `contrast_ratio`.
    """
    width = max(measure_object_width(contrast_ratio > 1), MIN_OBJECT_WIDTH)
    log_ratio = np.log(contrast_ratio.clip(min=0) + np.float32(LOG_OFFSET))
    yield log_ratio
    for plane, sigma in ((log_ratio, width / 12), (log_ratio, width / 4), (contrast_ratio.clip(0, 2), width / 2)):
        yield cv2.stackBlur(plane, (int(5 * sigma) | 1,) * 2)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(width / 2) | 1,) * 2)
    for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN):
        yield cv2.morphologyEx(cv2.GaussianBlur(log_ratio, (0, 0), 1), operation, disc)
    yield cv2.dilate(log_ratio, np.ones((5, 5), np.uint8))
    for chroma in cv2.split(convert_to_lab(image))[1:]:
        yield (cv2.GaussianBlur(chroma, (0, 0), 1) - np.median(chroma)) / CHROMA_SCALE
