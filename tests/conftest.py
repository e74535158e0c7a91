"""Small real inputs and results, made once."""

import os
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import settings

import napari_cooc as cooc
from napari_cooc import samples

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def clip():
    """Every eighth frame of the table clip."""
    return np.stack(list(cooc.read(samples.TABLE))[::8])


@pytest.fixture(scope="session")
def clip_truth():
    return tifffile.imread(samples.DIRECTORY / "table_truth.tif")[::8]


@pytest.fixture(scope="session")
def paper_discovery(clip):
    return cooc.discover(clip, preset="paper")


@pytest.fixture(scope="session")
def horse_directory(tmp_path_factory):
    """Six images of mixed sizes."""
    directory = tmp_path_factory.mktemp("horses")
    for path in sorted(samples.HORSES.iterdir())[:6]:
        shutil.copy(path, directory)
    return directory


@pytest.fixture(scope="session")
def horse_truth():
    return [cv2.imread(str(path), 0) > 0 for path in sorted((samples.DIRECTORY / "horses_truth").iterdir())]


@pytest.fixture(scope="session")
def paper_cosegmentation(horse_directory):
    return cooc.cosegment(horse_directory, preset="paper")


@pytest.fixture(scope="session")
def compute_iou():
    """The intersection over union of the nonzero pixels of two masks."""
    return lambda a, b: np.logical_and(a, b).sum() / np.logical_or(a, b).sum()


@pytest.fixture(scope="session")
def dividing_labels():
    """Eight frames of three disks that move right by 2 pixels. One divides after frame 3. Labels are random."""
    rng, labels = np.random.default_rng(0), np.zeros((8, 100, 120), np.uint8)
    for time, plane in enumerate(labels):
        disks = [(20, 20, 7), (70, 80, 7), *([(50, 50, 7)] if time < 4 else [(50, 43, 5), (50, 57, 5)])]
        for label, (x, y, radius) in zip(rng.permutation(np.arange(1, 200)).tolist(), disks, strict=False):
            cv2.circle(plane, (x + 2 * time, y), radius, label, -1)
    return labels
