"""A Points layer of tokens or parts. It holds only the frame in view, since napari slows down with all of a video's."""

import numpy as np
from napari.layers import Points
from napari.utils.colormaps import ensure_colormap

from napari_cooc.project.rendering import get_class_color
from napari_cooc.ui.canvas import Canvas
from napari_cooc.ui.view_model import ResultViewModel

UNASSIGNED_COLOR = (0.6, 0.6, 0.6, 0.5)  # of tokens that belong to no object


class TokenLayer:
    def __init__(self, canvas: Canvas, name: str) -> None:
        self._canvas = canvas
        self._class_id: int | None = None
        self._view: ResultViewModel | None = None
        self._table = np.recarray(0, [("word", int)])
        style = {"name": name, "size": max(canvas.layout.sizes[0]) / 100, "border_width": 0, "visible": False}
        self.layer = canvas.add_layer(Points, np.zeros((1, len(canvas.axes))), **style)
        self.layer.events.visible.connect(self._update_points)
        self.layer.selected_data.events.items_changed.connect(self._update_colors)
        canvas.viewer.dims.events.point.connect(self._update_points)

    def set_view(self, view: ResultViewModel) -> None:
        self._view, self._class_id = view, None
        self._update_points()

    def select_class(self, class_id: int | None) -> None:
        self._class_id = class_id
        self.layer.visible = class_id is not None
        self._update_colors()

    def _update_points(self) -> None:
        is_shown = self.layer.visible and self.layer in self._canvas.viewer.layers
        index = self._canvas.get_frame_index() if is_shown else None
        tokens = self._view.tokens if self._view else None
        if index is None or tokens is None or not len(table := tokens[index]):
            return
        self.layer.selected_data = set()
        self._table = table
        self.layer.data = self._canvas.get_data_coordinates(np.full(len(table), index), table.y, table.x)
        self.layer.features = {name: table[name] for name in table.dtype.names[2:]}  # type: ignore[index]
        self._update_colors()

    def _update_colors(self) -> None:
        """Colour by object, or with a token selected, by how much each word co-occurs with its word."""
        view, table, selected_rows = self._view, self._table, sorted(self.layer.selected_data)
        if not view or len(table) != len(self.layer.data):
            return
        is_shown = np.ones(len(table), bool)
        if view.method == "cosegment":
            colors = ensure_colormap("viridis").map(table.likelihood)
        elif selected_rows and view.affinity is not None:
            affinity = np.pad(view.affinity, (0, 1))  # for word -1
            colors = ensure_colormap("inferno").map(np.sqrt(affinity[table.word[selected_rows[0]], table.word]))
        else:
            colors = np.tile(UNASSIGNED_COLOR, (len(table), 1))
            for item in reversed(view.objects or ()):  # a shared word takes the best object's colour
                is_member = np.isin(table.word, item.words)
                colors[is_member] = (*get_class_color(item.id), 1)
                is_shown = is_member if item.id == self._class_id else is_shown
        self.layer.face_color, self.layer.shown = colors, is_shown
