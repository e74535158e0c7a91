"""Channel layers, proposals and lineages in the viewer."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.ui.view_model import ResultViewModel


def draw_plot(view, title):
    view.plots[title](axes := Figure().add_subplot())
    return axes


def test_layers_of_different_depths_are_the_channels_of_one_input(viewer, open_widget, run_copied_script, nuclei):
    left, right = nuclei.copy(), (nuclei // 8).clip(max=255).astype(np.uint8)
    left[..., 64:], right[..., :64] = np.median(left), np.median(right)
    layers = tuple(viewer.add_image(data, name=name, scale=(1, 2, 2)) for name, data in (("a", left), ("b", right)))
    widget = open_widget("Segment common object", "classic")
    widget.form.controls["parts.contrast"].value = "bright"
    widget.wait_for_jobs()
    widget.source.choice.native.setCurrentText("a + b")
    widget.click_button(widget.run_button)
    masks = np.asarray(viewer.layers["common object"].data)
    assert "2 channels" in widget.source.summary.value
    assert masks.shape == nuclei.shape and min(masks[..., :64].mean(), masks[..., 64:].mean()) > 0
    assert tuple(viewer.layers["common object"].scale) == (1, 2, 2)
    np.testing.assert_array_equal(run_copied_script(widget).masks, masks)
    with pytest.raises(cooc.CoocError, match="cannot be channels"):
        cooc.read([layers[0], viewer.add_image(right[1:])])


def test_labels_layer_is_tracked_and_its_division_is_shown(viewer, open_widget, run_copied_script, dividing_labels):
    viewer.add_labels(dividing_labels, name="cells")
    widget = open_widget("Discover objects", "default")
    widget.click_button(widget.run_button)
    masks, tracks = np.asarray(viewer.layers["objects"].data), viewer.layers["tracks"]
    assert tracks.graph == {int(masks[4, row, 58]): [int(masks[3, 50, 56])] for row in (43, 57)}
    assert tracks.features["link_score"].between(0, 1).all()
    assert len(draw_plot(widget.layers.view, "Lineage").collections[0].get_segments()) == 5
    assert run_copied_script(widget).lineage.equals(widget.result.lineage)


def test_rejected_proposals_are_a_layer_and_a_plot(viewer):
    result = cooc.cosegment(
        cooc.read(samples.COINS, region=(0, 0, 160, 200)), preset="classic", settings={"run.scene": "repeated"}
    )
    cooc.show(result, viewer)
    parts, instance_count = result.parts[0], len(result.measurements)
    assert (parts.word >= 0).sum() == instance_count < len(np.unique(np.asarray(viewer.layers["proposals"].data))) - 1
    rejected, accepted = draw_plot(
        ResultViewModel.from_result(result).add_figures({}), "Proposals, accepted and rejected"
    ).collections
    assert len(accepted.get_offsets()) == instance_count and len(rejected.get_offsets()) == (parts.word < 0).sum() > 0
