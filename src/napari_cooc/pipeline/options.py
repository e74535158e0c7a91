"""The keyword arguments that every top-level function takes, and what they open."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from napari_cooc.config.loading import Overrides
from napari_cooc.engine.executor import Executor, ProgressCallback
from napari_cooc.engine.store import Store
from napari_cooc.errors import CoocError
from napari_cooc.io.normalization import fit_normalization
from napari_cooc.io.opening import read
from napari_cooc.io.stack import Stack
from napari_cooc.networks.device import check_device
from napari_cooc.project.model_state import ChannelSelection


class RunOptions(TypedDict, total=False):
    """How to read the input and where to compute. docs/python.md describes each."""

    axes: str | None
    channels: Sequence[int] | None
    workers: int | None
    scheduler: str | None
    device: str
    cache: str | Path | Store | None
    progress: ProgressCallback | None
    cancel: threading.Event | None


class Options(RunOptions, total=False):
    preset: str | None
    settings: Overrides


@contextmanager
def open_executor(options: RunOptions, options_type: type = Options) -> Iterator[Executor]:
    known_names = options_type.__annotations__
    if unknown_names := set(options) - set(known_names):
        raise TypeError(f"Unexpected keyword {unknown_names.pop()!r}: choose from {', '.join(known_names)}.")
    cache, device = options.get("cache"), options.get("device", "auto")
    check_device(device)
    executor = Executor(
        cache if isinstance(cache, Store) else Store(cache),
        options.get("workers"),
        options.get("scheduler"),
        device,
        options.get("progress"),
        options.get("cancel"),
    )
    with executor.activate():
        yield executor


def open_stack(
    executor: Executor, source: Any, options: RunOptions, fitted_channels: ChannelSelection | None = None
) -> Stack:
    """Open `source` for a run. Unless the caller has chosen channels, it gets the `fitted_channels` of a model."""
    stack = read(source, axes=options.get("axes"), channels=options.get("channels"))
    if fitted_channels and stack.requested_channels is None:
        stack = _select_fitted_channels(stack, fitted_channels)
    if not options.get("cache"):
        return stack  # its store is new, so no earlier record can match
    return stack.with_content_key(partial(executor.report_progress, "checking the input"))


def _select_fitted_channels(stack: Stack, fitted: ChannelSelection) -> Stack:
    channel_count = stack.series.channel_count
    if channel_count == fitted.channel_count:
        normalization = fit_normalization(stack.series, fitted.channels)
        return replace(stack, normalization=normalization, requested_channels=fitted.channels)
    if channel_count == len(fitted.channels) == 1:
        return stack
    raise CoocError(
        f"The model was fitted on channels {list(fitted.channels)} of {fitted.channel_count}, and {stack.series.label} "
        f"has {channel_count}: choose the matching ones with --channels (channels= in Python)."
    )
