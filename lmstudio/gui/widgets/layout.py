"""Layout containers with the application's spacing: cards, rows, splitters and view switchers."""

from PySide6.QtCore import QEvent, QRect, QSize, Qt
from PySide6.QtGui import QFontInfo, QResizeEvent
from PySide6.QtWidgets import (
    QApplication,
    QButtonGroup,
    QFrame,
    QHBoxLayout,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.user_text import escape_mnemonics, format_tooltip

SPACING = 9
# A 1280x800 window is below this height at 150% zoom, and above it at 125%.
_COMPACT_HEIGHT_EMS = 39


class Card(QFrame):
    """A rounded frame with a `heading`. More widgets can be added to its layout, `body`."""

    def __init__(self, heading: str = "", *contents: QWidget | QLayout) -> None:
        super().__init__()
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(12, 10, 12, 10)
        self.body.setSpacing(6)
        self.heading = ElidedLabel("", "heading")
        self.heading.setFixedHeight(self.heading.fontMetrics().height() + 2)
        self._heading_row = QHBoxLayout()
        self._heading_row.addWidget(self.heading, 1)
        self.body.addLayout(self._heading_row)
        self.set_heading(heading)
        for part in contents:
            if isinstance(part, QLayout):
                self.body.addLayout(part)
            else:
                self.body.addWidget(part)

    def add_heading_widgets(self, *widgets: QWidget) -> None:
        """Add `widgets` at the right end of the heading's row."""
        for widget in widgets:
            self._heading_row.addWidget(widget)

    def set_heading(self, text: str) -> None:
        self.heading.setText(text)
        self.heading.setVisible(bool(text))


def row(*parts: QWidget | str | None) -> QHBoxLayout:
    """Lay out `parts` horizontally.

    None adds a stretch. A string adds a label, and becomes the next widget's accessible name.
    """
    layout = QHBoxLayout()
    layout.setSpacing(SPACING)
    for part, next_part in zip(parts, [*parts[1:], None], strict=True):
        if part is None:
            layout.addStretch()
        elif isinstance(part, str):
            layout.addWidget(Label(part))
            if isinstance(next_part, QWidget) and not next_part.accessibleName():
                next_part.setAccessibleName(part)
        else:
            layout.addWidget(part)
    return layout


def create_splitter(*parts: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Create a splitter from `parts`, each a widget and its relative size."""
    splitter = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    splitter.setHandleWidth(SPACING)
    splitter.setChildrenCollapsible(False)
    for widget, _ in parts:
        splitter.addWidget(widget)
    splitter.setSizes([1000 * weight for _, weight in parts])
    return splitter


def needs_compact_layout(panel: QWidget) -> bool:
    """Return whether `panel` has so little height that its secondary cards should be collapsed."""
    frame = panel.parentWidget() or panel
    return frame.height() < _COMPACT_HEIGHT_EMS * QFontInfo(QApplication.font()).pixelSize()


def create_group(*parts: QWidget | str) -> QWidget:
    """Wrap `parts` in one widget, which a `WrappingRow` does not split."""
    container, layout = QWidget(), row(*parts)
    layout.setContentsMargins(0, 0, 0, 0)
    container.setLayout(layout)
    return container


class WrappingRow(QWidget):
    """A toolbar that wraps its `groups` onto further lines as needed.

    The last group is right-aligned. The one before it fills its line if its size policy is expanding.
    """

    def __init__(self, *groups: QWidget) -> None:
        super().__init__()
        self._groups = groups
        for group in groups:
            group.setParent(self)
        policy = QSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def heightForWidth(self, width: int) -> int:
        return max(geometry.bottom() + 1 for geometry in self._compute_geometries(width).values())

    def minimumSizeHint(self) -> QSize:
        return QSize(max(group.minimumSizeHint().width() for group in self._get_visible_groups()), 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._apply_geometries()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
            self._apply_geometries()
        return super().event(event)

    def _get_visible_groups(self) -> list[QWidget]:
        return [group for group in self._groups if group.isVisibleTo(self)]

    def _apply_geometries(self) -> None:
        for group, geometry in self._compute_geometries(self.width()).items():
            group.setGeometry(geometry)

    def _compute_geometries(self, width: int) -> dict[QWidget, QRect]:
        *groups, last = self._get_visible_groups()
        widths = {group: min(group.sizeHint().width(), width) for group in (*groups, last)}
        height = max(group.sizeHint().height() for group in widths)
        last_on_first_line = widths[groups[0]] + SPACING + widths[last] <= width
        # Keep the middle groups together on the second line if they fit there but not on the first.
        middle_width = sum(widths[group] + 2 * SPACING for group in groups[1:])
        middle_on_second_line = (
            last_on_first_line
            and widths[groups[0]] + middle_width + SPACING + widths[last]
            > width
            >= middle_width - 2 * SPACING
        )
        geometries, left, top = {}, 0, 0
        for group in groups if last_on_first_line else (*groups, last):
            available_width = (
                0
                if middle_on_second_line and top == 0
                else width - (widths[last] + SPACING) * (last_on_first_line and top == 0)
            )
            if left and left + widths[group] > available_width:
                left, top = 0, top + height + SPACING * 2 // 3
            geometries[group] = QRect(left, top, widths[group], height)
            left += widths[group] + 2 * SPACING
        geometries[last] = QRect(width - widths[last], 0 if last_on_first_line else top, widths[last], height)
        if groups[-1].sizePolicy().horizontalPolicy() == QSizePolicy.Policy.Expanding:
            shares_line = geometries[groups[-1]].top() == geometries[last].top()
            geometries[groups[-1]].setRight(width - 1 - (widths[last] + SPACING) * shares_line)
        return geometries


class ViewSwitcher(QStackedWidget):
    """A stack of views with a toggle button for each. `buttons` belongs in a toolbar."""

    def __init__(self) -> None:
        super().__init__()
        self.buttons = QWidget()
        self._button_layout = QHBoxLayout(self.buttons)
        self._button_layout.setContentsMargins(0, 0, 0, 0)
        self._button_layout.setSpacing(SPACING)
        self._button_group = QButtonGroup(self)
        self._button_group.idClicked.connect(self.setCurrentIndex)
        self.currentChanged.connect(self._check_button)

    def add_view(self, title: str, view: QWidget, tip: str = "") -> QPushButton:
        """Add `view` and return its button, which the caller may rename, disable or hide."""
        button = QPushButton(escape_mnemonics(title))
        button.setCheckable(True)
        button.setToolTip(format_tooltip(tip))
        self._button_group.addButton(button, self.count())
        self._button_layout.addWidget(button)
        self.addWidget(view)
        return button

    def _check_button(self, index: int) -> None:
        if button := self._button_group.button(index):
            button.setChecked(True)
