"""Small widgets and layouts that the panels share."""

from typing import Any

from magicgui.widgets import Container, Label
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QScrollArea, QSizePolicy, QTableWidget, QVBoxLayout, QWidget


def make_row(*widgets: Any) -> Container:
    container = Container(widgets=widgets, layout="horizontal", labels=False)
    container.margins = (0, 0, 0, 0)
    return container


def make_column(*widgets: Any, parent: QWidget | None = None) -> QWidget:
    """Stack Qt's or magicgui's widgets vertically. None adds a stretch."""
    layout = QVBoxLayout(container := parent or QWidget())
    layout.setContentsMargins(0, 4, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addStretch() if widget is None else layout.addWidget(getattr(widget, "native", widget))
    container.child_widgets = widgets  # type: ignore[attr-defined]
    return container


def make_scrollable(content: QWidget, area: QScrollArea | None = None) -> QScrollArea:
    area = area or QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    return area


def limit_width(widget: Any) -> Any:
    """Keep long text in a control from widening the dock."""
    widget.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    widget.native.setMinimumWidth(40)
    return widget


def make_text_label(text: str = "") -> Label:
    """Return a plain-text label, so that a name is never taken for markup."""
    label = Label(value=text)
    label.native.setWordWrap(True)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def make_table(*headings: str) -> QTableWidget:
    table = QTableWidget(0, len(headings))
    table.setHorizontalHeaderLabels(headings)
    table.verticalHeader().hide()
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px 4px; }")
    return table


def make_pixmap(rgb: Any) -> QPixmap:
    height, width = rgb.shape[:2]
    return QPixmap.fromImage(QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy())
