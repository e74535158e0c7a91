"""A run as the widget's controls describe it, and as a script."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import napari_cooc as cooc
from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import Settings
from napari_cooc.core.objects import Object


@dataclass(frozen=True)
class InputRequest:
    source: Any
    """A path, a layer, or a tuple of layers."""
    read_options: dict[str, Any]
    """The keyword arguments of `read` that were set."""

    def open_stack(self) -> Any:
        return cooc.read(self.source, **self.read_options)

    def format_code(self) -> str:
        source = _format_source(self.source)
        return f"cooc.read({', '.join([source, *(f'{name}={value!r}' for name, value in self.read_options.items())])})"


@dataclass(frozen=True)
class RunRequest:
    input: InputRequest
    preset: str
    settings: Settings
    objects: tuple[Object, ...] | None = None
    """As the user edited them."""
    hints: Any = None
    """A `Paint`."""

    def format_code(self) -> list[str]:
        """Return lines that make `result`. Every value goes through `repr`, so that users' text stays text."""
        preset_values = load_settings(type(self.settings), self.preset).flatten()
        overrides = {key: value for key, value in self.settings.flatten().items() if value != preset_values[key]}
        lines, arguments = [f"stack = {self.input.format_code()}"], ["stack", f"preset={self.preset!r}"]
        if overrides:
            arguments.append(f"settings={overrides!r}")
        if self.objects is not None:
            rows = (
                f"    cooc.Object({o.id}, {o.words}, {o.score}, {o.name!r}, {o.vocabulary_id!r})," for o in self.objects
            )
            lines += ["objects = [", *rows, "]"]
            arguments.append("objects=objects")
        if self.hints:
            lines.append(f"hints = cooc.{self.hints!r}")
            arguments.append("hints=hints")
        return [*lines, f"result = cooc.{self.settings.method}({', '.join(arguments)})"]


def _format_source(source: Any) -> str:
    if isinstance(source, tuple):
        return f"[{', '.join(map(_format_source, source))}]"
    return repr(str(source)) if isinstance(source, Path) else f"napari.current_viewer().layers[{source.name!r}]"


def format_script(lines: list[str], paint: Any) -> str:
    napari_import = ["import napari"] if any("napari.current_viewer()" in line for line in lines) else []
    paint_lines = [f"result.paint = cooc.{paint!r}"] if paint else []
    return "\n".join([*napari_import, "import napari_cooc as cooc", "", *lines, *paint_lines, ""])
