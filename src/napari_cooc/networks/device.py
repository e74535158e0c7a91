"""Selection of the device and backend that networks run on. Importing this module imports neither torch nor numba.

A *device* is the user's request, one of `DEVICES`. A *backend* is the implementation that serves it: "x86" for the
8-bit kernels, or the name of a torch device ("cpu", "cuda" or "mps") for float32 torch.
"""

import ctypes
import platform
import sys
from functools import cache

from napari_cooc.errors import CoocError

DEVICES = ("auto", "cpu", "cuda", "mps")
BACKENDS = ("x86", "cpu", "cuda", "mps")
ACCELERATORS = ("cuda", "mps")


def check_device(device: str) -> None:
    """Raise `CoocError` unless `device` is one of `DEVICES`. It does not probe the hardware."""
    if device not in DEVICES:
        raise CoocError(f"device is {device!r}: use one of {', '.join(DEVICES)}.")


def select_backend(device: str) -> str:
    """Return the backend for `device`: the result of `select_torch_device`, except "x86" for a CPU with AVX2."""
    torch_device = select_torch_device(device)
    return "x86" if torch_device == "cpu" and has_avx2() else torch_device


def select_torch_device(device: str) -> str:
    """Return "cpu", "cuda" or "mps". It imports torch only to start an accelerator that is requested or detected.

    "auto" selects an accelerator only if it starts. A requested accelerator that does not start raises `CoocError`.
    """
    check_device(device)
    if device != "auto":
        check_backend(device)
        return device
    accelerator = _detect_accelerator()
    return accelerator if accelerator and _find_startup_error(accelerator) is None else "cpu"


def check_backend(backend: str) -> None:
    """Raise `CoocError` unless `backend` can run in this process, which may be a worker on other hardware."""
    if backend not in BACKENDS:
        raise CoocError(f"backend is {backend!r}: use one of {', '.join(BACKENDS)}.")
    if backend == "x86" and not has_avx2():
        raise CoocError("The x86 backend needs AVX2, which this CPU lacks: use workers with the client's CPU type.")
    if backend in ACCELERATORS and (startup_error := _find_startup_error(backend)):
        raise CoocError(f"The {backend} device does not start ({startup_error}): use --device cpu.")


def has_avx2() -> bool:
    """Return whether numba compiles for a CPU with AVX2."""
    return "+avx2" in get_cpu_features()


@cache
def get_cpu_features() -> frozenset[str]:
    """Return the LLVM features that numba compiles for, such as "+avx2". NUMBA_CPU_FEATURES overrides the host's."""
    import numba
    from numba.core.codegen import get_host_cpu_features

    configured_features = getattr(numba.config, "CPU_FEATURES", None)
    return frozenset((get_host_cpu_features() if configured_features is None else configured_features).split(","))


def _detect_accelerator() -> str | None:
    """Return the accelerator that the hardware offers, if any, without importing torch, which takes seconds."""
    if sys.platform == "darwin":
        return "mps" if platform.machine() == "arm64" else None
    return "cuda" if _has_nvidia_device() else None


def _has_nvidia_device() -> bool:
    """Return whether the NVIDIA driver loads and initializes, which it does not without a visible GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


@cache
def _find_startup_error(accelerator: str) -> str | None:
    """Run a matrix product on `accelerator`. Return the first line of the error, or None if it succeeds.

    torch's `is_available` is not sufficient: it also accepts a GPU that the build has no kernels for.
    """
    try:
        import torch

        matrix = torch.ones((2, 2), dtype=torch.float32, device=accelerator)
        (matrix @ matrix).cpu()
    except Exception as error:  # the type depends on the torch build and on the driver
        return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
    return None
