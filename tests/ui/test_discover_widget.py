import threading

import numpy as np
import pytest

import napari_cooc as cooc


@pytest.fixture
def widget(viewer, open_widget, clip):
    viewer.add_image(clip, name="it's a <b>clip")
    return open_widget("Discover objects", "paper")


def test_run_does_not_block_and_shows_masks_as_they_finish(viewer, widget, paper_discovery, monkeypatch):
    monkeypatch.setattr("napari_cooc.ui.session.MIN_DRAFT_SECONDS", 0)
    viewer.show()
    added_names = []
    viewer.layers.events.inserted.connect(lambda event: added_names.append(event.value.name))
    widget.wait_for_jobs()
    assert widget.source.summary.value == "19 frames, 400×267, RGB"
    widget.run_button.native.click()
    assert widget.result is None and widget.status.cancel_button.visible
    widget.wait_for_jobs()
    assert added_names[0] == "unfinished masks" and [layer.name for layer in viewer.layers][1:] == added_names[1:]
    np.testing.assert_array_equal(viewer.layers["objects"].data, paper_discovery.masks)
    assert widget.table.rowCount() == len(paper_discovery.objects)

    widget.tabs.setCurrentWidget(widget.plots)
    assert len(widget.plots.canvases) == 3
    for canvas in widget.plots.canvases.values():
        canvas.draw()
        assert np.ptp(np.asarray(canvas.buffer_rgba())[..., :3], axis=2).max() > 100  # the data is in colour
    affinity_image = widget.plots.canvases["Affinity of words, by object"].figure.axes[0].images[0].get_array()
    np.testing.assert_array_equal(np.sort(affinity_image, axis=None), np.sort(paper_discovery.affinity, axis=None))


def test_stages_run_one_by_one_and_a_change_repeats_only_the_later_ones(viewer, widget):
    buttons, sections = widget.form.run_buttons, widget.form.sections
    assert "segmentations" not in widget.click_button(buttons["Tokenization"]) and viewer.layers["tokens"].visible
    assert (
        widget.click_button(buttons["Multi-segmentation"]) == {"segmentations"}
        and viewer.layers["segmentation"].visible
    )
    widget.click_button(widget.run_button)
    layers = list(viewer.layers)

    widget.form.controls["clusters.objects"].value = 1
    assert [title for title, section in sections.items() if "out of date" in section.text()] == [
        "Clustering",
        "Detection",
    ]
    assert widget.click_button(buttons["Clustering"]) == set() and widget.table.rowCount() == 1
    widget.form.controls["clusters.runs"].value = 500
    assert widget.click_button(buttons["Clustering"]) == {"clusters"}
    assert "out of date" in sections["Detection"].text() and "out of date" not in sections["Clustering"].text()
    assert widget.click_button(widget.run_button) == {"probabilities", "masks"}
    assert list(viewer.layers) == layers and np.unique(layers[-1].data).tolist() == [0, 1]


def test_objects_are_selected_by_table_or_click_and_can_be_hidden(viewer, widget, paper_discovery, click_canvas):
    from qtpy.QtCore import Qt

    widget.click_button(widget.run_button)
    masks, frame = viewer.layers["objects"], viewer.dims.current_step[0]
    widget.table.selectRow(1)
    assert masks.get_color(2)[3] == 1 > masks.get_color(1)[3] and viewer.layers["detection"].visible
    np.testing.assert_array_equal(viewer.layers["detection"].data[frame], paper_discovery.detections[frame, 1])
    tokens = viewer.layers["tokens"]
    assert set(tokens.features["word"][tokens.shown]) == set(paper_discovery.objects[1].words) & set(
        paper_discovery.tokens[frame].word
    )

    click_canvas(np.median(np.argwhere(paper_discovery.mask(frame) == 3), axis=0))
    assert widget.selected == [3]
    widget.table.item(0, 0).setCheckState(Qt.CheckState.Unchecked)
    assert masks.get_color(1)[3] == 0


def test_edits_and_paint_persist_across_runs_and_are_copied_and_saved(
    viewer, widget, paper_discovery, run_copied_script, tmp_path
):
    from qtpy.QtWidgets import QTableWidgetSelectionRange

    widget.click_button(widget.run_button)
    masks, name = viewer.layers["objects"], 'cup"); raise SystemExit #'
    masks.brush_size = 9
    masks.paint((2, 10, 10), 3)
    widget.table.item(2, 1).setText(name)
    widget.table.selectRow(0)
    widget.click_button(widget.drop_button)
    assert (widget.result.objects[1].name, widget.result.objects[1].words) == (name, paper_discovery.objects[2].words)
    assert masks.data[2, 10, 10] == 2  # the painted object's new id

    widget.table.setRangeSelected(QTableWidgetSelectionRange(0, 0, 1, 3), True)
    widget.click_button(widget.merge_button)
    assert set(widget.result.objects[0].words) == {*paper_discovery.objects[1].words, *paper_discovery.objects[2].words}
    assert masks.data[2, 10, 10] == 1 and widget.result.read_computed_mask(2)[10, 10] != 1
    np.testing.assert_array_equal(run_copied_script(widget).masks, masks.data)

    widget.export_panel.formats["csv"].value = True
    widget.save_result(tmp_path)
    widget.wait_for_jobs()
    np.testing.assert_array_equal(cooc.load(tmp_path).masks, masks.data)
    assert (tmp_path / "exports/measurements.csv").exists()


def test_a_region_and_a_range_limit_the_work(viewer, widget, run_copied_script):
    widget.source.region.value = viewer.add_shapes([np.array([[40, 60], [230, 339]])], shape_type="rectangle")
    widget.source.frames.value = "4-15"
    widget.click_button(widget.run_button)
    masks = np.array(viewer.layers["objects"].data)
    assert masks[4:16, 40:231, 60:340].any(axis=(1, 2)).all()
    np.testing.assert_array_equal(run_copied_script(widget).masks, masks[4:16])
    masks[4:16, 40:231, 60:340] = 0
    assert not masks.any()


def test_preview_shows_the_frame_in_view(viewer, widget, clip_truth, compute_iou):
    viewer.dims.set_current_step(0, 7)
    widget.click_button(widget.preview_button)
    preview = np.asarray(viewer.layers["preview"].data)
    assert np.flatnonzero(preview.any(axis=(1, 2))).tolist() == [7] and widget.result is None
    assert max(compute_iou(preview[7] == label, clip_truth[7] == 1) for label in np.unique(preview)[1:]) > 0.7


def test_a_model_is_applied_to_another_layer(viewer, widget, clip, paper_discovery, run_copied_script):
    widget.click_button(widget.run_button)
    viewer.layers["objects"].paint((2, 10, 10), 3)
    widget.source.choice.value = viewer.add_image(clip[5:8], name="other")
    widget.click_button(widget.export_panel.apply_button)
    np.testing.assert_array_equal(viewer.layers["objects [1]"].data, paper_discovery.masks[5:8])
    np.testing.assert_array_equal(run_copied_script(widget).masks, paper_discovery.masks[5:8])
    viewer.layers.selection.active = viewer.layers["objects"]
    assert len(widget.result.masks) == len(clip)

    viewer.layers.selection.active = viewer.layers["objects [1]"]
    widget.source.choice.value, layer_count = viewer.layers[0], len(viewer.layers)
    widget.click_button(widget.run_button)
    assert len(viewer.layers) == layer_count and widget.result.mask(2)[10, 10] == 3


@pytest.mark.parametrize("action", ["cancel", "close the dock", "remove the input"])
def test_a_run_stops(viewer, open_widget, wait_until, action):
    (layer,) = viewer.open_sample("napari-cooc", "table")
    widget = open_widget("Discover objects", "paper")
    widget.wait_for_jobs()
    threads = set(threading.enumerate())
    widget.run_button.native.click()
    wait_until(lambda: "Features: " in widget.status.message.value and widget.status.bar.value() > 0)
    if action == "cancel":
        widget.status.cancel_button.native.click()
    elif action == "close the dock":
        viewer.window.remove_dock_widget(widget.native)
    else:
        viewer.layers.remove(layer)
    assert not widget.wait_for_jobs() - {"features"} and widget.status.message.value.startswith("Cancelled")
    wait_until(lambda: set(threading.enumerate()) <= threads)
    assert widget.result is None and len(viewer.layers) == (action != "remove the input")
    assert any(widget._session._store.path.glob("features-*/*.npz"))
