"""The widget that discovers objects, with its table of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import napari
from magicgui.widgets import ComboBox, PushButton
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QHeaderView, QTableWidgetItem

from napari_cooc.core.objects import Object, drop_objects, merge_objects
from napari_cooc.errors import CoocError, StaleObjects
from napari_cooc.ui.controls import limit_width, make_column, make_pixmap, make_row, make_table
from napari_cooc.ui.settings_form import Step
from napari_cooc.ui.widget import MethodWidget

if TYPE_CHECKING:
    from napari_cooc.ui.view_model import ResultViewModel

CLUSTERING = Step("Clustering", ("clusters",), "objects", "points")
DETECTION = Step("Detection", ("detection", "graph", "masks", "tracking"), "result")
THUMBNAIL_COLUMN, NAME_COLUMN = 0, 1


class DiscoverWidget(MethodWidget):
    method = "discover"
    steps = (
        Step("Tokenization", ("frames", "tokens", "run"), "tokens", "points"),
        Step("Multi-segmentation", ("contexts",), "segmentations", "regions"),
        Step("Co-occurrence", ("affinity",), "affinity", "points"),
        CLUSTERING,
        DETECTION,
    )

    def __init__(self, viewer: napari.Viewer) -> None:
        self._edited_objects: tuple[Any, tuple[Object, ...]] | None = None
        """The state of clustering that the user's list of objects came from, and that list."""
        self._objects: tuple[Object, ...] = ()
        self.table = make_table("shown", "name", "score", "frames")
        self.table.setIconSize(QSize(40, 40))
        self.table.verticalHeader().setDefaultSectionSize(44)
        self.table.horizontalHeader().setSectionResizeMode(NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.merge_button = PushButton(text="Merge", tooltip="Make the selected objects one, and detect again.")
        self.drop_button = PushButton(text="Drop", tooltip="Forget the selected objects, and detect again.")
        self.segmentation = limit_width(
            ComboBox(choices=self._list_segmenters, label="show", tooltip="Show one segmentation.")
        )
        super().__init__(viewer, make_column(self.table, make_row(self.merge_button, self.drop_button)), "Objects")
        self.form.containers["Multi-segmentation"].insert(1, self.segmentation)
        self.segmentation.native.activated.connect(self._show_segmentation)
        self.table.itemSelectionChanged.connect(self._handle_selection)
        self.table.itemChanged.connect(self._handle_item_change)
        self.merge_button.clicked.connect(lambda: self._replace_objects(merge_objects(self._objects, self.selected)))
        self.drop_button.clicked.connect(lambda: self._replace_objects(drop_objects(self._objects, self.selected)))
        self.viewer.mouse_drag_callbacks.append(self._handle_click)

    @property
    def selected(self) -> list[int]:
        return sorted(index.row() + 1 for index in self.table.selectionModel().selectedRows())

    def run_stages(self, step: Step | None = None, first_index: int | None = None) -> None:
        if step is CLUSTERING:
            self._edited_objects = None
        super().run_stages(step, first_index)

    def get_edits(self, step: Step) -> dict[str, Any]:
        is_valid = step is DETECTION and self._edited_objects and self._edited_objects[0] == self._get_state(CLUSTERING)
        return {"objects": self._edited_objects[1]} if self._edited_objects and is_valid else {}

    def update_method_panel(self, view: ResultViewModel) -> None:
        from napari_cooc.project.rendering import get_class_color

        self.segmentation.reset_choices()
        self._objects = tuple(view.objects or ())
        self.table.blockSignals(True)
        self.table.setRowCount(0)
        self.table.setRowCount(len(self._objects))
        for row, (item, thumbnail, frame_count) in enumerate(
            zip(self._objects, view.thumbnails, _count_frames(view), strict=True)
        ):
            cells = [QTableWidgetItem(text) for text in ("", item.label, f"{item.score:.2f}", frame_count)]
            cells[THUMBNAIL_COLUMN].setData(Qt.ItemDataRole.DecorationRole, make_pixmap(thumbnail))
            cells[THUMBNAIL_COLUMN].setCheckState(Qt.CheckState.Checked)
            cells[NAME_COLUMN].setData(
                Qt.ItemDataRole.DecorationRole, _make_swatch(QColor.fromRgbF(*get_class_color(item.id)))
            )
            cells[NAME_COLUMN].setToolTip("Double-click to name it.")
            for column, cell in enumerate(cells):
                cell.setFlags(cell.flags() if column == NAME_COLUMN else cell.flags() & ~Qt.ItemFlag.ItemIsEditable)
                self.table.setItem(row, column, cell)
        self.table.blockSignals(False)
        self._update_buttons()

    def _handle_error(self, error: Exception) -> None:
        if isinstance(error, StaleObjects):
            self._edited_objects = None
            error = CoocError("The input has changed, so the edited objects no longer fit it: Run clusters again.")
        super()._handle_error(error)

    def _list_segmenters(self, _: Any) -> list[str]:
        layers = getattr(self, "layers", None)
        return list(layers.view.segmentations) if layers else []

    def _show_segmentation(self) -> None:
        if self.layers:
            self.layers.show_segmentation(self.segmentation.value)

    def _update_buttons(self) -> None:
        editable = (
            self._computed_states.get(CLUSTERING.title) == self._get_state(CLUSTERING) and not self.run_jobs.current_job
        )
        self.merge_button.enabled = editable and len(self.selected) > 1
        self.drop_button.enabled = editable and bool(self.selected)

    def _handle_selection(self) -> None:
        self._update_buttons()
        if self.layers:
            self.layers.select_class(self.selected[0] if len(self.selected) == 1 else None)

    def _handle_item_change(self, item: QTableWidgetItem) -> None:
        class_id = item.row() + 1
        if item.column() == NAME_COLUMN:
            self._rename_object(class_id, item.text().strip())
        elif self.layers and self.layers.view.result:
            is_shown = item.checkState() == Qt.CheckState.Checked
            self.layers.hidden_classes = (
                self.layers.hidden_classes - {class_id} if is_shown else self.layers.hidden_classes | {class_id}
            )
            self.layers.update_colors()

    def _rename_object(self, class_id: int, name: str) -> None:
        """Nothing is computed again, so what was up to date stays so."""
        was_up_to_date = self._computed_states.get(DETECTION.title) == self._get_state(DETECTION)
        self._objects = tuple(replace(item, name=name) if item.id == class_id else item for item in self._objects)
        self._edited_objects = self._computed_states.get(CLUSTERING.title), self._objects
        if self.layers and self.layers.view.result:
            self.layers.view.objects = self._objects
            self.result.model = replace(self.result.model, objects=self._objects)
            self.request = self.request and replace(self.request, objects=self._objects)
            self.layers.update_features()
        if was_up_to_date:
            self._computed_states[DETECTION.title] = self._get_state(DETECTION)

    def _replace_objects(self, objects: tuple[Object, ...]) -> None:
        self._edited_objects = self._get_state(CLUSTERING), objects
        self.run_stages()
        self._update_buttons()

    def _handle_click(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        start = event.pos
        yield
        while event.type == "mouse_move":
            yield
        mode = getattr(viewer.layers.selection.active, "mode", "pan_zoom")
        if self.layers and mode == "pan_zoom" and max(abs(event.pos - start)) < 3:
            class_id = self.layers.find_class(event.position)
            self.table.selectRow(class_id - 1) if class_id else self.table.clearSelection()


def _count_frames(view: ResultViewModel) -> list[str]:
    """Return the number of frames that show each object, which only a finished result has."""
    if not view.result:
        return ["–"] * len(view.objects or ())
    table = view.result.measure_instances()
    return [str(len(set(table.frame_indices[table.class_ids == item.id].tolist()))) for item in view.objects or ()]


def _make_swatch(color: QColor) -> QPixmap:
    swatch = QPixmap(14, 14)
    swatch.fill(color)
    return swatch
