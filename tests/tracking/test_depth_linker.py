import numpy as np
import pytest

from napari_cooc.core.types import Instances
from napari_cooc.tracking.depth_linker import DepthLinker, stack_planes


def make_planes(rows):
    """Each of `rows` is the labels of one plane. Label 9 has class 2, and the others class 1."""
    return [Instances.from_labels(np.array([row]), np.array([0] + [1] * 8 + [2]), (0.5, 0.5)) for row in rows]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([[1, 1, 0, 2, 2], [5, 5, 0, 3, 3]], [[1, 2], [2, 1]], id="permuted labels"),
        pytest.param([[1, 1, 0], [0, 1, 1]], [[1], [1]], id="half overlap"),
        pytest.param([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]], [[1], [2]], id="small overlap"),
        pytest.param([[1, 1, 1, 1, 1], [1, 0, 2, 2, 2]], [[1], [2, 1]], id="one to one"),
        pytest.param([[1, 1], [0, 0], [1, 1]], [[1], [], [2]], id="gap"),
        pytest.param([[1, 1], [9, 9]], [[1], [2]], id="different class"),
    ],
)
def test_adjacent_planes_are_linked_by_overlap(rows, expected):
    assert [ids.tolist() for ids in DepthLinker().link_instances(make_planes(rows))] == expected


def test_stacked_planes_are_measured_in_3d():
    planes = make_planes([[4, 4, 0, 0], [1, 1, 0, 9]])
    volume = stack_planes(planes, DepthLinker().link_instances(planes), plane_spacing=2)
    assert volume.labels.tolist() == [[[1, 1, 0, 0]], [[1, 1, 0, 2]]]
    assert volume.regions.areas.tolist() == [4, 1] and volume.class_ids.tolist() == [1, 2]
    assert volume.regions.centroids.tolist() == [[0.5, 0, 0.5], [1, 0, 3]]
    assert volume.spacing.tolist() == [2, 0.5, 0.5]
