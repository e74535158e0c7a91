"""Named parameters on a torch device, applied as linear maps and layer norms."""

import torch
from torch.nn import functional

from napari_cooc.networks.weights import Parameters


class TorchParameters:
    """Holds `parameters` on `torch_device`. On "cpu" the tensors share the arrays' memory."""

    def __init__(self, parameters: Parameters, torch_device: str) -> None:
        self._tensors = {name: torch.as_tensor(array, device=torch_device) for name, array in parameters.items()}

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._tensors[name]

    def apply_linear(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        """Apply the (outputs, inputs) matrix "`name`.weight", and "`name`.bias" if it exists, along the last axis."""
        return functional.linear(inputs, self[f"{name}.weight"], self._tensors.get(f"{name}.bias"))

    def apply_layer_norm(self, name: str, inputs: torch.Tensor, epsilon: float = 1e-6) -> torch.Tensor:
        """Normalize the last axis of `inputs`, with the gain "`name`.weight" and the bias "`name`.bias"."""
        return functional.layer_norm(inputs, inputs.shape[-1:], self[f"{name}.weight"], self[f"{name}.bias"], epsilon)
