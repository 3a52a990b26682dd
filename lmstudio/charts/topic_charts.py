"""Charts of a clustering: convergence, the sweep over k, topic sizes and label histograms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lmstudio.charts.cross_table import CrossTable
from lmstudio.charts.labels import estimate_axes_inches, get_label_kwargs, sanitize_label, select_largest
from lmstudio.charts.map_figure import MapFigure
from lmstudio.charts.style import create_figure, get_axes_theme, get_series_color
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.convergence import Convergence, Measure, Trace
from lmstudio.core.topics.search.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MEASURE_LABELS: dict[Measure, str] = {
    "objective": "Objective per word",
    "perplexity": "Perplexity per word",
    "log_likelihood": "Log-likelihood",
    "moved": "Documents that moved",
}
SWEEP_CAPTION = "The gain in leave-one-out likelihood per word, less a penalty for each further topic."
PHASES_CAPTION = (
    "The search improves how well each document fits when it is left out of its own topic. Plain EM then "
    "improves its objective: the log-likelihood with the smoothing's term, and the encoder's if there is one."
)
_MAX_TICKS = 12
_MIN_RELATIVE_RANGE = 0.001

STABILITY_CAPTION = "how far the search's other starts found the same topic, from 0 to 1."
_STABLE_THRESHOLD, _UNSTABLE_THRESHOLD = 0.75, 0.5
_MAX_BARS, _MAX_HISTOGRAMS = 60, 25
_CHARACTERS_PER_INCH = 15


def draw_convergence(
    axes: Axes, convergence: Convergence, measure: Measure = "objective", random_trace: Trace | None = None
) -> None:
    """Plot `measure` over the EM iterations, with `random_trace` as a baseline.

    If the run had a search phase, its leave-one-out score is plotted on separate axes at the left.
    """
    theme, best = get_axes_theme(axes), convergence.traces[convergence.best_index]
    best_style = {"color": theme.accent, "lw": 2, "zorder": 4}
    if best.search and (subplot_spec := axes.get_subplotspec()):
        grid = subplot_spec.subgridspec(1, 2, wspace=0.06)
        axes.set_subplotspec(grid[1])
        search_axes = axes.figure.add_subplot(grid[0], facecolor=theme.card, frame_on=False, axisbelow=True)
        search_axes.grid(axis="y", color=theme.line, linewidth=0.7)
        other_traces = [trace for trace in convergence.traces if trace is not best]
        _draw_trace(search_axes, best.search, "chosen start", **best_style)
        for index, trace in enumerate(other_traces):
            _draw_trace(
                search_axes,
                trace.search,
                None if index else "other starts",
                color=theme.muted,
                lw=1,
                alpha=0.6,
            )
        _format_trace_axes(search_axes, "The search", "pass", "Leave-one-out fit")
    values = convergence.get_series(best, measure)
    _draw_trace(
        axes, values, "from the chosen start" if best.search or best.search_steps else best.name, **best_style
    )
    if random_trace:
        _draw_trace(
            axes,
            convergence.get_series(random_trace, measure),
            "from a random start",
            color=theme.warning,
            lw=1.6,
            ls="--",
        )
    if random_trace and values:
        axes.axhline(values[-1], color=theme.accent, lw=0.8, ls=":")
    _format_trace_axes(
        axes, "Then plain EM" if best.search else "Plain EM", "iteration", MEASURE_LABELS[measure]
    )
    if not values:
        axes.set(xticks=[], yticks=[])


def draw_random_start(axes: Axes, convergence: Convergence, measure: Measure, random_trace: Trace) -> None:
    """Plot `measure` over the iterations of `random_trace`, with the result of `convergence` as a line."""
    theme, best = get_axes_theme(axes), convergence.traces[convergence.best_index]
    values = convergence.get_series(random_trace, measure)
    _draw_trace(axes, values, "EM from a random start", color=theme.accent, lw=2, zorder=4)
    for final_value in convergence.get_series(best, measure)[-1:]:
        axes.axhline(
            final_value, color=theme.warning, lw=1.6, ls="--", label="the result, from a searched start"
        )
    _format_trace_axes(axes, "EM from a random start", "iteration", MEASURE_LABELS[measure])


def draw_sweep(axes: Axes, sweep: Sweep, selected_k: int | None = None) -> None:
    """Plot the evidence for each number of topics, and mark the suggested number and `selected_k`."""
    theme, suggested = get_axes_theme(axes), sweep.suggested
    axes.plot(sweep.ks, sweep.evidence, color=theme.accent, marker="o", ms=4)
    axes.plot([suggested], [sweep.evidence[sweep.ks.index(suggested)]], "D", color=theme.warning, ms=7)
    axes.set_title(f"◆ suggested: {suggested}", loc="right", fontsize=9, color=theme.warning)
    if selected_k not in (None, suggested):
        axes.axvline(selected_k, color=theme.muted, lw=1, ls=":")
        axes.set_title(f"dotted: {selected_k} in use", loc="left", fontsize=9, color=theme.muted)
    axes.set(xscale="log", xlabel="number of topics", ylabel="evidence")
    ticks = [suggested]
    spacing = (max(sweep.ks) / min(sweep.ks)) ** (1 / _MAX_TICKS)
    for k in sweep.ks:
        if all(max(k / tick, tick / k) > spacing for tick in ticks):
            ticks.append(k)
    axes.set_xticks(ticks, [str(k) for k in ticks])
    axes.minorticks_off()
    axes.locator_params(axis="y", nbins=5)


def _draw_trace(axes: Axes, values: tuple[float, ...], name: str | None, **style: Any) -> None:
    marker_slice = slice(None) if len(values) <= 30 else slice(-1, None)
    axes.plot(
        range(1, len(values) + 1), values, marker="o", ms=3, markevery=marker_slice, label=name, **style
    )


def _format_trace_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    from matplotlib.ticker import MaxNLocator

    muted, (low, high) = get_axes_theme(axes).muted, axes.get_ylim()
    is_count = y_label == MEASURE_LABELS["moved"]
    if is_count:
        axes.set_ylim(-0.04 * max(high, 1), max(high, 1))
    # Enforce a minimum y range, so that rounding errors in a flat trace are not magnified.
    elif (padding := _MIN_RELATIVE_RANGE * abs(high) - (high - low)) > 0:
        axes.set_ylim(low - padding / 2, high + padding / 2)
    axes.set_title(title, loc="left", fontsize=10, weight="bold")
    axes.set_xlabel(x_label, color=muted, fontsize=9)
    axes.set_ylabel(y_label, color=muted, fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=is_count, min_n_ticks=1))
    axes.yaxis.set_major_formatter(lambda value, _: f"{round(value, 6):,.12g}".replace("-", "−"))
    axes.legend(fontsize=8.5, frameon=False)


def format_stability(stability: float) -> str:
    """Return `stability` with its rating, or an empty string for NaN, that of an edited or new topic."""
    if np.isnan(stability):
        return ""
    rating = (
        "stable"
        if stability >= _STABLE_THRESHOLD
        else "fair"
        if stability >= _UNSTABLE_THRESHOLD
        else "unstable"
    )
    return f"{stability:.2f} {rating}"


def create_overview_figure(map_figure: MapFigure, random_trace: Trace | None) -> Figure:
    """Create a one-page figure with the topic sizes above the document map and the convergence plot."""
    clustering = map_figure.clustering
    heights = 0.6 + 0.27 * min(len(clustering.topics), _MAX_BARS), 4.4

    def draw(axes: Axes) -> None:
        grid = axes.figure.add_gridspec(2, 2, height_ratios=heights)
        axes.set_subplotspec(grid[0, :])
        draw_topic_sizes(axes, clustering.fitted)
        convergence = clustering.convergence
        lower = (
            grid[1, :].subgridspec(1, 2, width_ratios=(2, 3)) if convergence else grid[1, :].subgridspec(1, 1)
        )
        map_figure.draw(axes.figure.add_subplot(lower[0]))
        if convergence:
            convergence_axes = axes.figure.add_subplot(lower[1], frame_on=False)
            convergence_axes.grid(axis="y", color=get_axes_theme(convergence_axes).line)
            draw_convergence(convergence_axes, convergence, random_trace=random_trace)

    return create_figure(draw, (11, sum(heights)))


def draw_topic_sizes(axes: Axes, clustering: Clustering) -> None:
    """Draw a bar for the size of each topic, followed by its top words."""
    indices = select_largest(clustering.sizes, _MAX_BARS)
    topics, sizes = [clustering.topics[index] for index in indices], clustering.sizes[indices]
    rows, max_size = range(len(topics)), max(int(sizes.max()), 1)
    bars = axes.barh(rows, sizes, 0.62, color=[get_series_color(topic.color_index) for topic in topics])
    axes.bar_label(bars, [f"{size:,}" for size in sizes], padding=4, fontsize=9)
    for row, topic in enumerate(topics):
        words = "  ".join(entry.word for entry in clustering.model.get_top_words(topic.id, 9))
        axes.text(
            1.25 * max_size,
            row,
            sanitize_label(words, 72),
            va="center",
            fontsize=9,
            in_layout=False,
            **get_label_kwargs(),
        )
    axes.set_yticks(
        rows,
        [f"\u200e{topic.id}  \u200e{sanitize_label(topic.name, 36)}" for topic in topics],
        **get_label_kwargs(),
    )
    axes.set(xticks=[], xlim=(0, 3.4 * max_size), ylim=(len(topics) - 0.5, -0.5))
    axes.grid(False)
    title_suffix = f" (the {len(topics)} largest)" * (len(topics) < len(clustering.topics))
    axes.set_title(
        sanitize_label(clustering.title, 80) + title_suffix, loc="left", fontsize=11, **get_label_kwargs()
    )


def draw_histograms(axes: Axes, table: CrossTable) -> None:
    """Draw a histogram of labels for each topic of `table`, stacked vertically on a common scale."""
    width, height = estimate_axes_inches(axes)
    rows = select_largest(table.counts.sum(axis=1), min(_MAX_HISTOGRAMS, int(height * 4.7)))
    columns = select_largest(table.counts[rows].sum(axis=0), min(_MAX_HISTOGRAMS, int(width * 3.5)))
    baselines = np.arange(len(rows))[::-1]
    has_bar_labels = height / len(rows) > 0.4 and width / len(columns) > 0.35
    for baseline, row in zip(baselines, rows, strict=True):
        counts = table.counts[row, columns]
        nonzero = np.flatnonzero(counts)
        heights = counts[nonzero] / max(table.counts.max(), 1) * (0.6 if has_bar_labels else 0.85)
        bars = axes.bar(nonzero, heights, 0.75, baseline, color=table.get_color(row))
        if has_bar_labels:
            axes.bar_label(bars, [f"{count:,}" for count in counts[nonzero]], fontsize=7.5, in_layout=False)
    names = [sanitize_label(table.topics[row].name, int(4 * width)) for row in rows]
    axes.set_yticks(baselines, names, va="bottom", **get_label_kwargs())
    labels = [sanitize_label(table.columns[column], int(4 * height)) for column in columns]
    needs_rotation = max(map(len, labels)) * len(labels) > 0.55 * _CHARACTERS_PER_INCH * width
    rotation_kwargs: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if needs_rotation else {}
    )
    axes.set_xticks(range(len(columns)), labels, **rotation_kwargs, **get_label_kwargs())
    axes.set(xlim=(-0.6, len(columns) - 0.4), ylim=(0, len(rows)))
    if table.counts.shape != (len(rows), len(columns)):
        axes.set_title("the largest only", loc="right", fontsize=8, color=get_axes_theme(axes).muted)
