"""Records as named arrays, for the cache.

A record is an array, a number, or a dataclass whose fields are records, optional records or tuples of records. Keys
derive from field names, which a cache allows and a result does not: `project/` writes its keys explicitly.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

ROOT_KEY = "record"


def flatten_record(record: Any, key: str = ROOT_KEY) -> Iterator[tuple[str, np.ndarray]]:
    if is_dataclass(record):
        for field in fields(record):
            yield from flatten_record(getattr(record, field.name), f"{key}.{field.name}")
    elif isinstance(record, tuple):
        yield key, np.array(len(record))
        for index, item in enumerate(record):
            yield from flatten_record(item, f"{key}.{index}")
    elif record is not None:
        yield key, np.asarray(record)


def read_record(annotation: Any, arrays: Mapping[str, np.ndarray], *, is_lazy: bool, key: str = ROOT_KEY) -> Any:
    """Rebuild a record of the type `annotation`. If `is_lazy`, each field is read when it is first accessed."""
    arguments = get_args(annotation)
    if NoneType in arguments:
        if not any(name == key or name.startswith(f"{key}.") for name in arrays):
            return None
        return read_record(arguments[0], arrays, is_lazy=is_lazy, key=key)
    if get_origin(annotation) is tuple:
        keys = (f"{key}.{index}" for index in range(arrays[key]))
        return tuple(read_record(arguments[0], arrays, is_lazy=is_lazy, key=item_key) for item_key in keys)
    if not (isinstance(annotation, type) and is_dataclass(annotation)):
        return arrays[key].item() if annotation in (bool, int, float, str) else arrays[key]
    if is_lazy:
        record: Any = object.__new__(_make_lazy_type(annotation))
        vars(record).update(_arrays=arrays, _key=key)
        return record
    hints = _get_field_types(annotation).items()
    return annotation(*(read_record(hint, arrays, is_lazy=False, key=f"{key}.{name}") for name, hint in hints))


@cache
def _get_field_types(record_type: type) -> dict[str, Any]:
    hints = get_type_hints(record_type)
    return {field.name: hints[field.name] for field in fields(record_type)}


@cache
def _make_lazy_type(record_type: type) -> type:
    """Return a subclass of `record_type` whose fields are cached properties."""

    def make_property(name: str, hint: Any) -> cached_property[Any]:
        return cached_property(lambda self: read_record(hint, self._arrays, is_lazy=True, key=f"{self._key}.{name}"))

    properties = {name: make_property(name, hint) for name, hint in _get_field_types(record_type).items()}
    return type(record_type.__name__, (record_type,), properties)
