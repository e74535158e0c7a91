"""Each method and preset through Python, the widget and the command line: python benchmarks/interfaces.py PHOTOS CLIP

The inputs are made from a directory of photos of one class and a video. It needs Linux and a display, such as Xvfb's.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
from timing import COMMAND, measure_process, time_grabcut

import napari_cooc as cooc
from napari_cooc import samples
from napari_cooc.core.geometry import compute_grid_shape, resize_image
from napari_cooc.core.sampling import sample_uniform_indices

PRESETS = ("default", "classic", "paper")


def resize_with_noise(image: np.ndarray, size: tuple[int, int], seed: int) -> np.ndarray:
    """At another size, with a sensor's noise, so that no two are the same and files are as large as real ones."""
    return cv2.add(resize_image(image, size), np.random.default_rng(seed).integers(0, 6, (*size, 3), np.uint8))


def make_images(args: argparse.Namespace, path: Path, count: int, pixels: float = 0) -> Path:
    photos = cooc.read(args.photos)
    path.mkdir()
    for index in range(count):
        photo = photos[index % len(photos)]
        size = compute_grid_shape(photo.shape, pixels) if pixels else photo.shape[:2]
        cv2.imwrite(f"{path}/{index}.jpg", resize_with_noise(photo, size, index)[..., ::-1])
    return path


def make_video(args: argparse.Namespace, path: Path, count: int) -> Path:
    clip = cooc.read(args.clip)
    with av.open(f"{path}.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 30, width=1920, height=1080, bit_rate=12_000_000)
        for index in range(min(count, len(clip))):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(resize_with_noise(clip[index], (1080, 1920), index)))
            )
        container.mux(stream.encode())
    return path.with_suffix(".mp4")


def make_time_lapse(args: argparse.Namespace, path: Path) -> Path:
    """The sample's nuclei, repeated over each frame."""
    frames = tifffile.imread(samples.NUCLEI)
    frames = np.pad(frames, ((0, 0), *((0, 2048 - length) for length in frames.shape[1:])), "symmetric")
    tifffile.imwrite(path.with_suffix(".tif"), frames.astype(np.uint16), imagej=True, metadata={"axes": "TYX"})
    return path.with_suffix(".tif")


INPUTS: dict[str, tuple[Callable[..., Path], tuple[str, ...]]] = {
    "5-images": (partial(make_images, count=5), ("cosegment", "discover")),
    "1000-images": (partial(make_images, count=1000), ("cosegment",)),
    "12-megapixels": (partial(make_images, count=12, pixels=12e6), ("cosegment",)),
    "1080p": (partial(make_video, count=120), ("discover",)),
    "time-lapse": (make_time_lapse, ("cosegment", "discover")),
}


def compare_interfaces(method: str, preset: str, source: Path, peer: float) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = measure_process(COMMAND, method, source, "--preset", preset, "--out", out)
    print(f"  {method} {preset}")
    print(f"    command {command.seconds:6.1f} s {command.gigabytes:.2f} GB  {peer / command.cpu_seconds:.2f}× GrabCut")
    totals = []
    for interface in ("python", "widget"):
        usage = measure_process(
            sys.executable, Path(__file__).with_name("one_run.py"), interface, method, preset, source
        )
        stages = json.loads(usage.output_lines[-1])
        totals.append(sum(stages.values()))
        notable = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.items() if seconds > totals[-1] / 30)
        ratio = f"{totals[0] / totals[-1]:.2f}× Python"
        print(f"    {interface:7} {totals[-1]:6.1f} s {usage.gigabytes:.2f} GB  {ratio}: {notable}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    args = parser.parse_args()
    for name in args.inputs:
        with tempfile.TemporaryDirectory() as temporary_directory:
            make, methods = INPUTS[name]
            stack = cooc.read(source := make(args, Path(temporary_directory, name)))
            sample = sample_uniform_indices(len(stack), 12)
            peer = time_grabcut(stack[index] for index in sample) * len(stack) / len(sample)
            print(f"{name}: {stack}. GrabCut takes {peer:.1f} CPU s.")
            for method in methods:
                for preset in args.presets:
                    compare_interfaces(method, preset, source, peer)


if __name__ == "__main__":
    main()
