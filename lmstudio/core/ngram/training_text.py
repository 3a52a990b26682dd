"""The input of training: a text or precomputed counts, with its vocabulary and tuning split."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.errors import InputError, LimitError, OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.models.data_splits import split_held_out, subsample_sentences
from lmstudio.core.models.token_stream import MAX_STREAM_TOKENS, TokenStream
from lmstudio.core.ngram.backoff import sum_by_context
from lmstudio.core.ngram.counting import NgramCounts, count_ngrams, count_words
from lmstudio.core.ngram.memory_budget import MemoryBudget
from lmstudio.core.ngram.ngram_model import count_predictable_words, format_order
from lmstudio.core.ngram.training_options import TrainingOptions, validate_order
from lmstudio.core.ngram.trie import compute_suffix_links, find_ngram_nodes, get_ngram_rows
from lmstudio.core.ngram.trie_assembly import assemble_trie
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.memory import require_memory, trim_heap
from lmstudio.core.runtime.scratch import IN_MEMORY, ScratchAllocator, get_allocator
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import Tokenizer
from lmstudio.core.tokenization.vocabulary import MARKERS, START, UNKNOWN, Vocabulary

_MAX_TUNING_TOKENS = 120_000
# KenLM and other ARPA readers also treat this spelling as the unknown word.
_UPPERCASE_UNKNOWN = "<UNK>"


@dataclass(eq=False)
class TrainingText:
    """A text with its selected vocabulary. Its counts are cached, so several methods can share them.

    With `single_use`, the counts are released or overwritten as early as possible.
    """

    sentences: Sentences
    tokenizer: Tokenizer
    order: int
    options: TrainingOptions
    held_out: Sentences | None = None
    word_list: pl.Series | None = None
    progress: Progress = ignore_progress
    single_use: bool = False
    _counts: NgramCounts | None = field(default=None, init=False)
    _tuning_data: tuple[NgramCounts, TokenStream] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        validate_order(self.order)
        word_counts = self._count_words()
        if not word_counts.any():
            raise InputError("there are no words to train on")
        trim_heap()
        self.scratch = self._select_storage()
        self.unknown_is_word = bool(
            word_counts[UNKNOWN] or word_counts[_find_uppercase_unknown(self.sentences.vocabulary)]
        )
        self.vocabulary = self._select_vocabulary(word_counts)
        predictable_count = count_predictable_words(len(self.vocabulary), self.options.markers)
        self.vocabulary_size = self.options.vocabulary_size or predictable_count
        if self.vocabulary_size < predictable_count:
            raise OptionError(
                f"the assumed vocabulary size is {self.vocabulary_size:,}, but the text alone needs "
                f"{predictable_count:,}. To keep only the most frequent words, use `max_words`"
            )

    @property
    def note(self) -> str:
        tokens, sentences = len(self.sentences.tokens), self.sentences.sentence_count
        return f"Counted {format_count(tokens, 'token')} in {format_count(sentences, 'sentence')}."

    def encode(self, sentences: Sentences) -> TokenStream:
        return TokenStream.from_sentences(sentences, self.vocabulary, self.options.markers)

    def encode_all(self, progress: Progress) -> TokenStream:
        """Encode all of the text, for counting."""
        return self._encode_to_scratch(self.sentences, create_subrange(progress, 0, 0))

    def count_stream(self, stream: TokenStream, progress: Progress) -> NgramCounts:
        return count_ngrams(stream, len(self.vocabulary), self.order, self.options.markers, progress)

    def get_counts(self, progress: Progress) -> NgramCounts:
        if self._counts is None:
            if self.single_use:
                self._tuning_data = None
            self._counts = self._count_all(progress)
        return self._counts

    def get_tuning_data(self, progress: Progress) -> tuple[NgramCounts, TokenStream] | None:
        """Return training counts and a held-out stream that they exclude, or None if the text is too
        short.
        """
        if self._tuning_data is None and self.held_out is not None:
            self._tuning_data = (
                self.get_counts(progress),
                self.encode(subsample_sentences(self.held_out, _MAX_TUNING_TOKENS)),
            )
        if self._tuning_data is None and (
            parts := split_held_out(self.sentences, create_subrange(progress, 0, 0.2))
        ):
            held_out_stream = self.encode(subsample_sentences(parts[1], _MAX_TUNING_TOKENS))
            stream = self._encode_to_scratch(parts[0], create_subrange(progress, 0.2, 0.25))
            del parts
            trim_heap()
            self._tuning_data = self.count_stream(stream, create_subrange(progress, 0.25, 1)), held_out_stream
        return self._tuning_data

    def _count_words(self) -> IntArray:
        return count_words(
            self.sentences.tokens, len(self.sentences.vocabulary), create_subrange(self.progress, 0, 0)
        )

    def _count_all(self, progress: Progress) -> NgramCounts:
        return self.count_stream(self.encode_all(progress), progress)

    def _select_storage(self) -> ScratchAllocator:
        """Select memory if the estimated peak fits the budget. Bytes per token were measured on real text."""
        bytes_per_token = 16 + (7 if self.tokenizer.options.kind.is_character_level else 12) * (
            self.order - 1
        )
        tokens, task_name = self.sentences.tokens, f"Training a {format_order(self.order)} model"
        return MemoryBudget.from_limit(self.options.memory).select_storage(
            task_name, bytes_per_token * len(tokens), get_allocator(tokens)
        )

    def _encode_to_scratch(self, sentences: Sentences, progress: Progress) -> TokenStream:
        return TokenStream.from_sentences(
            sentences, self.vocabulary, self.options.markers, self.scratch, progress
        )

    def _select_vocabulary(self, word_counts: IntArray) -> Vocabulary:
        full_vocabulary, options = self.sentences.vocabulary, self.options
        if self.tokenizer.options.uses_subwords:
            if (
                self.word_list is not None
                or options.min_count > 1
                or options.max_words
                or options.vocabulary_size
            ):
                raise OptionError(
                    "the subwords fix the vocabulary, so `vocabulary`, `min_count`, `max_words` and "
                    "`vocabulary_size` do not apply. Use `subword_count`"
                )
            return full_vocabulary
        if self.word_list is not None:
            if options.min_count > 1 or options.max_words:
                raise OptionError(
                    "a word list fixes the vocabulary, "
                    "so it cannot be combined with `min_count` or `max_words`"
                )
            return Vocabulary.from_words(self.word_list.filter(self.word_list != _UPPERCASE_UNKNOWN))
        return _limit_vocabulary(full_vocabulary, word_counts, options.min_count, options.max_words)


def build_full_vocabulary(sentences: Sentences, word_counts: IntArray | None = None) -> Vocabulary:
    """Return the vocabulary of a model trained on `sentences` without vocabulary limits."""
    word_counts = (
        count_words(sentences.tokens, len(sentences.vocabulary)) if word_counts is None else word_counts
    )
    return _limit_vocabulary(sentences.vocabulary, word_counts, 1, None)


def _limit_vocabulary(
    full_vocabulary: Vocabulary, word_counts: IntArray, min_count: int, max_words: int | None
) -> Vocabulary:
    mask = word_counts >= min_count
    mask[[*range(len(MARKERS)), _find_uppercase_unknown(full_vocabulary)]] = False
    if max_words:
        mask[np.argsort(-word_counts * mask, kind="stable")[max_words:]] = False
    mask[: len(MARKERS)] = True
    return full_vocabulary if mask.all() else Vocabulary(full_vocabulary.words.filter(mask))


def _find_uppercase_unknown(vocabulary: Vocabulary) -> int:
    return int(vocabulary.get_ids(pl.Series([_UPPERCASE_UNKNOWN]))[0])


def assemble_counts(
    rows: Sequence[IntArray], counts: Sequence[IntArray], vocabulary_size: int, progress: Progress
) -> NgramCounts:
    """Build counts from each order's `rows` of word ids and their `counts`, unigrams first.

    Counts of duplicate rows are summed. An n-gram that occurs only as a prefix or suffix gets the count that
    the longer n-grams imply.
    """
    require_memory("Training from counts", sum(map(len, rows)), "n-grams", 60, "A lower order needs less.")
    trie, raw = assemble_trie(rows[1:], vocabulary_size, create_subrange(progress, 0, 0.7)), list[IntArray]()
    suffixes = compute_suffix_links(trie, create_subrange(progress, 0.7, 1))
    for n in reversed(range(len(trie))):
        progress("Adding up counts", 1)
        totals = np.bincount(find_ngram_nodes(trie, rows[n]), counts[n], len(trie[n])).astype(np.float64)
        if raw and not totals.all():
            suffix_totals = np.bincount(suffixes[n + 1], raw[0], len(totals))
            totals = np.where(
                totals, totals, np.maximum(sum_by_context(trie[n + 1].starts, raw[0]), suffix_totals)
            )
        if n == 0:
            totals[START] = 0
        if totals.sum() > MAX_STREAM_TOKENS:
            raise LimitError(
                f"the counts sum to {totals.sum():,.0f}, but a model supports {MAX_STREAM_TOKENS:,} at most"
            )
        raw.insert(0, totals.astype(np.int32))
    return NgramCounts(trie, tuple(raw), suffixes)


@dataclass(eq=False, kw_only=True)
class PrecountedText(TrainingText):
    """A training text given as `precomputed_counts`. Its `sentences` have a vocabulary and no tokens."""

    precomputed_counts: NgramCounts

    @property
    def note(self) -> str:
        ngram_count = sum(map(len, self.precomputed_counts.trie[: self.order]))
        return f"Read the counts of {format_count(ngram_count, 'n-gram')}."

    def encode_all(self, progress: Progress) -> TokenStream:
        raise OptionError("the smoothing method requires the text itself, so it cannot be used with `counts`")

    def _count_words(self) -> IntArray:
        return self.precomputed_counts.raw[0]

    def _select_storage(self) -> ScratchAllocator:
        return IN_MEMORY

    def _count_all(self, progress: Progress) -> NgramCounts:
        trie, raw, suffixes = (arrays[: self.order] for arrays in vars(self.precomputed_counts).values())
        if self.vocabulary is self.sentences.vocabulary:
            # Estimation may overwrite the suffix links.
            return NgramCounts(trie, raw, tuple(links.copy() for links in suffixes))
        ids = self.vocabulary.get_ids(self.sentences.vocabulary.words)
        rows = [ids[get_ngram_rows(trie, n, 0, len(level))] for n, level in enumerate(trie, 1)]
        return assemble_counts(rows, raw, len(self.vocabulary), progress)
