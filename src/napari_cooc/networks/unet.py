"""A small U-Net that is trained for one input, in seconds on a CPU. Importing this module imports torch."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from napari_cooc.networks.torch_runtime import configure_inference

CHANNEL_COUNTS = (12, 20, 32, 32)
SIZE_MULTIPLE = 2 ** (len(CHANNEL_COUNTS) - 1)
OUTPUT_COUNT = 2
PEAK_LEARNING_RATE = 8e-3
WARMUP_FRACTION = 0.1


def initialize_parameters(input_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the weight and the bias of each convolution, in the order of use."""
    shapes = []
    for previous, count in pairwise((input_count, *CHANNEL_COUNTS)):
        shapes += [(count, previous, 3, 3), (count, count, 3, 3)]
    for previous, count in pairwise(reversed(CHANNEL_COUNTS)):
        shapes.append((count, previous + count, 3, 3))
    shapes.append((OUTPUT_COUNT, CHANNEL_COUNTS[0], 1, 1))
    layers = ((rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape), np.zeros(shape[0])) for shape in shapes)
    return [array.astype(np.float32) for layer in layers for array in layer]


def train_unet(
    parameters: Sequence[np.ndarray],
    make_batch: Callable[[], tuple[np.ndarray, np.ndarray, np.ndarray]],
    steps: Iterable[float],
    torch_device: str,
) -> list[np.ndarray]:
    """Return `parameters` after one step of Adam for each of `steps`, the fraction of the training that is done.

    `make_batch` returns (N, h, w, C) inputs, (N, h, w, 2) targets from 0 to 1, and their weights.
    """
    with configure_inference(torch_device), torch.inference_mode(False), torch.enable_grad():
        tensors = [tensor.requires_grad_() for tensor in _copy_parameters(parameters, torch_device)]
        optimizer = _Adam(tensors)
        norms = [_BatchNorm(len(bias), torch_device) for bias in parameters[1:-1:2]]
        for fraction in steps:
            inputs, targets, weights = (torch.as_tensor(array, device=torch_device) for array in make_batch())
            logits = _run_layers(inputs, tensors, norms)
            loss = functional.binary_cross_entropy_with_logits(logits, targets, weights)
            schedule = min(fraction / WARMUP_FRACTION, (1 - fraction) / (1 - WARMUP_FRACTION))
            optimizer.apply_gradients(torch.autograd.grad(loss, tensors), PEAK_LEARNING_RATE * schedule)
        for index, norm in enumerate(norms):
            tensors[2 * index : 2 * index + 2] = norm.fold_into(*tensors[2 * index : 2 * index + 2])
        return [tensor.detach().cpu().contiguous().numpy() for tensor in tensors]


def run_unet(parameters: Sequence[np.ndarray], image: np.ndarray, torch_device: str) -> np.ndarray:
    """Return (h, w, 2) probabilities for a float32 (h, w, C) `image` of any size."""
    height, width = image.shape[:2]
    padded = np.pad(image, ((0, -height % SIZE_MULTIPLE), (0, -width % SIZE_MULTIPLE), (0, 0)), "symmetric")
    with configure_inference(torch_device):
        inputs = torch.as_tensor(padded[None], device=torch_device)
        logits = _run_layers(inputs, _copy_parameters(parameters, torch_device))
        return logits[0, :height, :width].sigmoid().cpu().numpy()


def _copy_parameters(parameters: Sequence[np.ndarray], torch_device: str) -> list[torch.Tensor]:
    tensors = (torch.tensor(array, device=torch_device) for array in parameters)
    return [tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor for tensor in tensors]


def _run_layers(
    inputs: torch.Tensor, parameters: Sequence[torch.Tensor], norms: Sequence[_BatchNorm] = ()
) -> torch.Tensor:
    """From (N, h, w, C) to (N, h, w, 2) logits. In training, each convolution has one of `norms`."""
    remaining, remaining_norms = iter(parameters), iter(norms)

    def apply_convolution(features: torch.Tensor) -> torch.Tensor:
        weight, bias = next(remaining), next(remaining)
        if norm := next(remaining_norms, None):
            return norm.normalize_features(functional.conv2d(features, weight, padding=1), bias).relu_()
        return functional.conv2d(features, weight, bias, padding=1).relu_()

    features = apply_convolution(apply_convolution(inputs.permute(0, 3, 1, 2)))
    skipped = []
    for _ in CHANNEL_COUNTS[1:]:
        skipped.append(features)
        features = apply_convolution(apply_convolution(functional.avg_pool2d(features, 2)))
    for skip in reversed(skipped):
        features = apply_convolution(torch.cat([functional.interpolate(features, scale_factor=2), skip], dim=1))
    return functional.conv2d(features, next(remaining), next(remaining)).permute(0, 2, 3, 1)


class _BatchNorm:
    """Batch normalization without a scale, which speeds up training, and then becomes part of the convolution."""

    EPSILON = 1e-3

    def __init__(self, channel_count: int, torch_device: str) -> None:
        self._mean, self._variance = (torch.ones(channel_count, device=torch_device) for _ in range(2))

    def normalize_features(self, features: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        scale = torch.ones_like(bias)
        return functional.batch_norm(features, self._mean, self._variance, scale, bias, True, 0.03, self.EPSILON)

    def fold_into(self, weight: torch.Tensor, bias: torch.Tensor) -> list[torch.Tensor]:
        scale = (self._variance + self.EPSILON).rsqrt()
        return [weight * scale[:, None, None, None], bias - self._mean * scale]


class _Adam:
    """`torch.optim` imports the compiler stack, which takes 1.1 s."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors, self._step = tensors, 0
        self._means, self._squares = ([torch.zeros_like(tensor) for tensor in tensors] for _ in range(2))

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[torch.Tensor], learning_rate: float) -> None:
        self._step += 1
        for tensor, gradient, mean, square in zip(self._tensors, gradients, self._means, self._squares, strict=True):
            mean.lerp_(gradient, 1 - 0.9)
            square.lerp_(gradient * gradient, 1 - 0.99)
            deviation = (square / (1 - 0.99**self._step)).sqrt_().add_(1e-8)
            tensor.addcdiv_(mean, deviation, value=-learning_rate / (1 - 0.9**self._step))
