"""SLIC superpixels (Achanta et al., 2012)."""

import numpy as np


def segment_superpixels(image: np.ndarray, superpixel_count: int, *, max_iterations: int = 5) -> np.ndarray:
    """Segment an (H, W, 3) RGB `image` into about `superpixel_count` regions. Returns (H, W) int32 labels from 0."""
    from skimage.segmentation import slic

    return slic(image, n_segments=int(superpixel_count), max_num_iter=max_iterations, start_label=0).astype(np.int32)
