import numpy as np
import pytest

from napari_cooc.masks.outliers import find_inliers
from napari_cooc.pipeline.cosegmentation import LEARNED_TRAINING


def make_embeddings(subgroup_size, similarity):
    """Return 20 unit embeddings of one class, and then a subgroup whose center has cosine `similarity` to theirs."""
    centers = np.array([[1, 0]] * 20 + [[similarity, (1 - similarity**2) ** 0.5]] * subgroup_size)
    variances = np.array([0.05] * 20 + [0.1] * subgroup_size)
    return np.hstack([(1 - variances[:, None]) ** 0.5 * centers, np.diag(variances**0.5)])


@pytest.mark.parametrize(
    ("subgroup_size", "similarity", "is_subgroup_inlier"),
    [(1, 0.9, True), (1, 0.78, False), (2, 0.78, False), (3, 0.78, True), (6, 0.65, False)],
)
def test_similar_subgroup_is_an_inlier_from_three_images(subgroup_size, similarity, is_subgroup_inlier):
    is_inlier, _ = find_inliers(make_embeddings(subgroup_size, similarity), LEARNED_TRAINING.similarity_bounds)
    assert is_inlier.tolist() == [True] * 20 + [is_subgroup_inlier] * subgroup_size
