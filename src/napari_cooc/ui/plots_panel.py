"""The tab of plots."""

from collections.abc import Callable, Mapping
from typing import Any

from qtpy.QtWidgets import QScrollArea

from napari_cooc.ui.controls import make_column, make_scrollable

PLOT_HEIGHT = 240


class PlotsPanel(QScrollArea):
    """Draws its plots when it is shown, since importing matplotlib and drawing would slow down every run."""

    def __init__(self) -> None:
        super().__init__()
        self.canvases: dict[str, Any] = {}
        self._pending_plots: Mapping[str, Callable[[Any], None]] | None = None

    def set_plots(self, plots: Mapping[str, Callable[[Any], None]]) -> None:
        self._pending_plots = plots
        if self.isVisible():
            self._draw_pending_plots()

    def showEvent(self, event: Any) -> None:
        self._draw_pending_plots()
        super().showEvent(event)

    def _draw_pending_plots(self) -> None:
        if self._pending_plots is None:
            return
        from matplotlib import rc_context
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        plots, self._pending_plots, self.canvases = self._pending_plots, None, {}
        with rc_context({"font.size": 7}):
            for title, draw_plot in plots.items():
                figure = Figure(layout="constrained")
                draw_plot(figure.add_subplot(title=title))
                self.canvases[title] = FigureCanvasQTAgg(figure)
                self.canvases[title].setFixedHeight(PLOT_HEIGHT)
        make_scrollable(make_column(*self.canvases.values(), None), self)
