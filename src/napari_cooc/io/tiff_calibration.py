"""Pixel sizes and time steps from the metadata of OME, ImageJ and vendor TIFFs."""

import re
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPageSeries

from napari_cooc.io.calibration import AxisCalibration, Calibration, make_calibration, parse_number
from napari_cooc.io.tiff_samples import read_rationals

# For these kinds of series, tifffile has nothing more than a resolution that is meant for printing.
NON_VENDOR_KINDS = ("generic", "uniform", "shaped", "imagej", "ome")


def read_calibration(file: TiffFile, series: TiffPageSeries, ome_pixels: ElementTree.Element | None) -> Calibration:
    """Return the calibration of `series`, whose OME Pixels element, if it has one, is `ome_pixels`."""
    entries = [] if ome_pixels is None else _read_ome_axes(ome_pixels)
    return make_calibration(entries or _read_imagej_axes(file, series) or _read_vendor_axes(series))


def _read_ome_axes(pixels: ElementTree.Element) -> list[AxisCalibration]:
    attribute_names = {"T": "TimeIncrement"} | {axis: f"PhysicalSize{axis}" for axis in "ZYX"}
    return [
        AxisCalibration(axis, parse_number(pixels.get(name)), pixels.get(f"{name}Unit", "s" if axis == "T" else "µm"))
        for axis, name in attribute_names.items()
        if name in pixels.attrib
    ]


def _read_imagej_axes(file: TiffFile, series: TiffPageSeries) -> list[AxisCalibration]:
    metadata, entries = file.imagej_metadata or {}, []
    if "finterval" in metadata:
        time_unit = _decode_escapes(metadata.get("tunit", "s"))
        entries.append(AxisCalibration("T", parse_number(metadata["finterval"]), time_unit))
    steps = {}
    if "spacing" in metadata or "Z" in series.axes:  # ImageJ omits a spacing of 1
        steps["Z"] = abs(parse_number(metadata.get("spacing", 1)))
    for axis in "YX":
        resolution, *_ = read_rationals(file.pages.first, f"{axis}Resolution") or (0,)
        steps[axis] = 1 / resolution if resolution else 0
    for axis, step in steps.items():
        if unit := metadata.get(f"{axis.lower()}unit", metadata.get("unit")):
            origin_index = parse_number(metadata.get(f"{axis.lower()}origin", 0))
            entries.append(AxisCalibration(axis, step, _decode_escapes(unit), 0.0 - origin_index * step))
    return entries


def _read_vendor_axes(series: TiffPageSeries) -> list[AxisCalibration]:
    """Return the steps that tifffile finds in LSM, STK, SVS, NDPI, QPTIFF and similar metadata."""
    if series.kind in NON_VENDOR_KINDS:
        return []
    units = ({"T": "second"} if series.kind == "lsm" else {}) | series.coord_units
    return [
        AxisCalibration(axis, float(f"{step:.12g}"), units[axis])
        for axis, step in series.coord_scales.items()
        if axis in "TZYX" and units.get(axis) in ("second", "micrometer")
    ]


def _decode_escapes(unit: object) -> str:
    """ImageJ writes each non-ASCII character as a backslash, `u` and four hexadecimal digits."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), str(unit))
