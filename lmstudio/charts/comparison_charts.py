"""Small multiples of topic shares on a common scale: line charts over time, or bar charts by group.

Each chart occupies a unit square of one shared Axes, which renders many times faster than subplots.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lmstudio.charts.labels import estimate_axes_inches, get_label_kwargs, sanitize_label, select_largest
from lmstudio.charts.style import get_axes_theme, get_series_color
from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.comparison.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TOPICS, _MAX_GROUPS, _MAX_CONNECTED_POINTS = 60, 24, 15
# The edges of a time plot within its unit square.
_RIGHT, _TOP, _BOTTOM = 0.95, 0.22, 0.85
_VALUE_LABEL_INCHES = 0.7
_TITLE_ROWS, _PADDING_ROWS = 1.5, 0.5
_CHARACTERS_PER_INCH, _DEFAULT_TITLE_SIZE, _MIN_TITLE_SIZE = 14, 8.5, 7
_MAX_VERTICAL_SCALE = 2.4
_PAGE_WIDTH, _MIN_COLUMN_WIDTH = 9, 1.9


class SmallMultiples:
    """The layout and drawing of `comparison`. Topics and values are identified by their indices in it.

    `topic_indices` defaults to the largest topics. `color` replaces the colors of all topics. A narrow
    `width`, in inches, reduces the number of columns.
    """

    def __init__(
        self,
        comparison: Comparison,
        topic_indices: list[int] | None = None,
        color: str | None = None,
        width: float = _PAGE_WIDTH,
    ) -> None:
        self.comparison, self._color = comparison, color
        self.topic_indices = (
            topic_indices or select_largest(comparison.counts.sum(axis=0), _MAX_TOPICS).tolist()
        )
        max_values = len(comparison.values) if comparison.is_temporal else _MAX_GROUPS
        self.value_indices = select_largest(comparison.sizes, max_values)
        topic_count = len(self.topic_indices)
        column_count = 1 if topic_count <= 2 else 2 if topic_count <= 6 else 3 if topic_count <= 24 else 4
        self.column_count = min(column_count, max(int(width / _MIN_COLUMN_WIDTH), 1))
        self.row_count = math.ceil(topic_count / self.column_count)
        self._left = 0.057 * self.column_count
        self.is_connected = len(self.value_indices) <= _MAX_CONNECTED_POINTS
        upper_bounds = (
            comparison.high if self.is_connected or not comparison.is_temporal else comparison.shares
        )
        self._max_share = float(upper_bounds[self.value_indices][:, self.topic_indices].max()) or 1.0
        # The position of each value in the unit square: x for periods, and y for groups.
        if (times := comparison.grouping.positions) is not None:
            self._times = times[self.value_indices]
            self._value_positions = self._to_x_positions(self._times)
        else:
            self._row_height = 1 / (len(self.value_indices) + _TITLE_ROWS + _PADDING_ROWS)
            self._value_positions = (
                np.arange(len(self.value_indices)) + _TITLE_ROWS + 0.5
            ) * self._row_height

    @property
    def min_height(self) -> float:
        """The minimum height in inches."""
        return self.row_count * (1.1 if self.comparison.is_temporal else 0.175 / self._row_height)

    @property
    def page_size(self) -> tuple[float, float]:
        return _PAGE_WIDTH, max(self.min_height * (1.5 if self.comparison.is_temporal else 1.1), 2.4)

    @property
    def legend_text(self) -> str:
        """A caption that explains the symbols in the charts."""
        comparison = self.comparison
        if not comparison.is_temporal:
            parts = ["Whiskers are 95% intervals, and each group's documents are in brackets."]
            parts += ["▲ and ▼ mark shares beyond chance."] * bool(comparison.marks.any())
        else:
            parts = [
                "Bands are 95% intervals." if self.is_connected else "Lines are smoothed through the dots."
            ]
            parts += ["A dashed line may vary by chance alone."] * (not comparison.differs.all())
        parts += ["Only the largest are drawn."] * (
            len(self.value_indices) < len(comparison.values)
            or _MAX_TOPICS == len(self.topic_indices) < len(comparison.topics)
        )
        return " ".join(parts)

    def find_cell(self, x: float, y: float) -> tuple[int, int] | None:
        """Return the (value, topic) indices nearest to the point (`x`, `y`), or None outside the charts."""
        index = math.floor(y) * self.column_count + max(math.floor(x), 0)
        if not (x < self.column_count and 0 <= index < len(self.topic_indices)):
            return None
        offset = x % 1 if self.comparison.is_temporal else y % 1
        return int(self.value_indices[np.abs(self._value_positions - offset).argmin()]), self.topic_indices[
            index
        ]

    def draw(self, axes: Axes, selected_cell: tuple[int, int] | None = None) -> None:
        """Draw the charts on `axes`, and highlight the (value, topic) indices `selected_cell`."""
        from matplotlib.patches import Rectangle

        comparison, theme, (width, height) = self.comparison, get_axes_theme(axes), estimate_axes_inches(axes)
        names = [] if comparison.is_temporal else self._format_group_names(int(width * 3))
        gutter = max(map(len, names), default=0) / _CHARACTERS_PER_INCH * 0.92
        cell_inches = (width - gutter) / self.column_count
        title_capacity = (cell_inches - 0.2) * _CHARACTERS_PER_INCH
        max_name_length = max(len(comparison.topics[topic].name) for topic in self.topic_indices)
        size = float(
            np.clip(
                _DEFAULT_TITLE_SIZE * (title_capacity - 1) / max_name_length,
                _MIN_TITLE_SIZE,
                _DEFAULT_TITLE_SIZE,
            )
        )
        for index, topic in enumerate(self.topic_indices):
            y, x = divmod(index, self.column_count)
            color, title_y = self._get_color(topic), y + 0.1
            is_selected = self.value_indices == (
                selected_cell[0] if selected_cell and selected_cell[1] == topic else -1
            )
            if is_selected.any():
                axes.add_patch(Rectangle((x, y), 0.99, 0.99, color=theme.selection, alpha=0.5, lw=0))
            if comparison.is_temporal:
                self._draw_times(axes, x, y, topic, is_selected)
            else:
                title_y = y + 0.8 * self._row_height
                self._draw_groups(
                    axes, x, y, topic, is_selected, max(1 - _VALUE_LABEL_INCHES / cell_inches, 0.2)
                )
            axes.plot(x + 0.09 / cell_inches, title_y, "o", color=color, ms=6, mew=0)
            name = sanitize_label(
                comparison.topics[topic].name, int(title_capacity * _DEFAULT_TITLE_SIZE / size)
            )
            _draw_text(
                axes, x + 0.18 / cell_inches, title_y, name, color=theme.text, size=size, weight="bold"
            )
            for name, y_positions in zip(names * (x == 0), self._value_positions, strict=False):
                _draw_text(axes, -0.03 / cell_inches, y + y_positions, name, ha="right", color=theme.text)
        # Limit the vertical scale, so that a few charts do not fill a tall figure.
        rows = self.row_count * max(height / self.min_height / _MAX_VERTICAL_SCALE, 1)
        axes.set(xlim=(-gutter / cell_inches, self.column_count), ylim=(rows, 0), xticks=[], yticks=[])

    def _get_color(self, topic: int) -> str:
        return self._color or get_series_color(self.comparison.topics[topic].color_index)

    def _draw_times(self, axes: Axes, x: int, y: int, topic: int, is_selected: BoolArray) -> None:
        comparison, theme = self.comparison, get_axes_theme(axes)
        color = self._get_color(topic)
        shares = comparison.shares[self.value_indices, topic]
        x_positions, style = x + self._value_positions, "-" if comparison.differs[topic] else "--"

        def to_y(shares: Any) -> Any:
            return y + _BOTTOM - shares / self._max_share * (_BOTTOM - _TOP)

        for tick in _compute_ticks(0, self._max_share, 3):
            axes.plot([x + self._left, x + _RIGHT], [to_y(tick)] * 2, color=theme.line, lw=0.7, zorder=1)
            _draw_text(axes, x + self._left * 0.86, to_y(tick), comparison.share_formatter(tick), ha="right")
        for position, name in self._compute_time_ticks():
            # A period's name is wider than a year, and would overlap the share axes if it were centered.
            is_at_edge = len(name) > 4 and not self._left + 0.1 < position < _RIGHT - 0.1
            alignment = ("left" if position < 0.5 else "right") if is_at_edge else "center"
            _draw_text(axes, x + position, y + _BOTTOM + 0.025, name, ha=alignment, va="top")
        if self.is_connected:
            low, high = (to_y(edge[self.value_indices, topic]) for edge in (comparison.low, comparison.high))
            axes.fill_between(x_positions, low, high, color=color, alpha=0.16, lw=0)
            axes.plot(x_positions, to_y(shares), style, color=color, lw=1.8, marker="o", ms=4)
        else:
            times, line = smooth_shares(self._times, shares, comparison.sizes[self.value_indices])
            axes.plot(x_positions, to_y(shares), "o", color=color, ms=2.8, mew=0, alpha=0.55)
            axes.plot(x + self._to_x_positions(times), to_y(line), style, color=color, lw=1.8)
        if is_selected.any():
            axes.plot(
                x_positions[is_selected],
                to_y(shares[is_selected]),
                "o",
                ms=8,
                mfc="none",
                mec=theme.text,
                mew=1.3,
            )

    def _draw_groups(
        self, axes: Axes, x: int, y: int, topic: int, is_selected: BoolArray, max_bar_length: float
    ) -> None:
        from matplotlib.collections import PolyCollection

        comparison, theme, y_positions = self.comparison, get_axes_theme(axes), y + self._value_positions
        start = x + 0.02
        ends, lows, highs = (
            start + max_bar_length * shares[self.value_indices, topic] / self._max_share
            for shares in (comparison.shares, comparison.low, comparison.high)
        )
        bar_bounds = zip(
            ends, y_positions - 0.33 * self._row_height, y_positions + 0.33 * self._row_height, strict=True
        )
        bars = [[(start, top), (end, top), (end, bottom), (start, bottom)] for end, top, bottom in bar_bounds]
        color = self._get_color(topic)
        axes.add_collection(PolyCollection(bars, facecolor=color, lw=0, alpha=0.8), autolim=False)
        axes.hlines(y_positions, lows, highs, color=theme.text, lw=0.8)
        for value, high, label_y, is_selected_value in zip(
            self.value_indices, highs, y_positions, is_selected, strict=True
        ):
            emphasis = {"color": theme.text, "weight": "bold"} if comparison.marks[value, topic] else {}
            box = (
                {"facecolor": "none", "edgecolor": theme.text, "pad": 1.5, "lw": 1}
                if is_selected_value
                else None
            )
            _draw_text(
                axes, high + 0.025, label_y, comparison.format_cell(value, topic), bbox=box, **emphasis
            )

    def _to_x_positions(self, times: FloatArray) -> FloatArray:
        span = np.ptp(self._times)
        fractions = (times - self._times[0]) / span if span else np.full(len(times), 0.5)
        x_positions: FloatArray = self._left + 0.02 + fractions * (_RIGHT - self._left - 0.04)
        return x_positions

    def _compute_time_ticks(self) -> list[tuple[float, str]]:
        """Return (position, label) pairs: round years, or period names for a span under four years."""
        is_wide = self.column_count <= 2
        if np.ptp(self._times) >= 4:
            years = _compute_ticks(self._times[0], self._times[-1], 8 if is_wide else 4, integer=True)
            return [
                (position, f"{year:.0f}")
                for position, year in zip(self._to_x_positions(years), years, strict=True)
            ]
        target_positions = np.linspace(self._left + 0.1, _RIGHT - 0.1, 4 if is_wide else 2)
        tick_indices = np.unique(np.abs(self._value_positions - target_positions[:, None]).argmin(axis=1))
        return [
            (float(self._value_positions[index]), self.comparison.values[self.value_indices[index]])
            for index in tick_indices
        ]

    def _format_group_names(self, max_length: int) -> list[str]:
        values, sizes = self.comparison.values, self.comparison.sizes
        return [
            f"\u200e{sanitize_label(values[index], max_length)}\u200e ({sizes[index]:,})"
            for index in self.value_indices
        ]


def smooth_shares(times: FloatArray, shares: FloatArray, weights: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return a time grid and the weighted Gaussian kernel regression of `shares` on it.

    The bandwidth is the larger of 1/25 of the span and 1.5 median steps. Points far from all `times` are NaN.
    """
    grid = np.linspace(times[0], times[-1], 150)
    distances = (grid[:, None] - times) / max(np.ptp(times) / 25, 1.5 * np.median(np.diff(times)))
    kernel_weights = np.exp(-(distances**2) / 2) * weights
    return grid, np.where(
        np.abs(distances).min(axis=1) < 2.5, kernel_weights @ shares / kernel_weights.sum(axis=1), np.nan
    )


def _compute_ticks(low: float, high: float, max_count: int, *, integer: bool = False) -> FloatArray:
    from matplotlib.ticker import MaxNLocator

    steps = [1, 2, 2.5, 5, 10] if integer else [1, 2, 3, 4, 5, 10]
    ticks = np.asarray(MaxNLocator(max_count, steps=steps, integer=integer).tick_values(low, high))
    return ticks[(ticks >= low) & (ticks <= high)]


def _draw_text(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    defaults: dict[str, Any] = {
        "size": 8,
        "color": get_axes_theme(axes).muted,
        "va": "center",
        "in_layout": False,
    }
    axes.text(x, y, text, **(defaults | get_label_kwargs() | style))
