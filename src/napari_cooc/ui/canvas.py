"""Layers and coordinates that line up with the layer that shows the input."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer
from numpy.typing import DTypeLike

from napari_cooc.io.arrays import ArraySeries
from napari_cooc.io.calibration import PIXEL, compute_conversion_factor
from napari_cooc.io.fingerprint import describe_file_versions
from napari_cooc.io.layers import ChannelLayerSeries, get_layer_array
from napari_cooc.io.layout import Layout
from napari_cooc.io.stack import Stack
from napari_cooc.ui.frame_array import FrameArray, FrameReader

GEOMETRY_ATTRIBUTES = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
INPUT_KEY = "input_identity"
"""The metadata key of a layer that was added to show an input."""


class Canvas:
    """Puts frames and points on the axes of `input_layer`, which it adds if the viewer lacks it.

    Without a `stack`, that layer shows `read_image`, under `name`.
    """

    def __init__(
        self,
        viewer: napari.Viewer,
        layout: Layout,
        stack: Stack | None,
        read_image: Callable[[int], np.ndarray],
        name: str = "",
    ) -> None:
        self.viewer, self.layout, self.axes = viewer, layout, layout.axes + "YX"
        series = stack.series if stack else None
        array = series.first_array if isinstance(series, ChannelLayerSeries) else getattr(series, "array", None)
        for layer in viewer.layers:
            if (
                isinstance(series, ArraySeries)
                and isinstance(layer, Image | Labels)
                and array is get_layer_array(layer)
            ):
                self.input_layer, self.axes = layer, series.axes[: layer.ndim].replace("S", "C")
                return
        identity = _identify_input(stack) if stack else None
        layers = [layer for layer in viewer.layers if identity and layer.metadata.get(INPUT_KEY) == identity]
        self.input_layer = layers[0] if layers else self._add_input_layer(stack, read_image, name)
        self.input_layer.metadata[INPUT_KEY] = identity

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.input_layer.level_shapes[0].tolist())

    def make_frame_array(self, read_frame: FrameReader, dtype: DTypeLike) -> FrameArray:
        return FrameArray(self.layout, self.axes, self.shape, dtype, read_frame)

    def add_layer(self, layer_type: type[Layer], data: Any, **style: Any) -> Any:
        """Add a layer without changing the selection, which the brush follows."""
        selection = set(self.viewer.layers.selection)
        geometry = {name: getattr(self.input_layer, name) for name in GEOMETRY_ATTRIBUTES}
        layer = self.viewer.add_layer(layer_type(data, **style, **geometry))
        self.viewer.layers.selection = selection
        return layer

    def iterate_frame_keys(self) -> Iterator[tuple[int | slice, ...]]:
        """Yield the key of each frame's plane in an array of `shape`."""
        for coordinates in zip(*self.layout.get_coordinates(np.arange(len(self.layout))), strict=True):
            by_axis = dict(zip(self.layout.axes, coordinates, strict=True))
            yield tuple(slice(None) if axis in "YX" else int(by_axis.get(axis, 0)) for axis in self.axes)

    def get_data_coordinates(self, frame_indices: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return points of frames on the input layer's axes, and at the sliders' position on any others."""
        by_axis = self.convert_position(self.viewer.dims.point) | {"Y": y, "X": x}
        by_axis |= dict(zip(self.layout.axes, self.layout.get_coordinates(frame_indices), strict=True))
        return np.column_stack([np.broadcast_to(by_axis[axis], len(y)) for axis in self.axes]).astype(float)

    def convert_position(self, position: Sequence[float]) -> dict[str, Any]:
        """Return the input layer's index along each axis at a `position` in the viewer's units."""
        layer = self.input_layer
        world = np.asarray(position)[-layer.ndim :] / self._get_unit_factors(layer)
        return dict(zip(self.axes, np.round(layer.world_to_data(world)).astype(int), strict=True))

    def get_frame_index(self, position: Sequence[float] | None = None) -> int | None:
        """Return the frame at `position`, which by default is that of the sliders."""
        by_axis = self.convert_position(self.viewer.dims.point if position is None else position)
        coordinates = np.array([by_axis.get(axis, 0) for axis in self.layout.axes])
        coordinates[0] -= self.layout.first
        is_inside = ((coordinates >= 0) & (coordinates < self.layout.shape)).all()
        return int(np.ravel_multi_index(tuple(coordinates), self.layout.shape)) if is_inside else None

    def show_frame(self, frame_index: int) -> None:
        (coordinates,) = self.get_data_coordinates(np.array([frame_index]), np.zeros(1), np.zeros(1))
        position = self.input_layer.data_to_world(coordinates) * self._get_unit_factors(self.input_layer)
        for axis, value in zip(range(-len(position), 0), position, strict=True):
            if self.axes[axis] in self.layout.axes:
                self.viewer.dims.set_point(axis, value)

    def measure_bounding_box(self, shapes: Layer) -> tuple[int, ...]:
        """Return the top, left, bottom and right, in the input's pixels, of all vertices of a Shapes layer."""
        sliders, factors = self.viewer.dims.point[: -shapes.ndim], self._get_unit_factors(shapes)
        positions = ((*sliders, *shapes.data_to_world(vertex) * factors) for shape in shapes.data for vertex in shape)
        vertices = [(point["Y"], point["X"]) for point in map(self.convert_position, positions)]
        rows, columns = np.array(vertices).clip(min=0).T.tolist()
        return min(rows), min(columns), max(rows) + 1, max(columns) + 1

    def _get_unit_factors(self, layer: Layer) -> np.ndarray:
        """Return the factors from the units of `layer` to the viewer's, which napari's transforms do not apply."""
        viewer_units = self.viewer.layers.extent.units
        if viewer_units is None or layer not in self.viewer.layers:  # napari then converts nothing either
            return np.ones(layer.ndim)
        pairs = zip(layer.units, viewer_units[-layer.ndim :], strict=True)
        return np.array([compute_conversion_factor(str(source), str(target)) for source, target in pairs])

    def _add_input_layer(self, stack: Stack | None, read_image: Callable[[int], np.ndarray], name: str) -> Any:
        layout = self.layout
        if stack:
            layout, name = stack.series.layout, stack.series.path.name if stack.series.path else stack.series.label
            name = layout.file_names[0] if len(layout.file_names) == 1 else name

            def read_image(index: int) -> np.ndarray:
                return stack.normalization.convert_to_rgb(stack.series.read_pixels(index))

        shape = (layout.first + layout.shape[0], *layout.shape[1:], *layout.max_size, 3)
        calibration = [layout.calibration[axis] for axis in self.axes]
        layer = self.viewer.add_image(
            FrameArray(layout, self.axes + "S", shape, np.uint8, read_image),
            name=name,
            rgb=True,
            contrast_limits=(0, 255),
            axis_labels=tuple(self.axes),
            scale=[entry.step for entry in calibration],
            translate=[entry.origin for entry in calibration],
            units=[entry.unit if entry.ome_symbol else PIXEL for entry in calibration],
        )
        if not layout.names[0].isdigit() or not layout.has_uniform_size:
            self._show_frame_names(layer, layout)
        return layer

    def _show_frame_names(self, layer: Layer, layout: Layout) -> None:
        viewer, overlay = self.viewer, self.viewer.canvas.overlays.text
        self.input_layer = layer

        def update_overlay() -> None:
            if layer in viewer.layers:
                index = self.convert_position(viewer.dims.point)[self.axes[0]] - layout.first
                # Hidden rather than emptied: drawing an empty text can crash vispy.
                overlay.visible = bool(layer.visible and 0 <= index < len(layout))
                overlay.text = layout.names[index % len(layout)]

        def disconnect_overlay(event: Any) -> None:
            if event.value is layer:
                viewer.dims.events.point.disconnect(update_overlay)
                viewer.layers.events.removed.disconnect(disconnect_overlay)
                overlay.visible = False

        viewer.dims.events.point.connect(update_overlay)
        viewer.layers.events.removed.connect(disconnect_overlay)
        update_overlay()


def _identify_input(stack: Stack) -> tuple[Any, ...]:
    series = stack.series
    content = describe_file_versions(series.list_files()) if series.path else id(getattr(series, "array", series))
    return content, stack.requested_axes, stack.normalization
