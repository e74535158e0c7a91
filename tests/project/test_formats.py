"""The results that record_format.py recorded with each format version."""

import numpy as np
import pytest
from PIL import Image

import napari_cooc as cooc
from napari_cooc.project.manifest import FORMAT_VERSION

for_each_method = pytest.mark.parametrize("method", ["discover", "cosegment"])
for_each_kind = pytest.mark.parametrize("kind", ["patches", "paper", "contrast"])
for_each_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def read_contents(result):
    """Return all that `result` holds, in memory."""
    names = ["masks", "segmentations"]
    if result.method == "discover":
        names += ["detections", "tokens", "instances", "presence", "tracks", "affinity", "objects"]
    else:
        names += ["likelihood", "parts", "confidence"]
    contents = {name: list(map(np.asarray, values)) for name in names if (values := getattr(result, name)) is not None}
    return contents | {
        "images": list(map(result.read_image, range(len(result.layout)))),
        "measurements": result.measurements.to_dict("list"),
        "edits": [result.paint, result.hints],
        "edges": result.track_graph.edges,
        "settings": result.model.settings.flatten(),
        "layout": result.layout,
    }


@for_each_version
@for_each_kind
@for_each_method
def test_result_opens_whole_and_its_model_applies(unpack_result, compute_iou, tmp_path, method, kind, version):
    result = cooc.load(directory := unpack_result(version, f"{method}-{kind}"))
    np.testing.assert_array_equal(result.masks, [Image.open(path) for path in sorted(directory.glob("masks/*"))])
    assert 77 in result.measurements["id"].to_numpy() and result.read_image(0).shape == (80, 120, 3)
    assert result.paint == cooc.Paint({"00001": [(0, 0, 3, 77)]})
    assert np.asarray(result.detections if method == "discover" else result.likelihood).max() > 0.3
    frames = np.load(tmp_path / "inputs.npz")[kind if kind == "contrast" else method]
    assert compute_iou(result.model.apply(frames).mask(0), result.mask(0)) > 0.9
    if version == 1 or kind == "paper":
        assert np.abs(result.read_image(0) - cooc.read(frames)[0].astype(int)).mean() < 8


@for_each_version
@for_each_kind
@for_each_method
def test_saving_in_place_loses_nothing(unpack_result, tmp_path, method, kind, version):
    result = cooc.load(directory := unpack_result(version, f"{method}-{kind}"))
    frames = np.load(tmp_path / "inputs.npz")[kind if kind == "contrast" else method]
    expected, applied_mask = read_contents(result), result.model.apply(frames[:2]).mask(0)
    result.save(directory, overwrite=True)
    np.testing.assert_equal(read_contents(result), expected)
    np.testing.assert_equal(read_contents(cooc.load(directory)), expected)
    np.testing.assert_array_equal(cooc.load(directory).model.apply(frames[:2]).mask(0), applied_mask)
    assert not (directory / "backup").exists()


@pytest.mark.parametrize(
    ("kind", "weights_type"),
    [
        ("network", "StudentWeights"),
        ("perceptron", "StudentWeights"),
        ("proposals", "ProposalWeights"),
        ("volume", "VolumeWeights"),
    ],
)
def test_format_2_holds_each_model_of_a_repeated_scene(unpack_result, compute_iou, tmp_path, kind, weights_type):
    result = cooc.load(unpack_result(2, f"cosegment-{kind}"))
    assert type(result.model.weights).__name__ == weights_type
    applied = result.model.apply(np.load(tmp_path / "inputs.npz")[kind], axes=f"{result.layout.axes}YX")
    assert compute_iou(applied.mask(0), result.mask(0)) > 0.95 and applied.mask(0).max() == result.mask(0).max() > 2


def test_format_2_holds_hints(unpack_result):
    hints = cooc.load(unpack_result(2, "cosegment-patches")).hints
    assert hints == cooc.Paint({"00000": [(40, 50, 10, 1), (2, 2, 10, 2)]})


@for_each_version
def test_track_graph_links_instances_of_one_id(unpack_result, version):
    result = cooc.load(unpack_result(version, "discover-contrast"))
    linked_ids = [instance.id for instance in result.instances if instance.frames == 2]
    graph = result.track_graph
    assert linked_ids and graph.nodes[graph.edges, 0].tolist() == [[0, 1]] * len(linked_ids)
    assert sorted(result.table.ids[graph.edges].tolist()) == [[label, label] for label in linked_ids]


@pytest.mark.parametrize("scene", ["arena", "labels"])
def test_format_2_holds_each_model_that_only_tracks(unpack_result, tmp_path, scene):
    result = cooc.load(unpack_result(2, f"discover-{scene}"))
    assert result.model.selection.scene == scene and result.lineage.to_numpy().tolist() == [[1, 0, 8, 0], [77, 1, 1, 0]]
    np.testing.assert_array_equal(result.model.apply(np.load(tmp_path / "inputs.npz")[scene]).mask(4), result.mask(4))
