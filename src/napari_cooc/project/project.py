"""The outcome of a run: label images that are local to their frames, the identity table, and the user's edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np

from napari_cooc.core.regions import RegionTable, map_labels, measure_regions
from napari_cooc.core.types import InstanceTable, Tokens, TrackGraph
from napari_cooc.errors import CoocError
from napari_cooc.io.layout import Layout
from napari_cooc.io.reference import InputReference
from napari_cooc.io.stack import Stack
from napari_cooc.project.model_state import ModelState
from napari_cooc.project.paint import Paint

MAX_VOTING_FRAMES = 5


@dataclass(frozen=True)
class FrameData:
    """The lazy arrays of each frame. All of them cover the frame's processed region."""

    labels: Sequence[np.ndarray]
    """(Y, X) local labels."""
    probabilities: Sequence[np.ndarray]
    """(class_count, h, w) uint8, where 255 is 1."""
    tokens: Sequence[Tokens] | None = None
    segmentations: Sequence[np.ndarray] | None = None
    """(segmenter_count, h, w) labels from 0."""
    previews: Sequence[np.ndarray] | None = None
    """The bytes of a JPEG, if a saved result embeds them."""


@dataclass(repr=False, eq=False)
class Project[M: ModelState]:
    model: M
    layout: Layout
    frames: FrameData
    table: InstanceTable
    edges: np.ndarray
    """(E, 2) rows of `table` that are linked through time."""
    confidences: np.ndarray | None = None
    """For each frame, if the method estimates them."""
    input: Stack | InputReference | None = None
    corrections: Paint = field(default_factory=Paint)
    """Painted ids. They may include frames of the input that this run left out."""
    hints: Paint = field(default_factory=Paint)
    directory: Path | None = None
    """Where `frames` are read from, if this was loaded."""
    edge_scores: np.ndarray | None = None
    """From 0 to 1 for each of `edges`, or NaN where the linker gave none."""

    @cached_property
    def stack(self) -> Stack | None:
        """The input. A loaded result has it only if its files are where they were, and unchanged."""
        return self.input.open_stack(self.layout) if isinstance(self.input, InputReference) else self.input

    @property
    def track_graph(self) -> TrackGraph:
        """The `nodes` (frame index and local label), and the `edges` that link them through time."""
        return TrackGraph(np.column_stack([self.table.frame_indices, self.table.regions.labels]), self.edges)

    @property
    def has_tracks(self) -> bool:
        """Whether an id stands for one object through time."""
        return self.model.settings.method == "discover" and self.layout.time_axis is not None

    @cached_property
    def parent_by_id(self) -> dict[int, int]:
        """The id that each computed id has divided from, if any."""
        edge_ids = self.table.ids[self.edges]
        return {child: parent for parent, child in edge_ids[edge_ids[:, 0] != edge_ids[:, 1]].tolist()}

    @cached_property
    def class_id_by_label(self) -> dict[int, int]:
        """The object, from 1, of each id that was computed."""
        ids, rows = np.unique(self.table.ids, return_index=True)
        return dict(zip(ids.tolist(), self.table.class_ids[rows].tolist(), strict=True))

    @property
    def mask_dtype(self) -> np.dtype:
        return np.promote_types(self._computed_dtype, np.min_scalar_type(max(self.corrections.labels, default=0)))

    @cached_property
    def _computed_dtype(self) -> np.dtype:
        """Instances that are numbered within each image get at least 16 bits, whatever their number."""
        is_numbered = getattr(self.model.settings.masks, "instances", False)
        return np.promote_types(np.min_scalar_type(self.table.ids.max(initial=0)), "u2" if is_numbered else "u1")

    def mask(self, index: int) -> np.ndarray:
        """Return the ids of frame `index` at the input's size, with 0 as background, including any paint."""
        return self.corrections.apply_to(self.layout.names[index], self.read_computed_mask(index))

    def read_computed_mask(self, index: int) -> np.ndarray:
        """Return `mask(index)` without paint."""
        index = range(len(self.layout))[index]
        rows, labels = self.table.select_rows(self.table.get_frame_rows(index)), self.frames.labels[index]
        id_by_label = np.zeros(int(labels.max()) + 1, self._computed_dtype)
        id_by_label[rows.regions.labels] = rows.ids
        return self.layout.upsample_to_frame(map_labels(id_by_label, labels), index, is_labels=True)

    def read_probabilities(self, index: int, class_id: int | None = None) -> np.ndarray:
        """Return the float32 map of one object in frame `index`, or by default the maximum over all objects."""
        planes = self.frames.probabilities[index]
        selected_planes = planes if class_id is None else [planes[class_id - 1]]
        maps = (self.layout.upsample_to_frame(plane / np.float32(255), index) for plane in selected_planes)
        return reduce(np.maximum, maps, np.zeros(self.layout.sizes[index], np.float32))

    def read_image(self, index: int) -> np.ndarray:
        """Return frame `index` as RGB uint8: from the input, or else from its preview, or else black."""
        if self.stack is not None:
            return self.stack.read_rgb(index)
        if self.frames.previews is None:
            return np.zeros((*self.layout.sizes[index], 3), np.uint8)
        if (preview := cv2.imdecode(self.frames.previews[index], cv2.IMREAD_COLOR_RGB)) is None:
            raise CoocError(
                f"The preview of frame {self.layout.names[index]} in {self.directory} is damaged: copy it again."
            )
        return self.layout.upsample_to_frame(preview, index)

    def measure_instances(self) -> InstanceTable:
        """Return the identity table with painted frames measured anew. An id that was only painted has class 0."""
        painted_indices = [index for index, name in enumerate(self.layout.names) if name in self.corrections]
        if not painted_indices:
            return self.table
        tables = [self.table.select_rows(~np.isin(self.table.frame_indices, painted_indices))]
        for index in painted_indices:
            regions = _measure_sparse_labels(self.mask(index))
            class_ids = np.array([self.class_id_by_label.get(label, 0) for label in regions.labels.tolist()], np.uint8)
            tables.append(
                InstanceTable(
                    np.full(len(regions), index), regions.labels, class_ids, regions, np.full(len(regions), np.nan)
                )
            )
        table = InstanceTable.concatenate(tables)
        return table.select_rows(np.argsort(table.frame_indices, kind="stable"))

    def transfer_corrections(self, target: Project) -> Paint:
        """Return the corrections for `target`, another run on these frames.

        Each painted id becomes that of the instance which now lies where it did, or else one that is free.
        """
        new_ids = {0: 0}
        free_ids = count(max([*target.class_id_by_label, *self.corrections.labels, 0]) + 1)
        target_indices = {name: index for index, name in enumerate(target.layout.names)}
        for old_id in sorted(self.corrections.labels - {0}):
            overlaps = (
                target.read_computed_mask(target_indices[name])[self.read_computed_mask(index) == old_id]
                for index in self.table.frame_indices[self.table.ids == old_id].tolist()
                if (name := self.layout.names[index]) in target_indices
            )
            votes = np.bincount(np.concatenate([[0], *islice(overlaps, MAX_VOTING_FRAMES)]))
            new_ids[old_id] = int(votes.argmax()) or (next(free_ids) if old_id in target.class_id_by_label else old_id)
        return self.corrections.map_labels(new_ids)


def _measure_sparse_labels(mask: np.ndarray) -> RegionTable:
    """Measure `mask` in memory that does not grow with its greatest label."""
    if mask.dtype.itemsize <= 2:
        return measure_regions(mask)
    ids = np.union1d(mask, np.zeros(1, mask.dtype))
    regions = measure_regions(np.searchsorted(ids, mask).astype(np.uint32))
    return replace(regions, labels=ids[regions.labels].astype(np.int64))
