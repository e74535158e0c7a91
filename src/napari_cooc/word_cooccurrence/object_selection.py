"""Choosing objects among the candidates: those that move by themselves, best first, and then the static ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_cooc.config.schema import ClusterSettings
from napari_cooc.core.objects import Object
from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.candidates import Candidates
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts


class Requirement(NamedTuple):
    min_coherence: float
    min_saliency: float

    def check_candidates(self, candidates: Candidates) -> np.ndarray:
        return (candidates.coherence >= self.min_coherence) & (candidates.saliency >= self.min_saliency)


@dataclass(frozen=True)
class SelectionCriteria:
    min_area_fraction: float = 0.002
    max_area_fraction: float = 0.6
    max_border_fraction: float = 0.4
    """A candidate that lines more of the frames' border is background."""
    max_textureless_edge_strength: float = 7
    """In grey levels. Without texture, flow is a guess, and the network gives some spots words of their own."""
    max_shared_fraction: float = 0.1
    """Of a candidate's tokens, that may have the words of better objects."""
    min_enclosed_fraction: float = 0.3
    """Of a word's tokens, that must lie in an object's regions for the word to join it."""

    coherence_weight: float = 1.5
    """This and the next three weights are relative to the motion correlation."""
    saliency_weight: float = 0.25
    border_weight: float = 0.15
    persistence_weight: float = 0.2

    min_motion_correlation: float = 0.3
    min_speed: float = 0.1
    min_speed_ratio: float = 0.25
    """To the speed of the first moving object."""
    min_first_coherence_ratio: float = 0.52
    """To the most coherent candidate. Below it, the first moving candidate is only an error of the flow."""
    min_static_coherence_ratio: float = 0.65
    """To the most coherent object so far."""
    further_moving_object: Requirement = Requirement(0.6, 0.7)  # noqa: RUF009
    static_object: Requirement = Requirement(0.55, 0)  # noqa: RUF009
    static_object_beside_moving: Requirement = Requirement(0.75, 1.5)  # noqa: RUF009


CRITERIA = SelectionCriteria()


def select_objects(
    affinity: np.ndarray,
    tokens: Sequence[Tokens],
    contexts: Sequence[PatchContexts],
    settings: ClusterSettings,
    known_objects: Sequence[Object] = (),
    criteria: SelectionCriteria = CRITERIA,
) -> tuple[Object, ...]:
    """Return `known_objects`, followed by the new ones that a sample of `tokens` and `contexts` shows."""
    candidates, objects = Candidates(affinity, tokens, contexts), list(known_objects)
    is_free_word = ~np.isin(np.arange(len(affinity)), [word for item in known_objects for word in item.words])
    is_eligible, static_scores = _find_eligible(candidates, criteria), _compute_static_scores(candidates, criteria)
    has_motion = np.mean([frame.speed.any() for frame in contexts]) > 0.5
    first_speed = best_coherence = 0.0
    while len(objects) < settings.objects:
        shared_counts = candidates.word_sets @ (candidates.word_counts * ~is_free_word)
        is_eligible &= shared_counts <= criteria.max_shared_fraction * candidates.token_counts
        if not is_eligible.any():
            break
        correlations = candidates.compute_motion_correlation(is_free_word, criteria.saliency_weight)
        is_moving = has_motion & _find_moving(candidates, is_eligible, correlations, first_speed, criteria)
        is_static = is_eligible & _find_static(candidates, first_speed > 0, best_coherence, criteria)

        if is_moving.any():
            best = np.where(
                is_moving, correlations + criteria.coherence_weight * candidates.coherence, -np.inf
            ).argmax()
            first_speed = first_speed or candidates.speed[best]
        elif is_static.any() or settings.exact:
            best = np.where(is_static if is_static.any() else is_eligible, static_scores, -np.inf).argmax()
        else:
            break

        best_coherence = max(best_coherence, candidates.coherence[best])
        enclosed_fractions = candidates.region_fit.compute_enclosed_fractions(candidates.word_sets[best])
        is_member = (candidates.word_sets[best] > 0) | (enclosed_fractions > criteria.min_enclosed_fraction)
        score = float(candidates.coherence[best] + is_moving.any() * correlations[best].clip(max=1)) / 2
        score = min(score, objects[-1].score) if objects else score
        objects.append(Object(len(objects) + 1, tuple(np.flatnonzero(is_member).tolist()), score))
        is_free_word &= ~is_member
    return tuple(objects)


def _find_eligible(candidates: Candidates, criteria: SelectionCriteria) -> np.ndarray:
    area = candidates.area_fraction
    has_object_size = (area > criteria.min_area_fraction) & (area < criteria.max_area_fraction)
    is_background = candidates.border_enrichment * area >= criteria.max_border_fraction
    return has_object_size & ~is_background & ~candidates.find_textureless(criteria.max_textureless_edge_strength)


def _compute_static_scores(candidates: Candidates, criteria: SelectionCriteria) -> np.ndarray:
    return (
        criteria.coherence_weight * candidates.coherence
        - criteria.border_weight * candidates.border_enrichment
        + criteria.saliency_weight * np.log(candidates.saliency + 0.1)
        + criteria.persistence_weight * candidates.persistence
    )


def _find_moving(
    candidates: Candidates,
    is_eligible: np.ndarray,
    correlations: np.ndarray,
    first_speed: float,
    criteria: SelectionCriteria,
) -> np.ndarray:
    first_requirement = Requirement(criteria.min_first_coherence_ratio * candidates.coherence[is_eligible].max(), 0)
    requirement = criteria.further_moving_object if first_speed else first_requirement
    is_fast = candidates.speed > max(criteria.min_speed, criteria.min_speed_ratio * first_speed)
    is_correlated = correlations > criteria.min_motion_correlation
    return is_eligible & is_fast & is_correlated & requirement.check_candidates(candidates)


def _find_static(
    candidates: Candidates, has_moving_object: bool, best_coherence: float, criteria: SelectionCriteria
) -> np.ndarray:
    requirement = criteria.static_object_beside_moving if has_moving_object else criteria.static_object
    is_coherent = candidates.coherence >= criteria.min_static_coherence_ratio * best_coherence
    return (candidates.border_enrichment < 1) & is_coherent & requirement.check_candidates(candidates)
