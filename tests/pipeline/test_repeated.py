"""Repeated scenes from end to end: which model is chosen, and its instances."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.models.examples import compute_f1, count_matches
from napari_cooc.models.scale_search import ProposalWeights
from napari_cooc.models.student import StudentWeights
from napari_cooc.models.volume import VolumeWeights


def measure_f1(predicted, expected):
    predicted, expected = np.asarray(predicted).astype(int), expected.astype(int)
    return compute_f1(count_matches(predicted, expected, np.ones(expected.shape, bool), 0.6))


def render_disks(seed, radius=11, size=(160, 192), ramp=150):
    """Return an image of disks on a ramp of illumination that defeats any one threshold, and its labels."""
    rng, labels = np.random.default_rng(seed), np.zeros(size, np.int32)
    centers = np.mgrid[
        1.7 * radius : size[0] - 1.5 * radius : 3.3 * radius, 1.7 * radius : size[1] - 1.5 * radius : 3.3 * radius
    ]
    for label, center in enumerate(centers.reshape(2, -1).T, 1):
        cv2.circle(labels, (center[::-1] + rng.uniform(-0.4, 0.4, 2) * radius).astype(int).tolist(), radius, label, -1)
    image = ndimage.gaussian_filter(70.0 * (labels > 0), 1) + np.linspace(20, 20 + ramp, size[1])
    return rng.normal(image, 3).astype(np.uint8), labels


def render_spheres(shape, spacing, centers, radius):
    coordinates = np.indices(shape).T * spacing
    distances = np.linalg.norm(coordinates - np.reshape(centers, (-1, 1, 1, 1, 3)), axis=4).transpose(0, 3, 2, 1)
    labels = (distances.argmin(axis=0) + 1) * (distances.min(axis=0) <= radius)
    return np.random.default_rng(0).normal(40 + 120 * (labels > 0), 10).clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="module")
def disks():
    return tuple(map(np.stack, zip(*(render_disks(seed) for seed in range(2)), strict=True)))


@pytest.fixture(scope="module", params=["default", "classic"])
def disk_result(request, disks):
    return cooc.cosegment(disks[0], preset=request.param, settings={"run.scene": "repeated"})


def test_small_model_finds_each_disk_under_uneven_illumination(disk_result, disks):
    weights = disk_result.model.weights
    assert isinstance(weights, StudentWeights) and weights.object_width == pytest.approx(22, abs=2)
    assert weights.is_network == (disk_result.model.settings.parts.features == "learned")
    assert min(map(measure_f1, disk_result.masks, disks[1], strict=True)) >= 0.95
    assert disk_result.measurements["confidence"].between(0.5, 1).all()


def test_saved_model_applies_to_a_tiled_mosaic_without_seams_or_sam(disk_result, tmp_path):
    image, labels = render_disks(7, size=(1100, 192))
    disk_result.save(tmp_path / "model")
    tifffile.imwrite(tmp_path / "mosaic.tif", image)
    forbidden_module = "napari_cooc.networks.sam_encoder" if disk_result.model.weights.is_network else "torch"
    program = (
        "import sys, napari_cooc as cooc; cooc.load('model').model.apply('mosaic.tif').save('out'); "
        f"assert {forbidden_module!r} not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert measure_f1(cooc.load(tmp_path / "out").mask(0), labels) == 1


def test_small_model_finds_nothing_in_an_empty_field(disk_result, disks):
    empty_field = np.random.default_rng(0).normal(np.linspace(20, 170, 192), 3, (160, 192)).astype(np.uint8)
    assert not disk_result.model.apply(np.stack([disks[0][0], empty_field])).mask(1).any()


def test_images_of_different_scales_each_get_their_own_proposals(tmp_path):
    (tmp_path / "images").mkdir()
    truths = []
    for radius in (6, 12, 25):
        image, labels = render_disks(radius, radius, (200, 260))
        cv2.imwrite(f"{tmp_path}/images/{radius}.png", 255 - image if radius == 12 else image)
        truths.append(labels)
    result = cooc.cosegment(tmp_path / "images", preset="classic", settings={"run.scene": "repeated"})
    assert isinstance(result.model.weights, ProposalWeights) and "at its own scale" in repr(result)
    assert min(map(measure_f1, result.masks, truths, strict=True)) >= 0.9
    result.save(tmp_path / "out")
    np.testing.assert_array_equal(cooc.load(tmp_path / "out").model.apply(tmp_path / "images").masks, result.masks)


@pytest.mark.parametrize("preset", ["default", "classic"])
def test_noise_has_no_objects_and_the_result_names_a_setting(preset):
    noise = np.random.default_rng(0).normal(300, 20, (128, 128)).astype(np.uint16)
    result = cooc.cosegment(noise, preset=preset)
    assert not result.mask(0).any() and "nothing recurs: try parts.object_size" in repr(result)


def test_object_size_chooses_between_nested_populations():
    image, labels = render_disks(0, radius=30, size=(300, 400), ramp=0)
    spots = np.zeros(image.shape, bool)
    spots[::16, ::16] = ndimage.binary_erosion(labels, iterations=10)[::16, ::16]
    spots = ndimage.label(ndimage.distance_transform_edt(~spots) <= 4.5)[0]
    for size, expected in ((60, labels), (9, spots)):
        result = cooc.cosegment(
            image + np.uint8(70) * (spots > 0), preset="classic", settings={"parts.object_size": size}
        )
        assert measure_f1(result.mask(0), expected) >= 0.9


def test_hint_adds_or_rejects_a_population_in_every_image():
    image, labels = render_disks(0)
    is_red = (labels % 3 == 0) & (labels > 0)
    rgb = np.dstack([image, image - 60 * is_red, image - 60 * is_red]).astype(np.uint8)
    row, column = map(int, ndimage.center_of_mass(labels == 3))
    added, rejected = (
        cooc.cosegment(np.stack([rgb, rgb]), preset="classic", settings={"run.scene": "repeated"}, hints=paint).mask(1)
        > 0
        for paint in (cooc.Paint({"00000": [(row, column - 3, 6, label)]}) for label in (1, 2))
    )
    assert added[is_red].mean() > 0.7 and rejected[is_red].mean() < 0.1
    assert rejected[(labels > 0) & ~is_red].mean() > 0.8


@pytest.mark.parametrize("convert", [np.asarray, np.invert], ids=["bright", "dark"])
def test_spheres_that_touch_along_z_are_separate_in_an_anisotropic_volume(tmp_path, convert):
    centers = [(z, y, x) for z in (14, 32) for y in (16, 46) for x in (16, 46, 76)]
    volume, labels = render_spheres((24, 64, 96), (2, 1, 1), centers, radius=10)
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 1.0}
    tifffile.imwrite(tmp_path / "volume.tif", convert(volume), imagej=True, resolution=(2, 2), metadata=metadata)
    result = cooc.cosegment(tmp_path / "volume.tif")
    assert isinstance(result.model.weights, VolumeWeights) and measure_f1(result.masks, labels) == 1
    result.save(tmp_path / "out")
    np.testing.assert_array_equal(cooc.load(tmp_path / "out").model.apply(tmp_path / "volume.tif").masks, result.masks)


def test_volumes_are_followed_through_time():
    centers = np.array([(12, y, x) for y in (14, 40) for x in (14, 40, 66)])
    volumes, labels = zip(
        *(render_spheres((24, 56, 90), 1, np.add(centers, (0, 0, 3 * t)), 8) for t in range(2)), strict=True
    )
    result = cooc.discover(np.stack(volumes), axes="TZYX")
    assert len(result.instances) == 6 and measure_f1(result.masks, np.stack(labels)) == 1


@pytest.mark.parametrize(
    ("settings", "expected_widths"),
    [
        ({"masks.min_size": 15}, [20, 20, 30]),
        ({"masks.max_size": 25}, [10, 20, 20]),
        ({"masks.exclude_border": True}, [10, 20, 30]),
    ],
)
def test_size_and_border_filters_leave_consecutive_ids(settings, expected_widths):
    image = np.full((100, 200), 20, np.uint8)
    for center, radius in (((30, 50), 5), ((70, 50), 10), ((120, 50), 15), ((189, 50), 10)):
        cv2.circle(image, center, radius, 200, -1)
    table = cooc.cosegment(image, settings={"parts.contrast": "bright"} | settings).measurements
    assert table["id"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(sorted(2 * np.sqrt(table["area"] / np.pi)), expected_widths, atol=2)


def test_filters_judge_a_volume_by_whole_instances():
    volume, labels = render_spheres((30, 40, 100), 1, [(15, 20, 20), (15, 20, 50), (3, 20, 80)], radius=9)
    settings = {"parts.object_size": 18, "masks.min_size": 14, "masks.exclude_border": True}
    masks = np.asarray(cooc.cosegment(volume, axes="ZYX", settings=settings).masks)
    assert measure_f1(masks, labels * (labels < 3)) == 1 and (masks[labels == 1] > 0).mean() > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"masks.min_size": 9, "masks.max_size": 5}, "max_size 5 is below min_size 9"),
        ({"masks.exclude_border": True, "masks.instances": False}, "set masks.instances=auto"),
    ],
)
def test_contradictory_filters_are_rejected(settings, message):
    with pytest.raises(cooc.CoocError, match=message):
        cooc.cosegment(samples.COINS, settings=settings)
