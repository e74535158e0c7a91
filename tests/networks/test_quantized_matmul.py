import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

from napari_cooc.networks.device import has_avx2
from napari_cooc.networks.x86.quantized_matmul import accumulate_product, quantize_left, quantize_right

if not has_avx2():
    pytest.skip("needs AVX2", allow_module_level=True)

RNG = np.random.default_rng(0)
PANELS = {
    "normal": RNG.normal(size=(384, 64)),
    "constant": np.ones((384, 64)),
    "random signs": RNG.choice([-1, 1], (384, 64)),
    "low accumulator only": np.tile([[1], [1], [0], [0]], (96, 64)),
    "single pair": np.eye(192, 64).repeat(2, axis=0),
    "heavy tails": RNG.standard_cauchy((384, 64)),
    "wide range of column norms": RNG.normal(size=(384, 64)) * np.logspace(-6, 6, 64),
}


def compute_product(left, right, block_size):
    out = np.zeros((64, 64), np.float32)
    quantized_left = quantize_left(left.astype(np.float32)[None], block_size)
    accumulate_product(quantized_left, quantize_right(right.astype(np.float32), block_size), out)
    return out


@pytest.mark.parametrize("block_size", [64, 128])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("panel_name", PANELS)
def test_accumulators_do_not_overflow_for_parallel_vectors(panel_name, sign, block_size):
    panel = PANELS[panel_name]
    norms = np.linalg.norm(panel, axis=0)
    errors = abs(compute_product(panel, sign * panel, block_size) - sign * panel.T @ panel)
    assert (errors < 0.04 * np.outer(norms, norms)).all()


def test_product_with_zeros_is_zero():
    assert not compute_product(PANELS["normal"], np.zeros((384, 64)), 128).any()


COMPILE_PROGRAM = """
import sys

import numba
import numpy as np
from napari_cooc.networks.x86.quantized_matmul import accumulate_product

left, right = np.load("operands.npz").values()
out = np.zeros((64, 64), np.float32)
compiled = numba.njit(tuple(map(numba.typeof, (left, right, out))))(accumulate_product.py_func)
print(compiled.inspect_asm(compiled.signatures[0]))
if "run" in sys.argv:
    compiled(left, right, out)
    np.save("out", out)
"""


@pytest.mark.parametrize(
    "features, instruction, register",
    [
        ("+avx2,+fma", "vpmaddubsw", "ymm"),
        ("+avx2,+fma,+avxvnni", "vpdpbusd", "ymm"),
        ("+avx2,+fma,+avx512f,+avx512bw", "vpmaddubsw", "zmm"),
        ("+avx2,+fma,+avx512f,+avx512bw,+avx512vnni", "vpdpbusd", "zmm"),
    ],
)
def test_each_feature_set_uses_its_instruction_and_gives_the_same_product(features, instruction, register, tmp_path):
    panel = PANELS["heavy tails"].astype(np.float32)
    np.savez(tmp_path / "operands", quantize_left(panel[None], 128), quantize_right(-panel, 128))
    is_supported = set(features.split(",")) <= set(get_host_cpu_features().split(","))
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", COMPILE_PROGRAM, "run" if is_supported else "compile"]
    assembly = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert any(instruction in line and register in line for line in assembly.splitlines())
    if is_supported:
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), compute_product(panel, -panel, 128))
