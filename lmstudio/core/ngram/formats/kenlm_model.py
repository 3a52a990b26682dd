"""A KenLM binary file as a language model. A large file is memory-mapped and searched in place."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from lmstudio.core.arrays import ByteArray, FloatArray, IntArray
from lmstudio.core.errors import InputError, OptionError, translate_os_errors
from lmstudio.core.messages import format_count
from lmstudio.core.models.explanation import Explanation, Step
from lmstudio.core.models.language_model import (
    IncrementalScorer,
    LanguageModel,
    NgramConvertible,
    Predictor,
    Scores,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.unknown_words import MIN_PREDICTED_PROBABILITY
from lmstudio.core.ngram.formats.importing import (
    OrderValues,
    build_tables,
    warn_if_subwords,
)
from lmstudio.core.ngram.formats.kenlm_layout import (
    KenlmLayout,
    parse_layout,
    parse_token_options,
    read_words,
)
from lmstudio.core.ngram.formats.kenlm_search import NO_WORD, add_backoffs, decode_records, score_queries
from lmstudio.core.ngram.ngram_model import NgramModel, format_order
from lmstudio.core.ngram.probability_tables import ProbabilityTables, downcast_to_float32
from lmstudio.core.ngram.trie_assembly import TrieAssembler
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.memory_mapping import open_for_mapping
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization import container
from lmstudio.core.serialization.mapped_file import MappedFile
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_equal, require_range
from lmstudio.core.text.decoding import decode_bytes
from lmstudio.core.tokenization.tokenizer import RuleTokenizer
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, UNKNOWN, Vocabulary, find_word_indices

_CHUNK_TOKENS = 1 << 15
_NO_COUNTS_REMARK = "This model is a KenLM binary, which holds probabilities and weights but no counts."
_MAX_LOG10 = 300


@stored("KenlmModel", "data word_ids")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class KenlmModel(LanguageModel, Predictor):
    """The model in the bytes `data`. `word_ids[w]` is KenLM's id of word w of the vocabulary.

    A probing file stores only hashes of its n-grams, so it cannot list them.
    """

    data: ByteArray
    word_ids: IntArray

    @cached_property
    def layout(self) -> KenlmLayout:
        return parse_layout(self.data)

    @property
    def order(self) -> int:
        return len(self.layout.tables)

    @property
    def summary(self) -> str:
        return f"KenLM {self.layout.description}"

    @property
    def is_imported(self) -> bool:
        return self.options.kind.verbatim

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        tokens = stream.tokens
        probabilities, orders = np.empty(len(tokens)), np.empty(len(tokens), np.int8)

        def score_range(start: int, stop: int) -> None:
            context_length = min(start, self.order - 1)
            log10s, _, match_orders = self._score_tokens(tokens[start - context_length : stop])
            is_start = tokens[start:stop] == START
            log10s = log10s[context_length:]
            log10s[is_start] = 0
            probabilities[start:stop] = self._to_probabilities(log10s)
            orders[start:stop] = match_orders[context_length:] * ~is_start

        map_ranges_parallel(score_range, len(tokens), progress, "Scoring", _CHUNK_TOKENS)
        return Scores(probabilities, orders)

    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        self.require_unmodified()
        return self._compute_distribution(stream.get_context(position, self.order - 1))

    def get_unigram_probabilities(self) -> FloatArray:
        return self._compute_distribution(np.empty(0, np.int32))

    def compute_token_weights(self, stream: TokenStream) -> FloatArray:
        """Return the weights that each token backed off from, longest context first; NaN for the others."""
        _, backoffs, orders = self._score_tokens(stream.tokens)
        lengths = np.arange(1, self.order)
        is_used = (lengths <= orders[:-1, None]) & (lengths >= orders[1:, None])
        weights = np.full(backoffs.shape, np.nan)
        weights[1:][is_used] = self._to_probabilities(backoffs[:-1][is_used])
        return weights[:, ::-1]

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        self.require_unmodified()
        context, word = stream.get_context(position, self.order - 1), stream.tokens[position]
        if not self.markers:
            context = context[context != START]
        context_words = tuple(self.vocabulary[token] for token in context)
        log10s, backoffs, orders = self._score_tokens(np.append(context, word))
        order, steps = int(orders[-1]), list[Step]()
        total = probability = float(self._to_probabilities(log10s[-1:])[0])
        for length in range(len(context), order - 2, -1):
            step = Step(length + 1, context_words[len(context) - length :], 0.0, 1.0, probability)
            if length < order:
                step = replace(step, share=probability, weight=0.0, is_listed=True, is_context_listed=True)
            elif length <= orders[-2]:
                step = replace(step, weight=10 ** float(backoffs[-2, length - 1]), is_context_listed=True)
                probability /= step.weight or 1
            steps.append(step)
        return Explanation(
            self.vocabulary[word],
            context_words,
            total,
            order,
            "backoff",
            tuple(steps),
            (),
            (_NO_COUNTS_REMARK,),
        )

    @cached_property
    def stepper(self) -> IncrementalScorer:
        """The state is the longest stored n-gram that ends the text, as word ids."""

        def advance(context: tuple[int, ...], word: int) -> tuple[float, tuple[int, ...]]:
            if word == START or (word == END and not self.markers):
                return 0.0, (START,)
            tokens = (*context, word)
            log10s, _, orders = self._score_tokens(np.array(tokens))
            return float(log10s[-1]), (START,) if word == END else tokens[-min(orders[-1], self.order - 1) :]

        return IncrementalScorer((START,), advance, empty=())

    def flattened(self, progress: Progress = ignore_progress) -> LanguageModel:
        raise OptionError(
            f"{self.title} is a KenLM probing file, which stores hashes instead of n-grams, so its n-grams "
            "cannot be listed, pruned or converted. Use a trie file or the ARPA file"
        )

    def validate(self) -> None:
        require_array(self, "data", self.data, np.uint8, (self.data.size,))
        require_array(self, "word_ids", self.word_ids, np.int32, (len(self.vocabulary),))
        require_equal(self, "layout.is_trie", self.layout.is_trie, isinstance(self, KenlmTrieModel))
        require_range(self, "word_ids", self.word_ids, ge=0, lt=self.layout.tables[0]["count"])

    def _score_tokens(self, tokens: IntArray) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return each token's log10 probability, the weights of the n-grams that it ends, and its order."""
        history = self._encode_history(tokens)
        log10s, backoffs, orders = self._match(history[self.order - 1 :], history, 1)
        add_backoffs(log10s[1:], orders[1:], backoffs, 1)
        return log10s, backoffs, orders

    def _compute_distribution(self, context: IntArray) -> FloatArray:
        history = self._encode_history(context)[len(context) :]
        log10s, _, orders = self._match(self.word_ids.copy(), history, 0)
        if len(context):
            add_backoffs(log10s, orders, self._score_tokens(context)[1][-1:], 0)
        log10s[[START] if self.markers else [START, END]] = -np.inf
        return self._to_probabilities(log10s)

    def _encode_history(self, tokens: IntArray) -> IntArray:
        """Return KenLM's ids of `tokens`, after `order - 1` of NO_WORD."""
        history = np.full(self.order - 1 + len(tokens), NO_WORD, np.int32)
        self.word_ids.take(tokens, out=history[self.order - 1 :], mode="clip")
        return history

    def _match(
        self, words: IntArray, history: IntArray, stride: int
    ) -> tuple[FloatArray, FloatArray, IntArray]:
        layout = self.layout
        outputs = (
            np.empty(len(words)),
            np.zeros((len(words), self.order - 1), np.float32),
            np.empty(len(words), np.int8),
        )
        start_id = int(self.word_ids[START])
        score_queries(self.data, layout.tables, layout.is_trie, start_id, words, history, stride, *outputs)
        return outputs

    def _to_probabilities(self, log10s: FloatArray) -> FloatArray:
        if not log10s.max(initial=0) < _MAX_LOG10:
            raise InputError(f"{self.title}: the file is damaged: it has the log10 value {log10s.max():g}")
        return np.exp(np.multiply(log10s, math.log(10), dtype=np.float64))


@stored("KenlmTrieModel", "")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class KenlmTrieModel(KenlmModel, NgramConvertible):
    """A KenLM trie file, whose n-grams can be listed."""

    @property
    def size(self) -> int:
        return sum(self.layout.ngram_counts)

    def flattened(self, progress: Progress = ignore_progress) -> NgramModel:
        self.require_unmodified()
        require_memory(f"Converting {self.title}", self.size, "n-grams", 60)
        return NgramModel(
            title=self.title,
            vocabulary=self.vocabulary,
            tokenizer=self.tokenizer,
            markers=self.markers,
            unknown_is_word=self.unknown_is_word,
            notes=self.notes,
            tables=self._decode_tables(progress),
            form="backoff",
            origin="imported",
        )

    def _decode_tables(self, progress: Progress) -> ProbabilityTables:
        """List the n-grams of each order as rows of word ids, and build their tables."""
        counts, values = self.layout.ngram_counts, list[OrderValues]()
        assembler = TrieAssembler(len(self.vocabulary))
        vocabulary_ids = np.full(counts[0], -1, np.int32)
        vocabulary_ids[self.word_ids] = np.arange(len(self.word_ids))
        suffixes, child_counts = np.empty((counts[0], 0), np.int32), np.ones(counts[0], np.int64)
        for n, count in enumerate(counts):
            step_progress = create_subrange(progress, 0.9 * n / len(counts), 0.9 * (n + 1) / len(counts))
            step_progress("Listing n-grams", 0)
            words, log10s, backoffs = np.empty(count, np.int64), *np.empty((2, count), np.float32)
            pointers = np.empty((count + 1) * (n + 1 < len(counts)), np.int64)
            decode_records(self.data, self.layout.tables[n : n + 1], words, log10s, backoffs, pointers)
            is_consistent = child_counts.min(initial=0) >= 0 and child_counts.sum() == count
            if not is_consistent or words.max(initial=0) >= counts[0] or vocabulary_ids.min() < 0:
                raise InputError(f"{self.title}: the file is damaged: the {n + 1}-gram records are invalid")
            suffixes = np.column_stack(
                [vocabulary_ids[words] if n else vocabulary_ids, suffixes.repeat(child_counts, 0)]
            )
            if n:
                assembler.add_rows(suffixes, step_progress)
            if len(assembler.trie[n]) != count:
                raise InputError(f"{self.title}: the file is damaged: a {n + 1}-gram is stored twice")
            values.append(
                OrderValues(
                    *(downcast_to_float32(self._to_probabilities(logs)) for logs in (log10s, backoffs))
                )
            )
            child_counts = np.diff(pointers)
        return build_tables(assembler, vocabulary_ids, values, create_subrange(progress, 0.9, 1))


def read_kenlm(path: Path) -> KenlmModel:
    """Open the KenLM binary at `path`. A small file is read, so that Windows can still delete it."""
    with translate_os_errors(path, "open"), open_for_mapping(path) as file:
        is_large = os.fstat(file.fileno()).st_size >= container.MIN_MAPPED_BYTES
        data = np.frombuffer(MappedFile(file, path) if is_large else file.read(), np.uint8)
    try:
        layout = parse_layout(data)
        lines = decode_bytes(read_words(data, layout).replace(b"\0", b"\n")).text
        words = pl.Series([lines]).str.split("\n").explode()
        vocabulary = Vocabulary.from_words(words)
        if missing_markers := [marker for marker in MARKERS if not (words == marker).any()]:
            raise InputError(f"the vocabulary has no {missing_markers[0]}")
        if not len(vocabulary) == len(words) <= layout.tables[0]["count"]:
            raise InputError("the file is damaged: its words are not distinct")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    sizes = ", ".join(format_count(count, format_order(n)) for n, count in enumerate(layout.ngram_counts, 1))
    model = (KenlmTrieModel if layout.is_trie else KenlmModel)(
        title=path.name,
        vocabulary=vocabulary,
        tokenizer=RuleTokenizer(parse_token_options(data, layout)),
        markers=True,
        notes=(
            f"Opened from {path.name}, a KenLM {layout.description} file with {sizes}.",
            *warn_if_subwords(vocabulary, path.name),
        ),
        data=data,
        word_ids=find_word_indices(words, vocabulary.words),
    )
    end_probability = model.score_stream(TokenStream.from_tokens(np.array([END]))).probabilities[0]
    # As for ARPA, <unk> is a word if a bigram starts with it.
    history = model._encode_history(np.array([UNKNOWN]))[1:]
    unknown_is_word = model._match(model.word_ids.copy(), history, 0)[2].max() > 1
    return replace(
        model,
        markers=bool(end_probability > MIN_PREDICTED_PROBABILITY),
        unknown_is_word=bool(unknown_is_word),
    )
