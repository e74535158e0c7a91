"""What the benchmarks share."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_longest_side

COMMAND = Path(sys.executable).with_name("napari-cooc")
# Through a small process, since a child's peak memory starts from its parent's size.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output_lines: list[str]


def measure_process(*command: object, max_bytes: int | None = None) -> Usage:
    """Return the resource usage of a whole process. It needs Linux."""
    limit = max_bytes and (lambda: resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes)))
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)], preexec_fn=limit, text=True)
    *output_lines, figures = output.splitlines()
    return Usage(*map(float, figures.split()), output_lines)


def time_command(*arguments: object) -> float:
    """The CPU time of the whole command, start-up and saving included."""
    with tempfile.TemporaryDirectory() as out:
        return measure_process(COMMAND, *arguments, "--out", out).cpu_seconds


def time_grabcut(images: Iterable[np.ndarray]) -> float:
    """The CPU time of OpenCV's GrabCut alone: one thread, 5 rounds at 320 px, from a rectangle 5% inside the frame."""
    cv2.setNumThreads(1)
    small = [resize_longest_side(image, 320) for image in images]
    start = time.process_time()
    for image in small:
        height, width = image.shape[:2]
        rectangle = tuple(round(fraction * side) for fraction in (0.05, 0.9) for side in (width, height))
        cv2.grabCut(image, np.zeros((height, width), np.uint8), rectangle, None, None, 5, cv2.GC_INIT_WITH_RECT)
    return time.process_time() - start
