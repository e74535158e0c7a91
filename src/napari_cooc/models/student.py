"""The small model of repeated objects: a U-Net, or a perceptron on filter responses. It needs no proposals."""

from dataclasses import dataclass
from itertools import batched

import numpy as np

from napari_cooc.core.geometry import iterate_tiles, resize_image
from napari_cooc.core.types import Frame, ProbabilityMaps
from napari_cooc.core.views import read_view
from napari_cooc.errors import CoocError
from napari_cooc.features.filter_bank import compute_filter_responses

OBJECT_WIDTH = 24.0  # in the pixels that the model sees
MAX_ZOOM = 2.0
TILE_SIDE, TILE_MARGIN = 512, 40  # in those pixels too


@dataclass(frozen=True)
class StudentWeights:
    object_width: float
    """In the frames' pixels."""
    tone_curve: np.ndarray
    channel_count: int
    layers: tuple[np.ndarray, ...]
    """The weight and the bias of each layer: convolutions for a U-Net, and matrices for a perceptron."""

    @property
    def is_network(self) -> bool:
        return self.layers[0].ndim == 4


def compute_student_zoom(object_width: float) -> float:
    return min(OBJECT_WIDTH / object_width, MAX_ZOOM)


def standardize_image(image: np.ndarray) -> np.ndarray:
    return image / 64 - 2


@dataclass(frozen=True)
class StudentModel:
    weights: StudentWeights
    torch_device: str = "cpu"

    def predict_probabilities(self, frame: Frame, features: None = None) -> ProbabilityMaps:
        """The maps have the model's resolution, or the frame's if that is lower."""
        zoom = compute_student_zoom(self.weights.object_width)
        map_size = (np.array(frame.size) * min(zoom, 1)).round().clip(1).astype(int)
        maps, scale = np.empty((2, *map_size), np.float32), np.tile(frame.size / map_size, 2)
        enlargement = max(zoom, 1)
        for tile, padded, crop in iterate_tiles(map_size, int(TILE_SIDE / enlargement), int(TILE_MARGIN / enlargement)):
            corners = np.minimum(
                [padded[0].start, padded[1].start, padded[0].stop, padded[1].stop], np.tile(map_size, 2)
            )
            tile_size = corners[2:] - corners[:2]
            top, left, bottom, right = (corners * scale).round().astype(int).tolist()
            view_size = (tile_size * enlargement).round().astype(int)
            view = read_view(frame, self.weights.tone_curve, (top, left, bottom, right), view_size)
            maps[:, *tile] = np.moveaxis(resize_image(self.predict_image(view.image), tile_size)[crop], 2, 0)
        return ProbabilityMaps(maps[:1], distance=maps[1])

    def predict_image(self, image: np.ndarray) -> np.ndarray:
        """Return the (h, w, 2) foreground and distance maps of a view's `image`."""
        inputs = standardize_image(self._match_channels(image))
        if self.weights.is_network:
            from napari_cooc.networks.unet import run_unet

            return run_unet(self.weights.layers, inputs, self.torch_device)
        *hidden_layers, (matrix, bias) = batched(self.weights.layers, 2, strict=True)
        activations = compute_filter_responses(inputs).reshape(image.shape[0] * image.shape[1], -1)
        for hidden_matrix, hidden_bias in hidden_layers:
            activations = np.maximum(activations @ hidden_matrix + hidden_bias, 0)
        return (activations @ matrix + bias).clip(0, 1).reshape(*image.shape[:2], 2)

    def _match_channels(self, image: np.ndarray) -> np.ndarray:
        """Grey and RGB are interchangeable, since one directory may hold both."""
        count, expected_count = image.shape[2], self.weights.channel_count
        if {count, expected_count} == {1, 3}:
            return np.repeat(image.mean(axis=2, keepdims=True), expected_count, axis=2)
        if count != expected_count:
            raise CoocError(
                f"The model was fitted on {expected_count} channels, and this input has {count}: "
                "choose the matching ones with --channels (channels= in Python)."
            )
        return image
