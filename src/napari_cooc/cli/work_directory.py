"""Where the command line keeps unfinished work, which holds reduced copies of the input, and so not in the result."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_cooc.core.directories import get_cache_directory

MAX_IDLE_SECONDS = 14 * 24 * 3600  # after which the work of an interrupted run is deleted


def get_work_directory(output_directory: Path, is_shared: bool) -> Path:
    """Return a directory in the user's cache, or if a cluster must share it, one beside `output_directory`."""
    output_directory = output_directory.resolve()
    if is_shared:
        return output_directory.parent / f".{output_directory.name}.napari-cooc-work"
    return get_cache_directory() / "work" / hashlib.sha256(os.fsencode(output_directory)).hexdigest()[:16]


@contextmanager
def open_work_directory(output_directory: Path, is_shared: bool) -> Iterator[Path | None]:
    """Yield the work directory, or None if it cannot be made. It outlasts an interruption, so that the run resumes."""
    directory = get_work_directory(output_directory, is_shared)
    try:
        directory.mkdir(mode=0o777 if is_shared else 0o700, parents=True, exist_ok=True)
        os.utime(directory)
    except OSError:
        yield None
        return
    if not is_shared:
        _remove_abandoned_work(directory.parent)
    try:
        yield directory
    except BaseException:
        with suppress(OSError):  # it holds work
            directory.rmdir()
        raise
    shutil.rmtree(directory, ignore_errors=True)


def _remove_abandoned_work(parent: Path) -> None:
    with suppress(FileNotFoundError):  # another run may be doing the same
        for directory in parent.glob("[0-9a-f]" * 16):
            last_use = max(path.stat().st_mtime for path in (directory, *directory.iterdir()))
            if time.time() - last_use > MAX_IDLE_SECONDS:
                shutil.rmtree(directory, ignore_errors=True)
