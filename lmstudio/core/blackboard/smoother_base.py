"""The base class of the boards' smoothers, and the estimates and names that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache

from lmstudio.core.blackboard.board_text import Ngram, TextCounts
from lmstudio.core.blackboard.equations import (
    render_equation,
)
from lmstudio.core.blackboard.general_formulas import LOWER_ORDER_COLOR
from lmstudio.core.blackboard.quantities import Quantity
from lmstudio.core.ngram.formulas import (
    compute_discounted_probability,
)
from lmstudio.core.notation.nodes import (
    SEEN_COLOR,
    ColorRole,
    Node,
    UserWords,
    create_word_probability,
)
from lmstudio.core.notation.renderers import quote_phrase
from lmstudio.core.tokenization.vocabulary import MARKERS, START


def estimate_maximum_likelihood(
    counts: TextCounts,
    word: str,
    context: Ngram,
    color: ColorRole,
    subscript: str = "ML",
    is_colored: bool = False,
) -> Quantity:
    """Return c(hw) / C(h) for `word` w and `context` h, or 0 if `context` is unseen.

    `color` highlights the counted text and, with `is_colored`, the estimate too.
    """
    name, tag = create_word_probability(word, context, subscript), counts.field * (counts.field != "text")
    total = counts.get_total(context, color, tag)
    if not total.value:
        return Quantity(
            name,
            0,
            f"{quote_phrase(context)} was never seen, so there is nothing to count.",
            source_spans=[],
            color=color if is_colored else "",
        )
    count = counts.get_count(context, word, color, tag)
    return Quantity(
        name,
        compute_discounted_probability(count, 0, total),
        source_spans=(count if count.value else total).source_spans,
        color=color if is_colored else "",
    )


class BoardSmoother(ABC):
    """A smoothed n-gram model of `counts`, whose one `parameter` is a discount or an additive constant."""

    title: str
    formula: Node

    def __init__(self, counts: TextCounts, order: int, parameter: Quantity) -> None:
        self.counts, self.order, self.parameter = counts, order, parameter
        self.get_probability = cache(self._compute_probability)
        self._get_total = cache(lambda context: counts.get_total(context, self._get_color(context)))

    @abstractmethod
    def _compute_probability(self, word: str, context: Ngram) -> Quantity:
        """Return p(`word` | `context`)."""

    @abstractmethod
    def format_heading(self, word: str, context: Ngram) -> str:
        """Return a sentence that says which case applies to `word` after `context`."""

    def iter_derivation_lines(self, word: str, context: Ngram) -> Iterator[Node]:
        """Yield the lines that derive p(`word` | `context`)."""
        yield render_equation(self.get_probability(word, context), is_result=True)

    def _is_highest_order(self, context: Ngram) -> bool:
        return len(context) == self.order - 1 or context[:1] == (MARKERS[START],)

    def _get_color(self, context: Ngram) -> ColorRole:
        return SEEN_COLOR if self._is_highest_order(context) else LOWER_ORDER_COLOR


def format_function_call(name: str, context: Ngram) -> Node:
    return (name, "(", UserWords(context), ")")


def defer_to_shorter_context(smoother: BoardSmoother, word: str, context: Ngram, subscript: str) -> Quantity:
    """Return the probability of `word` after the unseen `context`, which is that of the shorter context."""
    return Quantity(
        create_word_probability(word, context, subscript),
        smoother.get_probability(word, context[1:]),
        f"{quote_phrase(context)} was never seen, so all of the probability passes down.",
    )


def format_case(counts: TextCounts, word: str, context: Ngram, seen_action: str, unseen_action: str) -> str:
    successors, ngram = counts.get_successors(context), quote_phrase((*context, word))
    if not successors:
        return f"{quote_phrase(context)} was never seen, so use a shorter context"
    if word in successors:
        return f"{ngram} was seen, so {seen_action}"
    return f"{ngram} was never seen, so {unseen_action}"
