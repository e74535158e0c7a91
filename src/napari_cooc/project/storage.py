"""Saving a project, and opening one of any format version."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tifffile
from imagecodecs import PNG, png_encode

from napari_cooc.core.geometry import limit_longest_side
from napari_cooc.core.lazy import LazyList
from napari_cooc.engine.executor import CORE_COUNT
from napari_cooc.errors import CoocError
from napari_cooc.io.reference import InputReference
from napari_cooc.io.stack import Stack
from napari_cooc.project import format1, format2
from napari_cooc.project.directory import check_destination, install_staged_files
from napari_cooc.project.export import get_exporters
from napari_cooc.project.manifest import read_manifest
from napari_cooc.project.project import FrameData, Project
from napari_cooc.project.transaction import JOURNAL_NAME, STAGING_DIRECTORY, lock_directory

PREVIEW_SIDE, PREVIEW_QUALITY = 512, 85


def save_project(
    project: Project,
    directory: Path,
    overwrite: bool,
    formats: Iterable[str],
    previews: bool | None,
    workers: int | None,
) -> list[Path]:
    """See `Result.save`."""
    exporters = get_exporters(formats)
    is_in_place = project.directory is not None and project.directory == directory.resolve()
    frames = _select_previews(
        project, is_in_place and project.frames.previews is not None if previews is None else previews
    )
    stack = project.input if isinstance(project.input, Stack) else None
    reference = InputReference.from_stack(project.input) if isinstance(project.input, Stack) else project.input
    with lock_directory(directory):
        check_destination(directory, overwrite, stack.series.list_files() if stack else ())
        staging = directory / STAGING_DIRECTORY
        shutil.rmtree(staging, ignore_errors=True)
        _write_frames(project, frames, staging, workers)
        for write_export in exporters:
            (staging / "exports").mkdir(exist_ok=True)
            write_export(project, staging / "exports")
        format2.write_metadata(project, format2.list_frame_contents(frames), reference, staging, directory)
        backup_paths = install_staged_files(directory)
        if is_in_place:
            project.frames = load_project(directory).frames
    return backup_paths


def describe_backups(paths: list[Path]) -> str:
    others = f", with {len(paths) - 1} more" if len(paths) > 1 else ""
    return f"Files that were edited or added since the last save were in the way, and are kept as {paths[0]}{others}."


def load_project(directory: Path) -> Project:
    if (directory / JOURNAL_NAME).exists():
        with lock_directory(directory):
            pass  # locking restores the result that an interrupted save was replacing
    manifest = read_manifest(directory)
    try:
        return (format1 if manifest["version"] == 1 else format2).read_project(directory.resolve(), manifest)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CoocError(f"The result in {directory} is damaged ({error}): copy it again, or run again.") from error


def _select_previews(project: Project, includes_previews: bool) -> FrameData:
    if not includes_previews:
        return replace(project.frames, previews=None)
    if project.frames.previews is not None:
        return project.frames
    if (stack := project.stack) is None:
        raise CoocError("previews needs the input, which is not where this result was saved from: leave it out.")

    def encode_preview(index: int) -> np.ndarray:
        image = cv2.cvtColor(limit_longest_side(stack[index], PREVIEW_SIDE), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])[1].ravel()

    return replace(project.frames, previews=LazyList(encode_preview, len(stack)))


def _write_frames(project: Project, frames: FrameData, staging: Path, workers: int | None) -> None:
    fits_png = project.mask_dtype.itemsize <= 2

    def write_frame(index: int) -> None:
        (staging / format2.get_frame_file_name(index)).write_bytes(format2.encode_frame(frames, index))
        name, mask = project.layout.names[index], project.mask(index)
        if fits_png:
            (staging / "masks" / f"{name}.png").write_bytes(png_encode(mask, level=1, filter=PNG.FILTER.NONE))
        else:
            tifffile.imwrite(staging / "masks" / f"{name}.tif", mask.astype(np.uint32), compression="zlib")

    for name in (format2.FRAME_DIRECTORY, "masks"):
        (staging / name).mkdir(parents=True)
    with ThreadPoolExecutor(min(workers or CORE_COUNT, project.layout.max_concurrent_frames)) as pool:
        list(pool.map(write_frame, range(len(project.layout))))
