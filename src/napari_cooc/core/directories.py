"""The user's cache directory."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CACHE_VARIABLE = "NAPARI_COOC_CACHE"


def get_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("napari-cooc")).expanduser()
