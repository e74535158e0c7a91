"""Physical coordinates of an input's axes, converted to consistent units on reading."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from math import isclose, isfinite, nan
from typing import Any, Self

PIXEL = "pixel"
# The units that both OME-TIFF and OME-Zarr define, with their OME-TIFF symbols. The first of each is the default.
LENGTH_SYMBOLS = {
    "micrometer": "µm",
    "picometer": "pm",
    "angstrom": "Å",
    "nanometer": "nm",
    "millimeter": "mm",
    "centimeter": "cm",
    "inch": "in",
    "meter": "m",
}
TIME_SYMBOLS = {
    "second": "s",
    "nanosecond": "ns",
    "microsecond": "µs",
    "millisecond": "ms",
    "minute": "min",
    "hour": "h",
    "day": "d",
}


@dataclass(frozen=True)
class AxisCalibration:
    """Index i of `axis` has the coordinate `origin + i * step`, in `unit`."""

    axis: str
    step: float = 1.0
    unit: str = PIXEL
    origin: float = 0.0

    @property
    def ome_symbol(self) -> str | None:
        """The OME-TIFF symbol of `unit`, or None unless it is a time on T or a length on another axis."""
        return (TIME_SYMBOLS if self.axis == "T" else LENGTH_SYMBOLS).get(self.unit)

    def convert_to(self, unit: str) -> Self:
        factor = compute_conversion_factor(self.unit, unit)
        return replace(self, step=self.step * factor, unit=unit, origin=self.origin * factor)


@dataclass(frozen=True)
class Calibration:
    """The calibrated axes of an input. `calibration["X"]` is a step of 1 pixel if X is not among them."""

    axes: tuple[AxisCalibration, ...] = ()

    def __getitem__(self, axis: str) -> AxisCalibration:
        return next((entry for entry in self.axes if entry.axis == axis), AxisCalibration(axis))


def make_calibration(axes: Iterable[AxisCalibration]) -> Calibration:
    """Build a calibration from metadata with any spelling of its units. All lengths get the unit of X.

    An axis whose step is not positive and finite is uncalibrated. So are Y and X if their units are incompatible.
    """
    valid = [_canonicalize_unit(entry) for entry in axes if isfinite(entry.step) and entry.step > 0]
    valid = [entry if isfinite(entry.origin) else replace(entry, origin=0.0) for entry in valid]
    x_unit = Calibration(tuple(valid))["X"].unit
    if x_unit in LENGTH_SYMBOLS:
        valid = [entry.convert_to(x_unit) if entry.unit in LENGTH_SYMBOLS else entry for entry in valid]
    if Calibration(tuple(valid))["Y"].unit != x_unit:
        valid = [entry for entry in valid if entry.axis not in "YX"]
    return Calibration(tuple(entry for entry in valid if entry != AxisCalibration(entry.axis)))


def rename_calibrated_axes(calibration: Calibration, stored_axes: str, axes: str) -> Calibration:
    """Return the calibration of an array whose metadata names its axes `stored_axes`, when it is read with `axes`.

    If the spatial axes are permuted, their steps move with them. Otherwise a step stays with its letter, so that a Z
    step never becomes a time step. Letters that are not in `axes` are dropped.
    """
    new_letters = {old: new for old, new in zip(stored_axes, axes, strict=False) if old in "ZYX"}
    if len(stored_axes) != len(axes) or set(new_letters.values()) != set(new_letters):
        new_letters = {}
    entries = (replace(entry, axis=new_letters.get(entry.axis, entry.axis)) for entry in calibration.axes)
    return make_calibration(entry for entry in entries if entry.axis in axes)


def parse_number(value: Any) -> float:
    """Return a metadata `value` as a float, or NaN, which `make_calibration` ignores, if it is not a number."""
    try:
        return float(value)
    except TypeError, ValueError:
        return nan


@cache
def compute_conversion_factor(source_unit: str, target_unit: str) -> float:
    """Return the number of `target_unit` in 1 `source_unit`, without the registry's rounding error."""
    if source_unit == target_unit:
        return 1.0
    return float(f"{_get_registry().convert(1.0, source_unit, target_unit):.12g}")


@cache
def find_standard_unit(unit: str) -> str | None:
    """Return the key of `LENGTH_SYMBOLS` or `TIME_SYMBOLS` that equals `unit`, or else the default of its dimension.

    Returns None if `unit` is neither a length nor a time.
    """
    if unit in LENGTH_SYMBOLS or unit in TIME_SYMBOLS:
        return unit
    if unit in (PIXEL, ""):
        return None
    try:
        parsed_unit = _get_registry().parse_units(unit)
    except Exception:  # pint's parser raises its own, tokenizer and built-in errors on arbitrary text
        return None
    for default, *others in (LENGTH_SYMBOLS, TIME_SYMBOLS):
        if parsed_unit.is_compatible_with(default):
            return next((name for name in others if isclose(compute_conversion_factor(unit, name), 1)), default)
    return None


def _canonicalize_unit(entry: AxisCalibration) -> AxisCalibration:
    # Case distinguishes only prefixes of symbols, such as mm and Mm.
    unit = entry.unit.strip() if len(entry.unit.strip()) <= 2 else entry.unit.strip().lower()
    entry = replace(entry, unit=PIXEL if unit in ("", "pixels", "px") else unit)
    standard_unit = find_standard_unit(entry.unit)
    return entry.convert_to(standard_unit) if standard_unit else entry


def _get_registry() -> Any:
    """Return pint's shared registry. It loads on first use, since only calibrated inputs need it."""
    import pint

    return pint.get_application_registry()
