"""result.json, and reading the files that it lists."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_cooc.engine.archive import Archive
from napari_cooc.errors import CoocError

FORMAT_NAME = "napari-cooc result"
FORMAT_VERSION = 2
MANIFEST_NAME = "result.json"

type Manifest = dict[str, Any]


def read_manifest(directory: Path) -> Manifest:
    try:
        manifest: Manifest = json.loads((directory / MANIFEST_NAME).read_text(encoding="utf-8-sig"))
        is_result = manifest["format"] == FORMAT_NAME and isinstance(manifest["version"], int)
    except OSError, ValueError, KeyError, TypeError:
        is_result = False
    if not is_result:
        raise CoocError(
            f"{directory} is not a finished result, or its {MANIFEST_NAME} is damaged: "
            f"give the directory that holds {MANIFEST_NAME} and masks/."
        )
    if manifest["version"] > FORMAT_VERSION:
        raise CoocError(
            f"{directory} has format version {manifest['version']}, newer than {FORMAT_VERSION}: upgrade napari-cooc."
        )
    return manifest


def write_manifest(directory: Path, entries: Manifest) -> None:
    """Write result.json with `entries`, and the checksum of every file in `directory`."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    checksums = {path.relative_to(directory).as_posix(): compute_checksum(path) for path in paths}
    manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, **entries, "files": checksums}
    (directory / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` stays within `directory` once links and ".." are followed."""
    return path.resolve().is_relative_to(directory.resolve())


@dataclass(frozen=True)
class ResultFiles:
    """Reads the files of a result, and refuses any that differs from when the result was written or opened."""

    directory: Path
    checksums: Mapping[str, str]

    def read_bytes(self, name: str) -> bytes:
        path = self.directory / name
        if not is_inside(path, self.directory):
            raise CoocError(f"{path} points outside the result: copy the result again, with real files.")
        content = path.read_bytes() if path.is_file() else None
        if content is None or hashlib.sha256(content).hexdigest() != self.checksums.get(name):
            raise CoocError(self._describe_damage(name))
        return content

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read_bytes(name))
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise CoocError(self._describe_damage(name)) from error

    def open_archive(self, name: str) -> Archive:
        return Archive(self.read_bytes(name), lambda: self._describe_damage(name))

    def _describe_damage(self, name: str) -> str:
        return (
            f"{self.directory / name} is missing or damaged, or has changed since the result was loaded: "
            "load the result again, or restore the file."
        )
