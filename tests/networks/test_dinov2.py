"""These tests download the weights once."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from dask.tokenize import tokenize
from skimage import data

import napari_cooc as cooc
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.learned import extract_learned_patches
from napari_cooc.networks import dinov2
from napari_cooc.networks.device import has_avx2
from napari_cooc.networks.dinov2 import WEIGHTS, Dinov2

REFERENCE = np.load(Path(__file__).with_name("reference.npz"))  # written by record_reference.py
IMAGE = data.astronaut()[:448:8, :504:6]
TORCH_NETWORK, X86_NETWORK = Dinov2("cpu", WEIGHTS.checksum), Dinov2("x86", WEIGHTS.checksum)

requires_avx2 = pytest.mark.skipif(not has_avx2(), reason="needs AVX2")
for_each_cpu_backend = pytest.mark.parametrize(
    "network", [pytest.param(TORCH_NETWORK, id="torch"), pytest.param(X86_NETWORK, id="x86", marks=requires_avx2)]
)


def test_torch_backend_matches_the_reference():
    tokens = TORCH_NETWORK.extract_tokens(IMAGE, merge_tokens=False)
    references = normalize_l2(REFERENCE["tokens"]), normalize_l2(REFERENCE["middle"]), REFERENCE["attention"]
    for actual, expected in zip(astuple(tokens), references, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-3 * expected.std(), strict=True)


@requires_avx2
@pytest.mark.parametrize("image_size, min_similarity", [(448, 0.99), (14, 0.98)])
def test_x86_backend_approximates_float32(image_size, min_similarity):
    image = data.astronaut()[:image_size, :image_size]
    actual, expected = (network.extract_tokens(image, merge_tokens=False) for network in (X86_NETWORK, TORCH_NETWORK))
    assert np.vecdot(actual.last, expected.last).mean() > min_similarity
    assert np.vecdot(actual.middle, expected.middle).mean() > min_similarity


@for_each_cpu_backend
def test_concurrent_calls_load_once_and_match_sequential_calls(network):
    images = [np.roll(IMAGE, shift, axis=1) for shift in range(4)]
    dinov2._load_network.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(network.extract_tokens, images))
    assert dinov2._load_network.cache_info().misses == 1
    for image, actual in zip(images, results, strict=True):
        np.testing.assert_equal(astuple(actual), astuple(network.extract_tokens(image)))


@for_each_cpu_backend
def test_converted_and_cached_weights_give_identical_tokens(network, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_COOC_CACHE", str(tmp_path))
    dinov2._load_network.cache_clear()
    expected = network.extract_tokens(IMAGE)
    dinov2._load_network.cache_clear()
    np.testing.assert_equal(astuple(network.extract_tokens(IMAGE)), astuple(expected))


def test_pickle_and_cache_key_hold_only_the_fields():
    network = Dinov2.for_device("cpu")
    cache_key = tokenize(network)
    network.extract_tokens(IMAGE)
    pickled = pickle.dumps(network)
    assert len(pickled) < 300 and pickle.loads(pickled) == network
    assert tokenize(network) == cache_key != tokenize(Dinov2("cuda", WEIGHTS.checksum))


def test_import_loads_no_backend():
    program = "import sys, napari_cooc.networks.dinov2; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "napari_cooc.networks.x86"} & set(modules)


@requires_avx2
@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_x86_backend_does_not_import_torch(device):
    program = f"""
import sys
import numpy as np
from napari_cooc.networks.dinov2 import Dinov2

network = Dinov2.for_device({device!r})
network.extract_tokens(np.zeros((14, 14, 3), np.uint8))
print(network.backend, "torch" in sys.modules)
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "x86 False\n"


@pytest.mark.parametrize("shape", [(14, 14), (14, 14, 4), (15, 14, 3), (14, 20, 3), (0, 14, 3), (1, 14, 14, 3)])
def test_invalid_image_shape_is_rejected(shape):
    with pytest.raises(cooc.CoocError, match="image has shape"):
        TORCH_NETWORK.extract_tokens(np.zeros(shape, np.uint8))


def test_checksum_of_other_weights_is_rejected():
    with pytest.raises(cooc.CoocError, match="same version"):
        Dinov2("cpu", "0" * 64).extract_tokens(IMAGE)


def test_merging_reduces_the_token_count_and_approximates_unmerged_tokens():
    network, image = Dinov2.for_device("cpu"), data.astronaut()[:448, :448]
    merged, unmerged = network.extract_tokens(image).last, network.extract_tokens(image, merge_tokens=False).last
    assert len(np.unique(merged.reshape(1024, -1), axis=0)) < 0.75 * 1024
    assert np.vecdot(merged, unmerged).mean() > 0.93


def test_high_norm_artifact_tokens_are_replaced_by_their_nearest_neighbors():
    token_indices, token_norms = np.array([[1, 2, 3, 3, 4]]), np.array([1, 1, 1, 3, 1.0])
    assert dinov2._replace_artifact_tokens(token_indices, token_norms).tolist() == [[1, 2, 2, 4, 4]]


def test_tiling_preserves_patch_coordinates():
    image = np.full((700, 700, 3), 200, np.uint8)
    image[420:560, 280:420] = data.gravel()[:140, :140, None]
    details = extract_learned_patches(image, (50, 50), Dinov2.for_device("cpu")).details
    is_textured = details @ details[35, 25] > details @ details[10, 10]
    assert is_textured[30:40, 20:30].mean() > 0.9 and is_textured.sum() < 200
