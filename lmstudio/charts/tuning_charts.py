"""Charts of the tuning and the fitted parameters of an n-gram model."""

from typing import TYPE_CHECKING, Any

import polars as pl

from lmstudio.charts.style import get_axes_theme, get_series_color
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.ngram.rules import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^DvP*X<>"


def draw_perplexity_curve(axes: Axes, curve: TuningCurve) -> None:
    """Plot held-out perplexity against a parameter or an iteration, and mark the minimum."""
    from matplotlib.ticker import MaxNLocator

    theme, min_perplexity = get_axes_theme(axes), min(curve.perplexities)
    axes.plot(
        curve.x_values,
        curve.perplexities,
        color=theme.accent,
        marker="o" * (len(curve.x_values) < 45),
        ms=3.5,
    )
    axes.plot([curve.best_x], [min_perplexity], "o", color=theme.warning, ms=6.5)
    title_suffix = f" at {curve.best_x:g}" if curve.kind == "grid" else ""
    axes.set_title(
        f"lowest: {min_perplexity:,.2f}{title_suffix}", loc="right", fontsize=9, color=theme.warning
    )
    axes.set_xlabel(curve.label, parse_math=False)
    axes.set_ylabel("held-out perplexity")
    axes.ticklabel_format(useOffset=False)
    if all(float(x).is_integer() for x in curve.x_values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    # One component alone can be far worse than any mixture, so the y range is capped.
    y_max = 3 * sorted(curve.perplexities)[len(curve.x_values) // 2] - 2 * min_perplexity
    if curve.kind == "grid" and len(curve.x_values) > 10 and min_perplexity < y_max < max(curve.perplexities):
        axes.set_ylim(min_perplexity - 0.05 * (y_max - min_perplexity), y_max)


def draw_lambdas(axes: Axes, rules: tuple[Rule, ...]) -> None:
    """Plot the lambda of each order in `rules` against the context count."""
    max_count = 2 * max((rule.bucket_edges[-1] for rule in rules if rule.bucket_edges), default=50)
    for n, rule in enumerate(rules):
        edges, values = [1, *rule.bucket_edges, max_count], [*rule.lambdas, rule.lambdas[-1]]
        axes.step(
            edges,
            values,
            where="post",
            marker=_MARKERS[n],
            ms=3.5,
            markevery=slice(-1),
            color=get_series_color(n),
            label=format_order(n + 1),
        )
    uses_average = rules[-1].bucket_key == "average"
    axes.set(xscale="log", ylim=(0, 1.04), ylabel="λ")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_xlabel("context's average count, C(h) / |S(h)|" if uses_average else "context's count, C(h)")
    axes.legend(fontsize=8, loc="lower right")


def draw_discounts(axes: Axes, discounts: pl.DataFrame) -> None:
    """Plot the discounted count against the raw count for each order."""
    axes.plot([0, 9], [0, 9], "--", color=get_axes_theme(axes).muted, linewidth=1, label="not discounted")
    # If <unk> is the only unseen word, it receives all reserved unigram mass, so omit that outlier.
    visible_rows = discounts.filter((pl.col("count") > 0) | (pl.col("discounted") < 1))
    for (order,), rows in visible_rows.group_by("order", maintain_order=True):
        style: dict[str, Any] = {
            "marker": _MARKERS[order - 1],
            "ms": 4,
            "color": get_series_color(order - 1),
            "label": format_order(order),
        }
        axes.plot(rows["count"], rows["discounted"], linewidth=1.2, **style)
    axes.set(xticks=range(10), ylim=(-0.4, 9.9), xlabel="count r", ylabel="discounted count")
    axes.legend(fontsize=8, ncols=2)
