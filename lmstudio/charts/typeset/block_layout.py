"""Width-dependent layout: line wrapping, frames, tables and meters."""

import re
from collections.abc import Iterator
from itertools import accumulate

from lmstudio.charts.typeset.boxes import (
    Box,
    DrawList,
    add_background,
    combine_boxes,
    create_spacer,
    pad_box,
    stack_horizontally,
    stack_vertically,
)
from lmstudio.charts.typeset.draw_commands import (
    Area,
    DrawCommand,
    HitRegion,
    MeasureText,
    Polyline,
    Rectangle,
)
from lmstudio.charts.typeset.inline_layout import InlineTypesetter, TextStyle
from lmstudio.core.notation import nodes
from lmstudio.core.notation.nodes import Node

# The penalty for a line break before each operator. Lower penalties are preferred, and a break between words
# of prose has the highest.
_BREAK_PENALTIES: dict[Node, int] = {
    nodes.FORMULA_SEPARATOR: 0,
    " = ": 1,
    " ≈ ": 1,
    " ≠ ": 1,
    " + ": 2,
    " − ": 2,
    " × ": 3,
    " · ": 3,
    " ÷ ": 3,
    " ": 3,
    "  ": 2,
}
_WORD_BREAK_PENALTY, _NO_BREAK = 3, 4
# A word with its trailing spaces. A right-to-left isolate counts as one word.
_WORD = re.compile("(?:\u2067(?:\u2066[^\u2069]*\u2069|[^\u2069])*\u2069|\\S)+\\s*|\\s+")
_HANGING_INDENT, _CELL_GAP, _MIN_METER_WIDTH, _MAX_METER_WIDTH, ROW_PITCH = 1.2, 0.8, 2.0, 9.0, 1.72
_MAX_UNBROKEN_BRACKET_WIDTH = 12.0
_FLEXIBLE_SPACER = create_spacer(1.0)
# An unbreakable box, and the widths of the runs that start at it, in descending order.
Segment = tuple[Box, tuple[float, ...]]


class BlockTypesetter(InlineTypesetter):
    """Lays out nodes for a given width. Measurements are cached, so layout at another width is fast."""

    def __init__(self, measure: MeasureText) -> None:
        super().__init__(measure)
        self._segment_cache: dict[int, tuple[Node, list[Segment]]] = {}
        self._cell_cache: dict[int, tuple[Node, list[list[Box]]]] = {}

    def layout_block(self, node: Node, width: float) -> Box:
        """Lay out `node`. The box exceeds `width` only if it has unbreakable content."""
        match node:
            case nodes.Stack(lines, gap, "", indent):
                return stack_horizontally(
                    [
                        create_spacer(indent),
                        stack_vertically([self.layout_block(line, width - indent) for line in lines], gap),
                    ]
                )
            case nodes.Stack(lines, gap, border):
                inner = stack_vertically([self.layout_block(line, width - 1.3) for line in lines], gap)
                framed = pad_box(inner._replace(width=max(inner.width, width - 1.3)), 0.65, 0.22)
                outline = 0.05 if border == "line" else 0.08
                return add_background(
                    framed,
                    lambda area: [
                        Rectangle(area, "muted", 0.05, 0.35),
                        Rectangle(area, border, 1, 0.35, outline),
                    ],
                )
            case nodes.Grid():
                return self._layout_grid(node, width)
            case nodes.Phantom(inner):
                return self.layout_block(inner, width)._replace(draw=lambda commands, x, y: None)
            case "":
                return create_spacer(0)
            case nodes.Meter():
                return _layout_meter(node, width, 0.3)
        return self._wrap_lines(node, width)

    def _wrap_lines(self, node: Node, width: float) -> Box:
        if id(node) not in self._segment_cache:
            self._segment_cache[id(node)] = node, self._split_segments(node)
        rows: list[list[Box]] = [[]]
        line_width, indent = 0.0, _HANGING_INDENT if isinstance(node, tuple) else 0.0
        for box, run_widths in self._segment_cache[id(node)][1]:
            # Break before a run that fits on an empty line but not on the current one.
            required_width = next(
                (
                    run_width
                    for run_width in run_widths
                    if run_width + indent <= width or box is _FLEXIBLE_SPACER
                ),
                box.width,
            )
            if line_width > indent and line_width + required_width > width:
                rows.append([create_spacer(line_width := indent)])
            rows[-1].append(box)
            line_width += box.width
        return stack_vertically([_justify_row(row, width) for row in rows], 0.2)

    def _split_segments(self, node: Node) -> list[Segment]:
        groups: list[tuple[int, list[Box]]] = []
        for penalty, box in self._iter_atoms(node, TextStyle()):
            if penalty < _NO_BREAK or not groups:
                groups.append((penalty, []))
            groups[-1][1].append(box)
        segments, run_widths = [], [0.0] * _NO_BREAK
        for penalty, boxes in reversed(groups):
            box = stack_horizontally(boxes)
            run_widths = [run_width + box.width for run_width in run_widths]
            segments.append((box, tuple(run_widths[penalty:])))
            run_widths[penalty:] = [0.0] * (_NO_BREAK - penalty)
        return segments[::-1]

    def _iter_atoms(self, node: Node, style: TextStyle) -> Iterator[tuple[int, Box]]:
        """Yield each unbreakable box of `node` with the penalty for a break before it."""
        match node:
            case tuple():
                for part in node:
                    yield from self._iter_atoms(part, style)
            case nodes.Styled(inner, underline=False):
                yield from self._iter_atoms(inner, style.apply_style(node))
            case nodes.Prose(text):
                for word in _WORD.findall(text):
                    yield _WORD_BREAK_PENALTY, self.layout_inline(nodes.Prose(word), style)
            case nodes.Bracket(inner) if self.layout_inline(node, style).width > _MAX_UNBROKEN_BRACKET_WIDTH:
                yield from self._iter_atoms(("(", inner, ")"), style)
            case nodes.Spacer():
                yield 0, _FLEXIBLE_SPACER
                yield _WORD_BREAK_PENALTY, create_spacer(0)
            case _:
                yield (
                    _BREAK_PENALTIES.get(node, _NO_BREAK) if isinstance(node, str) else _NO_BREAK,
                    self.layout_inline(node, style),
                )

    def _layout_grid(self, grid: nodes.Grid, width: float) -> Box:
        if id(grid) not in self._cell_cache:
            self._cell_cache[id(grid)] = (
                grid,
                [[self.layout_inline(cell, TextStyle(serif=False)) for cell in row] for row in grid.rows],
            )
        cells = self._cell_cache[id(grid)][1]
        widths = [max(row[column].width for row in cells) + _CELL_GAP for column in range(len(grid.align))]
        titles = [
            (first, last, self.layout_inline(title, TextStyle(serif=False)))
            for first, last, title in grid.titles
        ]
        for first, last, title in titles:
            widths[first] += max(title.width + 2 * _CELL_GAP - sum(widths[first : last + 1]), 0)
        meter_columns = {
            column for row in grid.rows for column, cell in enumerate(row) if isinstance(cell, nodes.Meter)
        }
        extra_width = width - sum(widths)
        for column in meter_columns:
            widths[column] += min(max(extra_width / len(meter_columns), _MIN_METER_WIDTH), _MAX_METER_WIDTH)
        widths[grid.expanding_column] += max(width - sum(widths), 0)
        column_offsets = [0.0, *accumulate(widths)]
        children = [
            (column_offsets[last + 1] - _CELL_GAP / 2 - box.width, -0.7 * ROW_PITCH, box)
            for _, last, box in titles
        ]
        for index, (row, boxes) in enumerate(zip(grid.rows, cells, strict=True)):
            children.append(
                (
                    0.0,
                    index * ROW_PITCH,
                    _layout_row_background(
                        column_offsets[-1], index == grid.selected_row, index in grid.rules
                    ),
                )
            )
            for column, (cell, box) in enumerate(zip(row, boxes, strict=True)):
                cell_width = widths[column] - _CELL_GAP
                box = _layout_meter(cell, cell_width, 0.42) if isinstance(cell, nodes.Meter) else box
                shift = max(cell_width - box.width, 0) if grid.align[column] == "r" else 0
                children.append((column_offsets[column] + _CELL_GAP / 2 + shift, index * ROW_PITCH, box))
        return combine_boxes(children)


def _justify_row(row: list[Box], width: float) -> Box:
    extra_width = max(width - sum(box.width for box in row), 0)
    return stack_horizontally(
        [create_spacer(box.width + extra_width) if box is _FLEXIBLE_SPACER else box for box in row]
    )


def _layout_row_background(width: float, is_selected: bool, has_rule: bool) -> Box:
    def draw_background(area: Area) -> list[DrawCommand]:
        rule = Polyline([(area.x, area.y), (area.x + width, area.y)], "line", 0.04)
        return [*[Rectangle(area, "chosen", 1, 0.2)] * is_selected, *[rule] * has_rule]

    return add_background(pad_box(create_spacer(width), 0, ROW_PITCH / 2), draw_background)


def _layout_meter(meter: nodes.Meter, width: float, half_height: float) -> Box:
    def draw(commands: DrawList, x: float, y: float) -> None:
        if meter.action:
            commands.append(
                HitRegion(Area(x, y - 1.5 * half_height, width, 3 * half_height), meter.action, "move")
            )
        for part, color in zip(meter.parts, meter.colors, strict=True):
            if isinstance(part, nodes.Blank):
                return
            length = width * min(float(part.value) / meter.maximum, 1)
            commands.append(Rectangle(Area(x, y - half_height, length, 2 * half_height), color))
            x += length

    return Box(width, half_height, half_height, draw)
