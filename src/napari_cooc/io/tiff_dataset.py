"""All image series of a TIFF, or of a multi-file OME-TIFF, combined into one array.

tifffile only logs a missing file, page or series, and reads what is left. Here each of them is an error.
"""

import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from tifffile import FileCache, FileHandle, TiffFile, TiffPageSeries

from napari_cooc.errors import CoocError
from napari_cooc.io.arrays import has_trailing_channels
from napari_cooc.io.calibration import Calibration
from napari_cooc.io.ome_tiff import COMPANION_SUFFIXES, OmeMetadata, read_ome_metadata
from napari_cooc.io.series import translate_read_errors
from napari_cooc.io.tiff_calibration import read_calibration
from napari_cooc.io.tiff_pages import ConcatenatedArray, PageArray
from napari_cooc.io.tiff_samples import SampleEncoding

AUXILIARY_IMAGE_NAME = re.compile(
    r"^(thumbnail|label|macro|map|overview|preview)$|\b(thumbnail|label|macro|overview) image\W*$", re.IGNORECASE
)
APPENDABLE_KINDS = ("shaped", "generic")
# In these, a palette is a lookup table for displaying intensities, and not the image's colors.
DISPLAY_PALETTE_KINDS = ("imagej", "lsm", "stk", "mmstack")


@dataclass(frozen=True)
class TiffDataset:
    pixels: ConcatenatedArray
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    """In tifffile's letters, where Q and I are unnamed axes."""
    is_stacked: bool
    """Whether the first axis is new, and counts series."""
    calibrations: tuple[Calibration, ...]
    """One for each series if `is_stacked`, and otherwise one."""
    encoding: SampleEncoding
    sample_axis: int | None
    """The negative index of the axis of a page's samples, if it has several."""
    orientation: int
    pixel_files: tuple[Path, ...]
    metadata_file: Path


def open_dataset(path: Path, axes: str | None) -> TiffDataset:
    """Index the pages of the dataset that the absolute `path` belongs to. `axes` are those that the user requested."""
    with translate_read_errors(path), _open_root_file(path, require_companion=axes is None) as (file, ome):
        all_series = _find_series(file, ome)
        pixel_files = _check_files(path, file, all_series, ome)
        _check_pages(path, file, all_series)
        series = _select_data_series(all_series)
        template = max(series, key=lambda each: (each.ndim, each.axes[0] != "S"))
        part_shapes, stored_axes = _plan_concatenation(path, series, template, axes)
        is_stacked = len(stored_axes) > template.ndim
        pixels_elements = _match_pixels_elements(path, all_series, ome)
        calibrations = tuple(
            read_calibration(file, each, pixels_elements.get(id(each)))
            for each in (series if is_stacked else [template])
        )
        page = template.keyframe
        has_display_palette = file.is_imagej or template.kind in DISPLAY_PALETTE_KINDS or "C" in template.axes
        with _reopen_file(page.parent):
            encoding = SampleEncoding.from_page(page, use_palette=not has_display_palette)
        file_cache = FileCache(size=0, lock=threading.RLock())
        parts = [PageArray(each, shape, file_cache) for each, shape in zip(series, part_shapes, strict=True)]
        return TiffDataset(
            ConcatenatedArray(parts),
            shape=(sum(shape[0] for shape in part_shapes), *part_shapes[0][1:]),
            dtype=template.dtype,
            axes=stored_axes.replace("R", "P") if template.kind in ("mmstack", "ndtiff") else stored_axes,
            is_stacked=is_stacked,
            calibrations=calibrations,
            encoding=encoding,
            sample_axis=page.axes.index("S") - len(page.axes) if page.samplesperpixel > 1 else None,
            orientation=int(page.tags.valueof("Orientation", 1)),
            pixel_files=pixel_files,
            metadata_file=ome.path if ome else path,
        )


@contextmanager
def _open_root_file(path: Path, require_companion: bool) -> Iterator[tuple[TiffFile, OmeMetadata | None]]:
    """Open the TIFF from which tifffile reaches all others, with the OME-XML of the whole dataset."""
    if path.suffix.lower() in COMPANION_SUFFIXES:
        ome = read_ome_metadata(path, path.read_bytes())
    else:
        with TiffFile(path) as file:
            ome = read_ome_metadata(path, file.ome_metadata, require_companion)
            if ome is None:
                file.is_ome = False
                yield file, None
                return
    if ome is None or (ome.path == path and not ome.pixel_files):
        raise CoocError(f"{path} refers to no TIFF file: give the TIFF itself.")
    with TiffFile(ome.pixel_files[0] if ome.pixel_files else path, omexml=ome.format_xml()) as file:
        yield file, ome


def _find_series(file: TiffFile, ome: OmeMetadata | None) -> list[TiffPageSeries]:
    series = list(file.series)
    if not series:
        raise ValueError("it has no image")
    # Micro-Manager's own index finds the other files only if their names start with the recorded prefix.
    if ome and series[0].kind == "mmstack" and len(_list_files(series)) < len(ome.pixel_files):
        return list(file.series(kind="ome")) or series
    if series[0].kind != "generic":
        return series
    # tifffile groups pages by their encoding, and takes any page of half the size for a pyramid level.
    levels = [level for each in series for level in each.levels if level is each or not level.keyframe.is_tiled]
    if len(levels) == 1:
        return levels
    pages = sorted((page for level in levels for page in level if page), key=lambda page: page.treeindex)
    return [TiffPageSeries([page], kind="generic") for page in pages]


def _list_files(series: Sequence[TiffPageSeries]) -> list[TiffFile]:
    files = [each.keyframe.parent for each in series]
    files += [page.parent for each in series if each.is_multifile for page in each if page]
    return list({file.filehandle.path: file for file in files}.values())


def _check_files(
    path: Path, root_file: TiffFile, all_series: Sequence[TiffPageSeries], ome: OmeMetadata | None
) -> tuple[Path, ...]:
    """Raise `CoocError` if a TIFF of the dataset is truncated or unreadable. Returns their sorted paths."""
    files = [root_file, *_list_files(all_series)]
    for file in files:
        if _has_dangling_page_offset(file):
            raise CoocError(f"{file.filehandle.path} is truncated: copy or export it again.")
    # tifffile resolves symbolic links, but files are listed under the paths that they were found by.
    declared_paths = {each.resolve(): each for each in (ome.pixel_files if ome else ())}
    read_paths = {Path(file.filehandle.path).resolve() for file in files}
    if unread_paths := [each for resolved_path, each in declared_paths.items() if resolved_path not in read_paths]:
        raise CoocError(f"Cannot read the planes in {unread_paths[0]}, part of {path.name}: copy or export it again.")
    listed_paths = declared_paths | {path.resolve(): path}
    return tuple(sorted(listed_paths.get(each, each) for each in read_paths))


def _check_pages(path: Path, file: TiffFile, all_series: Sequence[TiffPageSeries]) -> None:
    """Raise `CoocError` if there are fewer or more pages than the metadata declares."""
    kind = all_series[0].kind
    # tifffile ignores ImageJ metadata that the pages do not match.
    if kind == "generic" and file.imagej_metadata:
        declared_count = file.imagej_metadata.get("images", 1)
        if sum(series.size for series in all_series) < declared_count * file.pages.first.size:
            raise CoocError(f"{path} is truncated to fewer than its {declared_count} pages: copy or export it again.")
    for series in all_series:
        if missing_count := _count_missing_pages(series):
            raise CoocError(f"{path} lacks {missing_count} of the pages of an image: copy or export it again.")
    if kind in ("imagej", "ome", "shaped") and _list_files(all_series) == [file]:
        levels = [level for series in all_series for level in series.levels if not level.keyframe.is_subifd]
        declared_count = sum(1 if level.is_truncated else len(level) for level in levels)
        if len(file.pages) > declared_count and file.pages[-1].aspage().shape == all_series[0].keyframe.shape:
            raise CoocError(
                f"{path} has {len(file.pages)} pages, but its metadata describes {declared_count}: "
                "export it again as one stack."
            )


def _count_missing_pages(series: TiffPageSeries) -> int:
    page = series.keyframe
    if series.dataoffset is not None:
        return max(0, series.size // page.size - (page.parent.filehandle.size - series.dataoffset) // page.nbytes)
    if series.kind in ("mmstack", "ndtiff"):
        # Micro-Manager omits the planes of skipped channels. tifffile gives a truncated plane the offset 0.
        return sum(each is not None and each.dataoffsets[0] == 0 for each in series)
    return sum(each is None for each in series)


@contextmanager
def _reopen_file(file: TiffFile) -> Iterator[FileHandle]:
    """tifffile closes all files of a dataset but the first."""
    was_closed = file.filehandle.closed
    file.filehandle.open()
    try:
        yield file.filehandle
    finally:
        if was_closed:
            file.filehandle.close()


def _has_dangling_page_offset(file: TiffFile) -> bool:
    """Return whether the last readable IFD points to a next one beyond the end of `file`."""
    with _reopen_file(file) as handle:
        handle.seek(file.pages.next_page_offset or 0)
        data = handle.read(file.tiff.offsetsize)
        return len(data) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, data)[0] >= handle.size


def _match_pixels_elements(
    path: Path, all_series: Sequence[TiffPageSeries], ome: OmeMetadata | None
) -> dict[int, ElementTree.Element]:
    """Return the OME Pixels element for the `id` of each series."""
    elements = ome.root.findall("{*}Image/{*}Pixels") if ome else []
    if all_series[0].kind != "ome":
        return {id(series): elements[0] for series in all_series} if elements else {}
    elements = [element for element in elements if element.find("{*}TiffData") is not None]
    if len(elements) != len(all_series):
        raise CoocError(
            f"Only {len(all_series)} of the {len(elements)} images in {path} can be read: copy or export it again."
        )
    return dict(zip(map(id, all_series), elements, strict=True))


def _select_data_series(all_series: list[TiffPageSeries]) -> list[TiffPageSeries]:
    """Drop thumbnails, pyramid levels, masks and slide labels, unless the file has nothing else."""
    if len(all_series) == 1 or all_series[0].kind == "lsm":
        return all_series[:1]
    series = [
        each
        for each in all_series
        if not (each.keyframe.is_reduced or each.keyframe.is_mask or AUXILIARY_IMAGE_NAME.search(_get_name(each)))
    ]
    return [each for each in series if not each.keyframe.is_subifd] or series or all_series


def _get_name(series: TiffPageSeries) -> str:
    return str(series.name or (series.attrs.get("Name", "") if series.kind == "shaped" else ""))


def _plan_concatenation(
    path: Path, series: Sequence[TiffPageSeries], template: TiffPageSeries, axes: str | None
) -> tuple[list[tuple[int, ...]], str]:
    """Return the shapes in which `series` are joined along the first axis, and the axes of the result."""
    if len(series) == 1:
        return [template.shape], template.axes
    is_appended = template.kind in APPENDABLE_KINDS and len({each.name for each in series}) == 1
    mismatch = next((each for each in series if _describe_series(each) != _describe_series(template)), None)
    if mismatch is None and not (is_appended and _has_batch_axis(template, axes)):
        is_single_frame = set(template.axes) <= set("CYXS") or _is_channels_last_frame(template)
        candidates = "T" if is_appended and is_single_frame else "PNO"
        letter = next(letter for letter in candidates if letter not in template.axes)
        return [(1, *template.shape)] * len(series), letter + template.axes
    if is_appended and template.axes[0] in "QITZS":
        mismatch = next((each for each in series if not _is_batch_of(each, template)), None)
    if mismatch is not None:
        raise CoocError(
            f"The series of {path} differ in size or type ({_describe_series(template)}, and "
            f"{_describe_series(mismatch)}): export each series as a TIFF, or the pages as a directory of images."
        )
    batch_lengths = [each.shape[0] if each.ndim == template.ndim else 1 for each in series]
    batch_axis = "Q" if template.axes[0] == "S" else template.axes[0]
    return [(length, *template.shape[1:]) for length in batch_lengths], batch_axis + template.axes[1:]


def _has_batch_axis(series: TiffPageSeries, axes: str | None) -> bool:
    """Return whether equal copies of `series` continue along its first axis, rather than along a new one."""
    if _is_channels_last_frame(series) or len(axes or "") > series.ndim:
        return False
    if series.axes[0] == "S":
        return axes is not None and axes[0].upper() not in "SC"
    return series.axes[0] in "QIT"


def _is_channels_last_frame(series: TiffPageSeries) -> bool:
    return series.axes == "QYX" and has_trailing_channels(series.shape)


def _is_batch_of(series: TiffPageSeries, template: TiffPageSeries) -> bool:
    """Return whether `series` is one item, or several, along the first axis of `template`."""
    # tifffile writes a batch of 3 or 4 grey frames as one planar RGB page.
    is_planar_page = "S" in (series.axes[0], template.axes[0]) and series.keyframe.parent.is_shaped
    return (
        template.shape[1:] in (series.shape, series.shape[1:])
        and series.dtype == template.dtype
        and (is_planar_page or series.keyframe.photometric == template.keyframe.photometric)
    )


def _describe_series(series: TiffPageSeries) -> str:
    color_space = getattr(series.keyframe.photometric, "name", series.keyframe.photometric)
    return f"{series.axes} {series.shape} {series.dtype} {color_space}"
