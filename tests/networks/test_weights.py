import errno
import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.numpy import save

import napari_cooc as cooc
from napari_cooc.errors import NoWeights
from napari_cooc.networks.weights import WeightsSpec, load_weights

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def write_weights(directory, name, matrix=MATRIX):
    """Write `directory`/model.safetensors, and return its spec."""
    content = save({"matrix": matrix})
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "model.safetensors").write_bytes(content)
    return WeightsSpec(f"example/{name}", "0" * 40, hashlib.sha256(content).hexdigest(), 1)


def transpose_matrix(parameters):
    return {"matrix": parameters["matrix"].T}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_COOC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def weights_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_COOC_WEIGHTS", str(tmp_path / "weights"))
    return tmp_path / "weights"


@pytest.fixture
def spec(weights_directory):
    return write_weights(weights_directory, "first")


def test_published_file_is_needed_only_once(spec, weights_directory):
    converted = load_weights(spec, "transposed", transpose_matrix)
    (weights_directory / "model.safetensors").unlink()
    np.testing.assert_equal(converted, {"matrix": MATRIX.T})
    np.testing.assert_equal(load_weights(spec, "transposed", transpose_matrix), converted)


def test_formats_are_cached_separately(spec):
    load_weights(spec, "transposed", transpose_matrix)
    np.testing.assert_equal(load_weights(spec), {"matrix": MATRIX})


def test_subdirectory_holds_the_weights_of_a_second_network(spec, weights_directory):
    second_spec = write_weights(weights_directory / "second", "second", -MATRIX)
    np.testing.assert_equal(load_weights(second_spec), {"matrix": -MATRIX})
    np.testing.assert_equal(load_weights(spec), {"matrix": MATRIX})


def test_concurrent_calls_convert_once(spec):
    convert = Mock(side_effect=transpose_matrix)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: load_weights(spec, "transposed", convert), range(4)))
    convert.assert_called_once()


@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "truncated"])
def test_invalid_cache_file_is_regenerated(spec, cache_directory, is_deleted):
    load_weights(spec)
    (cache_path,) = cache_directory.glob("*.safetensors")
    content = cache_path.read_bytes()
    if is_deleted:
        cache_path.unlink()
    else:
        cache_path.write_bytes(content[:-4])
    np.testing.assert_equal(load_weights(spec), {"matrix": MATRIX})
    assert cache_path.read_bytes() == content


def test_weights_load_without_a_writable_cache_directory(spec, cache_directory):
    cache_directory.touch()  # unlike permissions, a file at this path also blocks root
    np.testing.assert_equal(load_weights(spec), {"matrix": MATRIX})


def test_failed_cache_write_leaves_no_partial_file(spec, cache_directory, monkeypatch):
    monkeypatch.setattr(Path, "replace", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    np.testing.assert_equal(load_weights(spec), {"matrix": MATRIX})
    assert {path.suffix for path in cache_directory.iterdir()} <= {".lock"}


def test_checksum_mismatch_is_rejected(spec, weights_directory):
    (weights_directory / "model.safetensors").write_text("other content")
    with pytest.raises(cooc.CoocError, match=r"damaged.*first"):
        load_weights(spec)


def test_missing_file_error_names_the_variable(spec, weights_directory):
    (weights_directory / "model.safetensors").unlink()
    with pytest.raises(NoWeights, match="NAPARI_COOC_WEIGHTS"):
        load_weights(spec)


def test_read_only_hub_cache_error_names_hf_home(spec, monkeypatch):
    monkeypatch.delenv("NAPARI_COOC_WEIGHTS")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=OSError(errno.EROFS, "Read-only")))
    with pytest.raises(NoWeights, match="HF_HOME"):
        load_weights(spec)


def test_offline_error_names_the_classic_preset_and_the_demo_falls_back_to_it(tmp_path, monkeypatch, horse_directory):
    monkeypatch.delenv("NAPARI_COOC_WEIGHTS", raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def run_command(*arguments):
        program = (
            "from napari_cooc.cli import commands, main; "
            "commands._has_display = lambda: False; raise SystemExit(main())"
        )
        return subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)

    failure = run_command("cosegment", horse_directory, "--out", "out")
    assert failure.returncode == 1 and "--preset classic" in failure.stderr and "Traceback" not in failure.stderr
    demo = run_command("demo")
    assert demo.returncode == 0 and "goes on with the classic preset" in demo.stdout
    assert cooc.load(tmp_path / "cooc-demo/horses").model.settings.parts.features == "handmade"
