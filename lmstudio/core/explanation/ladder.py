"""Convert an `Explanation` to a ladder: text and formulas, with a level per n-gram order or mixture part."""

from dataclasses import dataclass

from lmstudio.core.messages import format_count
from lmstudio.core.models.explanation import Explanation, Part, Step, Subword, UnknownDivision
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.notation.nodes import (
    Bracket,
    Node,
    Number,
    Prose,
    Quotient,
    Styled,
    UserWords,
    create_note,
    create_word_probability,
    join_nodes,
)
from lmstudio.core.notation.renderers import format_number, quote_phrase, render_latex, render_text


@dataclass(frozen=True)
class LadderLevel:
    """One n-gram order or mixture part of a ladder.

    `observation` describes the counts, `arithmetic` is the formula of the level's own share, and
    `lower_order_weight` that of the weight of the next level. `fraction` is the level's share of the word's
    probability. `source_ngram` is the n-gram to search for in the corpus, and `backoff_sums` expands the
    numerator and the denominator of the back-off weight. `details` are further lines that are always shown.
    """

    title: str
    ngram: tuple[str, ...]
    observation: str
    fraction: float
    arithmetic: Node = ""
    lower_order_weight: Node = ""
    backoff_sums: tuple[Node, ...] = ()
    comment: str = ""
    source_ngram: tuple[str, ...] = ()
    inner: Ladder | None = None
    details: tuple[Node, ...] = ()


@dataclass(frozen=True)
class Ladder:
    """The derivation of one probability. With `is_additive` the levels sum to it; otherwise one applies."""

    heading: str
    probability: str
    levels: tuple[LadderLevel, ...]
    formula: Node
    is_additive: bool
    remarks: tuple[str, ...]

    @classmethod
    def from_explanation(cls, explanation: Explanation) -> Ladder:
        """Create the levels, the total formula and the remarks for `explanation`."""
        if explanation.boundaries:
            return _create_word_ladder(explanation, *explanation.boundaries)
        division, probability = explanation.division, explanation.probability
        total = division.class_probability if division else probability
        fractions = [max(term, 0) / total if total else 0 for term in explanation.terms]
        if explanation.parts:
            levels = tuple(map(_create_part_level, explanation.parts, fractions, strict=True))
        else:
            pairs = zip(explanation.steps, fractions, strict=True)
            levels = tuple(_create_step_level(explanation, *pair) for pair in pairs)
        remarks = explanation.remarks
        if explanation.form == "interpolated" and len(levels) > 1:
            step_weights = zip(explanation.steps, explanation.flat_weights, strict=True)
            weights = ", ".join(
                f"{format_order(step.order)} {format_number(weight)}" for step, weight in step_weights
            )
            terms = " + ".join(format_number(term) for term in explanation.terms if term > 0) or "0"
            shares = f"The levels' shares of the total: {terms} = {format_number(total)}."
            remarks = (shares, f"As flat weights: {weights}.", *remarks)
        heading = create_word_probability(explanation.word, explanation.context)
        arithmetic = _create_total_formula(explanation)
        if division:
            levels = (*levels, _create_division_level(division, heading, arithmetic))
            heading = create_word_probability(division.word, explanation.context)
            dividend: Node = Number(total)
            if division.cached_probability:
                dividend = (dividend, " − ", Number(division.cached_probability))
            arithmetic = Quotient(dividend, _format_divisor(division))
        sides = filter(None, [heading, arithmetic, Styled(Number(probability), bold=True)])
        is_additive = explanation.form != "backoff" and total > 0
        return cls(
            render_text(heading),
            format_number(probability),
            levels,
            join_nodes(" = ", sides),
            is_additive,
            remarks,
        )

    @property
    def text(self) -> str:
        return render_text(self.formula)

    @property
    def latex(self) -> str:
        return render_latex(self.formula)


def _create_word_ladder(explanation: Explanation, mass_before: float, mass_after: float) -> Ladder:
    """Return the ladder of a word under a subword model: a level for each token, then its boundaries."""
    heading = create_word_probability(explanation.word, explanation.context)
    correction = Quotient(Number(mass_after), Number(mass_before))
    boundary_level = LadderLevel(
        "Word boundary",
        (),
        "",
        0,
        (
            Quotient("B(h word)", "B(h)"),
            " = ",
            correction,
            " = ",
            Styled(Number(mass_after / mass_before), bold=True),
        ),
        comment="B is the total probability of the tokens that start a word or end the text",
    )
    levels = [
        _create_subword_level(subword, number) for number, subword in enumerate(explanation.subwords, 1)
    ]
    factors = join_nodes(
        " × ", [*(Number(subword.probability) for subword in explanation.subwords), correction]
    )
    formula = join_nodes(" = ", [heading, factors, Styled(Number(explanation.probability), bold=True)])
    return Ladder(
        render_text(heading),
        format_number(explanation.probability),
        (*levels, boundary_level),
        formula,
        False,
        (),
    )


def _create_subword_level(subword: Subword, number: int) -> LadderLevel:
    inner = Ladder.from_explanation(subword.explanation) if subword.explanation else None
    alternatives = (
        (UserWords((token,)), " ", Number(probability)) for token, probability in subword.alternatives
    )
    details: list[Node] = [(Prose("likeliest: "), join_nodes(",  ", alternatives))]
    if inner and subword.explanation and subword.explanation.parts:
        details.append(
            Prose("shares: " + ", ".join(f"{level.title} {level.fraction:.0%}" for level in inner.levels))
        )
    arithmetic = (
        "p = ",
        Styled(Number(subword.probability), bold=True),
        _create_label(f", rank {subword.rank:,}"),
    )
    return LadderLevel(
        f"Token {number}", (subword.token,), "", 1, arithmetic, inner=inner, details=tuple(details)
    )


def _create_total_formula(explanation: Explanation) -> Node:
    """Return the formula that combines the steps or the parts of `explanation`."""
    steps = explanation.steps
    if explanation.parts:
        return join_nodes(" + ", map(_create_weighted_term, explanation.parts))
    if len(steps) <= 1:
        return ""
    if explanation.form == "backoff":
        return join_nodes(" × ", map(Number, [*(step.weight for step in steps[:-1]), steps[-1].share]))
    nested: Node = Number(steps[-1].share)
    is_sum = False
    for step in reversed(steps[:-1]):
        if step.is_context_listed:
            lower_order_term = (Number(step.weight), " × ", Bracket(nested) if is_sum else nested)
            nested, is_sum = (
                ((Number(step.share), " + ", lower_order_term), True)
                if step.is_listed
                else (lower_order_term, False)
            )
    return nested


def _format_divisor(division: UnknownDivision) -> str:
    return f"{division.divisor:,.0f}" if division.divisor >= 1000 else format_number(division.divisor)


def _create_division_level(division: UnknownDivision, heading: Node, arithmetic: Node) -> LadderLevel:
    """Return the last level: the class probability named `heading`, and what it is divided by."""
    description = f"shared by N = {_format_divisor(division)} unknown words"
    comment = "N is large enough that, with no context, no unknown word is likelier than a known one"
    if division.cached_probability:
        comment += (
            f"; the {format_number(division.cached_probability)} from recent pairs and triples is "
            "subtracted, since they do not record which unknown word occurred"
        )
    sides = filter(None, [heading, arithmetic, Styled(Number(division.class_probability), bold=True)])
    return LadderLevel("Any unknown word", (), description, 0, join_nodes(" = ", sides), comment=comment)


def _create_weighted_term(part: Part) -> Node:
    return (Number(part.weight), " × ", Number(part.probability))


def _create_part_level(part: Part, fraction: float) -> LadderLevel:
    term = ("weight ", _create_weighted_term(part), " = ", Number(part.weight * part.probability))
    inner = Ladder.from_explanation(part.explanation) if part.explanation else None
    return LadderLevel(part.name, (), part.note, fraction, term, inner=inner)


def _create_step_level(explanation: Explanation, step: Step, fraction: float) -> LadderLevel:
    title = format_order(step.order).capitalize()
    if step.order == 0:
        share = ("1 ÷ ", Number(round(1 / step.share)), " = ", Number(step.share))
        return LadderLevel(title, (), "every word alike", fraction, share)
    ngram = (*step.context, explanation.word)
    return LadderLevel(
        title,
        ngram,
        _describe_counts(step),
        fraction,
        _create_share_formula(step),
        _create_weight_formula(step, explanation.form == "backoff"),
        _create_backoff_sums(step),
        _describe_estimate(step),
        ngram if step.raw_count else step.context if step.raw_context_count else (),
    )


def _describe_counts(step: Step) -> str:
    """Describe how often the n-gram and the context of `step` occur in the training text."""
    if step.count is None:
        return "listed" if step.is_listed else "not listed"
    if step.count and step.continuation:
        predecessors_text = format_count(step.count, "different word")
        return f"follows {predecessors_text} (seen {_format_occurrences(step.raw_count or 0)})"
    if step.count:
        return f"seen {_format_occurrences(step.count)} in {step.context_count:,}"
    unseen_text = "never seen, or dropped as rare" if step.has_cutoff else "never seen"
    if not step.context:
        return unseen_text
    if not step.raw_context_count:
        return f"{quote_phrase(step.context)} was {unseen_text}"
    successors_text = format_count(step.successor_count or 0, "other word")
    occurrences = _format_occurrences(step.raw_context_count)
    return f"{unseen_text}; {quote_phrase(step.context)} occurs {occurrences}, before {successors_text}"


def _create_share_formula(step: Step) -> Node:
    """Return the formula lambda (c - D) / C(h) of `step`, omitting neutral terms."""
    discounting, share = step.discounting, Styled(Number(step.share), bold=True)
    if not step.is_listed and (step.weight or discounting is None):
        return ""
    if discounting is None:
        return (create_note("stored "), share)
    numerator: Node = Number(step.count or 0)
    if discounting.discount:
        numerator = (
            numerator,
            " − " if discounting.discount > 0 else " + ",
            Number(abs(discounting.discount)),
        )
    denominator = f"{discounting.denominator:,.3f}".rstrip("0").rstrip(".")
    weight = (Number(discounting.lambda_), " × ") if discounting.lambda_ is not None else ()
    return (weight, Quotient(numerator, denominator), " = ", share)


def _describe_estimate(step: Step) -> str:
    """Describe the unsmoothed estimate of `step`, and the origin of its weights."""
    count, total, discounting, notes = step.count, step.context_count, step.discounting, []
    if not step.is_listed and not step.weight:
        notes.append("nothing is left over for a word that was not seen here")
    if count and total:
        name = "continuation estimate" if step.continuation else "maximum likelihood"
        notes.append(f"{name} {count:,} ÷ {total:,} = {format_number(count / total)}")
    if discounting and discounting.adjustment:
        notes.append(f"the denominator is changed: {discounting.adjustment}")
    if discounting and discounting.lambda_ is not None:
        notes.append(
            f"λ = {format_number(discounting.lambda_)}"
            + f" (bucket: {discounting.bucket})" * bool(discounting.bucket)
        )
    elif discounting and step.weight and step.reserved_mass is None:
        notes.append("what the discounts left over is passed down")
    return "; ".join(notes)


def _create_weight_formula(step: Step, is_backoff: bool) -> Node:
    """Return the formula of the weight that `step` gives to the next lower order."""
    if step.weight == 0:
        return ""
    if not step.is_context_listed or (step.weight == 1 and not step.context_count):
        return _create_label("pass all down")
    discounting, weight = step.discounting, Styled(Number(step.weight), bold=True)
    if is_backoff:
        alpha = (
            _create_label("back off: "),
            ("α(", UserWords(step.context), ")") if step.context else "α",
            " = ",
        )
        if step.reserved_mass is None or step.lower_order_unseen_mass is None:
            return (alpha, weight)
        numerator, denominator = (
            (Number(step.reserved_mass), _create_label(" left over")),
            (Number(step.lower_order_unseen_mass), _create_label(" unseen below")),
        )
        return (alpha, Quotient(numerator, denominator), " = ", weight)
    if (
        discounting is None
        or discounting.lambda_ is None
        or abs(1 - discounting.lambda_ - step.weight) > 1e-6
    ):
        return (_create_label("pass down "), weight)
    return (_create_label("pass down "), "1 − λ", " = ", weight)


def _create_backoff_sums(step: Step) -> tuple[Node, ...]:
    """Return the numerator and the denominator of the back-off weight of `step` as sums.

    Each of `step.top_successors` has its own term, and the remaining successors share one.
    """
    if step.reserved_mass is None or step.lower_order_unseen_mass is None or not step.weight:
        return ()
    successors, omitted_count = step.top_successors, step.term_count - len(step.top_successors)

    def create_line(name: str, symbols: list[Node], values: list[float], result: float) -> Node:
        if omitted_count:
            symbols, values = (
                [*symbols, create_note(f"{omitted_count:,} more")],
                [*values, max(1 - sum(values) - result, 0.0)],
            )
        sides = (join_nodes(" − ", ["1", *terms]) for terms in (symbols, list(map(Number, values))))
        return join_nodes(" = ", [_create_label(name), *sides, Styled(Number(result), bold=True)])

    terms_at_order = [create_word_probability(successor.word, step.context) for successor in successors]
    lower_order_terms = [
        create_word_probability(successor.word, step.context[1:]) if step.context else "1/|V|"
        for successor in successors
    ]
    return (
        create_line(
            "left over",
            terms_at_order,
            [successor.probability for successor in successors],
            step.reserved_mass,
        ),
        create_line(
            "unseen below",
            lower_order_terms,
            [successor.lower_order_probability for successor in successors],
            step.lower_order_unseen_mass,
        ),
    )


def _create_label(text: str) -> Node:
    return Styled(Prose(text), size=0.8)


def _format_occurrences(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
