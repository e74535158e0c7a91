"""Save a small result of each kind of model in the current format: python tests/project/record_format.py"""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.project.manifest import FORMAT_VERSION

clip = np.stack([cv2.resize(cooc.read(samples.TABLE)[index], (120, 80)) for index in range(3)])
horses = np.stack([cv2.resize(cooc.read(samples.HORSES)[index], (120, 80)) for index in range(3)])
nuclei = tifffile.imread(samples.NUCLEI)[:2, :80, :120]
discover_settings = {
    "tokens": {"patches": 100, "patch_words": 12, "sift_words": 20, "color_words": 20},
    "frames.size": 120,
}
cosegment_settings = {"parts": {"patches": 100, "size": 120}, "codebook.words": 8}
hints = cooc.Paint({"00000": [(40, 50, 10, 1), (2, 2, 10, 2)]})
results = {
    "discover-patches": cooc.discover(
        clip, preset="classic", settings=discover_settings | {"clusters": {"objects": 2, "exact": True}}
    ),
    "discover-paper": cooc.discover(clip, preset="paper", settings=discover_settings),
    "discover-contrast": cooc.discover(nuclei, settings={"tokens.contrast": "bright"}),
    "cosegment-patches": cooc.cosegment(horses, preset="classic", settings=cosegment_settings, hints=hints),
    "cosegment-paper": cooc.cosegment(horses, preset="paper", settings=cosegment_settings),
    "cosegment-contrast": cooc.cosegment(nuclei, settings={"parts.contrast": "bright"}),
}
coins = cooc.read(samples.COINS).read_pixels(0)[None, :180:2, ::2, 0]
coins_under_ramp = (coins // 2 + np.linspace(0, 120, coins.shape[2])).astype(np.uint8).repeat(2, axis=0)
repeated_inputs = {
    "network": coins_under_ramp,
    "perceptron": coins_under_ramp,
    "proposals": np.concatenate([coins, 255 - coins]),
    "volume": nuclei[[0] * 5],
}
for kind, frames in repeated_inputs.items():
    results[f"cosegment-{kind}"] = cooc.cosegment(
        frames,
        axes="ZYX" if kind == "volume" else "TYX",
        preset="default" if kind == "network" else "classic",
        settings={"run.scene": "repeated"},
    )
moving_disks = np.array(
    [cv2.circle(np.zeros((60, 90), np.uint8), (10 + 7 * time, 30), 4, 200, -1) for time in range(9)]
)
results["discover-arena"] = cooc.discover(moving_disks, settings={"run.scene": "arena"})
results["discover-labels"] = cooc.track(moving_disks)
with tempfile.TemporaryDirectory() as directory:
    for name, result in results.items():
        result.paint = cooc.Paint({"00001": [(0, 0, 3, 77)]})
        result.save(Path(directory, name), previews=name.endswith("paper"))
    np.savez_compressed(
        Path(directory, "inputs.npz"),
        discover=clip,
        cosegment=horses,
        contrast=nuclei,
        arena=moving_disks,
        labels=moving_disks,
        **repeated_inputs,
    )
    shutil.make_archive(str(Path(__file__).with_name(f"format{FORMAT_VERSION}")), "zip", directory)
