"""A sequence that computes its items on access."""

from collections.abc import Callable, Sequence
from typing import Any


class LazyList[T](Sequence[T]):
    """A sequence of `length` items, where item i is `read_item(i)`. Items are not cached."""

    def __init__(self, read_item: Callable[[int], T], length: int) -> None:
        self._read_item, self._indices = read_item, range(length)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self._read_item(index) for index in self._indices[key]]
        return self._read_item(self._indices[key])

    def __repr__(self) -> str:
        return f"<{len(self)} frames, read on demand>"
