"""The data model of a board: cards, plots and their layout."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from lmstudio.core.blackboard.quantities import Quantity
from lmstudio.core.blackboard.setups import Setup, SetupChange
from lmstudio.core.notation.nodes import (
    Blank,
    ColorRole,
    Node,
    Notation,
    Number,
    Stack,
    create_note,
    iter_numbers,
)
from lmstudio.core.notation.renderers import render_html, render_text

DERIVATION_CARD, FORMULA_CARD = "source", "formula"
Point = tuple[float, float]


@dataclass(frozen=True)
class BoardCard(Notation):
    """A titled section of a board.

    An `is_editable` card edits the setup field with the card's name, whose lines are `text_lines`. `hint` is
    appended to `heading` on screen and omitted from exports.
    """

    heading: Node
    content: Node
    is_editable: bool = False
    text_lines: tuple[str, ...] = ()
    hint: str = ""


@dataclass(frozen=True)
class SplitLayout:
    """A row or column of `children`, each a card name or a nested layout with its relative size."""

    is_vertical: bool
    children: tuple[tuple[SplitLayout | str, float], ...]

    def get_card_names(self) -> list[str]:
        return [
            name
            for child, _ in self.children
            for name in ([child] if isinstance(child, str) else child.get_card_names())
        ]

    def insert_above(self, card_name: str, new_name: str, size: float) -> SplitLayout:
        """Return a layout with `new_name` of relative `size` above the row that contains `card_name`.

        A layout without `card_name` is returned unchanged.
        """
        children = list(self.children)
        for index, (child, weight) in enumerate(children):
            if card_name not in ([child] if isinstance(child, str) else child.get_card_names()):
                continue
            if self.is_vertical:
                children.insert(index, (new_name, size))
            else:
                column = SplitLayout(True, ((child, 100),)) if isinstance(child, str) else child
                children[index] = column.insert_above(card_name, new_name, size), weight
            break
        return SplitLayout(self.is_vertical, tuple(children))


def split_horizontally(*children: tuple[SplitLayout | str, float]) -> SplitLayout:
    return SplitLayout(False, children)


def split_vertically(*children: tuple[SplitLayout | str, float]) -> SplitLayout:
    return SplitLayout(True, children)


@dataclass(frozen=True)
class MassBar(Notation):
    """A bar for the smoothed `probability` of `word`, with its maximum-likelihood estimate for comparison."""

    word: str
    probability: Number | Blank
    ml_probability: float
    is_selected: bool
    action: SetupChange


@dataclass(frozen=True)
class MassBars(Notation):
    bars: tuple[MassBar, ...]


@dataclass(frozen=True, eq=False)
class WeightTriangle(Notation):
    """A ternary plot of three interpolation weights.

    Coordinates are in [0, 1], with y increasing downward. `corner_labels` are for the top, right and left
    corners. Each of `paths` is a sequence of points with a label for its last point.
    """

    intensities: np.ndarray
    corner_labels: tuple[Node, ...]
    best_point: Point
    paths: tuple[tuple[tuple[Point, ...], str], ...]
    on_drag: Callable[[float, float], SetupChange]


@dataclass(frozen=True)
class LinePlot(Notation):
    """A line chart of `curve`, dashed if `is_discrete`. The last of `visited_points` is the current one."""

    curve: tuple[Point, ...]
    visited_points: tuple[Point, ...]
    x_label: str
    is_discrete: bool = False
    reference_line: tuple[float, str] | None = None
    on_drag: Callable[[float, float], SetupChange] | None = None


@dataclass(frozen=True, repr=False)
class WorkedBoard:
    """A fully computed board: its `cards` by name, and their layouts.

    `compact_layout` omits the secondary cards. `derivation_card` names the card that the derivation of a
    selected number replaces, and `selection_path` has the keys that lead to that number. `focus_quantity` is
    the selected number, or else the main result. `control_values` has computed values for the input controls,
    `givens` states the parameters in exports, and `formula` is the general formula. `highlights` maps a text
    field and a character offset to a color.
    """

    export_kind: ClassVar[str] = "board"

    title: str
    setup: Setup
    cards: dict[str, BoardCard]
    full_layout: SplitLayout
    compact_layout: SplitLayout
    derivation_card: str = DERIVATION_CARD
    focus_quantity: Quantity | None = None
    active_card: str = ""
    givens: Node = ""
    control_values: dict[str, str] = field(default_factory=dict)
    highlights: dict[str, dict[int, ColorRole]] = field(default_factory=dict)
    selection_path: tuple[str, ...] = ()
    formula: Node = ""

    def __repr__(self) -> str:
        cards = (card for card in self.get_printable_cards() if not card.is_editable)
        parts = (render_text(part) for card in cards for part in (card.heading, card.content))
        return "\n".join(filter(None, [self.title, render_text(self.givens), *parts]))

    def _repr_html_(self) -> str:
        parts = (
            part
            for card in self.get_printable_cards()
            for part in (create_note(render_text(card.heading)), card.content)
        )
        return render_html(Stack((self.givens, *parts)))

    def get_printable_cards(self) -> list[BoardCard]:
        """Return the cards other than plots, in reading order, with the input texts first."""
        cards = (
            replace(self.cards[name], heading=self.cards[name].heading or name.title())
            for name in self.full_layout.get_card_names()
        )
        printable_cards = [
            card
            for card in cards
            if card.content and not isinstance(card.content, MassBars | WeightTriangle | LinePlot)
        ]
        return sorted(printable_cards, key=lambda card: not card.is_editable)

    def is_solved(self, key: str) -> bool:
        """Return whether the blank `key` has been answered correctly."""
        return any(
            number.is_solved and number.key == key for number in iter_numbers(tuple(self.cards.values()))
        )

    def toggle_selection(self, card_name: str, key: str) -> tuple[str, ...]:
        """Return the new `selection_path` after the number `key` on the card `card_name` is activated.

        The selected number is deselected, and a number in its derivation extends the path.
        """
        if self.selection_path[-1:] == (key,):
            return self.selection_path[:-1]
        return (*self.selection_path, key) if card_name == self.derivation_card else (key,)

    def get_layout(self, is_compact: bool) -> SplitLayout:
        """Return the compact or full layout, extended with `derivation_card` if a number is selected."""
        layout = self.compact_layout if is_compact else self.full_layout
        return (
            split_vertically((layout, 64), (self.derivation_card, 36))
            if self.selection_path and self.derivation_card not in layout.get_card_names()
            else layout
        )
