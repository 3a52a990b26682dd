from dataclasses import dataclass

from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import OrderCounts, Smoother
from lmstudio.core.options import option


@dataclass(frozen=True)
class Linear(Smoother):
    """Every context gives up the same share of its counts."""

    title = "Linear discounting"

    given_up: float = option(0.25, "The share that goes to the shorter context.", least=0.01, most=0.99)

    def rule(self, counts: OrderCounts) -> Rule:
        return Rule(lambdas=(1 - self.given_up,))
