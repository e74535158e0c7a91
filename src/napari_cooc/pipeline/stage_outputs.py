"""What the stages of discovery hand to each other, and to users who call them one by one."""

from dataclasses import dataclass
from typing import Any

from napari_cooc.config.schema import ContextSettings, DiscoverySettings
from napari_cooc.core.types import Tokens
from napari_cooc.engine.store import Stage
from napari_cooc.io.stack import Stack
from napari_cooc.project.views import Segmentations, TokenTables


@dataclass(frozen=True, repr=False, eq=False)
class FrameTokens(TokenTables):
    """Tokens, with the input and the settings that they came from."""

    stack: Stack
    settings: DiscoverySettings


@dataclass(frozen=True, repr=False, eq=False)
class WordTokens[V](FrameTokens):
    """Tokens of a learned vocabulary."""

    frames: Stage[Tokens]
    vocabulary: V
    features: Stage[Any]


@dataclass(frozen=True, repr=False, eq=False)
class FrameSegmentations(Segmentations):
    """Segmentations, with their stored contexts and the settings that they came from."""

    contexts: Stage[Any]
    settings: ContextSettings
