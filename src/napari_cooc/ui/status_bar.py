"""The status text of a widget, and its progress bar."""

import time

from magicgui.widgets import Container, PushButton
from qtpy.QtWidgets import QProgressBar

from napari_cooc.ui.controls import make_row, make_text_label

MIN_ESTIMATE_SECONDS = 1.0  # seconds into a stage before its remaining time is estimated


class StatusBar(Container):
    def __init__(self) -> None:
        # magicgui's bar processes events whenever it moves, and so would end a job in the midst of its progress.
        self.message, self.bar, self.cancel_button = make_text_label(), QProgressBar(), PushButton(text="Cancel")
        self.bar.setTextVisible(False)
        self._progress_row = make_row(self.cancel_button)
        self._progress_row.native.layout().insertWidget(0, self.bar)
        super().__init__(widgets=[self._progress_row, self.message], labels=False)
        self.margins = (0, 0, 0, 0)
        self._start = ("", 0, 0.0)
        self.set_status_text("")

    def set_status_text(self, text: str) -> None:
        self.message.value, self.message.visible, self._progress_row.visible = text, bool(text), False

    def show_progress(self, stage: str, done: int, total: int) -> None:
        if stage != self._start[0] or done < self.bar.value():
            self._start = stage, done, time.monotonic()
        steps, seconds = done - self._start[1], time.monotonic() - self._start[2]
        text = stage[0].upper() + stage[1:] + (f": {done} of {total}" if total > 1 else "…")
        if steps and seconds > MIN_ESTIMATE_SECONDS:
            remaining = (total - done) * seconds / steps
            text += (
                f", about {remaining / 60:.0f} min left" if remaining > 90 else f", about {remaining + 0.5:.0f} s left"
            )
        self.bar.setMaximum(total)
        self.bar.setValue(done)
        self.message.value, self.message.visible, self._progress_row.visible = text, True, True
