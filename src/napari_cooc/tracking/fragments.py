"""Cutting instances into fragments before linking, and joining them by their tracks afterwards."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from napari_cooc.core.geometry import limit_longest_side, rescale_points, resize_image, resize_labels
from napari_cooc.core.regions import compute_region_means, find_region_centers, sample_labels
from napari_cooc.core.types import Fragments, Frame, Instances, ProbabilityMaps
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.color import LAB_WEIGHTS, convert_to_lab

WORKING_SIDE = 512  # of the image that fragments and edges are measured on


@dataclass(frozen=True)
class FragmentRefiner:
    """Adds the fragments that `FragmentLinker` needs. It requires the frame's flow and the maps' embeddings."""

    color_weight: float = 0.06
    """Of one Lab unit, beside an embedding of unit length."""

    def refine_masks(self, frame: Frame, maps: ProbabilityMaps, instances: Instances) -> Instances:
        assert frame.flow is not None and maps.embeddings is not None
        image, grid_shape = limit_longest_side(frame.rgb, WORKING_SIDE), maps.embeddings.shape[:2]
        size, patch_count = image.shape[:2], grid_shape[0] * grid_shape[1]
        labels = resize_labels(instances.labels, size).astype(np.int64)
        patch_indices = resize_labels(np.arange(patch_count).reshape(grid_shape), size)
        keys, fragment_indices = np.unique((labels * patch_count + patch_indices)[labels > 0], return_inverse=True)
        instance_labels, fragment_patches = np.divmod(keys, patch_count)
        fragment_image = np.zeros(size, np.int32)
        fragment_image[labels > 0] = fragment_indices + 1

        centers = find_region_centers(fragment_image)[1:]
        points = rescale_points(centers, size, grid_shape)

        def follow_flow(flow: np.ndarray) -> np.ndarray:
            steps = sample_labels(flow, rescale_points(centers, size, flow.shape[:2])).astype(np.float32)
            return points + steps[:, ::-1] * grid_shape[0] / len(flow)

        colors = convert_to_lab(compute_region_means(fragment_image, image)[None])[0, 1:] * LAB_WEIGHTS
        embeddings = normalize_l2(maps.embeddings.reshape(patch_count, -1)[fragment_patches])
        fragments = Fragments(
            labels=instance_labels,
            class_ids=instances.make_class_lookup()[instance_labels],
            areas=np.bincount(fragment_indices, minlength=len(keys)) * patch_count / labels.size,
            points=points,
            backward_points=follow_flow(frame.flow.backward_flow),
            forward_points=follow_flow(frame.flow.forward_flow),
            embeddings=np.hstack([embeddings, self.color_weight * colors]),
            seeds=((centers + 0.5) * frame.size / size).astype(int),
            follows_previous_frame=frame.flow.has_backward_flow or frame.flow.keeps_background,
        )
        return replace(instances, fragments=fragments)


def join_fragments(frame: Frame, instances: Instances, fragment_labels: np.ndarray) -> Instances:
    """Return the instances that give each fragment its entry of `fragment_labels`, where 0 drops it.

    An instance whose fragments get several labels is split along the frame's edges.
    """
    fragments, old_labels = instances.fragments, instances.labels
    assert fragments is not None
    class_id_by_label = np.zeros(fragment_labels.max(initial=0) + 1, np.uint8)
    class_id_by_label[fragment_labels] = fragments.class_ids
    lookup = np.zeros(int(instances.regions.labels.max(initial=0)) + 1, np.min_scalar_type(len(class_id_by_label)))
    lookup[fragments.labels] = fragment_labels
    labels = lookup[old_labels]
    for old_label in np.unique(fragments.labels[lookup[fragments.labels] != fragment_labels]):
        rows = fragments.labels == old_label
        _split_along_edges(labels, old_labels == old_label, fragments.seeds[rows], fragment_labels[rows], frame.rgb)
    return Instances.from_labels(labels, class_id_by_label, frame.spacing)


def _split_along_edges(
    labels: np.ndarray, mask: np.ndarray, seeds: np.ndarray, seed_labels: np.ndarray, image: np.ndarray
) -> None:
    """Relabel the pixels of `mask` in place, by a watershed on the gradient of `image`."""
    from skimage.segmentation import watershed

    gradient = cv2.morphologyEx(limit_longest_side(image, WORKING_SIDE), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = slice(top, top + height), slice(left, left + width)
    markers = np.zeros((height, width), np.int32)
    markers[tuple((seeds - (top, left)).T)] = seed_labels + 1
    basins = watershed(
        resize_image(gradient.max(axis=2), mask.shape)[window], markers, connectivity=2, mask=mask[window]
    )
    labels[window][basins > 0] = basins[basins > 0] - 1
