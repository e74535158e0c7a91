import subprocess
import sys

import pytest

PROGRAM = """
import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

viewer = napari.Viewer()
viewer.open_sample("napari-cooc", "table")
widget = viewer.window.add_plugin_dock_widget("napari-cooc", "Discover objects")[1]
widget.preset.value = "paper"

def stop_during_features(done):
    if done > 0 and widget.status.message.value.startswith("Features"):
        print("stopping")
        widget.status.bar.valueChanged.disconnect()
        QTimer.singleShot(0, {action})

widget.status.bar.valueChanged.connect(stop_during_features)
widget.run_button.native.click()
napari.run()
"""


@pytest.mark.parametrize("action", ["viewer.close", "QApplication.exit"])
def test_exit_during_run_prints_no_traceback(action):
    command = [sys.executable, "-c", PROGRAM.format(action=action)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (process.returncode, process.stdout) == (0, "stopping\n") and "Traceback" not in process.stderr
