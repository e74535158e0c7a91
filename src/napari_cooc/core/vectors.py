"""Operations on feature vectors."""

import numpy as np


def normalize_l2(vectors: np.ndarray) -> np.ndarray:
    """Scale (..., D) `vectors` to unit length. A zero vector stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors)).clip(min=1e-9)[..., None]
