"""The smoothers of the back-off board, evaluated on `Quantity` values so that each step can be displayed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from lmstudio.core.blackboard import general_formulas
from lmstudio.core.blackboard.board_text import Ngram, TextCounts, count_training_ngrams
from lmstudio.core.blackboard.equations import (
    render_definition,
    render_equation,
    render_expansion,
    render_name,
    render_value,
)
from lmstudio.core.blackboard.general_formulas import LOWER_ORDER_COLOR
from lmstudio.core.blackboard.number_parsing import parse_parameter
from lmstudio.core.blackboard.quantities import Quantity, SourceSpans, Term
from lmstudio.core.blackboard.setups import BackoffSetup
from lmstudio.core.blackboard.smoother_base import (
    BoardSmoother,
    defer_to_shorter_context,
    estimate_maximum_likelihood,
    format_case,
    format_function_call,
)
from lmstudio.core.ngram.formulas import (
    compute_backoff_weight,
    compute_discounted_probability,
    compute_reserved_mass,
    interpolate,
)
from lmstudio.core.ngram.probability_tables import apply_backoff
from lmstudio.core.notation.nodes import (
    SEEN_COLOR,
    UNSEEN_COLOR,
    Node,
    Script,
    create_note,
    create_probability,
    create_word_probability,
)
from lmstudio.core.notation.renderers import quote_phrase

# The largest successor count for which both sums of alpha are written inside one fraction.
_MAX_INLINE_TERMS = 3


class MaximumLikelihoodSmoother(BoardSmoother):
    """Relative frequencies after the longest seen context."""

    title, formula = "Maximum likelihood", general_formulas.MAXIMUM_LIKELIHOOD

    def _compute_probability(self, word: str, context: Ngram) -> Quantity:
        if self.counts.get_successors(context):
            return estimate_maximum_likelihood(self.counts, word, context, self._get_color(context))
        return defer_to_shorter_context(self, word, context, "B")

    def format_heading(self, word: str, context: Ngram) -> str:
        return format_case(self.counts, word, context, "count and divide", "maximum likelihood rules it out")

    def iter_derivation_lines(self, word: str, context: Ngram) -> Iterator[Node]:
        probability = self.get_probability(word, context)
        if not self.counts.get_successors(context):
            yield render_definition(probability)
            yield from self.iter_derivation_lines(word, context[1:])
            return
        yield render_equation(probability, is_result=True)
        if not probability.value:
            yield create_note(
                "One zero makes the whole sentence impossible. "
                "Raise the discount to keep some probability for unseen words."
            )


class AdditiveSmoother(BoardSmoother):
    """Add-lambda smoothing, (c + lambda) / (C(h) + lambda |V|), which uses no shorter context."""

    title, formula = "Add-λ", general_formulas.ADD_LAMBDA

    def _compute_probability(self, word: str, context: Ngram) -> Quantity:
        if not self.parameter.value:
            return estimate_maximum_likelihood(self.counts, word, context, SEEN_COLOR)
        count = self.counts.get_count(context, word, SEEN_COLOR)
        count.color = self._get_total(context).color = SEEN_COLOR
        vocabulary_size = Quantity(
            "|V|",
            len(self.counts.vocabulary),
            "The different words, with </s> and <unk>.",
            color=UNSEEN_COLOR,
        )
        constant = self._get_constant()
        return Quantity(
            create_word_probability(word, context),
            (count + constant) / (self._get_total(context) + constant * vocabulary_size),
        )

    def _get_constant(self) -> Any:
        return self.parameter

    def format_heading(self, word: str, context: Ngram) -> str:
        return f"Add {self.parameter.literal or 0} to the count of every word, seen or not"


class AddOneSmoother(AdditiveSmoother):
    """Add-lambda smoothing with the constant 1."""

    title, formula = "Add-one", general_formulas.ADD_ONE

    def _get_constant(self) -> Any:
        return 1


class KneserNeySmoother(BoardSmoother):
    """Interpolated Kneser-Ney with one discount. The unigram is the undiscounted continuation probability."""

    title, formula = "Kneser-Ney", general_formulas.KNESER_NEY

    def __init__(self, counts: TextCounts, order: int, parameter: Quantity) -> None:
        super().__init__(counts, max(order, 2), parameter)
        # `_continuation_spans[h][w]` has one occurrence of each distinct n-gram that extends hw to the left.
        self._continuation_spans: dict[Ngram, dict[str, list[tuple[int, int]]]] = defaultdict(dict)
        for context, successors in counts.spans.items():
            for word, spans in successors.items() if context else ():
                self._continuation_spans[context[1:]].setdefault(word, []).append(spans[0])
        self.get_interpolation_weight = cache(self._compute_interpolation_weight)

    def _get_adjusted_count(self, context: Ngram, word: str) -> Quantity:
        if self._is_highest_order(context):
            return self.counts.get_count(context, word, SEEN_COLOR)
        spans = self._continuation_spans[context].get(word, [])
        return Quantity(
            format_function_call("T", ("•", *context, word)),
            len(spans),
            f"The different words seen before {quote_phrase((*context, word))}.",
            source_spans=[SourceSpans(self.counts.field, spans, LOWER_ORDER_COLOR)],
        )

    def _get_adjusted_total(self, context: Ngram) -> Quantity:
        if self._is_highest_order(context):
            return self._get_total(context)
        return Quantity(
            format_function_call("T", ("•", *context, "•")),
            sum(map(len, self._continuation_spans[context].values())),
            "The different n-grams of this form.",
            source_spans=[],
        )

    def _compute_interpolation_weight(self, context: Ngram) -> Quantity:
        successor_count = Quantity(
            format_function_call("T", (*context, "•")),
            len(self.counts.get_successors(context)),
            f"The different words seen after {quote_phrase(context)}.",
        )
        return Quantity(
            format_function_call("γ", context),
            self.parameter * successor_count / self._get_adjusted_total(context),
            "What the discount takes from the seen words.",
            source_spans=self._get_total(context).source_spans,
            color=UNSEEN_COLOR,
        )

    def _compute_probability(self, word: str, context: Ngram) -> Quantity:
        if not self.counts.get_successors(context):
            return defer_to_shorter_context(self, word, context, "KN")
        count, total = self._get_adjusted_count(context, word), self._get_adjusted_total(context)
        if not context:
            description = "The share of the different bigrams that end in this word."
            name = create_word_probability(word, (), "cont")
            return Quantity(name, count / total, description, color=LOWER_ORDER_COLOR)
        local_term = Quantity(
            create_word_probability(word, context, "d"),
            compute_discounted_probability(count, self.parameter if count.value else 0, total),
            color=self._get_color(context),
        )
        lower_probability = self.get_probability(word, context[1:])
        return Quantity(
            create_word_probability(word, context, "KN"),
            interpolate(local_term, self.get_interpolation_weight(context), lower_probability),
        )

    def format_heading(self, word: str, context: Ngram) -> str:
        return "Discount, and add a share by the word's contexts. T counts different n-grams"

    def iter_derivation_lines(self, word: str, context: Ngram) -> Iterator[Node]:
        probability = self.get_probability(word, context)
        if not context:
            yield render_equation(probability)
            return
        if self._is_highest_order(context):
            yield render_definition(probability)
        if self.counts.get_successors(context):
            yield render_equation(self.get_interpolation_weight(context))
        yield from self.iter_derivation_lines(word, context[1:])
        yield render_equation(probability, _expand_local_term, is_result=self._is_highest_order(context))


def _expand_local_term(quantity: Quantity) -> Node:
    """Render the discounted estimate as its fraction, and an operand with its own line as its value."""
    return render_expansion(quantity) if quantity.key.startswith("p_d(") else render_value(quantity)


class BackoffSmoother(BoardSmoother):
    """Absolute discounting with back-off. The mass that the unigram reserves goes to `<unk>`."""

    title, formula = "Back-off", general_formulas.BACKOFF

    def __init__(self, counts: TextCounts, order: int, parameter: Quantity) -> None:
        super().__init__(counts, order, parameter)
        self.get_backoff_weight = cache(self._compute_backoff_weight)
        self.get_reserved_mass = cache(self._compute_reserved_mass)
        self.get_lower_order_mass = cache(self._compute_lower_order_mass)

    def format_heading(self, word: str, context: Ngram) -> str:
        return format_case(self.counts, word, context, "discount its count", "back off")

    def iter_derivation_lines(self, word: str, context: Ngram) -> Iterator[Node]:
        successors, probability = self.counts.get_successors(context), self.get_probability(word, context)
        is_result = self._is_highest_order(context)
        if word in successors and is_result:
            yield render_equation(estimate_maximum_likelihood(self.counts, word, context, SEEN_COLOR))
            yield render_equation(probability, is_result=True)
            yield render_equation(self.get_reserved_mass(context), render_name, render_expansion)
        elif word in successors:
            yield render_equation(probability, render_value)
        elif not context:
            yield render_equation(probability, render_name, render_expansion, is_result=is_result)
        else:
            if is_result:
                yield render_definition(probability)
            if len(successors) > _MAX_INLINE_TERMS:
                for get_mass in (self.get_reserved_mass, self.get_lower_order_mass):
                    yield render_equation(get_mass(context), render_name, render_expansion)
                yield render_equation(self.get_backoff_weight(context), render_value)
            elif successors:
                yield render_equation(self.get_backoff_weight(context), render_name, render_expansion)
            yield from self.iter_derivation_lines(word, context[1:])
            yield render_equation(
                probability, *[render_name] * (not is_result), render_value, is_result=is_result
            )

    def _compute_probability(self, word: str, context: Ngram) -> Quantity:
        successors, name = self.counts.get_successors(context), create_word_probability(word, context, "B")
        if not successors:
            return defer_to_shorter_context(self, word, context, "B")
        if word in successors:
            count = self.counts.get_count(context, word, self._get_color(context))
            estimate = self._apply_discount(count, self.parameter, context)
            return Quantity(
                create_word_probability(word, context, "d"),
                estimate,
                source_spans=count.source_spans,
                color=self._get_color(context),
            )
        if context:
            return Quantity(
                name,
                apply_backoff(
                    None, self.get_backoff_weight(context), self.get_probability(word, context[1:])
                ),
            )
        return Quantity(
            name, self._compute_unigram_reserved_mass(), "The only unseen word gets all that is left over."
        )

    def _apply_discount(self, count: Term, discount: Term, context: Ngram) -> Any:
        total, successor_count = self._get_total(context), len(self.counts.get_successors(context))
        if successor_count < len(self.counts.vocabulary):
            return compute_discounted_probability(count, discount, total)
        # Every word follows the context, so no mass is reserved and the estimates are renormalized.
        discounted_total = total - successor_count * self.parameter
        return (
            compute_discounted_probability(count, discount, discounted_total)
            if discounted_total
            else compute_discounted_probability(count, 0, total)
        )

    def _compute_unigram_reserved_mass(self) -> Any:
        """Return 1 - sum_w p_d(w), with the sum over the vocabulary collapsed into one fraction."""
        type_count = Quantity(
            "|S|", len(self.counts.get_successors(())), "The different words seen, with </s>."
        )
        seen_mass = self._apply_discount(self._get_total(()), type_count * self.parameter, ())
        return compute_reserved_mass(
            [Quantity((Script("Σ", "w"), " ", create_probability("w", subscript="d")), seen_mass)]
        )

    def _compute_reserved_mass(self, context: Ngram) -> Quantity:
        """Return the numerator of alpha: the mass that discounting reserves after `context`."""
        description = "What the discount takes from the seen words."
        if not context:
            return Quantity("left over", self._compute_unigram_reserved_mass(), description)
        probabilities = [self.get_probability(word, context) for word in self.counts.rank_successors(context)]
        return Quantity(
            format_function_call("left over", context),
            compute_reserved_mass(probabilities),
            description,
            is_intermediate=True,
        )

    def _compute_lower_order_mass(self, context: Ngram) -> Quantity:
        """Return the denominator of alpha: the lower-order mass of the words unseen after `context`."""
        probabilities = [
            self.get_probability(word, context[1:]) for word in self.counts.rank_successors(context)
        ]
        description = f"What the level below gives to the words not seen after {quote_phrase(context)}."
        return Quantity(
            format_function_call("unseen below", context),
            compute_reserved_mass(probabilities),
            description,
            source_spans=[],
            is_intermediate=True,
        )

    def _compute_backoff_weight(self, context: Ngram) -> Quantity:
        masses = self.get_reserved_mass(context), self.get_lower_order_mass(context)
        is_inline = len(self.counts.get_successors(context)) <= _MAX_INLINE_TERMS
        weight = compute_backoff_weight(*(mass.derivation if is_inline else mass for mass in masses))
        description = "What is left over, divided by what the level below gives to the unseen words."
        return Quantity(
            format_function_call("α", context),
            weight,
            description,
            source_spans=self._get_total(context).source_spans,
            color=UNSEEN_COLOR,
        )


def create_smoother(setup: BackoffSetup) -> BoardSmoother:
    """Return the model of `setup.text` under `setup.method`."""
    # Kneser-Ney's unigram and the count matrix both need the bigrams.
    counts = count_training_ngrams(setup.text, max(setup.order, 2))
    if setup.method in ("add-one", "add-lambda"):
        text = "1" if setup.method == "add-one" else setup.lambda_.strip()
        constant = Quantity(
            "λ", parse_parameter(text, "λ", 100), "Added to every count.", literal=text, color=UNSEEN_COLOR
        )
        return (AddOneSmoother if setup.method == "add-one" else AdditiveSmoother)(
            counts, setup.order, constant
        )
    discount = Quantity(
        "D",
        parse_parameter(setup.discount, "the discount"),
        "The discount, taken from every count.",
        literal=setup.discount.strip(),
    )
    if setup.method == "kneser-ney":
        return KneserNeySmoother(counts, setup.order, discount)
    return (BackoffSmoother if discount.value else MaximumLikelihoodSmoother)(counts, setup.order, discount)
