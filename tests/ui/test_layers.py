import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import napari_cooc as cooc
from napari_cooc.io.layout import Layout
from napari_cooc.ui.frame_array import EditableFrameArray


def test_a_discovery_shows_every_stage_and_only_the_masks_are_visible(viewer, paper_discovery):
    layers = {layer.name: layer for layer in cooc.show(paper_discovery)}
    layer_types = [type(layer).__name__ for layer in layers.values()]
    assert layer_types == ["Image", "Labels", "Image", "Points", "Tracks", "Labels"]
    assert [layer.name for layer in viewer.layers if layer.visible][1:] == ["objects"]
    np.testing.assert_array_equal(layers["objects"].data, paper_discovery.masks)
    np.testing.assert_array_equal(layers["segmentation"].data[3], paper_discovery.segmentations[3][0])
    np.testing.assert_array_equal(layers["detection"].data[3], paper_discovery.detections[3].max(axis=0))
    np.testing.assert_allclose(layers["tracks"].data, paper_discovery.tracks)

    viewer.dims.set_current_step(0, 3)
    tokens, tracks, color = layers["tokens"], layers["tracks"], layers["objects"].get_color(1)
    tokens.visible = True
    np.testing.assert_allclose(tokens.data[:, 1], paper_discovery.tokens[3].y)
    object_colors = tokens.face_color[np.isin(tokens.features["word"], paper_discovery.objects[0].words)]
    assert np.allclose(object_colors, color, atol=0.01) and np.allclose(
        tracks.track_colors[tracks.data[:, 0] == 1], color, atol=0.01
    )


def test_selected_token_colors_tokens_by_affinity(viewer, paper_discovery):
    cooc.show(paper_discovery)
    tokens = viewer.layers["tokens"]
    tokens.visible = True
    words = tokens.features["word"].to_numpy()
    tokens.selected_data = {int(np.argmax(words == paper_discovery.objects[0].words[0]))}
    affinity, brightness = (
        paper_discovery.affinity[paper_discovery.objects[0].words[0], words],
        tokens.face_color[:, :3].sum(axis=1),
    )
    assert brightness[affinity > 0.5].min() > brightness[affinity < 0.1].max()


def test_dropped_result_of_mixed_sizes_is_undistorted_and_named(
    viewer, paper_cosegmentation, horse_directory, tmp_path
):
    paper_cosegmentation.save(tmp_path)
    viewer.open(tmp_path / "result.json", plugin="napari-cooc")
    assert [layer.name for layer in viewer.layers] == [
        horse_directory.name,
        "subregions",
        "likelihood",
        "parts",
        "common object",
    ]
    height, width = paper_cosegmentation.layout.sizes[1]
    np.testing.assert_array_equal(
        viewer.layers["common object"].data[1, :height, :width], paper_cosegmentation.masks[1]
    )
    viewer.dims.set_current_step(0, 4)
    assert viewer.canvas.overlays.text.text == "horse04"


@pytest.mark.parametrize("axes", ["TYXS", "TCYX"])
def test_layers_align_with_a_transformed_source_and_measure_in_its_units(viewer, paper_discovery, clip, axes):
    frames = clip[:2] if axes == "TYXS" else np.moveaxis(clip[:2], -1, 1)
    axis_count = 3 if axes == "TYXS" else 4
    source = viewer.add_image(
        frames, scale=[2, 1, 0.5, 0.3][-axis_count:], translate=[7] * axis_count, rotate=30, units=["um"] * axis_count
    )
    layers = cooc.show(paper_discovery.model.apply(source, axes=axes), viewer)
    coordinates = (1, 2, 150, 200)[-axis_count:]
    assert all(np.allclose(layer.data_to_world(coordinates), source.data_to_world(coordinates)) for layer in layers)
    np.testing.assert_array_equal(layers[-1].data[(1, 2)[: axis_count - 2]], paper_discovery.masks[1])
    row = layers[-1].features.query("frame == 1 and id == 1").iloc[0]
    assert (row["area"], row["unit"]) == (pytest.approx((paper_discovery.mask(1) == 1).sum() * 0.15), "micrometer")


@given(st.data())
def test_frame_array_reads_and_writes_as_numpy_does(data):
    stored = np.arange(24).reshape(2, 3, 4)
    expected = np.zeros((4, 4, 3), int)
    expected[1:3] = stored.swapaxes(1, 2)
    layout = Layout(("a", "b"), ((3, 4),) * 2, "T", (2,), first=1)
    frames = EditableFrameArray(layout, "TXY", expected.shape, int, stored.__getitem__, stored.__setitem__)
    key = data.draw(
        basic_indices(expected.shape) | st.just((np.array([1, 2, 0]), np.array([3, 0, 1]), np.array([2, 1, 1])))
    )
    np.testing.assert_array_equal(frames[key], expected[key])
    frames[key] = expected[key] = 99
    np.testing.assert_array_equal(stored.swapaxes(1, 2), expected[1:3])


@pytest.mark.parametrize("previews", [False, True])
@pytest.mark.parametrize("input_state", ["unchanged", "changed", "deleted"])
def test_show_uses_input_or_else_previews_or_reports_missing_input(viewer, nuclei, tmp_path, input_state, previews):
    tifffile.imwrite(path := tmp_path / "nuclei.tif", nuclei, metadata={"axes": "TYX"})
    image = cooc.read(path)[2].astype(int)
    cooc.cosegment(path, preset="classic").save(tmp_path / "out", previews=previews)
    if input_state == "changed":
        tifffile.imwrite(path, nuclei[::-1, ::-1], metadata={"axes": "TYX"})
    elif input_state == "deleted":
        path.unlink()
    layer = cooc.show(cooc.load(tmp_path / "out"), viewer)[0]
    if input_state == "unchanged":
        assert layer.name == "nuclei.tif" and np.array_equal(layer.data[2], image)
    elif previews:
        assert layer.name == "previews" and np.abs(layer.data[2] - image).mean() < 4
    else:
        assert layer.name == "input not found" and not layer.data[2].any()
    assert viewer.layers["common object"].data[2].any()
