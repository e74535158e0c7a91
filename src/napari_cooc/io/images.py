"""A list of image files, of any sizes, as frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from napari_cooc.errors import CoocError
from napari_cooc.io import image_decoding, tiff
from napari_cooc.io.image_decoding import ImageHeader
from napari_cooc.io.layout import Layout
from napari_cooc.io.paths import make_absolute, split_common_directory

SUFFIXES = image_decoding.SUFFIXES | tiff.SUFFIXES


def list_images(candidates: Iterable[Path], label: str) -> list[Path]:
    """Return the image files among `candidates` that are not hidden, by directory, with img2 before img10."""
    visible_paths = (path for path in candidates if not path.name.startswith("."))
    paths = [path for path in visible_paths if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    if not paths:
        raise CoocError(f"{label} contains no images: give the directory of the PNG, JPEG or TIFF files, or a video.")
    return natsorted(sorted(paths), key=lambda path: (str(path.parent), path.stem), alg=ns.IGNORECASE)


class ImageFileSeries:
    """Each file is one frame. Opening reads only the headers, unless `skip_bad` is set.

    If `paths` are the files of one multi-file OME-TIFF, the frames are that dataset's, and `path` is its first file.
    """

    path: Path
    layout: Layout

    def __init__(
        self, paths: list[Path], label: str, axes: str | None = None, skip_bad: bool = False, root: Path | None = None
    ) -> None:
        self.label, self._axes = label, axes
        self._frame_paths: list[Path] = []
        self._tiff_files: dict[Path, list[Path]] = {}  # for each frame that is a TIFF, all files that it comes from
        self._dataset: tiff.TiffSeries | None = None
        headers, errors = self._read_headers([make_absolute(path) for path in paths], skip_bad)
        if not headers:
            raise CoocError(f"No image of {label} can be read. {next(iter(errors.values()))}")
        self.channel_count = max(header.channel_count for header in headers)
        self.is_rgb = any(header.is_rgb for header in headers)
        self.is_uint8 = all(header.is_uint8 for header in headers)
        for path, header in zip(self._frame_paths, headers, strict=True):
            if header.channel_count not in (1, self.channel_count):
                raise CoocError(
                    f"{path} has {header.channel_count} channels and other files have {self.channel_count}: "
                    "select files of one kind with a glob pattern."
                )
        if self._dataset:
            self.path, self.layout = self._dataset.path, self._dataset.layout
            return
        self.path, file_names = split_common_directory(self._frame_paths, root and make_absolute(root))
        self.layout = Layout(
            names=_make_frame_names(self._frame_paths),
            sizes=tuple(header.size for header in headers),
            axes="T",
            shape=(len(headers),),
            calibrations=tuple(header.calibration for header in headers),
            file_names=file_names,
            skipped=tuple(path.name for path in errors),
        )

    def list_files(self) -> list[Path]:
        return [file for path in self._frame_paths for file in self._tiff_files.get(path, [path])]

    def read_pixels(self, index: int) -> np.ndarray:
        if self._dataset:
            return self._dataset.read_pixels(index)
        path = self._frame_paths[index]
        is_tiff = path in self._tiff_files
        pixels = tiff.TiffSeries(path, self._axes).read_pixels(0) if is_tiff else image_decoding.decode_image(path)
        return np.broadcast_to(pixels, (*pixels.shape[:2], self.channel_count))

    def _read_headers(self, paths: list[Path], skip_bad: bool) -> tuple[list[ImageHeader], dict[Path, CoocError]]:
        """Record the files of each frame. Returns the frames' headers, and the error of each skipped file."""
        headers, errors = [], {}
        listed_paths, dataset_paths = set(paths), set[Path]()
        for path in paths:
            if path in dataset_paths:
                continue
            try:
                header, series = _open_file(path, self._axes, decode=skip_bad)
            except CoocError as error:
                if not skip_bad:
                    raise
                errors[path] = error
                continue
            if series is not None:
                self._tiff_files[path] = series.list_files()
                if len(series.pixel_files) > 1:
                    self._check_dataset_is_listed(series, listed_paths)
                    dataset_paths.update(series.pixel_files)
                if len(series.pixel_files) > 1 and listed_paths <= set(series.list_files()):
                    self._dataset, dataset_paths = series, listed_paths
                elif len(series.layout) > 1:
                    raise CoocError(
                        f"{path} is a stack of {len(series.layout)} frames: give it on its own, or name its axes."
                    )
            self._frame_paths.append(path)
            headers.append(header)
        return headers, errors

    def _check_dataset_is_listed(self, series: tiff.TiffSeries, listed_paths: set[Path]) -> None:
        if not listed_paths.issuperset(series.pixel_files):
            raise CoocError(
                f"{self.label} has only some of the {len(series.pixel_files)} files of an OME-TIFF: give {series.path} "
                "on its own, and select a part with --frames or --channels."
            )


def _open_file(path: Path, axes: str | None, decode: bool) -> tuple[ImageHeader, tiff.TiffSeries | None]:
    """Return the header of an image, and its series if it is a TIFF. With `decode`, its pixels must be readable too."""
    if not tiff.is_tiff(path):
        if decode:
            image_decoding.decode_image(path)
        return image_decoding.read_header(path), None
    series = tiff.TiffSeries(path, axes)
    if decode:
        series.read_pixels(0)
    layout = series.layout
    return ImageHeader(
        layout.sizes[0], series.channel_count, series.is_rgb, series.is_uint8, layout.calibration
    ), series


def _make_frame_names(paths: Sequence[Path]) -> tuple[str, ...]:
    """Return each file's stem, or where stems are equal but for case, the shortest name that is unique."""
    names = [path.stem for path in paths]
    for template in ("{name}", "{directory}-{name}", "{index}-{name}"):
        counts = Counter(name.casefold() for name in names)
        for index, path in enumerate(paths):
            if counts[names[index].casefold()] > 1:
                names[index] = template.format(index=index, directory=path.parent.name, name=path.name)
    return tuple(names)
