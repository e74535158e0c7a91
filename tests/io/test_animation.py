import pickle

import numpy as np
import pytest
from PIL import Image

import napari_cooc as cooc


def make_frames():
    frames = np.zeros((50, 20, 60, 3), np.uint8)
    frames[np.arange(50), 5:9, np.arange(50)] = 255, 0, 0
    return frames


def write_animation(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, lossless=True, **options)
    return path


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_animation_is_read_in_reverse_order_after_pickling(tmp_path, suffix):
    frames = make_frames()
    stack = pickle.loads(pickle.dumps(cooc.read(write_animation(tmp_path / f"a.{suffix}", frames))))
    np.testing.assert_array_equal([stack[index] for index in reversed(range(len(stack)))], frames[::-1])


def test_apng_default_image_is_not_a_frame(tmp_path):
    frames = make_frames()[:5]
    stack = cooc.read(write_animation(tmp_path / "a.png", frames, default_image=True))
    np.testing.assert_array_equal(list(stack), frames[1:])


def test_transparent_pixels_are_white(tmp_path):
    frames = make_frames()[:5]
    alpha = frames[..., :1]
    stack = cooc.read(write_animation(tmp_path / "a.webp", np.concatenate([frames, alpha], axis=-1)))
    np.testing.assert_array_equal(list(stack), np.where(alpha, frames, 255))
