"""Rendering of a `Quantity` as an equation: name = symbolic form = numeric form = value."""

from collections.abc import Callable, Iterator
from typing import Any

from lmstudio.core.blackboard.quantities import Quantity, Term
from lmstudio.core.notation.nodes import (
    Bracket,
    Node,
    Number,
    Quotient,
    Script,
    Styled,
    create_note,
    is_short_fraction,
    iter_numbers,
    join_nodes,
)
from lmstudio.core.notation.renderers import render_text

# Renders each named operand of a term.
QuantityRenderer = Callable[[Quantity], Node]
_MAX_TERMS, _MAX_FRACTION_TERMS = 16, 4


class Equation(tuple[Any, ...]):
    """A sequence of three nodes: the sides joined by " = ", the last relation sign, and the result."""

    def hide_substitutions(self) -> Node:
        """Return the equation without the sides that show a given number, such as a count or a parameter."""
        sides, sign, result = self
        name, *inner_sides = sides[::2]
        inner_sides = [
            side
            for side in inner_sides
            if all(number.is_answer or not number.key for number in iter_numbers(side))
        ]
        return join_nodes(" = ", [name, *inner_sides]), sign, result


def render_name(quantity: Quantity) -> Node:
    return quantity.apply_color(quantity.name)


def render_value(quantity: Quantity) -> Node:
    return quantity.apply_color(quantity.to_node())


def render_expansion(quantity: Quantity) -> Node:
    """Render the derivation of `quantity` if that is a single fraction, or else its value."""
    derivation = None if quantity.is_deferred else quantity.derivation
    return (
        quantity.apply_color(render_term(derivation, render_value))
        if isinstance(derivation, Term) and derivation.sign == "/"
        else render_value(quantity)
    )


def render_equation(quantity: Quantity, *renderers: QuantityRenderer, is_result: bool = False) -> Node:
    """Render `quantity` as an equation with one inner side for each of `renderers`.

    With `is_result`, the value is bold and is followed by its decimal form.
    """
    derivation, value = quantity.derivation, quantity.apply_color(quantity.to_node(with_decimal=is_result))
    if isinstance(derivation, Term):
        inner_sides = [render_term(derivation, side) for side in renderers or (render_name, render_value)]
    else:
        inner_sides = [] if derivation is None else [derivation]
    # Drop a side that repeats the value, as in 2/3 = 2/3. It would reveal the answer to an exercise.
    value_text = render_text(quantity.to_node()).replace("/", " ÷ ")
    inner_sides = [side for side in inner_sides if render_text(side).replace("/", " ÷ ") != value_text]
    sign = " = " if is_short_fraction(quantity.value) else " ≈ "
    sides = join_nodes(" = ", [render_name(quantity), *inner_sides])
    return Equation((sides, sign, Styled(value, bold=is_result)))


def render_definition(quantity: Quantity) -> Node:
    """Render the symbolic formula of `quantity`, without numbers."""
    derivation = quantity.derivation
    return (
        render_name(quantity),
        " = ",
        render_term(derivation, render_name) if isinstance(derivation, Term) else derivation or "",
    )


def render_derivation(quantity: Quantity) -> tuple[Node, ...]:
    """Render the equations of `quantity` and its intermediates, followed by its description."""
    intermediates = list(dict.fromkeys(_iter_intermediates(quantity)))
    lines = [
        render_equation(intermediate, *[render_value] * (len(intermediates) > 1))
        for intermediate in intermediates
    ]
    result_line = render_equation(quantity, *[render_value] * (len(intermediates) > 1), is_result=True)
    return (*lines, result_line, *([create_note(quantity.description)] if quantity.description else []))


def get_operand_keys(quantity: Quantity) -> set[str]:
    """Return the keys of the operands in the derivation of `quantity`."""
    return {
        operand.key for step in (quantity, *_iter_intermediates(quantity)) for operand in step.iter_operands()
    }


def _iter_intermediates(quantity: Quantity) -> Iterator[Quantity]:
    operands = [operand for operand in quantity.iter_operands() if operand.is_intermediate]
    for operand in reversed(operands):
        yield from _iter_intermediates(operand)
    yield from operands


def render_term(term: Term, render: QuantityRenderer) -> Node:
    """Render the expression tree `term`, using `render` for its named operands."""
    if isinstance(term, Quantity):
        return render(term)
    if not term.sign:
        return Number(term.value)
    if term.sign == "^":
        base = render_term(term.left, render)
        is_atomic = render is render_name or term.left.value in (0, 1)
        return Script(base if is_atomic else Bracket(base), superscript=str(term.right.value))
    if term.sign == "/":
        return _render_division(term, render)
    chain = _flatten_chain(term)
    if len(chain) > _MAX_TERMS:
        chain[_MAX_TERMS - 2 : -1] = [(chain[-1][0], None)]
    parts = [
        (f" {sign} ", "⋯" if operand is None else _render_operand(operand, sign, term, render))
        for sign, operand in chain
    ]
    return tuple(node for part in parts for node in part)[1:]


def _flatten_chain(term: Term) -> list[tuple[str, Term | None]]:
    """Flatten the left-nested sum or product `term` into (operator, operand) pairs."""
    signs, chain = ("·",) if term.sign == "·" else ("+", "−"), []
    while term.sign in signs:
        chain.append((term.sign, term.right))
        term = term.left
    return [("+", term), *reversed(chain)]


def _render_operand(term: Term, sign: str, parent: Term, render: QuantityRenderer) -> Node:
    node = render_term(term, render)
    return (
        Bracket(node) if term.sign in ("+", "−") and "+" not in (sign if parent.sign != "·" else "") else node
    )


def _render_division(term: Term, render: QuantityRenderer) -> Node:
    parts = term.left, term.right
    numerator, denominator = (render_term(part, render) for part in parts)
    if any(part.sign in ("+", "−") and len(_flatten_chain(part)) > _MAX_FRACTION_TERMS for part in parts):
        # A stacked fraction cannot wrap, so a long one is written with ÷.
        return join_nodes(
            " ÷ ",
            (
                Bracket(node) if part.sign else node
                for part, node in zip(parts, (numerator, denominator), strict=True)
            ),
        )
    if (
        render is render_value
        and term.left.sign in ("", "·")
        and not term.right.sign
        and any(part.value % 1 for part in parts)
    ):
        return (numerator, " ÷ ", denominator)
    return Quotient(numerator, denominator)
