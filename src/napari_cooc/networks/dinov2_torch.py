"""DINOv2's transformer layers in float32 torch, for accelerators and for CPUs without AVX2."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from napari_cooc.networks.dinov2_parameters import EMBEDDING_SIZE, HEAD_COUNT, HEAD_SIZE, LAYER_NORM_EPSILON
from napari_cooc.networks.torch_runtime import configure_inference
from napari_cooc.networks.weights import Parameters

type TensorParameters = dict[str, torch.Tensor]


class TorchLayers:
    """Holds `layers`, each a result of `extract_layer_parameters`, on `torch_device`."""

    def __init__(self, layers: Sequence[Parameters], torch_device: str) -> None:
        self._torch_device = torch_device
        with configure_inference(torch_device):
            self._layers = [{name: self._copy_to_device(array) for name, array in layer.items()} for layer in layers]

    def run_layers(self, tokens: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Apply the layers from index `start` to `stop - 1` to (N, 384) float32 `tokens`."""
        with configure_inference(self._torch_device):
            tensor = self._copy_to_device(tokens)
            for layer in self._layers[start:stop]:
                tensor = _run_layer(tensor, layer)
            return tensor.cpu().numpy()

    def _copy_to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self._torch_device)


def _run_layer(tokens: torch.Tensor, layer: TensorParameters) -> torch.Tensor:
    """Apply one pre-norm transformer layer to (N, 384) `tokens`."""

    def apply_norm(name: str, inputs: torch.Tensor) -> torch.Tensor:
        gain, bias = layer[name]
        return functional.layer_norm(inputs, (EMBEDDING_SIZE,), gain, bias, LAYER_NORM_EPSILON)

    def apply_linear(name: str, inputs: torch.Tensor) -> torch.Tensor:
        return torch.addmm(layer[f"{name}_bias"], inputs, layer[name])

    normalized = apply_norm("norm1", tokens)
    queries, keys, values = (
        apply_linear(name, normalized).view(1, -1, HEAD_COUNT, HEAD_SIZE).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    head_outputs = functional.scaled_dot_product_attention(queries, keys, values)
    tokens = tokens + apply_linear("output", head_outputs.transpose(1, 2).reshape(-1, EMBEDDING_SIZE))
    hidden = functional.gelu(apply_linear("fc1", apply_norm("norm2", tokens)))
    return tokens + apply_linear("fc2", hidden)
