"""Apply the theme and the zoom, using the Fusion style, a palette and a style sheet."""

import re
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import cast

from PySide6.QtGui import QColor, QFont, QPalette
from PySide6.QtWidgets import QApplication

from lmstudio.charts.style import DARK, LIGHT, Theme

ICON_DIRECTORY = Path(str(files("lmstudio_icons")))


def get_theme() -> Theme:
    return DARK if QApplication.palette().base().color().name() == DARK.card else LIGHT


def get_zoom() -> float:
    """Return the zoom factor, such as 1.5 at 150%, by which text-related pixel sizes are multiplied."""
    return float(_get_application().property("zoom") or 1)


def set_zoom(zoom: float) -> None:
    """Scale the font of the application and of every widget to the factor `zoom`."""
    app, ratio = _get_application(), zoom / get_zoom()
    if ratio == 1:
        return
    sizes = [(child, size * ratio) for child in app.allWidgets() if (size := child.font().pointSizeF()) > 0]
    has_style_sheet = bool(app.styleSheet())
    app.setStyleSheet("")
    app.setProperty("zoom", zoom)
    app.setFont(create_scaled_font(ratio))
    # With a style sheet, Qt does not propagate fonts, and it caches each widget's initial font.
    for widget, size in sizes:
        font = widget.font()
        font.setPointSizeF(size)
        widget.setFont(font)
        widget.setProperty("_q_styleSheetWidgetFont", None)
    if has_style_sheet:
        app.setStyleSheet(_build_style_sheet(get_theme()))


def blend_with_background(color: str, opacity: float) -> QColor:
    """Blend `color` with the card background: `opacity` 0 gives the background, and 1 gives `color`."""
    foreground, background = QColor(color), QColor(get_theme().card)
    channels = (
        (foreground.red(), background.red()),
        (foreground.green(), background.green()),
        (foreground.blue(), background.blue()),
    )
    red, green, blue = (
        round(opacity * foreground_channel + (1 - opacity) * background_channel)
        for foreground_channel, background_channel in channels
    )
    return QColor(red, green, blue)


def create_scaled_font(scale: float, bold: bool = False) -> QFont:
    """Return the application's font times `scale`, which respects the user's font size."""
    font = QApplication.font()
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return font


def apply_theme(theme: Theme) -> None:
    app = _get_application()
    if app.styleSheet() and get_theme() is theme:
        return
    if not app.styleSheet():
        app.setStyle("Fusion")
    # Replacing a style sheet is several times slower than clearing it and setting a new one.
    app.setStyleSheet("")
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.card), QColor(theme.window))
    for color, roles in (
        (theme.card, [role.Base, role.ToolTipBase]),
        (theme.window, [role.AlternateBase]),
        (theme.text, [role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText]),
        (theme.muted, [role.PlaceholderText]),
        (theme.selection, [role.Highlight]),
        (theme.accent, [role.Link, role.LinkVisited, role.Accent]),
        (theme.line, [role.Mid]),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(theme.disabled))
    app.setPalette(palette)
    app.setStyleSheet(_build_style_sheet(theme))


def _build_style_sheet(theme: Theme) -> str:
    sheet = files("lmstudio_resources").joinpath("window.qss").read_text("utf-8")
    # Sizes in the unit `zx` (check marks, arrows, handles) scale with the zoom. Sizes in `px` do not.
    sheet = re.sub(r"(\d+)zx", lambda size: f"{int(int(size[1]) * get_zoom())}px", sheet)
    return Template(sheet).substitute(asdict(theme), icons=ICON_DIRECTORY.as_posix())


def _get_application() -> QApplication:
    return cast(QApplication, QApplication.instance())
