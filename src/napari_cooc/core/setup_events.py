"""Notifications of one-time setup work: JIT compilation, and the download and conversion of network weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], object]] = []


def emit_setup_event(description: str) -> None:
    """Send a status message that contains `description` to every subscribed listener."""
    for listener in list(_listeners):
        listener(f"first run only: {description}")


@contextmanager
def subscribe_to_setup_events(listener: Callable[[str], object]) -> Iterator[None]:
    """Call `listener` with the message of each event inside the `with` block, on the thread that emits the event."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
