"""Image embeddings and point-prompted masks from SAM ViT-B (Kirillov et al., 2023). torch is imported on first use."""

import threading
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_cooc.errors import CoocError
from napari_cooc.networks.device import check_backend, select_backend
from napari_cooc.networks.sam_parameters import (
    EMBEDDING_SIZE,
    MAX_GRID_SIZE,
    TOKEN_SIZE,
    extract_decoder_parameters,
    extract_encoder_parameters,
)
from napari_cooc.networks.weights import WeightsSpec, load_weights

if TYPE_CHECKING:
    from napari_cooc.networks.sam_decoder import MaskDecoder
    from napari_cooc.networks.sam_encoder import ImageEncoder

__all__ = ["MAX_IMAGE_SIZE", "TOKEN_SIZE", "WEIGHTS", "PointMasks", "Sam"]

WEIGHTS = WeightsSpec(
    repository="facebook/sam-vit-base",
    revision="70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    checksum="892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579",
    size_megabytes=375,
)
CACHE_FORMAT_VERSION = 1  # increment it when the converted parameters change
MAX_IMAGE_SIZE = MAX_GRID_SIZE * TOKEN_SIZE


@dataclass(frozen=True)
class PointMasks:
    """Three candidate masks for each of N points, each within a window of tokens around its point."""

    logits: np.ndarray
    """(N, 3, 4 * window rows, 4 * window columns) float32, positive inside the mask. An element covers 4 × 4 pixels."""
    predicted_ious: np.ndarray
    """(N, 3) float32: the network's estimate of each mask's IoU with its object, which may slightly exceed 1."""
    origins: np.ndarray
    """(N, 2) int64: the row and column of each window's top-left pixel."""


@dataclass(frozen=True)
class Sam:
    """A picklable reference to the network, whose fields determine its outputs.

    Each process loads the encoder and the decoder once for each backend, on first use. Threads may call the methods
    concurrently, and each call uses one core.
    """

    backend: str
    """One of `device.BACKENDS`. "x86" quantizes the encoder's linear maps, and decodes as "cpu" does."""
    weights_checksum: str

    @classmethod
    def for_device(cls, device: str = "auto") -> Self:
        """Select the backend for `device`, one of `device.DEVICES`. This does not load the weights."""
        return cls(select_backend(device), WEIGHTS.checksum)

    def encode_image(self, image: np.ndarray) -> np.ndarray:
        """Return the (H / 16, W / 16, 256) float32 embeddings of (H, W, 3) uint8 RGB `image`.

        H and W are multiples of 16, up to 1024. The image is neither resized nor padded.
        """
        _check_image(image)
        self._check_weights()
        with _loading_lock:
            encoder = _load_encoder(self.backend)
        return encoder.encode_image(image)

    def decode_points(self, embeddings: np.ndarray, points: np.ndarray, window_tokens: int = 10) -> PointMasks:
        """Decode each of (N, 2) `points`, a row and a column in pixels, as a prompt of one positive point.

        `embeddings` is a result of `encode_image`. The decoder sees only a square of `window_tokens` tokens a side
        around each point, which is shifted to lie inside the grid, and cropped where the grid is smaller. With 64
        tokens and a 1024 px image, this is the published network.
        """
        points = np.asarray(points, np.float64)
        _check_decoder_inputs(embeddings, points, window_tokens)
        self._check_weights()
        grid_shape = np.array(embeddings.shape[:2])
        window_shape = np.minimum(grid_shape, window_tokens)
        token_coordinates = (points + 0.5) / TOKEN_SIZE  # of the pixels' centers
        centered_origins = np.floor(token_coordinates - window_shape / 2 + 0.5).astype(np.int64)
        origins = np.clip(centered_origins, 0, grid_shape - window_shape)
        with _loading_lock:
            decoder = _load_decoder("cpu" if self.backend == "x86" else self.backend)
        logits, predicted_ious = decoder.decode_windows(embeddings, token_coordinates, origins, *window_shape.tolist())
        return PointMasks(logits, predicted_ious, origins * TOKEN_SIZE)

    def _check_weights(self) -> None:
        if self.weights_checksum != WEIGHTS.checksum:
            raise CoocError(
                f"weights_checksum {self.weights_checksum} is not that of {WEIGHTS.repository} in this version: "
                "install the same version of napari-cooc on the client and the workers."
            )


def _check_image(image: np.ndarray) -> None:
    valid_sizes = range(TOKEN_SIZE, MAX_IMAGE_SIZE + 1, TOKEN_SIZE)
    if image.shape[2:] != (3,) or any(size not in valid_sizes for size in image.shape[:2]):
        raise CoocError(
            f"image has shape {image.shape}: use (height, width, 3) with multiples of {TOKEN_SIZE} "
            f"up to {MAX_IMAGE_SIZE}."
        )
    if image.dtype != np.uint8:
        raise CoocError(f"image has dtype {image.dtype}: convert it to uint8.")


def _check_decoder_inputs(embeddings: np.ndarray, points: np.ndarray, window_tokens: int) -> None:
    if embeddings.shape[2:] != (EMBEDDING_SIZE,) or not embeddings.size:
        raise CoocError(f"embeddings has shape {embeddings.shape}: use (rows, columns, {EMBEDDING_SIZE}).")
    if points.shape[1:] != (2,):
        raise CoocError(f"points has shape {points.shape}: use (N, 2) rows and columns.")
    height, width = (size * TOKEN_SIZE for size in embeddings.shape[:2])
    is_inside = ((points >= 0) & (points < (height, width))).all(axis=1)
    if not is_inside.all():
        raise CoocError(
            f"points contains {points[~is_inside][0].tolist()}: use coordinates inside the {height} × {width} px image."
        )
    if not isinstance(window_tokens, int | np.integer) or not 1 <= window_tokens <= MAX_GRID_SIZE:
        raise CoocError(f"window_tokens is {window_tokens!r}: use an integer from 1 to {MAX_GRID_SIZE}.")


_loading_lock = threading.Lock()


@cache
def _load_encoder(backend: str) -> ImageEncoder:
    """Import `backend` and load the encoder's weights. The caller holds `_loading_lock`."""
    check_backend(backend)
    if backend == "x86":
        from napari_cooc.networks.x86.sam_encoder import X86ImageEncoder, extract_quantized_parameters

        parameters = load_weights(WEIGHTS, f"encoder-x86-v{CACHE_FORMAT_VERSION}", extract_quantized_parameters)
        return X86ImageEncoder(parameters)

    from napari_cooc.networks.sam_encoder import ImageEncoder

    parameters = load_weights(WEIGHTS, f"encoder-float32-v{CACHE_FORMAT_VERSION}", extract_encoder_parameters)
    return ImageEncoder(parameters, backend)


@cache
def _load_decoder(torch_device: str) -> MaskDecoder:
    """Import torch and load the decoder's weights. The caller holds `_loading_lock`."""
    check_backend(torch_device)
    from napari_cooc.networks.sam_decoder import MaskDecoder

    parameters = load_weights(WEIGHTS, f"decoder-v{CACHE_FORMAT_VERSION}", extract_decoder_parameters)
    return MaskDecoder(parameters, torch_device)
