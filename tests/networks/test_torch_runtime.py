import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_limits

from napari_cooc.errors import CoocError
from napari_cooc.networks import torch_runtime
from napari_cooc.networks.torch_runtime import configure_inference


def call_on_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def user_thread_count():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(3)
    yield 3
    torch.set_num_threads(previous_count)


def test_thread_limit_applies_only_to_the_calling_thread_and_is_restored(user_thread_count):
    with configure_inference("cpu"):
        assert torch.get_num_threads() == 1
        assert call_on_new_thread(torch.get_num_threads) == user_thread_count
    assert torch.get_num_threads() == call_on_new_thread(torch.get_num_threads) == user_thread_count


def test_thread_limit_covers_mkl_within_a_threadpoolctl_limit(user_thread_count):
    def get_library_thread_counts():
        return set(map(int, re.findall(r"get_max_threads\(\) : (\d+)", torch.__config__.parallel_info())))

    expected_counts = get_library_thread_counts()
    with threadpool_limits(1):
        with configure_inference("cpu"):
            assert get_library_thread_counts() <= {1}
        assert torch.get_num_threads() == 1
    assert get_library_thread_counts() == expected_counts


def test_concurrent_contexts_each_use_one_thread(user_thread_count):
    barrier = threading.Barrier(4, timeout=30)

    def get_thread_counts(_):
        with configure_inference("cpu"):
            barrier.wait()
            inner_count = torch.get_num_threads()
        return inner_count, torch.get_num_threads()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(get_thread_counts, range(4))) == {(1, user_thread_count)}
    assert call_on_new_thread(torch.get_num_threads) == user_thread_count


@pytest.fixture
def user_tf32():
    previous_precision = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = previous_precision


def test_tf32_is_disabled_until_the_last_context_exits(user_tf32):
    matmul = torch.backends.cuda.matmul
    with configure_inference("cuda"):
        with configure_inference("cuda"):
            assert matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"


def test_mps_context_excludes_other_threads():
    with configure_inference("mps"):
        assert not call_on_new_thread(lambda: torch_runtime._mps_lock.acquire(blocking=False))


def test_out_of_memory_error_names_the_cpu_device():
    with pytest.raises(CoocError, match="--device cpu"), configure_inference("cuda"):
        raise torch.OutOfMemoryError
