"""Both methods give a valid result for any input that is not blank. The paper's shape prior also needs a corner."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import example, given, settings
from hypothesis import strategies as st

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.core.geometry import resize_image, resize_longest_side
from napari_cooc.features.harris import extract_harris_parts

CONTENTS = {
    "noise": lambda values: values,
    "blank": np.zeros_like,
    "saturated": np.ones_like,
    "all equal": lambda values: values[:1].repeat(len(values), axis=0),
    "one blank": lambda values: values * (np.arange(len(values)) > 0)[:, None, None, None],
    "specks": lambda values: values > 0.97,
}


def is_blank(frames):
    """Return whether each of the TYXC `frames` has a single color. NaN is read as 0."""
    values = np.nan_to_num(frames)
    return (values == values[:, :1, :1]).all()


def has_corners(frames):
    """Return whether the Harris detector finds a corner in any of the TYXC `frames`, at a longest side of 64."""
    return any(
        len(extract_harris_parts(resize_longest_side(image, 64), 1)[0]) for image in cooc.read(frames, axes="TYXC")
    )


@pytest.mark.parametrize("preset", ["default", "classic", "paper"])
@pytest.mark.parametrize("method", ["discover", "cosegment"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 4), *[st.sampled_from([1, 2, 17, 70])] * 2, st.sampled_from([1, 2, 3, 5])),
    dtype=st.sampled_from(["?", "u1", "u2", "i2", "f4"]),
    content=st.sampled_from(list(CONTENTS)),
    chunk=st.sampled_from([None, 3, 40]),
)
@example(shape=(2, 17, 17, 3), dtype="u2", content="saturated", chunk=None)
@example(shape=(2, 70, 70, 1), dtype="u1", content="one blank", chunk=None)
def test_shapes_types_chunks_and_degenerate_content(method, preset, shape, dtype, content, chunk):
    frames = (CONTENTS[content](np.random.default_rng(0).random(shape)) * (255 if dtype[0] in "ui" else 1)).astype(
        dtype
    )
    if dtype == "f4":
        frames.flat[::11] = np.nan
    source = da.from_array(frames, (chunk, 40, 40, chunk)) if chunk else frames
    overrides = (
        {"tokens.patches": 64, "frames.size": 64} if method == "discover" else {"parts.patches": 64, "parts.size": 64}
    )
    run_method = partial(getattr(cooc, method), source, axes="TYXC", preset=preset, settings=overrides)
    if is_blank(frames):
        with pytest.raises(cooc.CoocError, match="only blank frames"):
            run_method()
    elif (method, preset) == ("cosegment", "paper") and not has_corners(frames):
        with pytest.raises(cooc.CoocError, match="no corners"):
            run_method()
    else:
        result = run_method()
        maps = result.detections if method == "discover" else result.likelihood
        assert np.asarray(result.masks).shape == shape[:3] and np.isfinite(maps).all()
        assert np.isfinite(result.measurements[["area", "y", "x"]].to_numpy()).all()


@pytest.mark.parametrize(
    "method, scene", [("discover", "nuclei"), ("cosegment", "nuclei"), ("discover", "table"), ("cosegment", "horses")]
)
def test_every_bit_depth_gives_the_same_masks(method, scene, clip, compute_iou):
    frames_8_bit = {
        "nuclei": (tifffile.imread(samples.NUCLEI)[:5] // 16).astype(np.uint8),
        "table": clip[:3],
        "horses": np.stack([resize_image(cooc.read(samples.HORSES)[index], (240, 320)) for index in range(4)]),
    }[scene]
    with_hot_pixel = frames_8_bit.astype(np.uint16) * 16
    with_hot_pixel[1, 9, 9] = 65535
    variants = frames_8_bit.astype(np.uint16) * 257, with_hot_pixel, frames_8_bit / np.float32(255)
    expected, *others = (np.asarray(getattr(cooc, method)(frames).masks) for frames in (frames_8_bit, *variants))
    assert min(compute_iou(expected, other) for other in others) >= 0.97
