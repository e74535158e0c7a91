"""SAM's prompt encoder and mask decoder in torch, for one positive point in each of many windows.

Shapes use N for the points of a batch and T for the tokens of a window. A prompt has 7 tokens and attention has 8
heads, so each cross-attention has rank 56. Its projections are therefore applied to the prompt's side alone, which
takes half the operations of projecting every image token.
"""

import numpy as np
import torch
from torch.nn import functional

from napari_cooc.networks.torch_parameters import TorchParameters
from napari_cooc.networks.torch_runtime import configure_inference
from napari_cooc.networks.weights import Parameters

LAYER_COUNT = 2
HEAD_COUNT = 8
CROSS_ATTENTION_SCALE = 16**-0.5  # for heads of 16 channels
FINAL_NORM_EPSILON = 1e-5
LOGITS_PER_TOKEN = 4  # along each axis
MASK_INDICES = [1, 2, 3]  # the multimask outputs. Mask 0 is for prompts of several points.
# Indices into "prompt_tokens". The token of mask `index` is at `1 + index`.
IOU_TOKEN, POINT_TOKEN = 0, 5
OUTPUT_TOKENS = [IOU_TOKEN, *(1 + index for index in MASK_INDICES)]
# The number of image tokens in a batch. On a CPU, the activations should fit in its cache.
CPU_BATCH_TOKENS, ACCELERATOR_BATCH_TOKENS = 1600, 65536


class MaskDecoder:
    """Holds `parameters`, a result of `extract_decoder_parameters`, on `torch_device`."""

    def __init__(self, parameters: Parameters, torch_device: str) -> None:
        self._torch_device = torch_device
        self._batch_tokens = CPU_BATCH_TOKENS if torch_device == "cpu" else ACCELERATOR_BATCH_TOKENS
        with configure_inference(torch_device):
            self._parameters = TorchParameters(parameters, torch_device)

    def decode_windows(
        self, embeddings: np.ndarray, points: np.ndarray, origins: np.ndarray, row_count: int, column_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, 3, 4 * row_count, 4 * column_count) logits and (N, 3) predicted IoUs, both float32.

        `embeddings` is (rows, columns, 256). `points` and the windows' integer `origins` are (N, 2), in tokens from
        the top-left corner of `embeddings`. Each window has `row_count` × `column_count` tokens.
        """
        logits_shape = len(points), len(MASK_INDICES), LOGITS_PER_TOKEN * row_count, LOGITS_PER_TOKEN * column_count
        logits, predicted_ious = np.empty(logits_shape, np.float32), np.empty(logits_shape[:2], np.float32)
        window_center = np.array([row_count, column_count]) / 2
        window_coordinates = np.indices((row_count, column_count)).reshape(2, -1).T
        token_indices = (origins[:, None] + window_coordinates) @ (embeddings.shape[1], 1)
        batch_size = max(1, self._batch_tokens // len(window_coordinates))
        with configure_inference(self._torch_device):
            grid_tokens = self._copy_to_device(embeddings).flatten(0, 1).add_(self._parameters["no_mask_embed"])
            image_positions = self._encode_positions(window_coordinates + 0.5 - window_center)
            point_positions = self._encode_positions(points - origins - window_center)
            for start in range(0, len(points), batch_size):
                batch = slice(start, start + batch_size)
                indices = torch.as_tensor(token_indices[batch], device=self._torch_device)
                windows = functional.embedding(indices, grid_tokens)
                output_tokens, windows = self._run_transformer(point_positions[batch], windows, image_positions)
                masks = self._predict_masks(output_tokens[:, 1:], windows.unflatten(1, (row_count, column_count)))
                ious = self._apply_head("iou_prediction_head", output_tokens[:, 0])[:, MASK_INDICES]
                logits[batch], predicted_ious[batch] = masks.cpu().numpy(), ious.cpu().numpy()
        return logits, predicted_ious

    def _copy_to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array.astype(np.float32, order="C"), device=self._torch_device)

    def _encode_positions(self, offsets: np.ndarray) -> torch.Tensor:
        """Return the (N, 256) Fourier features of (N, 2) `offsets` from the window's center, in tokens."""
        angles = self._copy_to_device(offsets) @ self._parameters["frequencies"]
        return torch.cat([angles.sin(), angles.cos()], dim=1)

    def _run_transformer(
        self, point_positions: torch.Tensor, image: torch.Tensor, image_positions: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (N, 4, 256) `OUTPUT_TOKENS` and the updated (N, T, 256) `image`, which is overwritten.

        `point_positions` is (N, 256), and `image_positions` is (T, 256).
        """
        apply_linear, apply_norm = self._parameters.apply_linear, self._parameters.apply_layer_norm
        prompt_positions = self._parameters["prompt_tokens"].repeat(len(image), 1, 1)
        prompt_positions[:, POINT_TOKEN] += point_positions
        prompt = prompt_positions
        for index in range(LAYER_COUNT):
            name = f"transformer.layers.{index}"
            if index == 0:
                prompt = self._attend_within_prompt(f"{name}.self_attn", prompt, prompt)
            else:
                prompt = prompt + self._attend_within_prompt(f"{name}.self_attn", prompt + prompt_positions, prompt)
            prompt = apply_norm(f"{name}.layer_norm1", prompt)

            positioned_image = image + image_positions
            attention_name = f"{name}.cross_attn_token_to_image"
            prompt += self._attend_to_image(attention_name, prompt + prompt_positions, positioned_image, image)
            prompt = apply_norm(f"{name}.layer_norm2", prompt)

            prompt += apply_linear(f"{name}.mlp.lin2", apply_linear(f"{name}.mlp.lin1", prompt).relu_())
            prompt = apply_norm(f"{name}.layer_norm3", prompt)

            attention_name = f"{name}.cross_attn_image_to_token"
            self._add_attention_to_prompt(attention_name, positioned_image, prompt + prompt_positions, prompt, image)
            image = apply_norm(f"{name}.layer_norm4", image)

        outputs = prompt[:, OUTPUT_TOKENS]
        queries = outputs + prompt_positions[:, OUTPUT_TOKENS]
        outputs += self._attend_to_image(
            "transformer.final_attn_token_to_image", queries, image + image_positions, image
        )
        return apply_norm("transformer.layer_norm_final_attn", outputs, FINAL_NORM_EPSILON), image

    def _attend_within_prompt(self, name: str, queries_and_keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Return self-attention `name`. The arguments and the result are (N, 7, 256)."""
        head_outputs = functional.scaled_dot_product_attention(
            self._project_heads(f"{name}.q_proj", queries_and_keys).transpose(1, 2),
            self._project_heads(f"{name}.k_proj", queries_and_keys).transpose(1, 2),
            self._project_heads(f"{name}.v_proj", values).transpose(1, 2),
        )
        return self._parameters.apply_linear(f"{name}.out_proj", head_outputs.transpose(1, 2).flatten(2))

    def _attend_to_image(
        self, name: str, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        """Return attention `name` of the prompt's (N, Q, 256) `queries` to the image's (N, T, 256) keys and values."""
        parameters = self._parameters
        head_queries = self._project_heads(f"{name}.q_proj", queries) * CROSS_ATTENTION_SCALE
        # The key's bias cancels in the softmax.
        logits = _expand_heads(head_queries, parameters[f"{name}.k_proj.weight"]) @ keys.mT
        mean_values = (logits.softmax(dim=2) @ values).unflatten(1, (-1, HEAD_COUNT))
        value_matrices = parameters[f"{name}.v_proj.weight"].unflatten(0, (HEAD_COUNT, -1))
        head_outputs = _multiply_heads(mean_values, value_matrices.mT).flatten(2) + parameters[f"{name}.v_proj.bias"]
        return parameters.apply_linear(f"{name}.out_proj", head_outputs)

    def _add_attention_to_prompt(
        self, name: str, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, out: torch.Tensor
    ) -> None:
        """Add attention `name` of the image's `queries` to the prompt's (N, 7, 256) keys and values to `out`.

        `queries` and `out` are (N, T, 256).
        """
        parameters = self._parameters
        head_keys = self._project_heads(f"{name}.k_proj", keys) * CROSS_ATTENTION_SCALE
        logit_biases = (head_keys * parameters[f"{name}.q_proj.bias"].view(HEAD_COUNT, -1)).sum(dim=3, keepdim=True)
        logits = _expand_heads(head_keys, parameters[f"{name}.q_proj.weight"]) @ queries.mT
        weights = logits.unflatten(1, (-1, HEAD_COUNT)).add_(logit_biases).softmax(dim=1)
        outputs = _expand_heads(self._project_heads(f"{name}.v_proj", values), parameters[f"{name}.out_proj.weight"].T)
        outputs += parameters[f"{name}.out_proj.bias"] / HEAD_COUNT  # each head's weights sum to 1
        out.baddbmm_(weights.flatten(1, 2).mT, outputs)

    def _project_heads(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        """Apply linear map `name` to (N, Q, 256) `tokens`, and return (N, Q, 8, head size)."""
        return self._parameters.apply_linear(name, tokens).unflatten(2, (HEAD_COUNT, -1))

    def _predict_masks(self, mask_tokens: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        """Return (N, 3, 4 * rows, 4 * columns) logits from (N, 3, 256) tokens and a (N, rows, columns, 256) image."""
        parameters = self._parameters
        point_count, row_count, column_count = image.shape[:3]
        upscaled = parameters.apply_linear("upscale_conv1", image).unflatten(3, (4, -1))
        upscaled = functional.gelu(parameters.apply_layer_norm("upscale_layer_norm", upscaled))
        upscaled = functional.gelu(parameters.apply_linear("upscale_conv2", upscaled))
        heads = [
            self._apply_head(f"output_hypernetworks_mlps.{index}", tokens)
            for index, tokens in zip(MASK_INDICES, mask_tokens.unbind(dim=1), strict=True)
        ]
        classifiers = torch.stack(heads, dim=1)
        logits = classifiers @ upscaled.view(point_count, -1, classifiers.shape[2]).mT
        # Each upscaling appended a row axis and a column axis of size 2.
        nested = logits.view(-1, row_count, column_count, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
        return nested.reshape(point_count, len(MASK_INDICES), LOGITS_PER_TOKEN * row_count, -1)

    def _apply_head(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        """Apply the three-layer perceptron `name` to (N, 256) `tokens`."""
        hidden = self._parameters.apply_linear(f"{name}.proj_in", tokens).relu_()
        hidden = self._parameters.apply_linear(f"{name}.layers.0", hidden).relu_()
        return self._parameters.apply_linear(f"{name}.proj_out", hidden)


def _expand_heads(heads: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    """Multiply each of (N, Q, 8, 16) `heads` by its 16 rows of (128, 256) `matrix`, and return (N, Q * 8, 256)."""
    return _multiply_heads(heads, matrix.unflatten(0, (HEAD_COUNT, -1))).flatten(1, 2)


def _multiply_heads(heads: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """Multiply (N, Q, 8, I) `heads` by (8, I, O) `matrices`. Unlike einsum's, the (N, Q, 8, O) result is contiguous."""
    products = heads.new_empty(*heads.shape[:3], matrices.shape[2])
    torch.bmm(heads.flatten(0, 1).transpose(0, 1), matrices, out=products.flatten(0, 1).transpose(0, 1))
    return products
