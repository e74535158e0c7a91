import dask.array as da
import numpy as np
import pytest
import tifffile

import napari_cooc as cooc
from napari_cooc import samples


@pytest.fixture(scope="module")
def stages():
    return cooc.tokenize(samples.TABLE, preset="paper"), cooc.multisegment(samples.TABLE, preset="paper")


def compute_separation(tokens, objects):
    """Return the minimum of completeness and purity: 1 if clusters and true objects correspond one to one."""
    truth = tifffile.imread(samples.DIRECTORY / "table_truth.tif")
    votes = np.zeros((len(tokens.vocabulary), 4))
    for table, labels in zip(tokens, truth, strict=True):
        np.add.at(votes, (table.word, labels[table.y.round().astype(int), table.x.round().astype(int)]), 1)
    clustered_words = {word for item in objects for word in item.words}
    words_by_truth = [set(np.flatnonzero(votes.argmax(axis=1) == label)) & clustered_words for label in (1, 2, 3)]
    overlaps = np.array([[len(words & set(item.words)) for item in objects] for words in words_by_truth])
    completeness = overlaps.max(axis=1) / [max(len(words), 1) for words in words_by_truth]
    purity = (overlaps.max(axis=0) + 1e-9) / (overlaps.sum(axis=0) + 1e-9)
    return min(*completeness, *purity)


def test_segmentation_contexts_separate_the_objects_and_proximity_does_not(stages):
    def measure_separation(**affinity):
        matrix = cooc.cooccurrence(*stages, preset="paper", settings={"affinity": affinity})
        return compute_separation(stages[0], cooc.cluster(matrix, preset="paper"))

    assert measure_separation(context="segments") > 0.95
    for distance in (15, 25, 35, 50, 70, 100, 150):
        assert measure_separation(context="proximity", distance=distance) < 0.75


def test_each_true_object_has_one_id(paper_discovery, clip_truth, compute_iou):
    masks = np.asarray(paper_discovery.masks)
    for label in (1, 2, 3):
        assert max(compute_iou(masks == item.id, clip_truth == label) for item in paper_discovery.objects) > 0.8


def test_stepwise_calls_match_discover(clip, paper_discovery):
    tokens = cooc.tokenize(clip, preset="paper")
    affinity = cooc.cooccurrence(tokens, cooc.multisegment(clip, preset="paper"), preset="paper")
    objects = cooc.cluster(affinity, preset="paper")
    np.testing.assert_array_equal(affinity, paper_discovery.affinity)
    assert objects == paper_discovery.objects
    np.testing.assert_allclose(cooc.detect(tokens, objects, preset="paper"), paper_discovery.detections, atol=1e-3)
    assert paper_discovery.model.weights.cluster_sizes.sum() == 1000


def test_chunks_and_workers_do_not_change_the_result(clip, paper_discovery):
    chunked = cooc.discover(da.from_array(clip, chunks=(7, 100, 150, 3)), preset="paper", workers=1)
    np.testing.assert_array_equal(chunked.affinity, paper_discovery.affinity)
    np.testing.assert_array_equal(chunked.masks, paper_discovery.masks)


def test_model_detects_its_objects_in_a_rotated_and_scaled_frame(clip, paper_discovery, compute_iou):
    rotated = np.rot90(clip[4]).repeat(2, axis=0).repeat(2, axis=1)
    mask = np.asarray(paper_discovery.model.apply(rotated).masks[0])
    assert compute_iou(np.rot90(mask[::2, ::2], -1) == 1, paper_discovery.mask(4) == 1) > 0.8


def test_a_function_can_be_a_segmenter(clip, tmp_path):
    def segment_halves(image):
        return np.broadcast_to(np.arange(image.shape[1]) >= 200, image.shape[:2])

    result = cooc.discover(clip[:2], preset="paper", settings={"contexts.segmenters": [segment_halves]})
    result.save(tmp_path / "out")
    assert cooc.load(tmp_path / "out").segmentations[1][0, 0, [199, 200]].tolist() == [1, 2]
