"""Latency of the widgets: python benchmarks/widgets.py IMAGES VIDEO. It needs a display, such as Xvfb's."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def measure_latency(action: Callable[[], Any], is_finished: Callable[[], Any] = lambda: True) -> tuple[float, float]:
    """Return the seconds from `action` until `is_finished`, and those of the longest Qt event loop iteration."""
    from qtpy.QtWidgets import QApplication

    start, max_pause = time.perf_counter(), 0.0
    action()
    while True:
        iteration_start = time.perf_counter()
        QApplication.processEvents()
        max_pause = max(max_pause, time.perf_counter() - iteration_start)
        if is_finished():
            return time.perf_counter() - start, max_pause
        time.sleep(0.01)


def measure_widget(viewer: Any, name: str, source: Path, start_up_time: float) -> None:
    open_time = measure_latency(lambda: viewer.window.add_plugin_dock_widget("napari-cooc", name))[0]
    widget = viewer.window.add_plugin_dock_widget("napari-cooc", name)[1]

    def is_idle() -> bool:
        return not (widget.run_jobs.current_job or widget.read_jobs.current_job)

    measure_latency(lambda: widget.source.open_path(source), is_idle)
    first_run_time, max_pause = measure_latency(widget.run_stages, is_idle)
    if widget.method == "cosegment":
        step = "a new threshold shows"
        update_time = measure_latency(
            lambda: setattr(widget.threshold, "value", 0.6), lambda: "unfinished masks" in viewer.layers
        )[0]
    else:
        step, widget.form.controls["clusters.objects"].value = "clustering again", 2
        update_time = measure_latency(widget.form.run_buttons["Clustering"].native.click, is_idle)[0]
    remaining_time = measure_latency(lambda: None, is_idle)[0]
    print(f"{name}: opens in {open_time:.2f} s, {open_time / start_up_time:.0%} of napari's {start_up_time:.1f} s")
    print(f"  first run {first_run_time:.1f} s, longest pause {max_pause:.2f} s")
    print(f"  {step} in {update_time:.2f} s, {update_time / first_run_time:.1%}")
    if widget.method == "cosegment":
        print(f"  all frames follow in {remaining_time:.1f} s more")
    viewer.layers.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("video", type=Path)
    args, start = parser.parse_args(), time.perf_counter()
    import napari

    viewer = napari.Viewer()
    measure_latency(lambda: None)
    start_up_time = time.perf_counter() - start
    measure_widget(viewer, "Segment common object", args.images, start_up_time)
    measure_widget(viewer, "Discover objects", args.video, start_up_time)
    viewer.close()


if __name__ == "__main__":
    main()
