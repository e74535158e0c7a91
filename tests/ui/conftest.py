import gc
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from subprocess import DEVNULL, PIPE

import pytest
import tifffile

from napari_cooc import samples

PACKAGES = (
    "xvfb xauth libgl1 libegl1 libgl1-mesa-dri libglx-mesa0 libglib2.0-0 libdbus-1-3 libfontconfig1 "
    "fonts-dejavu-core libxkbcommon-x11-0 libx11-xcb1 "
    "libxcb-{cursor0,icccm4,image0,keysyms1,randr0,render-util0,shape0,sync1,xfixes0,xkb1}"
)


@cache
def start_xvfb():
    """Start Xvfb, which is killed when this process exits and so closes the pipe that the shell reads."""
    script = "Xvfb -displayfd 1 -screen 0 1366x768x24 -nolisten tcp -noreset & exec >&-; read _; kill $!"
    server = subprocess.Popen(["sh", "-c", script], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
    os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
    return server


@cache
def can_start_qt():
    """Try in a subprocess, since Qt aborts without a display."""
    if sys.platform == "linux" and shutil.which("Xvfb"):
        start_xvfb()
    program = "from PySide6.QtWidgets import QApplication; QApplication([])"
    return subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def pytest_runtest_setup():
    if not can_start_qt() or os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        pytest.skip(f"viewer tests need a display. On Debian or Ubuntu: apt-get install {PACKAGES}")


@pytest.fixture
def viewer():
    """Hidden, since software rendering doubles a test's time. A test of what is drawn calls `show`."""
    import napari

    viewer = napari.Viewer(show=False)
    yield viewer
    viewer.close()
    gc.freeze()  # Qt crashes if a later collection deletes its OpenGL surface after its context


@pytest.fixture
def wait_until():
    from qtpy.QtWidgets import QApplication

    def poll_condition(condition):
        for _ in range(12_000):
            if condition():
                return
            QApplication.processEvents()
            time.sleep(0.01)
        raise TimeoutError

    return poll_condition


@pytest.fixture
def open_widget(viewer, wait_until):
    """Opens a widget from the menu. Its `click_button` and `wait_for_jobs` return the stages that reported progress."""

    def add_widget(name, preset):
        widget, stages = viewer.window.add_plugin_dock_widget("napari-cooc", name)[1], set()
        widget.preset.value, show_progress = preset, widget.status.show_progress

        def record_progress(stage, done, total):
            stages.add(stage)
            show_progress(stage, done, total)

        def wait_for_jobs():
            stages.clear()
            wait_until(lambda: not any(r.current_job for r in (widget.run_jobs, widget.read_jobs, widget.save_jobs)))
            return {stage for stage in stages if not stage.startswith(("first run only", "checking the input"))}

        def click_button(button):
            wait_until(lambda: not widget.read_jobs.current_job)
            button.native.click()
            return wait_for_jobs()

        widget.status.show_progress = record_progress
        widget.wait_for_jobs, widget.click_button = wait_for_jobs, click_button
        return widget

    return add_widget


@pytest.fixture
def run_copied_script():
    """Runs the script that a widget copies, and returns its result."""
    from qtpy.QtWidgets import QApplication

    def run_script(widget):
        widget.export_panel.copy_button.native.click()
        exec(QApplication.clipboard().text(), namespace := {})
        return namespace["result"]

    return run_script


@pytest.fixture
def click_canvas(viewer):
    """Clicks on a (y, x) position in the viewer's units."""
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    viewer.show()

    def click_position(position):
        viewer.scene.camera.center = position
        canvas = viewer.window._qt_viewer.canvas.native
        QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center())

    return click_position


@pytest.fixture
def nuclei():
    """Five 16-bit frames of 96 rows and 128 columns."""
    return tifffile.imread(samples.NUCLEI)[:5, :96, :128].copy()
