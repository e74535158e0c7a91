"""Everything that fitting produces, which is all that a saved result needs to apply its model."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_cooc.config.schema import CosegmentSettings, Settings
from napari_cooc.core.objects import Object
from napari_cooc.features.intensity import Polarity
from napari_cooc.models.background import BackgroundWeights
from napari_cooc.models.common_object import CommonObjectWeights
from napari_cooc.models.discovered_objects import DiscoveredObjectWeights
from napari_cooc.models.given_labels import LabelWeights
from napari_cooc.models.intensity import IntensityWeights
from napari_cooc.models.scale_search import ProposalWeights
from napari_cooc.models.shape_prior import ShapePriorWeights
from napari_cooc.models.student import StudentWeights
from napari_cooc.models.volume import VolumeWeights
from napari_cooc.models.word_coverage import WordCoverageWeights
from napari_cooc.word_cooccurrence.patch_vocabulary import PatchVocabulary
from napari_cooc.word_cooccurrence.sift_vocabulary import SiftVocabulary

type Weights = (
    BackgroundWeights
    | LabelWeights
    | CommonObjectWeights
    | DiscoveredObjectWeights
    | IntensityWeights
    | ProposalWeights
    | StudentWeights
    | VolumeWeights
    | ShapePriorWeights
    | WordCoverageWeights
)


@dataclass(frozen=True)
class Selection:
    """What a run chose from its settings and its data."""

    scene: Literal["large", "repeated", "arena", "labels"]
    reason: str
    polarity: Polarity | None = None
    """Of the objects of a repeated scene, if the intensity model segments them."""
    patch_count: int | None = None
    """If small objects needed a finer grid than the settings ask for."""
    model_choice: str = ""
    """How the model of a repeated scene was chosen."""

    def __str__(self) -> str:
        details = (
            "objects by their features" if self.scene == "large" else "",
            f"on {self.patch_count} patches" if self.patch_count else "",
            f"small {self.polarity} objects, by contrast" if self.polarity else "",
            self.model_choice,
        )
        return f"Scene: {self.scene} ({', '.join(filter(None, details))}), since {self.reason}"


@dataclass(frozen=True)
class ChannelSelection:
    """The `channels` that a model was fitted on, out of the `channel_count` of its input."""

    channels: tuple[int, ...]
    channel_count: int


@dataclass(frozen=True, eq=False)
class ModelState:
    requested_settings: Settings
    """As the user gave them."""
    selection: Selection
    weights: Weights
    objects: tuple[Object, ...]
    affinity: np.ndarray | None = None
    """The matrix of words by words, if co-occurrence was measured."""
    channel_selection: ChannelSelection | None = None
    """None if all channels were used."""
    instance_words: np.ndarray | None = None
    """The embeddings that the `words` of a repeated scene's objects index. Without them, all instances are word 0."""

    @property
    def settings(self) -> Settings:
        """The settings as used, with what was chosen from the data."""
        return resolve_settings(self.requested_settings, self.selection)


def resolve_settings[S: Settings](settings: S, selection: Selection) -> S:
    """Return a copy of `settings` in which `selection` replaces each automatic value."""
    contrast = selection.polarity or ("off" if selection.scene == "large" else "auto")
    resolved = settings.replace_values(settings.feature_section_name, contrast=contrast)
    if contrast == "auto":
        resolved = resolved.replace_values("run", scene=selection.scene)
    if isinstance(resolved, CosegmentSettings):
        if resolved.masks.instances == "auto":
            resolved = resolved.replace_values(
                "masks", instances=selection.scene != "large" or resolved.masks.filters_instances
            )
        resolved = resolved.replace_values("parts", patches=selection.patch_count or resolved.parts.patches)
    return resolved  # type: ignore[return-value]


def compute_vocabulary_id(vocabulary: PatchVocabulary | SiftVocabulary | np.ndarray | None) -> str:
    """Return the `Object.vocabulary_id` of `vocabulary`, which is None for the one word of a repeated scene."""
    if vocabulary is None:
        return "intensity"
    if isinstance(vocabulary, np.ndarray):
        arrays = [vocabulary]
    elif isinstance(vocabulary, PatchVocabulary):
        arrays = [vocabulary.words]
    else:
        arrays = [vocabulary.sift_centers, vocabulary.color_centers, vocabulary.word_by_center]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]
