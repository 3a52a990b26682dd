"""Witten-Bell: p_d = c / (C(h) + |S(h)|)."""

from dataclasses import dataclass

from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import OrderCounts, Smoother


@dataclass(frozen=True)
class WittenBell(Smoother):
    """Leaves more over where many different words followed the context."""

    title = "Witten-Bell"

    def rule(self, counts: OrderCounts) -> Rule:
        return Rule(added_per_follower=1.0)
