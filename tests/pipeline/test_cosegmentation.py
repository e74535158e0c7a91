import cv2
import numpy as np
import pytest
import tifffile
from skimage import data

import napari_cooc as cooc
from napari_cooc import samples


@pytest.fixture(scope="module")
def images():
    return list(cooc.read(samples.HORSES))


@pytest.fixture(scope="module")
def default_result(horse_directory):
    return cooc.cosegment(horse_directory)


def write_images(images, directory):
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"{index}.png"), image[..., ::-1])
    return directory


@pytest.mark.parametrize(("preset", "min_iou"), [("default", 0.93), ("classic", 0.85)])
def test_horses_are_segmented_and_a_loaded_model_reproduces_the_masks(
    horse_directory, horse_truth, compute_iou, tmp_path, preset, min_iou
):
    result = cooc.cosegment(horse_directory, preset=preset)
    assert np.mean(list(map(compute_iou, result.masks, horse_truth[:6], strict=True))) > min_iou
    result.save(tmp_path)
    applied = cooc.load(tmp_path).model.apply(horse_directory, workers=1)
    assert all(map(np.array_equal, applied.masks, result.masks, strict=True))


def test_two_images_are_sufficient(images, horse_truth, compute_iou, tmp_path):
    masks = cooc.cosegment(write_images(images[:2], tmp_path)).masks
    assert min(map(compute_iou, masks, horse_truth[:2], strict=True)) > 0.85


def test_object_in_only_one_image_is_background(images, horse_truth, compute_iou, tmp_path):
    horse_and_cup = np.hstack([images[0], cv2.resize(data.coffee(), (260, len(images[0])))])
    unrelated_images = [data.astronaut(), np.dstack([data.grass()] * 3)]
    result = cooc.cosegment(write_images([horse_and_cup, *images[1:8], *unrelated_images], tmp_path))
    assert compute_iou(result.masks[0], np.pad(horse_truth[0], ((0, 0), (0, 260)))) > 0.85
    assert not result.masks[8].any() and not result.masks[9].any()
    assert set(result.confidence.argsort()[:2]) == {8, 9}


def test_every_instance_in_an_image_is_segmented(default_result, images, horse_truth, compute_iou):
    mask = np.asarray(default_result.model.apply(np.hstack([images[9], images[9][:, ::-1]])).masks[0])
    assert compute_iou(mask, np.hstack([horse_truth[9], horse_truth[9][:, ::-1]])) > 0.85


def test_small_objects_in_large_images_get_a_finer_grid(images, horse_truth, compute_iou, tmp_path):
    scenes, truths = [], []
    for index in range(3):
        scene, truth = (
            cv2.resize(np.dstack([data.grass()] * 3), (1200, 900)) // 2 + np.uint8([20, 90, 20]),
            np.zeros((900, 1200), bool),
        )
        horse, horse_mask = images[index][::2, ::2], horse_truth[index][::2, ::2]
        window = np.s_[200 * index + 100 :, 300 * index + 150 :]
        scene[window][: len(horse), : horse.shape[1]][horse_mask] = horse[horse_mask]
        truth[window][: len(horse), : horse.shape[1]] = horse_mask
        scenes.append(scene)
        truths.append(truth)
    result = cooc.cosegment(write_images(scenes, tmp_path))
    assert result.model.settings.parts.patches == result.model.selection.patch_count > 2500
    assert result.model.requested_settings.parts.patches == 1024
    assert min(map(compute_iou, result.masks, truths, strict=True)) > 0.75


@pytest.mark.parametrize(
    ("polarity", "convert_frames"), [("bright", lambda frames: frames), ("dark", lambda frames: 4095 - frames)]
)
def test_nuclei_are_segmented_by_intensity_and_numbered(compute_iou, polarity, convert_frames):
    truth = tifffile.imread(samples.DIRECTORY / "nuclei_truth.tif")[:4]
    result = cooc.cosegment(convert_frames(tifffile.imread(samples.NUCLEI)[:4]))
    assert f"small {polarity} objects" in repr(result)
    assert compute_iou(np.asarray(result.masks), truth) > 0.9
    assert np.asarray(result.masks).max(axis=(1, 2)).tolist() == [18] * 4


def test_instances_setting_overrides_the_scene(horse_directory):
    nuclei = cooc.cosegment(tifffile.imread(samples.NUCLEI)[:2], settings={"masks.instances": False})
    assert np.unique(np.asarray(nuclei.masks)).tolist() == [0, 255]
    horses = cooc.cosegment(horse_directory, preset="classic", settings={"masks.instances": True, "parts.patches": 256})
    assert 1 in horses.mask(0) and 255 not in horses.mask(0)


def test_large_scene_masks_are_binary_by_default(default_result):
    assert np.unique(default_result.mask(0)).tolist() == [0, 255]


def test_nuclei_are_segmented_in_a_large_frame(compute_iou):
    frames, truth = (
        np.tile(tifffile.imread(samples.DIRECTORY / name)[:2, :, :], (2, 30))
        for name in ("nuclei.tif", "nuclei_truth.tif")
    )
    assert compute_iou(np.asarray(cooc.cosegment(frames).masks), truth) > 0.9


def test_noise_frame_among_nuclei_has_an_empty_mask():
    frames = tifffile.imread(samples.NUCLEI)[:5]
    frames[2] = np.random.default_rng(0).normal(200, 60, frames[2].shape).clip(0)
    assert np.asarray(cooc.cosegment(frames).masks).any(axis=(1, 2)).tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("preset", ["default", "classic", "paper"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (2, 3), (300, 1), (30, 40)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_images_are_rejected_only_if_blank_or_too_thin_for_corners(preset, shape):
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape, 3), np.uint8)
    frames[1] = 255
    if shape == (1, 1) or (preset == "paper" and 1 in shape):
        with pytest.raises(cooc.CoocError, match="only blank frames" if shape == (1, 1) else "no corners.*very thin"):
            cooc.cosegment(frames, preset=preset)
    else:
        result = cooc.cosegment(frames, preset=preset, settings={"parts.patches": 64})
        assert result.masks.shape == frames.shape[:3] and np.isfinite(result.confidence).all()
