import numpy as np
import pytest
from scipy import sparse

from napari_cooc.config.schema import PatchGraphSettings
from napari_cooc.hybrid_graph.patch_graph import solve_patch_graph
from napari_cooc.segmenters.superpixel_layout import segment_superpixel_layout

IS_LEFT_PATCH = np.tile(np.arange(8) < 4, (4, 1))


def solve_graph(patch_scores, word_scores, edge_column=32, **settings):
    """Solve 4×8 patches over 32×64 pixels that are red left of `edge_column`. The left patches have word 0."""
    image = np.full((32, 64, 3), (30, 30, 200), np.uint8)
    image[:, :edge_column] = (200, 30, 30)
    assignments = sparse.csr_array(np.column_stack([IS_LEFT_PATCH.ravel(), ~IS_LEFT_PATCH.ravel()]).astype(float))
    layout = segment_superpixel_layout(image, IS_LEFT_PATCH.shape)
    scores = np.array(patch_scores, float), np.array(word_scores, float)
    return solve_patch_graph(*scores, assignments, layout, PatchGraphSettings(**settings))


@pytest.mark.parametrize("restart", [0.25, 0.6, 1])
def test_uniform_likelihood_interpolates_the_patch_score_and_the_word_score(restart):
    patches, pixels = solve_graph(np.full((1, 4, 8), 0.8), [[0.2, 0.2]], restart=restart)
    assert (patches.shape, pixels.shape) == ((1, 4, 8), (1, 32, 64))
    for likelihoods in (patches, pixels):
        np.testing.assert_allclose(likelihoods, restart * 0.8 + (1 - restart) * 0.2, atol=1e-3)


def test_word_score_reaches_only_the_patches_of_that_word():
    patches, _ = solve_graph(np.zeros((1, 4, 8)), [[1, 0]], restart=0.25, alpha=0.01)
    np.testing.assert_allclose(patches[0], 0.75 * IS_LEFT_PATCH, atol=0.01)


def test_classes_are_solved_independently_and_scores_are_clipped():
    _, both = solve_graph([IS_LEFT_PATCH * 5 - 2, ~IS_LEFT_PATCH], [[1, 0], [0, 0.5]])
    np.testing.assert_array_equal(both[0], solve_graph([IS_LEFT_PATCH], [[1, 0]])[1][0])
    np.testing.assert_array_equal(both[1], solve_graph([~IS_LEFT_PATCH], [[0, 0.5]])[1][0])


def test_subregions_fill_a_hole_in_the_patch_scores():
    scores = IS_LEFT_PATCH.copy()
    scores[1, 1] = False
    assert solve_graph([scores], [[1, 0]], restart=1, alpha=0.05, subregions=0)[1][0, 12, 12] < 0.2
    assert solve_graph([scores], [[1, 0]], restart=1, alpha=0.05, subregions=10)[1][0, 12, 12] > 0.8


def test_subregions_move_the_outline_to_a_color_edge_within_a_patch():
    _, pixels = solve_graph([IS_LEFT_PATCH], [[1, 0]], edge_column=36, alpha=0.05, subregions=10)
    np.testing.assert_array_equal(pixels[0] > 0.5, np.tile(np.arange(64) < 36, (32, 1)))
