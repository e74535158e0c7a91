"""SAM's image encoder in torch, for a grid of any size up to 64 × 64 tokens."""

from itertools import product

import numpy as np
import torch
from torch.nn import functional

from napari_cooc.networks.sam_parameters import ENCODER_LAYER_COUNT, TOKEN_SIZE
from napari_cooc.networks.torch_parameters import TorchParameters
from napari_cooc.networks.torch_runtime import configure_inference
from napari_cooc.networks.weights import Parameters

HEAD_COUNT = 12
WINDOW_SIZE = 14  # in tokens
GLOBAL_LAYERS = (2, 5, 8, 11)  # the other layers attend within windows


class ImageEncoder:
    """Holds `parameters`, a result of `extract_encoder_parameters`, on `torch_device`."""

    def __init__(self, parameters: Parameters, torch_device: str) -> None:
        self._torch_device = torch_device
        with configure_inference(torch_device):
            self._parameters = TorchParameters(parameters, torch_device)

    def encode_image(self, image: np.ndarray) -> np.ndarray:
        """Return the (rows, columns, 256) float32 embeddings of (rows * 16, columns * 16, 3) uint8 `image`."""
        with configure_inference(self._torch_device):
            tokens = self._embed_patches(image)
            for index in range(ENCODER_LAYER_COUNT):
                tokens = self._run_layer(f"layers.{index}", tokens, index in GLOBAL_LAYERS)
            return self._apply_neck(tokens).cpu().numpy()

    def _embed_patches(self, image: np.ndarray) -> torch.Tensor:
        """Return (rows, columns, 768) tokens."""
        row_count, column_count = image.shape[0] // TOKEN_SIZE, image.shape[1] // TOKEN_SIZE
        patches = image.reshape(row_count, TOKEN_SIZE, column_count, 3 * TOKEN_SIZE).swapaxes(1, 2)
        pixels = torch.as_tensor(patches.astype(np.float32, order="C"), device=self._torch_device).flatten(2)
        positions = self._parameters["pos_embed"][:row_count, :column_count]
        return self._parameters.apply_linear("patch_embed", pixels).add_(positions)

    def _run_layer(self, name: str, tokens: torch.Tensor, is_global: bool) -> torch.Tensor:
        """Apply the pre-norm transformer layer `name` to (rows, columns, 768) `tokens`."""
        parameters = self._parameters
        qkv = self._apply_linear(f"{name}.attn.qkv", parameters.apply_layer_norm(f"{name}.layer_norm1", tokens))
        row_table, column_table = parameters[f"{name}.attn.rel_pos_h"], parameters[f"{name}.attn.rel_pos_w"]
        head_outputs = _compute_attention(qkv, row_table, column_table, is_global)
        tokens = self._apply_linear(f"{name}.attn.proj", head_outputs).add_(tokens)
        return self._apply_mlp(f"{name}.mlp", parameters.apply_layer_norm(f"{name}.layer_norm2", tokens)).add_(tokens)

    def _apply_linear(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        """Apply a layer's linear map. The x86 backend overrides this method and `_apply_mlp`."""
        return self._parameters.apply_linear(name, tokens)

    def _apply_mlp(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        return self._apply_linear(f"{name}.lin2", functional.gelu(self._apply_linear(f"{name}.lin1", tokens)))

    def _apply_neck(self, tokens: torch.Tensor) -> torch.Tensor:
        parameters = self._parameters
        reduced = parameters.apply_layer_norm("neck.layer_norm1", parameters.apply_linear("neck.conv1", tokens))
        filtered = functional.conv2d(reduced.permute(2, 0, 1), parameters["neck.conv2.weight"], padding=1)
        return parameters.apply_layer_norm("neck.layer_norm2", filtered.permute(1, 2, 0))


def _compute_attention(
    qkv: torch.Tensor, row_table: torch.Tensor, column_table: torch.Tensor, is_global: bool
) -> torch.Tensor:
    """Return the (rows, columns, 768) attention of (rows, columns, 3 * 768) `qkv`, with relative position biases.

    Queries are processed one window at a time, also if `is_global`, which bounds the memory of the biases. A window at
    the grid's border attends to its padding, as in training, but the padding has no queries.
    """
    row_count, column_count = qkv.shape[:2]
    heads = qkv.unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 3, 0, 1, 4)
    queries, keys_and_values = heads[0], heads[1:]
    outputs = qkv.new_empty(row_count, column_count, HEAD_COUNT, heads.shape[-1])
    if is_global:
        keys, values = keys_and_values.contiguous()
    for top, left in product(range(0, row_count, WINDOW_SIZE), range(0, column_count, WINDOW_SIZE)):
        rows, columns = slice(top, top + WINDOW_SIZE), slice(left, left + WINDOW_SIZE)
        if not is_global:
            keys, values = _pad_window(keys_and_values[:, :, rows, columns])
        origin = (top, left) if is_global else (0, 0)
        window_outputs = _attend_to_grid(queries[:, rows, columns], keys, values, row_table, column_table, origin)
        outputs[rows, columns] = window_outputs.permute(1, 2, 0, 3)
    return outputs.flatten(2)


def _pad_window(window: torch.Tensor) -> torch.Tensor:
    """Pad (..., rows, columns, 64) `window` with zeros to (..., 14, 14, 64)."""
    row_count, column_count = window.shape[-3:-1]
    return functional.pad(window, (0, 0, 0, WINDOW_SIZE - column_count, 0, WINDOW_SIZE - row_count))


def _attend_to_grid(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    row_table: torch.Tensor,
    column_table: torch.Tensor,
    origin: tuple[int, int],
) -> torch.Tensor:
    """Return the attention of `queries`, whose first token is at `origin` in the grid of `keys` and `values`.

    All three are (heads, rows, columns, 64), and the result has the shape of `queries`.
    """
    row_embeddings = _gather_relative_positions(row_table, origin[0], queries.shape[1], keys.shape[1])
    column_embeddings = _gather_relative_positions(column_table, origin[1], queries.shape[2], keys.shape[2])
    row_biases = torch.einsum("hyxc,ykc->hyxk", queries, row_embeddings).contiguous()
    column_biases = torch.einsum("hyxc,xkc->hyxk", queries, column_embeddings).contiguous()
    biases = (row_biases[..., :, None] + column_biases[..., None, :]).flatten(3)
    queries_shape = queries.shape[1:3]
    queries, keys, values, biases = (tensor.flatten(1, 2)[None] for tensor in (queries, keys, values, biases))
    return functional.scaled_dot_product_attention(queries, keys, values, biases)[0].unflatten(1, queries_shape)


def _gather_relative_positions(table: torch.Tensor, first_query: int, query_count: int, key_count: int) -> torch.Tensor:
    """Return (query_count, key_count, 64) embeddings along one axis. The middle row of `table` is for offset 0."""
    query_indices = torch.arange(first_query, first_query + query_count, device=table.device)
    offsets = query_indices[:, None] - torch.arange(key_count, device=table.device)
    return table[offsets + len(table) // 2]
