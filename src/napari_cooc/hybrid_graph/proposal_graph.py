"""Which mask proposals recur: the codebook refinement of section 4, with proposals as its parts.

A directed edge leads from each proposal to those that resemble it and lie elsewhere. An undirected edge joins two that
outline the same region, which share one vote, and confirm each other if they come from different magnifications.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from napari_cooc.core.proposals import Proposals


@dataclass(frozen=True)
class ProposalGraphParameters:
    agreement_weight: float = 0.15
    """Of a proposal's best IoU with one from another magnification, in its quality."""
    quality_temperature: float = 0.1
    """A vote falls by a factor of e for each such loss of quality."""
    min_voter_quality: float = 0.65
    max_voter_count: int = 1000
    duplicate_iou: float = 0.6
    max_voter_overlap: float = 0.2
    """As a fraction of the smaller proposal. A part does not vote for its whole."""
    population_weight: float = 0.5
    """Of the votes of other images, against 1 for all."""
    step_count: int = 3
    """Of the walk. Each step concentrates the likelihood further on the dominant population."""
    likelihood_weight: float = 0.08
    """Of the logarithm of the likelihood, in the score."""


PARAMETERS = ProposalGraphParameters()


@dataclass(frozen=True)
class Population:
    """Typical proposals of a set of images."""

    descriptors: np.ndarray
    votes: np.ndarray
    """Their sum is that of a mean image."""
    minorities: np.ndarray | None = None
    """The descriptors of other kinds that recur, which count as typical too."""


@dataclass(frozen=True)
class ProposalScores:
    scores: np.ndarray
    """Quality, less a penalty for being atypical."""
    likelihoods: np.ndarray
    """From 0 to 1, which is as typical as the population's mean."""
    votes: np.ndarray
    """Each proposal's share in the population."""


def score_proposals(
    proposals: Proposals, overlaps: csr_array, size_weights: np.ndarray, population: Population | None = None
) -> ProposalScores:
    """`size_weights` scales each proposal's vote."""
    if not len(proposals):
        return ProposalScores(np.zeros(0), np.zeros(0), np.zeros(0))
    pairs = overlaps.tocoo()
    (rows, columns), areas = pairs.coords, proposals.areas
    ious = pairs.data / (areas[rows] + areas[columns] - pairs.data)
    agreements = np.zeros(len(proposals))
    np.maximum.at(agreements, rows, ious * (proposals.zooms[rows] != proposals.zooms[columns]))
    qualities = proposals.qualities + PARAMETERS.agreement_weight * (agreements.clip(0.6, 0.9) - 0.8)

    duplicate_counts = 1 + np.bincount(rows, ious > PARAMETERS.duplicate_iou, len(proposals))
    reliabilities = np.exp((qualities.clip(max=0.95) - 0.95) / PARAMETERS.quality_temperature)
    weights = reliabilities * size_weights * proposals.completeness / duplicate_counts
    weights *= qualities > PARAMETERS.min_voter_quality
    voters = np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), PARAMETERS.max_voter_count)]
    edges = compute_similarities(proposals.descriptors, proposals.descriptors[voters])
    edges *= overlaps[:, voters].toarray() <= PARAMETERS.max_voter_overlap * np.minimum.outer(areas, areas[voters])
    edges[voters, np.arange(len(voters))] = 0

    prior = np.zeros(len(proposals))
    if population is not None:
        prior = compute_similarities(proposals.descriptors, population.descriptors) @ population.votes
        prior *= PARAMETERS.population_weight / (1 - PARAMETERS.population_weight)
    likelihoods = np.ones(len(proposals))
    for _ in range(PARAMETERS.step_count):
        support = edges @ (weights * likelihoods)[voters] + prior + 1e-9
        likelihoods = (support / np.average(support, weights=weights * support + 1e-30)).clip(max=1.5)
    votes = weights * likelihoods
    if population is not None and population.minorities is not None:
        similarities = compute_similarities(proposals.descriptors, population.minorities)
        likelihoods = np.maximum(likelihoods, similarities.max(axis=1) ** 2)
    scores = qualities + PARAMETERS.likelihood_weight * np.log(likelihoods.clip(1e-4, 1))
    return ProposalScores(scores, likelihoods.clip(max=1), votes)


def compute_similarities(descriptors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (N, M) Gaussian kernel of unit width."""
    squared_distances = (descriptors**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * descriptors @ others.T
    return np.exp(-squared_distances.clip(min=0) / 2)
