"""Held-out estimation: p_d = t_r / (N_r |H|).

N_r words have count r in the first half of the text, and occur t_r times in the second half, H.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.counting import count_words
from lmstudio.core.ngram.rules import Rule
from lmstudio.core.ngram.smoother import FitResult, Smoother, TrainingContext
from lmstudio.core.tokenization.vocabulary import START


@dataclass(frozen=True)
class HeldOut(Smoother):
    """Learns from the second half of the text what a count in the first half is worth. Order 1 only."""

    title = "Held-out"
    forms = ("backoff",)
    only_order = 1

    def fit(self, training: TrainingContext) -> FitResult:
        text = training.text
        tokens, sentences, has_end_marker = (
            text.encode_all(training.progress).tokens,
            text.sentences,
            text.options.markers,
        )
        prediction_count = len(tokens) - sentences.sentence_count
        split_index = max(prediction_count // 2, 1)
        # The split offset is `split_index` predictions plus the <s> of each sentence that they reach.
        start_marker_count = bisect_left(
            range(sentences.sentence_count),
            split_index,
            key=lambda i: sentences.sentence_starts[i] + i * has_end_marker,
        )
        first_half, second_half = np.split(tokens, [split_index + start_marker_count])
        statistics = training.get_statistics(
            text.count_stream(TokenStream(first_half, np.array([0, len(first_half)])), training.progress)
        )
        if split_index == prediction_count:
            return FitResult(statistics, [Rule()], ["One token has no second half, so its count stands."])
        counts = statistics.count_tables[0].raw
        class_sizes = np.bincount(counts).astype(float)
        class_sizes[0] = text.vocabulary_size - class_sizes[1:].sum()
        held_out_counts = count_words(second_half, len(counts))
        held_out_counts[START] = 0
        class_totals = np.bincount(counts, held_out_counts)

        # Pool a count class with t_r = 0 into the next higher class with t_r > 0, or else into the last.
        pool_indices = np.minimum(
            np.cumsum(class_totals > 0) - (class_totals > 0), np.count_nonzero(class_totals) - 1
        )
        mean_counts = (np.bincount(pool_indices, class_totals) / np.bincount(pool_indices, class_sizes))[
            pool_indices
        ]
        adjusted_counts = mean_counts * split_index / (prediction_count - split_index)
        notes = [
            f"Counted the first {split_index:,} tokens, "
            f"and weighed them on the other {prediction_count - split_index:,}."
        ]
        if pooled_count := np.count_nonzero((class_totals == 0) & (class_sizes > 0)):
            notes.append(f"{pooled_count} count classes never recurred, and were pooled with a neighbour.")
        return FitResult(
            statistics,
            [Rule(discounts=tuple((np.arange(len(mean_counts)) - adjusted_counts)[1:].tolist()))],
            notes,
        )
