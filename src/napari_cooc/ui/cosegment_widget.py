"""The widget that segments the common object, with its list of images, its threshold and its hints."""

from typing import TYPE_CHECKING, Any

import napari
from magicgui.widgets import Container, FloatSlider, PushButton
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidgetItem

from napari_cooc.config.fields import ModelKind
from napari_cooc.ui.controls import make_column, make_row, make_table
from napari_cooc.ui.settings_form import Step
from napari_cooc.ui.widget import MethodWidget

if TYPE_CHECKING:
    from napari_cooc.ui.hint_layer import HintLayer
    from napari_cooc.ui.view_model import ResultViewModel


class CosegmentWidget(MethodWidget):
    method = "cosegment"
    steps = (
        Step("Codebook", ("parts", "codebook", "run"), "model"),
        Step("Hybrid graph", ("graph",), "maps", "maps"),
        Step("Masks", ("masks",), "result"),
    )

    def __init__(self, viewer: napari.Viewer) -> None:
        self._hints: dict[Any, HintLayer] = {}
        """By the layer that they are drawn on."""
        self._order: list[int] = []
        self.table = make_table("least certain first", "confidence")
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.threshold = FloatSlider(
            value=0.5, min=0.05, max=0.95, step=0.01, label="threshold", tooltip="Less gives larger masks."
        )
        self.this_button = PushButton(text="Hint: this", tooltip="Stroke over a part that was missed, then Run.")
        self.not_button = PushButton(text="Hint: not this", tooltip="Stroke over what was taken wrongly, then Run.")
        slider = Container(widgets=[self.threshold])
        slider.margins = (0, 0, 0, 0)
        super().__init__(
            viewer, make_column(slider, self.table, make_row(self.this_button, self.not_button)), "Pictures"
        )
        self.table.itemSelectionChanged.connect(self._show_selected_frame)
        self.threshold.changed.connect(self._handle_threshold)
        self.this_button.clicked.connect(lambda: self.draw_hints(is_foreground=True))
        self.not_button.clicked.connect(lambda: self.draw_hints(is_foreground=False))

    def get_edits(self, step: Step) -> dict[str, Any]:
        return {"hints": paint} if self.hints and (paint := self.hints.copy_hints()) else {}

    @property
    def hints(self) -> HintLayer | None:
        return self._hints.get(self._canvas and self._canvas.input_layer)

    def draw_hints(self, is_foreground: bool) -> None:
        from napari_cooc.ui.hint_layer import HintLayer

        if not self._canvas:
            return self.status.set_status_text("There is no input to draw on: open one.")
        if not self.hints or not self.hints.is_in_viewer:
            self._hints[self._canvas.input_layer] = HintLayer(self._canvas, self.mark_outdated_steps)
        self._hints[self._canvas.input_layer].activate_brush(is_foreground)
        self.status.set_status_text("Draw a few scribbles, then Run: every image learns from them.")

    def update_method_panel(self, view: ResultViewModel) -> None:
        if not view.result:
            return
        confidence, settings = self.result.confidence, self.result.model.settings
        self._order = confidence.argsort(kind="stable").tolist()
        self.table.setRowCount(0)
        self.table.setRowCount(len(self._order))
        for row, index in enumerate(self._order):
            self.table.setItem(row, 0, QTableWidgetItem(view.layout.names[index]))
            self.table.setItem(row, 1, QTableWidgetItem(f"{confidence[index]:.2f}"))
        with self.threshold.changed.blocked():
            self.threshold.value = min(max(settings.masks.threshold, self.threshold.min), self.threshold.max)
        for control in (self.threshold, self.this_button, self.not_button):
            control.enabled = self.request is not None and ModelKind.HARRIS not in settings.possible_model_kinds

    def _show_selected_frame(self) -> None:
        if self.layers and (rows := self.table.selectionModel().selectedRows()):
            self.layers.canvas.show_frame(self._order[rows[0].row()])

    def _handle_threshold(self, value: float) -> None:
        self.form.controls["masks.threshold"].value = value
        self.run_stages(first_index=self._get_frame_index())
