"""From the mask of a class to a label for each object in it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects
from skimage.measure import label as label_connected_regions

from napari_cooc.core.geometry import compute_depths
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps


@dataclass(frozen=True)
class ComponentRefiner:
    """Makes each 8-connected component an instance."""

    splits_touching: bool = False
    """Whether round objects that touch are also split at their necks."""

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        if len(instances.regions) > 1:
            components = label_connected_regions(instances.labels, connectivity=2)
        else:
            components = cv2.connectedComponents((instances.labels > 0).view(np.uint8))[1]
        if self.splits_touching:
            components = split_touching_instances(components)
        class_id_by_label = np.full(components.max() + 1, instances.class_ids.max(initial=0))
        if len(instances.regions) > 1:
            class_id_by_label[components] = instances.make_class_lookup()[instances.labels]
        return Instances.from_labels(components, class_id_by_label, frame.spacing)


@dataclass(frozen=True)
class ClassMaskRefiner:
    """Joins the instances of each class into one."""

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        return Instances.from_class_mask(instances.make_class_lookup()[instances.labels], frame.spacing)


def split_touching_instances(
    labels: np.ndarray, *, max_neck_ratio: float = 0.8, min_thickness_ratio: float = 0.45
) -> np.ndarray:
    """Split (Y, X) int `labels` in place, where a neck is thinner than `max_neck_ratio` of both sides.

    A part that is thinner than `min_thickness_ratio` of its component's thickest is an arm of it, and is not split off.
    """
    max_label = int(labels.max())
    for label, window in enumerate(find_objects(labels), 1):
        if window is None:
            continue
        basins = _find_watershed_basins(labels[window] == label, max_neck_ratio, min_thickness_ratio).astype(np.int32)
        labels[window][basins > 1] = max_label - 1 + basins[basins > 1]
        max_label += int(basins.max()) - 1
    return labels


def _find_watershed_basins(component: np.ndarray, max_neck_ratio: float, min_thickness_ratio: float) -> np.ndarray:
    distance = compute_depths(np.pad(component, 2))
    distance = cv2.GaussianBlur(distance, (0, 0), 1)[2:-2, 2:-2] * component
    is_thick = distance >= min_thickness_ratio * distance.max()
    is_peak = is_thick & (distance == cv2.dilate(distance, np.ones((3, 3))))
    if cv2.connectedComponents(is_peak.view(np.uint8))[0] <= 2:
        return component
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    is_marker = local_maxima(reconstruction(max_neck_ratio * distance, distance)) & is_thick
    markers = cv2.connectedComponents(is_marker.view(np.uint8))[1]
    return watershed(-distance, markers, mask=component, connectivity=2) if markers.max() > 1 else component
