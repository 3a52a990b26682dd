"""Rendering of draw commands with matplotlib, for image export."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from lmstudio.charts.labels import get_label_kwargs, sanitize_label
from lmstudio.charts.style import LIGHT, RENDER_LOCK
from lmstudio.charts.typeset.boxes import DrawList
from lmstudio.charts.typeset.draw_commands import (
    Heatmap,
    Polyline,
    Rectangle,
    TextRun,
    rasterize_heatmap,
    resolve_color,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties

_POINTS_PER_EM = 13.0


@lru_cache(4096)
def measure_figure_text(text: str, serif: bool, bold: bool) -> float:
    from matplotlib.textpath import text_to_path

    def measure_width(text: str) -> float:
        return float(text_to_path.get_text_width_height_descent(text, _create_font(1, serif, bold), False)[0])

    # matplotlib ignores leading and trailing spaces, so measure the text between two bars.
    with RENDER_LOCK:
        return (measure_width(f"|{_sanitize_text(text)}|") - measure_width("||")) / _POINTS_PER_EM


def render_figure(commands: DrawList, width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure((width * _POINTS_PER_EM / 72, height * _POINTS_PER_EM / 72), facecolor=LIGHT.card)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    for zorder, command in enumerate(commands):
        match command:
            case TextRun(x, y, text, size, serif, bold, color):
                # matplotlib positions text by its glyph bounds, so add the width of leading spaces.
                x += size * measure_figure_text(text[: len(text) - len(text.lstrip())], serif, bold)
                font, hex_color = _create_font(size, serif, bold), resolve_color(color, LIGHT, for_text=True)
                axes.text(
                    x,
                    y,
                    _sanitize_text(text.strip()),
                    font=font,
                    color=hex_color,
                    parse_math=False,
                    zorder=zorder,
                )
            case Polyline(points, color, line_width, dashed):
                line_style = "--" if dashed else "-"
                hex_color = resolve_color(color, LIGHT, for_text=True)
                axes.plot(
                    *zip(*points, strict=True),
                    line_style,
                    color=hex_color,
                    lw=line_width * _POINTS_PER_EM,
                    zorder=zorder,
                )
            case Rectangle():
                _draw_rectangle(axes, command, zorder)
            case Heatmap():
                _draw_heatmap(axes, command, zorder)
    axes.set(xlim=(0, width), ylim=(height, 0))
    return figure


def _sanitize_text(text: str) -> str:
    """Apply `sanitize_label` to each word of `text`, preserving whitespace and bidi isolates."""
    return re.sub("[^\\s\u2066-\u2069]+", lambda word: sanitize_label(word[0], len(word[0])), text)


def _create_font(size: float, serif: bool, bold: bool) -> FontProperties:
    from matplotlib.font_manager import FontProperties

    families = ["DejaVu Serif"] * serif + get_label_kwargs()["fontfamily"]
    return FontProperties(family=families, weight="bold" if bold else "normal", size=size * _POINTS_PER_EM)


def _draw_rectangle(axes: Axes, rectangle: Rectangle, zorder: int) -> None:
    from matplotlib.patches import FancyBboxPatch

    (x, y, width, height), hex_color = rectangle.area, resolve_color(rectangle.color, LIGHT)
    patch = FancyBboxPatch(
        (x, y), width, height, f"round,pad=0,rounding_size={rectangle.radius}", zorder=zorder
    )
    patch.set(
        color=hex_color,
        fill=not rectangle.outline_width,
        alpha=rectangle.opacity,
        lw=rectangle.outline_width * _POINTS_PER_EM,
    )
    patch.set_linestyle("--" if rectangle.dashed else "-")
    axes.add_patch(patch)


def _draw_heatmap(axes: Axes, heatmap: Heatmap, zorder: int) -> None:
    from matplotlib.patches import Polygon

    x, y, width, height = heatmap.area
    image = axes.imshow(
        rasterize_heatmap(heatmap, LIGHT), extent=(x, x + width, y + height, y), aspect="auto", zorder=zorder
    )
    image.set_clip_path(Polygon(heatmap.clip_polygon, transform=axes.transData))
