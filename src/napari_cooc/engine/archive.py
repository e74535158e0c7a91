"""Reading and writing .npz files of named arrays, without pickle."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from napari_cooc.errors import CoocError


def write_archive(file: Path | IO[bytes], arrays: Mapping[str, np.ndarray], min_compressed_bytes: int = 0) -> None:
    """Write `arrays` as `numpy.savez` does. Those of unsigned integers, such as labels, are compressed if large."""
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        for name, values in arrays.items():
            array = np.asarray(values)
            is_compressed = array.dtype.kind in "ub" and array.nbytes >= min_compressed_bytes
            archive.compression = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


class Archive(Mapping[str, np.ndarray]):
    """The arrays of an .npz file, each decoded when it is asked for. No file stays open.

    `file` is a path or the file's content. If it cannot be read, `handle_damage` returns the error's message.
    """

    def __init__(self, file: Path | bytes, handle_damage: Callable[[], str]) -> None:
        self._file, self._handle_damage = file, handle_damage
        with self._translate_errors():
            self._zip_file = zipfile.ZipFile(io.BytesIO(file) if isinstance(file, bytes) else file)
            self._names = [name.removesuffix(".npy") for name in self._zip_file.namelist()]
        if isinstance(file, Path):
            self._zip_file.close()

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> np.ndarray:
        with self._translate_errors():
            content = self._read_member(f"{name}.npy")
            offset = 10 + int.from_bytes(content[8:10], "little")
            shape, is_fortran_order, dtype = _parse_header(content[8:offset])
            array = np.frombuffer(content, dtype, offset=offset)
            return array.reshape(shape, order="F" if is_fortran_order else "C").copy()

    def get(self, name: str, default: Any = None) -> Any:
        """`Mapping.get` expects a KeyError, where a missing array is damage here."""
        return self[name] if name in self._names else default

    def _read_member(self, name: str) -> bytes:
        if isinstance(self._file, bytes):
            return self._zip_file.read(name)
        with zipfile.ZipFile(self._file) as zip_file:
            return zip_file.read(name)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            raise CoocError(self._handle_damage()) from error


@lru_cache(maxsize=1024)
def _parse_header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parse an .npy header. That takes longer than reading a small array, and the headers of a stage repeat."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(content))
