"""Showing any number of channels as RGB."""

import colorsys

import numpy as np


def make_hues(channel_count: int) -> np.ndarray:
    """Return (channel_count, 3) RGB weights whose columns sum to 1."""
    if channel_count == 1:
        return np.ones((1, 3), np.float32)
    hues = np.array([colorsys.hsv_to_rgb(index / channel_count, 1, 1) for index in range(channel_count)], np.float32)
    return hues / hues.sum(axis=0)
