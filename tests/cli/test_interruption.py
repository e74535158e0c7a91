"""The command line after Ctrl-C, a kill or a full disk, and on a real cluster."""

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_cooc as cooc
from napari_cooc.cli import main
from napari_cooc.cli.work_directory import get_work_directory

BIN = Path(sys.executable).parent
START_UP_PROGRAM = """
import sys
from napari_cooc.cli import main

def report_first_import(event, arguments):
    if event == "import" and arguments[0] == "napari_cooc.cli.interrupts":
        print(flush=True)

sys.addaudithook(report_first_import)
sys.exit(main())
"""


@pytest.fixture(scope="module")
def source(clip, tmp_path_factory):
    tifffile.imwrite(path := tmp_path_factory.mktemp("clip") / "clip.tif", clip, photometric="rgb")
    return path


@pytest.fixture(scope="module")
def expected(source):
    return np.asarray(cooc.discover(source, preset="classic").masks)


def make_arguments(source, output_directory):
    return ["discover", str(source), "--preset", "classic", "--out", str(output_directory)]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("interruption", ["Ctrl-C", "kill", "full disk"])
def test_the_same_command_resumes(source, expected, tmp_path, interruption):
    def prepare_process():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interruption == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    work_directory = get_work_directory(tmp_path, is_shared=False)
    command = [BIN / "napari-cooc", *make_arguments(source, tmp_path)]
    with subprocess.Popen(command, preexec_fn=prepare_process, stderr=subprocess.PIPE, text=True) as process:
        if interruption != "full disk":
            wait_until(lambda: any(work_directory.glob("segmentations-*/*.npz")))
            process.send_signal(signal.SIGINT if interruption == "Ctrl-C" else signal.SIGKILL)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    with pytest.raises(cooc.CoocError, match="not a finished result"):
        cooc.load(tmp_path)
    assert not any(path.is_file() and path.name != "lock" for path in tmp_path.rglob("*"))  # so no input pixels
    steps = []
    options = {
        "preset": "classic",
        "cache": work_directory,
        "progress": lambda *step: steps.append(step),
    }
    cooc.tokenize(source, **options)
    assert {step for step in steps if step[0] == "motion"} == {("motion", len(expected), len(expected))}

    assert main(make_arguments(source, tmp_path)) == 0
    np.testing.assert_array_equal(cooc.load(tmp_path).masks, expected)
    assert not any(tmp_path.glob(".*")) and not work_directory.exists()


@pytest.mark.parametrize("rename_count", range(12))
def test_an_interrupted_overwrite_leaves_the_old_result_or_the_new(
    paper_discovery, paper_cosegmentation, tmp_path, monkeypatch, rename_count
):
    def rename_or_interrupt(path, target):
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    paper_discovery.save(tmp_path)
    rename, remaining_calls = Path.rename, iter(range(rename_count))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_or_interrupt)
        paper_cosegmentation.save(tmp_path, overwrite=True)
    with pytest.raises(cooc.CoocError, match="not empty"):
        paper_cosegmentation.save(tmp_path)
    np.testing.assert_array_equal(cooc.load(tmp_path).masks, paper_discovery.masks)
    paper_cosegmentation.save(tmp_path, overwrite=True)
    assert len(cooc.load(tmp_path).masks) == 6


@pytest.mark.parametrize("delay", [0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.8])
def test_ctrl_c_during_start_up_prints_one_line(source, tmp_path, delay):
    with subprocess.Popen(
        [sys.executable, "-c", START_UP_PROGRAM, *make_arguments(source, tmp_path / "out")],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        error_text = process.communicate()[1]
    assert (process.returncode, error_text) == (130, "napari-cooc: stopped. The same command resumes.\n")


def test_a_cluster_that_loses_a_worker_gives_the_local_masks(source, expected, horse_directory, tmp_path):
    def start_dask(*arguments):
        processes.append(subprocess.Popen([BIN / "dask", *arguments, *common_options], stderr=subprocess.DEVNULL))

    processes, scheduler_file = [], tmp_path / "scheduler.json"
    common_options = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        scheduler_file,
    ]
    try:
        start_dask("scheduler", "--port", "0")
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        for _ in range(2):
            start_dask("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
        with subprocess.Popen(
            [BIN / "napari-cooc", *make_arguments(source, tmp_path / "out"), "--scheduler", address]
        ) as process:
            wait_until(
                lambda: len(list(get_work_directory(tmp_path / "out", is_shared=True).glob("features-*/*.npz"))) > 3
            )
            processes[-1].kill()
        assert process.returncode == 0
        remote = cooc.cosegment(horse_directory, scheduler=address, cache=tmp_path / "cache")
    finally:
        for process in processes:
            process.kill()
            process.wait()
    np.testing.assert_array_equal(cooc.load(tmp_path / "out").masks, expected)
    assert all(map(np.array_equal, remote.masks, cooc.cosegment(horse_directory).masks, strict=True))
