"""Work off the GUI thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal

from napari_cooc.errors import Cancelled


class Job:
    """The handle that a piece of work gets."""

    def __init__(self, emit: Callable[..., None]) -> None:
        self.cancel = threading.Event()
        self._emit = emit

    def post_call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call `function` on the GUI thread, unless a newer job has replaced this one."""
        with suppress(RuntimeError):  # Qt has deleted the runner, as it does when the application ends
            self._emit(self, function, arguments)


class JobRunner(QObject):
    """Runs one job at a time. A new one cancels the last, and starts when that has stopped."""

    _call_posted = Signal(object, object, object)

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        super().__init__()
        self.current_job: Job | None = None
        self._on_error, self._lock = on_error, threading.Lock()
        self._call_posted.connect(self._deliver_call, Qt.ConnectionType.QueuedConnection)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self._wait_for_exit)

    def start_job(self, work: Callable[[Job], Any], on_done: Callable[[Any], None]) -> None:
        self.cancel_job()
        self.current_job = Job(self._call_posted.emit)
        threading.Thread(target=self._run_job, args=(self.current_job, work, on_done)).start()

    def cancel_job(self) -> None:
        if self.current_job:
            self.current_job.cancel.set()

    def abandon_job(self) -> None:
        """Cancel the job, and deliver none of its calls, since the widgets that they would update are gone."""
        self.cancel_job()
        self.current_job = None

    def _wait_for_exit(self) -> None:
        """Let the job end before the interpreter does, so that a save in progress completes."""
        self.abandon_job()
        with self._lock:
            pass

    def _run_job(self, job: Job, work: Callable[[Job], Any], on_done: Callable[[Any], None]) -> None:
        with self._lock:
            try:
                if job.cancel.is_set():
                    raise Cancelled
                job.post_call(self._finish_job, on_done, work(job))
            except Exception as error:
                job.post_call(self._finish_job, self._on_error, error)

    def _finish_job(self, callback: Callable[[Any], None], outcome: Any) -> None:
        job, self.current_job = self.current_job, None
        if job and job.cancel.is_set():
            callback, outcome = self._on_error, Cancelled()
        callback(outcome)

    def _deliver_call(self, job: Job, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if job is self.current_job:
            function(*arguments)
