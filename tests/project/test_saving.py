import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_cooc as cooc
from napari_cooc.project.transaction import STAGING_DIRECTORY, lock_directory


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_a_discovery_loads_whole(paper_discovery, clip, tmp_path):
    paper_discovery.save(tmp_path / "out", previews=True)
    loaded = cooc.load(tmp_path / "out")
    assert loaded.objects == paper_discovery.objects and loaded.model.settings == paper_discovery.model.settings
    for name in ("masks", "detections", "affinity", "segmentations"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(paper_discovery, name))
    np.testing.assert_array_equal(loaded.tokens[3], paper_discovery.tokens[3])
    np.testing.assert_array_equal(Image.open(tmp_path / "out/masks/00003.png"), paper_discovery.masks[3])
    np.testing.assert_array_equal(loaded.model.apply(clip[:2]).masks, paper_discovery.masks[:2])
    assert np.abs(loaded.read_image(3) - clip[3].astype(int)).mean() < 4


def test_a_cosegmentation_loads_whole_and_holds_no_pickle_or_absolute_path(
    paper_cosegmentation, horse_directory, tmp_path
):
    paper_cosegmentation.save(tmp_path)
    loaded = cooc.load(tmp_path)
    for name in ("masks", "likelihood", "parts"):
        assert all(map(np.array_equal, getattr(loaded, name), getattr(paper_cosegmentation, name), strict=True))
    assert all(map(np.array_equal, loaded.model.apply(horse_directory).masks, paper_cosegmentation.masks, strict=True))
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} == {".json", ".npz", ".png"}
    assert all(dict(np.load(path, allow_pickle=False)) for path in tmp_path.rglob("*.npz"))
    manifest_text = (tmp_path / "result.json").read_text()
    assert str(horse_directory.parent) not in manifest_text
    assert json.loads(manifest_text)["input"]["path"] == f"../{horse_directory.name}"


def test_overwrite_is_required_and_replaces_only_the_result(paper_discovery, paper_cosegmentation, tmp_path):
    paper_discovery.save(tmp_path)
    (tmp_path / "notes.txt").write_text("user data")
    with pytest.raises(cooc.CoocError, match="overwrite"):
        paper_cosegmentation.save(tmp_path)
    paper_cosegmentation.save(tmp_path, overwrite=True)
    cooc.load(tmp_path).save(tmp_path, overwrite=True)
    assert sorted(path.stem for path in (tmp_path / "masks").iterdir()) == list(cooc.load(tmp_path).layout.names)
    assert (tmp_path / "notes.txt").read_text() == "user data"


def test_foreign_masks_are_never_replaced(paper_cosegmentation, tmp_path):
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/truth.png").write_text("user data")
    with pytest.raises(cooc.CoocError, match="another directory"):
        paper_cosegmentation.save(tmp_path, overwrite=True)
    assert (tmp_path / "masks/truth.png").read_text() == "user data"


def test_two_runs_cannot_share_a_directory(paper_cosegmentation, tmp_path):
    with lock_directory(tmp_path), pytest.raises(cooc.CoocError, match="Another run"):
        ThreadPoolExecutor().submit(paper_cosegmentation.save, tmp_path).result()


@pytest.mark.parametrize(
    ("version", "change", "cause"),
    [
        (2, {"version": 99}, "upgrade"),
        (1, {"stages": {"../../x": None}}, "outside"),
        (2, {"input": {"path": "/images", "file_names": []}}, "not relative"),
        (1, {"model": {}}, "damaged"),
        (2, {"model": {}}, "damaged"),
    ],
)
def test_a_foreign_manifest_is_refused(unpack_result, version, change, cause):
    manifest = unpack_result(version, "cosegment-paper") / "result.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(cooc.CoocError, match=cause):
        cooc.load(manifest.parent)


def test_a_link_out_of_a_foreign_result_is_not_followed(paper_cosegmentation, tmp_path):
    paper_cosegmentation.save(tmp_path / "out")
    (tmp_path / "out/model.npz").rename(tmp_path / "private.npz")
    (tmp_path / "out/model.npz").symlink_to(tmp_path / "private.npz")
    with pytest.raises(cooc.CoocError, match="outside"):
        cooc.load(tmp_path / "out")


@pytest.mark.parametrize("version", [1, 2])
def test_overwrite_keeps_spreadsheet_corrected_mask_and_input(unpack_result, nuclei, version):
    directory = unpack_result(version, "discover-paper")
    user_files = {"exports/analysis.xlsx": b"spreadsheet", "masks/notes.txt": b"notes"}
    for name, content in user_files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
    Image.fromarray(corrected_mask := np.full((80, 120), 9, np.uint8)).save(directory / "masks/00001.png")
    tifffile.imwrite(input_path := directory / "frames/input.tif", nuclei[:2], metadata={"axes": "TYX"})
    result = cooc.discover(input_path, preset="classic")
    with pytest.warns(UserWarning, match="backup.masks.00001.png"):
        result.save(directory, overwrite=True, export=["csv"])

    np.testing.assert_array_equal(Image.open(directory / "backup/masks/00001.png"), corrected_mask)
    np.testing.assert_array_equal(Image.open(directory / "masks/00001.png"), result.mask(1))
    np.testing.assert_array_equal(tifffile.imread(input_path), nuclei[:2])
    assert {name: (directory / name).read_bytes() for name in user_files} == user_files
    result_names = {"result.json", *json.loads((directory / "result.json").read_text())["files"]}
    other_names = read_files(directory).keys() - result_names
    assert other_names == {*user_files, "backup/masks/00001.png", "frames/input.tif"}


@pytest.mark.parametrize("version", [1, 2])
def test_loaded_result_never_reads_later_run(unpack_result, nuclei_discovery, version):
    loaded = cooc.load(directory := unpack_result(version, "discover-contrast"))
    nuclei_discovery.save(directory, overwrite=True)
    with pytest.raises(cooc.CoocError, match=r"000001.npz .* has changed since the result was loaded"):
        loaded.mask(1)


def test_recursive_glob_skips_output_of_earlier_run(horse_directory, paper_cosegmentation, tmp_path):
    shutil.copytree(horse_directory, tmp_path / "masks")  # an input directory may have this name
    paper_cosegmentation.save(tmp_path / "out", export=["tiff", "sheet"])
    assert cooc.read(tmp_path / "**/*").layout.names == paper_cosegmentation.layout.names
    assert cooc.read(tmp_path / "out/masks/*.png").layout.file_names[0] == "horse00.png"


@pytest.mark.parametrize("version", [1, 2])
def test_failing_rename_at_any_step_restores_old_result(unpack_result, nuclei_discovery, monkeypatch, version):
    old_files = read_files(directory := unpack_result(version, "discover-contrast"))
    rename, calls = Path.rename, []

    def rename_or_fail(source, target):
        calls.append(source)
        if len(calls) == failing_step:
            raise PermissionError(13, "Permission denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    for failing_step in count(1):
        calls.clear()
        try:
            nuclei_discovery.save(directory, overwrite=True, export=["csv"])
            break
        except cooc.CoocError as error:
            name = calls[failing_step - 1].relative_to(directory).as_posix().removeprefix(f"{STAGING_DIRECTORY}/")
            assert f"{directory / name} (Permission denied)" in str(error)
        assert read_files(directory) == old_files and len(cooc.load(directory).masks) == 2
    assert failing_step == len(old_files) + len(read_files(directory)) + 1


@pytest.mark.parametrize("version", [1, 2])
def test_load_restores_old_result_after_kill_at_any_step(unpack_result, nuclei_discovery, monkeypatch, version):
    """A copy of the directory after each rename is what a kill at that moment would leave."""
    old_files = read_files(directory := unpack_result(version, "discover-contrast"))
    expected, rename, snapshots = np.asarray(cooc.load(directory).masks), Path.rename, []

    def rename_and_copy(source, target):
        rename(source, target)
        snapshots.append(shutil.copytree(directory, directory.with_name(f"snapshot{len(snapshots)}")))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_and_copy)
        nuclei_discovery.save(directory, overwrite=True)
    assert len(snapshots) > len(old_files)
    for snapshot in snapshots:
        np.testing.assert_array_equal(cooc.load(snapshot).masks, expected)
        assert read_files(snapshot).items() >= old_files.items()


@pytest.mark.parametrize("method", ["discover", "cosegment"])
@pytest.mark.parametrize("kind", ["patches", "paper", "contrast"])
def test_default_result_holds_no_input_pixels(unpack_result, tmp_path, method, kind):
    model = cooc.load(unpack_result(2, f"{method}-{kind}")).model
    frames = np.load(tmp_path / "inputs.npz")[kind if kind == "contrast" else method]
    model.apply(frames).save(directory := tmp_path / "out")
    assert {path.suffix for path in directory.rglob("*") if path.is_file()} == {".json", ".npz", ".png"}
    array_names = {name for path in directory.glob("frames/**/*.npz") for name in np.load(path)}
    assert array_names - {"segmentations", "points", "words", "grid_size", "likelihoods"} == {"labels", "probabilities"}
    assert not cooc.load(directory).read_image(0).any()


def test_input_is_found_by_relative_path_unless_it_has_changed(horse_directory, paper_cosegmentation, tmp_path):
    shutil.copytree(horse_directory, tmp_path / "before/images")
    paper_cosegmentation.model.apply(cooc.read(tmp_path / "before/images", frames=(1, 4))).save(tmp_path / "before/out")
    (tmp_path / "before").rename(tmp_path / "after")
    np.testing.assert_array_equal(cooc.load(tmp_path / "after/out").read_image(1), cooc.read(horse_directory)[2])

    cooc.load(tmp_path / "after/out").save(tmp_path / "copy")
    np.testing.assert_array_equal(cooc.load(tmp_path / "copy").read_image(1), cooc.read(horse_directory)[2])

    with Image.open(path := tmp_path / "after/images/horse02.jpg") as image:
        image.rotate(180).save(path)
    loaded = cooc.load(tmp_path / "after/out")
    assert loaded.stack is None and not loaded.read_image(1).any()
    with pytest.raises(cooc.CoocError, match="previews needs the input"):
        loaded.save(tmp_path / "other", previews=True)


@pytest.mark.parametrize("is_painted", [False, True])
def test_ids_above_65535_are_saved_as_tiff(nuclei_discovery, tmp_path, is_painted):
    expected, table = np.asarray(nuclei_discovery.masks).astype(np.uint32), nuclei_discovery.table
    if is_painted:
        result = replace(nuclei_discovery, corrections=cooc.Paint({"00001": [(0, 0, 3, 70_000)]}))
        expected[1, 0, :3] = 70_000
    else:
        result = replace(nuclei_discovery, table=replace(table, ids=table.ids + 70_000))
        expected[expected > 0] += 70_000
    result.save(tmp_path, export=["tiff"])
    np.testing.assert_array_equal([tifffile.imread(path) for path in sorted(tmp_path.glob("masks/*"))], expected)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "exports/masks.ome.tif"), expected)
    np.testing.assert_array_equal(cooc.load(tmp_path).masks, expected)
    assert set(cooc.load(tmp_path).measurements["id"]) == set(np.unique(expected)[1:])


def test_pickle_does_not_depend_on_cache(nuclei, tmp_path):
    result = cooc.discover(nuclei, preset="classic", cache=tmp_path / "cache")
    result.paint = cooc.Paint({"00001": [(0, 0, 3, 77)]})
    masks, detections, content = np.asarray(result.masks), np.asarray(result.detections), pickle.dumps(result)
    shutil.rmtree(tmp_path / "cache")
    restored = pickle.loads(content)
    np.testing.assert_array_equal(restored.masks, masks)
    np.testing.assert_array_equal(restored.detections, detections)
    assert (restored.paint, restored.instances) == (result.paint, result.instances)


@pytest.mark.parametrize("damage", ["truncate", "delete"])
@pytest.mark.parametrize("version", [1, 2])
def test_damaged_file_raises_error_that_names_it(unpack_result, version, damage):
    directory = unpack_result(version, "discover-paper")
    for name, content in read_files(directory).items():
        if name.startswith("masks/"):
            continue  # they are outputs, which load does not read
        (directory / name).write_bytes(content[: len(content) // 2])
        if damage == "delete":
            (directory / name).unlink()
        with pytest.raises(cooc.CoocError, match=Path(name).name):
            cooc.load(directory).save(directory.with_name("copy"))
        (directory / name).write_bytes(content)
