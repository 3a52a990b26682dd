"""Construction of a board from its setup, with the selected derivation and the exercise mode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lmstudio.core.blackboard.backoff_board import build_backoff_board
from lmstudio.core.blackboard.board import (
    DERIVATION_CARD,
    FORMULA_CARD,
    BoardCard,
    WorkedBoard,
    split_horizontally,
    split_vertically,
)
from lmstudio.core.blackboard.board_text import TokenNode
from lmstudio.core.blackboard.em_board import build_em_board
from lmstudio.core.blackboard.equations import Equation, get_operand_keys, render_derivation
from lmstudio.core.blackboard.hidden_topic_board import build_hidden_topic_board
from lmstudio.core.blackboard.interpolation_board import build_interpolation_board
from lmstudio.core.blackboard.number_parsing import is_correct_answer
from lmstudio.core.blackboard.quantities import Quantity, SourceSpans
from lmstudio.core.blackboard.setups import (
    BackoffSetup,
    DomainsSetup,
    EditTarget,
    EmSetup,
    HiddenTopicSetup,
    InterpolationSetup,
    OneLambdaSetup,
    Setup,
)
from lmstudio.core.blackboard.two_model_board import build_two_model_board
from lmstudio.core.errors import LmstudioError
from lmstudio.core.notation.nodes import (
    UNSEEN_COLOR,
    Blank,
    ColorRole,
    Link,
    Node,
    Number,
    Phantom,
    Prose,
    Stack,
    Styled,
    iter_numbers,
    replace_nodes,
)

_BUILDERS: dict[type, Callable[[Any], WorkedBoard]] = {
    BackoffSetup: build_backoff_board,
    InterpolationSetup: build_interpolation_board,
    OneLambdaSetup: build_two_model_board,
    DomainsSetup: build_two_model_board,
    HiddenTopicSetup: build_hidden_topic_board,
    EmSetup: build_em_board,
}
_TEXT_TITLES = {"text": "Text", "general": "General text", "held_out": "Held-out text"}
# The cards with the worked case, in reading order.
_WORKING_CARDS = ("working", DERIVATION_CARD, "document", "bayes")


def build_board(setup: Setup, selection_path: Sequence[str] = ()) -> WorkedBoard:
    """Build the board for `setup`, with the derivation of the last number of `selection_path`.

    The first key of `selection_path` is on the board, and each further key is in the previous one's
    derivation.
    """
    board = _BUILDERS[type(setup)](setup)
    focus_quantity, resolved_keys = board.focus_quantity, []
    lines = (
        render_derivation(focus_quantity)
        if focus_quantity is not None and board.derivation_card == DERIVATION_CARD
        else ()
    )
    visible_nodes: object = (*board.cards.values(), lines)
    for key in selection_path:
        quantity: Quantity | None = next(
            (number.source for number in iter_numbers(visible_nodes) if number.key == key), None
        )
        if quantity is None:
            break
        focus_quantity, visible_nodes = quantity, (lines := render_derivation(quantity))
        resolved_keys.append(key)
    cards = dict(board.cards)
    highlights = _compute_highlights(
        focus_quantity.collect_source_spans() if focus_quantity is not None else []
    )
    if focus_quantity is not None and lines:
        operand_keys = get_operand_keys(focus_quantity)
        cards = {
            name: replace_nodes(
                card,
                Number,
                lambda number: replace(number, is_highlighted=True) if number.key in operand_keys else number,
            )
            for name, card in cards.items()
        }
        hint = ". Esc goes back" if resolved_keys else ". Click any other number"
        cards[board.derivation_card] = BoardCard(
            ("Where ", focus_quantity.name, " comes from"), Stack(lines), hint=hint
        )
    return replace(
        board,
        cards=_apply_highlights(cards, highlights),
        focus_quantity=focus_quantity,
        highlights=highlights,
        selection_path=tuple(resolved_keys),
    )


def _compute_highlights(source_spans: Sequence[SourceSpans]) -> dict[str, dict[int, ColorRole]]:
    """Map each field and character offset to a color. Where `source_spans` overlap, the first wins."""
    highlights: dict[str, dict[int, ColorRole]] = {}
    for source in reversed(source_spans):
        highlights.setdefault(source.field, {}).update(
            {offset: source.color for span in source.spans for offset in range(*span)}
        )
    return highlights


def _apply_highlights(
    cards: dict[str, BoardCard], highlights: dict[str, dict[int, ColorRole]]
) -> dict[str, BoardCard]:
    def highlight_token(word: TokenNode) -> Node:
        color = highlights.get(word.field, {}).get(word.start)
        return word if color is None else replace(word, color=color, underline=True)

    return {name: replace_nodes(card, TokenNode, highlight_token) for name, card in cards.items()}


def build_error_board(setup: Setup, reason: str) -> WorkedBoard:
    """Build a placeholder board that shows `reason` and the editable texts of `setup`."""
    texts = {
        name: BoardCard(title, "", is_editable=True)
        for name, title in _TEXT_TITLES.items()
        if hasattr(setup, name)
    }
    links = [
        Link(Styled(Prose(f"Edit the {name}"), "link", size=0.8), EditTarget(name))
        for name in ("sentence", "document")
        if hasattr(setup, name)
    ]
    message = Styled(
        Prose(f"{reason[0].upper() if reason[0].isascii() else reason[0]}{reason[1:]}."),
        UNSEEN_COLOR,
        size=0.9,
    )
    cards = {**texts, "problem": BoardCard("", Stack((message, *links)))}
    layout = split_horizontally(
        *[(split_vertically(*((name, 1) for name in texts)), 22)] * bool(texts), ("problem", 78)
    )
    return WorkedBoard("", setup, cards, layout, layout)


def as_exercise(board: WorkedBoard, answers: Mapping[str, str]) -> WorkedBoard:
    """Return `board` with a blank for each answer whose entry in `answers` is missing or incorrect.

    An equation shows its substituted numbers only once its result is solved.
    """

    def is_hidden(number: Number) -> bool:
        return number.is_answer and not is_correct_answer(answers.get(number.key, ""), number.value)

    def hide_substitutions(equation: Equation) -> Node:
        return equation.hide_substitutions() if any(map(is_hidden, iter_numbers(equation[-1]))) else equation

    def hide_answer(number: Number) -> Node:
        if is_hidden(number):
            return Blank(number.key, is_incorrect=number.key in answers)
        return replace(number, is_solved=True) if number.is_answer else number

    cards = {
        name: replace_nodes(replace_nodes(card, Equation, hide_substitutions), Number, hide_answer)
        for name, card in board.cards.items()
    }
    return replace(board, cards=cards)


def add_formula_card(board: WorkedBoard) -> WorkedBoard:
    """Return `board` with its general formula on a card above the worked case."""
    name = next((name for name in _WORKING_CARDS if name in board.cards), "")
    return replace(
        board,
        cards=board.cards | {FORMULA_CARD: BoardCard("", board.formula)},
        full_layout=board.full_layout.insert_above(name, FORMULA_CARD, 16),
        compact_layout=board.compact_layout.insert_above(name, FORMULA_CARD, 21),
    )


def _get_working_stacks(board: WorkedBoard) -> dict[str, Stack]:
    """Return the content of each card with the worked case, except one that shows a selected derivation."""
    return {
        name: content
        for name in _WORKING_CARDS
        if name in board.cards
        and isinstance(content := board.cards[name].content, Stack)
        and not (board.selection_path and name == board.derivation_card)
    }


def count_working_lines(board: WorkedBoard) -> int:
    """Return the number of lines that `reveal_lines` can reveal on `board`."""
    return sum(len(stack.lines) for stack in _get_working_stacks(board).values())


def reveal_lines(board: WorkedBoard, line_count: int) -> WorkedBoard:
    """Return `board` with only `line_count` lines of the worked case, and later results hidden everywhere."""
    if line_count >= count_working_lines(board):
        return board
    cards, stacks = dict(board.cards), _get_working_stacks(board)
    hidden_lines = tuple(line for stack in stacks.values() for line in stack.lines)[line_count:]
    hidden_keys = {"p(sentence)", *(_get_result_key(line) for line in hidden_lines)}

    def hide_result(number: Number) -> Node:
        return Blank(number.key) if number.is_answer and number.key in hidden_keys else number

    for name in cards.keys() - stacks.keys():
        cards[name] = replace_nodes(cards[name], Number, hide_result)
    for name, stack in stacks.items():
        lines = (*stack.lines[:line_count], *map(Phantom, stack.lines[line_count:]))
        cards[name] = replace(cards[name], content=replace(stack, lines=lines))
        line_count = max(line_count - len(lines), 0)
    return replace(board, cards=cards)


def _get_result_key(line: Node) -> str:
    return ["", *(number.key for number in iter_numbers(line))][-1]


def build_board_or_error(
    setup: Setup,
    selection_path: Sequence[str],
    answers: Mapping[str, str] | None,
    shows_formula: bool = False,
    line_count: int | None = None,
) -> WorkedBoard:
    """Build the board, or an error board if `setup` is invalid.

    With `answers`, hide the other answers. With `line_count`, reveal only that many lines.
    """
    try:
        board = build_board(setup, selection_path)
    except LmstudioError as error:
        return build_error_board(setup, str(error))
    if shows_formula:
        board = add_formula_card(board)
    if line_count is not None:
        board = reveal_lines(board, line_count)
    return board if answers is None else as_exercise(board, answers)
