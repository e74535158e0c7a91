"""Whether the intensity model, which is the fastest, reproduces the chosen proposals."""

import cv2
import numpy as np

from napari_cooc.core.types import Frame
from napari_cooc.core.views import read_intensity
from napari_cooc.features.intensity import Polarity, compute_contrast_ratio
from napari_cooc.masks.components import split_touching_instances
from napari_cooc.models.examples import count_matches, find_inner_pixels
from napari_cooc.models.scale_search import FrameProposals, ProposalWeights

POLARITIES: tuple[Polarity, ...] = ("bright", "dark")
MAX_SIDE = 1024
MIN_IOU = 0.5


def count_intensity_matches(weights: ProposalWeights, frame: Frame, features: FrameProposals) -> np.ndarray:
    """Return `count_matches` in the part of `frame` that has proposals, with a row for each of `POLARITIES`."""
    box, choice = features.boxes[0], features.make_choice(weights)
    intensity = read_intensity(frame, box, MAX_SIDE)
    size = intensity.shape
    expected, rows = choice.accepted.draw_labels(box, size), []
    is_known = (expected > 0) | find_inner_pixels(frame, box, size, choice.object_width)
    for polarity in POLARITIES:
        mask = cv2.medianBlur((compute_contrast_ratio(intensity, polarity) > 1).view(np.uint8), 3)
        labels = split_touching_instances(cv2.connectedComponents(mask)[1])
        rows.append(count_matches(labels, expected, is_known, MIN_IOU))
    return np.array(rows)
