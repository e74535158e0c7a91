import shutil
from pathlib import Path

import pytest
import tifffile

import napari_cooc as cooc
from napari_cooc import samples


@pytest.fixture(scope="session")
def nuclei():
    """Six 16-bit frames of 80 rows and 120 columns."""
    return tifffile.imread(samples.NUCLEI)[:6, :80, :120]


@pytest.fixture(scope="session")
def nuclei_discovery(nuclei):
    return cooc.discover(nuclei[2:], preset="classic")


@pytest.fixture
def unpack_result(tmp_path):
    """Unpacks what record_format.py recorded for a format version into `tmp_path`, and returns one result's path."""

    def unpack_archive(version, name):
        shutil.unpack_archive(Path(__file__).with_name(f"format{version}.zip"), tmp_path)
        return tmp_path / name

    return unpack_archive
