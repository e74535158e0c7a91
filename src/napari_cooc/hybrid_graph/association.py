"""The homogeneous association matrix (section 3.2.3)."""

import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.config.schema import GraphSettings

MAX_EXPONENT = 50  # weights below exp(−50) are set to 0, because subnormal floats slow down the solver


def compute_spatial_association(
    part_points: np.ndarray,
    superpixel_centers: np.ndarray,
    subregion_labels: np.ndarray,
    settings: GraphSettings,
    *,
    distance_unit: float = 1.5,
) -> np.ndarray:
    """Compute equation 6: exp(−κ₁d²) between vertices of the same type, and exp(−κ₂d) between a part and a superpixel.

    Superpixels in the same subregion have an additional weight of 1.

    Parameters
    ----------
    part_points, superpixel_centers : (P, 2) and (S, 2) arrays
        Coordinates, in pixels at the working resolution.
    subregion_labels : (S,) int array
        The subregion of each superpixel.
    settings : GraphSettings
        Provides κ₁ and κ₂.
    distance_unit : float
        Pixels per unit of d, which the paper does not specify.

    Returns
    -------
    association : (P + S, P + S) float64 array
        Parts precede superpixels.
    """
    part_count = len(part_points)
    coordinates = np.concatenate([part_points, superpixel_centers]) / distance_unit
    distances = cdist(coordinates, coordinates)
    is_part = np.arange(len(coordinates)) < part_count
    is_same_type = is_part[:, None] == is_part
    exponents = np.where(is_same_type, settings.kappa1 * distances**2, settings.kappa2 * distances)
    association = np.exp(-exponents) * (exponents < MAX_EXPONENT)
    association[part_count:, part_count:] += subregion_labels[:, None] == subregion_labels
    return association
