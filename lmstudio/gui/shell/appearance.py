"""The color scheme and the zoom level, which are set in the View menu and persisted."""

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QActionGroup, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QApplication, QWidget

from lmstudio.charts.style import DARK, LIGHT
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.theme import apply_theme, get_zoom, set_zoom

_COLOR_SCHEME_CAPTIONS = {"system": "Colours of the &System", "light": "&Light", "dark": "&Dark"}
_ZOOM_PERCENTS = (70, 80, 90, 100, 110, 125, 150, 175, 200, 250, 300)
_MAX_WIDGET_SIZE = (1 << 24) - 1
# Size constraints in pixels, which do not scale with the application's font.
_SIZE_LIMIT_PROPERTIES = ("minimumWidth", "maximumWidth", "minimumHeight", "maximumHeight")


class ThemeController(QObject):
    """Applies the light or dark theme, following the system unless the user selects one."""

    changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell = shell
        self._color_scheme = str(shell.settings.value("appearance", "system"))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_color_scheme)
        self._apply_color_scheme()

    def add_actions(self) -> None:
        group = QActionGroup(self)
        for color_scheme in _COLOR_SCHEME_CAPTIONS:
            self._add_action(group, color_scheme)

    def set_color_scheme(self, color_scheme: str) -> None:
        self._color_scheme = color_scheme
        self._shell.settings.setValue("appearance", color_scheme)
        self._apply_color_scheme()

    def _add_action(self, group: QActionGroup, color_scheme: str) -> None:
        action = self._shell.menus.add(
            self,
            MenuId.VIEW,
            _COLOR_SCHEME_CAPTIONS[color_scheme],
            lambda: self.set_color_scheme(color_scheme),
        )
        action.setCheckable(True)
        action.setChecked(color_scheme == self._color_scheme)
        group.addAction(action)

    def _apply_color_scheme(self) -> None:
        system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = system_is_dark if self._color_scheme == "system" else self._color_scheme == "dark"
        apply_theme(DARK if is_dark else LIGHT)
        self.changed.emit()


class ZoomController(QObject):
    """Zooms by scaling the application's font."""

    changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell = shell
        saved_percent = str(shell.settings.value("zoom"))
        self.percent = next((percent for percent in _ZOOM_PERCENTS if str(percent) == saved_percent), 100)
        set_zoom(self.percent / 100)

    def add_actions(self) -> None:
        add = self._shell.menus.add
        # Plus requires Shift on most keyboards, so the unshifted key is bound too.
        add(self, "View", "Zoom &In", lambda: self._step_zoom(1)).setShortcuts(
            [QKeySequence("Ctrl++"), QKeySequence("Ctrl+=")]
        )
        add(self, "View", "Zoom &Out", lambda: self._step_zoom(-1), "Ctrl+-")
        add(self, "View", "&Actual Size", lambda: self.set_percent(100), "Ctrl+0")

    def set_percent(self, percent: int) -> None:
        self._shell.show_status(f"Zoom {percent}%")
        if percent == self.percent:
            return
        self.percent, previous_zoom = percent, get_zoom()
        self._shell.settings.setValue("zoom", percent)
        limits = [
            (child, _get_size_limits(child)) for child in QApplication.allWidgets() if not child.isWindow()
        ]
        set_zoom(percent / 100)
        for widget, previous_limits in limits:
            _rescale_size_limits(widget, previous_limits, previous_zoom)
        self.changed.emit()

    def _step_zoom(self, steps: int) -> None:
        self.set_percent(
            _ZOOM_PERCENTS[min(max(_ZOOM_PERCENTS.index(self.percent) + steps, 0), len(_ZOOM_PERCENTS) - 1)]
        )


def _get_size_limits(widget: QWidget) -> dict[str, int]:
    return {
        name: size
        for name in _SIZE_LIMIT_PROPERTIES
        if 1 < (size := widget.property(name)) < _MAX_WIDGET_SIZE
    }


def _rescale_size_limits(widget: QWidget, previous_limits: dict[str, int], previous_zoom: float) -> None:
    """Scale the size limits of `widget` that still equal `previous_limits`.

    Each is stored at 100% zoom, so that rounding errors do not accumulate.
    """
    for name, size in previous_limits.items() & _get_size_limits(widget).items():
        base_size = widget.property(f"{name} at 100%")
        if base_size is None or round(base_size * previous_zoom) != size:
            widget.setProperty(f"{name} at 100%", base_size := size / previous_zoom)
        widget.setProperty(name, round(base_size * get_zoom()))
