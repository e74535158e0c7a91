import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

import napari_cooc as cooc


def make_random_graph(vertex_count, seed=0):
    rng = np.random.default_rng(seed)
    dependence, association = rng.random((2, vertex_count, vertex_count)) * (
        rng.random((2, vertex_count, vertex_count)) < 8 / vertex_count
    )
    dependence += np.roll(np.eye(vertex_count), 1, axis=1)
    dependence[vertex_count // 2 :] = 0
    dependence[: vertex_count // 2] /= dependence[: vertex_count // 2].sum(axis=1, keepdims=True)
    return dependence, association + association.T


def compute_cut_cost(association, x):
    return (association * np.subtract.outer(x, x) ** 2).sum() / 2


def test_likelihood_without_undirected_edges_is_the_stationary_distribution():
    likelihood = cooc.solve_hybrid_graph([[0.9, 0.1], [0.5, 0.5]], np.zeros((2, 2)), 1)
    np.testing.assert_allclose(likelihood, np.array([5, 1]) / np.sqrt(26))


def test_two_vertex_graph_matches_the_closed_form_solution():
    # The matrix is [[1, -1], [-1, 2]], whose smallest eigenvalue has the eigenvector (φ, 1).
    likelihood = cooc.solve_hybrid_graph([[1, 0], [0, 0]], [[0, 1], [1, 0]], 1)
    assert likelihood[0] / likelihood[1] == pytest.approx((1 + np.sqrt(5)) / 2)


def test_likelihood_minimizes_the_published_objective():
    dependence, association = make_random_graph(8)

    def compute_objective(x):
        return (((dependence.T @ x - x) ** 2).sum() + 0.3 * compute_cut_cost(association, x)) / (x @ x)

    minimizer = minimize(compute_objective, np.ones(8)).x
    np.testing.assert_allclose(
        cooc.solve_hybrid_graph(dependence, association, 0.3), minimizer / np.linalg.norm(minimizer), atol=1e-4
    )


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_matrix])
def test_iterative_eigensolver_matches_a_full_eigendecomposition(convert_matrix):
    dependence, association = make_random_graph(700)
    walk_matrix = np.eye(700) - dependence
    expected = np.linalg.eigh(walk_matrix @ walk_matrix.T + np.diag(association.sum(axis=1)) - association)[1][:, 0]
    likelihood = cooc.solve_hybrid_graph(convert_matrix(dependence), convert_matrix(association), 1)
    np.testing.assert_allclose(likelihood, expected * np.sign(expected.sum()), atol=1e-6)


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
def test_likelihood_with_restart_minimizes_the_restart_objective(convert_matrix):
    dependence, association = make_random_graph(8)
    prior = np.array([1, 0, 0.5, 1, 0, 0.2, np.nan, np.nan])

    def compute_objective(x):
        return np.nansum((x - 0.3 * dependence.T @ x - 0.7 * prior) ** 2) + 0.5 * compute_cut_cost(association, x)

    likelihood = cooc.solve_hybrid_graph(convert_matrix(dependence), convert_matrix(association), 0.5, prior, 0.7)
    np.testing.assert_allclose(likelihood, minimize(compute_objective, np.ones(8)).x, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((np.eye(2), np.eye(3), 1), "same shape"),
        ((np.eye(2), [[0, 1], [0, 0]], 1), "symmetric"),
        ((np.full((2, 2), np.nan), np.eye(2), 1), "dependence must be finite"),
        ((np.eye(2), np.eye(2), 1, None, 0.5), "restart must be positive with a prior"),
        ((np.eye(2), np.eye(2), 1, np.ones(3), 0.5), "prior must have shape"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    with pytest.raises(cooc.CoocError, match=expected_message):
        cooc.solve_hybrid_graph(*arguments)
