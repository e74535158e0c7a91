"""Opening a saved result by dropping its result.json on napari."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari_cooc as cooc


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    return _open_result if isinstance(path, str) and Path(path).name == "result.json" else None


def _open_result(path: str) -> list[Any]:
    cooc.show(cooc.load(path))
    return [(None,)]  # napari's sign that the file was read, and that it has no layers to add
