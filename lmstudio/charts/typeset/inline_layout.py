"""Inline layout of words, numbers, fractions and brackets."""

import math
from typing import NamedTuple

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
    TextRun,
)
from lmstudio.core.notation import nodes
from lmstudio.core.notation.nodes import CORRECT_COLOR, UNSEEN_COLOR, ColorRole, Node, expand_number
from lmstudio.core.notation.renderers import format_phrase, is_right_to_left, render_text

# In ems: the height of the math axis above the baseline, and half the line height.
_AXIS_HEIGHT, _HALF_LINE_HEIGHT = 0.31, 0.6
# The x offset in ems and the relative height of each vertex of a left brace.
_BRACE_POINTS = ((0.5, 0), (0.3, 0.06), (0.3, 0.44), (0.08, 0.5), (0.3, 0.56), (0.3, 0.94), (0.5, 1))


class TextStyle(NamedTuple):
    """Font and color of a node. `fraction_depth` is the number of enclosing fractions.

    Tables use `serif=False`, which also disables stacked fractions for numbers.
    """

    size: float = 1.0
    serif: bool = True
    bold: bool = False
    color: ColorRole = ""
    fraction_depth: int = 0

    def apply_style(self, node: nodes.Styled) -> TextStyle:
        bold = node.bold or (self.bold and node.color != "muted")
        color = self.color if node.color == "" else node.color
        return TextStyle(self.size * node.size, self.serif, bold, color, self.fraction_depth)


class InlineTypesetter:
    """Converts notation nodes to boxes, without line breaking."""

    def __init__(self, measure: MeasureText) -> None:
        self._measure = measure

    def layout_text(self, text: str, style: TextStyle) -> Box:
        size, serif, bold, color, _ = style

        def draw(commands: DrawList, x: float, y: float) -> None:
            if text.strip():
                commands.append(TextRun(x, y + _AXIS_HEIGHT * size, text, size, serif, bold, color))

        return Box(
            self._measure(text, serif, bold) * size, _HALF_LINE_HEIGHT * size, _HALF_LINE_HEIGHT * size, draw
        )

    def layout_inline(self, node: Node, style: TextStyle) -> Box:
        match node:
            case str():
                return self.layout_text(node, style)
            case tuple():
                return stack_horizontally([self.layout_inline(part, style) for part in node])
            case nodes.Prose(text):
                return self.layout_text(text, style._replace(serif=False))
            case nodes.UserWords(words):
                # Few serif fonts cover Hebrew or Arabic.
                return self.layout_text(
                    format_phrase(words), style._replace(serif=style.serif and not is_right_to_left(words))
                )
            case nodes.Number():
                style = style._replace(bold=True) if node.is_highlighted and not style.serif else style
                box = self.layout_inline(
                    expand_number(node, style.serif and style.fraction_depth < (1 if node.literal else 2)),
                    style,
                )
                if node.is_solved:
                    box = stack_horizontally(
                        [box, self.layout_text("✓", TextStyle(0.8 * style.size, False, True, CORRECT_COLOR))]
                    )
                return _add_hit_region(box, node, node.key) if node.key else box
            case nodes.Script(base, subscript, superscript):
                return self._layout_script(self.layout_inline(base, style), subscript, superscript, style)
            case nodes.Quotient(numerator, denominator):
                inner = style._replace(
                    size=style.size * (0.86 if style.fraction_depth else 1),
                    fraction_depth=style.fraction_depth + 1,
                )
                return _layout_fraction(
                    self.layout_inline(numerator, inner), self.layout_inline(denominator, inner), inner
                )
            case nodes.Bracket(inner):
                return self._layout_bracket(self.layout_inline(inner, style), style)
            case nodes.Cases():
                return self._layout_cases(node, style)
            case nodes.Styled(inner, underline=underline):
                box = self.layout_inline(inner, style := style.apply_style(node))
                return (
                    add_background(box, lambda area: [_create_underline(area, style.color)])
                    if underline
                    else box
                )
            case nodes.Link(inner, action):
                return _add_hit_region(self.layout_inline(inner, style), action, render_text(inner))
            case nodes.Chip(inner, color, is_selected):
                return _layout_chip(
                    self.layout_inline(inner, style._replace(serif=False)), color, is_selected
                )
            case nodes.Blank():
                return self._layout_blank(node, style)
        return create_spacer(0)

    def _layout_script(self, base: Box, subscript: str, superscript: str, style: TextStyle) -> Box:
        script_style = style._replace(size=0.68 * style.size)
        children = [(0.0, 0.0, base)]
        for text, shift in ((subscript, 0.32 * style.size), (superscript, 0.3 * style.size - base.ascent)):
            if text:
                script = pad_box(self.layout_text(text, script_style), 0.03)
                children.append(
                    (base.width, shift, script._replace(ascent=0.3 * style.size, descent=0.3 * style.size))
                )
        return combine_boxes(children)

    def _layout_bracket(self, inner: Box, style: TextStyle) -> Box:
        if inner.height < 1.6 * style.size:
            return stack_horizontally([self.layout_text("(", style), inner, self.layout_text(")", style)])

        def draw_parentheses(area: Area) -> list[DrawCommand]:
            arc = [
                (0.3 - 0.22 * math.sin(math.pi * i / 12), area.y + area.height * (0.06 + 0.88 * i / 12))
                for i in range(13)
            ]
            sides = (area.x, 1), (area.x + area.width, -1)
            return [
                Polyline([(x + direction * dx, y) for dx, y in arc], style.color, 0.06)
                for x, direction in sides
            ]

        return add_background(pad_box(inner, 0.32), draw_parentheses)

    def _layout_cases(self, cases: nodes.Cases, style: TextStyle) -> Box:
        rows = [[self.layout_inline(part, style) for part in row] for row in cases.rows]
        value_width = max(value.width for value, _ in rows) + 0.8
        box = stack_vertically(
            [stack_horizontally([value._replace(width=value_width), condition]) for value, condition in rows],
            0.15,
        )

        def draw_brace(area: Area) -> list[DrawCommand]:
            points = [(area.x + x, area.y + y * area.height) for x, y in _BRACE_POINTS]
            return [Polyline(points, style.color, 0.06)]

        centered = combine_boxes([(0.7, box.ascent - box.height / 2, box)])
        return add_background(centered, draw_brace)

    def _layout_blank(self, blank: nodes.Blank, style: TextStyle) -> Box:
        color: ColorRole = UNSEEN_COLOR if blank.is_incorrect else "link"
        symbol = self.layout_text(
            "✗" if blank.is_incorrect else "?", TextStyle(style.size, False, False, color)
        )
        box = add_background(
            pad_box(symbol, 1.0 * style.size - symbol.width / 2, 0.12 if style.serif else 0),
            lambda area: [Rectangle(area, color, 0.1, 0.2), Rectangle(area, color, 1, 0.2, 0.05)],
        )
        return pad_box(_add_hit_region(box, blank, blank.key), 0.1)


def _layout_fraction(numerator: Box, denominator: Box, style: TextStyle) -> Box:
    width, gap = max(numerator.width, denominator.width) + 0.3 * style.size, 0.08 * style.size
    bar = Box(
        width, 0, 0, lambda commands, x, y: commands.append(Polyline([(x, y), (x + width, y)], style.color))
    )
    numerator_child = ((width - numerator.width) / 2, -gap - numerator.descent, numerator)
    return pad_box(
        combine_boxes(
            [
                numerator_child,
                (0, 0, bar),
                ((width - denominator.width) / 2, gap + denominator.ascent, denominator),
            ]
        ),
        0.08,
    )


def _add_hit_region(box: Box, target: object, label: str) -> Box:
    return add_background(
        box, lambda area: [HitRegion(area._replace(x=area.x - 0.1, width=area.width + 0.2), target, label)]
    )


def _create_underline(area: Area, color: ColorRole) -> Polyline:
    y = area.y + 0.92 * area.height
    return Polyline([(area.x, y), (area.x + area.width, y)], color, 0.06)


def _layout_chip(box: Box, color: ColorRole, is_selected: bool) -> Box:
    return add_background(
        pad_box(box, 0.35, 0.16),
        lambda area: [
            Rectangle(area, color, 0.22, 0.25),
            *[Rectangle(area, "", 1, 0.25, 0.09)] * is_selected,
        ],
    )
