import cv2
import numpy as np
import pytest
from skimage import data

from napari_cooc.config.schema import GraphCutSettings
from napari_cooc.core.geometry import resize_longest_side
from napari_cooc.masks.components import split_touching_instances
from napari_cooc.masks.graph_cut import refine_mask_with_graph_cut


@pytest.mark.parametrize("longest_side", [400, 2400])
def test_low_resolution_likelihood_is_refined_to_full_resolution_edges(longest_side, compute_iou):
    expected_mask = resize_longest_side((~data.horse()).astype(np.float32), longest_side) > 0.5
    frame = np.where(expected_mask[..., None], np.uint8([120, 70, 30]), np.uint8([90, 160, 80]))
    likelihood = resize_longest_side(expected_mask.astype(np.float32), 40)
    assert compute_iou(refine_mask_with_graph_cut(frame, likelihood, GraphCutSettings(cuts=0)), expected_mask) < 0.95
    assert compute_iou(refine_mask_with_graph_cut(frame, likelihood, GraphCutSettings()), expected_mask) > 0.999


def test_mask_of_a_uniform_frame_is_the_thresholded_likelihood():
    likelihood = np.float32([[0, 0, 1, 1]])
    mask = refine_mask_with_graph_cut(np.zeros((20, 40, 3), np.uint8), likelihood, GraphCutSettings())
    assert not mask[:, :19].any() and mask[:, 21:].all()


def test_touching_disks_are_split_and_an_ellipse_is_not():
    mask = np.zeros((60, 140), np.uint8)
    cv2.circle(mask, (20, 30), 12, 1, -1)
    cv2.circle(mask, (41, 30), 12, 1, -1)
    cv2.ellipse(mask, (100, 30), (28, 9), 25, 0, 360, 1, -1)
    components = cv2.connectedComponents(mask)[1]
    assert components.max() == 2
    labels = split_touching_instances(components)
    assert sorted(labels[30, [20, 41, 100]]) == [1, 2, 3] and labels.max() == 3
    np.testing.assert_array_equal(labels > 0, mask > 0)
