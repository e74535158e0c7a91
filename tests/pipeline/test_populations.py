"""Several kinds of object in one repeated scene, and mosaics."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import napari_cooc as cooc
from napari_cooc.models.examples import count_matches
from napari_cooc.pipeline import prediction
from napari_cooc.word_cooccurrence.populations import find_populations

OPTIONS = {"axes": "PYXS", "preset": "classic", "settings": {"run.scene": "repeated"}}


@pytest.fixture(scope="module")
def smear():
    """Return two images of 14 small red cells and 2 large violet ones, and their classes."""
    rng, classes = np.random.default_rng(0), np.zeros((2, 192, 192), np.uint8)
    for plane in classes:
        for index, cell in enumerate(rng.permutation(list(np.ndindex(4, 4)))):
            center = (27 + 46 * cell + rng.integers(-4, 5, 2)).tolist()
            cv2.circle(plane, center, *((17, 2) if index < 2 else (10, 1)), -1)
    colors = np.array([(230, 220, 215), (200, 110, 110), (90, 50, 150)], float)[classes]
    return rng.normal(ndimage.gaussian_filter(colors, (0, 1, 1, 0)), 3).astype(np.uint8), classes


def test_discover_lists_both_populations_and_one_can_be_dropped(smear, compute_iou, tmp_path):
    images, classes = smear
    result = cooc.discover(images, **OPTIONS)
    assert result.measurements.groupby("object").size().tolist() == [28, 4]
    assert compute_iou(np.asarray(result.detections)[:, 1] > 0.5, classes == 2) > 0.85
    red, violet = (list(item.words) for item in result.objects)
    assert result.affinity[np.ix_(red, violet)].max() < 0.1 and set(result.tokens[0].word) <= {*red, *violet}

    cooc.discover(images, objects=result.objects[1:], **OPTIONS).save(tmp_path)
    assert compute_iou(cooc.load(tmp_path).model.apply(images[::-1], axes="PYXS").masks, classes[::-1] == 2) > 0.85


def test_cosegment_takes_the_largest_population_and_says_so(smear, compute_iou):
    result = cooc.cosegment(smear[0], preset="classic", settings={"run.scene": "repeated", "masks.instances": False})
    assert compute_iou(result.masks, smear[1] == 1) > 0.85 and "the largest of 2 populations" in repr(result)


@pytest.mark.parametrize(
    ("frames", "count"),
    [([[0, 0, 0, 5, 5, 5]], 2), ([[0, 0, 0], [5, 5, 5]], 1), ([range(6)], 1), ([[0, 0, 0, 0, 5]], 1)],
    ids=["two kinds", "never together", "a continuum", "an outlier"],
)
def test_populations_differ_recur_and_cooccur(frames, count):
    embeddings, areas = [np.float32(values)[:, None] for values in frames], [np.ones(len(values)) for values in frames]
    assert len(find_populations(embeddings, areas, np.random.default_rng(0)).objects) == count


def test_tiles_of_a_mosaic_give_the_instances_of_the_whole(monkeypatch):
    rng, image = np.random.default_rng(0), np.full((120, 4300), 20, np.uint8)
    for cell in np.ndindex(4, 170):
        cv2.circle(image, (20 + 25 * np.array(cell[::-1]) + rng.integers(-3, 4, 2)).tolist(), 8, 200, -1)
    whole = cooc.cosegment(image, settings={"parts.contrast": "bright"})
    monkeypatch.setattr(prediction, "MAX_UNTILED_PIXELS", 100_000)
    tiled = cooc.cosegment(image, settings={"parts.contrast": "bright"})
    assert count_matches(tiled.mask(0), whole.mask(0), image > 0, 0.9).tolist() == [680] * 3
    assert np.abs(np.asarray(tiled.likelihood) - np.asarray(whole.likelihood)).mean() < 0.1
