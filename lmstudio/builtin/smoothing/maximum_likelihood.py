"""Maximum likelihood: p = c / C(h)."""

from dataclasses import dataclass

from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import OrderCounts, Smoother


@dataclass(frozen=True)
class MaximumLikelihood(Smoother):
    """No smoothing: a word never seen after its context has probability 0."""

    title = "Maximum likelihood"
    forms = ("backoff",)
    smooths = False

    def rule(self, counts: OrderCounts) -> Rule:
        return Rule(keeps_zeros=True)
