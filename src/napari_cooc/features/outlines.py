"""From a mask in a view to a proposal: its shape, and its contrast with its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.proposals import BITMAP_SIDE, Proposals
from napari_cooc.core.views import View


@dataclass(frozen=True)
class OutlineParameters:
    """Lengths are in the view's pixels, and contrasts in its 255 levels."""

    ring_width: int = 3
    min_area: int = 20
    full_contrast: float = 100.0
    """A lower contrast reduces the quality."""
    contrast_weight: float = 0.06
    """Of the logarithm of that ratio."""
    solidity_weight: float = 0.1
    max_border_ratio: float = 1.5
    """The length along the frame's border, over the square root of the area, above which a mask may be background."""
    border_weight: float = 0.1
    border_decay: float = 1.0
    log_area_scale: float = 0.6
    """The descriptors are divided by this scale and those that follow."""
    contrast_scale: float = 0.5
    solidity_scale: float = 0.1
    contrast_offset: float = 30.0
    """Contrasts well above this are compared by their direction alone."""


PARAMETERS = OutlineParameters()
MARGIN = 2 * PARAMETERS.ring_width
RING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * PARAMETERS.ring_width + 1,) * 2)


@dataclass(frozen=True)
class Outline:
    box: np.ndarray
    """(2, 2) start and stop, in the frame."""
    bitmap: np.ndarray
    area: float
    """In the view's pixels."""
    solidity: float
    border_ratio: float
    contrast: np.ndarray
    """(C,) mean of the inside, less that of the ring around it."""
    edge_contrast: float
    """The norm of the same for the inner rim."""


def measure_outline(view: View, mask: np.ndarray, origin: Sequence[int]) -> Outline | None:
    """Measure the largest component of a boolean `mask`, whose first pixel is at `origin`, with its holes filled.

    Returns None if it is too small, or reaches an edge of the view beyond which the frame continues.
    """
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)[:, 0] + np.array(origin[::-1], np.int32)
    points, size = contour[:, ::-1], np.array(view.image.shape[:2])
    first, last = points.min(axis=0), points.max(axis=0) + 1
    is_inner_edge = np.not_equal(view.box, (0, 0, *view.frame_size))
    if (np.concatenate([first == 0, last == size]) & is_inner_edge).any():
        return None

    start, stop = (first - MARGIN).clip(min=0), np.minimum(last + MARGIN, size)
    image, inside = view.image[start[0] : stop[0], start[1] : stop[1]], np.zeros(stop - start, np.uint8)
    cv2.drawContours(inside, [contour], 0, 255, cv2.FILLED, offset=(-start[::-1]).tolist())
    ring, rim = cv2.dilate(inside, RING_KERNEL) - inside, inside - cv2.erode(inside, RING_KERNEL)
    if (area := np.count_nonzero(inside)) < PARAMETERS.min_area or not ring.any():
        return None

    masks = np.reshape([ring, inside, rim], (3, -1)).astype(np.float32)
    surroundings, inner_mean, rim_mean = (
        masks @ image.reshape(inside.size, -1) / masks.sum(axis=1, keepdims=True).clip(min=1)
    )
    (top, left), (bottom, right) = first - start, last - start
    padded = cv2.copyMakeBorder(inside[top:bottom, left:right], 1, 1, 1, 1, cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED)
    return Outline(
        box=view.convert_to_frame(np.array([first - 1, last + 1])),
        bitmap=cv2.resize(padded, (BITMAP_SIDE, BITMAP_SIDE), interpolation=cv2.INTER_LINEAR),
        area=float(area),
        solidity=(cv2.contourArea(contour) + 1) / (cv2.contourArea(cv2.convexHull(contour)) + 1),
        border_ratio=np.count_nonzero((points == 0) | (points == size - 1)) / area**0.5,
        contrast=inner_mean - surroundings,
        edge_contrast=float(np.linalg.norm(rim_mean - surroundings)),
    )


def make_proposals(
    view: View, outlines: Sequence[Outline], qualities: np.ndarray, appearances: np.ndarray
) -> Proposals:
    """Adjust a segmenter's (N,) `qualities` for contrast and shape, and join its (N, D) `appearances` to those."""
    count, channel_count = len(outlines), view.image.shape[2]
    to_rgb_norm = np.sqrt(3 / channel_count)  # so that grey has the same contrast in one channel as in three
    contrasts = to_rgb_norm * np.reshape([outline.contrast for outline in outlines], (count, channel_count))
    edge_contrasts = to_rgb_norm * np.array([outline.edge_contrast for outline in outlines])
    areas = np.array([outline.area for outline in outlines]) / view.zoom**2
    solidities = np.array([outline.solidity for outline in outlines]).clip(max=0.97)
    border_ratios = np.array([outline.border_ratio for outline in outlines])

    contrast_norms = np.linalg.norm(contrasts, axis=1)
    contrast_ratios = ((contrast_norms + edge_contrasts) / 2 + 5) / PARAMETERS.full_contrast
    qualities = (
        qualities
        + PARAMETERS.contrast_weight * np.log(contrast_ratios).clip(max=0)
        + PARAMETERS.solidity_weight * (solidities - 0.95)
        - PARAMETERS.border_weight * (border_ratios - PARAMETERS.max_border_ratio).clip(min=0)
    )
    descriptors = np.column_stack(
        [
            np.log(areas) / PARAMETERS.log_area_scale,
            solidities / PARAMETERS.solidity_scale,
            contrasts / np.hypot(contrast_norms, PARAMETERS.contrast_offset)[:, None] / PARAMETERS.contrast_scale,
            appearances,
        ]
    )
    return Proposals(
        np.reshape([outline.box for outline in outlines], (count, 4)).astype(float),
        np.reshape([outline.bitmap for outline in outlines], (count, BITMAP_SIDE, BITMAP_SIDE)).astype(np.uint8),
        areas,
        qualities,
        descriptors.astype(np.float32),
        np.exp(-PARAMETERS.border_decay * border_ratios),
        np.full(count, view.zoom),
    )
