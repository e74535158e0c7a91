"""Tokens and segmentations as users index them: by frame, in the input's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_cooc.core.lazy import LazyList
from napari_cooc.core.types import Tokens
from napari_cooc.io.layout import Layout


@dataclass(frozen=True, repr=False, eq=False)
class TokenTables(Sequence[np.recarray]):
    """`tokens[i]` is frame i's table of `y`, `x`, `word`, and `likelihood` and `width` if its tokens have them."""

    layout: Layout
    frames: Sequence[Tokens]

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, key: Any) -> Any:
        return LazyList(self._make_table, len(self))[key]

    def __repr__(self) -> str:
        return f"<tokens of {len(self)} frames>"

    def _make_table(self, index: int) -> np.recarray:
        tokens = self.frames[index]
        y, x = self.layout.map_points_to_frame(tokens.points, tokens.grid_size.tolist(), index).T
        columns = {
            "y": y,
            "x": x,
            "likelihood": tokens.likelihoods,
            "word": tokens.word_indices,
            "width": tokens.widths,
        }
        arrays = {name: values for name, values in columns.items() if values is not None}
        return np.rec.fromarrays(list(arrays.values()), dtype=[(name, values.dtype) for name, values in arrays.items()])


@dataclass(frozen=True, repr=False, eq=False)
class Segmentations(Sequence[np.ndarray]):
    """`segmentations[i]` is frame i's regions, numbered from 1, with a plane for each segmenter."""

    layout: Layout
    frames: Sequence[np.ndarray]

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, key: Any) -> Any:
        return LazyList(self._read_planes, len(self))[key]

    def __repr__(self) -> str:
        return f"<{len(self.frames[0])} segmentations of each of {len(self)} frames>"

    def read_plane(self, plane_index: int, index: int) -> np.ndarray:
        return self._upsample_plane(self.frames[index][plane_index], index)

    def _read_planes(self, index: int) -> np.ndarray:
        return np.array([self._upsample_plane(labels, index) for labels in self.frames[index]])

    def _upsample_plane(self, labels: np.ndarray, index: int) -> np.ndarray:
        return self.layout.upsample_to_frame(labels.astype(np.int32) + 1, index, is_labels=True)
