"""Saliency cues that need no learned weights. `lab` is a low-resolution (H, W, 3) float32 Lab image."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_cooc.core.jit import jit


@dataclass(frozen=True)
class SaliencyParameters:
    """Parameters of `compute_saliency_cues`."""

    border_fraction: float = 0.05
    """Width of the border that is assumed to be background, as a fraction of each side."""
    barrier_quantile: float = 0.97
    """The quantile of the barrier distance that is mapped to 1."""
    center_prior_decay: float = 2.0
    """k in the center prior exp(−k r²), with coordinates from -1 to 1."""
    max_letterbox_std: float = 1.5
    """An outer row or column is letterboxing if its standard deviation is below this in every Lab channel."""
    max_letterbox_fraction: float = 0.2
    """Maximum fraction of the rows or columns that is cropped as letterboxing at each end."""
    histogram_origin: tuple[float, float, float] = (0, -60, -60)
    """Lower edge of the first histogram bin in L, a and b."""
    histogram_bin_widths: tuple[float, float, float] = (6.25, 5, 5)
    """In Lab units."""
    histogram_shape: tuple[int, int, int] = (16, 24, 24)
    """Bin count in L, a and b. Colors out of range are counted in the outermost bins."""
    histogram_sigma: float = 0.6
    """Gaussian smoothing of the histogram, in bins."""


DEFAULT_PARAMETERS = SaliencyParameters()


def compute_saliency_cues(lab: np.ndarray, *, parameters: SaliencyParameters = DEFAULT_PARAMETERS) -> np.ndarray:
    """Return (H, W, 3) float32 cues from 0 to 1, which are 0 on any letterboxing.

    The channels are the minimum barrier distance from the image border, the color contrast with the border,
    and a center prior.
    """
    cues = np.zeros((*lab.shape[:2], 3), np.float32)
    content_window = _find_content_window(lab, parameters)
    lab = np.ascontiguousarray(lab[content_window])
    size = lab.shape[:2]

    border_height, border_width = (max(1, round(parameters.border_fraction * length)) for length in size)
    is_border = np.ones(size, bool)
    is_border[border_height:-border_height, border_width:-border_width] = False
    barrier_distance = _compute_barrier_distance(lab, is_border)
    barrier_scale = np.quantile(barrier_distance, parameters.barrier_quantile) + 1e-3
    barrier_cue = (barrier_distance / barrier_scale).clip(max=1)

    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in size), indexing="ij")
    center_prior = np.exp(-parameters.center_prior_decay * (y**2 + x**2))

    foreground_density = _estimate_color_density(lab, center_prior * ~is_border * barrier_cue, parameters)
    background_density = _estimate_color_density(lab, is_border, parameters)
    color_contrast = foreground_density / (foreground_density + background_density + 1e-6)

    cues[content_window] = np.dstack([barrier_cue, color_contrast, center_prior])
    return cues


def _find_content_window(lab: np.ndarray, parameters: SaliencyParameters) -> tuple[slice, ...]:
    """Return the row and column slices that exclude letterboxing, which is not a sample of the background."""
    slices = []
    for reduced_axis in (1, 0):
        is_uniform = lab.std(axis=reduced_axis).max(axis=1) < parameters.max_letterbox_std
        max_count = int(parameters.max_letterbox_fraction * len(is_uniform))
        # argmin is the index of the first non-uniform line, or 0 if all lines are uniform.
        leading_count = min(int(np.argmin(is_uniform)), max_count)
        trailing_count = min(int(np.argmin(is_uniform[::-1])), max_count)
        slices.append(slice(leading_count, len(is_uniform) - trailing_count))
    return tuple(slices)


def _estimate_color_density(lab: np.ndarray, weights: np.ndarray, parameters: SaliencyParameters) -> np.ndarray:
    """Return the (H, W) probability of each pixel's color in a smoothed histogram with per-pixel `weights`."""
    shape = parameters.histogram_shape
    origin = np.array(parameters.histogram_origin, np.float32)
    bin_widths = np.array(parameters.histogram_bin_widths, np.float32)
    bin_coordinates = np.moveaxis((lab - origin) / bin_widths, 2, 0).astype(int)
    bin_indices = np.ravel_multi_index(tuple(bin_coordinates), shape, mode="clip")
    histogram = np.bincount(bin_indices.ravel(), weights.ravel(), np.prod(shape)).reshape(shape)
    smoothed_histogram = gaussian_filter(histogram, parameters.histogram_sigma)
    return smoothed_histogram.ravel()[bin_indices] / max(weights.sum(), 1e-9)


@jit
def _compute_barrier_distance(lab: np.ndarray, seed_mask: np.ndarray) -> np.ndarray:
    """Approximate the (H, W) minimum barrier distance from `seed_mask` by four raster scans (Zhang et al., 2015).

    The barrier of a path is its maximum minus its minimum value, summed over the channels.
    """
    height, width = seed_mask.shape
    path_max, path_min = lab.copy(), lab.copy()
    distance = np.where(seed_mask, 0, np.inf)
    for step in (1, -1, 1, -1):
        for y in np.arange(height)[::step]:
            for x in np.arange(width)[::step]:
                for i, j in ((y - step, x), (y, x - step)):  # the two neighbors that this scan has visited
                    if not (0 <= i < height and 0 <= j < width and distance[i, j] < np.inf):
                        continue
                    barrier = 0.0
                    for channel in range(3):
                        value = lab[y, x, channel]
                        barrier += max(path_max[i, j, channel], value) - min(path_min[i, j, channel], value)
                    if barrier < distance[y, x]:
                        distance[y, x] = barrier
                        for channel in range(3):
                            path_max[y, x, channel] = max(path_max[i, j, channel], lab[y, x, channel])
                            path_min[y, x, channel] = min(path_min[i, j, channel], lab[y, x, channel])
    return distance
