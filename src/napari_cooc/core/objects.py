"""The object classes that a run reports, and edits to their list."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Object:
    """A learned object class. `id - 1` is its plane in the detections."""

    id: int
    words: tuple[int, ...]
    score: float
    """What it was ranked by. In the paper preset, the fraction of the FindClusters runs that found it."""
    name: str = ""
    vocabulary_id: str = field(default="", compare=False)
    """Identifies the vocabulary that `words` index. It is not checked if it is empty."""

    @property
    def label(self) -> str:
        return self.name or f"object {self.id}"

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        return f"Object(id={self.id}, {name}{len(self.words)} words, score={self.score:.2f})"


def renumber_objects(objects: Iterable[Object]) -> tuple[Object, ...]:
    return tuple(replace(item, id=new_id) for new_id, item in enumerate(objects, 1))


def drop_objects(objects: Iterable[Object], ids: Collection[int]) -> tuple[Object, ...]:
    return renumber_objects(item for item in objects if item.id not in ids)


def merge_objects(objects: Collection[Object], ids: Collection[int]) -> tuple[Object, ...]:
    """Give the words of all objects in `ids` to the one with the lowest id, and drop the others."""
    words = tuple(sorted({word for item in objects if item.id in ids for word in item.words}))
    merged = (replace(item, words=words) if item.id == min(ids) else item for item in objects)
    return drop_objects(merged, set(ids) - {min(ids)})
