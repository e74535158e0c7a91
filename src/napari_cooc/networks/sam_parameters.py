"""The architecture of SAM ViT-B, and its published parameters with constant terms folded in.

A linear map or layer norm `name` consists of "`name`.weight" and "`name`.bias". Matrices are (outputs, inputs).
"""

import numpy as np

from napari_cooc.networks.dinov2_parameters import PIXEL_MEAN, PIXEL_STD, select_by_prefix
from napari_cooc.networks.weights import Parameters

TOKEN_SIZE = 16  # in pixels
MAX_GRID_SIZE = 64  # in tokens: the size that the network was trained at
EMBEDDING_SIZE = 256
ENCODER_LAYER_COUNT = 12


def extract_encoder_parameters(published: Parameters) -> Parameters:
    """Return the float32 parameters of the image encoder, under their published names without "vision_encoder.".

    - "patch_embed.weight", (768, 768): embeds a flattened RGB patch with values from 0 to 255.
    - "pos_embed", (64, 64, 768): the position embeddings plus the patch embedding's bias.
    - The keys and values of attention have no bias, so those of a window's padding are 0.
    """
    parameters = select_by_prefix(published, "vision_encoder.")
    projection = parameters.pop("patch_embed.projection.weight").transpose(0, 2, 3, 1) / PIXEL_STD
    bias = parameters.pop("patch_embed.projection.bias") - (projection * PIXEL_MEAN).sum(axis=(1, 2, 3))
    parameters["patch_embed.weight"] = projection.reshape(len(projection), -1)
    parameters["pos_embed"] = parameters["pos_embed"][0] + bias
    parameters["neck.conv1.weight"] = parameters["neck.conv1.weight"][:, :, 0, 0]
    for index in range(ENCODER_LAYER_COUNT):
        _fold_key_and_value_biases(parameters, f"layers.{index}.attn")
    return parameters


def extract_decoder_parameters(published: Parameters) -> Parameters:
    """Return the float32 parameters of the mask decoder, under their published names without "mask_decoder.".

    - "frequencies", (2, 128): of the positional encoding, in radians per token along the rows and the columns.
    - "prompt_tokens", (7, 256): the IoU token, four mask tokens, a positive point and a padding point.
    - "no_mask_embed", (256,): added to every image embedding.
    - "upscale_conv1" and "upscale_conv2": linear maps from a pixel to the channels of its 2 × 2 output pixels.
    """
    parameters = select_by_prefix(published, "mask_decoder.")
    # The published frequencies are in cycles per half image, along x and then y.
    frequencies = published["shared_image_embedding.positional_embedding"][::-1]
    parameters["frequencies"] = frequencies * (2 * np.pi / (MAX_GRID_SIZE / 2))
    parameters["prompt_tokens"] = np.vstack(
        [
            parameters.pop("iou_token.weight"),
            parameters.pop("mask_tokens.weight"),
            published["prompt_encoder.point_embed.1.weight"],
            published["prompt_encoder.not_a_point_embed.weight"],
        ]
    )
    parameters["no_mask_embed"] = published["prompt_encoder.no_mask_embed.weight"][0]
    for name in ("upscale_conv1", "upscale_conv2"):
        kernel = parameters[f"{name}.weight"]  # (inputs, outputs, 2, 2)
        parameters[f"{name}.weight"] = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
        parameters[f"{name}.bias"] = np.tile(parameters[f"{name}.bias"], 4)
    return parameters


def _fold_key_and_value_biases(parameters: Parameters, name: str) -> None:
    """Zero both biases in place. The key bias cancels in the softmax, and the value bias moves to "`name`.proj"."""
    query_bias, _, value_bias = np.split(parameters[f"{name}.qkv.bias"], 3)
    parameters[f"{name}.qkv.bias"] = np.pad(query_bias, (0, 2 * len(query_bias)))
    parameters[f"{name}.proj.bias"] = parameters[f"{name}.proj.bias"] + parameters[f"{name}.proj.weight"] @ value_bias
