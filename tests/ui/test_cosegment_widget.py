import numpy as np
import pytest
import zarr

import napari_cooc as cooc


@pytest.fixture
def widget(open_widget, horse_directory):
    widget = open_widget("Segment common object", "classic")
    widget.source.open_path(horse_directory)
    widget.wait_for_jobs()
    return widget


def test_directory_runs_and_first_row_shows_least_certain_image(viewer, widget, horse_directory):
    assert widget.source.summary.value == "6 frames, mixed sizes, RGB"
    widget.click_button(widget.run_button)
    expected = cooc.cosegment(horse_directory, preset="classic")
    assert all(map(np.array_equal, widget.result.masks, expected.masks, strict=True))
    assert [layer.name for layer in viewer.layers if layer.visible] == [horse_directory.name, "common object"]
    widget.table.selectRow(0)
    assert viewer.dims.current_step[0] == expected.confidence.argmin()
    assert widget.table.item(0, 0).text() == viewer.canvas.overlays.text.text


def test_threshold_recomputes_only_masks_and_keeps_paint(viewer, widget, run_copied_script):
    widget.click_button(widget.run_button)
    masks, previous_area = viewer.layers["common object"], np.count_nonzero(widget.result.mask(2))
    masks.paint((0, 5, 5), 255)
    for value in (0.6, 0.7, 0.9):
        widget.threshold.value = value
    assert widget.wait_for_jobs() == {"masks"} and masks.visible and "unfinished masks" not in viewer.layers
    assert np.count_nonzero(masks.data[2]) < previous_area and masks.data[0, 5, 5] == 255
    assert all(map(np.array_equal, run_copied_script(widget).masks, widget.result.masks, strict=True))


def test_undo_removes_paint(viewer, widget):
    widget.click_button(widget.run_button)
    masks = viewer.layers["common object"]
    masks.fill((1, 0, 0), 255)
    assert widget.result.mask(1)[0, 0] == 255
    masks.undo()
    assert not widget.result.paint


def test_hints_are_drawn_and_reach_the_run_and_the_script(viewer, widget, run_copied_script):
    widget.click_button(widget.run_button)
    y, x = np.median(np.argwhere(widget.result.mask(0)), axis=0).astype(int)
    widget.not_button.native.click()
    hints = viewer.layers.selection.active
    hints.paint((0, y, x), hints.selected_label)
    assert hints.mode == "paint" and "out of date" in widget.form.sections["Codebook"].text()
    assert widget.click_button(widget.run_button) == {"probabilities", "masks"}
    assert widget.result.mask(0)[y, x] == 0
    assert all(map(np.array_equal, run_copied_script(widget).masks, widget.result.masks, strict=True))


def test_shown_result_populates_widget(viewer, open_widget, paper_cosegmentation):
    cooc.show(paper_cosegmentation, viewer)
    widget = open_widget("Segment common object", "default")
    assert widget.result is paper_cosegmentation and widget.table.rowCount() == 6 and not widget.threshold.enabled


def test_errors_appear_in_the_widget(viewer, open_widget, tmp_path):
    widget = open_widget("Segment common object", "default")
    widget.click_button(widget.run_button)
    assert "no input" in widget.status.message.value
    viewer.add_image(np.zeros((5, 40, 40)))
    widget.click_button(widget.run_button)
    assert "blank" in widget.status.message.value
    widget.source.channels.value = "red"
    widget.click_button(widget.run_button)
    assert "like 0,2" in widget.status.message.value
    widget.source.open_path(tmp_path)
    widget.wait_for_jobs()
    assert "no images" in widget.source.summary.value


def test_form_shows_only_settings_of_preset(widget):
    controls = widget.form.controls
    assert controls["graph.kappa1"].native.isHidden() and not controls["graph.restart"].native.isHidden()
    widget.preset.value = "paper"
    assert controls["graph.restart"].native.isHidden() and not controls["graph.kappa1"].native.isHidden()


def test_form_shows_only_settings_of_possible_models(open_widget):
    controls = open_widget("Segment common object", "classic").form.controls

    def list_shown_keys():
        return {key for key, control in controls.items() if not control.native.isHidden()}

    automatic_keys = list_shown_keys()
    controls["run.scene"].value = "repeated"
    assert list_shown_keys() == {
        *("run.scene", "run.seed", "parts.features", "parts.contrast", "parts.object_size"),
        *("masks.threshold", "masks.cuts", "masks.instances"),
        *("masks.min_size", "masks.max_size", "masks.exclude_border"),
    }
    controls["run.scene"].value = "auto"
    assert list_shown_keys() == automatic_keys > {"parts.patches", "masks.smoothness"}


def test_each_step_runs_alone(viewer, widget):
    assert "probabilities" not in widget.click_button(widget.form.run_buttons["Codebook"])
    assert widget.click_button(widget.form.run_buttons["Hybrid graph"]) == {"probabilities"}
    assert widget.result is None and viewer.layers["likelihood"].visible
    assert viewer.layers["likelihood"].data[0].max() > 0.5
    assert widget.click_button(widget.run_button) == {"masks"}


def test_apply_uses_fitted_channels(viewer, open_widget, nuclei):
    frames = np.stack([nuclei, nuclei[:, ::-1, ::-1]], axis=1)
    viewer.add_image(frames, axis_labels=tuple("tcyx"))
    widget = open_widget("Segment common object", "classic")
    widget.source.channels.value = "1"
    widget.click_button(widget.run_button)
    expected = np.asarray(widget.result.masks)
    widget.source.choice.value = viewer.add_image(frames[1:].copy(), axis_labels=tuple("tcyx"))
    widget.click_button(widget.export_panel.apply_button)
    assert widget.source.channels.value == "" and expected.max() > 2
    np.testing.assert_array_equal(widget.result.masks, expected[1:])


@pytest.mark.parametrize("make_array", [np.array, zarr.array])
def test_layer_edited_in_place_gives_new_masks(viewer, open_widget, nuclei, make_array):
    layer = viewer.add_image(make_array(nuclei))
    widget = open_widget("Segment common object", "classic")
    widget.click_button(widget.run_button)
    previous_mask = widget.result.mask(2)
    layer.data[2] = nuclei[2, ::-1]
    widget.click_button(widget.run_button)
    expected = cooc.cosegment(np.asarray(layer.data), preset="classic").masks
    np.testing.assert_array_equal(viewer.layers["common object"].data, expected)
    assert not np.array_equal(expected[2], previous_mask)


def test_removed_input_layers_stay_removed(viewer, widget):
    viewer.layers.clear()
    widget.wait_for_jobs()
    assert not viewer.layers


def test_input_summary_follows_axis_order_and_layer_removal(viewer, open_widget, nuclei):
    layer = viewer.add_image(np.tile(nuclei, (8, 1, 1)))
    widget = open_widget("Segment common object", "classic")
    viewer.dims.order = (1, 0, 2)
    widget.wait_for_jobs()
    assert widget.source.summary.value == "96 frames, 128×40, grey"
    viewer.layers.remove(layer)
    widget.wait_for_jobs()
    assert "no input" in widget.source.summary.value and not viewer.layers
