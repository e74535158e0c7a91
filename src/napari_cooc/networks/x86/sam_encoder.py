"""SAM's image encoder with 8-bit linear maps in its layers. Attention and the other operations remain in float32 torch.

`quantized_matmul.py` defines panels and blocks.
"""

from itertools import product

import numpy as np
import torch

from napari_cooc.core.jit import jit
from napari_cooc.networks.sam_encoder import ImageEncoder
from napari_cooc.networks.sam_parameters import ENCODER_LAYER_COUNT, extract_encoder_parameters
from napari_cooc.networks.weights import Parameters
from napari_cooc.networks.x86.intrinsics import PANEL_WIDTH
from napari_cooc.networks.x86.quantized_matmul import accumulate_product, quantize_left, quantize_right
from napari_cooc.networks.x86.transformer_layers import LINEAR_BLOCK_SIZE, Linear, apply_gelu

QUANTIZED_MAPS = ("attn.qkv", "attn.proj", "mlp.lin1", "mlp.lin2")


def extract_quantized_parameters(published: Parameters) -> Parameters:
    """Return `extract_encoder_parameters` of `published`, with the matrices of `QUANTIZED_MAPS` quantized."""
    parameters = extract_encoder_parameters(published)
    for index, map_name in product(range(ENCODER_LAYER_COUNT), QUANTIZED_MAPS):
        name = f"layers.{index}.{map_name}.weight"
        panels = parameters[name].reshape(-1, PANEL_WIDTH, parameters[name].shape[1]).swapaxes(1, 2)
        parameters[name] = quantize_left(np.ascontiguousarray(panels), LINEAR_BLOCK_SIZE)
    return parameters


class X86ImageEncoder(ImageEncoder):
    """Holds `parameters`, a result of `extract_quantized_parameters`."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters, "cpu")

    def _apply_linear(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        outputs = _run_linear(tokens.flatten(0, 1).numpy(), self._get_linear(name))
        return torch.from_numpy(outputs).unflatten(0, tokens.shape[:2])

    def _apply_mlp(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        linear_maps = self._get_linear(f"{name}.lin1"), self._get_linear(f"{name}.lin2")
        return torch.from_numpy(_run_mlp(tokens.flatten(0, 1).numpy(), *linear_maps)).view_as(tokens)

    def _get_linear(self, name: str) -> Linear:
        return self._parameters[f"{name}.weight"].numpy(), self._parameters[f"{name}.bias"].numpy()


@jit
def _run_linear(tokens: np.ndarray, linear: Linear) -> np.ndarray:
    """Apply `linear` to (N, inputs) float32 `tokens`."""
    outputs = np.empty((len(tokens), len(linear[1])), np.float32)
    for start in range(0, len(tokens), PANEL_WIDTH):
        batch = slice(start, start + PANEL_WIDTH)
        _unpack_panel(_multiply_panel(linear, _pack_panel(tokens[batch])), outputs[batch])
    return outputs


@jit
def _run_mlp(tokens: np.ndarray, first: Linear, second: Linear) -> np.ndarray:
    """Apply `first`, GELU and `second` to (N, 768) float32 `tokens`. The hidden values stay in the CPU cache."""
    outputs = np.empty_like(tokens)
    for start in range(0, len(tokens), PANEL_WIDTH):
        batch = slice(start, start + PANEL_WIDTH)
        hidden = _multiply_panel(first, _pack_panel(tokens[batch]))
        apply_gelu(hidden.ravel())
        _unpack_panel(_multiply_panel(second, hidden), outputs[batch])
    return outputs


@jit
def _multiply_panel(linear: Linear, panel: np.ndarray) -> np.ndarray:
    """Apply `linear` to each column of (inputs, 64) float32 `panel`."""
    matrix, bias = linear
    outputs = np.empty((len(bias), PANEL_WIDTH), np.float32)
    for y in range(len(outputs)):
        outputs[y] = bias[y]
    accumulate_product(matrix, quantize_right(panel, LINEAR_BLOCK_SIZE), outputs)
    return outputs


@jit
def _pack_panel(vectors: np.ndarray) -> np.ndarray:
    """Return up to 64 (N, K) `vectors` as the columns of a (K, 64) panel, padded with zeros. K is a multiple of 64."""
    panel = np.zeros((vectors.shape[1], PANEL_WIDTH), np.float32)
    for top in range(0, len(panel), PANEL_WIDTH):  # a square fits in the L1 cache
        square = panel[top : top + PANEL_WIDTH]
        for x in range(len(vectors)):
            segment = vectors[x, top:]
            for y in range(PANEL_WIDTH):
                square[y, x] = segment[y]
    return panel


@jit
def _unpack_panel(panel: np.ndarray, vectors: np.ndarray) -> None:
    """Copy the first N columns of (K, 64) `panel` to (N, K) `vectors`. K is a multiple of 64."""
    for top in range(0, len(panel), PANEL_WIDTH):
        square = panel[top : top + PANEL_WIDTH]
        for x in range(len(vectors)):
            segment = vectors[x, top:]
            for y in range(PANEL_WIDTH):
                segment[y] = square[y, x]
