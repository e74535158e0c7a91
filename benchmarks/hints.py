"""What five simulated scribbles teach a set: python benchmarks/hints.py SET...

A SET holds images/ and masks/. Each scribble is 5 px wide and at most 60 px long, and lies inside the largest wrong
region of the least certain image that has a mask and no scribble yet. Pictures without scribbles are scored.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from skimage.measure import label

import napari_cooc as cooc

SCRIBBLE_COUNT, WIDTH, LENGTH = 5, 5, 60


def draw_scribble(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """1 for "this" or 2 for "not this", along the line through the region's deepest point that covers most of it."""
    wrong = np.where(predicted == truth, 0, 2 - truth).astype(np.uint8)
    regions = label(wrong)
    largest = regions == np.bincount(regions.ravel())[1:].argmax() + 1
    depth = cv2.distanceTransform(np.pad(largest, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    centre = np.array(np.unravel_index(depth.argmax(), depth.shape))
    offsets = np.indices(depth.shape).T.swapaxes(0, 1) - centre
    lines = (
        largest & (np.abs(offsets @ (sin, cos)) < LENGTH / 2) & (np.abs(offsets @ (cos, -sin)) < WIDTH / 2)
        for sin, cos in ((np.sin(angle), np.cos(angle)) for angle in np.arange(12) * np.pi / 12)
    )
    return wrong * max(lines, key=np.count_nonzero)


def simulate_hints(directory: Path, cache: str) -> tuple[float, float, float]:
    """The mean J before and after, and the seconds of the last run."""
    first = result = cooc.cosegment(directory / "images", cache=cache)
    names, hints = first.layout.names, cooc.Paint()
    paths = {index: directory / "masks" / f"{name}.png" for index, name in enumerate(names)}
    truths = {index: cv2.imread(str(path), -1) > 0 for index, path in paths.items() if path.exists()}
    for _ in range(SCRIBBLE_COUNT):
        index = min(truths, key=result.confidence.__getitem__)
        scribble = draw_scribble(result.mask(index) > 0, truths.pop(index))
        hints.record(names[index], 0 * scribble, scribble)
        start = time.perf_counter()
        result = cooc.cosegment(directory / "images", hints=hints, cache=cache)

    def compute_mean_jaccard(run: cooc.Cosegmentation) -> float:
        return np.mean(
            [(truth & (run.mask(i) > 0)).sum() / (truth | (run.mask(i) > 0)).sum() for i, truth in truths.items()]
        )

    seconds = time.perf_counter() - start
    return compute_mean_jaccard(first), compute_mean_jaccard(result), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    for directory in parser.parse_args().sets:
        with tempfile.TemporaryDirectory() as cache:
            before, after, seconds = simulate_hints(directory, cache)
        removed = (after - before) / (1 - before)
        print(f"{directory.name}: J {before:.3f} to {after:.3f}, {removed:.0%} of the error, in {seconds:.1f} s")


if __name__ == "__main__":
    main()
