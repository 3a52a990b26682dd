"""Read the inputs of training: the corpus, the evaluation corpora and the word list."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import find_duplicates_in
from lmstudio.core.errors import InputError
from lmstudio.core.files import PathLike
from lmstudio.core.models.data_splits import attach_sources, select_sentences
from lmstudio.core.ngram.memory_budget import MemoryBudget
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.scratch import ScratchAllocator
from lmstudio.core.text.pipeline import Source, read_corpus, read_shards
from lmstudio.core.text.shards import concatenate_shards
from lmstudio.core.text.table_reading import read_word_list
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import tokenize_texts
from lmstudio.core.tokenization.transcripts import is_tokenized_transcript
from lmstudio.core.tokenization.vocabulary import MARKERS, UNKNOWN

SELECTION_OPTIONS = ("where", "leave_out", "metadata", "metadata_key")


def read_training_corpus(
    source: Source, budget: MemoryBudget, progress: Progress, options: dict[str, Any]
) -> Corpus:
    """Read `source` within `budget`. The text is discarded unless `source` is a `Corpus`.

    Without any token option, a transcript that is already tokenised gets whitespace tokens.
    """
    defaults = TokenOptions()
    is_transcript = False if options.keys() & vars(defaults).keys() else None

    def retokenize(corpus: Corpus) -> Corpus:
        nonlocal is_transcript
        # The first shard decides for all.
        if is_transcript is None:
            is_transcript = corpus.options == defaults and is_tokenized_transcript(corpus.documents["text"])
        if not is_transcript:
            return corpus
        return corpus.retokenize(TokenOptions(tokens="whitespace"), lambda stage, *_, **__: progress(stage))

    if isinstance(source, Corpus):
        return retokenize(read_corpus(source, progress=progress, **options))
    shards = read_shards(source, budget.shard_bytes, progress=create_subrange(progress, 0, 0.9), **options)
    # A generator expression would keep each shard in memory while the next is read.
    shards = map(lambda shard: replace(shard, corpus=retokenize(shard.corpus)), shards)  # noqa: C417
    return concatenate_shards(shards, ScratchAllocator(budget.block_bytes), create_subrange(progress, 0.9, 1))


def read_evaluation_corpus(
    source: Source, training_corpus: Corpus, progress: Progress, options: dict[str, Any]
) -> Corpus:
    """Read a held-out or test text with the tokenization of `training_corpus`, and without its filters."""
    options = {name: value for name, value in options.items() if name not in SELECTION_OPTIONS}
    return read_corpus(source, progress=progress, **options | vars(training_corpus.options))


def exclude_evaluation_documents(
    corpus: Corpus, evaluation_corpora: list[Corpus], progress: Progress
) -> tuple[BoolArray, Sentences]:
    """Return a mask of the documents to count, and the sentences outside `evaluation_corpora`.

    A document is excluded if it, or a copy of it, is in one of `evaluation_corpora`.
    """
    is_excluded, sentences = np.zeros(corpus.sentences.document_count, bool), attach_sources(corpus)
    for evaluation_corpus in evaluation_corpora:
        is_excluded |= find_duplicates_in(corpus, evaluation_corpus, progress)
    if is_excluded.any():
        sentences = select_sentences(
            sentences, np.repeat(~is_excluded, np.diff(sentences.document_starts)), progress
        )
        if not len(sentences.tokens):
            raise InputError(
                f"{corpus.name}: every document is in the held-out or test text, which is never counted. "
                "Give a different text, or omit it to hold back a tenth of the corpus"
            )
    return ~is_excluded & (corpus.document_lengths > 0), sentences


def load_word_list(vocabulary: PathLike | Iterable[str], corpus: Corpus) -> pl.Series:
    """Return the tokens of `vocabulary`. Entries not in `corpus` are tokenized, so `The` matches `the`."""
    entries = read_word_list(vocabulary) if isinstance(vocabulary, str | os.PathLike) else vocabulary
    words = pl.Series(list(entries), dtype=pl.String)
    is_token = pl.Series(corpus.sentences.vocabulary.get_ids(words) != UNKNOWN)
    normalized_words = tokenize_texts(words.filter(~is_token).str.join("\n"), corpus.options).vocabulary.words
    tokens = pl.concat([normalized_words, words.filter(is_token)])
    if tokens.is_in(MARKERS).all():
        raise InputError("the word list has no words")
    return tokens
