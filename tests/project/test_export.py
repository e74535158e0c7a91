import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from ome_zarr_models.v04.image_label import ImageLabel
from PIL import Image, ImageSequence
from pycocotools.coco import COCO
from skimage.measure import regionprops

import napari_cooc as cooc

NAME = '=HYPERLINK("<b>x")'


@pytest.fixture(scope="module")
def exported(paper_discovery, clip, tmp_path_factory):
    """A named and painted result, from a region of a file with a pixel size."""
    directory = tmp_path_factory.mktemp("export")
    metadata = {"axes": "TYXS", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "TimeIncrement": 2}
    tifffile.imwrite(directory / "clip.ome.tif", clip[:4], metadata=metadata)
    model = replace(
        paper_discovery.model, objects=(replace(paper_discovery.objects[0], name=NAME), *paper_discovery.objects[1:])
    )
    result = model.apply(cooc.read(directory / "clip.ome.tif", frames=(1, 4), region=(20, 30, 250, 400)))
    result.paint = cooc.Paint({"00002": [(0, 0, 7, 300), (266, 395, 5, 1)]})
    result.save(directory / "out", export=["coco", "csv", "tiff", "ome-zarr", "sheet"])
    return result, np.asarray(result.masks), directory / "out"


def test_tiff_and_ome_zarr_hold_the_masks_and_the_pixel_size(exported):
    _, masks, output_directory = exported
    with Image.open(output_directory / "exports/masks.ome.tif") as image:
        assert 'PhysicalSizeX="0.25"' in image.getexif()[270]
        np.testing.assert_array_equal([np.array(page) for page in ImageSequence.Iterator(image)], masks)
    group = zarr.open_group(output_directory / "exports/masks.ome.zarr", mode="r")
    (scales,) = ImageLabel.from_zarr(group).attributes.multiscales
    assert scales.datasets[0].coordinateTransformations[0].scale == [2, 0.5, 0.25]
    np.testing.assert_array_equal(group["0"], masks)
    assert masks[1, 0, 6] == 300 and Image.open(output_directory / "exports/overlays.jpg").width > 700


def test_coco_decodes_to_the_masks(exported):
    result, masks, output_directory = exported
    coco, decoded = COCO(output_directory / "exports/coco.json"), np.zeros_like(masks)
    for annotation in coco.anns.values():
        is_inside = coco.annToMask(annotation) > 0
        decoded[annotation["image_id"] - 1][is_inside] = annotation["track_id"]
        top, left, bottom, right = regionprops(is_inside.astype(int))[0].bbox
        assert (annotation["area"], annotation["bbox"]) == (is_inside.sum(), [left, top, right - left, bottom - top])
    np.testing.assert_array_equal(decoded, masks)
    assert list(coco.cats) == list(range(1, len(result.objects) + 2))
    assert [coco.cats[category_id]["name"] for category_id in (1, len(coco.cats))] == [NAME, "painted"]
    for annotation in coco.anns.values():
        track_id = annotation["track_id"]
        assert annotation["category_id"] == (len(coco.cats) if track_id == 300 else track_id)
        assert annotation["attributes"] == {"track_id": track_id, "keyframe": True}  # where CVAT reads them


def test_the_table_is_in_the_inputs_units_and_names_stay_text(exported):
    result, masks, output_directory = exported
    with (output_directory / "exports/measurements.csv").open(encoding="utf-8-sig") as file:
        rows = [[float(row[name]) for name in ("t", "id", "area", "y", "x")] for row in csv.DictReader(file)]
    regions = [(t, region) for t, mask in enumerate(masks) for region in regionprops(mask, spacing=(0.5, 0.25))]
    np.testing.assert_allclose(
        rows, [(2 * (t + 1), region.label, region.area, *region.centroid) for t, region in regions]
    )
    assert "\"'=HYPERLINK" in (output_directory / "exports/measurements.csv").read_text(encoding="utf-8")
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()


def test_paint_is_stored_separately(exported):
    result, masks, output_directory = exported
    loaded = cooc.load(output_directory)
    np.testing.assert_array_equal(loaded.masks, masks)
    assert loaded.paint == result.paint and loaded.read_computed_mask(1)[0, 6] == 0 and loaded.layout == result.layout


def test_mixed_sizes_export_unpainted_their_own_names(paper_cosegmentation, tmp_path):
    paper_cosegmentation.save(tmp_path, export="tiff, COCO, ome-zarr")
    np.testing.assert_array_equal(Image.open(tmp_path / "exports/tiff/horse03.tif"), paper_cosegmentation.masks[3])
    assert json.loads((tmp_path / "exports/coco.json").read_text())["images"][3]["file_name"] == "horse03.jpg"
    with pytest.raises(cooc.CoocError, match="choose from coco"):
        paper_cosegmentation.save(tmp_path / "other", export=["xml"])


@given(*[arrays(np.uint8, (3, 5), elements=integers(0, 2))] * 3)
def test_paint_records_each_change_and_nothing_else(unpainted, first, second):
    paint = cooc.Paint()
    for painted in (first, second):
        paint.record_changes("frame", unpainted, painted)
        np.testing.assert_array_equal(cooc.Paint(paint.to_json()).apply_to("frame", unpainted), painted)
    np.testing.assert_array_equal(paint.apply_to("frame", np.full_like(unpainted, 9)) != 9, second != unpainted)


def test_coco_keeps_relative_file_names_after_load(horse_directory, paper_cosegmentation, tmp_path):
    file_names = ["day 1/a.jpg", "day 2/a.jpg", "day 2/b.JPG"]
    for name, path in zip(file_names, sorted(horse_directory.iterdir()), strict=False):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "images" / name)
    paper_cosegmentation.model.apply(tmp_path / "images/**/*").save(tmp_path / "first", export=["coco"])
    shutil.rmtree(tmp_path / "images")
    cooc.load(tmp_path / "first").save(tmp_path / "second", export=["coco"])
    for name in ("first", "second"):
        coco = COCO(tmp_path / name / "exports/coco.json")
        assert [image["file_name"] for image in coco.imgs.values()] == file_names
        assert [(row["category_id"], row["attributes"]) for row in coco.anns.values()] == [(1, {})] * 3
