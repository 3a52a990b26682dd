"""An exact n-gram model in fractions, written directly from the formulas as a test reference."""

from collections import Counter
from fractions import Fraction
from functools import cache


class ReferenceModel:
    def __init__(self, lines, order, method, form, lambda_=Fraction(1, 2), cutoffs=(1,)):
        self.min_counts = [0, *cutoffs, *[cutoffs[-1]] * order]
        self.order, self.method, self.form, self.lambda_ = order, method, form, lambda_
        sentences = [("<s>", *line.split(), "</s>") for line in lines]
        self.words = sorted({word for sentence in sentences for word in sentence[1:]} | {"<unk>"})
        self.raw = Counter(
            sentence[start : start + n]
            for sentence in sentences
            for n in range(1, order + 1)
            for start in range(n == 1, len(sentence) - n + 1)
        )
        self.counts = Counter(self.raw)
        if method == "kneser-ney":
            continuation_counts = Counter(ngram[1:] for ngram in self.raw)
            self.counts = Counter(
                {
                    g: c if len(g) == order or g[0] == "<s>" else continuation_counts[g]
                    for g, c in self.raw.items()
                }
            )
        self.compute_discounted, self.compute_probability = (
            cache(self.compute_discounted),
            cache(self.compute_probability),
        )

    def compute_discount(self, order, count):
        n = Counter(c for ngram, c in self.counts.items() if len(ngram) == order)
        if self.method == "kneser-ney":
            discounts = [Fraction(1, 2), 1, Fraction(3, 2)]
            if n[1] and n[2] and n[3]:
                y = Fraction(n[1], n[1] + 2 * n[2])
                estimated = [j - (j + 1) * y * n[j + 1] / n[j] for j in (1, 2, 3)]
                if all(0 < d < j for j, d in enumerate(estimated, 1)):
                    discounts = estimated
            return discounts[min(count, 3) - 1]
        for k in range(7, 0, -1) if self.method == "katz" else ():
            try:
                a = Fraction((k + 1) * n[k + 1], n[1])
                d = [(Fraction((r + 1) * n[r + 1], r * n[r]) - a) / (1 - a) for r in range(1, k + 1)]
            except ZeroDivisionError:
                continue
            if all(0 < ratio <= 1 for ratio in d) and all(r * d[r - 1] < (r + 1) * d[r] for r in range(1, k)):
                return count * (1 - d[count - 1]) if count <= k else 0
        return Fraction(n[1], n[1] + 2 * n[2]) if n[1] and n[2] else Fraction(1, 2)

    def compute_discounted(self, context):
        successor_counts = {
            word: self.counts[*context, word] for word in self.words if self.counts[*context, word]
        }
        total = Fraction(sum(successor_counts.values()))
        if self.method == "mle":
            return {w: c / total for w, c in successor_counts.items()}
        if self.method == "lidstone":
            discounted = {
                w: (c + self.lambda_) / (total + self.lambda_ * len(self.words))
                for w, c in successor_counts.items()
            }
        elif self.method == "witten-bell":
            discounted = {w: c / (total + len(successor_counts)) for w, c in successor_counts.items()}
        elif self.method == "jelinek-mercer":
            discounted = {w: self.lambda_ * c / total for w, c in successor_counts.items()}
        else:
            discounted = {
                w: (c - self.compute_discount(len(context) + 1, c)) / total
                for w, c in successor_counts.items()
            }
        discounted = {
            w: probability
            for w, probability in discounted.items()
            if self.raw[*context, w] >= self.min_counts[len(context)]
        }
        if self.form == "backoff" and len(discounted) == len(self.words):
            return {w: probability / sum(discounted.values()) for w, probability in discounted.items()}
        if sum(discounted.values()) == 1:
            total += self.lambda_ * len(self.words) * (self.method == "lidstone")
            return {w: probability * total / (total + 1) for w, probability in discounted.items()}
        return discounted

    def compute_probability(self, word, context):
        def get_lower_probability(other):
            return self.compute_probability(other, context[1:]) if context else Fraction(1, len(self.words))

        discounted = self.compute_discounted(context)
        reserved_mass = Fraction(1) - sum(discounted.values())
        if self.form == "interpolated":
            return discounted.get(word, 0) + reserved_mass * get_lower_probability(word)
        if word in discounted or reserved_mass == 0:
            return discounted.get(word, 0)
        return reserved_mass / (1 - sum(map(get_lower_probability, discounted))) * get_lower_probability(word)
