"""Read text with a model's token options, and score it by shard or by line."""

__lazy_modules__ = ["lmstudio.core.corpus.corpus", "lmstudio.core.text.pipeline", "lmstudio.core.text.shards"]

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError
from lmstudio.core.models.evaluation import (
    Evaluation,
    UnknownMode,
    compute_evaluation,
    compute_unknown_mask,
    create_unknown_mask,
)
from lmstudio.core.models.language_model import LanguageModel, Scores
from lmstudio.core.models.log_sums import sum_log10
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.pipelining import map_pipelined
from lmstudio.core.text.pipeline import Source, read_corpus, read_shards
from lmstudio.core.text.shards import CorpusShard
from lmstudio.core.tokenization.tokenizer import Tokenizer

_SHARD_BYTES = 4 << 20


def read_corpus_for_model(
    model: LanguageModel, source: Source, progress: Progress = ignore_progress, **options: Any
) -> Corpus:
    """Read `source` with the token options of `model`, overridden by `options`."""
    return _retokenize(model, read_corpus(source, progress=progress, **vars(model.options) | options))


def read_shards_for_model(
    model: LanguageModel, source: Source, progress: Progress, **options: Any
) -> Iterator[CorpusShard]:
    """Read `source` as `read_corpus_for_model` does, in shards, so that memory use is bounded."""
    shards = read_shards(source, _SHARD_BYTES, progress=progress, **vars(model.options) | options)
    return (replace(shard, corpus=_retokenize(model, shard.corpus)) for shard in shards)


def evaluate_shards(model: LanguageModel, shards: Iterable[CorpusShard], progress: Progress) -> Evaluation:
    """Evaluate `model` on `shards`, carrying a document's history over to the next shard."""

    def attach_histories() -> Iterator[tuple[Corpus, IntArray]]:
        history: IntArray = np.empty(0, np.int32)
        for shard in shards:
            prefix = history[: len(history) * shard.is_continuation]
            yield shard.corpus, prefix
            if model.uses_document_history:
                stream = model.encode(shard.corpus.sentences).prepend_history(prefix)
                history = stream.get_history(model.history_length)

    def evaluate_shard(shard: tuple[Corpus, IntArray], worker_progress: Progress) -> Evaluation:
        corpus, prefix = shard
        stream = model.encode(corpus.sentences)
        prefixed_scores = model.score_stream(stream.prepend_history(prefix), worker_progress)
        scores = Scores(prefixed_scores.probabilities[len(prefix) :], prefixed_scores.orders[len(prefix) :])
        return compute_evaluation(
            model, stream, scores, compute_unknown_mask(model, corpus.sentences, stream), corpus.name
        )

    evaluations: list[Evaluation] = []
    map_pipelined(attach_histories(), evaluate_shard, evaluations.append, progress)
    total = sum(evaluations[1:], evaluations[0])
    if not total.predictions:
        raise InputError(f"{total.text_name}: there are no words to score")
    return total


def _retokenize(model: LanguageModel, corpus: Corpus) -> Corpus:
    """Return `corpus` in the tokens of the model's tokenizer, under the options that it was read with."""
    tokenizer = model.tokenizer.replace_options(**vars(corpus.options))
    sentences = tokenizer.retokenize(corpus.documents["text"], corpus.sentences)
    return corpus if sentences is corpus.sentences else replace(corpus, sentences=sentences)


class LineScores:
    """The scores of independent lines, such as a decoder's n-best list.

    Each line is one sentence and one document, so it does not affect the others. An empty line is only
    `</s>`. `log10` has the total log10 probability of each line.
    """

    def __init__(
        self,
        model: LanguageModel,
        lines: Sequence[str | None],
        tokenizer: Tokenizer,
        unknown: UnknownMode,
        progress: Progress = ignore_progress,
    ) -> None:
        encoded = model.encode_lines(lines, tokenizer, create_subrange(progress, 0, 0.5))
        self._model, self._stream, self._unknown_positions = model, encoded.stream, encoded.unknown_positions
        self._scores = model.score_stream(encoded.stream, create_subrange(progress, 0.5, 1))
        probabilities = self._scores.probabilities
        if unknown == "word":
            probabilities = model.compute_word_probabilities(self._scores, encoded.unknown_positions)
        self.log10 = sum_log10(probabilities, encoded.stream.document_starts)

    def to_table(self) -> pl.DataFrame:
        """Return each line's `log10`, number of `predictions` and number of `unknown` words."""
        starts = self._stream.document_starts
        unknown = np.diff(np.searchsorted(np.flatnonzero(self._compute_unknown_mask()), starts))
        return pl.DataFrame({"log10": self.log10, "predictions": np.diff(starts) - 1, "unknown": unknown})

    def compute_evaluation(self, text_name: str) -> Evaluation:
        return compute_evaluation(
            self._model, self._stream, self._scores, self._compute_unknown_mask(), text_name
        )

    def _compute_unknown_mask(self) -> BoolArray:
        return create_unknown_mask(self._model, self._stream, lambda: self._unknown_positions)
