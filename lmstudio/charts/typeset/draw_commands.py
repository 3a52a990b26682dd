"""Backend-independent draw commands. Lengths are in ems, and y increases downward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmstudio.charts.style import Theme, get_series_color
from lmstudio.core.notation.nodes import ColorRole

Point = tuple[float, float]
# Maps (text, serif, bold) to the width of the text in ems.
MeasureText = Callable[[str, bool, bool], float]
# Higher-contrast variants of the first palette colors, keyed by `Theme.dark`.
_TEXT_COLORS = {
    False: ("#0072b2", "#b04a00", "#00795a", "#a8467f"),
    True: ("#62b6ee", "#f2a65e", "#4fd0a7", "#e79cc6"),
}


class Area(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class TextRun(NamedTuple):
    """Text in one style, with its baseline at `y`."""

    x: float
    y: float
    text: str
    size: float
    serif: bool
    bold: bool
    color: ColorRole


class Polyline(NamedTuple):
    points: Sequence[Point]
    color: ColorRole
    width: float = 0.05
    dashed: bool = False


class Rectangle(NamedTuple):
    """A filled rectangle, or only its outline if `outline_width` is nonzero."""

    area: Area
    color: ColorRole
    opacity: float = 1.0
    radius: float = 0.0
    outline_width: float = 0.0
    dashed: bool = False


class Heatmap(NamedTuple):
    """A matrix of `opacities` in [0, 1] of one color, scaled to `area` and clipped to `clip_polygon`."""

    area: Area
    opacities: np.ndarray
    color: ColorRole
    clip_polygon: Sequence[Point]


class HitRegion(NamedTuple):
    """A clickable area. `target` is a number, a blank, a link action or a `DragHandler`."""

    area: Area
    target: object
    label: str = ""


@dataclass(frozen=True)
class DragHandler:
    """A drag target. `action` receives the pointer's x and y relative to the hit region, in [0, 1]."""

    action: Callable[[float, float], object]


DrawCommand = TextRun | Polyline | Rectangle | Heatmap | HitRegion


def transform_command(command: DrawCommand, left: float, top: float, scale: float) -> DrawCommand:
    """Return `command` scaled by `scale`, then translated by (`left`, `top`)."""

    def transform_points(points: Sequence[Point]) -> list[Point]:
        return [(left + scale * x, top + scale * y) for x, y in points]

    if isinstance(command, TextRun):
        return command._replace(
            x=left + scale * command.x, y=top + scale * command.y, size=scale * command.size
        )
    if isinstance(command, Polyline):
        return command._replace(points=transform_points(command.points), width=scale * command.width)
    x, y, width, height = (scale * length for length in command.area)
    area = Area(left + x, top + y, width, height)
    if isinstance(command, Rectangle):
        return command._replace(
            area=area, radius=scale * command.radius, outline_width=scale * command.outline_width
        )
    return (
        command._replace(area=area, clip_polygon=transform_points(command.clip_polygon))
        if isinstance(command, Heatmap)
        else command
    )


def resolve_color(color: ColorRole, theme: Theme, for_text: bool = False) -> str:
    """Return the hex value of `color`, a palette index or a role name, in `theme`."""
    if isinstance(color, int):
        text_colors = _TEXT_COLORS[theme.dark]
        return (
            text_colors[color]
            if color < len(text_colors) and (for_text or theme.dark)
            else get_series_color(color)
        )
    role_colors = {"muted": theme.muted, "link": theme.accent, "line": theme.border, "paper": theme.card}
    return theme.selection if color == "chosen" else role_colors.get(color, theme.text)


def rasterize_heatmap(heatmap: Heatmap, theme: Theme) -> np.ndarray:
    """Return `heatmap` as an RGBA array of bytes."""
    pixels = np.empty((*heatmap.opacities.shape, 4), np.uint8)
    pixels[..., :3] = list(bytes.fromhex(resolve_color(heatmap.color, theme)[1:]))
    pixels[..., 3] = 255 * heatmap.opacities
    return pixels
