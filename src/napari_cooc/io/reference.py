"""How a saved result refers to its input, and opens it again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from napari_cooc.errors import CoocError
from napari_cooc.io.fingerprint import compute_fingerprint
from napari_cooc.io.images import ImageFileSeries
from napari_cooc.io.layout import Layout
from napari_cooc.io.normalization import fit_normalization
from napari_cooc.io.opening import open_path
from napari_cooc.io.stack import Stack


@dataclass(frozen=True)
class InputReference:
    path: Path
    """Absolute. A result stores it relative to its own directory."""
    file_names: tuple[str, ...]
    """If each frame is a file: all files of the input, relative to `path`."""
    fingerprint: str
    axes: str | None
    channels: tuple[int, ...] | None

    @classmethod
    def from_stack(cls, stack: Stack) -> Self | None:
        """Return None for an array or a layer, and for files that have been moved or deleted."""
        series = stack.series
        if series.path is None or not all(path.is_file() for path in series.list_files()):
            return None
        fingerprint = compute_fingerprint(series.list_files())
        return cls(series.path, series.layout.file_names, fingerprint, stack.requested_axes, stack.requested_channels)

    def open_stack(self, layout: Layout) -> Stack | None:
        """Return the frames of `layout`, or None unless the input is at `path` and has the same fingerprint."""
        paths = [self.path / name for name in self.file_names]
        if not all(path.is_file() for path in paths) or not (self.path.is_file() or self.path.is_dir()):
            return None
        try:
            if paths:
                series = ImageFileSeries(paths, str(self.path), self.axes, False, self.path)
            else:
                series = open_path(self.path, self.axes)  # type: ignore[assignment]
            if compute_fingerprint(series.list_files()) != self.fingerprint:
                return None
            normalization = fit_normalization(series, self.channels)
        except CoocError, OSError:
            return None
        index_by_name = {name: index for index, name in enumerate(series.layout.names)}
        if not all(name in index_by_name for name in layout.names):
            return None
        indices = [index_by_name[name] for name in layout.names]
        return Stack(series, normalization, layout, indices, self.axes, self.channels)
