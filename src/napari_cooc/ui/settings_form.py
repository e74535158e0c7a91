"""Controls for a method's settings, generated from their declarations, in a section for each stage."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from magicgui.widgets import Container, LineEdit, PushButton, create_widget
from pydantic.fields import FieldInfo
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QScrollArea, QVBoxLayout
from superqt import QCollapsible

from napari_cooc.config.fields import get_limits, get_model_kinds
from napari_cooc.config.loading import list_choices, load_settings, parse_value
from napari_cooc.config.schema import Settings
from napari_cooc.ui.controls import make_column, make_scrollable


class Step(NamedTuple):
    title: str
    section_names: tuple[str, ...]
    """Of the settings."""
    stage: str
    """Its name for `Session.run_stages`."""
    layer_role: str = ""
    """The layer that shows its output."""


class SettingsForm(QScrollArea):
    changed = Signal()
    run_requested = Signal(object)

    def __init__(self, settings_type: type[Settings], steps: Sequence[Step]) -> None:
        super().__init__()
        self._settings_type, self._fields = settings_type, dict(settings_type.iterate_fields())
        self.controls = {key: _create_control(key, field) for key, field in self._fields.items()}
        self.sections: dict[str, QCollapsible] = {}
        self.run_buttons: dict[str, PushButton] = {}
        self.containers: dict[str, Container] = {}
        for step in steps:
            self._add_section(step)
        make_scrollable(make_column(*self.sections.values(), None), self)
        self.load_preset(None)
        for control in self.controls.values():
            control.changed.connect(self._handle_change)

    def load_preset(self, preset: str | None) -> None:
        for key, value in load_settings(self._settings_type, preset).flatten().items():
            with self.controls[key].changed.blocked():
                self.controls[key].value = json.dumps(value) if isinstance(value, list) else value
        self._handle_change()

    def read_settings(self) -> Settings:
        """Return the validated values."""
        values = {key: parse_value(c.value) if isinstance(c, LineEdit) else c.value for key, c in self.controls.items()}
        return load_settings(self._settings_type, None, values)

    def get_step_values(self, step: Step) -> list[Any]:
        return [control.value for control in self._get_step_controls(step)]

    def set_outdated(self, step: Step, is_outdated: bool) -> None:
        self.sections[step.title].setText(f"{step.title}  • out of date" if is_outdated else step.title)

    def _get_step_controls(self, step: Step) -> list[Any]:
        return [control for key, control in self.controls.items() if key.split(".")[0] in step.section_names]

    def _add_section(self, step: Step) -> None:
        button = self.run_buttons[step.title] = PushButton(text="Run up to here", label="")
        button.clicked.connect(lambda: self.run_requested.emit(step))
        container = self.containers[step.title] = Container(widgets=[*self._get_step_controls(step), button])
        container.margins = (4, 0, 4, 4)
        section = QCollapsible(step.title, expandedIcon=_draw_icon("▾"), collapsedIcon=_draw_icon("▸"))
        cast(QVBoxLayout, section.layout()).setContentsMargins(0, 0, 0, 0)
        section.addWidget(container.native)
        self.sections[step.title] = section

    def _handle_change(self) -> None:
        """Show only the settings of the models that the scene, contrast and features allow."""
        section_name, controls = self._settings_type.feature_section_name, self.controls
        choices = {name: controls[f"{section_name}.{name}"].value for name in ("features", "contrast")}
        settings = self._settings_type().replace_values(section_name, **choices)
        model_kinds = settings.replace_values("run", scene=controls["run.scene"].value).possible_model_kinds
        for key, field in self._fields.items():
            controls[key].visible = bool(get_model_kinds(field) & model_kinds)
        self.changed.emit()


def _create_control(key: str, field: FieldInfo) -> Any:
    options: dict[str, Any] = {"tooltip": f"{field.description}\n({key})"}
    if limits := get_limits(field):
        options |= {"min": limits[0], "max": limits[1], "step": 1 if field.annotation is int else 0.01}
    elif isinstance(field.default, str):
        options["choices"] = [(str(choice).lower(), choice) for choice in list_choices(field.annotation)]
    value = json.dumps(field.default) if isinstance(field.default, tuple) else field.default
    return create_widget(value, label=key.split(".")[1].replace("_", " "), options=options)


def _draw_icon(glyph: str) -> QIcon:
    """Draw `glyph` in a grey that shows in both themes."""
    pixmap = QPixmap(16, 16)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setPen(QColor("#8c939b"))
    painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, glyph)
    painter.end()
    return QIcon(pixmap)
