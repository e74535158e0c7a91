"""Two-class linear discriminant analysis (LDA) of feature vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve


@dataclass(frozen=True)
class DiscriminantParameters:
    """Regularization of `DiscriminantFitter`."""

    shrinkage: float = 5e-4
    """Ridge term, as a fraction of the trace of the covariance, so that it increases with the feature count."""
    prior_weight: float = 2.0
    """Weight of the log prior odds. Bayes' rule gives 1, but self-training underestimates the within-class variance."""


DEFAULT_PARAMETERS = DiscriminantParameters()


class DiscriminantFitter:
    """Shrinkage LDA on fixed (N, D) float32 `vectors`. The covariance is factorized once and reused by each `fit`."""

    def __init__(self, vectors: np.ndarray, *, parameters: DiscriminantParameters = DEFAULT_PARAMETERS) -> None:
        self._prior_weight = parameters.prior_weight
        self._mean = vectors.mean(axis=0)
        self._centered_vectors = vectors - self._mean
        # The total covariance gives the same discriminant direction as the within-class covariance.
        covariance = (self._centered_vectors.T @ self._centered_vectors).astype(float) / len(vectors)
        ridge = parameters.shrinkage * np.trace(covariance) + 1e-12
        self._cholesky_factor = cho_factor(covariance + ridge * np.eye(len(covariance)))

    def fit(self, labels: np.ndarray) -> np.ndarray:
        """Fit a discriminant to (N,) boolean `labels`, and return (D + 1,) float32 weights with the bias last.

        The mean score of the positive class is 1 above that of the negative class, and the decision threshold is 0.5.
        If all labels are equal, the score is that constant label.
        """
        positive_fraction = np.float32(labels.mean())
        negative_fraction = 1 - positive_fraction
        if not 0 < positive_fraction < 1:
            return np.append(np.zeros_like(self._mean), positive_fraction)
        positive_sum = labels.astype(np.float32) @ self._centered_vectors
        class_mean_difference = positive_sum / (len(labels) * positive_fraction * negative_fraction)
        weights = cho_solve(self._cholesky_factor, class_mean_difference).astype(np.float32)
        weights /= max(weights @ class_mean_difference, 1e-12)

        total_variance = (self._centered_vectors @ weights).var()
        within_class_variance = max(float(total_variance - positive_fraction * negative_fraction), 0)
        log_prior_odds = np.log(positive_fraction / negative_fraction)
        bias = positive_fraction - weights @ self._mean + self._prior_weight * within_class_variance * log_prior_odds
        return np.append(weights, bias).astype(np.float32)


def compute_decision_scores(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Score (..., D) `vectors` with (D + 1,) `weights`, or with K discriminants as (D + 1, K). The bias is last."""
    return vectors @ weights[:-1] + weights[-1]
