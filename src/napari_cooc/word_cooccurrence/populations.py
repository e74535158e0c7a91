"""The kinds of object in a repeated scene. Instances are its tokens, and frames are their contexts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from napari_cooc.core.objects import Object, renumber_objects
from napari_cooc.features.quantization import find_nearest_words, fit_k_means


@dataclass(frozen=True)
class PopulationCriteria:
    word_count: int = 24
    min_affinity: float = 0.1
    """Words are of one population if a chain of such affinities joins them."""
    min_instance_count: int = 3
    min_area_fraction: float = 0.03
    min_cooccurrence: float = 0.5
    """Of its instances, that share a frame with a larger population. With fewer it is that one, imaged otherwise."""


CRITERIA = PopulationCriteria()


@dataclass(frozen=True)
class Populations:
    words: np.ndarray
    """(K, D) embeddings."""
    affinity: np.ndarray
    objects: tuple[Object, ...]
    """From the largest total area to the smallest. A score is the fraction of the area."""


def find_populations(
    embeddings: Sequence[np.ndarray], areas: Sequence[np.ndarray], rng: np.random.Generator
) -> Populations:
    """Each of `embeddings` and `areas` describes the instances of one frame. There must be at least one instance."""
    frame_indices = np.repeat(np.arange(len(areas)), [len(frame_areas) for frame_areas in areas])
    all_embeddings, all_areas = np.concatenate(embeddings), np.concatenate(areas)
    words = _fit_words(all_embeddings, rng)
    word_indices, distances = find_nearest_words(all_embeddings, words), cdist(words, words)
    affinity = np.exp(-(distances**2) / 2)
    group_by_word = connected_components(affinity > CRITERIA.min_affinity)[1]
    groups = group_by_word[word_indices]
    fractions = np.bincount(groups, all_areas) / all_areas.sum()

    kept_groups: list[int] = []
    for group in np.argsort(-fractions, kind="stable").tolist():
        is_member = groups == group
        cooccurs = np.isin(frame_indices[is_member], frame_indices[np.isin(groups, kept_groups)])
        is_large = is_member.sum() >= CRITERIA.min_instance_count and fractions[group] >= CRITERIA.min_area_fraction
        if not kept_groups or (is_large and cooccurs.mean() >= CRITERIA.min_cooccurrence):
            kept_groups.append(group)
    nearest_kept_words = np.where(np.isin(group_by_word, kept_groups), distances, np.inf).argmin(axis=1)
    group_by_word = group_by_word[nearest_kept_words]

    fractions = np.bincount(group_by_word[word_indices], all_areas) / all_areas.sum()
    objects = (
        Object(0, tuple(np.flatnonzero(group_by_word == group).tolist()), float(fractions[group]))
        for group in sorted(kept_groups, key=lambda group: -fractions[group])
    )
    return Populations(words, affinity.astype(np.float32), renumber_objects(objects))


def _fit_words(embeddings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half of the words are means, and half the embeddings farthest from those, so that a rare kind has its own."""
    words = fit_k_means(embeddings, CRITERIA.word_count // 2, rng)
    for _ in range(CRITERIA.word_count // 2):
        distances = cdist(embeddings, words).min(axis=1)
        if distances.max() > 1:
            words = np.vstack([words, embeddings[distances.argmax()]])
    return words[np.unique(find_nearest_words(embeddings, words))]
