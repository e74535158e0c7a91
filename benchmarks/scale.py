"""Memory and time as inputs grow, on inputs made from the samples: python benchmarks/scale.py PART [PRESET...]

frames: 200 and 2,000 at 640×360.  cores: one and two, on 1,000 frames and 200 images.
huge: 8,000×8,000.  zarr: 20 GB. The last two run under a cap of 4 GB on the process's data. It needs Linux.
"""

import argparse
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
import zarr
from timing import COMMAND, measure_process

import napari_cooc as cooc
from napari_cooc import samples

SIZE, CAP = (640, 360), 4 * 2**30


def run_command(*arguments: object, out: Path, capped: bool = False) -> tuple[float, float]:
    """The command's seconds and peak gigabytes."""
    usage = measure_process(COMMAND, *arguments, "--out", out, "--overwrite", max_bytes=CAP if capped else None)
    return usage.seconds, usage.gigabytes


def make_input(method: str, count: int, directory: Path) -> Path:
    """The table clip back and forth, or the horses over and over with new noise."""
    frames = [cv2.resize(frame, SIZE) for frame in cooc.read(samples.TABLE if method == "discover" else samples.HORSES)]
    frames, path = frames + frames[::-1], directory / f"{method}{count}"
    if method == "cosegment":
        path.mkdir(exist_ok=True)
        for index in range(count):
            noise = np.random.default_rng(index).integers(0, 8, frames[0].shape, np.uint8)
            cv2.imwrite(f"{path}/{index}.jpg", cv2.add(frames[index % len(frames)], noise))
        return path
    with av.open(f"{path}.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 30, width=SIZE[0], height=SIZE[1], bit_rate=4_000_000)
        for frame in (*(av.VideoFrame.from_ndarray(frames[i % len(frames)]) for i in range(count)), None):
            container.mux(stream.encode(frame))
    return path.with_suffix(".mp4")


def measure_growth(directory: Path, presets: list[str]) -> None:
    for method in ("discover", "cosegment"):
        inputs = [make_input(method, count, directory) for count in (200, 2000)]
        for preset in presets:
            few, many = (run_command(method, each, "--preset", preset, out=directory / "out") for each in inputs)
            times, memory = np.divide(many, few)
            print(f"{method} {preset}: {many[0]:.0f} s, {times:.1f}×; {many[1]:.2f} GB, {memory:.2f}×", flush=True)


def measure_core_scaling(directory: Path, presets: list[str]) -> None:
    for method in ("discover", "cosegment"):
        source = make_input(method, 1000 if method == "discover" else 200, directory)
        for preset in presets:
            one, two = (
                run_command(method, source, "--preset", preset, "--workers", n, out=directory / "out")[0]
                for n in (1, 2)
            )
            print(f"{method} {preset}: {one:.1f} s on one core, {one / two:.2f}× on two", flush=True)


def tile_nuclei(name: str, side: int) -> np.ndarray:
    """Four frames of the sample, repeated over a large one. Each nucleus is about 20 px wide."""
    frames = tifffile.imread(samples.DIRECTORY / name)[:4]
    return np.pad(frames, ((0, 0), *((0, side - length) for length in frames.shape[1:])), "symmetric")


def measure_huge_frames(directory: Path, presets: list[str]) -> None:
    """Small nuclei at their own size, and the table clip and the horses enlarged."""
    side = (8000, 8000)
    tifffile.imwrite(directory / "nuclei.tif", tile_nuclei("nuclei.tif", side[0]), photometric="minisblack")
    cases = [
        ("nuclei.tif", method, tile_nuclei("nuclei_truth.tif", side[0])[0]) for method in ("discover", "cosegment")
    ]
    for name, method, sample, truths in (
        ("table", "discover", samples.TABLE, "table_truth.tif"),
        ("horses", "cosegment", samples.HORSES, "horses_truth"),
    ):
        (directory / name).mkdir()
        for index in range(4):
            cv2.imwrite(f"{directory / name}/{index}.jpg", cv2.resize(cooc.read(sample)[index][..., ::-1], side))
        truth = cooc.read(samples.DIRECTORY / truths)[0][..., 0]
        cases.append((name, method, cv2.resize(truth, side, interpolation=cv2.INTER_NEAREST)))
    for source, method, truth in cases:
        for preset in presets:
            seconds, memory = run_command(
                method, directory / source, "--preset", preset, out=directory / "out", capped=True
            )
            predicted = cooc.load(directory / "out").mask(0)
            jaccard = np.logical_and(predicted, truth).sum() / np.logical_or(predicted, truth).sum()
            print(f"{source} {method} {preset}: {seconds:.0f} s, {memory:.2f} GB, J {jaccard:.2f}", flush=True)


def measure_large_zarr(directory: Path, presets: list[str]) -> None:
    frames = tile_nuclei("nuclei.tif", 2048)
    array = zarr.create_array(
        directory / "z", shape=(600, 4, 2048, 2048), chunks=(1, 1, 2048, 2048), dtype="u2", compressors=None
    )
    for index in range(array.shape[0]):
        array[index] = np.roll(frames[[0] * 4], index, axis=2)
    for method in ("discover", "cosegment"):
        seconds, memory = run_command(method, directory / "z", "--axes", "TCYX", out=directory / "out", capped=True)
        print(f"{array.nbytes / 1e9:.1f} GB, {method}: {seconds:.0f} s, {memory:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = {
        "frames": measure_growth,
        "cores": measure_core_scaling,
        "huge": measure_huge_frames,
        "zarr": measure_large_zarr,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("presets", nargs="*", default=["default", "classic", "paper"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        parts[args.part](Path(temporary_directory), args.presets)
