"""Conversion of native pixels, of any channels and dtype, to the RGB or grey levels that a model needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from napari_cooc.core.hues import make_hues
from napari_cooc.core.intensity_range import measure_intensity_range
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.errors import CoocError
from napari_cooc.io.series import ImageSeries

type Range = tuple[float, float]

MAX_SAMPLE_FRAMES = 24
STRIP_PIXELS = 50_000  # converted at a time, so that they stay in the CPU cache
MIN_INLIER_COVERAGE = 0.25  # of a frame's range by the typical range, for the frame to widen the shared range
MIN_SHARED_COVERAGE = 0.5  # of a frame's range by the shared range, for the frame to use the shared range


@dataclass(frozen=True)
class Normalization:
    """Maps the intensity range of each selected channel to the levels 0 to 256.

    A stack's frames share one range for each channel. A frame that lies mostly outside it, such as one with another
    exposure or bit depth, uses its own. Integer values are measured as fractions of their dtype's maximum.
    """

    channels: tuple[int, ...]
    is_rgb: bool
    """Whether `channels` are red, green and blue. They keep their black level and balance, and uint8 is unchanged."""
    shared_ranges: tuple[Range, ...] = ()

    @classmethod
    def fit(cls, frames: Iterable[np.ndarray], channels: tuple[int, ...], is_rgb: bool) -> Self:
        """Measure the shared ranges on a sample of (Y, X, C) `frames`."""
        frame_ranges = [
            [measure_intensity_range(_scale_to_unit(pixels[..., channel])) for channel in channels] for pixels in frames
        ]
        ranges = [_merge_inlier_ranges(column) for column in zip(*frame_ranges, strict=True)]
        return cls(channels, is_rgb, _balance_rgb_ranges(ranges) if is_rgb else tuple(ranges))

    def convert_to_rgb(self, pixels: np.ndarray) -> np.ndarray:
        """Return (Y, X, C) `pixels` as (Y, X, 3) uint8. One channel is grey, and more get evenly spaced hues."""
        if self.is_rgb and pixels.dtype == np.uint8:
            return np.ascontiguousarray(pixels)
        ranges = self._select_ranges(pixels)
        if len(self.channels) == 1 and pixels.dtype in (np.uint8, np.uint16):
            values = np.arange(np.iinfo(pixels.dtype).max + 1, dtype=pixels.dtype)[None, :, None]
            lookup_table = _mix_channels(values, (0,), ranges)[0, :, 0].copy()
            return cv2.cvtColor(lookup_table[pixels[..., self.channels[0]]], cv2.COLOR_GRAY2RGB)
        return _mix_channels(pixels, self.channels, ranges)

    def convert_to_intensity(self, pixels: np.ndarray) -> np.ndarray:
        """Return the mean level of the selected channels as (Y, X) float32, without quantization."""
        total = np.zeros(pixels.shape[:2], np.float32)
        for channel, level_range in zip(self.channels, self._select_ranges(pixels), strict=True):
            total += _convert_to_levels(pixels[..., channel], level_range)
        return np.divide(total, len(self.channels), out=total)

    def make_level_converter(self, pixels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from any part of a frame's `pixels` to the float32 levels of the selected channels."""
        ranges = list(zip(self.channels, self._select_ranges(pixels), strict=True))
        return lambda part: np.dstack([_convert_to_levels(part[..., index], limits) for index, limits in ranges])

    def _select_ranges(self, pixels: np.ndarray) -> tuple[Range, ...]:
        if self.is_rgb and pixels.dtype == np.uint8:
            return ((0.0, 1.0),) * 3
        ranges = [
            _select_range(pixels[..., channel], shared_range)
            for channel, shared_range in zip(self.channels, self.shared_ranges, strict=True)
        ]
        if self.is_rgb and tuple(ranges) != self.shared_ranges:
            return _balance_rgb_ranges(ranges)
        return tuple(ranges)


def fit_normalization(series: ImageSeries, channels: Sequence[int] | None) -> Normalization:
    """Return the normalization of `channels` of `series`, or of all of them."""
    all_channels = tuple(range(series.channel_count))
    channels = all_channels if channels is None else tuple(channels)
    if not channels or not set(channels) <= set(all_channels):
        raise CoocError(f"Channels {list(channels)} are not in {series.label}: choose from 0 to {all_channels[-1]}.")
    layout, is_rgb = series.layout, series.is_rgb and channels == all_channels
    if is_rgb and series.is_uint8:
        return Normalization(all_channels, is_rgb)
    indices = sample_uniform_indices(len(layout), min(MAX_SAMPLE_FRAMES, 3 * layout.max_concurrent_frames))
    return Normalization.fit(map(series.read_pixels, indices), tuple(map(int, channels)), is_rgb)


def _select_range(plane: np.ndarray, shared_range: Range) -> Range:
    low, high = _scale_to_unit(np.array([plane.min(), plane.max()])).tolist()
    if _compute_coverage((low, high), shared_range) >= MIN_SHARED_COVERAGE:
        return shared_range  # spares most frames the robust measurement
    frame_range = measure_intensity_range(_scale_to_unit(plane))
    return shared_range if _compute_coverage(frame_range, shared_range) >= MIN_SHARED_COVERAGE else frame_range


def _merge_inlier_ranges(frame_ranges: Iterable[Range]) -> Range:
    """Return the union of the ranges that mostly lie in the typical range, which is that of the upper quartile."""
    ranges = sorted(((low, high) for low, high in frame_ranges if high > low), key=lambda pair: pair[1] - pair[0])
    if not ranges:
        return 0.0, 1.0
    typical_range = ranges[(len(ranges) - 1) * 3 // 4]
    lows, highs = zip(*(r for r in ranges if _compute_coverage(r, typical_range) >= MIN_INLIER_COVERAGE), strict=True)
    return min(lows), max(highs)


def _compute_coverage(frame_range: Range, reference_range: Range) -> float:
    """Return the fraction of `frame_range` within `reference_range`: 1 if it is one value, 0 if it is not finite."""
    low, high = frame_range
    if not np.isfinite(high - low):
        return 0.0
    return (min(high, reference_range[1]) - max(low, reference_range[0])) / (high - low) if high > low else 1.0


def _balance_rgb_ranges(ranges: list[Range]) -> tuple[Range, ...]:
    """Return one range for all channels that drops only the unused upper bits, unless a value is negative."""
    lows, highs = zip(*ranges, strict=True)
    return tuple(ranges) if min(lows) < 0 else ((0.0, float(2.0 ** np.ceil(np.log2(max(highs))))),) * 3


def _mix_channels(pixels: np.ndarray, channels: tuple[int, ...], ranges: tuple[Range, ...]) -> np.ndarray:
    (lows, highs), hues = np.array(ranges, np.float32).T, make_hues(len(channels)) * 256
    rgb, row_count = np.empty((*pixels.shape[:2], 3), np.uint8), max(1, STRIP_PIXELS // pixels.shape[1])
    for top in range(0, len(pixels), row_count):
        strip = np.moveaxis(pixels[top : top + row_count], 2, 0)[list(channels)]
        levels = (_scale_to_unit(strip).reshape(len(channels), -1) - lows[:, None]) / (highs - lows)[:, None]
        colors = np.fmax(levels, 0).clip(max=1).T.dot(hues)  # fmax maps NaN to 0
        # Rounding down from 256 levels restores 8-bit values exactly, however they were widened.
        rgb[top : top + row_count] = (colors + 1e-3).clip(max=255).reshape(*strip.shape[1:], 3)
    return rgb


def _convert_to_levels(plane: np.ndarray, level_range: Range) -> np.ndarray:
    (low, high), levels = level_range, _scale_to_unit(plane)
    levels -= low
    levels *= 256 / (high - low)
    return np.fmax(levels, 0, out=levels).clip(max=256, out=levels)  # fmax maps NaN to 0


def _scale_to_unit(pixels: np.ndarray) -> np.ndarray:
    """Return a float32 copy, with integers as fractions of their dtype's range, so that bit depths are comparable."""
    scale = np.iinfo(pixels.dtype).max + 1 if pixels.dtype.kind in "ui" else 1
    return np.multiply(pixels, np.float32(1 / scale), dtype=np.float32)
