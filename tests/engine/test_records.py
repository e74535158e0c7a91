import re
from dataclasses import asdict, dataclass

import numpy as np
import pytest

from napari_cooc.engine.records import flatten_record, read_record
from napari_cooc.engine.store import LARGE_BYTES, Stage, Store
from napari_cooc.errors import CoocError


@dataclass(frozen=True)
class Child:
    values: np.ndarray
    score: float | None


@dataclass(frozen=True)
class Parent:
    child: Child | None
    children: tuple[Child, ...]
    name: str
    count: int
    is_valid: bool


class LoggingArrays(dict):
    def __init__(self, items):
        super().__init__(items)
        self.read_keys = []

    def __getitem__(self, key):
        self.read_keys.append(key)
        return super().__getitem__(key)


CHILDREN = Child(np.arange(6, dtype=np.uint16).reshape(2, 3).T, 0.0), Child(np.empty((0, 2), np.float16), None)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    "record",
    [Parent(CHILDREN[0], (), "", 0, False), Parent(None, CHILDREN, "größe", 2**40, True)],
    ids=["empty tuple", "absent field whose name is a prefix of another"],
)
def test_nested_record_round_trips(record, is_lazy):
    stage = Stage(Store(), "stage", Parent, 1)
    stage.write_record(0, record)
    restored = stage.read_record(0, is_lazy=is_lazy)
    assert isinstance(restored, Parent)
    np.testing.assert_equal(asdict(restored), asdict(record))
    assert list(map(type, (restored.name, restored.count, restored.is_valid))) == [str, int, bool]
    for child, expected in zip(restored.children, record.children, strict=True):
        np.testing.assert_array_equal(child.values, expected.values, strict=True)


def test_lazy_record_reads_only_accessed_fields_and_each_once():
    arrays = LoggingArrays(flatten_record(Parent(CHILDREN[0], CHILDREN, "name", 3, True)))
    record = read_record(Parent, arrays, is_lazy=True)
    assert arrays.read_keys == []
    assert (record.child.score, record.count, record.count) == (0, 3, 3)
    assert arrays.read_keys == ["record.child.score", "record.count"]


@pytest.mark.parametrize("byte_count", [1000, 2 * LARGE_BYTES], ids=["read at once", "read on demand"])
def test_corrupted_array_is_detected_and_its_stage_is_discarded(byte_count):
    stage = Stage(Store(), "stage", Child, 1)
    stage.write_record(0, Child(np.zeros(byte_count // 8), 1.0))
    path = stage.get_path(0)
    content = bytearray(path.read_bytes())
    content[byte_count // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(CoocError, match=re.escape(str(path))):
        _ = stage[0].values
    assert not path.parent.exists()
