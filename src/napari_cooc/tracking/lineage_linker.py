"""The linker for cells and particles, in 2D or 3D: optimal assignments between frames, over gaps, and to mothers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_cooc.core.links import Links
from napari_cooc.core.types import Instances
from napari_cooc.tracking.detections import Detections
from napari_cooc.tracking.division_model import list_divisions
from napari_cooc.tracking.forest import Forest
from napari_cooc.tracking.hosts import locate_hidden_objects
from napari_cooc.tracking.link_model import LinkModel
from napari_cooc.tracking.mask_faults import (
    cut_unsupported_gaps,
    find_lasting_rows,
    join_false_splits,
    list_hidden_objects,
    list_hosted_links,
    remove_flicker,
)
from napari_cooc.tracking.shots import assign_shots


@dataclass(frozen=True)
class LineageLinker:
    max_distance: float = 0.0
    """In pixels for each frame. 0 takes it from the data."""
    max_gap: int = 3
    """The number of frames in which an object may be missed. Blank frames do not count."""
    finds_divisions: bool = True
    corrects_masks: bool = True

    def link_instances(self, frames: Sequence[Instances]) -> Links:
        if not len(detections := Detections.from_frames(frames).remove_drift()):
            return Links(np.zeros(0, np.int64))
        forest = Forest(LinkModel.fit(detections, self.max_distance), assign_shots(detections)).link_frames(
            self.max_gap
        )
        corrects_masks = self.corrects_masks and detections.dimension_count == 2
        if corrects_masks:
            forest.add_links(*list_hosted_links(forest))
            cut_unsupported_gaps(forest)
        if self.finds_divisions:
            mothers, rows, gains = list_divisions(forest)
            lasts = find_lasting_rows(forest) | (not corrects_masks)
            forest.add_links(mothers, rows, np.where(lasts[rows] & lasts[forest.successors[mothers]], gains, -np.inf))

        track_ids, insertions = forest.label_tracks() + 1, None
        if corrects_masks:
            track_ids = remove_flicker(forest, join_false_splits(forest, track_ids))
            insertions = locate_hidden_objects(detections, track_ids, list_hidden_objects(forest, track_ids))
        return Links(track_ids, forest.scores, forest.list_track_divisions(track_ids), insertions)
