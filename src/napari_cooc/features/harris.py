"""Object parts: grayscale windows centered on Harris corners."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class HarrisParameters:
    """Parameters of `extract_harris_parts`."""

    window_size: int = 25
    """Side of the extracted windows, in pixels. Must be odd."""
    sigma: float = 4
    """Gaussian smoothing before detection, in pixels. Finer scales respond mostly to background texture."""
    block_size: int = 17
    """Side of the neighborhood of the structure tensor, in pixels: two `sigma` on each side of the center."""
    quality_level: float = 0.001
    """Minimum corner response, as a fraction of the strongest."""
    min_distance: float = 8
    """Minimum distance between corners, in pixels."""


DEFAULT_PARAMETERS = HarrisParameters()


def extract_harris_parts(
    image: np.ndarray, max_corner_count: int, *, parameters: HarrisParameters = DEFAULT_PARAMETERS
) -> tuple[np.ndarray, np.ndarray]:
    """Detect the strongest corners of an (H, W, 3) uint8 RGB `image` whose windows are inside the image.

    Returns their (N, 2) float32 (row, column) coordinates and their (N, window_size²) uint8 flattened windows.
    """
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    radius = parameters.window_size // 2
    valid_mask = np.zeros_like(gray)
    valid_mask[radius:-radius, radius:-radius] = 1
    smoothed = cv2.GaussianBlur(gray.astype(np.float32), (0, 0), parameters.sigma)
    corners = cv2.goodFeaturesToTrack(
        smoothed,
        max_corner_count,
        parameters.quality_level,
        parameters.min_distance,
        mask=valid_mask,
        blockSize=parameters.block_size,
        useHarrisDetector=True,
    )
    if corners is None:
        return np.empty((0, 2), np.float32), np.empty((0, parameters.window_size**2), np.uint8)
    points = corners.reshape(-1, 2)[:, ::-1]  # OpenCV returns (x, y)
    windows = [gray[y - radius : y + radius + 1, x - radius : x + radius + 1].ravel() for y, x in points.astype(int)]
    return points, np.array(windows)


def normalize_windows(windows: np.ndarray) -> np.ndarray:
    """Return (N, D) float32 rows of zero mean and unit norm, whose dot products are normalized cross-correlations."""
    centered = windows.astype(np.float32)
    centered -= centered.mean(axis=1, keepdims=True)
    return centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-6)
