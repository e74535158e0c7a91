"""Absolute paths of input files, and their names relative to a common directory."""

import os
from collections.abc import Sequence
from pathlib import Path


def make_absolute(path: Path) -> Path:
    """Return `path` as an absolute path without `..`. Only symbolic links before a `..` are resolved."""
    parts = path.absolute().parts
    prefix_length = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=0)
    return Path(*parts[:prefix_length]).resolve().joinpath(*parts[prefix_length:]) if prefix_length else Path(*parts)


def split_common_directory(paths: Sequence[Path], root: Path | None = None) -> tuple[Path, tuple[str, ...]]:
    """Return the deepest directory that contains the absolute `paths` and `root`, and the POSIX paths relative to it.

    A path on another Windows drive has no relative form, and stays absolute.
    """
    directories = [*([root] if root else []), *(path.parent for path in paths)]
    anchor = directories[0].anchor
    common = Path(os.path.commonpath([directory for directory in directories if directory.anchor == anchor]))
    return common, tuple((path.relative_to(common) if path.anchor == anchor else path).as_posix() for path in paths)
