"""Sequences to map over besides frames and stages: neighbors, windows, and values in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dask.tokenize import tokenize

from napari_cooc.engine.store import Stage


@dataclass(frozen=True)
class Neighbors[R]:
    """The previous and the next record of each frame, or None at the ends of each sequence of `sequence_length`."""

    stage: Stage[R]
    sequence_length: int

    @property
    def key(self) -> str:
        return f"{self.stage.key}-neighbors-{self.sequence_length}"

    def __len__(self) -> int:
        return len(self.stage)

    def __getitem__(self, index: int) -> tuple[R | None, R | None]:
        position = index % self.sequence_length
        previous_record = self.stage[index - 1] if position > 0 else None
        next_record = self.stage[index + 1] if position + 1 < self.sequence_length else None
        return previous_record, next_record


@dataclass(frozen=True)
class Windows[R]:
    """A stage's stored records in fixed windows, which do not depend on chunks or workers."""

    stage: Stage[R]
    size: int
    overlap: int = 0

    @property
    def key(self) -> str:
        return tokenize(self.stage, self.size, self.overlap)

    def __len__(self) -> int:
        return max(1, -((self.overlap - len(self.stage.indices)) // (self.size - self.overlap)))

    def __getitem__(self, window_index: int) -> list[R]:
        start = window_index * (self.size - self.overlap)
        return [self.stage[index] for index in self.stage.indices[start : start + self.size]]


@dataclass(frozen=True)
class Values[T]:
    """A small value for each frame."""

    values: Sequence[T]

    @cached_property
    def key(self) -> str:
        return tokenize(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> T:
        return self.values[index]
