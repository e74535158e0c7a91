"""Mapping functions over frames, with caching, progress and cancellation."""

import inspect
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from typing import Any, Self

import cv2
import dask
import dask.system
import numpy as np
from dask.tokenize import tokenize
from threadpoolctl import threadpool_limits

from napari_cooc.core.setup_events import subscribe_to_setup_events
from napari_cooc.engine.scheduling import Job, Source, run_on_cluster, run_on_threads
from napari_cooc.engine.store import Stage, Store
from napari_cooc.errors import Cancelled, CoocError

type ProgressCallback = Callable[[str, int, int], None]
"""Called with a stage's name, the number of steps done, and the total."""

CORE_COUNT: int = dask.system.CPU_COUNT
PACKAGE_VERSION = version("napari-cooc")


@dataclass
class Executor:
    """Runs work on local threads or a dask cluster, and stores the records that it returns."""

    store: Store = field(default_factory=Store)
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    """Where networks run."""
    progress: ProgressCallback | None = None
    cancel: threading.Event | None = None
    latest_stages: dict[str, Stage] = field(default_factory=dict)
    """The latest stage of each name, from the moment that its work starts."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise CoocError(f"workers is {self.workers}: give 1 or more, or leave it out to use every core.")

    def map_frames[R](
        self, name: str, work: Callable[..., R], *sources: Source[Any], subset: Iterable[int] | None = None
    ) -> Stage[R]:
        """Store `work(*(source[i] for source in sources))` for each index i, or for those in `subset`.

        Records that are already stored are not computed again. The return annotation of `work` is their type.
        """
        record_type = inspect.signature(work, eval_str=True).return_annotation
        indices = None if subset is None else tuple(sorted(map(int, subset)))
        key = _make_stage_key(name, work, [source.key for source in sources])
        stage = self.latest_stages[name] = Stage(self.store, key, record_type, len(sources[0]), indices)
        missing_indices = [index for index in stage.indices if not stage.get_path(index).exists()]
        done_counts = count(len(stage.indices) - len(missing_indices))

        def report_next_count() -> None:
            self.report_progress(name, next(done_counts), len(stage.indices))

        report_next_count()
        if not missing_indices:
            os.utime(stage.get_path(0).parent)  # marks it as recently used for `Store.trim_unused_stages`
        elif self.scheduler or dask.config.get("scheduler", None) == "dask.distributed":
            run_on_cluster(Job(stage, work, sources), missing_indices, report_next_count, self.scheduler)
        else:
            run_on_threads(Job(stage, work, sources), missing_indices, report_next_count, self.workers or CORE_COUNT)
        return stage

    def compute_once[R](self, name: str, record_type: type[R], work: Callable[[], R], *dependencies: Any) -> R:
        """Store the record that `work` returns in this process. `dependencies` is all that it depends on."""
        stage = Stage(self.store, _make_stage_key(name, *dependencies), record_type, 1)
        if not stage.get_path(0).exists():
            self.report_progress(name)
            stage.write_record(0, work())
        return stage.read_record(0, is_lazy=False)

    def report_progress(self, name: str, done: int = 0, total: int = 1) -> None:
        """Call `progress`, or raise `Cancelled` if `cancel` is set."""
        if self.cancel is not None and self.cancel.is_set():
            raise Cancelled
        if self.progress is not None:
            self.progress(name, done, total)

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Enclose a run: libraries keep to one thread, `progress` gets setup events, and the store is trimmed."""
        # Once a large block has been freed, glibc keeps freed memory, and does not fault it in anew for each frame.
        np.empty(30 * 2**20, np.uint8)
        with limit_library_threads(), subscribe_to_setup_events(self._report_setup_event):
            yield self
        self.store.trim_unused_stages()

    def _report_setup_event(self, description: str) -> None:
        if self.progress is not None:
            self.progress(description, 0, 1)


def _make_stage_key(name: str, *dependencies: Any) -> str:
    return f"{name.replace(' ', '-')}-{tokenize(PACKAGE_VERSION, dependencies)}"


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Keep OpenCV and BLAS to one thread, so that the workers set the cores in use, and results do not vary."""
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(thread_count)
