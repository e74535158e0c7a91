import math

import pytest

from napari_cooc.io.calibration import AxisCalibration, Calibration, make_calibration, rename_calibrated_axes

CALIBRATION = make_calibration(
    [
        AxisCalibration("T", 5, "s"),
        AxisCalibration("Z", 3, "um"),
        AxisCalibration("Y", 2, "um"),
        AxisCalibration("X", 1, "um"),
    ]
)


@pytest.mark.parametrize("unit", ["um", "\u00b5m", "\u03bcm", "micron", "Microns", " micrometre "])
def test_spellings_of_micrometer(unit):
    calibration = make_calibration(AxisCalibration(axis, 0.5, unit) for axis in "YX")
    assert calibration["X"] == AxisCalibration("X", 0.5, "micrometer")


@pytest.mark.parametrize(("unit", "expected"), [("sec", "second"), ("msec", "millisecond"), ("hr", "hour")])
def test_spellings_of_time_units(unit, expected):
    assert make_calibration([AxisCalibration("T", 2, unit)])["T"] == AxisCalibration("T", 2, expected)


def test_lengths_and_origins_are_converted_to_unit_of_x():
    calibration = make_calibration([AxisCalibration("Y", 0.5, "um", origin=2), AxisCalibration("X", 500, "nm")])
    assert calibration["Y"] == AxisCalibration("Y", 500, "nanometer", origin=2000)


@pytest.mark.parametrize("step", [0, -1, math.nan, math.inf])
def test_invalid_step_is_uncalibrated(step):
    assert make_calibration([AxisCalibration("Y", 1, "um"), AxisCalibration("X", step, "um")]) == Calibration()


def test_invalid_origin_is_zero():
    assert make_calibration([AxisCalibration("T", 2, "s", math.nan)])["T"].origin == 0


@pytest.mark.parametrize(
    ("stored_axes", "axes", "expected_steps"),
    [
        ("ZYX", "TYX", {"T": 5, "Y": 2, "X": 1}),
        ("TYX", "ZYX", {"Z": 3, "Y": 2, "X": 1}),
        ("TZYX", "ZTYX", {"T": 5, "Z": 3, "Y": 2, "X": 1}),
        ("ZYX", "YZX", {"Y": 3, "Z": 2, "X": 1}),
        ("ZYX", "YXC", {"Y": 2, "X": 1}),
    ],
)
def test_renaming_moves_steps_only_between_spatial_axes(stored_axes, axes, expected_steps):
    calibration = rename_calibrated_axes(CALIBRATION, stored_axes, axes)
    assert {entry.axis: entry.step for entry in calibration.axes} == expected_steps
