"""Frequency lists of words and phrases."""

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.statistics import count_words
from lmstudio.core.errors import OptionError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.counting import count_ngrams
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.tokenization.forms import normalize_words
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences

MAX_PHRASE_LENGTH = 6


def build_frequency_list(
    sentences: Sentences, order: int = 1, max_rows: int | None = None, progress: Progress = ignore_progress
) -> pl.DataFrame:
    """Return the `max_rows` most frequent sequences of `order` tokens within a sentence.

    The columns are `rank`, `words`, `count` and `per_million`.
    """
    if not 1 <= order <= MAX_PHRASE_LENGTH:
        raise OptionError(f"the phrase length must be 1 to {MAX_PHRASE_LENGTH} words, not {order}")
    vocabulary = sentences.vocabulary
    if order == 1:
        counts, levels = count_words(sentences), []
    else:
        require_memory("Counting phrases", len(sentences.tokens), "words", 20 + 12 * order)
        stream = TokenStream.from_sentences(sentences, vocabulary, markers=False)
        ngram_counts = count_ngrams(stream, len(vocabulary), order, False, create_subrange(progress, 0, 0.8))
        counts, levels = ngram_counts.raw[-1], list(ngram_counts.trie[1:])
    min_count = (
        1
        if max_rows is None or max_rows >= len(counts)
        else max(np.partition(counts, -max_rows)[-max_rows], 1)
    )
    nodes: IntArray = np.flatnonzero(counts >= min_count)
    nodes = nodes[np.argsort(-counts[nodes], kind="stable")][:max_rows]
    table = pl.DataFrame({"count": counts[nodes].astype(np.int64)}).with_row_index("rank", 1)
    words = []
    for level in reversed(levels):
        progress("Listing phrases", 0.9)
        words.append(vocabulary.words.gather(level.words[nodes]))
        nodes = np.searchsorted(level.starts, nodes, "right") - 1
    words.append(vocabulary.words.gather(nodes))
    return table.select(
        "rank",
        words=pl.concat_str([pl.lit(column) for column in reversed(words)], separator=" "),
        count="count",
        per_million=pl.col("count") * (1e6 / max(int(counts.sum(dtype=np.int64)), 1)),
    )


def filter_frequency_list(rows: pl.DataFrame, query: str, options: TokenOptions) -> pl.DataFrame:
    """Return the `rows` whose words contain `query`, which is normalized with the corpus's `options`."""
    words = normalize_words(pl.Series(query.split(), dtype=pl.String), options)
    return rows.filter(pl.col("words").str.contains(" ".join(words), literal=True))
