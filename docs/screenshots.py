"""Write the tutorials' screenshots from the samples: make docs"""

import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_cooc import samples

OUTPUT_DIRECTORY = Path(__file__).with_name("screenshots")


def wait_for_jobs(widget) -> None:
    for _ in range(20):
        while widget.run_jobs.current_job or widget.read_jobs.current_job:
            QApplication.processEvents()
            time.sleep(0.02)
        QApplication.processEvents()


def open_widget(name: str, source: Path, theme: str):
    viewer = napari.Viewer()
    viewer.theme = theme
    viewer.window.resize(1366, 768)
    widget = viewer.window.add_plugin_dock_widget("napari-cooc", name)[1]
    widget.source.open_path(source)
    wait_for_jobs(widget)
    return widget


def save_screenshot(widget, name: str) -> None:
    wait_for_jobs(widget)
    image = Image.fromarray(widget.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    image.save(OUTPUT_DIRECTORY / f"{name}.jpg", quality=80)


def capture_discover_widget() -> None:
    widget = open_widget("Discover objects", samples.TABLE, "dark")
    widget.run_stages()
    save_screenshot(widget, "objects")
    widget.table.selectRow(1)
    widget.tabs.setCurrentWidget(widget.plots)
    save_screenshot(widget, "object")
    widget.table.clearSelection()
    widget.tabs.setCurrentWidget(widget.form)
    widget.form.sections["Clustering"].expand(animate=False)
    widget.form.controls["clusters.objects"].value = 3
    save_screenshot(widget, "stages")
    widget.viewer.close()


def capture_cosegment_widget() -> None:
    widget = open_widget("Segment common object", samples.HORSES, "light")
    widget.run_stages()
    wait_for_jobs(widget)
    widget.table.selectRow(0)
    save_screenshot(widget, "pictures")
    widget.draw_hints(is_foreground=False)
    for column in range(30, 90, 2):
        widget.hints.layer.paint((widget.viewer.dims.current_step[0], 230, column), 2)
    widget.tabs.setCurrentWidget(widget.export_panel)
    save_screenshot(widget, "hints")
    widget.viewer.close()


def capture_coins() -> None:
    widget = open_widget("Segment common object", samples.COINS, "dark")
    widget.run_stages()
    save_screenshot(widget, "coins")
    widget.viewer.close()


def capture_tracks() -> None:
    widget = open_widget("Discover objects", samples.NUCLEI, "dark")
    widget.run_stages()
    wait_for_jobs(widget)
    widget.layers.reveal_layer("tracks")
    widget.layers.canvas.show_frame(len(widget.result.layout) - 1)
    widget.tabs.setCurrentWidget(widget.plots)
    save_screenshot(widget, "tracks")
    widget.viewer.close()


if __name__ == "__main__":
    capture_coins()
    capture_tracks()
    capture_discover_widget()
    capture_cosegment_widget()
