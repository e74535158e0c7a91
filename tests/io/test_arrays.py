import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import napari_cooc as cooc

GREY = np.stack([data.camera()[top : top + 60, 200:280] for top in (80, 100, 120, 140, 160)])
COLOR = np.stack([data.astronaut()[top : top + 60, 200:280] for top in (80, 160)])


def read_frames(source, **options):
    return np.stack(list(cooc.read(source, **options))).astype(int)


@pytest.mark.parametrize("pixels", [GREY, COLOR])
@pytest.mark.parametrize(
    ("dtype", "gain"), [("u2", 257), ("u2", 16), (">u2", 16), ("f4", 1 / 255), ("f8", 1), ("i4", 4)]
)
def test_every_dtype_matches_8_bit_frames(pixels, dtype, gain):
    assert np.abs(read_frames((pixels.astype(float) * gain).astype(dtype)) - read_frames(pixels)).max() <= 1


def test_hot_and_non_finite_pixels_do_not_change_contrast():
    corrupted = GREY.astype(np.float32)
    corrupted[1, 5, 5], corrupted[2, 5, 5], corrupted[3, 5, 5] = 60000, np.nan, np.inf
    assert np.abs(read_frames(corrupted) - read_frames(GREY))[:, 6:].max() <= 1


@given(st.permutations("TZCYX"), st.booleans())
def test_named_axes_may_come_in_any_order(order, lazy):
    volume = np.random.default_rng(0).integers(0, 256, (2, 4, 3, 6, 7), np.uint8)
    shuffled = volume.transpose(["TZCYX".index(axis) for axis in order])
    stack = cooc.read(da.from_array(shuffled, chunks=2) if lazy else shuffled, axes="".join(order))
    expected = np.moveaxis(volume, 2, -1)
    expected = expected if order.index("T") < order.index("Z") else expected.swapaxes(0, 1)
    np.testing.assert_array_equal(np.reshape(list(stack), (*stack.layout.shape, 6, 7, 3)), expected)
    if lazy:
        np.testing.assert_array_equal(stack.pixel_tasks[5].compute(), stack.read_pixels(5))


def test_channel_selection():
    np.testing.assert_array_equal(read_frames(COLOR, channels=[1]), read_frames(COLOR[..., 1]))
    with pytest.raises(cooc.CoocError, match="from 0 to 2"):
        cooc.read(COLOR, channels=[3])


@pytest.mark.parametrize(("shape", "remedy"), [((3, 20, 20), "--axes CYX"), ((9, 2, 20, 20), "--axes TCYX")])
def test_ambiguous_shape_error_suggests_axes(shape, remedy):
    with pytest.raises(cooc.CoocError, match=remedy):
        cooc.read(np.zeros(shape))


@pytest.mark.parametrize("shape", [(6, 128, 128, 2), (6, 5, 7, 2), (6, 128, 128, 7)])
def test_short_last_axis_is_not_read_as_width(shape):
    with pytest.raises(cooc.CoocError, match="--axes TYXC"):
        cooc.read(np.zeros(shape))


def test_last_of_4_samples_is_alpha_unless_axis_is_channels():
    pixels = np.full((8, 9, 4), (10, 20, 30, 0), np.uint8)
    assert cooc.read(pixels).read_pixels(0)[0, 0].tolist() == [255, 255, 255]
    assert cooc.read(pixels, axes="YXC").read_pixels(0)[0, 0].tolist() == [10, 20, 30, 0]


@pytest.mark.parametrize("lazy", [False, True])
def test_frame_range_and_region(lazy):
    stack = cooc.read(da.from_array(GREY) if lazy else GREY, frames=(1, 4), region=(10, 20, 50, 999))
    np.testing.assert_array_equal(list(stack), read_frames(GREY)[1:4, 10:50, 20:])
    assert stack.layout.names == ("00001", "00002", "00003")
    if lazy:
        np.testing.assert_array_equal(stack.pixel_tasks[2].compute(), GREY[3, ..., None])
    for invalid_options in ({"frames": (3, 9)}, {"frames": (3,)}, {"region": (70, 0, 90, 9)}):
        with pytest.raises(cooc.CoocError):
            cooc.read(GREY, **invalid_options)
