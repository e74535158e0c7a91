"""The feature extractors of the paper presets."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_longest_side
from napari_cooc.core.types import Frame
from napari_cooc.features.color import extract_color_patches
from napari_cooc.features.harris import extract_harris_parts
from napari_cooc.features.sift import detect_sift_keypoints


@dataclass(frozen=True)
class SiftFeatures:
    """Points are (N, 2) rows and columns in `grey`, which is the frame at the working size."""

    grey: np.ndarray
    sift_points: np.ndarray
    sift_descriptors: np.ndarray
    color_points: np.ndarray
    colors: np.ndarray


@dataclass(frozen=True)
class SiftFeatureExtractor:
    """SIFT keypoints and superpixel colours (Stepleton and Lee, section 2.1)."""

    longest_side: int
    includes_sift: bool

    def extract_features(self, frame: Frame) -> SiftFeatures:
        image = resize_longest_side(frame.rgb, self.longest_side)
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        keypoints = detect_sift_keypoints(grey if self.includes_sift else grey[:1, :1])
        return SiftFeatures(grey, *keypoints, *extract_color_patches(image))


@dataclass(frozen=True)
class HarrisFeatures:
    image: np.ndarray
    """The frame at the working size, as RGB uint8."""
    points: np.ndarray
    """(N, 2) rows and columns, from the strongest corner to the weakest."""
    windows: np.ndarray
    """(N, 625) grey values around each point."""


@dataclass(frozen=True)
class HarrisFeatureExtractor:
    """Object parts (Liu et al., section 3.1.1)."""

    longest_side: int
    max_corner_count: int

    def extract_features(self, frame: Frame) -> HarrisFeatures:
        image = resize_longest_side(frame.rgb, self.longest_side)
        return HarrisFeatures(image, *extract_harris_parts(image, self.max_corner_count))
