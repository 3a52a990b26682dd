"""Data frames of a model's vocabulary, counts and discounts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lmstudio.core.errors import OptionError
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.backoff import sum_by_context
from lmstudio.core.ngram.estimation import NgramStatistics, estimate_order
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.trie import get_ngram_rows
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.tokenization.vocabulary import END, START


def build_vocabulary_table(model: LanguageModel) -> pl.DataFrame:
    """Return every word that can be predicted, most frequent first.

    A model without counts has the unigram `probability` instead of a `frequency`.
    """
    table = pl.DataFrame({"word": model.vocabulary.words})
    if (frequencies := model.compute_frequencies()) is None:
        table = table.with_columns(probability=model.get_unigram_probabilities())
    else:
        table = table.with_columns(frequency=frequencies)
    if isinstance(model, NgramModel) and model.count_tables:
        table.insert_column(1, pl.Series("count", model.count_tables[0].raw))
    unpredicted_ids = [START] if model.markers else [START, END]
    return table.filter(~pl.int_range(pl.len()).is_in(unpredicted_ids)).sort(
        table.columns[-1], descending=True, maintain_order=True
    )


def build_counts_table(model: LanguageModel, progress: Progress = ignore_progress) -> pl.DataFrame:
    """Return every counted n-gram of `model`, with its count and probability."""
    model = _require_counts(model)
    table = pl.concat(_iter_count_rows(model, progress))
    return table if model.uses_continuation_counts else table.drop("adjusted_count")


def iter_srilm_counts(model: LanguageModel, progress: Progress) -> Iterator[bytes]:
    """Yield the counts of `model` as SRILM writes them: an n-gram, a tab and its count on each line."""
    model = _require_counts(model)
    # SRILM counts <s>, which is never predicted, once for each sentence.
    if model.markers:
        yield f"<s>\t{model.count_tables[0].raw[END]}\n".encode()
    for rows in _iter_count_rows(model, progress):
        yield rows.select(pl.format("{}\t{}\n", "ngram", "count").str.join("")).item().encode()


def _require_counts(model: LanguageModel) -> NgramModel:
    if not (isinstance(model, NgramModel) and model.count_tables):
        raise OptionError(
            f"{model.title} has no counts: imported, mixed and adaptive models do not provide them"
        )
    return model


def _iter_count_rows(model: NgramModel, progress: Progress) -> Iterator[pl.DataFrame]:
    ranges = [
        (order, *bounds)
        for order, count_table in enumerate(model.count_tables, 1)
        for bounds in split_range(len(count_table.raw))
    ]
    return map_parallel(
        lambda arguments: _build_count_rows(model, *arguments), ranges, progress, "Listing n-grams"
    )


def _build_count_rows(model: NgramModel, order: int, start: int, stop: int) -> pl.DataFrame:
    words = [
        pl.lit(model.vocabulary.words.gather(ids))
        for ids in get_ngram_rows(model.tables.trie, order, start, stop).T
    ]
    count_table = model.count_tables[order - 1]
    return pl.select(
        order=pl.lit(order, pl.Int8),
        ngram=pl.concat_str(words, separator=" "),
        count=pl.Series(count_table.raw[start:stop]),
        adjusted_count=pl.Series(count_table.used[start:stop]),
        probability=pl.Series(model.tables.probabilities[order - 1][start:stop]),
    ).filter(pl.col("count") > 0)


def build_discounts_table(model: NgramModel, progress: Progress = ignore_progress) -> pl.DataFrame:
    """Return the mean discounted count, p_d(w|h) C(h), for each order and each count r from 0 to 9.

    For r = 0 it is the reserved count divided by the number of unseen n-grams.
    """
    tables, rows = model.tables, []
    statistics = NgramStatistics(tables.trie, (), model.count_tables, tables.vocabulary_size, model.markers)
    for n, (level, count_table, rule) in enumerate(
        zip(tables.trie, model.count_tables, model.rules, strict=True)
    ):
        step_progress = create_subrange(progress, n / model.order, (n + 1) / model.order)
        discounted_probabilities, reserved_masses = estimate_order(
            statistics, n, rule, np.empty(0), False, step_progress
        )
        totals = sum_by_context(level.starts, count_table.used, progress=step_progress)
        if len(count_table.dropped):
            totals += count_table.dropped[:, 1]
        sums, class_sizes = np.zeros((2, 11))
        for start, stop in split_range(len(level)):
            step_progress("Measuring discounts", 1)
            count_classes = np.minimum(count_table.used[start:stop], 10)
            sums += np.bincount(
                count_classes,
                discounted_probabilities[start:stop] * totals[level.find_parents(np.arange(start, stop))],
                11,
            )
            class_sizes += np.bincount(count_classes, minlength=11)
        sums[0] = (reserved_masses * totals).sum()
        class_sizes[0] = float(np.count_nonzero(totals)) * tables.vocabulary_size - class_sizes[1:].sum()
        rows += [(n + 1, r, sums[r] / class_sizes[r]) for r in range(10) if class_sizes[r]]
    return pl.DataFrame(rows, ["order", "count", "discounted"], orient="row")
