"""Animated GIF, PNG and WebP."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_cooc.io.layout import Layout
from napari_cooc.io.series import composite_over_white, translate_read_errors

# Pillow decodes from the first frame after every backward seek, so frames around the requested one are cached.
CACHED_FRAMES_BEFORE, CACHED_FRAMES_AFTER = 8, 32


def is_animated(path: Path) -> bool:
    """Return whether the image file at `path` is a GIF, PNG or WebP with several frames."""
    with translate_read_errors(path), Image.open(path) as image:
        return image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)


class AnimationSeries:
    """Each frame as a browser composites it, over white."""

    channel_count, is_rgb, is_uint8 = 3, True, True

    def __init__(self, path: Path) -> None:
        self.path: Path = path.absolute()
        self.label = str(path)
        with translate_read_errors(path), Image.open(path) as image:
            # The default image of an APNG is for viewers without animation, and is not a frame.
            self._first_index = 1 if image.info.get("default_image") else 0
            frame_count = getattr(image, "n_frames", 1) - self._first_index
            self.layout = Layout.from_shape("T", (frame_count,), (image.height, image.width))
        self._lock = threading.Lock()
        self._cache: dict[int, np.ndarray] = {}

    def list_files(self) -> list[Path]:
        return [self.path]

    def read_pixels(self, index: int) -> np.ndarray:
        with self._lock:
            if index not in self._cache:
                start, stop = index - CACHED_FRAMES_BEFORE, index + CACHED_FRAMES_AFTER
                self._cache = self._decode_frames(range(max(0, start), min(stop, len(self.layout))))
            rgba = self._cache[index]
        return composite_over_white(rgba)

    def _decode_frames(self, indices: range) -> dict[int, np.ndarray]:
        """Return the frames at `indices` as (Y, X, 4) uint8 RGBA, by index."""
        frames = {}
        with translate_read_errors(self.path), Image.open(self.path) as image:
            for index in indices:
                image.seek(self._first_index + index)
                frames[index] = np.asarray(image.convert("RGBA"))
        return frames

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)
