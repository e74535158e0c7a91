import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import napari_cooc as cooc
from napari_cooc.networks import dinov2

PROGRAM = """
import numpy as np
from napari_cooc.core.regions import measure_regions
from napari_cooc.engine.executor import Executor

with Executor(progress=lambda stage, *_: print(stage)).activate():
    measure_regions(np.ones((2, 2), np.uint8))
"""


def test_compilation_is_reported_and_cached_when_the_package_is_read_only(tmp_path):
    package = shutil.copytree(
        Path(cooc.__file__).parent, tmp_path / "napari_cooc", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "core/__pycache__").touch()  # a file at this path blocks root too, unlike permissions
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "user"),
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": str(tmp_path),
    }
    first, second = (
        subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True)
        for _ in range(2)
    )
    assert "first run only: compiling regions" in first and second == ""


def test_first_run_and_later_runs_store_equal_records(tmp_path, horse_directory):
    program = "import sys, napari_cooc; napari_cooc.cosegment(sys.argv[1], cache=sys.argv[2])"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}

    def run_and_read_cache(cache):
        subprocess.check_call([sys.executable, "-c", program, horse_directory, cache], env=environment)
        return {str(path.relative_to(cache)): dict(np.load(path)) for path in cache.rglob("*.npz")}

    first, later = run_and_read_cache(tmp_path / "first"), run_and_read_cache(tmp_path / "later")
    assert first
    np.testing.assert_equal(first, later)


def test_weight_download_and_conversion_are_reported(tmp_path, monkeypatch, horse_directory):
    monkeypatch.setenv("NAPARI_COOC_CACHE", str(tmp_path))
    dinov2._load_network.cache_clear()
    stages = []
    cooc.cosegment(horse_directory, progress=lambda stage, *_: stages.append(stage))
    assert {"first run only: fetching 88 MB of weights", "first run only: converting the weights"} <= set(stages)
