"""Modified Kneser-Ney, as KenLM's lmplz computes it: p_d = (a - D_a) / sum of a over S(h)."""

from dataclasses import dataclass
from fractions import Fraction

from lmstudio.builtin.smoothing.absolute import Absolute
from lmstudio.core.ngram.smoother import OrderCounts


@dataclass(frozen=True)
class KneserNey(Absolute):
    """Discounts counts, and lets lower orders count contexts, not occurrences. Usually the best."""

    title = "Kneser-Ney"
    uses_continuation_counts = True

    def estimate_discounts(self, counts: OrderCounts) -> tuple[float, ...]:
        """Return D_j = j - (j + 1) Y t_{j+1} / t_j for j = 1, 2, 3 (Chen and Goodman 1998).

        t_j is the number of n-grams with count j in `counts`, and Y = t_1 / (t_1 + 2 t_2).
        """
        t = counts.n
        if t[1] and t[2] and t[3]:
            y = Fraction(t[1], t[1] + 2 * t[2])
            discounts = [j - (j + 1) * y * t[j + 1] / t[j] for j in (1, 2, 3)]
            if all(0 < discount < j for j, discount in enumerate(discounts, 1)):
                return tuple(map(float, discounts))
        counts.note("the counts give no usable discounts, so it used the fixed discounts 0.5, 1 and 1.5.")
        return 0.5, 1.0, 1.5
