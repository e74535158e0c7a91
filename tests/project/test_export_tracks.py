import geff
import numpy as np
import pandas
import pytest
import tifffile
from geff.validate.data import ValidationConfig

import napari_cooc as cooc


@pytest.fixture(scope="module")
def saved_result(dividing_labels, tmp_path_factory):
    """The top disk is missing in frame 2. Pixels are 0.5 µm wide, and frames 4 s apart."""
    directory, labels = tmp_path_factory.mktemp("tracks"), dividing_labels.copy()
    labels[2, :30] = 0
    metadata = {"axes": "TYX", "unit": "um", "finterval": 4}
    tifffile.imwrite(directory / "labels.tif", labels, imagej=True, resolution=(2, 2), metadata=metadata)
    cooc.track(directory / "labels.tif").save(directory / "out", export="csv,ctc,geff")
    return cooc.load(directory / "out")


def read_ctc(directory):
    """Return the masks and the tracks, after checking that they agree, as the challenge requires."""
    masks = np.array([tifffile.imread(path) for path in sorted(directory.glob("mask???.tif"))])
    tracks = np.loadtxt(directory / "res_track.txt", int, ndmin=2)
    assert masks.dtype == np.uint16 and sorted(tracks[:, 0]) == np.unique(masks)[1:].tolist()
    last_by_label = dict(tracks[:, [0, 2]].tolist())
    for label, first, last, parent in tracks:
        assert [time for time, mask in enumerate(masks) if label in mask] == list(range(first, last + 1))
        assert parent == 0 or last_by_label[parent] < first
    return masks, tracks


def test_ctc_tracks_are_split_at_a_gap_and_keep_the_division(saved_result):
    masks, tracks = read_ctc(saved_result.directory / "exports/ctc")
    np.testing.assert_array_equal(masks > 0, np.asarray(saved_result.masks) > 0)
    assert sorted(tracks[tracks[:, 3] > 0, 1:].tolist()) == [[3, 7, masks[0, 20, 20]], *[[4, 7, masks[0, 50, 50]]] * 2]


def test_geff_is_valid_and_has_physical_units(saved_result):
    path = saved_result.directory / "exports/tracks.geff"
    graph, metadata = geff.read(path, data_validation=ValidationConfig(graph=True, tracklet=True), backend="networkx")
    assert [axis.unit for axis in metadata.axes] == ["second", "micrometer", "micrometer"]
    assert len(graph) == len(saved_result.measurements) and len(graph.edges) == len(saved_result.track_graph.edges)
    (mother,) = (graph.nodes[node] for node, degree in graph.out_degree if degree == 2)
    assert [mother[axis] for axis in "tyx"] == [12, 25, 28]


def test_speed_and_displacement_are_physical_also_over_a_gap(saved_result):
    table = pandas.read_csv(saved_result.directory / "exports/measurements.csv").query("y == 10")
    np.testing.assert_allclose(table["speed"], [np.nan, *[0.25] * 6])
    np.testing.assert_allclose(table["displacement"], table["frame"])
    assert table["link_score"][1:].min() > 0.9


def test_paint_that_extends_a_mother_leaves_a_valid_export(dividing_labels, tmp_path):
    result = cooc.track(dividing_labels)
    result.paint = cooc.Paint({"00006": [(95, 5, 4, int(result.mask(0)[50, 50])), (97, 5, 4, 300)]})
    result.save(tmp_path, export="ctc,geff")
    assert (result.lineage["parent"] == 0).all() and 300 in read_ctc(tmp_path / "exports/ctc")[1][:, 0]


def test_volumes_at_two_positions_are_exported_whole_and_apart(dividing_labels, tmp_path):
    volumes = np.broadcast_to(dividing_labels[None, :, None], (2, 8, 3, 100, 120))
    result = cooc.track(volumes, axes="PTZYX")
    result.save(tmp_path, export="ctc,geff")
    assert len(result.lineage) == 10 and result.lineage["last"].max() == 7
    for position in range(2):
        masks, tracks = read_ctc(tmp_path / f"exports/ctc/position{position}")
        assert masks.shape == volumes.shape[1:] and np.count_nonzero(tracks[:, 3]) == 2


def test_instances_of_separate_images_are_exported_without_links(dividing_labels, tmp_path):
    cooc.cosegment(dividing_labels > 0, settings={"parts.contrast": "bright"}).save(tmp_path, export="ctc,geff")
    tracks = read_ctc(tmp_path / "exports/ctc")[1]
    assert len(tracks) == 28 and not tracks[:, 3].any()


def test_result_without_instances_is_exported(dividing_labels, tmp_path):
    result = cooc.track(dividing_labels, settings={"masks.min_size": 99})
    result.save(tmp_path, export="csv,ctc,geff")
    assert result.lineage.empty and not (tmp_path / "exports/ctc/res_track.txt").read_text()
