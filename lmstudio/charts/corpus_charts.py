"""Charts of word frequencies and vocabulary growth."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from lmstudio.charts.style import get_axes_theme

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_zipf(axes: Axes, counts: pl.Series) -> None:
    """Plot descending `counts` against rank on log axes, with the line of slope -1 from Zipf's law."""
    values, theme = counts.to_numpy(), get_axes_theme(axes)
    # Plot only the ends of each run of equal counts, since the long tail has few runs.
    corners = np.flatnonzero(np.diff(values, prepend=0).astype(bool) | np.diff(values, append=0).astype(bool))
    axes.loglog(corners + 1, values[corners], color=theme.accent, linewidth=1.8, label="this corpus")
    if len(values) > 1:
        ranks = np.unique(np.geomspace(1, len(values), 50).astype(int))
        scale = np.exp(np.mean(np.log(values[ranks - 1] * ranks)))
        axes.loglog(
            ranks, scale / ranks, color=theme.muted, linewidth=1, linestyle="--", label="Zipf's law: 1 / rank"
        )
        axes.legend(fontsize=9, loc="upper right")
    axes.set(xlabel="rank", ylabel="count")
    axes.minorticks_off()
    _set_integer_formatters(axes)


def draw_vocabulary_growth(axes: Axes, growth: pl.DataFrame) -> None:
    """Plot `growth` with Heaps' law, types = K tokens^beta, fitted by least squares on the logarithms."""
    tokens, types, theme = growth["tokens"].to_numpy(), growth["types"].to_numpy(), get_axes_theme(axes)
    axes.plot(tokens, types, color=theme.accent, linewidth=1.8, label="this corpus")
    if len(tokens) > 10:
        beta, log_k = np.polyfit(np.log(tokens[1:]), np.log(types[1:]), 1)
        label = f"Heaps' law: {np.exp(log_k):,.1f} × tokens ^ {beta:.2f}"
        axes.plot(
            tokens,
            np.exp(log_k) * tokens ** max(beta, 0),
            color=theme.muted,
            linewidth=1,
            linestyle="--",
            label=label,
        )
        axes.legend(fontsize=9, loc="lower right")
    axes.set(xlabel="tokens read", ylabel="types")
    axes.locator_params(nbins=5, integer=True)
    _set_integer_formatters(axes)


def _set_integer_formatters(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
