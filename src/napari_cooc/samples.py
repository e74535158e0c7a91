"""Where the sample data is installed."""

from importlib.resources import files
from pathlib import Path

DIRECTORY = Path(str(files("napari_cooc_assets") / "sample_data"))
TABLE = DIRECTORY / "table.mp4"
HORSES = DIRECTORY / "horses"
NUCLEI = DIRECTORY / "nuclei.tif"
COINS = Path(str(files("skimage") / "data" / "coins.png"))
IMMUNOHISTOCHEMISTRY = COINS.with_name("ihc.png")
