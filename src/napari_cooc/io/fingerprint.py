"""Identities of input files: by version for caches, and by content for saved results."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.io.series import translate_read_errors

BLOCK_SIZE = 2**14
MAX_BLOCK_COUNT = 2048  # over all files, which each have at least 1


def describe_file_versions(paths: Sequence[Path]) -> list[str]:
    """Return a string for each of `paths` that changes when the file is written to or replaced."""
    versions = []
    for path in paths:
        with translate_read_errors(path):
            status = path.stat()
        versions.append(ascii((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
    return versions


def compute_fingerprint(paths: Sequence[Path]) -> str:
    """Return a SHA-256 of the sizes and evenly spaced blocks of `paths`, which copying or moving does not change."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(size.to_bytes(8))
        last_offset = max(size - BLOCK_SIZE, 0)
        block_count = min(max(1, MAX_BLOCK_COUNT // len(paths)), size // BLOCK_SIZE + 1)
        offsets = sample_uniform_indices(last_offset + 1, block_count) if block_count > 1 else [last_offset // 2]
        with path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                digest.update(file.read(BLOCK_SIZE))
    return digest.hexdigest()
