"""Speed beside peers: python benchmarks/speed.py SET --torch PYTHON

SET holds images/ and masks/, of about 30 images. PYTHON is that of an environment for peers.py.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from timing import COMMAND, measure_process, time_command

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.core.geometry import compute_grid_shape
from napari_cooc.engine.executor import limit_library_threads
from napari_cooc.features.learned import extract_learned_patches
from napari_cooc.networks.dinov2 import Dinov2

ROUNDS = 4  # in turn with the peer. The least time of each counts, since a shared machine's speed drifts.


def compare_start_up() -> None:
    commands = (
        [sys.executable, "-c", "import skimage.segmentation"],
        [sys.executable, "-c", "import napari_cooc"],
        [COMMAND, "--help"],
    )
    peer, package, help = (min(measure_process(*command).seconds for _ in range(30)) for command in commands)
    print(f"import {peer / package:.2f}× and --help {peer / help:.2f}× import skimage.segmentation ({peer:.3f} s)")


def compare_real_time() -> None:
    with tempfile.TemporaryDirectory() as out:
        seconds = measure_process(
            COMMAND, "discover", samples.TABLE, "--preset=classic", "--workers=2", "--out", out
        ).seconds
    print(f"discover --preset classic: {len(cooc.read(samples.TABLE)) / seconds / 30:.2f}× real time")


def time_features(images: list[np.ndarray]) -> float:
    network = Dinov2.for_device("cpu")
    with limit_library_threads():
        start = time.process_time()
        for image in images:
            extract_learned_patches(image, compute_grid_shape(image.shape, 1024), network)
        return (time.process_time() - start) / len(images)


def compare_with_torch(directory: Path, python: str) -> None:
    def compute_mean_jaccard(masks: Iterable[np.ndarray]) -> float:
        pairs = zip(masks, truths, strict=True)
        return np.mean([np.logical_and(*pair).sum() / np.logical_or(*pair).sum() for pair in pairs])

    stack = cooc.read(directory / "images")
    truths = [cv2.imread(f"{directory}/masks/{name}.png", -1) for name in stack.layout.names]
    images, peer_runs, own_runs = list(stack), [], []
    ours = compute_mean_jaccard(cooc.cosegment(stack).masks)
    with tempfile.TemporaryDirectory() as out:
        command = ["env", "OMP_NUM_THREADS=1", python, Path(__file__).with_name("peers.py"), directory / "images", out]
        for _ in range(ROUNDS):
            peer_runs += [measure_process(*command, dtype) for dtype in ("float32", "bfloat16")]
            own_runs.append((time_command("cosegment", directory / "images"), time_features(images)))
        theirs = compute_mean_jaccard(cv2.imread(f"{out}/{name}.png", -1) for name in stack.layout.names)
    torch, recipe = min(float(run.output_lines[-1]) for run in peer_runs), min(run.cpu_seconds for run in peer_runs)
    seconds, features = np.min(own_runs, axis=0)
    print(f"features: {torch / features:.2f}× torch at 448 px ({torch:.3f} s each)")
    print(f"cosegment: {recipe / seconds:.2f}× the recipe ({recipe:.1f} s), J {ours:.3f} to {theirs:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--torch", required=True, metavar="PYTHON")
    args = parser.parse_args()
    compare_start_up()
    compare_real_time()
    compare_with_torch(args.set, args.torch)
