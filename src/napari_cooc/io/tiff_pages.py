"""Lazy arrays over TIFF pages. Files are open only during a read."""

import math
import mmap
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from tifffile import FileCache, TiffFrame, TiffPage, TiffPageSeries

from napari_cooc.io.series import apply_orientation
from napari_cooc.io.tiff_samples import has_raw_subsampled_chroma

type Key = tuple[int | slice, ...]
"""An integer or a slice for every axis."""


class PageArray:
    """The pages of `series`, in C order, as an array of `shape`. Create it while the file is open."""

    def __init__(self, series: TiffPageSeries, shape: tuple[int, ...], file_cache: FileCache) -> None:
        self.shape, self._series, self._file_cache = shape, series, file_cache
        # Large ImageJ and STK files have contiguous data, and an IFD only for the first page.
        self._data_offset = series.dataoffset
        self._pages = list(series) if self._data_offset is None else []
        page_size = series.keyframe.size
        self._page_axis = max(axis for axis in range(len(shape)) if math.prod(shape[axis:]) == page_size)
        self._cached_page: tuple[int, np.ndarray] | None = None

    def __getitem__(self, key: Key) -> np.ndarray:
        grid_shape, page_key = self.shape[: self._page_axis], key[self._page_axis :]
        page_indices = np.arange(math.prod(grid_shape)).reshape(grid_shape)[key[: self._page_axis]]
        is_partial_read = any(isinstance(item, int) for item in page_key)
        read_page = self._read_cached_page if is_partial_read else self._read_page
        parts = [read_page(int(index)).reshape(self.shape[self._page_axis :])[page_key] for index in page_indices.flat]
        pixels = parts[0] if len(parts) == 1 and not is_partial_read else np.stack(parts)
        return pixels.reshape(*page_indices.shape, *parts[0].shape)

    def _read_cached_page(self, index: int) -> np.ndarray:
        """Decode a page that holds several frames, such as a volumetric one, once for all of them."""
        cached_page = self._cached_page
        if cached_page is None or cached_page[0] != index:
            self._cached_page = cached_page = index, self._read_page(index)
        return cached_page[1]

    def _read_page(self, index: int) -> np.ndarray:
        keyframe = self._series.keyframe
        if self._data_offset is not None:
            dtype = np.dtype(keyframe.dtype)
            offset = self._data_offset + index * keyframe.nbytes
            stored_dtype = dtype.newbyteorder(keyframe.parent.byteorder)
            pixels = np.fromfile(_get_page_path(keyframe), stored_dtype, keyframe.size, offset=offset)
            if pixels.size < keyframe.size:
                raise EOFError(f"page {index} is truncated")
            pixels = pixels.astype(dtype, copy=False)
        elif (page := self._pages[index]) is None:  # a plane that Micro-Manager did not acquire
            pixels = np.zeros(keyframe.shape, keyframe.dtype)
        elif has_raw_subsampled_chroma(keyframe):
            pixels = _decode_with_libtiff(page, keyframe)
        else:
            self._file_cache.open(page.parent.filehandle)
            try:
                pixels = page.asarray(lock=self._file_cache.lock)
            finally:
                self._file_cache.close(page.parent.filehandle)
        return self._series.transform(pixels) if self._series.transform else pixels


class ConcatenatedArray:
    """`parts` joined along their first axis."""

    def __init__(self, parts: Sequence[PageArray]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(part.shape[0] for part in parts)]

    def __getitem__(self, key: Key) -> np.ndarray:
        if len(self._parts) == 1:
            return self._parts[0][key]
        if isinstance(key[0], slice):
            return np.stack([self[index, *key[1:]] for index in range(self._starts[-1])[key[0]]])
        part_index = bisect_right(self._starts, key[0]) - 1
        return self._parts[part_index][key[0] - self._starts[part_index], *key[1:]]


def _get_page_path(page: TiffPage | TiffFrame) -> Path:
    return Path(page.parent.filehandle.path)


def _decode_with_libtiff(page: TiffPage | TiffFrame, keyframe: TiffPage) -> np.ndarray:
    """Return the RGB pixels of `page`, in the stored orientation and sample order."""
    import imagecodecs

    with _get_page_path(page).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pixels = imagecodecs.tiff_decode(data, index=page.index, asrgb=True)[..., :3]
    # libtiff applies the flips of an orientation, but not its transposition.
    pixels = apply_orientation(pixels, (keyframe.tags.valueof("Orientation", 1) - 1) % 4 + 1)
    return np.moveaxis(pixels, -1, keyframe.axes.index("S"))
