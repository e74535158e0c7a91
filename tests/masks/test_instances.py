import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.draw import disk

from napari_cooc.masks.basins import label_basins
from napari_cooc.masks.contrast_fusion import fuse_with_contrast


def draw_disks(*disks):
    labels = np.zeros((120, 200), np.int32)
    for label, (row, column, radius) in enumerate(disks, 1):
        labels[disk((row, column), radius)] = label
    return labels


def render_intensity(levels):
    return np.random.default_rng(0).normal(20 + levels, 2).astype(np.float32)


@pytest.mark.parametrize(
    ("max_neck_ratio", "min_peak", "expected"),
    [(0.8, 0, [1, 1, 2, 0, 3]), (0.6, 0, [1, 1, 1, 0, 2]), (0.8, 9, [1, 1, 1, 0, 2])],
)
def test_basins_are_split_at_a_deep_enough_neck(max_neck_ratio, min_peak, expected):
    assert label_basins(np.array([[10.0, 6, 8, 0, 1]]), max_neck_ratio, min_peak)[0].tolist() == expected


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=3), elements=st.integers(0, 9)))
def test_basins_without_necks_are_the_connected_components(heights):
    np.testing.assert_array_equal(label_basins(heights, 0), ndimage.label(heights)[0])


def test_fusion_tightens_outlines_drops_background_and_adds_missed_objects():
    truth = draw_disks((40, 40, 14), (40, 66, 14), (80, 150, 14))
    proposals = draw_disks((40, 38, 16), (40, 69, 16), (90, 90, 14))
    fused = fuse_with_contrast(proposals, render_intensity(150 * (truth > 0)))
    assert np.unique(fused).tolist() == [0, 1, 2, 4]
    assert (np.select([fused == 4], [3], fused) != truth).sum() < 0.12 * np.count_nonzero(truth)


def test_fusion_keeps_faint_cells_around_bright_nuclei():
    cells, nuclei = (draw_disks((60, 50, radius), (60, 140, radius)) for radius in (35, 12))
    np.testing.assert_array_equal(
        fuse_with_contrast(cells, render_intensity(10 * (cells > 0) + 200 * (nuclei > 0))), cells
    )
