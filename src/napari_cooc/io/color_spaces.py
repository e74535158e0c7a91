"""Conversion of stored samples to RGB. Samples are on the last axis and range from 0 to `max_value`."""

from collections.abc import Sequence

import numpy as np

BT601_LUMA_COEFFICIENTS = (0.299, 0.587, 0.114)
D50_WHITE_POINT = np.array([0.96422, 1, 0.82521], np.float32)
# Includes the Bradford adaptation from D50 to the D65 white point of sRGB.
D50_XYZ_TO_LINEAR_SRGB = np.array(
    [[3.1338561, -1.6168667, -0.4906146], [-0.9787684, 1.9161415, 0.0334540], [0.0719453, -0.2289914, 1.4052427]],
    np.float32,
)


def convert_cmyk_to_rgb(samples: np.ndarray, max_value: float) -> np.ndarray:
    transmittance = 1 - samples / np.float32(max_value)
    return _quantize(transmittance[..., :3] * transmittance[..., 3:], samples.dtype, max_value)


def convert_ycbcr_to_rgb(
    samples: np.ndarray,
    max_value: float,
    luma_coefficients: Sequence[float] | None = None,
    reference_levels: Sequence[float] | None = None,
) -> np.ndarray:
    """`reference_levels` are the codes of zero and of full scale for Y, Cb and Cr. The default is the full range."""
    red_weight, green_weight, blue_weight = luma_coefficients or BT601_LUMA_COEFFICIENTS
    midpoint = 0.5 if samples.dtype.kind == "f" else (max_value + 1) / 2
    levels = np.array(reference_levels or (0, max_value, midpoint, max_value, midpoint, max_value), np.float32)
    chroma_amplitude = (max_value - midpoint) / max_value
    scales = np.array([1, chroma_amplitude, chroma_amplitude], np.float32) / (levels[1::2] - levels[::2])
    luma, blue_chroma, red_chroma = np.moveaxis((samples - levels[::2]) * scales, -1, 0)
    red = luma + red_chroma * (2 - 2 * red_weight)
    blue = luma + blue_chroma * (2 - 2 * blue_weight)
    green = (luma - red_weight * red - blue_weight * blue) / green_weight
    return _quantize(np.stack([red, green, blue], axis=-1), samples.dtype, max_value)


def convert_lab_to_rgb(samples: np.ndarray, max_value: float, has_signed_chroma: bool) -> np.ndarray:
    """Convert D50 L*a*b* to sRGB. Integer a* and b* are two's complement, or else offset by half the range."""
    lab = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        code_count = max_value + 1
        offset_chroma = (lab[..., 1:] + code_count / 2) % code_count if has_signed_chroma else lab[..., 1:]
        lab[..., 1:] = offset_chroma * (256 / code_count) - 128
        lab[..., 0] *= 100 / max_value
    cube_roots = (lab[..., :1] + 16) / 116 + lab[..., [1, 0, 2]] * np.array([1 / 500, 0, -1 / 200], np.float32)
    xyz = np.where(cube_roots > 6 / 29, cube_roots**3, (cube_roots - 4 / 29) * (108 / 841)) * D50_WHITE_POINT
    linear = (xyz @ D50_XYZ_TO_LINEAR_SRGB.T).clip(0, 1)
    encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return _quantize(encoded, samples.dtype, max_value)


def blend_over_white(color: np.ndarray, opacity: np.ndarray, max_value: float, is_premultiplied: bool) -> np.ndarray:
    """Composite (..., C) `color` over white, with (..., 1) `opacity` from 0 to 1. The dtype is kept."""
    blended = (color if is_premultiplied else color * opacity) + max_value * (1 - opacity)
    return (blended if color.dtype.kind == "f" else blended.round().clip(max=max_value)).astype(color.dtype)


def _quantize(fractions: np.ndarray, dtype: np.dtype, max_value: float) -> np.ndarray:
    values = fractions.clip(0, 1) * max_value
    return (values if dtype.kind == "f" else values.round()).astype(dtype)
