import numpy as np
import pytest

from napari_cooc.networks.token_merging import merge_similar_tokens


def merge_grid(class_ids, max_cost=0.15, max_patch_count=16):
    """Merge a grid of tokens with norm 5 that are one-hot in `class_ids`. The class token has class id 0."""
    embeddings = np.eye(3, dtype=np.float32)[np.append(0, class_ids)]
    token_indices = 1 + np.arange(np.size(class_ids)).reshape(np.shape(class_ids))
    return merge_similar_tokens(5 * embeddings, embeddings, token_indices, max_cost, max_patch_count)


def test_only_similar_adjacent_tokens_merge_and_the_class_token_stays_first():
    class_ids = [[0, 0, 1, 0], [0, 2, 1, 0]]
    tokens, indices = merge_grid(class_ids)
    assert len(tokens) == 5 and indices.min() == 1
    assert indices[0, 0] == indices[0, 1] == indices[1, 0] != indices[0, 3] == indices[1, 3]
    np.testing.assert_allclose(tokens[indices], 5 * np.eye(3)[class_ids], atol=1e-5)


def test_a_token_represents_at_most_max_patch_count_patches():
    _, token_indices = merge_grid(np.zeros((6, 6), int), max_patch_count=4)
    assert np.bincount(token_indices.ravel()).max() == 4


def test_zero_max_cost_merges_nothing():
    tokens, _ = merge_grid([[0, 0, 0]], max_cost=0)
    assert len(tokens) == 4


def test_merging_preserves_the_norm():
    tokens, _ = merge_grid([[1, 2]], max_cost=2)
    assert len(tokens) == 2 and np.linalg.norm(tokens[1]) == pytest.approx(5)
