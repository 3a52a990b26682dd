"""The numeric derivation of a word's probability. `core.explanation.ladder` formats it for display."""

from dataclasses import dataclass
from typing import Literal

from lmstudio.core.serialization.stored_names import serialized


@serialized("discount denominator lambda_ bucket adjustment")
@dataclass(frozen=True)
class Discounting:
    """The parameters of a step's share: `lambda_` * (count - `discount`) / `denominator`."""

    discount: float
    denominator: float
    lambda_: float | None = None
    bucket: str = ""
    adjustment: str = ""


@serialized("word probability probability_below")
@dataclass(frozen=True)
class Successor:
    """A word seen after a context, with its terms p(w|h) and p(w|h') in the back-off weight's two sums."""

    word: str
    probability: float
    lower_order_probability: float


@serialized(
    "order context share weight probability listed context_listed count context_count followers raw_count"
    " raw_context_count continuation rare_dropped discounting leftover unseen_below summed "
    "likeliest_followers"
)
@dataclass(frozen=True)
class Step:
    """One n-gram order of an explanation: `probability` = `share` + `weight` * (the next step's probability).

    Order 0 is the uniform distribution. `count` and `context_count` are the values in the formula, which
    differ from the raw counts under Kneser-Ney; they are None in a model without counts. In back-off form,
    `weight` = `reserved_mass` / `lower_order_unseen_mass`. Each of those is 1 minus a sum of `term_count`
    terms, the largest of which are in `top_successors`.
    """

    order: int
    context: tuple[str, ...]
    share: float
    weight: float
    probability: float
    is_listed: bool = False
    is_context_listed: bool = False
    count: int | None = None
    context_count: int | None = None
    successor_count: int | None = None
    raw_count: int | None = None
    raw_context_count: int | None = None
    continuation: bool = False
    has_cutoff: bool = False
    discounting: Discounting | None = None
    reserved_mass: float | None = None
    lower_order_unseen_mass: float | None = None
    term_count: int = 0
    top_successors: tuple[Successor, ...] = ()


@serialized("name weight probability note explanation")
@dataclass(frozen=True)
class Part:
    """One term of a mixture, `weight` * `probability`. `note` briefly describes the evidence that it used."""

    name: str
    weight: float
    probability: float
    note: str = ""
    explanation: Explanation | None = None


@serialized("word class_probability cached_probability divisor")
@dataclass(frozen=True)
class UnknownDivision:
    """One unknown word's share of `<unk>`: (`class_probability` - `cached_probability`) / `divisor`."""

    word: str
    class_probability: float
    cached_probability: float
    divisor: float


@serialized("token probability rank alternatives explanation")
@dataclass(frozen=True)
class Subword:
    """One token of a word. `alternatives` are the likeliest tokens at its position, with their probabilities.

    `explanation` is None under a neural model, which has no arithmetic to show.
    """

    token: str
    probability: float
    rank: int
    alternatives: tuple[tuple[str, float], ...]
    explanation: Explanation | None


@serialized("word context probability order form steps parts remarks division subwords boundaries")
@dataclass(frozen=True, repr=False)
class Explanation:
    """The derivation of p(`word` | `context`), where `order` is the order of the longest match.

    `steps` run from the highest order down; a mixture has `parts` instead. With a `division`, the steps or
    parts give p(`<unk>`), and `probability` is one word's share of it.

    Under a subword model, `probability` is the product over `subwords`, times B(h word) / B(h). `boundaries`
    has B(h), then B(h word).
    """

    word: str
    context: tuple[str, ...]
    probability: float
    order: int
    form: Literal["backoff", "interpolated", "mixture", "neural", "subwords"]
    steps: tuple[Step, ...] = ()
    parts: tuple[Part, ...] = ()
    remarks: tuple[str, ...] = ()
    division: UnknownDivision | None = None
    subwords: tuple[Subword, ...] = ()
    boundaries: tuple[float, float] | None = None

    def __repr__(self) -> str:
        condition = f" | {' '.join(self.context)}" if self.context else ""
        word = self.division.word if self.division else self.word
        return f"<p({word}{condition}) = {self.probability:.4g}, longest match {self.order}>"

    @property
    def terms(self) -> list[float]:
        """The contribution of each step or part. Their sum is the probability before any `division`."""
        if self.parts:
            return [part.weight * part.probability for part in self.parts]
        return [
            product * step.share for product, step in zip(self.cumulative_weights, self.steps, strict=True)
        ]

    @property
    def cumulative_weights(self) -> list[float]:
        """For each step, the product of the weights of the higher orders."""
        products = [1.0]
        for step in self.steps[:-1]:
            products.append(products[-1] * step.weight)
        return products

    @property
    def flat_weights(self) -> list[float]:
        """In interpolated form, the equivalent non-recursive weights, which sum to 1."""
        return [
            product * (1 - step.weight)
            for product, step in zip(self.cumulative_weights, self.steps, strict=True)
        ]
