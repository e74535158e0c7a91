import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from skimage import data

from napari_cooc.core.geometry import compute_depths, iterate_tiles, resize_image


@pytest.mark.parametrize("size", [(3000, 4004), (1080, 1920), (801, 403), (3001, 4003)])
def test_repeated_halving_matches_direct_area_downsampling(size):
    large_image = cv2.resize(data.astronaut(), size[::-1])
    expected = cv2.resize(large_image, (190, 150), interpolation=cv2.INTER_AREA)
    assert np.abs(resize_image(large_image, (150, 190)).astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize("size", [(1, 1), (16, 32), (33, 50)])
def test_tiles_partition_the_image_and_crop_removes_the_margin(size):
    image = np.arange(size[0] * size[1]).reshape(size)
    coverage = np.zeros(size, int)
    for tile, padded, crop in iterate_tiles(size, max_tile_size=16, margin=3):
        assert max(image[tile].shape) <= 16
        np.testing.assert_array_equal(image[padded][crop], image[tile])
        coverage[tile] += 1
    assert (coverage == 1).all()


def test_depths_are_exact_and_so_the_same_in_every_run():
    for side in range(20, 60):
        mask = np.pad(np.random.default_rng(side).random((side, side)) < 0.99, 1)
        np.testing.assert_array_equal(compute_depths(mask), distance_transform_edt(mask).astype(np.float32))
