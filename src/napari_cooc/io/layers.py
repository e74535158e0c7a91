"""napari Image layers as frames, without importing napari."""

import inspect
from collections.abc import Sequence
from typing import Any

from dask.base import is_dask_collection

from napari_cooc.errors import CoocError
from napari_cooc.io.arrays import ArraySeries, check_width
from napari_cooc.io.calibration import (
    LENGTH_SYMBOLS,
    TIME_SYMBOLS,
    AxisCalibration,
    find_standard_unit,
    make_calibration,
)

LABELS_BY_AXIS = {
    "T": ("t", "time", "frame", "timepoint"),
    "Z": ("z", "depth", "slice", "plane"),
    "C": ("c", "ch", "channel"),
    "Y": ("y", "row"),
    "X": ("x", "col", "column"),
    "P": ("p", "position", "scene", "well", "field", "tile"),
}


def get_layer_array(layer: Any) -> Any:
    """Return the data of `layer` at full resolution."""
    return layer.data[0] if layer.multiscale else layer.data


def is_layer(source: Any) -> bool:
    return hasattr(source, "multiscale") and hasattr(source, "ndim") and hasattr(source, "data")


def can_stack_layers(layers: Sequence[Any]) -> bool:
    """Return whether `layers` can be the channels of one input."""
    geometries = {(get_layer_array(layer).shape, *layer.scale, *layer.translate, *layer.units) for layer in layers}
    return len(geometries) == 1 and not any(map(_is_rgb, layers))


def holds_labels(series: object) -> bool:
    return isinstance(series, LabelLayerSeries)


class LabelLayerSeries(ArraySeries):
    """The data of a Labels layer."""


class ChannelLayerSeries(ArraySeries):
    """Layers as channels. `axes` names the axes of one layer."""

    def __init__(self, layers: Sequence[Any], axes: str | None) -> None:
        import dask.array as da

        layers = [inspect.unwrap(layer) for layer in layers]
        label = f"Layers {', '.join(layer.name for layer in layers)}"
        if not can_stack_layers(layers):
            raise CoocError(f"{label} cannot be channels: give grey layers of one shape, scale and translation.")
        first = open_layer(layers[0], axes)
        if "C" in first.axes:
            raise CoocError(f"{label} have the axes {first.axes}, with channels of their own: give one layer.")
        self.first_array, chunks = first.array, tuple(-1 if axis in "YX" else 1 for axis in first.axes)
        arrays = [
            array if is_dask_collection(array) else da.from_array(array, chunks, name=False)
            for array in map(get_layer_array, layers)
        ]
        super().__init__(da.stack(arrays, axis=-1), first.axes + "C", label, first.layout.calibration)
        self.is_rgb = False


def open_layer(layer: Any, axes: str | None) -> ArraySeries:
    layer = inspect.unwrap(layer)  # napari's console passes a proxy
    axes = (axes or infer_layer_axes(layer)).upper()
    calibration = make_calibration(
        AxisCalibration(axis, abs(float(step)), str(unit), float(origin))
        for axis, step, unit, origin in zip(axes, layer.scale, layer.units, layer.translate, strict=False)
    )
    series_type = ArraySeries if hasattr(layer, "rgb") else LabelLayerSeries
    return series_type(get_layer_array(layer), axes, f"Layer {layer.name}", calibration)


def infer_layer_axes(layer: Any) -> str:
    """Return a letter for each axis of `layer`: from its axis labels, then the displayed plane, then its units."""
    letters: dict[int, str] = {}

    def assign_letter(letter: str, candidates: list[int]) -> None:
        """Give `letter`, if it is unused, to the first axis among `candidates` that has none."""
        free_axes = [axis for axis in candidates if axis not in letters]
        if free_axes and letter not in letters.values():
            letters[free_axes[0]] = letter

    all_axes = list(range(layer.ndim))
    labels = [str(label).strip().lower().removesuffix("s") for label in layer.axis_labels]
    for letter, known_labels in LABELS_BY_AXIS.items():
        assign_letter(letter, [axis for axis in all_axes if labels[axis] in known_labels])

    # A layer has no public record of its viewer's axis order.
    order = [int(axis) for axis in layer._slice_input.order if axis not in letters]
    if "X" not in letters.values() and not _is_rgb(layer):
        check_width(tuple(get_layer_array(layer).shape[axis] for axis in order))
    missing_letters = [letter for letter in "YX" if letter not in letters.values()]
    for letter in missing_letters:
        assign_letter(letter, sorted(order[-len(missing_letters) :]))

    units = [find_standard_unit(str(unit)) for unit in layer.units]
    assign_letter("T", [axis for axis in all_axes if units[axis] in TIME_SYMBOLS])
    assign_letter("Z", [axis for axis in reversed(all_axes) if units[axis] in LENGTH_SYMBOLS])

    if "T" in letters.values() or layer.ndim - len(letters) > 1:
        assign_letter("Z", all_axes[::-1])
    for letter in "TRQPONM":
        assign_letter(letter, all_axes[::-1])
    return "".join(letters[axis] for axis in sorted(letters)) + "S" * _is_rgb(layer)


def _is_rgb(layer: Any) -> bool:
    """A Labels layer has no `rgb`."""
    return getattr(layer, "rgb", False)
