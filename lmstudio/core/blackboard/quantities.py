"""Numbers that record an expression tree, so that a board can display each step of the core formulas."""

import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmstudio.core.notation.nodes import ColorRole, Node, Number, Styled, Value
from lmstudio.core.notation.renderers import render_text

_OPERATIONS = {
    "+": operator.add,
    "−": operator.sub,
    "·": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_IDENTITY_ELEMENTS = {"+": 0, "−": 0, "·": 1, "/": 1, "^": 1}


class Term:
    """An expression node: `left` `sign` `right`, evaluated to `value`. A constant has an empty `sign`."""

    def __init__(self, value: Value, sign: str = "", left: Any = None, right: Any = None) -> None:
        self.value, self.sign, self.left, self.right = value, sign, left, right

    def __add__(self, other: Any) -> Any:
        return _apply_operator(self, "+", other)

    def __radd__(self, other: Any) -> Any:
        return _apply_operator(other, "+", self)

    def __sub__(self, other: Any) -> Any:
        return _apply_operator(self, "−", other)

    def __rsub__(self, other: Any) -> Any:
        return _apply_operator(other, "−", self)

    def __mul__(self, other: Any) -> Any:
        return _apply_operator(self, "·", other)

    def __rmul__(self, other: Any) -> Any:
        return _apply_operator(other, "·", self)

    def __truediv__(self, other: Any) -> Any:
        return _apply_operator(self, "/", other)

    def __rtruediv__(self, other: Any) -> Any:
        return _apply_operator(other, "/", self)

    def __pow__(self, other: Any) -> Any:
        return _apply_operator(self, "^", other)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __gt__(self, other: Value) -> bool:
        return self.value > other


def _apply_operator(left: Any, sign: str, right: Any) -> Any:
    """Return the term `left` `sign` `right`, omitting an operand that is a plain identity element."""
    if not isinstance(right, Term):
        if right == _IDENTITY_ELEMENTS[sign]:
            return left
        right = Term(right)
    if not isinstance(left, Term):
        if sign in "+·" and left == _IDENTITY_ELEMENTS[sign]:
            return right
        left = Term(left)
    left_value = Fraction(left.value) if sign == "/" and isinstance(left.value, int) else left.value
    return Term(_OPERATIONS[sign](left_value, right.value), sign, left, right)


class SourceSpans(NamedTuple):
    """The character ranges in the setup field `field` that contribute to a count."""

    field: str
    spans: Sequence[tuple[int, int]]
    color: ColorRole


class Quantity(Term):
    """A named number: either an input, or the result of its `derivation`.

    `derive` defers an expensive derivation, and may return notation instead of a `Term`. `literal` is the
    value as the user entered it. An `is_answer` quantity is hidden in exercises. An `is_intermediate`
    quantity gets its own equation in every derivation that uses it. `tag` makes `key` unique among equal
    names.
    """

    def __init__(
        self,
        name: Node,
        value: Value | Term,
        description: str = "",
        *,
        derive: Callable[[], Term | Node | None] | None = None,
        source_spans: Sequence[SourceSpans] | None = None,
        color: ColorRole = "",
        literal: str = "",
        is_answer: bool | None = None,
        is_intermediate: bool = False,
        tag: str = "",
    ) -> None:
        super().__init__(value.value if isinstance(value, Term) else value)
        self._derivation = value if isinstance(value, Term) else derive
        self.name = name
        self.description = description
        self.source_spans = source_spans
        self.color = color
        self.literal = literal
        self.is_answer = self._derivation is not None if is_answer is None else is_answer
        self.is_intermediate, self.is_deferred, self._tag = is_intermediate, derive is not None, tag

    @cached_property
    def derivation(self) -> Term | Node | None:
        return self._derivation() if callable(self._derivation) else self._derivation

    @cached_property
    def key(self) -> str:
        return render_text(self.name) + self._tag

    def to_node(self, with_decimal: bool = False) -> Number:
        return Number(self.value, self.key, self.literal, self.is_answer, with_decimal, self)

    def apply_color(self, node: Node) -> Node:
        return node if self.color == "" else Styled(node, self.color)

    def iter_operands(self) -> Iterator[Quantity]:
        """Yield the named operands of the derivation, from left to right."""
        stack = [self.derivation]
        while stack:
            term = stack.pop()
            if isinstance(term, Quantity):
                yield term
            elif isinstance(term, Term) and term.sign:
                stack += [term.right, term.left]

    def collect_source_spans(self) -> list[SourceSpans]:
        """Return `source_spans`, or those of the operands if it is None."""
        if self.source_spans is not None:
            return list(self.source_spans)
        operands = (operand for operand in dict.fromkeys(self.iter_operands()) if not operand.is_deferred)
        return [spans for operand in operands for spans in operand.collect_source_spans()]


def to_object_array(items: Any) -> NDArray[Any]:
    """Return `items` as an object array, so that NumPy applies their Python operators."""
    return np.array(items, dtype=object)


def limit_precision(values: NDArray[Any], max_denominator: int = 10**12) -> NDArray[Any]:
    """Return `values` as floats if any is a float or has a denominator of `max_denominator` or more.

    Each EM step multiplies the number of digits of an exact fraction.
    """
    is_exact = all(
        not isinstance(value, float) and value.denominator < max_denominator for value in values.flat
    )
    return values if is_exact else values.astype(float)
