"""Mean shift and `discover --preset paper` beside EDISON: python benchmarks/mean_shift.py BSDS CLIP

BSDS is a directory with images/<name>.jpg and annotators/<name>_<n>.png. CLIP is a video.
The first run builds pymeanshift in .peer/, which needs a C++ compiler.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from timing import time_command

import napari_cooc as cooc
from napari_cooc.core.geometry import resize_labels, resize_longest_side

SETTINGS = [(4, 3, 20), (7, 6.5, 50), (8, 8, 200), (10, 10, 500), (14, 12, 1000)]
PEER = Path(__file__).parent.parent / ".peer"
Labels = list[list[np.ndarray]]  # by setting, then by image


def install_peer() -> Path:
    python = PEER / "bin/python"
    if not (PEER / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        for packages in (["numpy<2", "setuptools", "wheel"], ["--no-build-isolation", "pymeanshift"]):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (PEER / "installed").touch()
    return python


def run_edison(images: list[np.ndarray]) -> tuple[Labels, np.ndarray]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        source, target = Path(temporary_directory, "in.npz"), Path(temporary_directory, "out.npz")
        np.savez(source, *images)
        subprocess.run(
            [install_peer(), Path(__file__).with_name("edison.py"), source, target, json.dumps(SETTINGS)], check=True
        )
        with np.load(target) as out:
            return [[out[f"arr_{i}_{s}"] for i in range(len(images))] for s in range(len(SETTINGS))], out["seconds"]


def run_mean_shift(images: list[np.ndarray]) -> tuple[Labels, np.ndarray]:
    cooc.mean_shift(images[0], *SETTINGS[0])
    labels, clock = [], [time.process_time()]
    for setting in SETTINGS:
        labels.append([cooc.mean_shift(image, *setting) for image in images])
        clock.append(time.process_time())
    return labels, np.diff(clock)


def compute_covering(labels: np.ndarray, truth: np.ndarray) -> float:
    """Each true region's best Jaccard index with a predicted one, weighted by its area."""
    shared = np.zeros((int(truth.max()) + 1, labels.max() + 1))
    np.add.at(shared, (truth, labels), 1)
    areas = shared.sum(axis=1)
    return areas @ (shared / (areas[:, None] + shared.sum(axis=0) - shared).clip(min=1)).max(axis=1) / labels.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path)
    parser.add_argument("clip", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)

    stack = cooc.read(args.bsds / "images")
    images = [resize_longest_side(image, 400) for image in stack]
    truths = [
        [resize_labels(cv2.imread(str(path), -1), image.shape[:2]) for path in args.bsds.glob(f"annotators/{name}_*")]
        for name, image in zip(stack.layout.names, images, strict=True)
    ]
    totals = []
    for name, segment in (("EDISON", run_edison), ("napari-cooc", run_mean_shift)):
        labels, seconds = segment(images)
        totals.append(seconds.sum())
        for setting, predicted, spent in zip(SETTINGS, labels, seconds, strict=True):
            score = np.mean(
                [np.mean([compute_covering(f, t) for t in each]) for f, each in zip(predicted, truths, strict=True)]
            )
            print(f"{name:12}{setting!s:16}{1000 * spent / len(images):7.1f} ms   covering {score:.3f}")
    print(f"Mean shift: {totals[0] / totals[1]:.1f}× EDISON")

    peer = run_edison([resize_longest_side(frame, 400) for frame in cooc.read(args.clip)])[1].sum()
    whole = [time_command("discover", args.clip, "--preset", "paper") for _ in range(2)][-1]  # compiled by then
    print(f"discover --preset paper: {whole:.1f} s, {peer / whole:.1f}× EDISON's five segmentations ({peer:.0f} s)")


if __name__ == "__main__":
    main()
