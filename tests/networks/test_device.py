import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from napari_cooc.errors import CoocError
from napari_cooc.networks import device


@pytest.fixture(autouse=True)
def clear_startup_cache():
    device._find_startup_error.cache_clear()
    yield
    device._find_startup_error.cache_clear()


@pytest.fixture
def failing_accelerator(monkeypatch):
    monkeypatch.setattr("torch.ones", Mock(side_effect=RuntimeError("no kernel image\nSecond line.")))


@pytest.mark.parametrize("function", [device.check_device, device.select_backend])
def test_unknown_device_is_rejected(function):
    with pytest.raises(CoocError, match="device is 'gpu': use one of auto, cpu, cuda, mps"):
        function("gpu")


def test_check_device_imports_no_numerical_library():
    program = (
        "import sys; from napari_cooc.networks.device import check_device; check_device('cuda'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "numba", "torch"} & set(modules)


def test_cpu_without_avx2_selects_torch():
    program = "from napari_cooc.networks.device import select_backend; print(select_backend('cpu'))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "cpu\n"


def test_x86_backend_is_rejected_on_a_worker_without_avx2(monkeypatch):
    monkeypatch.setattr(device, "get_cpu_features", frozenset)
    with pytest.raises(CoocError, match="AVX2"):
        device.check_backend("x86")


@pytest.mark.parametrize("accelerator", device.ACCELERATORS)
def test_requested_accelerator_that_does_not_start_is_an_error(accelerator, failing_accelerator):
    with pytest.raises(CoocError, match=rf"{accelerator} device does not start \(no kernel image\): use --device cpu"):
        device.select_backend(accelerator)


@pytest.mark.parametrize("accelerator", device.ACCELERATORS)
def test_auto_selects_the_cpu_if_the_accelerator_does_not_start(accelerator, failing_accelerator, monkeypatch):
    monkeypatch.setattr(device, "_detect_accelerator", lambda: accelerator)
    assert device.select_backend("auto") == device.select_backend("cpu")


@pytest.mark.parametrize("accelerator", device.ACCELERATORS)
def test_auto_selects_an_accelerator_that_starts(accelerator, monkeypatch):
    monkeypatch.setattr(device, "_detect_accelerator", lambda: accelerator)
    monkeypatch.setattr(device, "_find_startup_error", lambda _: None)
    assert device.select_backend("auto") == accelerator
    assert device.select_torch_device("cpu") == "cpu"


@pytest.mark.parametrize("status_code, expected", [(0, True), (100, False)], ids=["success", "no device"])
def test_nvidia_driver_must_initialize(status_code, expected, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda _: Mock(cuInit=lambda flags: status_code))
    assert device._has_nvidia_device() is expected
