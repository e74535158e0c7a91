"""The entries of File > Open Sample."""

from typing import Any

import cv2
import numpy as np
import tifffile

from napari_cooc import samples
from napari_cooc.io.opening import read

type LayerData = list[tuple[np.ndarray, dict[str, Any], str]]


def load_table() -> LayerData:
    return [(np.stack(list(read(samples.TABLE))), {"name": "table", "rgb": True}, "image")]


def load_horses() -> LayerData:
    # One layer has one size, and padding would become part of the images.
    images = [cv2.resize(image, (352, 260)) for image in read(samples.HORSES)]
    return [(np.stack(images), {"name": "horses", "rgb": True}, "image")]


def load_nuclei() -> LayerData:
    return [(tifffile.imread(samples.NUCLEI), {"name": "nuclei"}, "image")]


def load_coins() -> LayerData:
    return [(read(samples.COINS).read_pixels(0)[..., 0], {"name": "coins"}, "image")]


def load_immunohistochemistry() -> LayerData:
    return [(read(samples.IMMUNOHISTOCHEMISTRY)[0], {"name": "immunohistochemistry", "rgb": True}, "image")]
