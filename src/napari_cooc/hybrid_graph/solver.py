"""The hybrid graph model (section 2.2)."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, eigsh, splu

from napari_cooc.errors import CoocError

MAX_DENSE_VERTICES = 10_000
MAX_SPARSE_VERTICES = 5_000_000
MAX_DIRECT_SOLVER_VERTICES = 600  # up to this size, LAPACK's direct eigensolver is faster than ARPACK
SYMMETRY_TOLERANCE = 1e-5  # relative to the largest association weight
RELATIVE_EIGENVALUE_SHIFT = 1e-9  # of shift-invert mode, relative to the largest diagonal entry
EIGENSOLVER_TOLERANCE = 1e-8
CONJUGATE_GRADIENT_TOLERANCE = 1e-6  # relative residual


def solve_hybrid_graph(
    dependence: Any, association: Any, alpha: float = 1.0, prior: np.ndarray | None = None, restart: float = 0
) -> np.ndarray:
    """Compute the likelihood π of each vertex of a graph with directed and undirected edges.

    With `restart` = 0 this is the paper's equation 4: π is the unit eigenvector for the smallest eigenvalue of
    (I − P)(I − Pᵀ) + αL, where L is the Laplacian of A. Its sign is chosen so that its sum is non-negative.

    With `restart` = r > 0, the random walk restarts from the prior e with probability r, and π minimizes
    ‖π − (1 − r)Pᵀπ − re‖² + απᵀLπ, which requires one linear solve.

    Parameters
    ----------
    dependence : (n, n) array or sparse matrix
        P, where P[i, j] is the probability of vertex j given vertex i. Rows sum to 1, or to 0 for a
        vertex that has no directed edges.
    association : (n, n) array or sparse matrix
        A, the symmetric, non-negative weights of the undirected edges.
    alpha : float
        α, the non-negative weight of the Laplacian term.
    prior : (n,) or (k, n) array, optional
        e, the prior score of each vertex. NaN marks a vertex without a prior, whose term is omitted from the norm.
        Each of k rows is solved separately on the same graph.
    restart : float
        r, from 0 to 1. It must be positive if and only if `prior` is given.

    Returns
    -------
    likelihood : (n,) or (k, n) float64 array

    References
    ----------
    G. Liu, Z. Lin, X. Tang and Y. Yu. A Hybrid Graph Model for Unsupervised Object Segmentation. ICCV 2007.
    """
    is_sparse = sparse.issparse(dependence) and sparse.issparse(association)
    _validate_vertex_count(dependence, association, is_sparse)  # before the conversion, which allocates
    dependence, association = (_convert_matrix(matrix, is_sparse) for matrix in (dependence, association))
    _validate_arguments(dependence, association, alpha, prior, restart)

    make_diagonal = sparse.diags_array if is_sparse else np.diag
    walk_matrix = make_diagonal(np.ones(dependence.shape[0])) - (1 - restart) * dependence  # W = I − (1 − r)P
    weighted_laplacian = alpha * (make_diagonal(association.sum(axis=1)) - association)  # αL
    if prior is None:
        return _compute_smallest_eigenvector(walk_matrix @ walk_matrix.T + weighted_laplacian)
    prior = np.asarray(prior, float)
    prior_rows = np.atleast_2d(prior)
    has_prior = ~np.isnan(prior_rows).any(axis=0)
    likelihood = _solve_with_restart(walk_matrix[:, has_prior], weighted_laplacian, restart * prior_rows[:, has_prior])
    return likelihood.reshape(prior.shape)


def _convert_matrix(matrix: Any, is_sparse: bool) -> Any:
    """Convert `matrix` to float64: a CSR array if `is_sparse`, and otherwise a dense array."""
    if is_sparse:
        return sparse.csr_array(matrix, dtype=float)
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, float)


def _validate_vertex_count(dependence: Any, association: Any, is_sparse: bool) -> None:
    vertex_count = max((*np.shape(dependence), *np.shape(association)), default=0)
    max_vertex_count = MAX_SPARSE_VERTICES if is_sparse else MAX_DENSE_VERTICES
    if vertex_count > max_vertex_count:
        remedy = (
            "merge vertices" if is_sparse else "merge vertices, or pass dependence and association as sparse arrays"
        )
        raise CoocError(f"The graph has {vertex_count:,} vertices, over {max_vertex_count:,}: {remedy}.")


def _validate_arguments(
    dependence: Any, association: Any, alpha: float, prior: np.ndarray | None, restart: float
) -> None:
    shape = dependence.shape
    if len(shape) != 2 or shape[0] != shape[1] or association.shape != shape or not shape[0]:
        raise CoocError(
            f"dependence and association must have the same shape (n, n), n > 0, not {shape} and {association.shape}."
        )
    for name, matrix in (("dependence", dependence), ("association", association)):
        if not (matrix.min() >= 0 and np.isfinite(matrix.max())):
            raise CoocError(f"{name} must be finite and non-negative, not from {matrix.min()} to {matrix.max()}.")
    if abs(association - association.T).max() > SYMMETRY_TOLERANCE * association.max():
        raise CoocError("association must be symmetric: pass (association + association.T) / 2.")
    if not (alpha >= 0 and 0 <= restart <= 1):
        raise CoocError(f"alpha must be non-negative and restart from 0 to 1, not alpha={alpha} and restart={restart}.")
    if (prior is None) != (restart == 0):
        raise CoocError(f"restart must be positive with a prior and 0 without one, not {restart}.")
    if prior is not None and np.shape(prior)[-1:] != shape[:1]:
        raise CoocError(f"prior must have shape ({shape[0]},) or (k, {shape[0]}), not {np.shape(prior)}.")


def _compute_smallest_eigenvector(matrix: Any) -> np.ndarray:
    """Return the unit eigenvector, with a non-negative sum, for the smallest eigenvalue of a symmetric PSD `matrix`."""
    vertex_count = matrix.shape[0]
    if vertex_count <= MAX_DIRECT_SOLVER_VERTICES:
        _, eigenvectors = scipy.linalg.eigh(_convert_matrix(matrix, is_sparse=False), subset_by_index=(0, 0))
    else:
        # No eigenvalue is negative, so the one nearest to a small negative shift is the smallest.
        shift = RELATIVE_EIGENVALUE_SHIFT * matrix.diagonal().max() or 1.0
        inverse = _build_shifted_inverse(matrix, shift)
        _, eigenvectors = eigsh(
            matrix, k=1, sigma=-shift, v0=np.ones(vertex_count), OPinv=inverse, tol=EIGENSOLVER_TOLERANCE
        )
    eigenvector = eigenvectors[:, 0]
    return eigenvector if eigenvector.sum() >= 0 else -eigenvector


def _build_shifted_inverse(matrix: Any, shift: float) -> LinearOperator:
    """Return the operator (`matrix` + `shift` · I)⁻¹, by sparse LU or dense Cholesky factorization."""
    vertex_count = matrix.shape[0]
    if sparse.issparse(matrix):
        lu_factor = splu((matrix + shift * sparse.eye_array(vertex_count)).tocsc())
        return LinearOperator(matrix.shape, lu_factor.solve, dtype=float)
    factor = scipy.linalg.cho_factor(matrix + shift * np.eye(vertex_count), overwrite_a=True)
    return LinearOperator(matrix.shape, lambda b: scipy.linalg.cho_solve(factor, b, check_finite=False), dtype=float)


def _solve_with_restart(walk_matrix: Any, weighted_laplacian: Any, scaled_priors: np.ndarray) -> np.ndarray:
    """Solve (W Wᵀ + αL) π = W·re for each row re of `scaled_priors`, by Jacobi-preconditioned conjugate gradients.

    The product W Wᵀ is never formed, because it is much denser than W.
    """
    walk_transpose = walk_matrix.T

    def multiply_vector(vector: np.ndarray) -> np.ndarray:
        return walk_matrix @ (walk_transpose @ vector) + weighted_laplacian @ vector

    operator = LinearOperator(weighted_laplacian.shape, multiply_vector, dtype=float)
    diagonal = (walk_matrix * walk_matrix).sum(axis=1) + weighted_laplacian.diagonal()
    preconditioner = sparse.diags_array(1 / np.maximum(diagonal, 1e-12))
    return np.array(
        [
            cg(operator, walk_matrix @ row, rtol=CONJUGATE_GRADIENT_TOLERANCE, M=preconditioner)[0]
            for row in scaled_priors
        ]
    )
