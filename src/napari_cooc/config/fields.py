"""How a setting is declared."""

from collections.abc import Callable, Collection, Iterator
from enum import Enum
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, SerializationInfo, field_serializer, field_validator
from pydantic.fields import FieldInfo

from napari_cooc.config.segmenters import FUNCTION_PLACEHOLDER


class ModelKind(Enum):
    """What a foreground model works on. The value is its name in the settings reference."""

    PATCHES = "patches"
    SIFT = "SIFT"
    HARRIS = "Harris"
    PROPOSALS = "proposals"
    INTENSITY = "intensity"
    BACKGROUND = "background"
    LABELS = "labels"


def declare_setting(
    default: Any,
    description: str,
    limits: tuple[float, float] | None = None,
    applies_to: Collection[ModelKind] = tuple(ModelKind),
) -> Any:
    """Return a pydantic field. `limits` is the inclusive range of a number."""
    minimum, maximum = limits or (None, None)
    extra: dict[str, Any] = {"limits": limits, "applies_to": frozenset(applies_to)}
    return Field(default, description=description, ge=minimum, le=maximum, json_schema_extra=extra)


def get_limits(field: FieldInfo) -> tuple[float, float] | None:
    return field.json_schema_extra["limits"]  # type: ignore[index, return-value]


def get_model_kinds(field: FieldInfo) -> frozenset[ModelKind]:
    """Return the kinds of model whose results `field` can change."""
    return field.json_schema_extra["applies_to"]  # type: ignore[index, return-value]


class Section(BaseModel):
    """The settings of one stage."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __dask_tokenize__(self) -> list[tuple[str, Any]]:
        return list(self)


class FeatureSection(Section):
    """A section whose `features` may also be a function, which is serialized as a placeholder."""

    @field_validator("features", mode="wrap", check_fields=False)
    @classmethod
    def _accept_function(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        return value if callable(value) or value == FUNCTION_PLACEHOLDER else validate(value)

    @field_serializer("features", check_fields=False)
    def _serialize_features(self, value: Any, info: SerializationInfo) -> Any:
        return FUNCTION_PLACEHOLDER if callable(value) and info.mode_is_json() else value


class SectionGroup(Section):
    """Settings whose fields are sections, and whose keys are `section.name`."""

    presets: ClassVar[dict[str, dict[str, Any]]]
    """What each preset changes. The first is used when none is named."""

    @classmethod
    def iterate_fields(cls) -> Iterator[tuple[str, FieldInfo]]:
        for section_name, section in cls.model_fields.items():
            for name, field in type(section.default).model_fields.items():
                yield f"{section_name}.{name}", field

    def replace_values(self, section_name: str, **values: Any) -> Self:
        """Return a copy with `values` changed in one section, without validation."""
        return self.model_copy(update={section_name: getattr(self, section_name).model_copy(update=values)})

    def flatten(self) -> dict[str, Any]:
        """Return the JSON value of each key."""
        sections = self.model_dump(mode="json")
        return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}
