"""Running an image segmenter that a setting names."""

from collections.abc import Callable

import numpy as np

from napari_cooc.config.segmenters import FUNCTION_PLACEHOLDER, SegmenterSpec, parse_segmenter
from napari_cooc.errors import CoocError
from napari_cooc.segmenters.mean_shift import mean_shift
from napari_cooc.segmenters.superpixels import segment_superpixels

IMAGE_SEGMENTERS: dict[str, Callable[..., np.ndarray]] = {"mean_shift": mean_shift, "superpixels": segment_superpixels}


def segment_image(spec: SegmenterSpec, image: np.ndarray) -> np.ndarray:
    """Return (H, W) labels from 0 for an RGB uint8 `image`."""
    if spec == FUNCTION_PLACEHOLDER:
        raise CoocError(
            "contexts.segmenters held a Python function, which a saved result does not keep: pass it again."
        )
    name, arguments = parse_segmenter(spec)
    labels = np.asarray((spec if callable(spec) else IMAGE_SEGMENTERS[name])(image, *arguments))
    if labels.shape != image.shape[:2] or labels.dtype.kind not in "biu" or labels.min() < 0:
        raise CoocError(f"The segmenter {spec} must return whole numbers from 0, in the image's shape.")
    return labels
