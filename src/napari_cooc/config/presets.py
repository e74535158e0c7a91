"""The values that each preset changes. The schema's defaults are the `paper` preset."""

from typing import Any

PAPER_SEGMENTERS = (
    "mean_shift(4, 3, 20)",
    "mean_shift(7, 6.5, 50)",
    "mean_shift(8, 8, 200)",
    "mean_shift(10, 10, 500)",
    "mean_shift(14, 12, 1000)",
)
PATCH_SEGMENTERS = (
    *(f"likeness({distance})" for distance in (0.5, 0.6, 0.7, 0.8)),
    *(f"groups({count})" for count in (18, 26, 40)),
    "mean_shift(10, 10, 200)",
    "moving(0.4)",
    "layers(4)",
)

_DISCOVERY_DEFAULT = {
    "tokens.features": "learned",
    "tokens.contrast": "auto",
    "contexts.segmenters": PATCH_SEGMENTERS,
    "clusters.objects": 20,
    "graph.alpha": 0.05,
}
_DISCOVERY_CLASSIC = {"tokens.features": "handmade", "masks.cuts": 2, "masks.color": 0.5, "masks.smoothness": 4.0}
DISCOVERY_PRESETS: dict[str, dict[str, Any]] = {
    "default": _DISCOVERY_DEFAULT,
    "classic": _DISCOVERY_DEFAULT | _DISCOVERY_CLASSIC,
    "paper": {},
}

_COSEGMENT_DEFAULT = {"parts.features": "learned", "parts.contrast": "auto", "codebook.words": 256, "graph.alpha": 0.05}
_COSEGMENT_CLASSIC = {
    "parts.features": "handmade",
    "parts.patches": 768,
    "codebook.words": 800,
    "masks.cuts": 2,
    "masks.color": 1.4,
    "masks.local_color": 0.0,
    "masks.smoothness": 10.0,
}
COSEGMENT_PRESETS: dict[str, dict[str, Any]] = {
    "default": _COSEGMENT_DEFAULT,
    "classic": _COSEGMENT_DEFAULT | _COSEGMENT_CLASSIC,
    "paper": {},
}
