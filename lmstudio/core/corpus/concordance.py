"""Contexts of search matches: concordance lines, example sentences and collocates."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.search import Matches, find_tokens
from lmstudio.core.corpus.statistics import count_words
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.tokenizer import Tokenizer

LineOrder = Literal["text", "left", "right"]

_MAX_SENTENCES = 500
# In words.
_CONTEXT_WORDS, _MAX_SENTENCE_CONTEXT_WORDS, _SORT_KEY_WORDS = 12, 40, 3


def build_concordance(
    corpus: Corpus,
    matches: Matches,
    sort: LineOrder = "text",
    max_lines: int | None = None,
    progress: Progress = ignore_progress,
) -> pl.DataFrame:
    """Return the first `max_lines` of `matches` in the order `sort`.

    The columns are `before`, `match`, `after`, `document` and the 1-based token `position` in the document.
    """
    document_indices = (
        np.searchsorted(corpus.sentences.document_starts, matches.sentence_indices, "right") - 1
    )
    order = _sort_matches(corpus, matches, document_indices, sort)[:max_lines]
    positions = matches.positions[order]
    document_indices = document_indices[order]
    offsets = corpus.sentences.document_token_offsets
    ends, context_length = positions + matches.length, _CONTEXT_WORDS * corpus.options.kind.tokens_per_word
    context_starts = np.maximum(positions - context_length, offsets[document_indices])
    context_stops = np.minimum(ends + context_length, offsets[document_indices + 1])

    def format_lines(start: int, stop: int) -> pl.DataFrame:
        ranges = {
            "before": (context_starts, positions),
            "match": (positions, ends),
            "after": (ends, context_stops),
        }
        return pl.DataFrame(
            {
                name: _detokenize_ranges(corpus, range_starts[start:stop], range_stops[start:stop])
                for name, (range_starts, range_stops) in ranges.items()
            }
        )

    chunks = map_ranges_parallel(format_lines, len(positions), progress, "Writing lines", 20_000) or [
        format_lines(0, 0)
    ]
    ids = corpus.documents["id"].gather(document_indices)
    return pl.concat(chunks).with_columns(
        document=ids, position=pl.Series(positions - offsets[document_indices] + 1)
    )


def compute_collocates(corpus: Corpus, matches: Matches, window: int) -> pl.DataFrame:
    """Rank the words within `window` tokens of a match, in its sentence, by logDice (Rychlý 2008).

        log_dice = 14 + log2(2 count / (matches + total))

    `count` is `left` + `right`, and `total` is the word's count in the whole corpus.
    """
    sentences, vocabulary = corpus.sentences, corpus.sentences.vocabulary
    side_counts = np.zeros((2, len(vocabulary)), np.int64)
    _count_neighbors(
        sentences.tokens,
        sentences.sentence_starts,
        matches.positions,
        matches.sentence_indices,
        matches.length,
        window,
        side_counts,
    )
    word_ids = np.flatnonzero(side_counts.any(axis=0))
    left, right = side_counts[:, word_ids]
    table = pl.DataFrame(
        {
            "word": vocabulary.words.gather(word_ids),
            "count": left + right,
            "left": left,
            "right": right,
            "total": count_words(sentences)[word_ids],
        }
    )
    log_dice = 14 + (2 * pl.col("count") / (len(matches.positions) + pl.col("total"))).log(2)
    words = table.filter(vocabulary.has_letters[word_ids]).with_columns(log_dice=log_dice)
    return words.sort("log_dice", "count", descending=True, maintain_order=True)


def filter_by_collocate(corpus: Corpus, matches: Matches, word: str, window: int) -> Matches:
    """Return the `matches` that have `word` within `window` tokens in the same sentence."""
    positions, starts = find_tokens(corpus.sentences, [word]).positions, corpus.sentences.sentence_starts
    window_starts = np.maximum(matches.positions - window, starts[matches.sentence_indices])
    window_stops = np.minimum(
        matches.positions + matches.length + window, starts[matches.sentence_indices + 1]
    )
    left, start, end, right = np.searchsorted(
        positions, [window_starts, matches.positions, matches.positions + matches.length, window_stops]
    )
    has_collocate = (left < start) | (end < right)
    return Matches(matches.positions[has_collocate], matches.sentence_indices[has_collocate], matches.length)


def find_example_sentences(
    corpus: Corpus, tokenizer: Tokenizer, words: Sequence[str], progress: Progress = ignore_progress
) -> tuple[pl.DataFrame, int]:
    """Return the `sentence` and `document` of the first occurrences of `words`, and the total count.

    `words` are tokens of `tokenizer`.
    """
    corpus = corpus.retokenize(tokenizer.options, progress)
    sentences = tokenizer.retokenize(corpus.documents["text"], corpus.sentences, progress)
    matches = find_tokens(sentences, words, progress)
    positions = matches.positions[:_MAX_SENTENCES]
    sentence_indices = matches.sentence_indices[:_MAX_SENTENCES]
    starts = sentences.sentence_starts
    context_length = _MAX_SENTENCE_CONTEXT_WORDS * corpus.options.kind.tokens_per_word
    context_starts = np.maximum(starts[sentence_indices], positions - context_length)
    context_stops = np.minimum(starts[sentence_indices + 1], positions + len(words) + context_length)
    document_indices = np.searchsorted(sentences.document_starts, sentence_indices, "right") - 1
    texts = [
        " ".join(
            tokenizer.detokenize(sentences.vocabulary.words.gather(sentences.tokens[start:stop])).split()
        )
        for start, stop in zip(context_starts, context_stops, strict=True)
    ]
    rows = {
        "sentence": pl.Series(texts, dtype=pl.String),
        "document": corpus.documents["id"].gather(document_indices),
    }
    return pl.DataFrame(rows), len(matches.positions)


def _sort_matches(corpus: Corpus, matches: Matches, document_indices: IntArray, sort: LineOrder) -> IntArray:
    """Return the indices that sort `matches` by their context on side `sort`, nearest token first.

    Token ids are in alphabetical order, so they serve as sort keys.
    """
    if sort == "text":
        return np.arange(len(document_indices))
    offsets, keys = corpus.sentences.document_token_offsets, []
    for distance in range(_SORT_KEY_WORDS * corpus.options.kind.tokens_per_word):
        positions = (
            matches.positions - 1 - distance
            if sort == "left"
            else matches.positions + matches.length + distance
        )
        is_in_document = (offsets[document_indices] <= positions) & (
            positions < offsets[document_indices + 1]
        )
        keys.append(np.where(is_in_document, corpus.sentences.tokens.take(positions, mode="clip"), -1))
    return np.lexsort(keys[::-1])


@kernel
def _count_neighbors(
    tokens: IntArray,
    starts: IntArray,
    positions: IntArray,
    sentences: IntArray,
    length: int,
    window: int,
    side_counts: IntArray,
) -> None:
    """Count the tokens before matches in `side_counts[0]`, and those after in `side_counts[1]`.

    A token in overlapping windows is counted once.
    """
    counted_until = 0
    for match in range(len(positions)):
        position, sentence = positions[match], sentences[match]
        for index in range(max(position - window, starts[sentence], counted_until), position):
            side_counts[0, tokens[index]] += 1
        counted_until = max(min(position + length + window, starts[sentence + 1]), position + length)
        if match + 1 < len(positions):
            counted_until = max(min(counted_until, positions[match + 1]), position + length)
        for index in range(position + length, counted_until):
            side_counts[1, tokens[index]] += 1


def _detokenize_ranges(corpus: Corpus, starts: IntArray, stops: IntArray) -> pl.Series:
    """Return the text of each token range [`starts[i]`, `stops[i]`)."""
    lengths = stops - starts
    offsets = lengths_to_offsets(lengths)
    positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    words = corpus.sentences.vocabulary.words.gather(corpus.sentences.tokens[positions])
    runs = pl.DataFrame({"run": np.repeat(np.arange(len(starts)), lengths), "word": words})
    runs = runs.group_by("run", maintain_order=True).agg("word")
    return pl.repeat("", len(starts), eager=True).scatter(runs["run"], corpus.options.kind.join(runs["word"]))
