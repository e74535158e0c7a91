"""Segmenters as settings write them, such as "mean_shift(4, 3, 20)"."""

import re
from collections.abc import Callable
from typing import Any

from napari_cooc.errors import CoocError

type SegmenterSpec = str | Callable[..., Any]

IMAGE_SEGMENTER_PARAMETERS = {"mean_shift": ("spatial", "color", "min_size"), "superpixels": ("count",)}
PATCH_SEGMENTER_PARAMETERS = {
    "likeness": ("distance",),
    "groups": ("count",),
    "moving": ("speed",),
    "layers": ("count",),
    "volumes": ("distance",),
    "squares": ("side",),
}
FUNCTION_PLACEHOLDER = "a Python function"
"""What a saved result, which holds no code, stores for a user's segmenter or features."""


def parse_segmenter(spec: SegmenterSpec) -> tuple[str, tuple[float, ...]]:
    """Return the name and the arguments of `spec`. A function is named `FUNCTION_PLACEHOLDER`."""
    if callable(spec) or spec == FUNCTION_PLACEHOLDER:
        return FUNCTION_PLACEHOLDER, ()
    parameters_by_name = IMAGE_SEGMENTER_PARAMETERS | PATCH_SEGMENTER_PARAMETERS
    name, _, argument_list = spec.replace(" ", "").partition("(")
    arguments = argument_list.removesuffix(")").split(",")
    are_positive = all(re.fullmatch(r"\d+\.?\d*|\.\d+", argument) and float(argument) > 0 for argument in arguments)
    if not are_positive or len(arguments) != len(parameters_by_name.get(name, ())):
        forms = ", ".join(f"{known}({', '.join(parameters)})" for known, parameters in parameters_by_name.items())
        raise CoocError(f"write {spec!r} as one of {forms}, with numbers above 0")
    return name, tuple(map(float, arguments))
