"""The axes and coordinate transformations of OME-Zarr 0.1 to 0.6.

They are parsed here because yaozarrs rejects versions before 0.4 and the slightly invalid metadata of real files,
ome-zarr-models caps the version of pydantic, and ngff-zarr requires a WebAssembly runtime.
"""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np

from napari_cooc.io.calibration import PIXEL, AxisCalibration, Calibration, make_calibration, parse_number

type Metadata = Mapping[str, Any]

LETTERS_BY_NAME = {"t": "T", "time": "T", "c": "C", "channel": "C", "s": "S", "z": "Z", "y": "Y", "x": "X"}


def parse_level(multiscale: Metadata, dataset: Metadata, axis_count: int) -> tuple[str, Calibration]:
    """Return the axis letters and calibration of `dataset`, a level of `multiscale` with `axis_count` axes."""
    transformations = list(dataset.get("coordinateTransformations") or ())
    shared_transformations = list(multiscale.get("coordinateTransformations") or ())
    if "coordinateSystems" in multiscale:
        axes, shared_transformations = _select_coordinate_system(multiscale, transformations, shared_transformations)
    else:
        # Before version 0.3 the axes were always these, and before 0.4 an axis was only a name.
        axes = multiscale.get("axes") or "tczyx"[-axis_count:]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    letters = assign_axis_letters(axes)
    if (mapping := _compose_transformations(transformations + shared_transformations, len(axes))) is None:
        return letters, Calibration()
    return letters, make_calibration(
        AxisCalibration(letter, abs(float(step)), str(axis.get("unit") or PIXEL), float(origin))
        for letter, axis, step, origin in zip(letters, axes, *mapping, strict=True)
        if letter not in "CS"
    )


def assign_axis_letters(axes: Sequence[Metadata]) -> str:
    """Return a distinct letter for each axis: by its type, then its name, then its order among the spatial axes."""
    letters: dict[int, str] = {}

    def assign_letter(index: int, candidates: str) -> None:
        free_letters = [letter for letter in candidates if letter not in letters.values()]
        if free_letters and index not in letters:
            letters[index] = free_letters[0]

    names = [str(axis.get("name", "")).lower() for axis in axes]
    for index, axis in enumerate(axes):
        assign_letter(index, LETTERS_BY_NAME.get(str(axis.get("type")), LETTERS_BY_NAME.get(names[index], "")))
    for index, axis in reversed(list(enumerate(axes))):
        assign_letter(index, "XYZ" if axis.get("type") == "space" else "XY")
    for index, name in enumerate(names):
        candidates = name[:1].upper() + "PQR" + ascii_uppercase
        assign_letter(index, "".join(letter for letter in candidates if letter in set(ascii_uppercase) - set("TCSZYX")))
    return "".join(letters[index] for index in range(len(axes)))


def _select_coordinate_system(
    multiscale: Metadata, level_transformations: list[Metadata], shared_transformations: list[Metadata]
) -> tuple[Any, list[Metadata]]:
    """Return the axes of a version 0.6 image, and the shared transformations that lead to them.

    A level maps to the intrinsic system. One further scale or translation is followed if it keeps the axis names.
    """
    systems = {system["name"]: system["axes"] for system in multiscale["coordinateSystems"]}
    output_names = [_get_system_name(transformation.get("output")) for transformation in level_transformations]
    intrinsic_name = next((name for name in output_names if name in systems), next(iter(systems)))
    axis_names = [axis["name"] for axis in systems[intrinsic_name]]
    candidates = [
        transformation
        for transformation in shared_transformations
        if _get_system_name(transformation.get("input")) == intrinsic_name
        and [axis["name"] for axis in systems.get(_get_system_name(transformation.get("output")), ())] == axis_names
        and _compose_transformations([transformation], len(axis_names)) is not None
    ]
    if len(candidates) == 1:
        return systems[_get_system_name(candidates[0]["output"])], candidates
    return systems[intrinsic_name], []


def _get_system_name(reference: Metadata | str | None) -> str | None:
    """Return the name of a coordinate system of this image. Drafts of version 0.6 refer to it by a string."""
    if isinstance(reference, Mapping):
        return None if reference.get("path") else reference.get("name")
    return reference


def _compose_transformations(
    transformations: Sequence[Metadata], axis_count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the step and origin of each axis, or None unless all `transformations` are scales and translations."""
    steps, origins = np.ones(axis_count), np.zeros(axis_count)
    for transformation in transformations:
        match transformation:
            case {"scale": [*values]} if len(values) <= axis_count:
                factors, offsets = _pad_vector(values, axis_count, 1), np.zeros(axis_count)
            case {"translation": [*values]} if len(values) <= axis_count:
                factors, offsets = np.ones(axis_count), _pad_vector(values, axis_count, 0)
            case {"type": "sequence", "transformations": [*members]}:
                if (mapping := _compose_transformations(members, axis_count)) is None:
                    return None
                factors, offsets = mapping
            case {"type": "identity"}:
                continue
            case _:
                return None
        steps, origins = steps * factors, origins * factors + offsets
    return steps, origins


def _pad_vector(values: Sequence[Any], axis_count: int, default: float) -> np.ndarray:
    """Some writers give values only for the spatial axes, which come last."""
    return np.array([default] * (axis_count - len(values)) + [parse_number(value) for value in values], float)
