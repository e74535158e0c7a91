import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import napari_cooc as cooc
from napari_cooc.io.calibration import AxisCalibration, Calibration

FRAMES = np.random.default_rng(0).integers(0, 4096, (3, 32, 48), np.uint16)
AXES = [{"name": "t", "type": "time", "unit": "second"}]
AXES += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
TIME_SCALE = {"type": "scale", "scale": [10, 1, 1]}


def write_group(path, metadata, version="0.4"):
    if version >= "0.5":
        return zarr.create_group(path, zarr_format=3, attributes={"ome": {"version": version} | metadata})
    return zarr.create_group(path, zarr_format=2, attributes=metadata)


def write_image(path, version="0.4", **overrides):
    """Write 2 levels with pixels of 0.5 and 1 µm, the origin (0, 7, -3), and a shared time step of 10 s."""
    datasets = []
    for name, size in (("levels/s0", 0.5), ("levels/s1", 1)):
        steps = [{"type": "scale", "scale": [1, size, size]}, {"type": "translation", "translation": [0, 7, -3]}]
        if version == "0.6":
            steps = [{"type": "sequence", "transformations": steps, "input": {"path": name}, "output": {"name": "a"}}]
        datasets.append({"path": name, "coordinateTransformations": steps})
    multiscale = {"axes": AXES, "coordinateTransformations": [TIME_SCALE]}
    if version == "0.6":
        multiscale = {
            "coordinateSystems": [{"name": name, "axes": AXES} for name in "ba"],
            "coordinateTransformations": [TIME_SCALE | {"input": {"name": "a"}, "output": {"name": "b"}}],
        }
    group = write_group(path, {"multiscales": [multiscale | {"datasets": datasets} | overrides]}, version)
    group["levels/s0"], group["levels/s1"] = FRAMES, FRAMES[:, ::2, ::2]
    return group


def write_plate(path, well_paths, field_names, version="0.4"):
    write_group(path, {"bioformats2raw.layout": 3, "plate": {"wells": [{"path": p} for p in well_paths]}}, version)
    for well_path in well_paths:
        write_group((path / well_path).parent, {}, version)
        write_group(path / well_path, {"well": {"images": [{"path": name} for name in field_names]}}, version)
        for name in field_names:
            write_image(path / well_path / name, version)


def assert_frames_equal(stack, expected):
    np.testing.assert_array_equal([stack.read_pixels(index)[..., 0] for index in range(len(stack))], expected)


def read_suggested_path(path, pattern):
    with pytest.raises(cooc.CoocError, match=pattern) as error:
        cooc.read(path)
    suggested_path = Path(str(error.value).partition("such as ")[2])
    assert_frames_equal(cooc.read(suggested_path), FRAMES)
    return suggested_path


@pytest.mark.parametrize(("level_path", "stride"), [("", 1), ("levels/s0", 1), ("levels/s1", 2)])
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_image_or_level_has_its_axes_and_calibration(tmp_path, version, level_path, stride):
    write_image(tmp_path, version)
    stack = cooc.read(tmp_path / level_path)
    assert_frames_equal(stack, FRAMES[:, ::stride, ::stride])
    assert stack.layout.calibration.axes == (
        AxisCalibration("T", 10, "second"),
        AxisCalibration("Y", 0.5 * stride, "micrometer", origin=7),
        AxisCalibration("X", 0.5 * stride, "micrometer", origin=-3),
    )


def test_shared_scale_applies_to_the_level_translation(tmp_path):
    write_image(tmp_path, coordinateTransformations=[{"type": "scale", "scale": [4, 4]}])
    assert cooc.read(tmp_path).layout.calibration["Y"] == AxisCalibration("Y", 2, "micrometer", origin=28)


def test_rotation_to_another_coordinate_system_is_not_applied(tmp_path):
    rotation = {"type": "rotation", "rotation": np.eye(3).tolist(), "input": {"name": "a"}, "output": {"name": "b"}}
    write_image(tmp_path, "0.6", coordinateTransformations=[rotation])
    assert cooc.read(tmp_path).layout.calibration["X"].step == 0.5


def test_unreadable_scale_is_uncalibrated(tmp_path):
    write_image(tmp_path, coordinateTransformations=[{"type": "scale", "path": "scale.bin"}])
    assert cooc.read(tmp_path).layout.calibration == Calibration()


@pytest.mark.parametrize(
    ("axes", "expected_axis"),
    [
        (None, "Z"),
        (["t", "y", "x"], "T"),
        ([{"name": "Time"}, {"name": "Y", "unit": None}, {"name": "X"}], "T"),
        ([{"name": f"dim_{index}", "type": "space"} for index in range(3)], "Z"),
        ([{"name": "sample"}, *AXES[1:]], "P"),
    ],
)
def test_old_and_nonstandard_axes(tmp_path, axes, expected_axis):
    write_image(tmp_path, axes=axes, datasets=[{"path": "levels/s0"}])
    stack = cooc.read(tmp_path)
    assert stack.layout.axes == expected_axis
    assert_frames_equal(stack, FRAMES)


def test_channel_axis(tmp_path):
    write_image(tmp_path, axes=[{"name": "stain", "type": "channel"}, *AXES[1:]])
    np.testing.assert_array_equal(cooc.read(tmp_path).read_pixels(0), np.moveaxis(FRAMES, 0, -1))


def test_time_step_does_not_become_depth_step(tmp_path):
    write_image(tmp_path)
    assert [entry.axis for entry in cooc.read(tmp_path, axes="zyx").layout.calibration.axes] == ["Y", "X"]


def test_plain_array_uses_its_dimension_names(tmp_path):
    zarr.create_array(tmp_path, data=FRAMES, dimension_names=list("zyx"))
    assert cooc.read(tmp_path).layout.axes == "Z"


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_content_key_covers_the_chunks(tmp_path, version):
    group = write_image(tmp_path, version)
    stack = cooc.read(tmp_path)
    assert stack.series.list_files() == sorted(path for path in tmp_path.glob("levels/s0/**") if path.is_file())
    key = stack.with_content_key(print).key
    assert key == cooc.read(tmp_path).with_content_key(print).key
    group["levels/s0"][2, 30, 30] += 1
    assert key != stack.with_content_key(print).key


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_plate_and_well_errors_suggest_an_existing_field(tmp_path, version):
    write_plate(tmp_path, ["B/3", "C/5"], ["f1", "f2"], version)
    shutil.rmtree(tmp_path / "B")
    for name, pattern in (("", "is a plate"), ("C", "is a zarr group"), ("C/5", "is a well with 2 fields")):
        assert read_suggested_path(tmp_path / name, pattern) == tmp_path / "C/5/f1"


def test_plate_with_one_field_is_read(tmp_path):
    write_plate(tmp_path, ["B/3"], ["0"])
    assert_frames_equal(cooc.read(tmp_path), FRAMES)


def test_bioformats2raw_layout_is_read_if_it_has_one_series(tmp_path):
    write_group(tmp_path, {"bioformats2raw.layout": 3})
    write_group(tmp_path / "OME", {})
    write_image(tmp_path / "0")
    assert_frames_equal(cooc.read(tmp_path), FRAMES)
    write_image(tmp_path / "1")
    assert read_suggested_path(tmp_path, "has 2 series") == tmp_path / "0"


def test_error_names_missing_level(tmp_path):
    write_image(tmp_path)
    shutil.rmtree(tmp_path / "levels/s0")
    with pytest.raises(cooc.CoocError, match="s0 is missing"):
        cooc.read(tmp_path)
