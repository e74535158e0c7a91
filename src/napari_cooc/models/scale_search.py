"""Proposals for one frame, at whatever scale its objects have, and the model that needs nothing else."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from skimage.segmentation import relabel_sequential

from napari_cooc.core.proposals import Proposals
from napari_cooc.core.protocols import MaskProposer
from napari_cooc.core.types import Frame, ProbabilityMaps
from napari_cooc.core.views import Box, fit_tone_curve, read_view, sample_levels
from napari_cooc.hybrid_graph.proposal_graph import Population
from napari_cooc.models.recurrence import Choice, Hints, choose_proposals

SIZE_MULTIPLE = 16  # of a view's sides
MAX_MAP_SIDE = 4096
UNPROPOSED_SCORE = 0.62  # of an instance that only a threshold found


@dataclass(frozen=True)
class SearchParameters:
    """A side is that of a square of the same area, in multiples of the width that the proposer outlines best."""

    coarsest_side: float = 3.0
    """Of the whole frame, at the least magnification."""
    max_whole_side: float = 8.0
    """At a magnification where the frame is larger, only its busiest part is probed."""
    probe_side: float = 5.5
    min_probe_discount: float = 0.2
    sample_side: float = 18.0
    """Of the part that is covered at the objects' own scale, to learn from."""
    max_side: float = 60.0
    """Of a frame that is segmented by proposals alone."""
    min_object_width: float = 18.0
    """In the frame's pixels: the objects that the last probe is made for. It also sees those of half the width."""
    max_width_change: float = 1.3
    """The ratio between the object widths after two consecutive probes, below which the second confirms the first."""
    min_clear_coverage: float = 0.03
    """The sum of a clear population's votes, which are fractions of the frame."""
    min_clear_count: int = 3
    zoom_tolerance: tuple[float, float] = (0.8, 1.7)
    """A view within these ratios of the objects' ideal magnification is not repeated."""
    max_zoom: float = 3.0


PARAMETERS = SearchParameters()


@dataclass(frozen=True)
class ProposalWeights:
    population: Population | None = None
    hints: Hints | None = None
    expected_sign: int = 0
    """1 if most frames show their objects bright on a plain background, -1 if dark, and otherwise 0."""


@dataclass(frozen=True)
class FrameProposals:
    proposals: Proposals
    object_width: float
    """In the frame's pixels, or 0 if nothing recurs."""
    boxes: np.ndarray
    """(K, 4): the parts of the frame that were covered at that scale."""
    frame_size: np.ndarray

    @property
    def is_complete(self) -> bool:
        return np.array_equal(self.boxes[0], (0, 0, *self.frame_size))

    def make_choice(self, weights: ProposalWeights) -> Choice:
        choice = choose_proposals(
            self.proposals, self.proposals.areas / self.frame_size.prod(), weights.population, weights.hints
        )
        return replace(choice, expected_sign=weights.expected_sign)


@dataclass(frozen=True)
class ProposalExtractor:
    proposer: MaskProposer
    object_width: float = 0.0
    """In the frame's pixels. 0 searches for it."""

    def extract_features(self, frame: Frame) -> FrameProposals:
        """Probe an octave series of magnifications, and then cover the frame, or part of it, at the objects' own."""
        viewer, unit = _FrameViewer(frame, self.proposer), self.proposer.object_width
        if self.object_width:
            probes, width = [viewer.make_probe(viewer.choose_zoom(self.object_width) / 2)], self.object_width
        else:
            probes, width = _search_object_width(viewer, unit)
        proposals = Proposals.concatenate([probe.proposals for probe in probes])

        (low, high), zoom, boxes = PARAMETERS.zoom_tolerance, viewer.choose_zoom(width or unit), [viewer.whole_box]
        if width and not any(probe.box == viewer.whole_box and low <= probe.zoom / zoom <= high for probe in probes):
            boxes = viewer.choose_sample_boxes(zoom)
            proposals = Proposals.concatenate([proposals, *(viewer.propose_masks(box, zoom) for box in boxes)])
        return FrameProposals(proposals, width, np.array(boxes), np.array(frame.size))


@dataclass(frozen=True)
class ProposalModel:
    """Takes each frame's own proposals. The weights of the set only add votes."""

    proposer: MaskProposer
    weights: ProposalWeights

    def predict_probabilities(self, frame: Frame, features: FrameProposals) -> ProbabilityMaps:
        viewer, proposals = _FrameViewer(frame, self.proposer), features.proposals
        if not features.is_complete:
            max_zoom = PARAMETERS.max_side * self.proposer.object_width / viewer.side
            zoom = min(viewer.choose_zoom(features.object_width), max_zoom)
            proposals = Proposals.concatenate([proposals, viewer.propose_masks(viewer.whole_box, zoom)])
        choice = replace(features, proposals=proposals).make_choice(self.weights)
        labels = choice.label_instances(frame, np.array(viewer.whole_box), MAX_MAP_SIDE)
        scores = np.full(max(labels.max(), len(choice.rows)) + 1, UNPROPOSED_SCORE, np.float32)
        scores[: len(choice.rows) + 1] = np.append(0, choice.scores.scores[choice.rows]).clip(0, 1)
        rejected, candidates = choice.list_rejected(frame.size), choice.draw_candidates(frame.size)
        return ProbabilityMaps(scores[labels][None], rejected, candidates, labels=relabel_sequential(labels)[0])


class _Probe(NamedTuple):
    proposals: Proposals
    box: Box
    zoom: float
    energy_fraction: float
    """The part of the frame's contrast that lies in `box`."""

    @property
    def area_weight(self) -> float:
        """The factor from areas in `box` to areas in the frame. It is discounted, since `box` is the busiest part."""
        return max(self.energy_fraction**0.5, PARAMETERS.min_probe_discount) / self.energy_fraction


def _search_object_width(viewer: _FrameViewer, unit: float) -> tuple[list[_Probe], float]:
    """Probe from coarse to fine, until a population is clear at a magnification that resolves it."""
    min_zoom = PARAMETERS.coarsest_side * unit / viewer.side
    max_zoom = max(min_zoom, unit / PARAMETERS.min_object_width)
    probes, width = [], 0.0
    for zoom in 2.0 ** np.arange(round(np.log2(min_zoom)), round(np.log2(max_zoom)) + 1):
        probes.append(viewer.make_probe(zoom))
        areas = np.concatenate([probe.proposals.areas * probe.area_weight for probe in probes])
        choice = choose_proposals(Proposals.concatenate([probe.proposals for probe in probes]), areas / viewer.side**2)
        previous_width, width = width, choice.object_width
        is_confirmed = max(width, previous_width) < PARAMETERS.max_width_change * min(width, previous_width)
        is_clear = (
            choice.scores.votes.sum() >= PARAMETERS.min_clear_coverage
            and np.count_nonzero(choice.scores.likelihoods[choice.rows] > 0.5) >= PARAMETERS.min_clear_count
        )
        if is_confirmed and is_clear and width * zoom >= unit / 2:
            break
    return probes, width


class _FrameViewer:
    def __init__(self, frame: Frame, proposer: MaskProposer) -> None:
        self._frame, self._proposer, self._tone_curve = frame, proposer, fit_tone_curve([sample_levels(frame)])
        self.side, self.whole_box = float(np.sqrt(np.prod(frame.size))), (0, 0, *frame.size)

    def choose_zoom(self, object_width: float) -> float:
        """Return the half-octave that suits the proposer."""
        return min(2 ** (round(2 * np.log2(self._proposer.object_width / object_width)) / 2), PARAMETERS.max_zoom)

    def propose_masks(self, box: Box, zoom: float) -> Proposals:
        cell_counts = (np.subtract(box[2:], box[:2]) * zoom / SIZE_MULTIPLE).round().clip(1).astype(int)
        return self._proposer.propose_masks(read_view(self._frame, self._tone_curve, box, cell_counts * SIZE_MULTIPLE))

    def make_probe(self, zoom: float) -> _Probe:
        box, energy_fraction = self.whole_box, 1.0
        if zoom * self.side > PARAMETERS.max_whole_side * self._proposer.object_width:
            box, energy_fraction = self._find_box(zoom, PARAMETERS.probe_side)
        return _Probe(self.propose_masks(box, zoom), box, zoom, energy_fraction)

    def choose_sample_boxes(self, zoom: float) -> list[Box]:
        """Return the whole frame if it is small at `zoom`, and otherwise its busiest part and its plainest."""
        if zoom * self.side <= (PARAMETERS.sample_side + PARAMETERS.probe_side / 2) * self._proposer.object_width:
            return [self.whole_box]
        busiest_box = self._find_box(zoom, PARAMETERS.sample_side)[0]
        return [busiest_box, self._find_box(zoom, PARAMETERS.probe_side, is_busiest=False)[0]]

    def _find_box(self, zoom: float, relative_side: float, is_busiest: bool = True) -> tuple[Box, float]:
        """Return the box with the most or least contrast at the scale of `zoom`, and its fraction of the frame's."""
        frame_size, side = np.array(self._frame.size), relative_side * self._proposer.object_width / zoom
        short_side = min(side, frame_size.min())
        box_size = np.where(frame_size == frame_size.min(), short_side, side**2 / short_side).clip(1, frame_size)
        scale = min(zoom * 4 / self._proposer.object_width, 1024 / self.side)  # objects are 4 px wide
        size = (frame_size * scale).round().clip(1).astype(int)
        image = read_view(self._frame, self._tone_curve, self.whole_box, size).image.mean(axis=2)
        energy = np.abs(image - cv2.GaussianBlur(image, (0, 0), 3)) + 1e-6
        window = (box_size * scale).round().clip(1, size).astype(int)
        sums = cv2.matchTemplate(energy, np.ones(window, np.float32), cv2.TM_CCORR)
        index = sums.argmax() if is_busiest else sums.argmin()
        start = np.minimum(np.divide(np.unravel_index(index, sums.shape), scale), frame_size - box_size)
        top, left, bottom, right = np.concatenate([start, start + box_size]).round().astype(int).tolist()
        return (top, left, bottom, right), max(float(sums.flat[index] / energy.sum()), 1e-6)
