"""The cache of stage outputs: a directory for each stage, and an .npz file for each frame."""

import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_cooc.core.sampling import find_nearest_index
from napari_cooc.engine.archive import Archive, write_archive
from napari_cooc.engine.records import flatten_record, read_record

MAX_UNUSED_BYTES = 5e9  # of earlier runs that a store keeps
LARGE_BYTES = 1_000_000  # smaller arrays are not compressed, and smaller files are read at once

_STAGE_KEY_PATTERN = re.compile(r"[a-z0-9-]+-[0-9a-f]{32}")
_live_stages: weakref.WeakValueDictionary[int, Stage] = weakref.WeakValueDictionary()


class Store:
    """A directory of stages. Without a `path` it is temporary, and lasts as long as one of its stages is in use."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.is_temporary = not path
        self.path = Path(path or tempfile.mkdtemp(prefix="napari-cooc-")).expanduser().absolute()
        if self.is_temporary:
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def trim_unused_stages(self, max_bytes: float = MAX_UNUSED_BYTES) -> None:
        """Delete the oldest stages that this process does not use, until the rest of those fit in `max_bytes`."""
        live_keys, total_bytes = {stage.key for stage in list(_live_stages.values())}, 0
        stage_directories = (path for path in self.path.glob("*-*") if _STAGE_KEY_PATTERN.fullmatch(path.name))
        unused_directories = [path for path in stage_directories if path.name not in live_keys]
        with suppress(FileNotFoundError):  # another process may be trimming too
            for directory in sorted(unused_directories, key=lambda path: -path.stat().st_mtime):
                total_bytes += sum(path.stat().st_size for path in directory.glob("*.npz"))
                if total_bytes > max_bytes:
                    shutil.rmtree(directory)


@dataclass(frozen=True)
class Stage[R](Sequence[R]):
    """The records of one stage. `key` names its directory, and changes with the input and the settings."""

    store: Store
    key: str
    record_type: type[R]
    length: int
    subset: tuple[int, ...] | None = None
    """The sorted indices that have a record, if not all do. Any other index reads the nearest of them."""

    def __post_init__(self) -> None:
        _live_stages[id(self)] = self

    def __dask_tokenize__(self) -> tuple[str, tuple[int, ...] | None]:
        return self.key, self.subset

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> R:  # type: ignore[override]
        return self.read_record(find_nearest_index(self.indices, range(self.length)[index]), is_lazy=True)

    def __iter__(self) -> Iterator[R]:
        """Iterate over the stored records only."""
        return (self[index] for index in self.indices)

    @property
    def indices(self) -> Sequence[int]:
        return range(self.length) if self.subset is None else self.subset

    def get_path(self, index: int) -> Path:
        return self.store.path / self.key / f"{index:06d}.npz"

    def read_record(self, index: int, *, is_lazy: bool) -> R:
        path = self.get_path(index)
        is_small = path.exists() and path.stat().st_size < LARGE_BYTES
        archive = Archive(path.read_bytes() if is_small else path, partial(self._discard_damaged_stage, path))
        return read_record(self.record_type, archive, is_lazy=is_lazy)

    def write_record(self, index: int, record: R) -> None:
        """Write the file of `index` atomically."""
        path = self.get_path(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_name(f".{uuid.uuid4().hex}.partial")
        write_archive(partial_path, dict(flatten_record(record)), LARGE_BYTES)
        partial_path.replace(path)

    def _discard_damaged_stage(self, path: Path) -> str:
        shutil.rmtree(path.parent, ignore_errors=True)
        return f"The cache file {path} is missing or damaged, so its stage was discarded: run again."
