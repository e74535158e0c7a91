"""The architecture of DINOv2 ViT-S/14, and its published parameters with constant factors folded in."""

import numpy as np

from napari_cooc.networks.weights import Parameters

PATCH_SIZE = 14
EMBEDDING_SIZE = 384
HIDDEN_SIZE = 4 * EMBEDDING_SIZE
HEAD_COUNT = 6
HEAD_SIZE = EMBEDDING_SIZE // HEAD_COUNT
LAYER_COUNT = 12
LAYER_NORM_EPSILON = 1e-6
# ImageNet's statistics of each RGB channel, for values from 0 to 255.
PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * np.float32(255)
PIXEL_STD = np.array([0.229, 0.224, 0.225], np.float32) * np.float32(255)
# The published name of each linear map of a layer, in the order of execution.
LINEAR_MAPS = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "output": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}


def extract_layer_parameters(published: Parameters, layer_index: int) -> Parameters:
    """Return the float32 parameters of one transformer layer, with LayerScale folded into "output" and "fc2".

    "norm1" and "norm2" are (2, 384): gain and bias. Each name in `LINEAR_MAPS` has an (inputs, outputs) matrix, and an
    (outputs,) bias under that name with the suffix "_bias".
    """
    layer = select_by_prefix(published, f"encoder.layer.{layer_index}.")
    layer_scales = {"output": layer["layer_scale1.lambda1"], "fc2": layer["layer_scale2.lambda1"]}
    parameters = {name: _stack_gain_and_bias(layer, name) for name in ("norm1", "norm2")}
    for name, published_name in LINEAR_MAPS.items():
        layer_scale = layer_scales.get(name, 1)
        parameters[name] = np.ascontiguousarray(layer[f"{published_name}.weight"].T * layer_scale)
        parameters[f"{name}_bias"] = layer[f"{published_name}.bias"] * layer_scale
    return parameters


def extract_host_parameters(published: Parameters) -> Parameters:
    """Return the float32 parameters that numpy applies on every backend, before and between the layers.

    - "projection", (588, 384): embeds a flattened RGB patch with values from 0 to 255.
    - "positions", (37, 37, 384): the position embeddings plus the projection's bias.
    - "class_token", (1, 384): includes its position embedding.
    - "norms", (13, 2, 384): gain and bias of each layer's first norm, and then of the final norm.
    - "query", "query_bias" and "key": those of the last layer.
    """
    projection = published["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / PIXEL_STD
    bias = published["embeddings.patch_embeddings.projection.bias"] - (projection * PIXEL_MEAN).sum(axis=(1, 2, 3))
    positions = published["embeddings.position_embeddings"][0]
    grid_size = round((len(positions) - 1) ** 0.5)
    norm_names = [*(f"encoder.layer.{index}.norm1" for index in range(LAYER_COUNT)), "layernorm"]
    last_layer = extract_layer_parameters(published, LAYER_COUNT - 1)
    return {
        "projection": projection.reshape(EMBEDDING_SIZE, -1).T.copy(),
        "positions": positions[1:].reshape(grid_size, grid_size, EMBEDDING_SIZE) + bias,
        "class_token": published["embeddings.cls_token"][0] + positions[:1],
        "norms": np.stack([_stack_gain_and_bias(published, name) for name in norm_names]),
        **{name: last_layer[name] for name in ("query", "query_bias", "key")},
    }


def select_by_prefix(parameters: Parameters, prefix: str) -> Parameters:
    """Return the `parameters` whose names start with `prefix`, under their names without it."""
    return {name.removeprefix(prefix): array for name, array in parameters.items() if name.startswith(prefix)}


def _stack_gain_and_bias(parameters: Parameters, norm_name: str) -> np.ndarray:
    return np.stack([parameters[f"{norm_name}.weight"], parameters[f"{norm_name}.bias"]])
