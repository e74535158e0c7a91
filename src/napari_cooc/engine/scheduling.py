"""Running one stage's tasks on local threads or on a dask cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import batched
from typing import Any, Protocol, runtime_checkable

import dask
import dask.threaded
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed, delayed
from threadpoolctl import threadpool_limits

from napari_cooc.engine.store import Stage
from napari_cooc.errors import CoocError

FRAMES_PER_GRAPH = 64  # for each worker: bounds the graph's size, and keeps reads in order, which a video needs


class Source[T](Protocol):
    """What work is mapped over."""

    @property
    def key(self) -> str:
        """Changes whenever an item does."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> T: ...


@runtime_checkable
class PixelSource(Protocol):
    """A source of frames, which limits concurrency by memory, and whose pixels may come from a dask graph."""

    def get_max_concurrency(self) -> int: ...
    def get_pixel_task(self, index: int, /) -> Delayed | None: ...
    def make_frame(self, index: int, pixels: np.ndarray, /) -> Any: ...


@dataclass(frozen=True)
class Job:
    """Everything that a worker needs for one stage. It is sent to each worker once."""

    stage: Stage
    work: Callable[..., Any]
    sources: tuple[Source[Any], ...]

    def make_tasks(self, indices: Sequence[int], run_task: Callable[..., None]) -> list[Delayed]:
        job = delayed(self, name=f"job-{self.stage.key}", traverse=False)
        return [
            delayed(run_task)(
                job,
                index,
                *(source.get_pixel_task(index) if isinstance(source, PixelSource) else None for source in self.sources),
                dask_key_name=(self.stage.key, f"{10**9 - 1 - index:09d}"),  # dask starts from the greatest key
            )
            for index in indices
        ]


def run_on_threads(job: Job, indices: Sequence[int], on_task_done: Callable[[], None], worker_count: int) -> None:
    def handle_task(key: Any, *_: Any) -> None:
        if key[0] == job.stage.key:
            on_task_done()

    limits = [source.get_max_concurrency() for source in job.sources if isinstance(source, PixelSource)]
    worker_count = min([worker_count, *limits])
    # Leaving the pool waits for running tasks, so that nothing is written after an error or a cancellation.
    with ThreadPoolExecutor(worker_count) as pool:
        for batch in batched(indices, FRAMES_PER_GRAPH * worker_count, strict=False):
            callbacks = [Callback(posttask=handle_task)._callback]
            # Given a scheduler's name, dask would import all of `distributed`.
            dask.compute(*job.make_tasks(batch, _run_task), scheduler=dask.threaded.get, pool=pool, callbacks=callbacks)


def run_on_cluster(job: Job, indices: Sequence[int], on_task_done: Callable[[], None], address: str | None) -> None:
    """Use the scheduler at `address`, or else the active client."""
    try:
        import distributed
    except ImportError:
        raise CoocError("A scheduler needs the package distributed: pip install distributed") from None

    connection = distributed.Client(address, set_as_default=False) if address else nullcontext(distributed.get_client())
    with connection as client:
        futures = client.compute(job.make_tasks(indices, _run_task_on_worker))
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                future.result()
                on_task_done()
        finally:
            client.cancel(futures)
    if not job.stage.get_path(indices[0]).exists():
        raise CoocError(f"The workers do not share {job.stage.store.path}: put --cache (cache=) on shared storage.")


def _run_task(job: Any, index: int, *pixels_by_source: np.ndarray | None) -> None:
    arguments = (
        source[index] if pixels is None else source.make_frame(index, pixels)
        for source, pixels in zip(job.sources, pixels_by_source, strict=True)
    )
    job.stage.write_record(index, job.work(*arguments))


def _run_task_on_worker(*arguments: Any) -> None:
    """Run with one BLAS thread, as a local run does, since more threads round differently."""
    threadpool_limits(1)
    _run_task(*arguments)
