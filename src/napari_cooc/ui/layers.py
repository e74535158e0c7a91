"""A result as napari layers, one for each stage, which later runs update in place."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer, Tracks
from napari.utils.colormaps import Colormap, DirectLabelColormap
from superqt.utils import qdebounced

from napari_cooc.config.fields import ModelKind
from napari_cooc.project.rendering import PAINTED_COLOR, assign_label_colors, get_class_color
from napari_cooc.project.results import Cosegmentation, Discovery
from napari_cooc.project.time_points import collect_time_points
from napari_cooc.ui.canvas import Canvas
from napari_cooc.ui.editable_labels import EditableLabels
from napari_cooc.ui.token_layer import TokenLayer
from napari_cooc.ui.view_model import PROPOSALS_NAME, ResultViewModel

LAYER_NAMES = {
    "discover": {
        "regions": "segmentation",
        "maps": "detection",
        "points": "tokens",
        "masks": "objects",
        "tracks": "tracks",
    },
    "cosegment": {"regions": "subregions", "maps": "likelihood", "points": "parts", "masks": "common object"},
}
DIMMED_OPACITY = 0.2
TRANSPARENT = (0.0, 0.0, 0.0, 0.0)


def show(result: Discovery | Cosegmentation, viewer: napari.Viewer | None = None) -> list[Layer]:
    """Add a result's layers to a viewer: by default the current one, or else a new one. Only the masks start visible.

    Each layer's `metadata["result"]` is the result.
    """
    viewer = viewer or napari.current_viewer() or napari.Viewer()
    previous_layers = set(viewer.layers)
    viewer.layers.selection.active = ResultLayers(viewer, ResultViewModel.from_result(result)).masks
    return [layer for layer in viewer.layers if layer not in previous_layers]


@cache
def compile_label_colormaps() -> None:
    """Have napari compile its colouring of labels on this thread, or the first masks would freeze the viewer."""
    labels = np.zeros((2, 2), np.uint16)
    for count in (1, 256):  # more colours than a byte can index take other code
        colors: dict[Any, Any] = {label + 1: (label / count, 0, 0, 1) for label in range(count)}
        Labels(labels, colormap=DirectLabelColormap(color_dict=colors | {None: TRANSPARENT})).colormap.map(labels)
    Labels(np.zeros((2, 2), np.int32))


def update_or_add_layers(viewer: napari.Viewer, view: ResultViewModel, latest: ResultLayers | None) -> ResultLayers:
    """Update the layers of an earlier run of this method on this input, whose paint is kept, or else add new ones."""
    canvas = _make_canvas(viewer, view)
    for layers in (latest, *(layer.metadata.get("layers") for layer in viewer.layers)):
        is_same_input = layers and (layers.canvas.input_layer, layers.canvas.axes) == (canvas.input_layer, canvas.axes)
        if layers and is_same_input and layers.view.method == view.method:
            layers.update_layers(view)
            return layers
    return ResultLayers(viewer, view)


def _make_canvas(viewer: napari.Viewer, view: ResultViewModel) -> Canvas:
    return Canvas(viewer, view.layout, view.stack, view.read_image, view.input_name)


class ResultLayers:
    """The layers of one input. Each has this as `metadata["layers"]`."""

    def __init__(self, viewer: napari.Viewer, view: ResultViewModel) -> None:
        self.viewer, self.view, self.canvas = viewer, view, _make_canvas(viewer, view)
        self.result: Any = None
        self.selected_class: int | None = None
        self.hidden_classes: set[int] = set()
        self.tokens: TokenLayer | None = None
        self._layers: dict[str, Any] = {}
        self._editable_masks: EditableLabels | None = None
        self._read_map = view.read_map
        self._update_features_later = qdebounced(self.update_features, 150)
        self.update_layers(view)
        viewer.dims.events.point.connect(self._handle_slider)

    @property
    def masks(self) -> Any:
        return self._get_layer("masks")

    def update_layers(self, view: ResultViewModel) -> None:
        self.view, self.canvas.layout, self.selected_class = view, view.layout, None
        if view.segmentations:
            self.show_segmentation(next(iter(view.segmentations)), reveal=False)
        if view.read_map:
            self._read_map = view.read_map
            self._show_map()
        if view.tokens is not None:
            if not self.tokens or self.tokens.layer not in self.viewer.layers:
                self.tokens = TokenLayer(self.canvas, LAYER_NAMES[view.method]["points"])
            self.tokens.set_view(view)
            self._layers["points"] = self.tokens.layer
        if view.result:
            if self.result:
                view.result.corrections = self.result.transfer_corrections(view.result)
            self.result, self.hidden_classes = view.result, set()
            self._show_tracks()
            self._show_masks()
        for layer in self._layers.values():
            layer.metadata.update(result=self.result, layers=self)

    def reveal_layer(self, role: str) -> None:
        if layer := self._get_layer(role):
            layer.visible = True

    def show_segmentation(self, name: str, reveal: bool = True) -> None:
        data = self.canvas.make_frame_array(self.view.segmentations[name], np.int32)
        layer = self._set_layer_data("regions", Labels, data, opacity=0.6)
        layer.editable, layer.visible = False, layer.visible or reveal
        if name == PROPOSALS_NAME:
            layer.name, layer.contour = name, 1

    def update_colors(self) -> None:
        colors: dict[Any, Any] = {0: TRANSPARENT, None: (*PAINTED_COLOR, 1)}
        for label, color in assign_label_colors(self.result.class_id_by_label).items():
            class_id = self.result.class_id_by_label[label]
            opacity = 1 if self.selected_class in (None, class_id) else DIMMED_OPACITY
            colors[label] = TRANSPARENT if class_id in self.hidden_classes else (*color, opacity)
        if self.masks:
            self.masks.colormap = DirectLabelColormap(color_dict=colors)

    def update_features(self) -> None:
        if self.masks:
            table = self.result.measurements
            # napari finds a label's row by `index`, which must be the row of the frame in view.
            is_in_view = table["frame"] == self.canvas.get_frame_index()
            self.masks.features = table.assign(index=table["id"].where(is_in_view, -1))

    def select_class(self, class_id: int | None) -> None:
        """Show one object's mask, tokens and detection map, or with None only all masks."""
        self.selected_class = class_id
        if self.result and self.view.result:
            self.update_colors()
            self._show_map().visible = class_id is not None
        if self.tokens:
            self.tokens.select_class(class_id)

    def find_class(self, position: Sequence[float]) -> int | None:
        """Return the object at a `position` in the viewer."""
        if not (self.masks and self.view.result):
            return None
        coordinates = tuple(self.canvas.convert_position(position).values())
        is_inside = all(0 <= value < length for value, length in zip(coordinates, self.canvas.shape, strict=True))
        return self.result.class_id_by_label.get(int(self.masks.data[coordinates])) if is_inside else None

    def _get_layer(self, role: str) -> Any:
        return layer if (layer := self._layers.get(role)) in self.viewer.layers else None

    def _set_layer_data(self, role: str, layer_type: type[Layer], data: Any, **style: Any) -> Any:
        if layer := self._get_layer(role):
            layer.data = data
        else:
            name = LAYER_NAMES[self.view.method][role]
            layer = self._layers[role] = self.canvas.add_layer(layer_type, data, name=name, visible=False, **style)
        return layer

    def _show_map(self) -> Any:
        read_map, class_id = self._read_map, self.selected_class
        assert read_map is not None
        data = self.canvas.make_frame_array(lambda index: read_map(index, class_id), np.float32)
        layer = self._set_layer_data("maps", Image, data, contrast_limits=(0, 1), opacity=0.6, rgb=False)
        colors = [(0, 0, 0), get_class_color(class_id or 1)]
        layer.colormap = Colormap(colors, name=f"object {class_id}") if class_id else "inferno"
        return layer

    def _show_tracks(self) -> None:
        table = self.result.measure_instances()
        # The paper preset links nothing, and has one path for each object.
        has_paths = len(self.result.edges) or self.result.model.settings.feature_kind is ModelKind.SIFT
        if not has_paths or not len(table.ids) or len(self.canvas.axes) not in (3, 4):
            if layer := self._get_layer("tracks"):
                self.viewer.layers.remove(layer)
            return
        table = table.select_rows(np.argsort(table.ids, kind="stable"))  # napari keeps features in this order
        vertices = self.canvas.get_data_coordinates(table.frame_indices, *table.regions.centroids.T)
        if layer := self._get_layer("tracks"):
            layer.color_by = "track_id"  # new data drops the features
        layer = self._set_layer_data("tracks", Tracks, np.column_stack([table.ids, vertices]), blending="translucent")
        lineage = self.result.lineage.query("parent > 0")
        layer.graph = {
            child: [parent] for child, parent in zip(lineage["id"].tolist(), lineage["parent"].tolist(), strict=True)
        }
        ids, color_indices = np.unique(table.ids, return_inverse=True)
        colors = assign_label_colors(self.result.class_id_by_label)
        palette = [colors.get(label, PAINTED_COLOR) for label in ids.tolist()]
        points = collect_time_points(self.result, table)
        layer.features = {
            "color": (color_indices + 0.5) / len(ids),
            "link_score": np.nan_to_num(points.link_scores, nan=1)[points.node_by_row],
        }
        layer.colormaps_dict = {
            "color": Colormap(palette, controls=np.linspace(0, 1, len(ids) + 1), interpolation="zero")
        }
        layer.color_by = "color"

    def _show_masks(self) -> None:
        result = self.result

        def write_frame(index: int, painted: np.ndarray) -> None:
            result.paint.record_changes(result.layout.names[index], result.read_computed_mask(index), painted)
            self._update_features_later()

        max_id = max([*result.class_id_by_label, *result.paint.labels], default=0)
        dtype = np.uint16 if max_id < np.iinfo(np.uint16).max else np.uint32
        if self.masks and self._editable_masks:
            self._editable_masks.rebind(result.mask, write_frame, dtype)
        else:
            name = LAYER_NAMES[self.view.method]["masks"]
            self._editable_masks = EditableLabels(self.canvas, result.mask, write_frame, dtype, name=name, opacity=0.5)
            self._layers["masks"] = self._editable_masks.layer
        self.masks.selected_label = min(result.class_id_by_label, default=1)
        self.update_colors()
        self.update_features()

    def _handle_slider(self) -> None:
        if self.masks:
            self._update_features_later()
