"""Color themes of the charts and the GUI, and creation of themed figures. matplotlib is imported lazily."""

import colorsys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type DrawFunction = Callable[[Axes], object]

# matplotlib's mathtext parser is shared by all figures, so rendering must be serialized.
RENDER_LOCK = threading.RLock()

# The colorblind-safe palettes of Okabe and Ito, then of Tol.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#999933", "#aa4499", "#44aa99", "#cc6677", "#6f5bd0", "#ddcc77"),
)
FIGURE_INCHES = (7, 4.2)
_GOLDEN_ANGLE_TURNS = 0.381966


@dataclass(frozen=True)
class Theme:
    dark: bool
    window: str
    sidebar: str
    card: str
    line: str
    border: str
    text: str
    muted: str
    disabled: str
    accent: str
    selection: str
    bar: str
    warning: str


LIGHT = Theme(
    dark=False,
    window="#f4f5f7",
    sidebar="#ebedf0",
    card="#ffffff",
    line="#dde0e5",
    border="#c3c8d0",
    text="#1f2633",
    muted="#5f6978",
    disabled="#9aa2ae",
    accent="#2463c9",
    selection="#d6e3fb",
    bar="#7fa6e4",
    warning="#b04a00",
)
DARK = Theme(
    dark=True,
    window="#1c1f24",
    sidebar="#16181c",
    card="#25292f",
    line="#363b44",
    border="#4d5460",
    text="#e6e9ee",
    muted="#9fa8b6",
    disabled="#717a88",
    accent="#74a7f7",
    selection="#2c4368",
    bar="#5585cf",
    warning="#f2a65e",
)


def get_series_color(index: int) -> str:
    """Return the color of series or topic `index`. Beyond the palette, hues advance by the golden angle."""
    if index < len(PALETTE):
        return PALETTE[index]
    channels = colorsys.hls_to_rgb(index * _GOLDEN_ANGLE_TURNS % 1, (0.42, 0.55, 0.66)[index % 3], 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def get_axes_theme(axes: Axes) -> Theme:
    """Return the theme that matches the background color of `axes`."""
    from matplotlib.colors import to_hex

    return DARK if to_hex(axes.get_facecolor()) == DARK.card else LIGHT


def create_figure(
    draw: DrawFunction, size: tuple[float, float] = FIGURE_INCHES, theme: Theme = LIGHT
) -> Figure:
    """Create a figure of `size` inches and call `draw` on its axes, without changing rcParams."""
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    figure = Figure(size, facecolor=theme.card, layout="constrained")
    axes = figure.add_subplot(facecolor=theme.card, axisbelow=True)
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color=theme.line, linewidth=0.7)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=theme.muted, fontsize=9)
    draw(axes)
    for subplot in figure.axes:
        subplot.tick_params(which="both", length=0, labelcolor=theme.muted, labelsize=9)
        if legend := subplot.get_legend():
            legend.get_frame().set(facecolor=theme.card, edgecolor=theme.line)
    for text in figure.findobj(Text):
        if text.get_color() == "black":
            text.set_color(theme.text)
    return figure
