"""One run in a fresh process, for interfaces.py: python benchmarks/one_run.py python|widget METHOD PRESET INPUT

It prints each stage's seconds as JSON. The clock runs from the call or the click to the result or its layers.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from widgets import measure_latency

import napari_cooc as cooc

WIDGETS = {"discover": "Discover objects", "cosegment": "Segment common object"}


class Stopwatch:
    def __init__(self) -> None:
        self.times, self._stage, self._stage_start = Counter[str](), "start", time.perf_counter()

    def __call__(self, stage: str, *_: int) -> None:
        now = time.perf_counter()
        self.times[self._stage] += now - self._stage_start
        self._stage, self._stage_start = stage, now


def run_from_python(method: str, preset: str, source: Path) -> Stopwatch:
    stopwatch = Stopwatch()
    getattr(cooc, method)(source, preset=preset, progress=stopwatch)
    stopwatch("end")
    return stopwatch


def run_from_widget(method: str, preset: str, source: Path) -> Stopwatch:
    import napari

    viewer = napari.Viewer()
    widget = viewer.window.add_plugin_dock_widget("napari-cooc", WIDGETS[method])[1]

    def is_idle() -> bool:
        return not any(runner.current_job for runner in (widget.run_jobs, widget.read_jobs, widget.warm_up_jobs))

    widget.preset.value = preset
    measure_latency(lambda: widget.source.open_path(source), is_idle)
    stopwatch, show_progress = Stopwatch(), widget.status.show_progress
    widget.status.show_progress = lambda *progress: (stopwatch(*progress), show_progress(*progress))
    measure_latency(widget.run_button.native.click, is_idle)
    stopwatch("end")
    assert widget.result, widget.status.message.value
    viewer.close()
    return stopwatch


if __name__ == "__main__":
    interface, method, preset, source = sys.argv[1:]
    run_method = {"python": run_from_python, "widget": run_from_widget}[interface]
    print(json.dumps(run_method(method, preset, Path(source)).times))
