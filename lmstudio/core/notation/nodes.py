"""The node types of formulas and tables, and the formatting of numbers.

A string node is mathematical text, and a tuple is a horizontal sequence of nodes. A number is displayed as a
fraction if that is exact and short, and otherwise with four significant digits.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

Value = int | Fraction | float
# An integer selects the color of the series or topic with that index.
ColorRole = int | Literal["", "muted", "link", "line", "paper", "chosen"]
SEEN_COLOR, UNSEEN_COLOR, CORRECT_COLOR = 0, 1, 2
# The space between two formulas on one line.
FORMULA_SEPARATOR = "     "

_MAX_FRACTION_DIGITS = 8
_VULGAR_FRACTIONS = {"1/2": "½", "1/4": "¼", "3/4": "¾"}


class Notation:
    """Base class of the nodes other than strings and tuples."""


Node = str | Notation | tuple["Node", ...]


@dataclass(frozen=True)
class Prose(Notation):
    """Text that is set in the body font instead of the math font."""

    text: str


@dataclass(frozen=True)
class UserWords(Notation):
    """Words from the user's text. They are never parsed as markup, and keep their writing direction."""

    words: tuple[str, ...]


@dataclass(frozen=True)
class Script(Notation):
    """A `base` with a `subscript` and a `superscript`."""

    base: Node
    subscript: str = ""
    superscript: str = ""


@dataclass(frozen=True)
class Quotient(Notation):
    numerator: Node
    denominator: Node


@dataclass(frozen=True)
class Bracket(Notation):
    inner: Node


@dataclass(frozen=True)
class Cases(Notation):
    """A piecewise definition. Each of `rows` is a value and its condition."""

    rows: tuple[tuple[Node, Node], ...]


@dataclass(frozen=True)
class Phantom(Notation):
    """A block that takes the space of `inner` but is not drawn, so revealing it moves nothing."""

    inner: Node


@dataclass(frozen=True)
class Styled(Notation):
    inner: Node
    color: ColorRole = ""
    bold: bool = False
    size: float = 1.0
    underline: bool = False


@dataclass(frozen=True)
class Chip(Notation):
    """A node on a rounded background of `color`."""

    inner: Node
    color: ColorRole
    is_selected: bool = False


@dataclass(frozen=True)
class Number(Notation):
    """A numeric `value`. With a `key` it is clickable, and `source` describes its derivation.

    `literal` is the text to display if the user typed the number. An exercise hides a number with `is_answer`
    until `is_solved` is set. In a table, `is_highlighted` marks in bold a number that the displayed
    calculation uses.
    """

    value: Value
    key: str = ""
    literal: str = ""
    is_answer: bool = False
    with_decimal: bool = False
    source: Any = None
    is_solved: bool = False
    is_highlighted: bool = False


@dataclass(frozen=True)
class Blank(Notation):
    """The placeholder for the hidden answer `key`."""

    key: str
    is_incorrect: bool = False


@dataclass(frozen=True)
class Link(Notation):
    """A clickable node that passes `action` to the view. With `is_button`, it is omitted from exports."""

    inner: Node
    action: object
    is_button: bool = False


@dataclass(frozen=True)
class Meter(Notation):
    """A stacked bar that fills the available width when its `parts` sum to `maximum`."""

    parts: tuple[Number | Blank, ...]
    colors: tuple[ColorRole, ...]
    maximum: float = 1.0
    action: object = None


@dataclass(frozen=True)
class Spacer(Notation):
    """A flexible space that right-aligns the rest of the line."""


@dataclass(frozen=True)
class Stack(Notation):
    """Vertically stacked `lines`, `gap` ems apart, with a frame if `border_color` is set."""

    lines: tuple[Node, ...]
    gap: float = 0.55
    border_color: ColorRole = ""
    indent: float = 0.0


@dataclass(frozen=True)
class Grid(Notation):
    """A table. `align` has "l" or "r" for each column, and a line is drawn above each row index in `rules`.

    `expanding_column` takes the remaining width. Each of `titles` is (first column, last column, heading).
    """

    rows: tuple[tuple[Node, ...], ...]
    align: str
    rules: tuple[int, ...] = ()
    selected_row: int | None = None
    expanding_column: int = 0
    titles: tuple[tuple[int, int, Node], ...] = ()


def create_note(text: str, color: ColorRole = "muted") -> Styled:
    """Return `text` as a remark in a small font."""
    return Styled(Prose(text), color, size=0.76)


def create_probability(event: Node, condition: Node = "", subscript: str = "") -> Node:
    """Return the formula p(`event` | `condition`), with an optional `subscript` on p."""
    return (
        Script("p", subscript) if subscript else "p",
        "(",
        event,
        *((" | ", condition) if condition else ()),
        ")",
    )


def create_word_probability(word: str, context: tuple[str, ...], subscript: str = "") -> Node:
    """Return the formula p(`word` | `context`)."""
    return create_probability(UserWords((word,)), UserWords(context) if context else "", subscript)


def join_nodes(separator: str, parts: Iterable[Node]) -> Node:
    """Return `parts` with `separator` between them."""
    return tuple(node for part in parts for node in (separator, part))[1:]


def iter_numbers(tree: object) -> Iterator[Number]:
    """Yield the `Number` nodes of `tree` in reading order."""
    if isinstance(tree, Number):
        yield tree
    elif isinstance(tree, tuple | Notation):
        for part in tree if isinstance(tree, tuple) else vars(tree).values():
            yield from iter_numbers(part)


def replace_nodes[Tree, Target](
    tree: Tree, node_type: type[Target], transform: Callable[[Target], Node]
) -> Tree:
    """Return `tree` with `transform` applied to each node of `node_type`. Unchanged subtrees are shared."""

    def visit_node(part: Any) -> Any:
        if isinstance(part, node_type):
            return transform(part)
        if not isinstance(part, tuple | Notation):
            return part
        children = part if isinstance(part, tuple) else tuple(vars(part).values())
        new_children = tuple(map(visit_node, children))
        if all(map(operator.is_, children, new_children, strict=True)):
            return part
        return type(part)(new_children) if isinstance(part, tuple) else type(part)(*new_children)

    result: Tree = visit_node(tree)
    return result


def is_short_fraction(value: Value) -> bool:
    """Return whether `value` is displayed exactly. A float is never converted to a fraction."""
    if isinstance(value, float):
        return False
    return (
        value.denominator == 1
        or _count_digits(value.numerator) + _count_digits(value.denominator) <= _MAX_FRACTION_DIGITS
    )


def _count_digits(integer: int) -> int:
    return int(math.log10(abs(integer))) + 1


def format_decimal(value: Value) -> Node:
    """Return `value` with four significant digits, in scientific notation if needed."""
    magnitude, sign = max(value, -value), "−" if value < 0 else ""
    if magnitude == math.inf:
        return sign + "∞"
    if magnitude == 0 or 1e-4 <= magnitude < 1e4:
        return f"{sign}{float(magnitude):.4g}"
    if 1e4 <= magnitude < 1e12:
        return f"{sign}{float(magnitude):,.0f}"
    # Scale a fraction first: the exact probability of a long sentence can underflow a float.
    shift = (
        0
        if isinstance(magnitude, float)
        else round(math.log10(magnitude.numerator) - math.log10(magnitude.denominator))
    )
    mantissa, exponent = f"{float(magnitude / Fraction(10) ** shift):.3e}".split("e")
    return Script(f"{sign}{mantissa}×10", superscript=str(int(exponent) + shift).replace("-", "−"))


def expand_number(number: Number, stacked: bool) -> Node:
    """Return the nodes that display `number`. Unless `stacked`, a fraction is written with a slash."""
    value, literal = number.value, number.literal
    if literal:
        return _VULGAR_FRACTIONS.get(literal, literal) if not stacked else literal
    if isinstance(value, float) or not is_short_fraction(value):
        return format_decimal(value)
    if value.denominator == 1:
        return f"{value.numerator:,}".replace("-", "−")
    fraction = Quotient(str(value.numerator), str(value.denominator)) if stacked else str(value)
    if number.with_decimal:
        rounded = format_decimal(value)
        is_exact = isinstance(rounded, str) and Fraction(rounded.replace("−", "-").replace(",", "")) == value
        return (fraction, Styled((" = " if is_exact else " ≈ ", rounded), "muted"))
    return fraction
