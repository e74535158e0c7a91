import pytest

from napari_cooc.core.directories import CACHE_VARIABLE, get_cache_directory


@pytest.fixture(autouse=True)
def temporary_cache(tmp_path_factory, monkeypatch):
    """Keeps work directories out of the user's cache. Its converted weights are linked, which saves converting them."""
    directory = tmp_path_factory.mktemp("cache")
    for path in get_cache_directory().glob("*.safetensors"):
        (directory / path.name).symlink_to(path)
    monkeypatch.setenv(CACHE_VARIABLE, str(directory))
