"""Brush strokes, stored apart from the pixels under them: corrections of masks, and hints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from napari_cooc.errors import CoocError
from napari_cooc.io.layout import Size

UNPAINTED = -1
MAX_LABEL = np.iinfo(np.uint32).max


class Paint:
    """For some frames, by name: runs along the rows, each (row, column, length, label)."""

    def __init__(self, runs: Mapping[str, Iterable[Sequence[int]] | np.ndarray] | None = None) -> None:
        error = CoocError(f"Paint needs runs of (row, column, length, label), from 0, with labels to {MAX_LABEL}.")
        try:
            self._runs = {name: np.array(values, np.int64).reshape(-1, 4) for name, values in (runs or {}).items()}
        except ValueError, OverflowError:
            raise error from None
        if any(values.min(initial=0) < 0 or values[:, 3].max(initial=0) > MAX_LABEL for values in self._runs.values()):
            raise error

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __contains__(self, name: str) -> bool:
        return name in self._runs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Paint) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        return f"Paint({self.to_json()!r})"

    def to_json(self) -> dict[str, list[list[int]]]:
        return {name: self._runs[name].tolist() for name in sorted(self._runs)}

    @property
    def frame_names(self) -> set[str]:
        return set(self._runs)

    @property
    def labels(self) -> set[int]:
        return {label for runs in self._runs.values() for label in runs[:, 3].tolist()}

    def check_frames(self, sizes_by_name: Mapping[str, Size | None], parameter: str) -> None:
        """Raise `CoocError`, naming `parameter`, if a run starts outside the frames. A size of None is not checked."""
        for name, runs in self._runs.items():
            if name not in sizes_by_name:
                example = next(iter(sizes_by_name))
                raise CoocError(f"{parameter} has the unknown frame {name!r}: use layout.names, such as {example!r}.")
            if (size := sizes_by_name[name]) and (runs[:, :2] >= size).any():
                raise CoocError(
                    f"{parameter} has a run outside frame {name}, of {size[0]} rows and {size[1]} columns: "
                    "give (row, column, length, label)."
                )

    def map_labels(self, new_labels: Mapping[int, int]) -> Self:
        runs = self.to_json().items()
        return type(self)({name: [(*run[:3], new_labels[run[3]]) for run in values] for name, values in runs})

    def apply_to(self, name: str, plane: np.ndarray) -> np.ndarray:
        """Return a copy of the (Y, X) `plane` of frame `name` with its paint, or `plane` itself if it has none."""
        if name not in self:
            return plane
        runs = self._runs[name]
        plane = plane.astype(np.promote_types(plane.dtype, np.min_scalar_type(runs[:, 3].max(initial=0))))
        for row, column, length, label in runs.tolist():
            plane[row : row + 1, column : column + length] = label
        return plane

    def record_changes(self, name: str, unpainted: np.ndarray, painted: np.ndarray) -> None:
        """Make frame `name` equal `painted`. A pixel that returns to its `unpainted` value is no longer paint."""
        is_changed = painted != self.apply_to(name, unpainted)
        if not is_changed.any():
            return
        strokes, new_values = self.apply_to(name, np.full(unpainted.shape, UNPAINTED)), painted[is_changed].astype(int)
        strokes[is_changed] = np.where(new_values == unpainted[is_changed], UNPAINTED, new_values.clip(min=0))
        flat_strokes = np.pad(strokes, ((0, 0), (0, 1)), constant_values=UNPAINTED).ravel()
        starts = np.flatnonzero(np.diff(flat_strokes, prepend=UNPAINTED))
        rows, columns = np.divmod(starts, unpainted.shape[1] + 1)
        runs = np.column_stack([rows, columns, np.diff(starts, append=len(flat_strokes)), flat_strokes[starts]])
        self._runs[name] = runs[runs[:, 3] != UNPAINTED]
        if not len(self._runs[name]):
            del self._runs[name]
