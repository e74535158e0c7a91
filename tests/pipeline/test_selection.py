import cv2
import numpy as np
import pytest
import skimage.data

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.config.loading import load_settings
from napari_cooc.config.schema import CosegmentSettings, DiscoverySettings
from napari_cooc.engine.executor import Executor
from napari_cooc.features.scene_statistics import SceneStatistics
from napari_cooc.pipeline.selection import select_scene, weigh_scene
from napari_cooc.project.model_state import Selection

REPEATED_REASON = "all parts of a frame look alike"
WEAK_EVIDENCE = ". The evidence is weak: if the masks are wrong, set run.scene="
METHODS_AND_SECTIONS = [(cooc.discover, "tokens"), (cooc.cosegment, "parts")]


def select_scene_for(frames, overrides=None, preset="default"):
    return select_scene(Executor(), cooc.read(frames), load_settings(DiscoverySettings, preset, overrides))


def test_cells_and_coins_are_repeated_and_photos_and_video_are_large(make_cells, clip):
    frames, labels = make_cells()
    two_cells = np.where(np.isin(labels, (1, 2)), 200, 20).astype(np.uint8)
    for source in (frames, 4095 - frames, two_cells, samples.NUCLEI, samples.COINS):
        selection = select_scene_for(source)
        assert selection.scene == "repeated" and "weak" not in selection.reason
    for source in (clip[:2], samples.HORSES, skimage.data.coffee(), skimage.data.camera()):
        assert select_scene_for(source).scene == "large"


@pytest.mark.parametrize(
    ("coarse_variance", "format_evidence", "scene", "reason"),
    [
        (0.05, 0, "repeated", "all parts of a frame look alike"),
        (0.7, 0, "large", "large regions differ from each other"),
        (
            0.25,
            0,
            "repeated",
            REPEATED_REASON + WEAK_EVIDENCE + "large",
        ),
        (
            0.35,
            0,
            "large",
            "large regions differ from each other" + WEAK_EVIDENCE + "repeated",
        ),
        (0.29, 2, "repeated", "all parts of a frame look alike"),
    ],
)
def test_reason_names_the_strongest_cue_and_weak_evidence(coarse_variance, format_evidence, scene, reason):
    statistics = SceneStatistics(
        coarse_variance,
        clutter=0.08,
        color_variety=0.06,
        rectilinearity=0.07,
        hue_concentration=0.3,
        stained_fraction=0,
    )
    assert weigh_scene([statistics], format_evidence) == Selection(scene, reason)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"run.scene": "large"}, Selection("large", "run.scene is large")),
        ({"run.scene": "repeated"}, Selection("repeated", "run.scene is repeated")),
        ({"tokens.contrast": "off"}, Selection("large", "tokens.contrast is off")),
        ({"tokens.contrast": "dark"}, Selection("repeated", "tokens.contrast is dark", "dark")),
        (
            {"run.scene": "repeated", "tokens.contrast": "dark"},
            Selection("repeated", "tokens.contrast is dark", "dark"),
        ),
    ],
)
def test_settings_take_precedence_over_the_data(make_cells, overrides, expected):
    assert select_scene_for(make_cells()[0], overrides) == expected


@pytest.mark.parametrize(("method", "section"), METHODS_AND_SECTIONS)
@pytest.mark.parametrize(("scene", "contrast"), [("large", "bright"), ("large", "dark"), ("repeated", "off")])
def test_scene_that_contradicts_contrast_is_rejected(make_cells, method, section, scene, contrast):
    with pytest.raises(cooc.CoocError, match=f"run.scene={scene} contradicts {section}.contrast={contrast}: set"):
        method(make_cells()[0], settings={"run.scene": scene, f"{section}.contrast": contrast})


@pytest.mark.parametrize(("method", "section"), METHODS_AND_SECTIONS)
def test_selection_is_saved_and_does_not_rewrite_the_requested_settings(make_cells, tmp_path, method, section):
    result = method(make_cells()[0])
    result.save(tmp_path)
    expected_settings = load_settings(DiscoverySettings if method is cooc.discover else CosegmentSettings)
    for model in (result.model, cooc.load(tmp_path).model):
        assert model.selection == Selection(
            "repeated", REPEATED_REASON, "bright", None, "which agrees with proposals at F1 1.00"
        )
        assert model.requested_settings == expected_settings
        assert getattr(model.requested_settings, section).contrast == "auto"
        assert getattr(model.settings, section).contrast == "bright"
    assert REPEATED_REASON in repr(result)


def test_close_up_of_stained_nuclei_is_repeated():
    image = np.full((200, 240, 3), (205, 170, 215), np.uint8)
    for center in ((40, 50), (100, 40), (60, 125), (130, 110), (200, 160)):
        cv2.ellipse(image, center, (26, 33), 20, 0, 360, (90, 40, 170), -1)
    image[170:] = 215, 185, 220
    assert "stained tissue" in select_default_scene(image).reason


def test_few_large_particles_are_repeated():
    image = np.full((240, 240), 190, np.uint8)
    for center in ((40, 40), (120, 40), (40, 120), (120, 120), (200, 120)):
        cv2.circle(image, center, 37, 30, -1)
    image[200:] = 255
    assert "several clear objects" in select_default_scene(image).reason


def select_default_scene(image):
    with Executor().activate() as executor:
        return select_scene(executor, cooc.read(image), load_settings(CosegmentSettings))
