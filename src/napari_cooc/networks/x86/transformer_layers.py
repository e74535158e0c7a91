"""DINOv2's transformer layers with 8-bit matrix products, those of attention included.

Tokens are processed in panels of 64, one token to a column, so that each loop is vectorized along a row and its
operands stay in the CPU cache. `quantized_matmul.py` defines panels and blocks.
"""

from collections.abc import Sequence

import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.networks.dinov2_parameters import (
    EMBEDDING_SIZE,
    HEAD_SIZE,
    HIDDEN_SIZE,
    LAYER_NORM_EPSILON,
    LINEAR_MAPS,
)
from napari_cooc.networks.weights import Parameters
from napari_cooc.networks.x86.intrinsics import PANEL_WIDTH
from napari_cooc.networks.x86.quantized_matmul import accumulate_product, quantize_left, quantize_right, select_maximum

# Larger blocks are faster and less precise. They are np.int64 because numba specializes on each int literal.
LINEAR_BLOCK_SIZE, ATTENTION_BLOCK_SIZE = np.int64(128), np.int64(HEAD_SIZE)
LOGIT_SCALE = np.float32(HEAD_SIZE**-0.5 / np.log(2))  # from a dot product to a base-2 logit
EXP2_CORRECTION = np.float32(0.3435 * 2**23)  # the quadratic coefficient of `_approximate_exp2`, in mantissa units

type Linear = tuple[np.ndarray, np.ndarray]
"""A matrix from `quantize_left`, and its (outputs,) float32 bias."""


def quantize_layer(layer: Parameters) -> Parameters:
    """Return `layer`, a result of `extract_layer_parameters`, with its matrices quantized."""
    quantized = dict(layer)
    for name in LINEAR_MAPS:
        quantized[name] = quantize_left(_pack_panels(np.ascontiguousarray(layer[name].T)), LINEAR_BLOCK_SIZE)
    return quantized


class X86Layers:
    """Runs `layers`, each a result of `quantize_layer`, without holding the GIL."""

    def __init__(self, layers: Sequence[Parameters]) -> None:
        self._layers = layers

    def run_layers(self, tokens: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Apply the layers from index `start` to `stop - 1` to (N, 384) float32 `tokens`."""
        for layer in self._layers[start:stop]:
            linear_maps = [(layer[name], layer[f"{name}_bias"]) for name in LINEAR_MAPS]
            tokens = _run_layer(tokens, layer["norm1"], layer["norm2"], *linear_maps)
        return tokens


@jit
def _run_layer(
    tokens: np.ndarray,
    norm1: np.ndarray,
    norm2: np.ndarray,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    fc1: Linear,
    fc2: Linear,
) -> np.ndarray:
    """Apply one pre-norm transformer layer to (N, 384) float32 `tokens`."""
    panels = _pack_panels(tokens)
    queries, keys, values = np.zeros_like(panels), np.zeros_like(panels), np.zeros_like(panels)
    for index in range(len(panels)):
        normalized = quantize_right(_apply_layer_norm(panels[index], norm1), LINEAR_BLOCK_SIZE)
        _accumulate_linear(query, normalized, queries[index])
        _accumulate_linear(key, normalized, keys[index])
        _accumulate_linear(value, normalized, values[index])
    head_outputs = _compute_attention(queries, keys, values, len(tokens))
    for index in range(len(panels)):
        _accumulate_linear(output, quantize_right(head_outputs[index], LINEAR_BLOCK_SIZE), panels[index])
        hidden = np.zeros((HIDDEN_SIZE, PANEL_WIDTH), np.float32)
        _accumulate_linear(fc1, quantize_right(_apply_layer_norm(panels[index], norm2), LINEAR_BLOCK_SIZE), hidden)
        apply_gelu(hidden.ravel())
        _accumulate_linear(fc2, quantize_right(hidden, LINEAR_BLOCK_SIZE), panels[index])
    return _unpack_panels(panels)[: len(tokens)]


@jit
def _compute_attention(queries: np.ndarray, keys: np.ndarray, values: np.ndarray, token_count: int) -> np.ndarray:
    """Return multi-head attention. All arrays are (P, 384, 64) float32, with padding after `token_count` columns."""
    outputs, weights = np.zeros_like(queries), np.empty((len(keys) * PANEL_WIDTH, PANEL_WIDTH), np.float32)
    for head_start in range(0, EMBEDDING_SIZE, HEAD_SIZE):
        head = slice(head_start, head_start + HEAD_SIZE)
        head_keys = quantize_left(_center_keys(keys[:, head].copy(), token_count), ATTENTION_BLOCK_SIZE)
        value_panel = _unpack_panels(values[:, head].copy()).reshape(1, -1, HEAD_SIZE)
        head_values = quantize_left(value_panel, ATTENTION_BLOCK_SIZE)
        for index in range(len(queries)):
            weights[:] = 0
            accumulate_product(head_keys, quantize_right(queries[index][head], ATTENTION_BLOCK_SIZE), weights)
            denominators = _exponentiate_logits(weights[:token_count])
            weights[token_count:] = 0
            accumulate_product(head_values, quantize_right(weights, ATTENTION_BLOCK_SIZE), outputs[index][head])
            for row in outputs[index][head]:
                for x in range(len(row)):
                    row[x] /= denominators[x]
    return outputs


@jit
def _center_keys(keys: np.ndarray, token_count: int) -> np.ndarray:
    """Subtract the mean key from (P, 64, 64) `keys` in place. It cancels in the softmax, and costs 8-bit range."""
    for row in range(keys.shape[1]):
        row_sum = np.float32(0)
        for index in range(len(keys)):
            row_sum += keys[index, row, : token_count - index * PANEL_WIDTH].sum()
        for index in range(len(keys)):
            for x in range(keys.shape[2]):
                keys[index, row, x] -= row_sum / token_count
    return keys


@jit
def _exponentiate_logits(logits: np.ndarray) -> np.ndarray:
    """Replace each column of (N, 64) unscaled `logits` by its softmax numerators, and return the (64,) denominators.

    Each column has a mean of 0, so its maximum is not negative.
    """
    maxima, denominators = np.zeros(PANEL_WIDTH, np.float32), np.zeros(PANEL_WIDTH, np.float32)
    for y in range(len(logits)):
        for x in range(logits.shape[1]):
            maxima[x] = select_maximum(maxima[x], logits[y, x])
    for y in range(len(logits)):
        for x in range(logits.shape[1]):
            logits[y, x] = _approximate_exp2((logits[y, x] - maxima[x]) * LOGIT_SCALE)
            denominators[x] += logits[y, x]
    return denominators


@jit
def apply_gelu(values: np.ndarray) -> None:
    """Apply Hendrycks and Gimpel's tanh approximation, written as a logistic function, to 1-D `values` in place."""
    for index in range(len(values)):
        x = values[index]
        exponent = x * (np.float32(-2.3022) - np.float32(0.10294) * x * x)
        values[index] = x / (np.float32(1) + _approximate_exp2(min(exponent, np.float32(40))))


@jit
def _approximate_exp2(exponent: np.float32) -> np.float32:
    """Return 2 ** max(exponent, -40) within 0.4%, by writing a float's bits with a quadratic mantissa correction."""
    biased = max(exponent + np.float32(127), np.float32(127 - 40))
    fraction = biased - np.floor(biased)
    bits = biased * np.float32(2**23) + fraction * (fraction * EXP2_CORRECTION - EXP2_CORRECTION)
    return np.int32(bits).view(np.float32)


@jit
def _accumulate_linear(linear: Linear, inputs: np.ndarray, out: np.ndarray) -> None:
    """Add `linear` of `inputs`, a result of `quantize_right`, to (outputs, 64) float32 `out`."""
    matrix, bias = linear
    accumulate_product(matrix, inputs, out)
    for y in range(len(out)):
        for x in range(out.shape[1]):
            out[y, x] += bias[y]


@jit
def _apply_layer_norm(panel: np.ndarray, norm: np.ndarray) -> np.ndarray:
    """Return (384, 64) `panel` with each column normalized. `norm` is (2, 384): gain and bias."""
    means, scales = np.zeros(PANEL_WIDTH, np.float32), np.zeros(PANEL_WIDTH, np.float32)
    normalized = np.empty_like(panel)
    for y in range(EMBEDDING_SIZE):
        for x in range(panel.shape[1]):
            means[x] += panel[y, x] / np.float32(EMBEDDING_SIZE)
            scales[x] += panel[y, x] ** 2 / np.float32(EMBEDDING_SIZE)
    for x in range(PANEL_WIDTH):  # from the mean square to the inverse standard deviation
        scales[x] = 1 / np.sqrt(scales[x] - means[x] ** 2 + LAYER_NORM_EPSILON)
    for y in range(EMBEDDING_SIZE):
        gain, bias = norm[0, y], norm[1, y]
        for x in range(panel.shape[1]):
            normalized[y, x] = (panel[y, x] - means[x]) * scales[x] * gain + bias
    return normalized


@jit
def _pack_panels(vectors: np.ndarray) -> np.ndarray:
    """Return (N, K) `vectors` as the columns of (ceil(N / 64), K, 64) float32 panels, padded with zeros."""
    panels = np.zeros((-(-len(vectors) // PANEL_WIDTH), vectors.shape[1], PANEL_WIDTH), np.float32)
    for index in range(len(vectors)):
        for y in range(vectors.shape[1]):
            panels[index // PANEL_WIDTH, y, index % PANEL_WIDTH] = vectors[index, y]
    return panels


@jit
def _unpack_panels(panels: np.ndarray) -> np.ndarray:
    """Return the columns of (P, K, 64) `panels` as (P * 64, K) float32 vectors."""
    vectors = np.empty((len(panels) * PANEL_WIDTH, panels.shape[1]), np.float32)
    for index in range(len(vectors)):
        for y in range(vectors.shape[1]):
            vectors[index, y] = panels[index // PANEL_WIDTH, y, index % PANEL_WIDTH]
    return vectors
