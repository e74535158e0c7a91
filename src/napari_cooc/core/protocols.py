"""The interfaces of the pipeline's components.

A component is a frozen dataclass: its fields become part of the cache key, and it is pickled to workers.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from napari_cooc.core.links import Links
from napari_cooc.core.proposals import Proposals
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.core.views import View


class FeatureExtractor[F](Protocol):
    def extract_features(self, frame: Frame, /) -> F:
        """Return an array or a dataclass of arrays. The return annotation tells the store how to read it back."""


class ForegroundModel[F](Protocol):
    def predict_probabilities(self, frame: Frame, features: F, /) -> ProbabilityMaps:
        """`features` is None for a model that has no feature extractor, and works on the pixels."""


class MaskProposer(Protocol):
    @property
    def object_width(self) -> float:
        """The width, in a view's pixels, of the objects that it outlines best."""

    def propose_masks(self, view: View, /) -> Proposals:
        """`view` has sides that are multiples of 16."""


class InstanceExtractor(Protocol):
    def extract_instances(self, frame: Frame, maps: ProbabilityMaps, /) -> Instances:
        """Return instances at the frame's own size."""


class MaskRefiner(Protocol):
    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances, /) -> Instances:
        """Return new instances. `instances.labels` must not be modified."""


class Linker(Protocol):
    def link_instances(self, frames: Sequence[Instances], /) -> Links:
        """Link consecutive `frames`. Where instances have fragments, link those, and the pipeline splits them."""


class PlaneLinker(Protocol):
    def link_instances(self, frames: Sequence[Instances], /) -> list[np.ndarray]:
        """Return, for each plane of a volume, the 3D instance of each row of its `regions`. They count from 1."""
