"""The tab that saves a result, copies it as a script, and applies its model."""

from pathlib import Path

from magicgui.widgets import CheckBox, PushButton
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_cooc.ui.controls import make_column, make_row, make_text_label

FORMAT_LABELS = {
    "tiff": "TIFF",
    "ome-zarr": "OME-Zarr",
    "coco": "COCO",
    "csv": "CSV table",
    "sheet": "Overlays",
    "ctc": "CTC",
    "geff": "GEFF",
}


class ExportPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.formats = {name: CheckBox(text=text) for name, text in FORMAT_LABELS.items()}
        self.previews = CheckBox(text="Previews", tooltip="Embed a JPEG of each frame, for viewing without the input.")
        self.save_button = PushButton(
            text="Save result…", tooltip="Drop its result.json on napari to get the layers back."
        )
        self.copy_button = PushButton(
            text="Copy as Python", tooltip="A script that repeats this run, with your corrections."
        )
        self.apply_button = PushButton(
            text="Apply model to input", tooltip="Choose another layer or file above, then press."
        )
        check_boxes = [*self.formats.values(), self.previews]
        rows = (
            make_text_label("Saves PNG masks and the model. Also write:"),
            make_row(*check_boxes[:3]),
            make_row(*check_boxes[3:5]),
            make_row(*check_boxes[5:]),
        )
        make_column(*rows, self.save_button, self.copy_button, self.apply_button, None, parent=self)

    @property
    def selected_formats(self) -> list[str]:
        return [name for name, check_box in self.formats.items() if check_box.value]

    def ask_for_directory(self) -> Path | None:
        """Return an empty or new directory, or one that the user has agreed to save over."""
        options = QFileDialog.Option.DontConfirmOverwrite
        if not (path := QFileDialog.getSaveFileName(self, "A new directory for the result", options=options)[0]):
            return None
        directory = Path(path).parent if Path(path).name == "result.json" else Path(path)
        question = "That directory is not empty. Save there, and replace any result that it holds?"
        if (
            any(directory.glob("[!.]*"))
            and QMessageBox.question(self, "Save result", question) != QMessageBox.StandardButton.Yes
        ):
            return None
        return directory
