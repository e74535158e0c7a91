"""Video files. Frame `index` is that of a sequential decode, whatever the order of access."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import Any

import av
import numpy as np

from napari_cooc.errors import CoocError
from napari_cooc.io.layout import Layout
from napari_cooc.io.series import apply_orientation, translate_read_errors
from napari_cooc.io.video_decoding import decode_from_seek_point, decode_from_start
from napari_cooc.io.video_index import VideoIndex, build_index
from napari_cooc.io.video_packets import scan_packets

CACHED_FRAME_COUNT = 16  # threads request neighbouring frames slightly out of order
MAX_SEEK_ATTEMPTS = 3  # for one frame, before decoding from the start


class VideoSeries:
    """The first video stream of a file, upright, with the size and pixel format of its first frame.

    Grey of more than 8 bits is one channel of native values. Anything else is RGB: uint8, or uint16 if it is deeper.
    """

    def __init__(self, path: Path) -> None:
        self.path: Path = path.absolute()
        self.label = str(path)
        with translate_read_errors(path):
            index = build_index(self.path, scan_packets(path))
            if not index.packet_indices:
                raise CoocError(f"{path} has no decodable video frame: copy or export it again.")
            with closing(decode_from_start(self.path)) as frames:
                first_frame = next(frames)
        self._reader = FrameReader(self.path, index)
        self._width, self._height = first_frame.width, first_frame.height
        self._orientation = _read_orientation(first_frame)
        self._pixel_format = _select_pixel_format(first_frame.format)
        self.is_rgb = self._pixel_format.startswith("rgb")
        self.is_uint8 = self._pixel_format == "rgb24"
        self.channel_count = 3 if self.is_rgb else 1
        size = (self._width, self._height) if self._orientation > 4 else (self._height, self._width)
        self.layout = Layout.from_shape("T", (len(index.packet_indices),), size)

    def list_files(self) -> list[Path]:
        return [self.path]

    def read_pixels(self, index: int) -> np.ndarray:
        with self._reader.lock, translate_read_errors(self.path):
            pixels = self._reader.read_frame(index).to_ndarray(
                width=self._width, height=self._height, format=self._pixel_format, threads=1, copy=True
            )
        return apply_orientation(np.atleast_3d(pixels), self._orientation)


class FrameReader:
    """One decoder that runs forward, and seeks only to go back or to skip to a distant keyframe."""

    def __init__(self, path: Path, index: VideoIndex) -> None:
        self.lock = threading.Lock()
        """To be held while a frame is read and converted."""
        self._path, self._index = path, index
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._cache: dict[int, av.VideoFrame] = {}
        """The latest frames of `_frames`, by frame index."""

    def read_frame(self, frame_index: int) -> av.VideoFrame:
        if frame_index in self._cache:
            return self._cache[frame_index]
        for start_index, frames in self._propose_decoders(frame_index):
            cache = self._cache if frames is self._frames else {}
            if self._decode_into(cache, frames, range(start_index, frame_index + 1)):
                self._frames, self._cache = frames, cache
                return cache[frame_index]
        raise CoocError(f"Frame {frame_index} of {self._path} cannot be decoded: copy or export the file again.")

    def _propose_decoders(self, frame_index: int) -> Iterator[tuple[int, Iterator[av.VideoFrame]]]:
        """Yield decoders that can reach `frame_index`, each with the index of its next frame, the cheapest first."""
        next_index = max(self._cache, default=-1) + 1
        can_continue = 0 < next_index <= frame_index
        stop = bisect_right(self._index.seek_points, frame_index, key=attrgetter("frame_index"))
        for point in reversed(self._index.seek_points[max(0, stop - MAX_SEEK_ATTEMPTS) : stop]):
            if can_continue and point.frame_index < next_index + CACHED_FRAME_COUNT:
                can_continue = False
                yield next_index, self._frames
            yield point.frame_index, decode_from_seek_point(self._path, point)
        if can_continue:
            yield next_index, self._frames
        yield 0, decode_from_start(self._path)

    def _decode_into(self, cache: dict[int, av.VideoFrame], frames: Iterator[av.VideoFrame], indices: range) -> bool:
        """Add the frames at `indices` to `cache`. Return False, and clear it, unless each has the expected packet."""
        for frame_index in indices:
            frame = next(frames, None)
            if frame is None or frame.pts != self._index.packet_indices[frame_index]:
                cache.clear()
                return False
            cache[frame_index] = frame
            cache.pop(frame_index - CACHED_FRAME_COUNT, None)
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._index)


def _select_pixel_format(source: av.VideoFormat) -> str:
    """Return the name of the FFmpeg pixel format in which frames of the format `source` are read."""
    bit_depth = source.bits_per_pixel if source.is_bayer else max(component.bits for component in source.components)
    if bit_depth <= 8:
        return "rgb24"
    if source.name.startswith("gray"):
        return source.name
    return "gray16le" if source.name.startswith("ya") else "rgb48le"


def _read_orientation(frame: av.VideoFrame) -> int:
    """Return the EXIF orientation of the frame's display matrix, which maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(a) >= abs(b):
        return {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}[a < 0, d < 0]
    return {(False, False): 5, (False, True): 6, (True, True): 7, (True, False): 8}[b < 0, c < 0]
