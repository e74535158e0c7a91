import cv2
import numpy as np
import pytest
import tifffile
from skimage import data

import napari_cooc as cooc
from napari_cooc import samples


def make_scribble(row, column, length, label):
    return [(row + step, column, length, label) for step in range(5)]


def test_scribbles_on_one_image_remove_a_distractor_from_every_image(
    horse_directory, horse_truth, compute_iou, tmp_path
):
    frames = np.stack([cv2.resize(image, (352, 260)) for image in cooc.read(horse_directory)])
    truth = np.stack([cv2.resize(mask.view(np.uint8), (352, 260)) for mask in horse_truth[:6]])
    disk = cv2.circle(np.zeros((60, 60), np.uint8), (30, 30), 29, 1, -1) > 0
    frames[:, 10:70, 10:70][:, disk] = cv2.resize(data.coffee()[20:300, 150:430], (60, 60))[disk]
    unhinted = np.asarray(cooc.cosegment(frames, cache=tmp_path).masks)
    hinted = cooc.cosegment(
        frames,
        hints=cooc.Paint({"00000": [run for row in (18, 38, 58) for run in make_scribble(row, 22, 36, 2)]}),
        cache=tmp_path,
    )
    assert (
        (unhinted[1:, 10:70, 10:70][:, disk] > 0).mean()
        > 0.5
        > 0.1
        > (np.asarray(hinted.masks)[1:, 10:70, 10:70][:, disk] > 0).mean()
    )
    assert compute_iou(np.asarray(hinted.masks), truth) > 0.9
    hinted.save(tmp_path / "out")
    np.testing.assert_array_equal(cooc.load(tmp_path / "out").model.apply(frames[1:3]).masks, hinted.masks[1:3])


@pytest.mark.parametrize("contrast", ["bright", "auto"])
def test_scribble_rejects_the_cells_of_one_color(contrast):
    truth = tifffile.imread(samples.DIRECTORY / "nuclei_truth.tif")[:4]
    frames = np.stack(list(cooc.read(samples.NUCLEI))[:4])
    is_red = np.isin(truth, [1, 2])
    frames[is_red] = frames[is_red] * [1, 0.5, 0.5]
    row, column = np.median(np.argwhere(truth[0] == 1), axis=0).astype(int).tolist()
    unhinted, hinted = (
        np.asarray(
            cooc.cosegment(
                frames, preset="classic", settings={"parts.contrast": contrast}, hints=cooc.Paint(hints)
            ).masks
        )[1:]
        > 0
        for hints in ({}, {"00000": make_scribble(row - 2, column - 4, 8, 2)})
    )
    assert hinted[is_red[1:]].mean() < unhinted[is_red[1:]].mean() / 2 and hinted[truth[1:] > 2].mean() > 0.85


@pytest.mark.parametrize(("preset", "label", "cause"), [("paper", 1, "takes no hints"), ("classic", 3, "label 3")])
def test_unusable_hints_are_rejected(horse_directory, preset, label, cause):
    with pytest.raises(cooc.CoocError, match=cause):
        cooc.cosegment(horse_directory, preset=preset, hints=cooc.Paint({"horse00": make_scribble(5, 5, 9, label)}))


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ({"horse99": [(5, 5, 9, 1)]}, "hints has the unknown frame 'horse99'.*such as 'horse00'"),
        ({"horse00": [(5000, 5, 9, 1)]}, "hints has a run outside frame horse00"),
    ],
)
def test_hints_outside_the_input_are_rejected(horse_directory, runs, message):
    with pytest.raises(cooc.CoocError, match=message):
        cooc.cosegment(horse_directory, preset="classic", hints=cooc.Paint(runs))


def test_hints_on_a_frame_outside_the_range_are_ignored(make_cells):
    stack, hints = cooc.read(make_cells()[0], frames=(0, 2)), cooc.Paint({"00005": make_scribble(5, 5, 9, 1)})
    np.testing.assert_array_equal(cooc.cosegment(stack, hints=hints).masks, cooc.cosegment(stack).masks)
