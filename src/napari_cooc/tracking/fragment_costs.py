"""One track of `FragmentLinker`, and the cost of assigning fragments to it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist

from napari_cooc.core.types import Fragments


@dataclass(frozen=True)
class CostParameters:
    """Costs are relative to the appearance distance, which is 1 between orthogonal unit embeddings."""

    flow_cost: float = 0.12
    """For each patch of distance from where the flow leads."""
    max_flow_cost: float = 0.5
    position_cost: float = 0.12
    """For each radius of distance from the track's predicted position."""
    max_position_cost: float = 0.25
    gap_cost: float = 0.05
    """For a track that is absent from the adjacent frame."""
    max_extrapolation_frames: int = 30


PARAMETERS = CostParameters()


@dataclass(eq=False)
class Track:
    id: int
    template: Fragments
    """Its fragments when it last touched no other track."""
    last_frame_index: int
    centroid: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def compute_costs(
        self, fragments: Fragments, frame_index: int, adjacent_fragments: Fragments, flow_points: np.ndarray
    ) -> np.ndarray:
        """Return a cost for each of `fragments`, which the flow takes to `flow_points` in an adjacent frame.

        It compares them with the template at the predicted position, and with this track's `adjacent_fragments`.
        """
        limit = PARAMETERS.max_extrapolation_frames
        predicted_centroid = self.centroid + self.velocity * np.clip(frame_index - self.last_frame_index, -limit, limit)
        predicted_points = self.template.points + (predicted_centroid - self.template.centroid)
        radius = (self.template.area / np.pi + 1) ** 0.5
        position_costs = PARAMETERS.position_cost * (cdist(fragments.points, predicted_points) / radius)
        costs = _match_fragments(fragments, self.template, position_costs.clip(max=PARAMETERS.max_position_cost))
        if not adjacent_fragments.area:
            return costs + PARAMETERS.gap_cost
        flow_costs = (PARAMETERS.flow_cost * cdist(flow_points, adjacent_fragments.points)).clip(
            max=PARAMETERS.max_flow_cost
        )
        return (costs + _match_fragments(fragments, adjacent_fragments, flow_costs)) / 2

    def update_state(self, fragments: Fragments, frame_index: int, is_isolated: bool) -> None:
        """Fragments that touch another track, or are half occluded, say little about velocity or appearance."""
        is_complete = fragments.area > self.template.area / 2
        if is_isolated and frame_index != self.last_frame_index:
            measured_velocity = (fragments.centroid - self.centroid) / (frame_index - self.last_frame_index)
            self.velocity += (measured_velocity - self.velocity) / 2
        if is_isolated or is_complete:
            self.centroid, self.last_frame_index = fragments.centroid, frame_index
        if is_isolated and is_complete:
            self.template = fragments


def assign_smoothly(fragments: Fragments, costs: np.ndarray) -> np.ndarray:
    """Return the row of (track_count, F) `costs` that is lowest for each fragment and its neighbors together."""
    weights = np.exp(-cdist(fragments.points, fragments.points, "sqeuclidean") / 2) * fragments.areas
    return (weights @ costs.T).argmin(axis=1)


def _match_fragments(fragments: Fragments, references: Fragments, spatial_costs: np.ndarray) -> np.ndarray:
    first, second = fragments.embeddings, references.embeddings
    first_norms, second_norms = (np.einsum("ij,ij->i", embeddings, embeddings) for embeddings in (first, second))
    appearance_costs = (first_norms[:, None] + second_norms) / 2 - first @ second.T
    return (appearance_costs + spatial_costs).min(axis=1)
