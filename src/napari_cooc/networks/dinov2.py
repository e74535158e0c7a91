"""Patch tokens from DINOv2 ViT-S/14 (Oquab et al., 2023).

The transformer layers run on a backend, which is imported on first use. Patch embedding, token merging and the
outputs are computed in numpy, so that all backends share them.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Protocol, Self

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.special import softmax

from napari_cooc.core.vectors import normalize_l2
from napari_cooc.errors import CoocError
from napari_cooc.networks.device import check_backend, select_backend
from napari_cooc.networks.dinov2_parameters import (
    HEAD_COUNT,
    HEAD_SIZE,
    LAYER_COUNT,
    LAYER_NORM_EPSILON,
    PATCH_SIZE,
    extract_host_parameters,
    extract_layer_parameters,
    select_by_prefix,
)
from napari_cooc.networks.token_merging import merge_similar_tokens
from napari_cooc.networks.weights import Parameters, WeightsSpec, load_weights

__all__ = ["PATCH_SIZE", "WEIGHTS", "Dinov2", "PatchTokens"]

WEIGHTS = WeightsSpec(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    checksum="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    size_megabytes=88,
)
CACHE_FORMAT_VERSION = 5  # increment it when the converted parameters change

# The `max_cost` and `max_patch_count` of token merging, by the index of the layer that it precedes.
MERGE_SCHEDULE = {0: (0.1, 2), 3: (0.15, 4), 6: (0.2, 8)}
MIDDLE_LAYER = LAYER_COUNT // 2
LAST_LAYER = LAYER_COUNT - 1
# A token is a high-norm artifact if its norm at the input of this layer exceeds this multiple of the median.
ARTIFACT_LAYER = 9
ARTIFACT_NORM_RATIO = 1.8
# numpy reads or merges the tokens before these layers. Between them, the tokens stay on the device.
_HOST_BOUNDARIES = sorted({0, *MERGE_SCHEDULE, MIDDLE_LAYER, ARTIFACT_LAYER, LAST_LAYER, LAYER_COUNT})


@dataclass(frozen=True)
class PatchTokens:
    """The network's outputs on the (rows, columns) grid of an image's patches."""

    last: np.ndarray
    """(rows, columns, 384) float32 unit vectors: the output of the last layer."""
    middle: np.ndarray
    """(rows, columns, 384) float32 unit vectors: the normalized input of `MIDDLE_LAYER`."""
    class_attention: np.ndarray
    """(rows, columns) float32: the class token's attention in the last layer, averaged over the heads."""


@dataclass(frozen=True)
class Dinov2:
    """A picklable reference to the network, whose fields determine its outputs.

    Each process loads the network once for each backend, on the first call of `extract_tokens`.
    """

    backend: str
    """One of `device.BACKENDS`."""
    weights_checksum: str

    @classmethod
    def for_device(cls, device: str = "auto") -> Self:
        """Select the backend for `device`, one of `device.DEVICES`. This does not load the weights."""
        return cls(select_backend(device), WEIGHTS.checksum)

    def extract_tokens(self, image: np.ndarray, merge_tokens: bool = True) -> PatchTokens:
        """Run the network on `image`: (rows * 14, columns * 14, 3) RGB with values from 0 to 255.

        With `merge_tokens`, similar adjacent tokens are merged and high-norm artifact tokens are replaced. Without
        it, this is the published network. Threads may call it concurrently. Each call uses one core, provided that
        the caller limits numpy's BLAS to one thread, as the engine does.
        """
        if image.shape[2:] != (3,) or not image.size or any(size % PATCH_SIZE for size in image.shape[:2]):
            raise CoocError(f"image has shape {image.shape}: resize it to (rows * 14, columns * 14, 3).")
        if self.weights_checksum != WEIGHTS.checksum:
            raise CoocError(
                f"weights_checksum {self.weights_checksum} is not that of {WEIGHTS.repository} in this version: "
                "install the same version of napari-cooc on the client and the workers."
            )
        with _loading_lock:
            network = _load_network(self.backend)
        return network.extract_tokens(image, merge_tokens)


class _TransformerLayers(Protocol):
    def run_layers(self, tokens: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Apply the layers from index `start` to `stop - 1` to (N, 384) float32 `tokens`."""


@dataclass(frozen=True)
class _Network:
    """The loaded network. `parameters` is a result of `extract_host_parameters`."""

    parameters: Parameters
    layers: _TransformerLayers

    def extract_tokens(self, image: np.ndarray, merge_tokens: bool) -> PatchTokens:
        tokens, token_indices = self._embed_patches(image)
        for layer_index, next_boundary in pairwise(_HOST_BOUNDARIES):
            merges_here = merge_tokens and layer_index in MERGE_SCHEDULE
            if merges_here or layer_index == MIDDLE_LAYER:
                embeddings = normalize_l2(self._apply_layer_norm(tokens, layer_index))
            if layer_index == MIDDLE_LAYER:
                middle = embeddings[token_indices]
            if merges_here:
                limits = MERGE_SCHEDULE[layer_index]
                tokens, token_indices = merge_similar_tokens(tokens, embeddings, token_indices, *limits)
            if layer_index == ARTIFACT_LAYER:
                token_norms = np.linalg.norm(tokens, axis=1)
            if layer_index == LAST_LAYER:
                class_attention = self._compute_class_attention(tokens)
            tokens = self.layers.run_layers(tokens, layer_index, next_boundary)
        if merge_tokens:
            token_indices = _replace_artifact_tokens(token_indices, token_norms)
        last = normalize_l2(self._apply_layer_norm(tokens, LAYER_COUNT))
        return PatchTokens(last[token_indices], middle, class_attention[token_indices])

    def _embed_patches(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (1 + rows * columns, 384) tokens, the class token first, and each patch's (rows, columns) index."""
        row_count, column_count = image.shape[0] // PATCH_SIZE, image.shape[1] // PATCH_SIZE
        patches = image.reshape(row_count, PATCH_SIZE, column_count, 3 * PATCH_SIZE).swapaxes(1, 2)
        projected = patches.reshape(row_count * column_count, -1).astype(np.float32) @ self.parameters["projection"]
        positions = _interpolate_positions(self.parameters["positions"], row_count, column_count)
        tokens = np.vstack([self.parameters["class_token"], projected + positions])
        return tokens, np.arange(1, len(tokens)).reshape(row_count, column_count)

    def _apply_layer_norm(self, tokens: np.ndarray, layer_index: int) -> np.ndarray:
        """Apply the first norm of layer `layer_index` to (N, 384) `tokens`, or the final norm for `LAYER_COUNT`."""
        gain, bias = self.parameters["norms"][layer_index]
        centered = tokens - tokens.mean(axis=1, keepdims=True)
        variances = np.vecdot(centered, centered) / len(gain)
        return centered / np.sqrt(variances + LAYER_NORM_EPSILON)[:, None] * gain + bias

    def _compute_class_attention(self, tokens: np.ndarray) -> np.ndarray:
        """Return the class token's (N,) mean attention over the heads, from the last layer's (N, 384) input."""
        normalized = self._apply_layer_norm(tokens, LAST_LAYER)
        query = normalized[0] @ self.parameters["query"] + self.parameters["query_bias"]
        # The key's bias adds a constant to each head's logits, which the softmax cancels.
        logit_weights = (self.parameters["key"] * query).reshape(-1, HEAD_COUNT, HEAD_SIZE).sum(axis=2)
        return softmax(normalized @ logit_weights * HEAD_SIZE**-0.5, axis=0).mean(axis=1)


def _replace_artifact_tokens(token_indices: np.ndarray, token_norms: np.ndarray) -> np.ndarray:
    """Return (rows, columns) `token_indices` with each high-norm artifact token replaced by the nearest other token.

    These tokens hold global rather than local information (Darcet et al., 2024), and would cause holes or spurious
    components in a mask. `token_norms` is (N,).
    """
    patch_norms = token_norms[token_indices]
    is_artifact = patch_norms > ARTIFACT_NORM_RATIO * np.median(patch_norms)
    nearest_coordinates = distance_transform_edt(is_artifact, return_distances=False, return_indices=True)
    return token_indices[tuple(nearest_coordinates)]


def _interpolate_positions(positions: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Resize (S, S, D) position embeddings bicubically, and flatten them to (row_count * column_count, D)."""
    size = len(positions)
    resized_rows = (_make_bicubic_matrix(size, row_count) @ positions.reshape(size, -1)).reshape(row_count, size, -1)
    return (_make_bicubic_matrix(size, column_count) @ resized_rows).reshape(row_count * column_count, -1)


def _make_bicubic_matrix(input_size: int, output_size: int) -> np.ndarray:
    """Return the (output_size, input_size) float32 matrix of bicubic interpolation along one axis."""
    return cv2.resize(np.eye(input_size, dtype=np.float32), (input_size, output_size), interpolation=cv2.INTER_CUBIC)


_loading_lock = threading.Lock()


@cache
def _load_network(backend: str) -> _Network:
    """Import `backend` and load its weights. The caller holds `_loading_lock`."""
    check_backend(backend)
    if backend == "x86":
        from napari_cooc.networks.x86.transformer_layers import X86Layers, quantize_layer

        host_parameters, layers = _load_parameters("x86", quantize_layer)
        return _Network(host_parameters, X86Layers(layers))

    from napari_cooc.networks.dinov2_torch import TorchLayers

    host_parameters, layers = _load_parameters("float32", dict)
    return _Network(host_parameters, TorchLayers(layers, backend))


def _load_parameters(
    format_name: str, convert_layer: Callable[[Parameters], Parameters]
) -> tuple[Parameters, list[Parameters]]:
    """Return the host parameters, and `convert_layer` of each layer's parameters."""
    convert = partial(_convert_parameters, convert_layer=convert_layer)
    parameters = load_weights(WEIGHTS, f"{format_name}-v{CACHE_FORMAT_VERSION}", convert)
    layers = [select_by_prefix(parameters, f"layer{index}.") for index in range(LAYER_COUNT)]
    return select_by_prefix(parameters, "host."), layers


def _convert_parameters(published: Parameters, convert_layer: Callable[[Parameters], Parameters]) -> Parameters:
    groups = {"host": extract_host_parameters(published)}
    for index in range(LAYER_COUNT):
        groups[f"layer{index}"] = convert_layer(extract_layer_parameters(published, index))
    return {f"{prefix}.{name}": array for prefix, group in groups.items() for name, array in group.items()}
