"""What is measured of tracking besides whole runs' scores: python benchmarks/tracking.py PART [SETS]

markers: division F1 when linking true markers. SETS holds a directory for each set, with markers/ and tracks.txt.
linking: 1,000 cells through 500 frames, beside laptrack. It needs `pip install --no-deps laptrack`.
crossings: IDF1 of 20 generated animals.  arena: the command on 3,000 frames of 640×480, against real time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from arena_clips import compute_idf1, render_frames, simulate_paths

import napari_cooc as cooc
from napari_cooc.core.regions import RegionTable
from napari_cooc.core.types import Instances
from napari_cooc.tracking.lineage_linker import LineageLinker

ARENA_SIZE, FRAME_RATE = (480, 640), 30
DIVISION_TOLERANCE_FRAMES = 2


def measure_marker_divisions(directory: Path) -> float:
    """A division matches one of the same mother, or of her mother, within the tolerance. It is NaN below 5 of them."""
    markers = np.array([cv2.imread(str(path), -1) for path in sorted(directory.glob("markers/*.png"))])
    rows = [row for row in np.loadtxt(directory / "tracks.txt", int, ndmin=2).tolist() if row[0] in markers]
    parents, last_frames = {row[0]: row[3] for row in rows}, {row[0]: row[2] for row in rows}
    expected = {label for label in parents if list(parents.values()).count(label) > 1}
    result, matched = cooc.track(markers), set()
    mothers = result.lineage.query("id in parent")
    for track_id, last in zip(mothers["id"], mothers["last"], strict=True):
        label = int(markers[last][result.mask(last) == track_id][0])
        candidates = expected & {label, parents[label]}
        matched |= {other for other in candidates if abs(last_frames[other] - last) <= DIVISION_TOLERANCE_FRAMES}
    return 2 * len(matched) / (len(mothers) + len(expected)) if len(expected) >= 5 else np.nan


def time_linking(cell_count: int = 1000, frame_count: int = 500, radius: float = 8) -> None:
    """The cells walk at random near a grid, and 1% of their detections are missing."""
    from laptrack import LapTrack

    rng, side = np.random.default_rng(0), int(np.ceil(np.sqrt(cell_count)))
    homes, offsets, frames = 40 + 45.0 * np.indices((side, side)).reshape(2, -1).T[:cell_count], 0.0, []
    for _ in range(frame_count):
        offsets = 0.95 * offsets + rng.normal(0, 2, homes.shape)
        cells = rng.permutation(cell_count)[: int(0.99 * cell_count)]
        points, count = (homes + offsets)[cells], len(cells)
        regions = RegionTable(
            cells, np.full(count, np.pi * radius**2), points, np.hstack([points - radius, points + radius])
        )
        frames.append(Instances(np.empty(0), regions, np.ones(count, np.uint8), np.full(2, 80 + 45 * side), np.ones(2)))

    start = time.process_time()
    links = LineageLinker().link_instances(frames)
    own_seconds, cutoff = time.process_time() - start, (3 * radius) ** 2
    tracker = LapTrack(cutoff=cutoff, gap_closing_cutoff=cutoff, gap_closing_max_frame_count=4, splitting_cutoff=cutoff)
    tracker.predict([frame.regions.centroids for frame in frames])
    peer_seconds = time.process_time() - start - own_seconds
    print(
        f"{own_seconds:.1f} s for {len(np.unique(links.track_ids))} tracks, {peer_seconds / own_seconds:.1f}× laptrack"
    )


def write_clip(path: Path, frame_count: int, seed: int, variation: float = 0.05) -> np.ndarray:
    """Return the animals' paths."""
    rng = np.random.default_rng(seed)
    paths = simulate_paths(20, frame_count, ARENA_SIZE, rng)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "mpeg4", FRAME_RATE, height=ARENA_SIZE[0], width=ARENA_SIZE[1], bit_rate=4_000_000
        )
        for image in render_frames(paths, ARENA_SIZE, rng, variation):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return paths


def measure_crossings(directory: Path) -> None:
    for variation in (0.05, 0):
        scores = []
        for seed in range(10, 13):
            paths = write_clip(clip := directory / f"{variation}-{seed}.mp4", 600, seed, variation)
            scores.append(compute_idf1(cooc.discover(clip).tracks, paths))
        print(f"size and shade vary by {variation:.0%}: IDF1", np.round(scores, 3), np.mean(scores).round(3))


def time_arena(directory: Path, frame_count: int = 3000) -> None:
    paths = write_clip(directory / "clip.mp4", frame_count, 20)
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("napari-cooc"), "discover", "clip.mp4", "--out", "out", "--workers", "2"]
    subprocess.run(command, cwd=directory, check=True)
    ratio = frame_count / FRAME_RATE / (time.perf_counter() - start)
    print(f"{ratio:.2f}× real time, IDF1 {compute_idf1(cooc.load(directory / 'out').tracks, paths):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["markers", "linking", "crossings", "arena"])
    parser.add_argument("sets", type=Path, nargs="?")
    args = parser.parse_args()
    if args.part == "markers":
        results = {path.name: measure_marker_divisions(path) for path in sorted(args.sets.iterdir()) if path.is_dir()}
        print(results, "mean", np.nanmean(list(results.values())).round(3))
    elif args.part == "linking":
        time_linking()
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            {"crossings": measure_crossings, "arena": time_arena}[args.part](Path(temporary_directory))
