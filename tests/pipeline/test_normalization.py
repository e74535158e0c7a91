"""Outliers in intensity do not change the masks, and stages get the native pixels."""

import numpy as np
import pytest
import tifffile

import napari_cooc as cooc

MIN_IOU = 0.9

both_methods = pytest.mark.parametrize("method", [cooc.discover, cooc.cosegment])


def compute_frame_ious(result, labels, compute_iou):
    return np.array([compute_iou(result.mask(index), plane) for index, plane in enumerate(labels)])


@both_methods
def test_saturated_speck_does_not_hide_the_cells_of_any_frame(method, make_cells, compute_iou):
    frames, labels = make_cells()
    frames[2, -8:-3, -8:-3] = 65535
    assert compute_frame_ious(method(frames), labels, compute_iou).min() > MIN_IOU


@both_methods
@pytest.mark.parametrize("value", [0, 65535])
def test_uniform_frame_is_empty_and_does_not_affect_the_others(method, value, make_cells, compute_iou):
    frames, labels = make_cells()
    frames[2] = value
    result = method(frames)
    assert not result.mask(2).any()
    assert np.delete(compute_frame_ious(result, labels, compute_iou), 2).min() > MIN_IOU


@both_methods
def test_frame_with_8_times_the_exposure_is_segmented_like_the_others(method, make_cells, compute_iou):
    frames, labels = make_cells()
    frames[2] *= 8
    assert compute_frame_ious(method(frames), labels, compute_iou).min() > MIN_IOU


@both_methods
def test_8_bit_file_among_16_bit_files_is_segmented_like_the_others(method, make_cells, compute_iou, tmp_path):
    frames, labels = make_cells()
    for index, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"{index}.tif", (frame // 8).astype(np.uint8) if index == 2 else frame)
    assert compute_frame_ious(method(tmp_path), labels, compute_iou).min() > MIN_IOU


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_frame_keeps_its_dtype_channels_and_spacing(dtype, tmp_path):
    array = np.random.default_rng(0).uniform(0, 250, (2, 5, 20, 30)).astype(dtype)
    metadata = {"axes": "TCYX", "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
    tifffile.imwrite(tmp_path / "stack.ome.tif", array, photometric="minisblack", metadata=metadata)
    frame = cooc.read(tmp_path / "stack.ome.tif", channels=[3], region=(2, 4, 12, 24)).get_frame(1)
    np.testing.assert_array_equal(frame.pixels, np.moveaxis(array[1, :, 2:12, 4:24], 0, -1), strict=True)
    assert (frame.index, frame.size, frame.spacing) == (1, (10, 20), (0.5, 0.25))
    assert (frame.rgb.shape, frame.rgb.dtype) == ((10, 20, 3), np.uint8)
