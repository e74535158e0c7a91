"""A layer for masks that are not final: a preview, or those of a run in progress."""

from typing import Any

import napari
import numpy as np
from napari.layers import Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_cooc.project.rendering import get_class_color
from napari_cooc.ui.canvas import Canvas
from napari_cooc.ui.frame_array import FrameReader


class DraftLayer:
    def __init__(self) -> None:
        self.layer: Any = None
        self._hidden_layer: Any = None

    def show_masks(self, canvas: Canvas, name: str, read_frame: FrameReader, final_layer: Layer | None) -> None:
        """`final_layer` is hidden until `remove_layer`."""
        self._canvas, self._read_frame, self._drawn_index = canvas, read_frame, -1
        data = canvas.make_frame_array(read_frame, np.uint16)
        if self.layer in canvas.viewer.layers and self.layer.data.shape == data.shape:
            self.layer.data, self.layer.name = data, name
        else:
            self.remove_layer(canvas.viewer)
            self.layer = canvas.add_layer(Labels, data, name=name, opacity=0.5)
        colors: dict[Any, Any] = {label: get_class_color(label) for label in range(1, 100)}
        self.layer.colormap = DirectLabelColormap(color_dict=colors | {0: "transparent", None: get_class_color(1)})
        self.layer.editable = False
        if final_layer and final_layer.visible:
            self._hidden_layer, final_layer.visible = final_layer, False

    def refresh_current_frame(self) -> None:
        """Redraw if the frame in view has just been finished."""
        index = self._canvas.get_frame_index()
        if index is not None and index != self._drawn_index and self._read_frame(index) is not None:
            self._drawn_index = index
            self.layer.data.clear_cache()
            self.layer.refresh()

    def remove_layer(self, viewer: napari.Viewer) -> None:
        if self.layer in viewer.layers:
            selection = set(viewer.layers.selection) - {self.layer}
            viewer.layers.remove(self.layer)
            viewer.layers.selection = selection
        if self._hidden_layer:
            self._hidden_layer.visible = True
        self.layer = self._hidden_layer = None
