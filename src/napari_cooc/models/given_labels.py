"""The model and the instance extractor for frames that are masks already."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.errors import CoocError
from napari_cooc.features.instance_features import embed_instances

MAX_LABEL = 2**24 - 1  # which bounds the lookup tables, and holds any RGB colour


@dataclass(frozen=True)
class LabelWeights:
    is_binary: bool
    """Whether the masks have only one label, so that each connected component is an instance."""


def read_labels(frame: Frame) -> np.ndarray:
    """Return int32 labels. In an RGB image each colour is a label, and black is the background."""
    pixels = frame.pixels
    if pixels.shape[2] == 3 and pixels.dtype == np.uint8:
        pixels = pixels @ np.array([[1], [2**8], [2**16]], np.int32)
    is_valid = pixels.shape[2] == 1 and pixels.min() >= 0 and pixels.max() <= MAX_LABEL
    if not is_valid or (pixels.dtype.kind == "f" and (pixels % 1).any()):
        raise CoocError(
            f"Frame {frame.index} is no label image: give one channel of whole numbers from 0 to {MAX_LABEL:,}, "
            "or use discover to segment images."
        )
    return pixels[..., 0].astype(np.int32)


@dataclass(frozen=True)
class GivenLabels:
    is_binary: bool

    def predict_probabilities(self, frame: Frame, features: None = None) -> ProbabilityMaps:
        labels = read_labels(frame)
        labels = cv2.connectedComponents((labels > 0).view(np.uint8))[1] if self.is_binary else labels
        return ProbabilityMaps((labels > 0).astype(np.float32)[None], labels=labels)

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        """The embeddings have size and shape alone, since the value of a label says nothing."""
        assert maps.labels is not None
        values = np.union1d(0, maps.labels)
        consecutive = Instances.from_labels(values.searchsorted(maps.labels), np.ones(len(values)), frame.spacing)
        embeddings = embed_instances(consecutive, np.zeros((*frame.size, 3), np.uint8))
        labels = maps.labels.astype(np.min_scalar_type(values[-1]))
        return replace(
            consecutive, labels=labels, regions=replace(consecutive.regions, labels=values[1:]), embeddings=embeddings
        )
