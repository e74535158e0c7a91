"""Choosing among a frame's proposals: those that are well outlined, and that recur."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.geometry import compute_scaled_size
from napari_cooc.core.proposals import Proposals
from napari_cooc.core.types import Frame, Tokens
from napari_cooc.core.views import read_intensity
from napari_cooc.hybrid_graph.proposal_graph import Population, ProposalScores, score_proposals
from napari_cooc.masks.contrast_fusion import fuse_with_contrast
from napari_cooc.masks.packing import pack_proposals
from napari_cooc.models.scribbles import iterate_scribbles


@dataclass(frozen=True)
class ChoiceParameters:
    score_margin: float = 0.22
    min_score_range: tuple[float, float] = (0.58, 0.75)
    """The minimum score lies that far below the population's mean score, within this range."""
    min_population_score: float = 0.74
    """With a lower mean score it is noise or texture, and the top of that range applies."""
    area_exponent: float = 0.4
    """A proposal's value is its score above the minimum, times its area to this power."""
    doubt_margin: float = 0.1
    """A rejected proposal that scores within this of the minimum may still be an object."""
    hint_weight: float = 0.5
    """What a proposal gains, or loses, by being just like one under a scribble."""
    hint_bandwidth: float = 0.5
    """As a fraction of the squared distance from a hint to most of the population."""
    max_exemplar_count: int = 1000
    max_alternative_count: int = 300
    """Of the rejected proposals that a result shows."""
    max_drawing_side: int = 1024


PARAMETERS = ChoiceParameters()


@dataclass(frozen=True)
class Hints:
    """The proposal under each scribble."""

    descriptors: np.ndarray
    signs: np.ndarray
    """1 for "this" and -1 for "not this"."""


@dataclass(frozen=True)
class Choice:
    proposals: Proposals
    scores: ProposalScores
    rows: np.ndarray
    """The accepted proposals, best first."""
    is_vetoed: np.ndarray
    """For each proposal, whether it is rejected and resembles one under a scribble of "not this"."""
    is_represented: np.ndarray
    """For each proposal, whether it is accepted, or duplicates one that is."""
    is_free: np.ndarray
    """For each proposal, whether it lies mostly outside the accepted ones."""
    min_score: float
    expected_sign: int = 0
    """See `fuse_with_contrast`."""

    @property
    def accepted(self) -> Proposals:
        return self.proposals.select_rows(self.rows)

    def label_instances(self, frame: Frame, box: np.ndarray, max_side: int) -> np.ndarray:
        """Return the labels of `box` of `frame`, at no more than `max_side`. Accepted row i has label i + 1."""
        intensity = read_intensity(frame, box, max_side)
        labels = self.accepted.draw_labels(box, intensity.shape)
        is_vetoed = self.proposals.select_rows(self.is_vetoed).draw_labels(box, intensity.shape) > 0
        return fuse_with_contrast(labels, intensity, self.expected_sign, is_vetoed & (labels == 0))

    def list_rejected(self, frame_size: Sequence[int]) -> Tokens:
        """Return a token without a word for each of the best proposals that are neither accepted nor like those."""
        rows, proposals = self._find_alternatives(), self.proposals
        centers = proposals.boxes[rows].reshape(-1, 2, 2).mean(axis=1) - 0.5
        scores = self.scores.scores[rows].clip(0, 1).astype(np.float32)
        return Tokens(centers, np.full(len(rows), -1, np.int32), np.array(frame_size), scores, proposals.widths[rows])

    def draw_candidates(self, frame_size: Sequence[int]) -> np.ndarray:
        """Return small uint16 labels of the frame with the accepted and rejected proposals, the smallest on top."""
        rows = np.concatenate([self.rows, self._find_alternatives()])
        candidates = self.proposals.select_rows(rows[np.argsort(self.proposals.areas[rows], kind="stable")])
        size = compute_scaled_size(frame_size, min(PARAMETERS.max_drawing_side, max(frame_size)))
        return candidates.draw_labels((0, 0, *frame_size), size).astype(np.uint16)

    def _find_alternatives(self) -> np.ndarray:
        order = np.argsort(-self.proposals.qualities, kind="stable")
        return order[~self.is_represented[order]][: PARAMETERS.max_alternative_count]

    @property
    def doubtful(self) -> Proposals:
        is_close = self.scores.scores > self.min_score - PARAMETERS.doubt_margin
        return self.proposals.select_rows(is_close & self.is_free & ~self.is_vetoed)

    @property
    def object_width(self) -> float:
        """The median width of the typical accepted proposals, or 0 if there are none."""
        widths, votes = self.proposals.widths[self.rows], self.scores.votes[self.rows]
        return float(np.quantile(widths, 0.5, weights=votes / widths**2, method="inverted_cdf")) if votes.any() else 0.0


def choose_proposals(
    proposals: Proposals, weights: np.ndarray, population: Population | None = None, hints: Hints | None = None
) -> Choice:
    """`weights` scales each proposal's vote."""
    overlaps = proposals.measure_overlaps()
    scores = score_proposals(proposals, overlaps, weights, population)
    min_score = _compute_min_score(scores)
    verdicts = np.zeros(len(proposals))
    if hints is not None and len(proposals):
        votes = _compare_with_hints(proposals, scores.votes, hints) * hints.signs
        verdicts = votes.max(axis=1, initial=0) + votes.min(axis=1, initial=0)
        scores = replace(scores, scores=scores.scores + PARAMETERS.hint_weight * verdicts)
    values = (scores.scores - min_score) * proposals.areas**PARAMETERS.area_exponent
    rows = pack_proposals(values, proposals.areas, overlaps)
    rows = rows[np.argsort(-scores.scores[rows], kind="stable")]

    shared = overlaps[:, rows].tocoo()
    unions = proposals.areas[shared.row] + proposals.areas[rows[shared.col]] - shared.data
    is_represented = np.isin(np.arange(len(proposals)), [*rows, *shared.row[shared.data > unions / 2]])
    is_free = ~is_represented & (shared.sum(axis=1) < proposals.areas / 5)
    return Choice(proposals, scores, rows, (verdicts < -0.5) & (values < 0), is_represented, is_free, min_score)


def _compute_min_score(scores: ProposalScores) -> float:
    low, high = PARAMETERS.min_score_range
    mean_score = scores.scores @ scores.votes / (scores.votes.sum() + 1e-30)
    return (
        high
        if mean_score < PARAMETERS.min_population_score
        else float(np.clip(mean_score - PARAMETERS.score_margin, low, high))
    )


def _compare_with_hints(proposals: Proposals, votes: np.ndarray, hints: Hints) -> np.ndarray:
    """Return (N, H) similarities. A hint on a member of the population reaches only the part that is most like it."""
    squared_distances = cdist(proposals.descriptors, hints.descriptors, "sqeuclidean")
    typical = np.quantile(squared_distances, 0.75, axis=0, weights=votes + 1e-12, method="inverted_cdf")
    return np.exp(-squared_distances / (PARAMETERS.hint_bandwidth * typical).clip(1e-3, 2))


def collect_population(choices: Sequence[Choice]) -> Population | None:
    """Return the accepted proposals of several frames, if there are any."""
    if not (nonempty := [choice for choice in choices if len(choice.rows)]):
        return None
    descriptors = np.concatenate([choice.proposals.descriptors[choice.rows] for choice in nonempty])
    votes = np.concatenate([choice.scores.votes[choice.rows] for choice in nonempty])
    stride = 1 + len(votes) // PARAMETERS.max_exemplar_count
    return Population(descriptors[::stride], votes[::stride] * stride / len(choices))


def collect_hints(frames: Sequence[tuple[Proposals, np.ndarray]]) -> Hints | None:
    """Each of `frames` has its proposals, and its (Y, X) scribbles."""
    descriptors, signs = [], []
    for proposals, scribbles in frames:
        for mask, is_foreground in iterate_scribbles(scribbles):
            is_candidate = proposals.measure_contained_fractions(np.argwhere(mask) + 0.5) > 0.5
            if is_candidate.any():
                descriptors.append(proposals.descriptors[np.where(is_candidate, proposals.qualities, -np.inf).argmax()])
                signs.append(1 if is_foreground else -1)
    return Hints(np.array(descriptors), np.array(signs)) if signs else None
