"""Download, verification and caching of pretrained weights."""

import errno
import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load, load_file, save

from napari_cooc.core.directories import get_cache_directory
from napari_cooc.core.setup_events import emit_setup_event
from napari_cooc.errors import CoocError, NoWeights

WEIGHTS_FILENAME = "model.safetensors"
WEIGHTS_VARIABLE = "NAPARI_COOC_WEIGHTS"

_WRITE_ERROR_CODES = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR)

type Parameters = dict[str, np.ndarray]


@dataclass(frozen=True)
class WeightsSpec:
    """Identifies one `model.safetensors` file on the Hugging Face hub."""

    repository: str
    revision: str
    """The pinned commit hash."""
    checksum: str
    """The file's SHA-256 in hexadecimal."""
    size_megabytes: int

    @property
    def name(self) -> str:
        """The repository without its owner, such as "dinov2-small"."""
        return self.repository.rpartition("/")[2]


def load_weights(
    spec: WeightsSpec, format_name: str = "original", convert: Callable[[Parameters], Parameters] = dict
) -> Parameters:
    """Return `convert` of the published parameters, as C-contiguous arrays.

    The result is cached on disk under `format_name`, which must change whenever the output of `convert` does. Later
    calls need neither the published file nor a connection. If the cache directory is not writable, each call converts.
    """
    cache_path = get_cache_directory() / f"{spec.name}-{spec.checksum[:8]}-{format_name}.safetensors"
    if parameters := _read_cache_file(cache_path):
        return parameters
    with ExitStack() as stack:
        try:
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(cache_path.with_suffix(".lock")))
        except OSError:
            return _convert_weights(spec, convert)
        if parameters := _read_cache_file(cache_path):  # written by the process that held the lock
            return parameters
        parameters = _convert_weights(spec, convert)
        _write_cache_file(cache_path, parameters)
        return parameters


def fetch_weights_file(spec: WeightsSpec) -> Path:
    """Return the path of the published file, which is not yet verified.

    If NAPARI_COOC_WEIGHTS is set, the file is in that directory's subdirectory `spec.name`, or else in the directory
    itself. Otherwise it comes from the Hugging Face hub or its cache. A missing file raises `NoWeights`.
    """
    if not (weights_directory := _get_weights_directory()):
        return _download_weights(spec)
    candidates = weights_directory / spec.name / WEIGHTS_FILENAME, weights_directory / WEIGHTS_FILENAME
    for path in candidates:
        if path.is_file():
            return path
    raise NoWeights(
        f"Neither {candidates[0]} nor {candidates[1]} exists: correct {WEIGHTS_VARIABLE}, or use --preset classic."
    )


def _get_weights_directory() -> Path | None:
    directory = os.environ.get(WEIGHTS_VARIABLE)
    return Path(directory).expanduser() if directory else None


def _download_weights(spec: WeightsSpec) -> Path:
    from huggingface_hub import hf_hub_download

    emit_setup_event(f"fetching {spec.size_megabytes} MB of weights")
    try:
        return Path(hf_hub_download(spec.repository, WEIGHTS_FILENAME, revision=spec.revision))
    except Exception as error:  # the type depends on the version of huggingface_hub and on its HTTP library
        is_write_error = isinstance(error, OSError) and error.errno in _WRITE_ERROR_CODES
        remedy = "set HF_HOME to a writable directory" if is_write_error else "connect once"
        raise NoWeights(
            f"Cannot download {spec.repository} ({type(error).__name__}): {remedy}, or set {WEIGHTS_VARIABLE} to a "
            f"directory with {spec.name}/{WEIGHTS_FILENAME}, or use --preset classic, which needs no weights."
        ) from error


def _read_published_weights(spec: WeightsSpec) -> Parameters:
    """Return the parameters of the published file, after verifying its checksum."""
    path = fetch_weights_file(spec)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise NoWeights(f"Cannot read {path} ({error.strerror}): correct that, or use --preset classic.") from error
    if hashlib.sha256(content).hexdigest() != spec.checksum:
        weights_directory = _get_weights_directory()
        destination = f" to {weights_directory / spec.name}" if weights_directory else " again"
        raise CoocError(
            f"{path} is damaged, or is not {spec.repository}'s: download that file{destination}, "
            "or use --preset classic."
        )
    return load(content)


def _convert_weights(spec: WeightsSpec, convert: Callable[[Parameters], Parameters]) -> Parameters:
    published = _read_published_weights(spec)
    emit_setup_event("converting the weights")
    return {name: np.asarray(array, order="C") for name, array in convert(published).items()}


def _read_cache_file(path: Path) -> Parameters | None:
    """Return None if `path` is missing, unreadable or truncated."""
    with suppress(OSError, SafetensorError):
        return load_file(path)
    return None


def _write_cache_file(path: Path, parameters: Parameters) -> None:
    """Write `path` atomically, or not at all if the disk is full or read-only. The caller holds the file lock."""
    temporary_path = path.with_suffix(".partial")
    try:
        temporary_path.write_bytes(save(parameters))
        temporary_path.replace(path)
    except OSError:
        with suppress(OSError):
            temporary_path.unlink()
