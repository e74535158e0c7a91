"""The decorator that compiles loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import numba
from numba.core import event

from napari_cooc.core.setup_events import emit_setup_event

# These flags let sums be vectorized, while infinities keep their meaning.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


def jit[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, cache it on disk, and release the GIL so that threads run concurrently.

    Compiled callers inline it. Otherwise each would link a copy that may round differently, and the first copy to be
    loaded would serve all of them, so that results would depend on what the process had run before.
    """
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy", forceinline=True)(function)
    with suppress(RuntimeError):  # no cache directory is writable, so each process compiles for itself
        dispatcher.enable_caching()
    return cast(Callable[P, R], dispatcher)


class _CompilationListener(event.Listener):
    """Reports the functions of this package that numba's cache lacks."""

    def on_start(self, event: event.Event) -> None:
        module = event.data["dispatcher"].py_func.__module__
        if module.startswith("napari_cooc."):
            emit_setup_event(f"compiling {module.rpartition('.')[2].replace('_', ' ')}")

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
