"""These tests download the weights once."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from skimage import color, data, draw

from napari_cooc.core.vectors import normalize_l2
from napari_cooc.errors import CoocError
from napari_cooc.networks import sam
from napari_cooc.networks.device import has_avx2
from napari_cooc.networks.sam import WEIGHTS, Sam

REFERENCE = np.load(Path(__file__).with_name("sam_reference.npz"))  # written by record_sam_reference.py
IMAGE = data.astronaut().repeat(2, axis=0).repeat(2, axis=1)
TORCH_NETWORK, X86_NETWORK = Sam("cpu", WEIGHTS.checksum), Sam("x86", WEIGHTS.checksum)
ZERO_EMBEDDINGS = np.zeros((2, 3, 256), np.float32)

requires_avx2 = pytest.mark.skipif(not has_avx2(), reason="needs AVX2")
for_each_cpu_backend = pytest.mark.parametrize(
    "network", [pytest.param(TORCH_NETWORK, id="torch"), pytest.param(X86_NETWORK, id="x86", marks=requires_avx2)]
)


@pytest.fixture(scope="module")
def tile_embeddings():
    """A read-only grid of 16 × 19 tokens, so that attention windows are padded along both axes."""
    embeddings = TORCH_NETWORK.encode_image(IMAGE[100:356, 200:504])
    embeddings.flags.writeable = False
    return embeddings


def compute_ious(first, second):
    return (first & second).sum(axis=(-2, -1)) / (first | second).sum(axis=(-2, -1))


def assert_matches_reference(actual, name):
    expected = REFERENCE[name]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * expected.std(), strict=True)


def test_full_image_and_window_match_the_published_network():
    embeddings = TORCH_NETWORK.encode_image(IMAGE)
    masks = TORCH_NETWORK.decode_points(embeddings, REFERENCE["points"], window_tokens=64)
    assert_matches_reference(embeddings[::9, ::9], "embeddings")
    assert_matches_reference(masks.logits[:, :, ::7, ::7], "logits")
    assert_matches_reference(masks.predicted_ious, "predicted_ious")
    assert masks.origins.tolist() == [[0, 0]] * 3


def test_tile_matches_the_reference_with_cropped_position_tables(tile_embeddings):
    assert_matches_reference(tile_embeddings[::3, ::3], "tile_embeddings")


@pytest.mark.parametrize("name, window_tokens, origin", [("square", 10, [48, 80]), ("cropped", 18, [0, 16])])
def test_window_matches_the_reference_with_centered_positions(tile_embeddings, name, window_tokens, origin):
    masks = TORCH_NETWORK.decode_points(tile_embeddings, [REFERENCE["window_point"]], window_tokens)
    assert masks.origins.tolist() == [origin]
    assert_matches_reference(masks.logits[..., ::3, ::3], f"{name}_logits")
    np.testing.assert_allclose(masks.predicted_ious, REFERENCE[f"{name}_ious"], atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "window_tokens, expected",
    [(10, [[0, 0], [96, 144], [48, 64], [48, 80]]), (5, [[0, 0], [176, 224], [80, 112], [96, 112]])],
)
def test_windows_are_centered_and_shifted_inside_the_grid(tile_embeddings, window_tokens, expected):
    points = [[0, 0], [255, 303], [127, 151], [128, 152]]
    assert TORCH_NETWORK.decode_points(tile_embeddings, points, window_tokens).origins.tolist() == expected


def test_batched_points_match_single_points(tile_embeddings):
    points = np.random.default_rng(0).uniform(0, 256, (35, 2))
    masks = TORCH_NETWORK.decode_points(tile_embeddings, points)
    for index in (0, 17, 34):
        single = TORCH_NETWORK.decode_points(tile_embeddings, points[[index]])
        for actual, expected in zip(astuple(masks), astuple(single), strict=True):
            np.testing.assert_allclose(actual[[index]], expected, atol=1e-3)


def test_no_points_give_empty_arrays():
    masks = TORCH_NETWORK.decode_points(ZERO_EMBEDDINGS, np.empty((0, 2)))
    assert [array.shape for array in astuple(masks)] == [(0, 3, 8, 12), (0, 3), (0, 2)]


@for_each_cpu_backend
def test_best_mask_outlines_the_prompted_ellipse(network):
    image, center = np.full((176, 240, 3), 40, np.uint8), (110, 170)
    image[draw.disk((50, 60), 25)] = 200
    is_ellipse = np.zeros(image.shape[:2], bool)
    is_ellipse[draw.ellipse(*center, 22, 32, rotation=0.5)] = True
    image[is_ellipse] = 200
    masks = network.decode_points(network.encode_image(image), [center])
    top, left = masks.origins[0]
    best_mask = masks.logits[0, masks.predicted_ious[0].argmax()] > 0
    assert compute_ious(best_mask, is_ellipse[top + 2 : top + 160 : 4, left + 2 : left + 160 : 4]) > 0.85


@requires_avx2
@pytest.mark.parametrize("image", [color.gray2rgb(data.coins()), data.immunohistochemistry()], ids=["coins", "tissue"])
def test_x86_backend_approximates_float32(image):
    tile, points = image[:288, :320], np.mgrid[10:288:30, 10:320:30].reshape(2, -1).T
    actual, expected = X86_NETWORK.encode_image(tile), TORCH_NETWORK.encode_image(tile)
    assert np.vecdot(normalize_l2(actual), normalize_l2(expected)).mean() > 0.999
    actual_masks = X86_NETWORK.decode_points(actual, points).logits > 0
    expected_masks = TORCH_NETWORK.decode_points(expected, points).logits > 0
    ious = compute_ious(actual_masks[expected_masks.any(axis=(2, 3))], expected_masks[expected_masks.any(axis=(2, 3))])
    assert len(ious) > 300 and ious.mean() > 0.97


@for_each_cpu_backend
@pytest.mark.parametrize("row_count, column_count", [(1, 1), (1, 15), (15, 1)])
def test_grids_of_one_row_or_column_are_supported(network, row_count, column_count):
    embeddings = network.encode_image(IMAGE[: 16 * row_count, : 16 * column_count, ::-1])
    logits = network.decode_points(embeddings, [[8, 8]]).logits
    assert embeddings.shape == (row_count, column_count, 256) and embeddings.dtype == np.float32
    assert logits.shape == (1, 3, 4 * min(row_count, 10), 4 * min(column_count, 10)) and np.isfinite(logits).all()


@for_each_cpu_backend
def test_concurrent_calls_load_once_and_match_sequential_calls(network):
    def segment_tile(left):
        return astuple(network.decode_points(network.encode_image(IMAGE[:32, left : left + 48]), [[10, 20]]))

    offsets = [0, 100, 200, 300]
    sam._load_encoder.cache_clear()
    sam._load_decoder.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(segment_tile, offsets))
    assert sam._load_encoder.cache_info().misses == sam._load_decoder.cache_info().misses == 1
    np.testing.assert_equal(results, [segment_tile(left) for left in offsets])


@requires_avx2
def test_converted_and_cached_weights_give_identical_embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_COOC_CACHE", str(tmp_path))
    sam._load_encoder.cache_clear()
    expected = X86_NETWORK.encode_image(IMAGE[:32, :48])
    sam._load_encoder.cache_clear()
    np.testing.assert_equal(X86_NETWORK.encode_image(IMAGE[:32, :48]), expected)


def test_pickle_holds_only_the_fields():
    network = Sam.for_device("cpu")
    network.decode_points(ZERO_EMBEDDINGS, [[0, 0]])
    pickled = pickle.dumps(network)
    assert len(pickled) < 300 and pickle.loads(pickled) == (X86_NETWORK if has_avx2() else TORCH_NETWORK)


def test_import_loads_no_backend():
    program = "import sys, napari_cooc.networks.sam; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "napari_cooc.networks.x86"} & set(modules)


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 4), (17, 16, 3), (0, 16, 3), (16, 1040, 3), (1, 16, 16, 3)])
def test_invalid_image_shape_is_rejected(shape):
    with pytest.raises(CoocError, match="image has shape"):
        TORCH_NETWORK.encode_image(np.zeros(shape, np.uint8))


def test_float_image_is_rejected():
    with pytest.raises(CoocError, match="image has dtype float64"):
        TORCH_NETWORK.encode_image(np.zeros((16, 16, 3)))


@pytest.mark.parametrize(
    "embeddings, points, window_tokens, message",
    [
        (ZERO_EMBEDDINGS.T, [[0, 0]], 10, "embeddings has shape"),
        (ZERO_EMBEDDINGS, [0, 0], 10, "points has shape"),
        (ZERO_EMBEDDINGS, [[0, 0], [32, 0]], 10, r"points contains \[32.0, 0.0\]"),
        (ZERO_EMBEDDINGS, [[0, -1]], 10, "points contains"),
        (ZERO_EMBEDDINGS, [[np.nan, 0]], 10, "points contains"),
        (ZERO_EMBEDDINGS, [[0, 0]], 0, "window_tokens is 0"),
        (ZERO_EMBEDDINGS, [[0, 0]], 65, "window_tokens is 65"),
        (ZERO_EMBEDDINGS, [[0, 0]], 2.5, "window_tokens is 2.5"),
    ],
)
def test_invalid_decoder_inputs_are_rejected(embeddings, points, window_tokens, message):
    with pytest.raises(CoocError, match=message):
        TORCH_NETWORK.decode_points(embeddings, points, window_tokens)


def test_checksum_of_other_weights_is_rejected():
    network = Sam("cpu", "0" * 64)
    with pytest.raises(CoocError, match="same version"):
        network.encode_image(IMAGE[:16, :16])
    with pytest.raises(CoocError, match="same version"):
        network.decode_points(ZERO_EMBEDDINGS, [[0, 0]])
