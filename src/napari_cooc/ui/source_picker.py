"""Choosing the input, a layer or a file or a directory, and how it is read."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import ComboBox, Container, LineEdit, PushButton
from napari.layers import Image, Labels, Shapes
from psygnal import Signal
from qtpy.QtWidgets import QFileDialog, QGridLayout, QLabel, QWidget

from napari_cooc.errors import CoocError
from napari_cooc.ui.controls import limit_width, make_row, make_text_label
from napari_cooc.ui.request import InputRequest


@dataclass(frozen=True)
class LayerGroup:
    """Layers as one item of a combo box, where Qt would convert a tuple."""

    layers: tuple[Any, ...]


class SourcePicker(Container):
    """Files are opened here, since napari's own readers mistake mixed sizes, turned photos and videos."""

    edited = Signal()

    def __init__(self, viewer: napari.Viewer, offers_labels: bool) -> None:
        self._viewer, self._offers_labels = viewer, offers_labels
        self._paths: list[Path] = []
        self._previous_choice: Any = None
        self.choice = limit_width(ComboBox(choices=self._list_sources, tooltip="The frames or images to work on."))
        self.summary = make_text_label()
        self.axes = _make_text_field("auto", "A letter for each axis, such as TCYX. C is channels and S is RGB.")
        self.channels = _make_text_field("all", "The channels to use, from 0, such as 0,2.")
        self.frames = _make_text_field("all", "The first and last frame to use, such as 10-50.")
        self.region = limit_width(
            ComboBox(choices=self._list_regions, tooltip="Work only in the box around a Shapes layer.")
        )
        file_button, directory_button = PushButton(text="Open file…"), PushButton(text="Open folder…")
        super().__init__(widgets=[self.choice, make_row(file_button, directory_button), self.summary], labels=False)
        self.margins = (0, 0, 0, 0)
        grid = QGridLayout(limits_widget := QWidget())
        grid.setContentsMargins(0, 0, 0, 0)
        for index, name in enumerate(("axes", "channels", "frames", "region")):
            grid.addWidget(QLabel(name), index // 2, index % 2 * 2)
            grid.addWidget(getattr(self, name).native, index // 2, index % 2 * 2 + 1)
            grid.setColumnStretch(index % 2 * 2 + 1, 1)
        self.native.layout().addWidget(limits_widget)

        file_button.clicked.connect(
            lambda: self.open_path(QFileDialog.getOpenFileName(self.native, "A video or a stack")[0])
        )
        directory_button.clicked.connect(
            lambda: self.open_path(QFileDialog.getExistingDirectory(self.native, "A directory of images"))
        )
        self.choice.changed.connect(self._handle_choice)
        self.region.changed.connect(lambda: self.edited.emit())
        for field in (self.axes, self.channels, self.frames):
            field.native.editingFinished.connect(self.edited.emit)
        self._previous_choice = self.choice.value

    def reset_choices(self, *_: Any) -> None:
        self.choice.reset_choices()
        self.region.reset_choices()
        self._handle_choice()  # magicgui emits no change when the last choice goes

    def open_path(self, path: str | Path) -> None:
        """Offer a file or directory among the layers, and choose it."""
        if path:
            absolute_path = Path(path).absolute()
            self._paths = [*(known for known in self._paths if known != absolute_path), absolute_path]
            self.choice.reset_choices()
            self.choice.value = absolute_path

    @property
    def chosen_layers(self) -> tuple[Any, ...]:
        choice = self.choice.value
        return choice.layers if isinstance(choice, LayerGroup) else (choice,) if choice in self._viewer.layers else ()

    def get_values(self) -> list[Any]:
        return [control.value for control in (self.choice, self.axes, self.channels, self.frames, self.region)]

    def make_request(self) -> InputRequest:
        """Return the request without the region, which is measured on the layer that shows it."""
        if self.choice.value is None:
            raise CoocError("There is no input: open a file or a directory, or add an Image layer.")
        channels, frames = (
            _parse_numbers(self.channels, "channels", "0,2"),
            _parse_numbers(self.frames, "frames", "10-50"),
        )
        if len(frames) not in (0, 2) or "-" in self.channels.value:
            raise CoocError("Write frames as first and last, such as 10-50, and list channels, such as 0,2.")
        read_options = {
            "axes": self.axes.value.strip(),
            "channels": channels,
            "frames": frames and (frames[0], frames[1] + 1),
        }
        source = self.chosen_layers if isinstance(self.choice.value, LayerGroup) else self.choice.value
        return InputRequest(source, {name: value for name, value in read_options.items() if value})

    def _handle_choice(self) -> None:
        if self.choice.value != self._previous_choice:
            self._previous_choice = self.choice.value
            self.axes.value = self.channels.value = self.frames.value = ""
            self.edited.emit()

    def _list_sources(self, _: Any) -> list[tuple[str, Any]]:
        """Layers that line up are also offered together, as channels."""
        from napari_cooc.io.layers import can_stack_layers
        from napari_cooc.ui.frame_array import FrameArray

        layers = [layer for layer in self._viewer.layers if not isinstance(layer.data, FrameArray)]
        images = [layer for layer in layers if isinstance(layer, Image)]
        masks = [layer for layer in layers if isinstance(layer, Labels) and layer.ndim > 2 and self._offers_labels]
        groups = [tuple(other for other in images if can_stack_layers([layer, other])) for layer in images]
        if isinstance(self._previous_choice, LayerGroup) and set(self._previous_choice.layers) <= set(images):
            groups.append(self._previous_choice.layers)  # so that a new layer does not change the input
        return [
            *((layer.name, layer) for layer in images),
            *(
                (" + ".join(layer.name for layer in group), LayerGroup(group))
                for group in dict.fromkeys(groups)
                if len(group) > 1
            ),
            *((f"{layer.name} (masks to track)", layer) for layer in masks),
            *((f"{path.name} (in {path.parent.name})", path) for path in self._paths),
        ]

    def _list_regions(self, _: Any) -> list[tuple[str, Any]]:
        return [("whole", False), *((layer.name, layer) for layer in self._viewer.layers if isinstance(layer, Shapes))]


def _make_text_field(placeholder: str, tooltip: str) -> LineEdit:
    field = LineEdit(tooltip=tooltip)
    field.native.setPlaceholderText(placeholder)
    return limit_width(field)


def _parse_numbers(field: LineEdit, name: str, example: str) -> list[int]:
    if not re.fullmatch(r"(\d[\d\s,;:–-]*)?", text := field.value.strip()):
        raise CoocError(f"The {name} cannot be {text!r}: write them like {example}.")
    return [int(number) for number in re.findall(r"\d+", text)]
