from dataclasses import replace

import numpy as np
import pytest

import napari_cooc as cooc
from napari_cooc.models.intensity import CONTRAST_ONLY_WEIGHTS, IntensityModel
from napari_cooc.models.scribbles import BACKGROUND_LABEL

ROWS, COLUMNS = np.indices((120, 200))
DISKS = np.array([(ROWS - 60) ** 2 + (COLUMNS - column) ** 2 <= 64 for column in (40, 100, 160)])
FOREGROUND = DISKS.any(axis=0)


def make_frame(levels):
    """Return a frame of (Y, X, 1 or 3) `levels` as RGB uint8, with noise of 2 levels."""
    pixels = levels + np.random.default_rng(0).normal(0, 2, (*FOREGROUND.shape, 3))
    return cooc.read(pixels.clip(0, 255).astype(np.uint8)).get_frame(0)


def render_disks(contrasts, background=30):
    return make_frame(np.tensordot(DISKS, np.reshape(contrasts, (3, -1)), (0, 0)) + background)


def predict_mask(model, frame):
    (likelihood,) = model.predict_probabilities(frame).foreground
    assert likelihood.shape == frame.size and 0 <= likelihood.min() <= likelihood.max() <= 1
    return likelihood > 0.5


@pytest.mark.parametrize(("polarity", "contrast", "background"), [("bright", 150, 30), ("dark", -150, 220)])
def test_disks_of_the_given_polarity_are_foreground(polarity, contrast, background, compute_iou):
    mask = predict_mask(IntensityModel(polarity), render_disks([contrast] * 3, background))
    assert compute_iou(mask, FOREGROUND) > 0.9


def test_disk_of_the_opposite_polarity_is_background():
    frame = render_disks([100, -100, 100], 128)
    assert predict_mask(IntensityModel("bright"), frame)[60, [40, 100, 160]].tolist() == [True, False, True]
    assert predict_mask(IntensityModel("dark"), frame)[60, [40, 100, 160]].tolist() == [False, True, False]


def test_dim_and_bright_disks_get_their_true_area():
    mask = predict_mask(IntensityModel("bright"), render_disks([60, 120, 200]))
    areas = [third.sum() for third in np.array_split(mask, 3, axis=1)]
    assert areas == pytest.approx(DISKS.sum(axis=(1, 2)), rel=0.1)


def test_smooth_illumination_above_the_contrast_is_subtracted(compute_iou):
    background = 30 + 90 * np.sin(np.pi * COLUMNS[..., None] / 400) ** 2
    mask = predict_mask(IntensityModel("bright"), render_disks([80] * 3, background))
    assert compute_iou(mask, FOREGROUND) > 0.9


def test_noise_is_background():
    assert not predict_mask(IntensityModel("bright"), render_disks([0] * 3)).any()


def test_contrast_only_weights_give_the_mask_of_the_unweighted_model():
    frame, model = render_disks([60, 120, 200]), IntensityModel("bright")
    weighted_model = replace(model, pixel_weights=CONTRAST_ONLY_WEIGHTS)
    np.testing.assert_array_equal(predict_mask(weighted_model, frame), predict_mask(model, frame))


def test_background_scribble_rejects_its_color_in_another_frame():
    red, green, model = (200, 20, 20), (20, 200, 20), IntensityModel("bright")
    scribbled_frame = replace(render_disks([red, green, green]), scribbles=np.uint8(DISKS[0] * BACKGROUND_LABEL))
    model = replace(model, pixel_weights=model.fit_pixel_weights([scribbled_frame], np.random.default_rng(0)))
    assert predict_mask(model, render_disks([green, green, red]))[60, [40, 100, 160]].tolist() == [True, True, False]
