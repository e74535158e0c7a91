"""From a preset, a file and single values to validated settings."""

import difflib
import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from napari_cooc.config.fields import ModelKind, SectionGroup, get_limits, get_model_kinds
from napari_cooc.config.schema import Settings
from napari_cooc.errors import CoocError

type Overrides = Mapping[str, Any] | str | Path | SectionGroup | None
"""Values by `stage.key` or nested by stage, the path of a TOML file of them, or an earlier run's settings."""


class SettingDescription(NamedTuple):
    key: str
    preset_values: str
    allowed_values: str
    applies_to: str
    description: str


def load_settings[S: SectionGroup](settings_type: type[S], preset: str | None = None, *overrides: Overrides) -> S:
    """Return the settings of `preset`, with each of `overrides` applied in turn."""
    if preset is not None and preset not in settings_type.presets:
        raise CoocError(f"There is no preset {preset!r}: choose from {', '.join(settings_type.presets)}.")
    values = dict(settings_type.presets[preset or next(iter(settings_type.presets))])
    for override in overrides:
        values.update(_flatten_mapping(_read_overrides(override)))
    fields = dict(settings_type.iterate_fields())
    sections: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        if key not in fields:
            nearest_key = difflib.get_close_matches(key, fields, n=1, cutoff=0)[0]
            raise CoocError(f"There is no setting {key!r}: did you mean {nearest_key}?")
        section, name = key.split(".")
        sections.setdefault(section, {})[name] = value
    try:
        return settings_type.model_validate(sections)
    except ValidationError as error:
        problem = error.errors()[0]
        key, reason = ".".join(map(str, problem["loc"][:2])), problem["msg"].removeprefix("Value error, ")
        if not key:
            raise CoocError(f"{reason}.") from None
        remedy = reason if problem["type"] == "value_error" else f"give {describe_allowed_values(fields[key])}"
        raise CoocError(f"{key} cannot be {values[key]!r}: {remedy}.") from None


def parse_value(text: str) -> Any:
    """Parse a value as typed on the command line or in a widget: TOML, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def list_choices(annotation: Any) -> list[str | bool]:
    """Return the values of a bool, a Literal of strings, or a union of them."""
    if annotation is bool:
        return [True, False]
    if isinstance(annotation, str):
        return [annotation]
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def describe_allowed_values(field: FieldInfo) -> str:
    if limits := get_limits(field):
        return f"{'a whole number' if field.annotation is int else 'a number'} from {limits[0]} to {limits[1]}"
    if isinstance(field.default, tuple):
        return "a list in [brackets]"
    return " or ".join(str(choice).lower() for choice in list_choices(field.annotation))


def describe_settings(settings_type: type[Settings]) -> Iterator[SettingDescription]:
    presets = {preset: load_settings(settings_type, preset) for preset in settings_type.presets}
    method_kinds = {kind for settings in presets.values() for kind in settings.possible_model_kinds}
    for key, field in settings_type.iterate_fields():
        values = {preset: json.dumps(settings.flatten()[key]) for preset, settings in presets.items()}
        default = values["default"]
        exceptions = "; ".join(f"{preset}: {value}" for preset, value in values.items() if value != default)
        kinds = get_model_kinds(field) & method_kinds
        yield SettingDescription(
            key,
            f"{default} ({exceptions})" if exceptions else default,
            describe_allowed_values(field),
            "all" if kinds == method_kinds else ", ".join(kind.value for kind in ModelKind if kind in kinds),
            field.description or "",
        )


def _read_overrides(overrides: Overrides) -> Mapping[str, Any]:
    if isinstance(overrides, SectionGroup):
        return overrides.model_dump()
    if not isinstance(overrides, str | Path):
        return overrides or {}
    try:
        return tomllib.loads(Path(overrides).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CoocError(f"Cannot read the settings file {overrides} ({error.strerror}): check the path.") from None
    except UnicodeDecodeError:
        raise CoocError(f"The settings file {overrides} is not UTF-8: save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise CoocError(f"The settings file {overrides} is not valid TOML: {error}.") from None


def _flatten_mapping(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
