"""The hybrid graph over a grid of patches.

Its vertices are the patches (the paper's parts), superpixels, subregions, and the codebook's words. Directed edges
lead from the words, whose scores come from the whole set, to the patches that match them. Undirected edges join each
superpixel to the patches over it and to the subregions that it lies in.
"""

import numpy as np
from scipy import sparse

from napari_cooc.config.schema import PatchGraphSettings
from napari_cooc.core.geometry import rescale_points
from napari_cooc.hybrid_graph.solver import solve_hybrid_graph
from napari_cooc.segmenters.superpixel_layout import PATCH_PIXELS, SuperpixelLayout

SUBREGION_SCALE_WEIGHTS = (1, 1 / 3)  # of the fine and the coarse subregions


def solve_patch_graph(
    patch_scores: np.ndarray,
    word_scores: np.ndarray,
    word_assignments: sparse.csr_array,
    layout: SuperpixelLayout,
    settings: PatchGraphSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one frame's graph for each of K object classes.

    Parameters
    ----------
    patch_scores : (K, rows, columns) array
        Each patch's own evidence, from 0 to 1.
    word_scores : (K, word_count) array
        The fraction of each word's patches that lie on the object.
    word_assignments : (rows * columns, word_count) sparse array
        Each patch's soft assignment to the words.

    Returns
    -------
    patch_likelihoods : (K, rows, columns) float32 array
    pixel_likelihoods : (K, h, w) float32 array
        Over `layout.image`.
    """
    patch_count, word_count = word_assignments.shape
    association = _build_association(layout, patch_scores.shape[1:], word_count, settings.subregions)
    vertex_count = association.shape[0]
    no_edges = sparse.csr_array((vertex_count - word_count, patch_count))
    dependence = sparse.vstack([no_edges, word_assignments.T], format="csr")
    dependence.resize((vertex_count, vertex_count))

    prior = np.full((len(patch_scores), vertex_count), np.nan)
    prior[:, :patch_count] = patch_scores.clip(0, 1).reshape(-1, patch_count)
    # No edge leads to a word, so only the restart's fraction of its prior reaches it.
    prior[:, -word_count:] = word_scores / settings.restart
    solution = solve_hybrid_graph(dependence, association, settings.alpha, prior, settings.restart).astype(np.float32)
    patch_likelihoods = solution[:, :patch_count].reshape(patch_scores.shape)
    return patch_likelihoods, solution[:, patch_count:].take(layout.superpixels, axis=1)


def _build_association(
    layout: SuperpixelLayout, grid_shape: tuple[int, ...], word_count: int, subregion_weight: float
) -> sparse.csr_array:
    areas = np.bincount(layout.superpixels.ravel()) / PATCH_PIXELS**2
    centers = rescale_points(layout.centers, layout.superpixels.shape, grid_shape)
    patch_edges = _compute_bilinear_weights(centers, grid_shape) * areas
    subregion_edges = sparse.hstack(
        [
            sparse.csr_array((scale_weight * subregion_weight * areas, (np.arange(len(areas)), subregions)))
            for subregions, scale_weight in zip(layout.subregions, SUBREGION_SCALE_WEIGHTS, strict=True)
        ]
    )
    blocks = [
        [None, patch_edges, None, None],
        [patch_edges.T, None, subregion_edges, None],
        [None, subregion_edges.T, None, None],
        [None, None, None, sparse.csr_array((word_count, word_count))],
    ]
    return sparse.block_array(blocks, format="csr")


def _compute_bilinear_weights(points: np.ndarray, grid_shape: tuple[int, ...]) -> sparse.csr_array:
    """Return the (patch_count, N) weights with which four patches interpolate each of (N, 2) `points`."""
    last_patch = np.array(grid_shape) - 1
    corners, fractions = np.divmod(points.clip(0, last_patch), 1)
    offsets = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])[:, None]
    weights = np.where(offsets, fractions, 1 - fractions).prod(axis=2)
    patch_indices = np.minimum(corners.astype(int) + offsets, last_patch) @ (grid_shape[1], 1)
    point_indices = np.tile(np.arange(len(points)), 4)
    shape = grid_shape[0] * grid_shape[1], len(points)
    return sparse.csr_array((weights.ravel(), (patch_indices.ravel(), point_indices)), shape=shape)
