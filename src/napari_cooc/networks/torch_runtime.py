"""Temporary torch settings for reproducible inference. torch is shared with the user's code and other plugins."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from napari_cooc.errors import CoocError

_mps_lock = threading.RLock()
_thread_count_lock = threading.RLock()


@contextmanager
def configure_inference(torch_device: str) -> Iterator[None]:
    """Within the context, torch computes in IEEE float32 without autograd. Threads may enter it concurrently.

    On "cpu" the calling thread uses one core. On "mps", which is not thread-safe, one thread enters at a time. If the
    device runs out of memory, `CoocError` is raised.
    """
    with ExitStack() as stack:
        if torch_device == "cpu":
            stack.enter_context(_limit_to_one_thread())
        if torch_device == "mps":
            stack.enter_context(_mps_lock)
        stack.enter_context(_precision_override)
        stack.enter_context(torch.inference_mode())
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise CoocError(
                f"The {torch_device} device is out of memory: lower --workers, or use --device cpu."
            ) from error


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    with _thread_count_lock:
        openmp_count = torch.get_num_threads()
        default_count = _set_local_thread_count(1)
    try:
        yield
    finally:
        if openmp_count == 1 < default_count:
            # The caller's threadpoolctl limit covers only OpenMP, so lifting it would not restore torch's MKL count.
            _set_local_thread_count(default_count)
            threadpool_limits(1, "openmp")
        else:
            _set_local_thread_count(openmp_count)


def _set_local_thread_count(thread_count: int) -> int:
    """Set torch's OpenMP and MKL thread counts for the calling thread only, and return the default for new threads.

    `torch.set_num_threads` also sets that default, so a new thread reads and restores it.
    """
    with _thread_count_lock, ThreadPoolExecutor(1) as new_thread:
        default_count = new_thread.submit(torch.get_num_threads).result()
        torch.set_num_threads(thread_count)
        new_thread.submit(torch.set_num_threads, default_count).result()
    return default_count


class _PrecisionOverride:
    """A reference-counted context that disables TF32 and bfloat16 in float32 operators. The settings are global."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._previous_precisions: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self._lock:
            if self._reference_count == 0:
                operators = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
                self._previous_precisions = [
                    (operator, operator.fp32_precision)
                    for operator in operators
                    if operator.fp32_precision not in ("ieee", "none")
                ]
                for operator, _ in self._previous_precisions:
                    operator.fp32_precision = "ieee"
            self._reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                for operator, precision in self._previous_precisions:
                    operator.fp32_precision = precision


_precision_override = _PrecisionOverride()
