"""The instance extractor for models that separate the objects of a class themselves."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_image, resize_labels
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.masks.basins import label_basins


@dataclass(frozen=True)
class InstanceMapExtractor:
    """Divides the foreground by the model's labels, or else between the peaks of its distance map."""

    threshold: float
    max_neck_ratio: float = 0.7
    min_peak: float = 0.45
    """Of the distance map, which is 1 at the center of an object that the model is sure of."""

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        foreground, labels = maps.foreground.max(axis=0, initial=0), maps.labels
        if labels is None:
            assert maps.distance is not None
            labels = self.label_objects(foreground, maps.distance)
        class_id_by_label = np.ones(labels.max() + 1, np.uint8)
        if labels.shape != frame.size:  # the foreground, which is smooth when enlarged, gives the outlines
            neighbors = cv2.dilate(labels.astype(np.float32), np.ones((3, 3), np.uint8)).astype(np.int32)
            labels = np.where(labels, labels, neighbors).astype(np.min_scalar_type(labels.max()))
            labels, foreground = resize_labels(labels, frame.size), resize_image(foreground, frame.size)
        return Instances.from_labels(labels * (foreground > self.threshold), class_id_by_label, frame.spacing)

    def label_objects(self, foreground: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Return consecutive int32 labels for two (h, w) maps."""
        heights = np.where(foreground > self.threshold, distance + np.float32(1e-3), 0)
        labels = label_basins(heights, self.max_neck_ratio, self.min_peak)
        is_kept = np.bincount(labels[heights >= self.min_peak], minlength=labels.max() + 1) > 0
        return (is_kept * is_kept.cumsum()).astype(np.int32)[labels]
