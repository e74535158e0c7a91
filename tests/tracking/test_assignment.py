import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from napari_cooc.tracking.assignment import match_pairs, score_matches


@given(st.integers(0, 2**32 - 1))
def test_matching_has_the_greatest_sum_of_gains(seed):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=rng.integers(1, 8, 2))
    rows, columns = np.nonzero(rng.random(gains.shape) < 0.7)
    dense = np.zeros(gains.shape)
    dense[rows, columns] = gains[rows, columns].clip(min=0)
    matches = match_pairs(3 * rows, 5 * columns, gains[rows, columns])
    assert len(set(rows[matches])) == len(set(columns[matches])) == len(matches)
    assert np.isclose(gains[rows, columns][matches].sum(), dense[linear_sum_assignment(dense, maximize=True)].sum())


def test_match_with_an_equal_rival_scores_a_half_and_one_without_scores_1():
    rows, columns, gains = np.array([0, 0, 1]), np.array([0, 1, 2]), np.array([20.0, 20.0, 20.0])
    np.testing.assert_allclose(score_matches(rows, columns, gains, np.array([0, 2])), [0.5, 1], atol=1e-6)
