import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.cli import main

RESULT_ENTRIES = {"frames", "masks", "edits.json", "instances.npz", "model.npz", "result.json"}


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.mark.parametrize("arguments", [[], ["--help"]])
def test_the_overview_names_commands_that_each_have_help(arguments, capsys):
    assert main(arguments) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert names == ["demo", "discover", "cosegment", "track", "apply", "view"]
    for name in names:
        with pytest.raises(SystemExit, match="0"):
            main([name, "--help"])
        assert f"napari-cooc {name}" in capsys.readouterr().out


def test_cosegment_then_apply(horse_directory, paper_cosegmentation, tmp_path):
    assert run_cli("cosegment", horse_directory, "--out", tmp_path / "a", "--preset", "paper", "--workers", 1) == 0
    assert run_cli("apply", tmp_path / "a", horse_directory / "horse02.jpg", "--out", tmp_path / "b") == 0
    for directory in "ab":
        np.testing.assert_array_equal(
            Image.open(tmp_path / directory / "masks/horse02.png"), paper_cosegmentation.masks[2]
        )
        assert {path.name for path in (tmp_path / directory).iterdir()} == RESULT_ENTRIES


def test_discover_takes_settings_and_axes(clip, tmp_path):
    tifffile.imwrite(tmp_path / "clip.tif", np.moveaxis(clip[:4], -1, 0).copy(), photometric="minisblack")
    (tmp_path / "s.toml").write_text("[frames]\nsize = 200")
    options = ["--preset", "paper", "--axes", "CTYX", "--settings", tmp_path / "s.toml", "--set", "clusters.objects=1"]
    assert run_cli("discover", tmp_path / "clip.tif", "--out", tmp_path / "out", *options) == 0
    result = cooc.load(tmp_path / "out")
    assert (result.masks.shape, len(result.objects), result.model.settings.frames.size) == ((4, 267, 400), 1, 200)


@pytest.fixture
def inputs(tmp_path, clip):
    for name, frames in {
        "empty": [],
        "one": clip[:1],
        "blank": 0 * clip[:3],
        "corrupt": clip[:2],
        "good": clip[:2],
    }.items():
        (tmp_path / name).mkdir()
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / name / f"{index}.png")
    for name in ("corrupt/bad.png", "bad.mp4", "bad.tif"):
        (tmp_path / name).write_text("not an image")
    return tmp_path


@pytest.mark.parametrize("command", ["discover", "cosegment"])
@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("absent", [], "does not exist"),
        ("empty", [], "no images"),
        ("blank", [], "blank"),
        ("corrupt", [], "bad.png"),
        ("bad.mp4", [], "bad.mp4"),
        ("bad.tif", [], "bad.tif"),
        ("good", ["--set", "run.seed=-1"], "run.seed"),
        ("good", ["--set", "run.seed"], "no value"),
        ("good", ["--preset", "best"], "paper"),
        ("good", ["--workers", "0"], "workers"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(inputs, capsys, command, source, options, cause):
    assert run_cli(command, inputs / source, "--out", inputs / "out", *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (inputs / "out").exists()


@pytest.mark.parametrize("command", ["discover", "cosegment"])
def test_one_image_is_valid_input(inputs, clip, command):
    assert run_cli(command, inputs / "one", "--out", inputs / "out", "--preset", "classic") == 0
    expected = getattr(cooc, command)(clip[0], preset="classic").mask(0)
    np.testing.assert_array_equal(Image.open(inputs / "out/masks/0.png"), expected)


def test_previews_option_embeds_images(inputs, clip):
    assert run_cli("cosegment", inputs / "good", "--out", inputs / "out", "--preset", "paper", "--previews") == 0
    shutil.rmtree(inputs / "good")
    assert np.abs(cooc.load(inputs / "out").read_image(1) - clip[1].astype(int)).mean() < 4


@pytest.mark.parametrize("name", ["result.json", "model.npz", "instances.npz", "edits.json"])
def test_damaged_result_gets_one_line(paper_cosegmentation, horse_directory, tmp_path, capsys, name):
    paper_cosegmentation.save(tmp_path / "result")
    os.truncate(tmp_path / "result" / name, 1)
    assert run_cli("view", tmp_path / "result") == 1
    assert run_cli("apply", tmp_path / "result", horse_directory, "--out", tmp_path / "out") == 1
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2 and all(name in line and "damaged" in line for line in lines)


def test_classic_runs_when_package_and_home_are_not_writable(tmp_path):
    """Files have the names of the directories that would be created, which stops a superuser too."""
    package = shutil.copytree(
        Path(cooc.__file__).parent, tmp_path / "napari_cooc", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in package.rglob("__init__.py"):
        path.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    tifffile.imwrite(tmp_path / "nuclei.tif", tifffile.imread(samples.NUCLEI)[0])
    environment = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    program = "import sys, napari_cooc.cli as cli; print(cli.__file__); sys.exit(cli.main())"
    command = [sys.executable, "-c", program, "cosegment", "nuclei.tif", "--preset", "classic", "--out", "out"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "") and process.stdout.startswith(str(package))
    expected = cooc.cosegment(tmp_path / "nuclei.tif", preset="classic")
    np.testing.assert_array_equal(cooc.load(tmp_path / "out").masks, expected.masks)


def test_a_directory_with_files_is_not_modified(inputs, capsys):
    assert run_cli("discover", inputs / "good", "--out", inputs / "one") == 1
    assert "not empty" in capsys.readouterr().err
    assert [path.name for path in (inputs / "one").iterdir()] == ["0.png"]


def test_settings_are_listed(capsys):
    with pytest.raises(SystemExit):
        run_cli("discover", "--list-settings")
    assert "clusters.beta = 0.78" in capsys.readouterr().out


def test_the_demo_runs_without_a_display(tmp_path):
    program = "from napari_cooc.cli import commands, main; commands._has_display = bool; exit(main(['demo']))"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert Image.open(tmp_path / "cooc-demo/overlay.png").width > 1000
    coins, table, horses = (cooc.load(tmp_path / "cooc-demo" / name) for name in ("coins", "table", "horses"))
    assert (len(table.masks), len(horses.masks)) == (151, 24)
    assert len(coins.measurements) == 24 and coins.measurements["area"].between(900, 3500).all()
