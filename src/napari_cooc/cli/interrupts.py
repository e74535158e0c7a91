"""Ctrl-C without a traceback, wherever it lands."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def normalize_interrupts() -> Iterator[None]:
    """Make Ctrl-C leave the block as `KeyboardInterrupt`.

    An extension module that is being imported turns it into another exception, and a finalizer or a callback from C
    prints and discards it.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return
    was_interrupted = False

    def handle_signal(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    def handle_discarded_exception(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()  # after this hook, which would discard it again
        elif not was_interrupted:
            previous_hook(unraisable)

    previous_handler = signal.signal(signal.SIGINT, handle_signal)
    previous_hook, sys.unraisablehook = sys.unraisablehook, handle_discarded_exception
    try:
        yield
    except Exception:
        if was_interrupted:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if not was_interrupted:  # otherwise half-built objects may still fail in their finalizers
            sys.unraisablehook = previous_hook
