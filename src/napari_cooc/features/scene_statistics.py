"""What tells a field of many objects from a photograph of a few."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import limit_longest_side, resize_image

MAX_SIDE = 320
COARSE_GRID = (6, 6)
STAIN_MARGIN = 3  # levels by which green lies below red and blue


@dataclass(frozen=True)
class SceneStatistics:
    """Each is a ratio from 0 to about 1, and most are higher in a photograph."""

    coarse_variance: float
    """The fraction of the variance that lies between the cells of a coarse grid."""
    clutter: float
    """How far a typical pixel is from a smooth background, against the farthest."""
    color_variety: float
    """The spread of the colours across their principal axis, against that along it."""
    rectilinearity: float
    """How much the edges keep to two perpendicular directions."""
    hue_concentration: float
    """The fraction of the coarse variance of hue that lies in a twelfth of the grid. It is 0 in grey."""
    stained_fraction: float
    """The fraction of the pixels from pink to violet, as haematoxylin and eosin are. It is lower in a photograph."""


def measure_scene_statistics(rgb: np.ndarray) -> SceneStatistics | None:
    """Measure an (H, W, 3) uint8 image. Returns None if it is uniform."""
    image = cv2.GaussianBlur(limit_longest_side(rgb, MAX_SIDE).astype(np.float32), (0, 0), 0.7)
    colors = image.reshape(-1, 3)
    if (variance := colors.var(axis=0).sum()) < 1e-3:
        return None
    cells = resize_image(image, COARSE_GRID).reshape(-1, 3)
    coarse_variance = cells.var(axis=0).sum() / variance
    chromas = cells - cells.mean(axis=1, keepdims=True)
    deviations = np.sort(((chromas - np.median(chromas, axis=0)) ** 2).sum(axis=1))
    hue_concentration = deviations[-len(cells) // 12 :].sum() / (deviations.sum() + 1)
    _, second, first = np.linalg.eigvalsh(np.cov(colors.T)).clip(min=0)
    distances = _measure_background_distances(image)
    clutter = np.quantile(distances, 0.4) / max(np.quantile(distances, 0.995), 1)
    grey = image.mean(axis=2)
    magnitudes, angles = cv2.cartToPolar(cv2.Sobel(grey, -1, 1, 0, ksize=1), cv2.Sobel(grey, -1, 0, 1, ksize=1))
    rectilinearity = np.hypot((magnitudes * np.cos(4 * angles)).sum(), (magnitudes * np.sin(4 * angles)).sum())
    return SceneStatistics(
        float(coarse_variance),
        float(clutter),
        float(np.sqrt(second / first)),
        float(rectilinearity / (magnitudes.sum() + 1e-6)),
        float(hue_concentration),
        float(np.mean(colors[:, 1] + STAIN_MARGIN < colors[:, ::2].min(axis=1))),
    )


def _measure_background_distances(image: np.ndarray) -> np.ndarray:
    """Return the distance of a sample of the pixels from a quadratic surface, fitted by least absolute deviations."""
    y, x = (axis.ravel()[::11] for axis in np.mgrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j])
    terms, colors = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y]), image.reshape(-1, 3)[::11]
    distances = np.zeros(len(x))
    for _ in range(5):
        weighted_terms = terms.T / (distances + 1)
        coefficients = np.linalg.lstsq(weighted_terms @ terms, weighted_terms @ colors)[0]
        distances = np.linalg.norm(colors - terms @ coefficients, axis=1)
    return distances
