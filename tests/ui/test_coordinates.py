"""Axes, scale, units and translation, between the input and the viewer."""

import shutil

import numpy as np
import pytest
import zarr
from scipy.ndimage import distance_transform_edt

import napari_cooc as cooc

SETTINGS = {"tokens.contrast": "bright"}


@pytest.mark.parametrize(
    ("axes", "options", "order"),
    [
        ("YXT", {"axis_labels": ("y", "x", "time")}, None),
        ("XTY", {"axis_labels": ("x", "t", "y")}, None),
        ("YXT", {}, (2, 0, 1)),
        ("YTX", {"units": ("um", "s", "um")}, (1, 0, 2)),
    ],
)
def test_masks_follow_axis_labels_and_dims_order(viewer, nuclei, axes, options, order):
    permutation = ["TYX".index(axis) for axis in axes]
    layer = viewer.add_image(nuclei.transpose(permutation), **options)
    viewer.dims.order = order or viewer.dims.order
    result, expected = (cooc.discover(source, preset="classic", settings=SETTINGS) for source in (layer, nuclei))
    np.testing.assert_array_equal(result.masks, expected.masks)
    np.testing.assert_array_equal(cooc.show(result, viewer)[-1].data, np.transpose(expected.masks, permutation))


@pytest.mark.parametrize(("unit", "expected_axes"), [("s", "T"), ("um", "Z"), ("pixel", "T")])
def test_unit_of_leading_axis_selects_time_or_depth(viewer, nuclei, unit, expected_axes):
    assert cooc.read(viewer.add_image(nuclei, units=(unit, "um", "um"))).layout.axes == expected_axes


@pytest.fixture(params=["before", "after"])
def micrometer_layer(request, viewer, nuclei):
    """The input, in a viewer whose units are nanometers because of a layer that is added before or after it."""

    def add_nanometer_layer():
        viewer.add_points([[0, 0, 0]], units=("nm",) * 3)

    if request.param == "before":
        add_nanometer_layer()
    layer = viewer.add_image(nuclei, scale=(2, 0.5, 0.25), translate=(0, 10, 20), units=("um",) * 3)
    if request.param == "after":
        add_nanometer_layer()
    assert str(viewer.layers.extent.units[-1]) == "nanometer"
    return layer


def test_current_frame_and_selected_row_in_mixed_units(viewer, micrometer_layer, open_widget):
    widget = open_widget("Segment common object", "classic")
    viewer.dims.set_point(0, 6000)
    widget.click_button(widget.preview_button)
    assert np.flatnonzero(np.asarray(viewer.layers["preview"].data).any(axis=(1, 2))).tolist() == [3]
    widget.click_button(widget.run_button)
    for row in range(2):
        widget.table.selectRow(row)
        assert viewer.dims.point[0] == pytest.approx(2000 * int(widget.table.item(row, 0).text()))


def test_click_selects_object_in_mixed_units(viewer, micrometer_layer, open_widget, click_canvas):
    widget = open_widget("Discover objects", "classic")
    widget.click_button(widget.run_button)
    viewer.dims.set_point(0, 6000)
    distances = distance_transform_edt(widget.result.mask(3) > 0) - distance_transform_edt(widget.result.mask(3) == 0)
    for flat_index, expected_ids in ((distances.argmax(), [1]), (distances.argmin(), [])):
        row, column = np.unravel_index(flat_index, distances.shape)
        click_canvas((1000 * (10 + 0.5 * row), 1000 * (20 + 0.25 * column)))
        assert widget.selected == expected_ids


@pytest.mark.parametrize(("unit", "factor"), [("nm", 1000), ("um", 1)])
def test_drawn_region_in_mixed_units(viewer, micrometer_layer, open_widget, unit, factor):
    widget = open_widget("Segment common object", "classic")
    corners = factor * np.array([[15, 25], [50, 45]])
    widget.source.region.value = viewer.add_shapes([corners], shape_type="rectangle", units=(unit, unit))
    widget.click_button(widget.run_button)
    assert widget.result.layout.region == (10, 20, 81, 101)


@pytest.mark.parametrize("origin", ["Open file", "result with input", "result without input"])
def test_layers_get_scale_units_and_translation(viewer, open_widget, nuclei, tmp_path, origin):
    group = zarr.open_group(path := tmp_path / "nuclei.ome.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=nuclei)
    axes = [{"name": "t", "type": "time", "unit": "minute"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    transformations = [{"type": "scale", "scale": [3, 0.5, 0.25]}, {"type": "translation", "translation": [6, 10, 20]}]
    datasets = [{"path": "0", "coordinateTransformations": transformations}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    result = cooc.discover(cooc.read(path, frames=(1, 5)), preset="classic")
    if origin == "Open file":
        widget = open_widget("Discover objects", "classic")
        widget.source.open_path(path)
        widget.source.frames.value = "1-4"
        widget.click_button(widget.run_button)
    else:
        result.save(tmp_path / "out")
        if origin == "result without input":
            shutil.rmtree(path)
        cooc.show(cooc.load(tmp_path / "out"), viewer)
    np.testing.assert_array_equal(viewer.layers["objects"].data[1:], result.masks)
    for layer in viewer.layers:
        assert (layer.scale.tolist(), layer.translate.tolist()) == ([3, 0.5, 0.25], [6, 10, 20])
        assert list(map(str, layer.units)) == ["minute", "micrometer", "micrometer"]
