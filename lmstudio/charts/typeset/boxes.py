"""A TeX-style box model, and the search for the largest font size that fits an area."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from lmstudio.charts.typeset.draw_commands import Area, DrawCommand

DrawList = list[DrawCommand]

# Candidate sizes form a geometric sequence. The font may shrink by a few extra steps to save a line, but not
# below the readable fraction of the maximum size.
_SIZE_RATIO, _MAX_EXTRA_STEPS, _READABLE_SIZE_FRACTION = 0.95, 4, 0.68


class Box(NamedTuple):
    """A drawable rectangle. `ascent` and `descent` are measured from the math axis (the fraction bar).

    `draw(commands, x, y)` appends its commands, with the left end of the axis at (x, y).
    """

    width: float
    ascent: float
    descent: float
    draw: Callable[[DrawList, float, float], object]

    @property
    def height(self) -> float:
        return self.ascent + self.descent

    def get_area(self, x: float, y: float, margin: float = 0.0) -> Area:
        return Area(x - margin, y - self.ascent, self.width + 2 * margin, self.height)

    def render(self, x: float = 0.0, top: float = 0.0) -> DrawList:
        commands: DrawList = []
        self.draw(commands, x, top + self.ascent)
        return commands


def create_spacer(width: float) -> Box:
    return Box(width, 0, 0, lambda commands, x, y: None)


def combine_boxes(children: Sequence[tuple[float, float, Box]], width: float = 0.0) -> Box:
    """Combine `children`, each (x offset, y offset, box), into one box at least `width` wide."""
    ascent = descent = 0.0
    for x_offset, y_offset, box in children:
        width = max(width, x_offset + box.width)
        ascent = max(ascent, box.ascent - y_offset)
        descent = max(descent, box.descent + y_offset)

    def draw(commands: DrawList, x: float, y: float) -> None:
        for x_offset, y_offset, box in children:
            box.draw(commands, x + x_offset, y + y_offset)

    return Box(width, ascent, descent, draw)


def stack_horizontally(boxes: Sequence[Box]) -> Box:
    if len(boxes) == 1:
        return boxes[0]
    children, x_offset = [], 0.0
    for box in boxes:
        children.append((x_offset, 0.0, box))
        x_offset += box.width
    return combine_boxes(children)


def stack_vertically(boxes: Sequence[Box], gap: float) -> Box:
    """Stack `boxes` with `gap` between them. The result has the axis of the first box."""
    children, y_offset = [], -boxes[0].ascent if boxes else 0.0
    for box in boxes:
        children.append((0.0, y_offset + box.ascent, box))
        y_offset += box.height + gap
    return combine_boxes(children)


def pad_box(box: Box, horizontal: float, vertical: float = 0.0) -> Box:
    return Box(
        box.width + 2 * horizontal,
        box.ascent + vertical,
        box.descent + vertical,
        lambda commands, x, y: box.draw(commands, x + horizontal, y),
    )


def add_background(box: Box, draw_background: Callable[[Area], Sequence[DrawCommand]]) -> Box:
    """Return `box` with the commands of `draw_background(area)` drawn behind it."""

    def draw(commands: DrawList, x: float, y: float) -> None:
        commands.extend(draw_background(box.get_area(x, y)))
        box.draw(commands, x, y)

    return box._replace(draw=draw)


def fit_font_size(
    layout: Callable[[float, float], Box],
    width: float,
    height: float,
    min_size: float,
    max_size: float,
    scroll_bar_width: float = 0.0,
) -> tuple[float, Box]:
    """Return the largest em size at which `layout` fits `width` and `height`, and the resulting box.

    The size is in the units of `width`. Content that fits at no size must scroll, so it gets a readable size.
    """
    sizes = [max_size]
    while sizes[-1] * _SIZE_RATIO >= min_size:
        sizes.append(sizes[-1] * _SIZE_RATIO)
    sizes.append(min(min_size, max_size))

    @cache
    def layout_at(em: float) -> Box:
        return layout(width / em, height / em)

    def fits(em: float) -> bool:
        return layout_at(em).width <= width / em + 0.01 and layout_at(em).height <= height / em + 0.01

    first_index = 0 if fits(max_size) else bisect_left(sizes, True, 1, key=fits)
    if first_index < len(sizes):
        candidates = [
            em
            for em in sizes[first_index : first_index + _MAX_EXTRA_STEPS + 1]
            if em >= min(_READABLE_SIZE_FRACTION * max_size, sizes[first_index])
        ]
        em = next(em for em in candidates if layout_at(em).height <= layout_at(candidates[-1]).height + 0.01)
        return em, layout_at(em)
    width, em = width - scroll_bar_width, max(min_size, _READABLE_SIZE_FRACTION * max_size)
    em = max(min_size, min(width / layout(width / em, height / em).width, em))
    return em, layout(width / em, height / em)
