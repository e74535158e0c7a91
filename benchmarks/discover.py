"""What is measure_process of `discover` besides its masks' scores: python benchmarks/discover.py VIDEOS SCENES

Each holds a directory for each clip, with images/ and masks/. A clip of VIDEOS has one object.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from timing import time_command, time_grabcut

import napari_cooc as cooc
from napari_cooc.config.presets import PATCH_SEGMENTERS

MAX_ID_COUNT = 20


def read_true_masks(clip: Path) -> list[np.ndarray]:
    return [cv2.imread(str(path), -1) for path in sorted((clip / "masks").glob("*.png"))]


def compute_matched_jaccard(predicted: list[np.ndarray], truth: list[np.ndarray], ids: int) -> float:
    """The mean J of the true objects, each matched to one of the first ids for the whole clip."""
    objects = np.unique(truth)[1:]
    total, frames = np.zeros((2, len(objects), ids))
    for mask, labels in zip(predicted, truth, strict=True):
        areas = np.bincount(mask.ravel(), minlength=ids + 1)[1 : ids + 1]
        for row, label in enumerate(objects):
            both = np.bincount(mask[labels == label], minlength=ids + 1)[1 : ids + 1]
            either = areas + (labels == label).sum() - both
            total[row] += both / either.clip(min=1)
            frames[row] += either > 0
    scores = total / frames.clip(min=1)
    return scores[linear_sum_assignment(scores, maximize=True)].sum() / len(objects)


def get_masks(result: cooc.Discovery) -> list[np.ndarray]:
    return list(np.asarray(result.masks))


def measure_speed(videos: list[Path]) -> None:
    own = sum(time_command("discover", clip / "images") for clip in videos)
    frames = [frame for clip in videos for frame in cooc.read(clip / "images")]
    peer = time_grabcut(frames[::8]) / len(frames[::8])
    print(f"{own / len(frames):.3f} s a frame, {peer * len(frames) / own:.2f}× GrabCut ({peer:.3f} s)", flush=True)


def measure_transfer(videos: list[Path], cache: str) -> None:
    rows = []
    for clip, other in zip(videos, [*videos[1:], videos[0]], strict=True):
        files, truth = sorted((clip / "images").iterdir()), read_true_masks(clip)
        half = len(files) // 2
        model = cooc.discover(files[:half]).model
        runs = get_masks(model.apply(files[half:])), get_masks(cooc.discover(clip / "images", cache=cache))[half:]
        absent = [not frame.present[0] for frame in model.apply(other / "images", cache=cache).presence]
        rows.append([*(compute_matched_jaccard(run, truth[half:], 1) for run in runs), np.mean(absent)])
    print(
        "Second half from the first {:.3f}, from the whole {:.3f}. Absent elsewhere: {:.3f}".format(*np.mean(rows, 0))
    )


def run_ablation(videos: list[Path], scenes: list[Path], cache: str) -> None:
    def exclude_segmenters(*kinds: str) -> dict:
        return {"settings": {"contexts.segmenters": [each for each in PATCH_SEGMENTERS if not each.startswith(kinds)]}}

    runs = {
        "all contexts": {},
        "without likeness": exclude_segmenters("likeness"),
        "without groups": exclude_segmenters("groups"),
        "without mean shift": exclude_segmenters("mean_shift"),
        "without motion": exclude_segmenters("moving", "layers"),
        "with volumes": {"settings": {"contexts.segmenters": [*PATCH_SEGMENTERS, "volumes(0.65)"]}},
        "proximity": {"settings": {"contexts.segmenters": [f"squares({side})" for side in (3, 6, 12)]}},
        "paper": {"preset": "paper"},
        "paper, proximity": {"preset": "paper", "settings": {"affinity.context": "proximity"}},
    }
    for name, options in runs.items():
        predicted = {
            clip: get_masks(cooc.discover(clip / "images", cache=cache, **options)) for clip in (*videos, *scenes)
        }
        means = (
            np.mean([compute_matched_jaccard(predicted[clip], read_true_masks(clip), ids) for clip in clips])
            for clips, ids in ((videos, 1), (videos, MAX_ID_COUNT), (scenes, MAX_ID_COUNT))
        )
        print("{}: videos J top {:.3f}, J {:.3f}, scenes J {:.3f}".format(name, *means), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("scenes", type=Path)
    videos, scenes = (sorted(p for p in root.iterdir() if p.is_dir()) for root in vars(parser.parse_args()).values())
    measure_speed(videos)
    with tempfile.TemporaryDirectory() as cache:
        measure_transfer(videos, cache)
        run_ablation(videos, scenes, cache)


if __name__ == "__main__":
    main()
