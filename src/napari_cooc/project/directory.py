"""Putting a result into a directory without losing anything that is the user's."""

from collections.abc import Collection
from itertools import count
from pathlib import Path

from napari_cooc.errors import CoocError
from napari_cooc.project import format1
from napari_cooc.project.manifest import MANIFEST_NAME, compute_checksum, is_inside, read_manifest
from napari_cooc.project.transaction import STAGING_DIRECTORY, TRASH_DIRECTORY, commit_renames

RESULT_ENTRIES = ("masks", "frames", "exports", "edits.json", "instances.npz", "model.npz", MANIFEST_NAME)
BACKUP_DIRECTORY = "backup"


def check_destination(directory: Path, overwrite: bool, input_paths: Collection[Path] = ()) -> None:
    """Raise `CoocError` unless a result may be saved in `directory`, with `input_paths` left as they are."""
    visible_names = {path.name for path in directory.glob("[!.]*")}
    if visible_names and not overwrite:
        raise CoocError(
            f"{directory} is not empty: name a new directory, or pass --overwrite (overwrite=True in Python)."
        )
    if not (clashing_names := sorted(visible_names.intersection(RESULT_ENTRIES))):
        return
    try:
        read_manifest(directory)
    except CoocError:
        raise CoocError(
            f"{directory / clashing_names[0]} is not from a result of this version: name another directory."
        ) from None
    for path in (directory / name for name in (*clashing_names, BACKUP_DIRECTORY)):
        if not is_inside(path, directory):
            raise CoocError(f"{path} is a link that leads outside the result: name another directory.")
    output_directories = [(directory / name).resolve() for name in ("masks", "exports")]
    for path in input_paths:
        if any(map(path.resolve().is_relative_to, output_directories)):
            raise CoocError(f"Saving in {directory} could replace the input {path}: name another directory.")


def install_staged_files(directory: Path) -> list[Path]:
    """Replace the result in the locked `directory` by the staged one, with result.json leaving first and arriving last.

    Only files that the old result wrote, and that are unchanged, are deleted. Any other file stays where it is, or
    moves to backup/ if the new result has a file of that name. Returns the new paths of those that moved.
    """
    staging = directory / STAGING_DIRECTORY
    new_names = [path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()]
    old_names = _list_unchanged_files(directory)
    renames = [(name, f"{TRASH_DIRECTORY}/{name}") for name in sorted(old_names, key=MANIFEST_NAME.__ne__)]
    backups = [(name, _find_backup_name(directory, name)) for name in _find_clashes(directory, new_names, old_names)]
    renames += backups + [(f"{STAGING_DIRECTORY}/{name}", name) for name in sorted(new_names, key=MANIFEST_NAME.__eq__)]
    commit_renames(directory, renames)
    return [directory / target for _, target in backups]


def _list_unchanged_files(directory: Path) -> set[str]:
    if not (directory / MANIFEST_NAME).exists():
        return set()
    manifest = read_manifest(directory)

    def is_result_file(name: str) -> bool:
        path, parts = directory / name, Path(name).parts
        is_result_name = parts[0] in (*RESULT_ENTRIES, "paint.json") and ".." not in parts
        return is_result_name and path.is_file() and not path.is_symlink() and is_inside(path, directory)

    try:
        if manifest["version"] == 1:
            names = set(filter(is_result_file, format1.list_unchanged_files(directory, manifest)))
        else:
            checksums = {name: checksum for name, checksum in manifest["files"].items() if is_result_file(name)}
            names = {name for name, checksum in checksums.items() if compute_checksum(directory / name) == checksum}
    except AttributeError, IndexError, KeyError, TypeError, ValueError:
        return set()  # a damaged manifest proves nothing, so every file is kept
    return names | {MANIFEST_NAME}


def _find_clashes(directory: Path, new_names: list[str], old_names: set[str]) -> list[str]:
    """Return the other files that have a new file's name, or lie in a zarr store that is written anew."""
    names = {name for name in new_names if (directory / name).exists(follow_symlinks=False)}
    for store in {parent for name in new_names for parent in Path(name).parents if parent.suffix == ".zarr"}:
        # A chunk that stayed would become part of the new array, which omits its empty chunks.
        names |= {path.relative_to(directory).as_posix() for path in (directory / store).rglob("*") if path.is_file()}
    return sorted(names - old_names)


def _find_backup_name(directory: Path, name: str) -> str:
    candidates = (f"{BACKUP_DIRECTORY}/{f'{number}/' if number > 1 else ''}{name}" for number in count(1))
    return next(candidate for candidate in candidates if not (directory / candidate).exists(follow_symlinks=False))
