"""Mask proposals from SAM, prompted at blobs and on a grid."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from napari_cooc.core.geometry import iterate_tiles
from napari_cooc.core.hues import make_hues
from napari_cooc.core.proposals import Proposals, suppress_duplicates
from napari_cooc.core.regions import compute_disc_widths
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.core.views import View
from napari_cooc.features.outlines import make_proposals, measure_outline
from napari_cooc.networks.sam import TOKEN_SIZE, PointMasks, Sam
from napari_cooc.networks.sam_parameters import EMBEDDING_SIZE

LOGIT_STRIDE = 4


@dataclass(frozen=True)
class PromptParameters:
    """Lengths are in the view's pixels."""

    tile_tokens: int = 24
    margin_tokens: int = 2
    pixels_per_prompt: int = 1000
    min_prompt_count: int = 64
    blob_fraction: float = 0.6
    """Of the prompts. The others lie on a grid."""
    blob_sigma: float = 5.0
    min_predicted_iou: float = 0.6
    max_predicted_iou: float = 0.97
    """Differences above this mean nothing."""
    stability_weight: float = 0.2
    """Stability is the IoU of the masks at logits of -1 and 1."""
    fragmentation_weight: float = 0.5
    """Of the area in holes and stray components, as a fraction of the outline's."""
    min_width: float = 20.0
    """Narrower masks are unreliable."""
    width_weight: float = 0.1
    embedding_scale: float = 0.7


PARAMETERS = PromptParameters()


@dataclass(frozen=True)
class PromptedProposer:
    network: Sam
    object_width: ClassVar[float] = 32.0

    def propose_masks(self, view: View) -> Proposals:
        image = (view.image @ make_hues(view.image.shape[2])).round().astype(np.uint8)
        embeddings = self._encode_tiles(image)
        masks = self.network.decode_points(embeddings, choose_prompts(view.image))
        logit_coordinates = np.indices(masks.logits.shape[2:]) * LOGIT_STRIDE
        qualities = _score_masks(masks, image.shape[:2])
        outlines, kept_qualities, mean_embeddings = [], [], []
        for point, rank in _find_distinct_masks(masks, qualities, image.shape[1]):
            logits, origin = masks.logits[point, rank], masks.origins[point]
            mask = cv2.resize(logits, None, fx=LOGIT_STRIDE, fy=LOGIT_STRIDE) > 0
            if outline := measure_outline(view, mask, origin):
                fragmentation = abs(np.count_nonzero(mask) / outline.area - 1)
                narrowness = max(0, np.log(PARAMETERS.min_width / compute_disc_widths(outline.area)))
                penalty = PARAMETERS.fragmentation_weight * fragmentation + PARAMETERS.width_weight * narrowness
                rows, columns = (logit_coordinates[:, logits > 0] + origin[:, None]) // TOKEN_SIZE
                outlines.append(outline)
                kept_qualities.append(qualities[point, rank] - penalty)
                mean_embeddings.append(embeddings[rows, columns].mean(axis=0))
        appearances = np.reshape(mean_embeddings, (len(outlines), embeddings.shape[2])) - embeddings.mean(axis=(0, 1))
        appearances = normalize_l2(appearances) / PARAMETERS.embedding_scale
        return make_proposals(view, outlines, np.array(kept_qualities), appearances)

    def _encode_tiles(self, image: np.ndarray) -> np.ndarray:
        """Join the embeddings of overlapping tiles into one grid, so that a mask can cross their boundaries."""
        grid_shape = image.shape[0] // TOKEN_SIZE, image.shape[1] // TOKEN_SIZE
        embeddings = np.empty((*grid_shape, EMBEDDING_SIZE), np.float32)
        for tile, padded, crop in iterate_tiles(grid_shape, PARAMETERS.tile_tokens, PARAMETERS.margin_tokens):
            rows, columns = (slice(axis.start * TOKEN_SIZE, axis.stop * TOKEN_SIZE) for axis in padded)
            embeddings[tile] = self.network.encode_image(image[rows, columns])[crop]
        return embeddings


def choose_prompts(image: np.ndarray) -> np.ndarray:
    """Return (N, 2) points in an (h, w, C) `image`: its strongest bright and dark blobs, and a grid."""
    height, width = image.shape[:2]
    count = max(PARAMETERS.min_prompt_count, height * width // PARAMETERS.pixels_per_prompt)
    grey, sigma = image.mean(axis=2), PARAMETERS.blob_sigma
    response = cv2.GaussianBlur(grey, (0, 0), sigma) - cv2.GaussianBlur(grey, (0, 0), 2 * sigma)
    window = np.ones((int(3 * sigma),) * 2, np.uint8)
    is_extremum = (response == cv2.dilate(response, window)) | (response == cv2.erode(response, window))
    order = np.argsort(-np.abs(response[is_extremum]), kind="stable")
    blobs = np.argwhere(is_extremum)[order[: int(PARAMETERS.blob_fraction * count)]]
    step = np.sqrt(height * width / (count - len(blobs)))
    grid = np.mgrid[min(step, height) / 2 : height : step, min(step, width) / 2 : width : step]
    return np.vstack([blobs, grid.reshape(2, -1).T])


def _score_masks(masks: PointMasks, size: tuple[int, ...]) -> np.ndarray:
    """Return (N, 3) qualities, which are -inf for doubtful masks and for those that their window cuts off."""
    logits, is_inside = masks.logits, masks.logits > 0
    stability = (logits > 1).sum(axis=(2, 3)) / (logits > -1).sum(axis=(2, 3)).clip(min=1)
    stops = masks.origins + np.multiply(logits.shape[2:], LOGIT_STRIDE)
    is_inner_edge = np.hstack([masks.origins > 0, stops < size])[:, None]
    edges = is_inside[:, :, 0], is_inside[..., 0], is_inside[:, :, -1], is_inside[..., -1]
    is_cut = (np.stack([edge.any(axis=2) for edge in edges], axis=2) & is_inner_edge).any(axis=2)
    qualities = masks.predicted_ious.clip(max=PARAMETERS.max_predicted_iou)
    qualities = qualities + PARAMETERS.stability_weight * (stability - 1)
    return np.where(is_cut | (masks.predicted_ious < PARAMETERS.min_predicted_iou), -np.inf, qualities)


def _find_distinct_masks(masks: PointMasks, qualities: np.ndarray, image_width: int) -> np.ndarray:
    """Return the (point, rank) of each mask with a finite quality that no better mask duplicates."""
    candidates = np.argwhere(np.isfinite(qualities) & (masks.logits > 0).any(axis=(2, 3)))
    pixel_lists = [
        (np.argwhere(masks.logits[point, rank] > 0) + masks.origins[point] // LOGIT_STRIDE) @ (image_width, 1)
        for point, rank in candidates
    ]
    return candidates[suppress_duplicates(pixel_lists, qualities[*candidates.T])]
