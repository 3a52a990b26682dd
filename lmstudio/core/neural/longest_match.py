"""The unsmoothed estimate c(h w) / C(h), where h is the longest context that the training text has."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.messages import format_count
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.trie import MISSING, match_ngrams
from lmstudio.core.notation.renderers import quote_phrase


@dataclass(frozen=True, eq=False)
class LongestMatchModel:
    """The relative frequencies of the raw counts of `smoothed`."""

    smoothed: NgramModel

    @cached_property
    def _context_counts(self) -> list[IntArray]:
        """C(h) of each context, indexed by the context's length."""
        return [
            np.diff(lengths_to_offsets(counts.raw)[level.starts])
            for level, counts in zip(self.smoothed.tables.trie, self.smoothed.count_tables, strict=True)
        ]

    @cached_property
    def unsmoothed(self) -> NgramModel:
        """A back-off model in which a seen context has weight 0. It retains the smoothed unigram."""
        tables = self.smoothed.tables
        probabilities, weights = [tables.probabilities[0]], [tables.weights[0]]
        for length in range(1, self.smoothed.order):
            totals, counts = self._context_counts[length], self.smoothed.count_tables[length].raw
            denominators = np.repeat(totals, np.diff(tables.trie[length].starts))
            probabilities.append((counts / denominators).astype(np.float32))
            weights.append((totals == 0).astype(np.float32))
        tables = replace(tables, probabilities=tuple(probabilities), weights=tuple(weights))
        return replace(
            self.smoothed, tables=tables, form="backoff", origin="flattened", count_tables=(), rules=()
        )

    def match_contexts(self, tokens: IntArray) -> IntArray:
        """Return C(h) and the number of successors of h, with shape (2, context lengths, tokens).

        h is the context of that length before each of `tokens`. Both are 0 if it is unseen or empty.
        """
        trie = self.smoothed.tables.trie
        nodes, counts = match_ngrams(trie, tokens)[:, :-1], np.zeros((2, len(trie), len(tokens)), np.int64)
        for length in range(1, len(trie)):
            indices = np.flatnonzero(nodes[length - 1] != MISSING)
            contexts, starts = nodes[length - 1, indices], trie[length].starts
            counts[0, length, indices + 1] = self._context_counts[length][contexts]
            counts[1, length, indices + 1] = starts[contexts + 1] - starts[contexts]
        return counts


def describe_longest_match(explanation: Explanation) -> str:
    """State the counts of the longest seen context in `explanation`, which the smoothed model gave."""
    for step in explanation.steps:
        if step.context and step.raw_context_count:
            occurrences = format_count(step.raw_context_count, "occurrence")
            return f"follows {step.raw_count or 0:,} of {occurrences} of {quote_phrase(step.context)}"
    return "no context was seen, so this is the unigram"
