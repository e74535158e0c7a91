"""Predicting whole volumes, and serving their maps plane by plane."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.tokenize import tokenize

from napari_cooc.core.types import ProbabilityMaps
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError
from napari_cooc.io.layout import Layout
from napari_cooc.models.volume import PARAMETERS, VolumeMaps, VolumeModel


def count_voxels(layout: Layout, zoom: float) -> int:
    """Return the size of one volume at `zoom` within its planes."""
    depth = 1 if layout.depth_axis is None else layout.shape[layout.depth_axis]
    return int(depth * np.prod(layout.get_window_size(0)) * zoom**2)


def predict_volumes(executor: Executor, layout: Layout, model: VolumeModel, planes: Stage[np.ndarray]) -> PlaneMaps:
    """Without a depth axis, each frame is a volume of one plane."""
    if (voxel_count := count_voxels(layout, model.weights.zoom)) > PARAMETERS.max_voxel_count:
        raise CoocError(
            f"This model would hold {voxel_count:,} voxels, over {PARAMETERS.max_voxel_count:,}: "
            "use --region, or fit a model to this input."
        )
    groups = layout.group_frames(links_time=False)[:, 0]
    volumes = executor.map_frames(
        "volumes", partial(model.predict_volume, layout.plane_spacing), _Volumes(planes, groups)
    )
    return PlaneMaps(volumes, groups)


@dataclass(frozen=True)
class _Volumes:
    planes: Stage[np.ndarray]
    groups: np.ndarray
    """(volume, depth) frame indices."""

    @property
    def key(self) -> str:
        return tokenize(self.planes, self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: int) -> list[np.ndarray]:
        return [self.planes[frame_index] for frame_index in self.groups[index].tolist()]


@dataclass(frozen=True)
class PlaneMaps:
    volumes: Stage[VolumeMaps]
    groups: np.ndarray

    @property
    def key(self) -> str:
        return f"{self.volumes.key}-planes"

    def __len__(self) -> int:
        return self.groups.size

    def __getitem__(self, index: int) -> ProbabilityMaps:
        volume_index, depth = np.argwhere(self.groups == index)[0].tolist()
        plane = self.volumes[volume_index].planes[depth]
        return ProbabilityMaps(plane.foreground[None] / np.float32(255), labels=plane.labels.astype(np.int32))
