import numpy as np
import pytest

from napari_cooc.core.regions import RegionTable
from napari_cooc.core.types import Instances


@pytest.fixture(scope="session")
def make_point_instances():
    def make_instances(points, radius=3.0, side=200, spacing=(1, 1)):
        """Return round instances without a label image."""
        centroids = np.array(points, float).reshape(-1, len(spacing))
        count, boxes = len(centroids), np.hstack([centroids - radius, centroids + radius])
        size = np.pi * radius**2 * (1 if len(spacing) == 2 else 4 / 3 * radius)
        regions = RegionTable(np.arange(1, count + 1), np.full(count, size), centroids, boxes)
        return Instances(np.empty(0), regions, np.ones(count, np.uint8), np.full(len(spacing), side), np.array(spacing))

    return make_instances
