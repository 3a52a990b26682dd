"""Helpers that extract the text of a board and verify its displayed arithmetic."""

import re
from fractions import Fraction

import pytest

from lmstudio.core.blackboard.builder import build_board
from lmstudio.core.blackboard.equations import render_derivation
from lmstudio.core.notation import nodes
from lmstudio.core.notation.nodes import expand_number
from lmstudio.core.notation.renderers import render_text

OPERATOR_TRANSLATION = str.maketrans(
    {"−": "-", "·": "*", "×": "*", "÷": "/", ",": "", "½": "(1/2)", "¼": "(1/4)", "¾": "(3/4)"}
)


def get_card_text(board, card):
    return re.sub("[\u2066-\u2069]", "", render_text(board.cards[card].content))


def is_scrollable(canvas):
    return canvas.verticalScrollBar().maximum() + canvas.horizontalScrollBar().maximum() > 0


def list_numbers(board, *cards):
    return list(nodes.iter_numbers(tuple(board.cards[name] for name in cards or board.cards)))


def select_number(board, key_prefix):
    """Return `board` after selecting the first number whose key starts with `key_prefix`."""
    key = next(number.key for number in list_numbers(board) if number.key.startswith(key_prefix))
    return build_board(board.setup, (*board.selection_path, key))


def get_highlighted_text(board, field="text"):
    """Return the lines of the setup field `field`, with spaces for unhighlighted characters."""
    text, highlights = getattr(board.setup, field), board.highlights.get(field, {})
    return [
        "".join(
            character if match.start() + offset in highlights else " "
            for offset, character in enumerate(match[0])
        ).strip()
        for match in re.finditer(".+", text)
    ]


def to_python_expression(node):
    match node:
        case str():
            return node.translate(OPERATOR_TRANSLATION)
        case tuple():
            return "".join(map(to_python_expression, node))
        case nodes.Quotient(numerator, denominator):
            return f"(({to_python_expression(numerator)})/({to_python_expression(denominator)}))"
        case nodes.Bracket(inner):
            return f"({to_python_expression(inner)})"
        case nodes.Styled(inner):
            return to_python_expression(inner)
        case nodes.Script(base, "", exponent):
            return f"{to_python_expression(base)}**({to_python_expression(exponent)})"
        case nodes.Number():
            digits = expand_number(nodes.Number(node.value, literal=node.literal), False)
            return f"({to_python_expression(digits)})"
    return "words"


def check_arithmetic(line):
    """Assert that the numeric sides of `line` are equal, and return the number of comparisons.

    The comparison is exact unless `line` contains a rounded decimal.
    """
    source = to_python_expression(line)
    sides = [side for side in re.split(" [=≈] ", source) if re.fullmatch(r"[-+*/(). \d]+", side)]
    values = [eval(re.sub(r"[\d.]+", r"F('\g<0>')", side), {"F": Fraction}) for side in sides]
    for value in values[1:]:
        assert value == (pytest.approx(values[0], rel=2e-2, abs=2e-4) if "." in source else values[0]), source
    return len(values[1:])


def check_all_derivations(board, depth=2):
    """Check the equations of `board` and its derivations down to `depth`. Return the comparison count."""
    stacks = [card.content for card in board.cards.values() if isinstance(card.content, nodes.Stack)]
    checked_count = sum(check_arithmetic(line) for stack in stacks for line in stack.lines)
    seen_keys = set()
    numbers = list_numbers(board)
    for _ in range(depth):
        new_numbers = {number.key: number for number in numbers if number.key and number.key not in seen_keys}
        lines = [line for number in new_numbers.values() for line in render_derivation(number.source)]
        checked_count += sum(map(check_arithmetic, lines))
        seen_keys, numbers = seen_keys | new_numbers.keys(), list(nodes.iter_numbers(tuple(lines)))
    return checked_count
