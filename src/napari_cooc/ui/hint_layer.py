"""The Labels layer that hints are drawn on."""

from collections.abc import Callable

import numpy as np
from napari.utils.colormaps import DirectLabelColormap

from napari_cooc.models.scribbles import BACKGROUND_LABEL, FOREGROUND_LABEL
from napari_cooc.project.paint import Paint
from napari_cooc.ui.canvas import Canvas
from napari_cooc.ui.editable_labels import EditableLabels

COLORS = {0: "transparent", FOREGROUND_LABEL: "lime", BACKGROUND_LABEL: "red", None: "white"}


class HintLayer:
    def __init__(self, canvas: Canvas, on_change: Callable[[], None]) -> None:
        self._viewer, self._paint, layout = canvas.viewer, Paint(), canvas.layout

        def read_frame(index: int) -> np.ndarray:
            return self._paint.apply_to(layout.names[index], np.zeros(layout.sizes[index], np.uint8))

        def write_frame(index: int, scribbles: np.ndarray) -> None:
            self._paint.record_changes(layout.names[index], np.zeros_like(scribbles), scribbles)
            on_change()

        style = {"name": "hints", "colormap": DirectLabelColormap(color_dict=COLORS), "opacity": 0.9}
        self._labels = EditableLabels(canvas, read_frame, write_frame, np.uint8, **style)
        self.layer = self._labels.layer
        self.layer.brush_size = max(3, max(layout.sizes[0]) // 70)

    @property
    def is_in_viewer(self) -> bool:
        return self.layer in self._viewer.layers

    def copy_hints(self) -> Paint:
        """Return a copy, which later scribbles do not change. Deleting the layer withdraws the hints."""
        return Paint(self._paint.to_json() if self.is_in_viewer else {})

    def activate_brush(self, is_foreground: bool) -> None:
        self._viewer.layers.selection.active = self.layer
        self.layer.selected_label = FOREGROUND_LABEL if is_foreground else BACKGROUND_LABEL
        self.layer.visible, self.layer.mode = True, "paint"
