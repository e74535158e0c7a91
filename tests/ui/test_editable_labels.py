"""The mask layer's data behaves as that of any Labels layer, whether it is in memory or lazy."""

import numpy as np
import pytest

import napari_cooc as cooc


@pytest.fixture
def result(nuclei):
    return cooc.discover(nuclei, preset="classic")


@pytest.fixture(params=["in memory", "lazy"])
def layer(request, viewer, result, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr("napari_cooc.ui.editable_labels.MAX_IN_MEMORY_PIXELS", 0)
    layer = cooc.show(result, viewer)[-1]
    assert isinstance(layer.data, np.ndarray) == (request.param == "in memory")
    return layer


def test_duplicate_is_independent(viewer, layer, result):
    from napari.layers._layer_actions import _duplicate_layer

    expected = np.asarray(result.masks)
    _duplicate_layer(viewer.layers)
    duplicate = viewer.layers["objects copy"]
    np.testing.assert_array_equal(duplicate.data, expected)
    duplicate.paint((1, 40, 40), 900)
    assert duplicate.data[1, 40, 40] == 900 and not result.paint
    np.testing.assert_array_equal(layer.data, expected)
    layer.paint((2, 40, 40), 901)
    assert result.mask(2)[40, 40] == 901 and duplicate.data[2, 40, 40] == expected[2, 40, 40]


def test_array_operations_give_independent_values(layer, result):
    expected = np.asarray(result.masks)
    np.testing.assert_array_equal(layer.data == 2, expected == 2)
    assert layer.data.max() == np.max(layer.data) == expected.max() > 2
    for copy, dtype in ((layer.data.copy(), layer.data.dtype), (layer.data.astype(np.int64), np.int64)):
        assert copy.dtype == dtype and np.array_equal(copy, expected)
        copy[1] = 0
    assert not result.paint and np.array_equal(layer.data, expected)


@pytest.mark.parametrize("dtype", ["int32", "uint8", "uint64"])
def test_paint_reaches_result_after_dtype_conversion(viewer, layer, result, dtype):
    from napari.layers._layer_actions import _convert_dtype

    layer.paint((1, 40, 40), 200)
    _convert_dtype(viewer.layers, dtype)
    layer.paint((2, 40, 40), 201)
    assert layer.data.dtype == dtype and result.paint.labels == {200, 201}
    np.testing.assert_array_equal(layer.data, result.masks)


@pytest.mark.parametrize("layer", ["in memory"], indirect=True)  # napari refuses it for all data but numpy's
def test_new_label_button_selects_unused_id(layer, result):
    from napari.layers.labels._labels_key_bindings import new_label

    new_label(layer)
    assert layer.selected_label == np.asarray(result.masks).max() + 1


def test_in_place_operator_reaches_result(layer, result):
    expected = np.asarray(result.masks)
    layer.data *= expected != 2
    np.testing.assert_array_equal(result.masks, np.where(expected == 2, 0, expected))
