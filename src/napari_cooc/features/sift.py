"""SIFT keypoints and descriptors (Lowe, 2004) of (H, W) uint8 grayscale images."""

import cv2
import numpy as np

from napari_cooc.core.geometry import rescale_points

DESCRIPTOR_LENGTH = 128


def compute_dense_sift(
    gray: np.ndarray, grid_shape: tuple[int, ...], *, relative_keypoint_size: float = 0.3
) -> np.ndarray:
    """Compute an upright descriptor at the center of each grid cell. Returns (*grid_shape, 128) uint8.

    `relative_keypoint_size` is the keypoint diameter in cell heights. At 0.3, a descriptor spans about two cells.
    """
    cell_indices = np.argwhere(np.ones(grid_shape))
    centers = rescale_points(cell_indices, grid_shape, gray.shape)
    keypoint_size = relative_keypoint_size * len(gray) / grid_shape[0]
    keypoints = [cv2.KeyPoint(x, y, keypoint_size, 0) for y, x in centers.tolist()]
    _, descriptors = cv2.SIFT.create().compute(gray, keypoints)
    return descriptors.astype(np.uint8).reshape(*grid_shape, -1)


def detect_sift_keypoints(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) float32 (row, column) coordinates of the keypoints and their (N, 128) uint8 descriptors."""
    keypoints, descriptors = cv2.SIFT.create(enable_precise_upscale=True).detectAndCompute(gray, None)
    if not keypoints:
        return np.empty((0, 2), np.float32), np.empty((0, DESCRIPTOR_LENGTH), np.uint8)
    return np.array([keypoint.pt[::-1] for keypoint in keypoints], np.float32), descriptors.astype(np.uint8)
