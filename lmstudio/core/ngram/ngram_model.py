"""The n-gram model: probability tables, with the counts and rules from which they were estimated."""

__lazy_modules__ = [
    "lmstudio.core.models.explanation",
    "lmstudio.core.ngram.coverage",
    "lmstudio.core.ngram.tracing",
]

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lmstudio.core.arrays import FloatArray
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.models.language_model import (
    IncrementalScorer,
    LanguageModel,
    NgramConvertible,
    Predictor,
    Scores,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.coverage import compute_coverage_evidence
from lmstudio.core.ngram.estimation import OrderCountTable
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.rules import FORM_NAMES, Form, Rule
from lmstudio.core.ngram.tracing import trace_word
from lmstudio.core.ngram.trie import MISSING, match_ngrams
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_one_of, require_range
from lmstudio.core.tokenization.vocabulary import UNKNOWN


@stored("NgramModel", "tables form origin tallies rules continuation")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NgramModel(LanguageModel, Predictor, NgramConvertible):
    """An n-gram language model.

    A trained model has a count table and a rule per order. A pruned model retains only the count tables.
    """

    tables: ProbabilityTables
    form: Form
    origin: Literal["trained", "imported", "flattened"]
    count_tables: tuple[OrderCountTable, ...] = ()
    rules: tuple[Rule, ...] = ()
    uses_continuation_counts: bool = False

    @property
    def order(self) -> int:
        return len(self.tables.trie)

    @property
    def summary(self) -> str:
        return FORM_NAMES[self.form] if self.origin == "trained" else self.origin

    @property
    def size(self) -> int:
        return sum(map(len, self.tables.trie))

    @property
    def is_imported(self) -> bool:
        return self.origin == "imported" and self.options.kind.verbatim

    @property
    def assumed_word_count(self) -> int:
        """The number of words by which an assumed vocabulary size exceeds the stored vocabulary."""
        return self.tables.vocabulary_size - count_predictable_words(len(self.vocabulary), self.markers)

    @property
    def unknown_word_count(self) -> int:
        return 1 if self.count_tables and self.count_tables[0].raw[UNKNOWN] else 1 + self.assumed_word_count

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        return Scores(*self.tables.score(stream.tokens, progress))

    @cached_property
    def stepper(self) -> IncrementalScorer:
        return self.tables.create_stepper(self.markers)

    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        return self.tables.compute_distribution(
            self.tables.find_context_nodes(stream.get_context(position, self.order - 1))
        )

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        return trace_word(self, stream, position)

    def compute_frequencies(self) -> FloatArray | None:
        return (
            self.count_tables[0].raw / max(int(self.count_tables[0].raw.sum()), 1)
            if self.count_tables
            else None
        )

    def get_unigram_probabilities(self) -> FloatArray:
        return self.tables.probabilities[0].astype(np.float64)

    def compute_token_weights(self, stream: TokenStream) -> FloatArray:
        """Return the weights of each token's seen contexts, longest first; NaN where none is applied."""
        nodes = match_ngrams(self.tables.trie, stream.tokens)
        weights = np.full((len(stream.tokens), self.order - 1), np.nan)
        for n in range(1, self.order):
            is_used = nodes[n - 1, :-1] != MISSING
            if self.form == "backoff":
                is_used &= nodes[n, 1:] == MISSING
            weights[1:][is_used, -n] = self.tables.weights[n][nodes[n - 1, :-1][is_used]]
        return weights

    def compute_training_evidence(self, stream: TokenStream) -> FloatArray:
        return compute_coverage_evidence(self.tables, self.count_tables, self.markers, stream)

    def flattened(self, progress: Progress = ignore_progress) -> NgramModel:
        return self

    def validate(self) -> None:
        require_equal(self, "len(tables.trie[0])", len(self.tables.trie[0]), len(self.vocabulary))
        require_range(self, "assumed_words", self.assumed_word_count, ge=0)
        require_one_of(self, "len(tallies)", len(self.count_tables), (0, self.order))
        require_one_of(self, "len(rules)", len(self.rules), (0, len(self.count_tables)))
        for index, (counts, level) in enumerate(zip(self.count_tables, self.tables.trie, strict=False)):
            for name, array, shapes in (
                ("raw", counts.raw, [(len(level),)]),
                ("used", counts.used, [(len(level),)]),
                ("dropped", counts.dropped, [(0, 3), (level.context_count, 3)]),
            ):
                require_one_of(self, f"tallies[{index}].{name}.shape", array.shape, shapes)
                require_range(self, f"tallies[{index}].{name}", array, ge=0)


def count_predictable_words(vocabulary_length: int, markers: bool) -> int:
    """Return |V|, which excludes `<s>`, and includes `</s>` only with `markers`."""
    return vocabulary_length - (1 if markers else 2)


def format_order(order: int) -> str:
    """Return the name of `order`, such as "bigram" or "5-gram"."""
    return {0: "uniform", 1: "unigram", 2: "bigram", 3: "trigram"}.get(order, f"{order}-gram")
