"""Optical flow, camera motion compensation and motion layers.

`source` and `target` are low-resolution (H, W) uint8 grayscale frames. `flow` is an (H, W, 2) float32 array of
(dx, dy) displacements from `source` to `target`, in pixels.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.geometry import resize_image


@dataclass(frozen=True)
class FlowParameters:
    """Conditions under which `estimate_flow` returns a flow."""

    min_side: int = 16
    """Minimum height and width of the frames, in pixels."""
    max_relative_error: float = 0.35
    """Maximum mean warping error, as a fraction of the mean absolute deviation of `source`."""


@dataclass(frozen=True)
class CameraMotionParameters:
    """Parameters of `compute_residual_flow`."""

    sample_stride: int = 4
    """Spacing of the correspondences to which the homography is fitted, in pixels."""
    min_texture: int = 4
    """Minimum local mean of the 3×3 morphological gradient at a correspondence, in gray levels."""
    texture_window_size: int = 5
    """Side of the box filter for that mean, in pixels."""
    min_correspondence_count: int = 8
    """With fewer correspondences, the camera is assumed to be static."""
    error_window_size: int = 11
    """Side of the box filter over which the warping errors of the flow and the homography are compared, in pixels."""


@dataclass(frozen=True)
class AffineLayerParameters:
    """Parameters of `segment_affine_layers`."""

    min_pixel_count: int = 6
    """No further layer is fitted if fewer moving pixels are unassigned."""
    relative_tolerance: float = 0.3
    """Inlier threshold of the flow residual, as a fraction of the median speed of the unassigned pixels."""
    min_tolerance: float = 0.15
    """Lower bound of that threshold, in the units of the flow."""
    refit_count: int = 3
    """Number of alternations between fitting the affine model and adding inliers."""


DEFAULT_FLOW_PARAMETERS = FlowParameters()
DEFAULT_CAMERA_PARAMETERS = CameraMotionParameters()
DEFAULT_LAYER_PARAMETERS = AffineLayerParameters()


@lru_cache(maxsize=8)
def get_pixel_coordinates(size: tuple[int, ...]) -> np.ndarray:
    """Return the (H, W, 2) float32 (x, y) coordinates of each pixel. The array is cached and must not be modified."""
    y, x = np.indices(size[:2], np.float32)
    return np.dstack([x, y])


def warp_image(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Sample `image` at each pixel's coordinates plus `flow`. The flow is rescaled if its resolution differs."""
    if flow.shape[:2] != image.shape[:2]:
        flow = resize_image(flow * np.float32(image.shape[0] / flow.shape[0]), image.shape)
    sample_coordinates = get_pixel_coordinates(image.shape[:2]) + flow
    return cv2.remap(image, sample_coordinates, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def compute_flow_error(source: np.ndarray, target: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the (H, W) float32 warping error: the absolute difference of `source` and `target` warped by `flow`."""
    return cv2.absdiff(warp_image(target, flow), source).astype(np.float32)


def estimate_flow(
    source: np.ndarray, target: np.ndarray, *, parameters: FlowParameters = DEFAULT_FLOW_PARAMETERS
) -> np.ndarray | None:
    """Estimate the flow by dense inverse search (Kroeger et al., 2016).

    Returns None if the frames differ in shape, are too small, or have a high warping error, as across a scene cut.
    """
    if target.shape != source.shape or min(source.shape) < parameters.min_side:
        return None
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(0)
    flow = estimator.calc(source, target, None)  # type: ignore[call-overload]
    mean_error = compute_flow_error(source, target, flow).mean()
    mean_absolute_deviation = np.abs(source - source.mean()).mean()
    return flow if mean_error <= parameters.max_relative_error * mean_absolute_deviation else None


def compute_residual_flow(
    source: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    *,
    parameters: CameraMotionParameters = DEFAULT_CAMERA_PARAMETERS,
) -> np.ndarray:
    """Return the (H, W) float32 magnitude of `flow` after subtracting the camera motion.

    Flow is unreliable in textureless regions, so the magnitude is weighted by how much `flow` reduces the local
    warping error relative to the camera motion, clipped to the range from 0 to 1 gray level.
    """
    camera_flow = _estimate_camera_flow(source, flow, parameters)
    error_reduction = compute_flow_error(source, target, camera_flow) - compute_flow_error(source, target, flow)
    weights = cv2.blur(error_reduction, (parameters.error_window_size, parameters.error_window_size)).clip(0, 1)
    return np.linalg.norm(flow - camera_flow, axis=2) * weights


def _estimate_camera_flow(source: np.ndarray, flow: np.ndarray, parameters: CameraMotionParameters) -> np.ndarray:
    """Fit a homography to `flow` at textured pixels by least median of squares, and return the flow that it induces."""
    gradient = cv2.morphologyEx(source, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    texture = cv2.blur(gradient, (parameters.texture_window_size, parameters.texture_window_size))
    coordinates = get_pixel_coordinates(source.shape)
    sample_grid = np.s_[:: parameters.sample_stride, :: parameters.sample_stride]
    is_textured = texture[sample_grid] >= parameters.min_texture
    source_points = coordinates[sample_grid][is_textured]
    homography = None
    if len(source_points) >= parameters.min_correspondence_count:
        target_points = source_points + flow[sample_grid][is_textured]
        homography, _ = cv2.findHomography(source_points, target_points, cv2.LMEDS)  # None if the fit fails
    return cv2.perspectiveTransform(coordinates, np.eye(3) if homography is None else homography) - coordinates


def segment_affine_layers(
    flow: np.ndarray,
    speed: np.ndarray,
    moving_mask: np.ndarray,
    layer_count: int,
    *,
    parameters: AffineLayerParameters = DEFAULT_LAYER_PARAMETERS,
) -> np.ndarray:
    """Greedily partition the pixels of the (H, W) `moving_mask` into layers with one affine motion each.

    `speed` is the (H, W) output of `compute_residual_flow`. Returns (H, W) integer labels: 0 for static pixels,
    1 to `layer_count` for the layers, and `layer_count` + 1 for moving pixels that are in no layer.
    """
    homogeneous_coordinates = np.dstack([get_pixel_coordinates(speed.shape), np.ones(speed.shape)])
    unassigned_label = layer_count + 1
    labels = np.where(moving_mask, unassigned_label, 0)
    for layer in range(1, layer_count + 1):
        is_unassigned = labels == unassigned_label
        if is_unassigned.sum() < parameters.min_pixel_count:
            break
        points, displacements = homogeneous_coordinates[is_unassigned], flow[is_unassigned]
        median_speed = float(np.median(speed[is_unassigned]))
        tolerance = max(parameters.min_tolerance, parameters.relative_tolerance * median_speed)
        # Initialize from the translation with the most inliers. A randomly sampled affine model could fit two
        # objects that pass each other as one shear.
        inliers_by_translation = cdist(displacements, displacements) < tolerance
        is_inlier = max(inliers_by_translation, key=np.count_nonzero)
        for _ in range(parameters.refit_count):
            affine = np.linalg.lstsq(points[is_inlier], displacements[is_inlier])[0]
            is_inlier |= np.linalg.norm(points @ affine - displacements, axis=1) < tolerance
        labels[is_unassigned] = np.where(is_inlier, layer, unassigned_label)
    return labels
