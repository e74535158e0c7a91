"""The interface of a reader, and the pixel conversions that readers share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from napari_cooc.errors import CoocError
from napari_cooc.io.layout import Layout


class ImageSeries(Protocol):
    """Frames as they are stored. A series can be pickled, so that each worker reads for itself."""

    label: str
    """The input's name in messages."""
    layout: Layout
    channel_count: int
    is_rgb: bool
    """Whether the channels are red, green and blue, and so share one intensity range."""
    is_uint8: bool
    """Whether every frame has the dtype uint8."""

    @property
    def path(self) -> Path | None:
        """The absolute path of the file, or of the directory that `layout.file_names` are in. None for an array."""

    def list_files(self) -> Sequence[Path]:
        """Return the absolute paths of all files that the pixels come from, in a stable order."""

    def read_pixels(self, index: int, /) -> np.ndarray:
        """Return frame `index` as a (Y, X, C) array in its native dtype."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise any decoder error as a `CoocError` that names `path`. Decoders share no exception type."""
    try:
        yield
    except CoocError, MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise CoocError(f"Cannot read {path} ({cause}): check that it opens elsewhere, or export it again.") from error


def composite_over_white(pixels: np.ndarray) -> np.ndarray:
    """Blend (Y, X, C + 1) `pixels`, whose last channel is unassociated alpha, over white. The dtype is kept."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1
    opacity = pixels[..., -1:] / np.float32(white)
    blended = pixels[..., :-1] * opacity + white * (1 - opacity)
    return (blended if white == 1 else blended.round()).astype(pixels.dtype)


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return an upright view of (Y, X, ...) `pixels` that are stored with an EXIF `orientation` from 1 to 8."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
