"""The results that `discover` and `cosegment` return."""

import base64
import html
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from skimage.measure import label as label_connected_regions

from napari_cooc.core.geometry import compute_foreground_fraction, resize_labels
from napari_cooc.core.lazy import LazyList
from napari_cooc.core.objects import Object
from napari_cooc.core.regions import compute_region_means, measure_regions
from napari_cooc.core.types import Tokens
from napari_cooc.engine.archive import Archive
from napari_cooc.io.stack import Stack
from napari_cooc.project import format2
from napari_cooc.project.measurements import build_measurement_table
from napari_cooc.project.model_state import ModelState
from napari_cooc.project.paint import Paint
from napari_cooc.project.project import Project
from napari_cooc.project.rendering import draw_contact_sheet, encode_image
from napari_cooc.project.storage import describe_backups, save_project
from napari_cooc.project.time_points import build_lineage_table
from napari_cooc.project.views import Segmentations, TokenTables

if TYPE_CHECKING:
    import pandas

PRESENCE_DTYPE = np.dtype(
    [
        ("object", "i4"),
        ("present", "?"),
        ("score", "f4"),
        *((side, "i4") for side in ("top", "left", "bottom", "right")),
    ]
)


class Instance(NamedTuple):
    """One occurrence of an object, followed through the frames. Its id is its value in the masks."""

    id: int
    object: int
    first: int
    last: int
    frames: int
    """How many show it."""


class Result[M: ModelState](Project[M]):
    """Arrays are lazy, and at the input's own size: dask arrays, or lists where frames differ in size."""

    method: ClassVar[str]

    @property
    def masks(self) -> Any:
        """One label image for each frame, with 0 as background."""
        return self.layout.make_lazy_array(self.mask, self.mask_dtype)

    @property
    def measurements(self) -> "pandas.DataFrame":  # noqa: UP037
        """A row for each id in each frame, in the input's units."""
        return build_measurement_table(self)

    @property
    def paint(self) -> Paint:
        """Corrections, which masks, measurements and exports include."""
        return self.corrections

    @paint.setter
    def paint(self, paint: Paint) -> None:
        layout = self.input.series.layout if isinstance(self.input, Stack) else self.layout
        sizes = dict(zip(layout.names, layout.sizes, strict=True))
        paint.check_frames(sizes | dict.fromkeys(self.corrections.frame_names - sizes.keys()), "paint")
        self.corrections = paint

    def save(
        self,
        directory: str | Path,
        *,
        overwrite: bool = False,
        export: Iterable[str] = (),
        previews: bool | None = None,
        workers: int | None = None,
    ) -> None:
        """Write the masks as image files, and all that `load` needs.

        `export` adds any of "coco", "csv", "ctc", "geff", "tiff", "ome-zarr" and "sheet". `previews=True` embeds
        a JPEG of each frame. By default none is written, but a loaded result that is saved over itself keeps its own.
        """
        if backup_paths := save_project(self, Path(directory).expanduser(), overwrite, export, previews, workers):
            warnings.warn(describe_backups(backup_paths), stacklevel=2)

    def _repr_html_(self) -> str:
        sheet = base64.b64encode(encode_image(draw_contact_sheet(self, 4, 4), ".jpg")).decode()
        return f'<pre>{html.escape(repr(self))}</pre><img src="data:image/jpeg;base64,{sheet}">'

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the frames' data, since their files may be temporary."""
        contents = [format2.encode_frame(self.frames, index) for index in range(len(self.layout))]
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"frames": (contents, format2.list_frame_contents(self.frames)), "directory": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        contents, content_names = state["frames"]

        def open_frame(index: int) -> Archive:
            return Archive(contents[index], lambda: "The pickled result is damaged: use save and load instead.")

        vars(self).update(state, frames=format2.decode_frames(open_frame, len(contents), content_names))

    def _get_token_tables(self, includes_likelihoods: bool) -> TokenTables:
        """A model without tokens of its own gets one for each connected instance."""

        def make_tokens(index: int) -> Tokens:
            components, likelihood = self._label_components(index), self.frames.probabilities[index].max(0, initial=0)
            centroids, likelihoods = measure_regions(components).centroids, None
            if includes_likelihoods:
                values = resize_labels(likelihood, components.shape)[..., None] / np.float32(255)
                likelihoods = compute_region_means(components, values)[1:, 0]
            return Tokens(centroids, np.zeros(len(centroids), np.int32), np.array(components.shape), likelihoods)

        return TokenTables(self.layout, self.frames.tokens or LazyList(make_tokens, len(self.layout)))

    def _label_components(self, index: int) -> np.ndarray:
        return label_connected_regions(self.frames.labels[index], connectivity=2).astype(np.int32)


class Discovery[M: ModelState](Result[M]):
    """The objects of a stack. A mask's values are the ids of their instances."""

    method = "discover"

    def __repr__(self) -> str:
        count, frame_count, selection = len(self.objects), len(self.layout), self.model.selection
        heading = f"Discovery: {count} object{'s' * (count != 1)} in {frame_count} frame{'s' * (frame_count != 1)}"
        return "\n  ".join([heading, str(selection), *map(self._describe_object, self.objects)])

    def _describe_object(self, item: Object) -> str:
        ids = [str(label) for label, class_id in self.class_id_by_label.items() if class_id == item.id]
        labels = ", ".join(ids) if len(ids) <= 8 else f"{len(ids)} instances"
        return f"{item.label}: score {item.score:.2f}, " + (f"labelled {labels}" if ids else "not seen")

    @property
    def objects(self) -> tuple[Object, ...]:
        """The object classes, best first."""
        return self.model.objects

    @cached_property
    def instances(self) -> tuple[Instance, ...]:
        """Each computed instance's `id`, `object`, `first` and `last` frame, and number of `frames`."""
        ids, frame_indices = self.table.ids, self.table.frame_indices
        unique_ids, first_rows, counts = np.unique(ids, return_index=True, return_counts=True)
        last_rows = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
        columns = (
            unique_ids,
            self.table.class_ids[first_rows],
            frame_indices[first_rows],
            frame_indices[last_rows],
            counts,
        )
        return tuple(Instance(*row) for row in np.column_stack(columns).tolist())

    @property
    def tracks(self) -> np.ndarray:
        """Rows of an instance's id, its indices on the leading axes, and its centroid, for napari's Tracks layer."""
        table = self.measure_instances()
        rows = np.column_stack([table.ids, *self.layout.get_coordinates(table.frame_indices), table.regions.centroids])
        return rows[np.argsort(table.ids, kind="stable")]

    @property
    def lineage(self) -> "pandas.DataFrame":  # noqa: UP037
        """A row for each `id`: its `first` and `last` index along time, and the `parent` that it divided from, or 0."""
        return build_lineage_table(self)

    @property
    def presence(self) -> Sequence[np.recarray]:
        """For each frame, a row for each `object`: whether it is `present`, its `score`, and its bounding box."""
        return LazyList(self._measure_presence, len(self.layout))

    def _measure_presence(self, index: int) -> np.recarray:
        table, labels = self.table.select_rows(self.table.get_frame_rows(index)), self.frames.labels[index]
        rows = np.recarray(len(self.objects), PRESENCE_DTYPE)
        for row, (item, plane) in enumerate(zip(self.objects, self.frames.probabilities[index], strict=True)):
            rows[row] = (item.id, False, 0, 0, 0, 0, 0)
            if len(regions := table.regions.select_rows(table.class_ids == item.id)):
                weights = compute_foreground_fraction(np.isin(labels, regions.labels), plane.shape)
                box = *regions.bounding_boxes[:, :2].min(axis=0), *regions.bounding_boxes[:, 2:].max(axis=0)
                rows[row] = (item.id, True, (plane * weights).sum() / max(weights.sum(), 1e-9) / 255, *box)
        return rows

    @property
    def affinity(self) -> np.ndarray:
        """How much each two words co-occur, or in a repeated scene resemble each other."""
        return np.ones((1, 1)) if self.model.affinity is None else self.model.affinity

    @property
    def tokens(self) -> TokenTables:
        """For each frame, a table of `y`, `x` and `word`."""
        return self._get_token_tables(includes_likelihoods=False)

    @property
    def segmentations(self) -> Segmentations | None:
        """For each frame, a label image for each segmenter. None after `apply`, and for objects found by contrast."""
        return None if self.frames.segmentations is None else Segmentations(self.layout, self.frames.segmentations)

    @property
    def detections(self) -> Any:
        """For each frame, one map from 0 to 1 for each object."""
        return self.layout.make_lazy_array(self._read_detections, np.float32, (len(self.objects),))

    def _read_detections(self, index: int) -> np.ndarray:
        maps = [self.read_probabilities(index, item.id) for item in self.objects]
        return np.array(maps, np.float32).reshape(len(maps), *self.layout.sizes[index])


class Cosegmentation[M: ModelState](Result[M]):
    """The common object of a set of images. Masks are 255 on it, or number its instances."""

    method = "cosegment"

    def __repr__(self) -> str:
        count, order = len(self.layout), self.confidence.argsort(kind="stable")
        least_certain = ", ".join(f"{self.layout.names[i]} ({self.confidence[i]:.2f})" for i in order[:3])
        heading = f"Cosegmentation: {count} image{'s' * (count != 1)}"
        return "\n  ".join([heading, str(self.model.selection), f"Least certain: {least_certain}"])

    @property
    def confidence(self) -> np.ndarray:
        """For each image, from 0 to 1: look at the lowest first. An empty mask has 0."""
        assert self.confidences is not None
        return self.confidences

    @property
    def likelihood(self) -> Any:
        """For each image, the mask map from 0 to 1."""
        return self.layout.make_lazy_array(self.read_probabilities, np.float32)

    @property
    def parts(self) -> TokenTables:
        """For each image, a table of its parts' `y`, `x`, `likelihood` and `word`, which is -1 without a match."""
        return self._get_token_tables(includes_likelihoods=True)

    @property
    def segmentations(self) -> Any:
        """For each image, the regions that the undirected edges hold together, numbered from 1."""
        return self.layout.make_lazy_array(partial(self.subregions.read_plane, 0), np.int32)

    @property
    def subregions(self) -> Segmentations:
        """`segmentations`, with one plane. A model without a graph has its connected instances instead."""
        components = LazyList(lambda index: self._label_components(index)[None], len(self.layout))
        return Segmentations(self.layout, self.frames.segmentations or components)
