"""Renaming many files as one operation, which is undone if it fails or is interrupted."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_cooc.errors import CoocError
from napari_cooc.project.manifest import is_inside

TRANSACTION_DIRECTORY = ".napari-cooc-saving"
STAGING_DIRECTORY = f"{TRANSACTION_DIRECTORY}/staged"
TRASH_DIRECTORY = f"{TRANSACTION_DIRECTORY}/replaced"
JOURNAL_NAME = f"{TRANSACTION_DIRECTORY}/journal.json"

type Rename = tuple[str, str]
"""The source and the target, relative to the result's directory."""


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold `directory` for one writer, after undoing any interrupted transaction. A thread may nest this."""
    if directory.exists() and not directory.is_dir():
        raise CoocError(f"{directory} is a file: name a new directory for the result.")
    is_new = not directory.exists()
    (directory / TRANSACTION_DIRECTORY).mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.resolve() / TRANSACTION_DIRECTORY / "lock", timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise CoocError(f"Another run is writing to {directory}: wait for it, or name another directory.") from None
    try:
        _roll_back(directory)
        yield
    finally:
        # While a journal exists, the old result's files may still be in the trash.
        is_settled = not (directory / JOURNAL_NAME).exists()
        for name in (STAGING_DIRECTORY, TRASH_DIRECTORY) if is_settled else ():
            shutil.rmtree(directory / name, ignore_errors=True)
        lock.release()
        if is_settled and not lock.is_locked:
            shutil.rmtree(directory / TRANSACTION_DIRECTORY, ignore_errors=True)
            if is_new:
                with suppress(OSError):  # it holds the result
                    directory.rmdir()


def commit_renames(directory: Path, renames: Sequence[Rename]) -> None:
    """Perform all of `renames` in order, or none. No target may exist at its turn. `directory` must be locked."""
    partial_journal = directory / f"{JOURNAL_NAME}.partial"
    partial_journal.write_text(json.dumps(renames), encoding="utf-8")
    partial_journal.replace(directory / JOURNAL_NAME)
    try:
        for source, target in renames:
            _rename_file(directory, source, target)
    except BaseException:
        _roll_back(directory)
        raise
    (directory / JOURNAL_NAME).unlink()
    _remove_empty_parents(directory, [source for source, _ in renames])


def _roll_back(directory: Path) -> None:
    """Undo the renames in the journal that were performed. This may itself be interrupted and repeated."""
    journal = directory / JOURNAL_NAME
    if not journal.exists():
        return
    renames = json.loads(journal.read_text(encoding="utf-8"))
    if not all(is_inside((directory / name).parent, directory) for rename in renames for name in rename):
        raise CoocError(f"{journal} names a file outside the result: name another directory.")
    for source, target in reversed(renames):
        if (directory / target).exists(follow_symlinks=False) and not (directory / source).exists(
            follow_symlinks=False
        ):
            _rename_file(directory, target, source)
    journal.unlink()
    _remove_empty_parents(directory, [target for _, target in renames])


def _rename_file(directory: Path, source: str, target: str) -> None:
    try:
        (directory / target).parent.mkdir(parents=True, exist_ok=True)
        (directory / source).rename(directory / target)
    except OSError as error:
        path = directory / (target if source.startswith(TRANSACTION_DIRECTORY) else source)
        raise CoocError(
            f"Cannot replace {path} ({error.strerror or error}): close any program that has it open, and save again."
        ) from error


def _remove_empty_parents(directory: Path, names: list[str]) -> None:
    parents = {parent for name in names for parent in Path(name).parents[:-1]}
    for parent in sorted(parents, key=lambda path: -len(path.parts)):
        with suppress(OSError):
            (directory / parent).rmdir()
