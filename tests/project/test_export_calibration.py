"""The input's calibration and axes, in the table and in the OME exports."""

import json

import numpy as np
import pytest
import tifffile
import zarr
from ome_zarr_models.v04.image_label import ImageLabel

import napari_cooc as cooc

FORMATS = ["tiff", "ome-zarr", "coco"]
METADATA = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 4, "TimeIncrement": 3}


def read_zarr_export(directory):
    """Return the masks, each axis's name, unit and step, and the translation."""
    group = zarr.open_group(directory / "exports/masks.ome.zarr", mode="r")
    (multiscale,) = ImageLabel.from_zarr(group).attributes.multiscales
    scale, *translations = multiscale.datasets[0].coordinateTransformations
    axes = [(axis.name, axis.unit, step) for axis, step in zip(multiscale.axes, scale.scale, strict=True)]
    return group["0"][:], axes, translations[0].translation if translations else None


def read_tiff_export(path):
    """Return the masks, their axes, and the calibration attributes."""
    with tifffile.TiffFile(path) as file:
        attributes = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        calibration = {key: (attributes[key], attributes[f"{key}Unit"]) for key in METADATA if key in attributes}
        return file.asarray(), file.series[0].axes, calibration


@pytest.mark.parametrize("axes", ["T", "Z", "TZ", "ZT"])
def test_each_step_is_written_on_its_own_axis(nuclei, nuclei_discovery, tmp_path, axes):
    frames = nuclei.reshape(2, 3, 80, 120) if len(axes) == 2 else nuclei
    metadata = METADATA | {"axes": f"{axes}YX", "TimeIncrementUnit": "min"}
    tifffile.imwrite(tmp_path / "input.ome.tif", frames, photometric="minisblack", metadata=metadata)
    result = nuclei_discovery.model.apply(tmp_path / "input.ome.tif")
    result.save(tmp_path / "out", export=FORMATS)
    expected_masks = np.asarray(result.masks).swapaxes(0, 1) if axes == "ZT" else np.asarray(result.masks)
    expected_axes = "".join(sorted(axes)) + "YX"

    masks, zarr_axes, translation = read_zarr_export(tmp_path / "out")
    np.testing.assert_array_equal(masks, expected_masks)
    all_axes = [("t", "minute", 3), ("z", "micrometer", 4), ("y", "micrometer", 0.5), ("x", "micrometer", 0.25)]
    assert zarr_axes == [axis for axis in all_axes if axis[0].upper() in expected_axes] and translation is None

    masks, tiff_axes, calibration = read_tiff_export(tmp_path / "out/exports/masks.ome.tif")
    np.testing.assert_array_equal(masks, expected_masks)
    assert tiff_axes == expected_axes
    assert calibration.pop("TimeIncrement", None) == ((3, "min") if "T" in axes else None)
    assert calibration.pop("PhysicalSizeZ", None) == ((4, "µm") if "Z" in axes else None)
    assert calibration == {"PhysicalSizeX": (0.25, "µm"), "PhysicalSizeY": (0.5, "µm")}


def test_positions_are_flattened_without_a_time_step(nuclei, nuclei_discovery, tmp_path):
    with tifffile.TiffWriter(tmp_path / "input.ome.tif") as file:
        for frames in nuclei.reshape(2, 3, 80, 120):
            file.write(frames, photometric="minisblack", metadata=METADATA | {"axes": "ZYX"})
    result = nuclei_discovery.model.apply(tmp_path / "input.ome.tif")
    result.save(tmp_path / "out", export=FORMATS)
    masks, axes, _ = read_zarr_export(tmp_path / "out")
    assert masks.shape == (2, 3, 80, 120) and np.array_equal(masks, np.asarray(result.masks))
    assert axes[:2] == [("t", None, 1), ("z", "micrometer", 4)]
    assert "TimeIncrement" not in read_tiff_export(tmp_path / "out/exports/masks.ome.tif")[2]


def test_ome_zarr_labels_have_the_origin_of_their_first_frame(nuclei, nuclei_discovery, tmp_path):
    group = zarr.open_group(path := tmp_path / "input.ome.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=nuclei)
    axes = [{"name": "t", "type": "time", "unit": "second"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    transformations = [{"type": "scale", "scale": [3, 50, 25]}, {"type": "translation", "translation": [7, 100, -200]}]
    datasets = [{"path": "0", "coordinateTransformations": transformations}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    nuclei_discovery.model.apply(cooc.read(path, frames=(2, 5), region=(10, 10, 70, 100))).save(tmp_path / "first")
    cooc.load(tmp_path / "first").save(tmp_path / "second", export=FORMATS)
    masks, axes, translation = read_zarr_export(tmp_path / "second")
    assert axes == [("t", "second", 3), ("y", "nanometer", 50), ("x", "nanometer", 25)]
    assert (masks.shape, translation) == ((3, 80, 120), [13, 100, -200])


def test_each_file_is_measured_in_its_own_pixel_size(nuclei, nuclei_discovery, tmp_path):
    (tmp_path / "input").mkdir()
    pixel_sizes = {"a": 0.5, "b": 2.0}
    for frame, (name, size) in zip(nuclei, pixel_sizes.items(), strict=False):
        options = {"imagej": True, "resolution": (1 / size,) * 2, "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"input/{name}.tif", frame, **options)
    nuclei_discovery.model.apply(tmp_path / "input").save(tmp_path / "first")
    (result := cooc.load(tmp_path / "first")).save(tmp_path / "second", export=FORMATS)
    coco_images = json.loads((tmp_path / "second/exports/coco.json").read_text())["images"]
    for index, (name, size) in enumerate(pixel_sizes.items()):
        mask, _, calibration = read_tiff_export(tmp_path / f"second/exports/tiff/{name}.tif")
        assert calibration == {"PhysicalSizeX": (size, "µm"), "PhysicalSizeY": (size, "µm")}
        assert coco_images[index]["pixel_size"] == {"y": size, "x": size, "unit": "micrometer"}
        areas = result.measurements.query(f"name == '{name}'")["area"]
        assert len(areas) > 2 and areas.sum() == pytest.approx(np.count_nonzero(mask) * size**2)
