"""Layout of a board's cards and plots, shared by the GUI and image export."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from lmstudio.charts.typeset.block_layout import BlockTypesetter
from lmstudio.charts.typeset.boxes import Box, DrawList, combine_boxes, fit_font_size
from lmstudio.charts.typeset.draw_commands import (
    Area,
    DragHandler,
    Heatmap,
    HitRegion,
    MeasureText,
    Point,
    Polyline,
    Rectangle,
    transform_command,
)
from lmstudio.charts.typeset.inline_layout import InlineTypesetter, TextStyle
from lmstudio.charts.typeset.matplotlib_backend import measure_figure_text, render_figure
from lmstudio.core.blackboard.board import (
    BoardCard,
    LinePlot,
    MassBars,
    SplitLayout,
    WeightTriangle,
    WorkedBoard,
)
from lmstudio.core.notation.nodes import (
    SEEN_COLOR,
    UNSEEN_COLOR,
    ColorRole,
    Link,
    Node,
    Number,
    Prose,
    Stack,
    Styled,
    UserWords,
    replace_nodes,
)
from lmstudio.core.notation.renderers import format_number, render_text

_LABEL_STYLE = TextStyle(0.72, serif=False)
_AXIS_STYLE = _LABEL_STYLE._replace(color="muted")
_MAX_BAR_WIDTH, _LABEL_PITCH, _LEGEND_WIDTH = 4.2, 0.9, 4.0
_MIN_TICK_PITCH = 1.7
# A card with a larger ratio of width to height may set its lines in two columns.
_MIN_TWO_COLUMN_RATIO, _COLUMN_GAP, _NARROW_GAP = 3.5, 1.2, 0.15

# In ems.
_WIDTH, _HEIGHT, _GAP, _PADDING = 62.0, 36.0, 0.45, 0.65


class _PlotBuilder:
    """Accumulates the draw commands of one plot."""

    def __init__(self, typesetter: InlineTypesetter) -> None:
        self.typesetter = typesetter
        self.commands: DrawList = []

    def add_label(
        self, node: Node, style: TextStyle, x: float, y: float, anchor: float = 0.5, max_width: float = 1e9
    ) -> None:
        """Add `node` at `x`, scaled down to `max_width`. `anchor` is 0 for left, 0.5 for center or 1 for
        right.
        """
        box = self.typesetter.layout_inline(node, style)
        if box.width > max_width:
            box = self.typesetter.layout_inline(node, style._replace(size=style.size * max_width / box.width))
        box.draw(self.commands, x - anchor * box.width, y)

    def add_dot(self, center: Point, radius: float, color: ColorRole, has_outline: bool = False) -> None:
        if has_outline:
            self.add_dot(center, radius + 0.09, "paper")
        self.commands.append(
            Rectangle(Area(center[0] - radius, center[1] - radius, 2 * radius, 2 * radius), color, 1, radius)
        )

    def to_box(self, width: float, height: float) -> Box:
        """Return a box that draws the commands at their absolute coordinates, ignoring its own origin."""
        return Box(width, 0, height, lambda commands, x, y: commands.extend(self.commands))


def layout_mass_bars(typesetter: InlineTypesetter, mass: MassBars, width: float, height: float) -> Box:
    plot = _PlotBuilder(typesetter)
    pitch = min(width / len(mass.bars), _MAX_BAR_WIDTH * 1.4)
    baseline = max(height, 4) - 1.3
    values = [
        float(bar.probability.value) if isinstance(bar.probability, Number) else None for bar in mass.bars
    ]
    max_value = (
        max(max(value or 0, bar.ml_probability) for value, bar in zip(values, mass.bars, strict=True)) or 1
    )
    scale = (baseline - 1.05) / max_value
    for index, (bar, value) in enumerate(zip(mass.bars, values, strict=True)):
        center_x, bar_height = (index + 0.5) * pitch, (value or 0) * scale
        area = Area(center_x - 0.35 * pitch, baseline - bar_height, 0.7 * pitch, max(bar_height, 0.04))
        plot.commands.append(HitRegion(Area(index * pitch, 0, pitch, baseline + 1.3), bar.action, bar.word))
        if bar.ml_probability:
            ml_area = area._replace(
                y=baseline - bar.ml_probability * scale, height=bar.ml_probability * scale
            )
            plot.commands.append(Rectangle(ml_area, "muted", outline_width=0.04, dashed=True))
        plot.commands.append(Rectangle(area, SEEN_COLOR if bar.ml_probability else UNSEEN_COLOR))
        if bar.is_selected:
            plot.commands.append(Rectangle(area, "", outline_width=0.09))
        # Raise the value label if it would overlap the dashed line.
        label_offset = (
            bar.ml_probability * scale if 0.1 < bar.ml_probability * scale - bar_height < 1 else bar_height
        )
        value_label = "?" if value is None else f"{value:.3f}" if value else "0"
        plot.add_label(
            value_label,
            _LABEL_STYLE._replace(size=0.66),
            center_x,
            baseline - label_offset - 0.5,
            max_width=0.95 * pitch,
        )
        plot.add_label(
            UserWords((bar.word,)),
            TextStyle(0.78, False, bar.is_selected),
            center_x,
            baseline + 0.75,
            max_width=0.95 * pitch,
        )
    return plot.to_box(width, baseline + 1.3)


def layout_weight_triangle(
    typesetter: InlineTypesetter, triangle: WeightTriangle, width: float, height: float
) -> Box:
    legend_width = _LEGEND_WIDTH * any(label for _, label in triangle.paths)
    plot, side = _PlotBuilder(typesetter), max(min(width - legend_width - 1, (height - 2.6) / 0.866), 3)
    area = Area((width - legend_width - side) / 2, 1.3, side, 0.866 * side)

    def to_layout_point(point: Point) -> Point:
        return area.x + point[0] * area.width, area.y + point[1] * area.height

    top, right, left = corners = [to_layout_point(corner) for corner in ((0.5, 0), (1, 1), (0, 1))]
    plot.commands += [
        Heatmap(area, 0.04 + 0.7 * triangle.intensities**1.5, SEEN_COLOR, corners),
        Polyline([*corners, top], "line"),
    ]
    label_anchors = (
        (top[0], top[1] - 0.7, 0.5),
        (min(right[0] + 2, width), right[1] + 0.7, 1),
        (max(left[0] - 2, 0), left[1] + 0.7, 0),
    )
    for color, (name, anchor) in enumerate(zip(triangle.corner_labels, label_anchors, strict=True)):
        plot.add_label(name, TextStyle(0.8, False, color=color), *anchor)
    plot.add_label("◆", TextStyle(0.9, False), *to_layout_point(triangle.best_point))
    label_y = -math.inf
    # Paths are labeled from the top down, so that a label can move below the previous one.
    for index, (path, label) in enumerate(sorted(triangle.paths, key=lambda entry: entry[0][-1][1])):
        points = list(map(to_layout_point, path))
        plot.commands.append(Polyline(points, "paper", 0.09))
        for point in points[:-1]:
            plot.add_dot(point, 0.13, UNSEEN_COLOR)
        plot.add_dot(points[-1], 0.3, UNSEEN_COLOR, has_outline=True)
        if label:
            label_y = max(
                min(points[-1][1], area.y + area.height - (len(triangle.paths) - index) * _LABEL_PITCH),
                label_y + _LABEL_PITCH,
            )
            label_x = area.x + area.width + 0.3
            plot.commands.append(Polyline([points[-1], (label_x - 0.1, label_y)], "muted", 0.04))
            plot.add_label(label, _LABEL_STYLE._replace(bold=True), label_x, label_y, 0)
    plot.commands.append(HitRegion(area, DragHandler(triangle.on_drag)))
    return plot.to_box(width, area.y + area.height + 1.3)


def layout_line_plot(typesetter: InlineTypesetter, line: LinePlot, width: float, height: float) -> Box:
    plot, height = _PlotBuilder(typesetter), max(height, 5)
    finite_values = [y for _, y in line.curve if math.isfinite(y)] + (
        [line.reference_line[0]] if line.reference_line else []
    ) or [1.0]
    # Perplexity diverges at the extreme weights, so the y range is capped.
    low = min(finite_values)
    high = max(finite_values) if line.is_discrete else min(max(finite_values), 1.6 * min(finite_values))
    margin = 0.08 * (high - low) if high - low > 1e-6 else 0.5
    low, high, x_min, x_max = low - margin, high + margin, line.curve[0][0], line.curve[-1][0]
    area = Area(2.6, 0.4, width - 3.3, height - 2.7)

    def to_layout_point(x: float, y: float) -> Point:
        return area.x + area.width * (x - x_min) / (x_max - x_min), area.y + area.height * (
            high - min(y, high)
        ) / (high - low)

    for y in _compute_ticks(low, high, 5):
        plot.commands.append(
            Polyline(
                [(area.x - 0.3, to_layout_point(x_min, y)[1]), to_layout_point(x_max, y)], "chosen", 0.04
            )
        )
        plot.add_label(
            f"{y:g}".replace("-", "−"), _AXIS_STYLE, area.x - 0.5, to_layout_point(x_min, y)[1], 1, 2.1
        )
    for x in _compute_ticks(
        x_min, x_max, min(max(int(area.width / _MIN_TICK_PITCH), 2), 6), integer_only=line.is_discrete
    ):
        plot.add_label(f"{x:g}", _AXIS_STYLE, to_layout_point(x, low)[0], height - 1.6)
    plot.add_label(line.x_label, _AXIS_STYLE, width / 2, height - 0.55, max_width=width)
    if line.reference_line:
        reference_points = (
            to_layout_point(x_min, line.reference_line[0]),
            to_layout_point(x_max, line.reference_line[0]),
        )
        plot.commands.append(Polyline(reference_points, UNSEEN_COLOR, 0.07, dashed=True))
        plot.add_label(
            line.reference_line[1],
            _LABEL_STYLE._replace(color=UNSEEN_COLOR),
            reference_points[1][0],
            reference_points[1][1] + 0.6,
            1,
        )
    plot.commands.append(
        Polyline(
            [to_layout_point(*point) for point in line.curve if point[1] <= high],
            "link",
            0.07,
            line.is_discrete,
        )
    )
    visited_points = [to_layout_point(*point) for point in line.visited_points if point[1] <= high]
    if line.is_discrete:
        plot.commands.append(Polyline(visited_points, "link", 0.11))
    for point in [to_layout_point(*point) for point in line.curve] if line.is_discrete else visited_points:
        plot.add_dot(point, 0.14, "link" if line.is_discrete else UNSEEN_COLOR)
    for x, y in line.visited_points[-1:]:
        point = to_layout_point(x, y)
        if y <= high:
            plot.add_dot(point, 0.33, "link" if line.is_discrete else UNSEEN_COLOR, has_outline=True)
        else:
            label = f"↑ {format_number(y)}"
            style = TextStyle(0.9, False, True, UNSEEN_COLOR)
            plot.add_label(label, style, point[0], point[1] + 0.3, (x - x_min) / (x_max - x_min))
    if line.on_drag:
        plot.commands.append(HitRegion(area, DragHandler(line.on_drag)))
    return plot.to_box(width, height)


def _compute_ticks(low: float, high: float, max_count: int, integer_only: bool = False) -> Iterable[float]:
    """Return round tick values that divide [`low`, `high`] into at most `max_count` intervals."""
    unit = 10 ** math.floor(math.log10((high - low) / max_count))
    step = max(
        next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple * max_count >= high - low),
        integer_only,
    )
    return (
        round(step * index, 10) for index in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)
    )


if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compute_card_areas(layout: SplitLayout | str, area: Area, gap: float) -> dict[str, Area]:
    """Divide `area` among the cards of `layout`, with `gap` between neighbors."""
    if isinstance(layout, str):
        return {layout: area}
    start, length = (area.y, area.height) if layout.is_vertical else (area.x, area.width)
    unit = (length + gap) / sum(weight for _, weight in layout.children)
    areas: dict[str, Area] = {}
    for child, weight in layout.children:
        child_area = (
            area._replace(y=start, height=unit * weight - gap)
            if layout.is_vertical
            else area._replace(x=start, width=unit * weight - gap)
        )
        areas |= compute_card_areas(child, child_area, gap)
        start += unit * weight
    return areas


def create_card_layout(content: Node, measure: MeasureText) -> Callable[[float, float], Box]:
    """Return a function that lays out `content` for a given width and height in ems."""
    typesetter = BlockTypesetter(measure)
    match content:
        case MassBars():
            return partial(layout_mass_bars, typesetter, content)
        case WeightTriangle():
            return partial(layout_weight_triangle, typesetter, content)
        case LinePlot():
            return partial(layout_line_plot, typesetter, content)
        case Stack(lines) if len(lines) > 1:
            return partial(_layout_stack, typesetter, content)
        case tuple():
            return lambda width, height: _center_vertically(typesetter.layout_block(content, width), height)
    return lambda width, _: typesetter.layout_block(content, width)


def _layout_stack(typesetter: BlockTypesetter, stack: Stack, width: float, height: float) -> Box:
    """Lay out `stack`. If it overflows a wide and short card, narrow the gaps and try two columns."""
    box = typesetter.layout_block(stack, width)
    if box.height <= height or width < _MIN_TWO_COLUMN_RATIO * height:
        return box
    middle = (len(stack.lines) + 1) // 2
    halves = stack.lines[:middle], stack.lines[middle:]
    left, right = (typesetter.layout_block(Stack(lines, _NARROW_GAP), width) for lines in halves)
    if left.width + _COLUMN_GAP + right.width > width:
        return typesetter.layout_block(Stack(stack.lines, _NARROW_GAP), width)
    return combine_boxes([(0, 0, left), (left.width + _COLUMN_GAP, right.ascent - left.ascent, right)])


def _center_vertically(box: Box, height: float) -> Box:
    return box._replace(ascent=box.ascent + max(height - box.height, 0) / 2)


def create_board_figure(board: WorkedBoard) -> Figure:
    commands: DrawList = []
    for name, area in compute_card_areas(
        board.get_layout(False), Area(_GAP, _GAP, _WIDTH, _HEIGHT), _GAP
    ).items():
        is_active = name == board.active_card
        commands.append(Rectangle(area, "link" if is_active else "line", 1, 0.4, 0.1 if is_active else 0.04))
        content_area = Area(
            area.x + _PADDING, area.y + _PADDING / 2, area.width - 2 * _PADDING, area.height - _PADDING
        )
        commands += _render_card(board.cards[name], content_area)
    return render_figure(commands, _WIDTH + 2 * _GAP, _HEIGHT + 2 * _GAP)


def _render_card(card: BoardCard, area: Area) -> DrawList:
    commands: DrawList = []
    if card.heading:
        heading = Styled(Prose(render_text(card.heading)), "muted", True, 0.7)
        box = BlockTypesetter(measure_figure_text).layout_block(heading, area.width)
        commands += box.render(area.x, area.y + 0.2)
        area = area._replace(y=area.y + box.height + 0.6, height=area.height - box.height - 0.6)
    content = replace_nodes(card.content, Link, lambda link: "" if link.is_button else link.inner)
    # An image cannot scroll, so there is practically no minimum font size.
    em, box = fit_font_size(
        create_card_layout(content, measure_figure_text), area.width, area.height, 0.02, 1.2
    )
    return commands + [transform_command(command, area.x, area.y, em) for command in box.render()]
