"""Count and search the words of a corpus, and combine corpora."""

from dataclasses import asdict
from typing import Any

import polars as pl

from lmstudio.core.comparison.keywords import KeywordOptions, find_corpus_keywords, find_group_keywords
from lmstudio.core.comparison.phrase_search import SearchOptions, search_phrase
from lmstudio.core.corpus.concordance import build_concordance, compute_collocates
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.ngram.frequency_lists import build_frequency_list
from lmstudio.core.options import expand_signature, pop_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.corpus_updates import append_documents
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.tokenization.options import TokenOptions


@expand_signature(TokenOptions, FileOptions)
def frequencies(
    source: Source,
    order: int = 1,
    *,
    top: int | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> pl.DataFrame:
    """Count the n-grams of length `order`, and return the `top` most frequent."""
    corpus = read_corpus(source, progress=create_subrange(progress, 0, 0.5), **options)
    return build_frequency_list(corpus.sentences, order, top, create_subrange(progress, 0.5, 1))


@expand_signature(SearchOptions, TokenOptions, FileOptions)
def concordance(
    source: Source, phrase: str, *, progress: Progress = ignore_progress, **options: Any
) -> pl.DataFrame:
    """Return every occurrence of `phrase` with its left and right context. * matches any letters."""
    search_options = pop_options(SearchOptions, options)
    corpus = read_corpus(source, progress=create_subrange(progress, 0, 0.5), **options)
    matches = search_phrase(corpus, phrase, search_options.lemmas, create_subrange(progress, 0.5, 0.6))
    return build_concordance(corpus, matches, search_options.sort, None, create_subrange(progress, 0.6, 1))


@expand_signature(TokenOptions, FileOptions)
def combine(corpus: Source, more: Source, *, progress: Progress = ignore_progress, **options: Any) -> Corpus:
    """Return `corpus` followed by the documents of `more`, except those from files that it has read.

    They are split like the documents of `corpus`, and a table uses the same text column if it has it.
    """
    if not isinstance(corpus, Corpus):
        corpus = read_corpus(
            corpus, shared_options=True, progress=create_subrange(progress, 0, 0.2), **options
        )
    return append_documents(corpus, more, options, create_subrange(progress, 0.2, 1))


@expand_signature(SearchOptions, TokenOptions, FileOptions)
def collocates(
    source: Source, phrase: str, *, progress: Progress = ignore_progress, **options: Any
) -> pl.DataFrame:
    """Return the words that co-occur with `phrase` in `source`, the most strongly associated first."""
    search_options = pop_options(SearchOptions, options)
    corpus = read_corpus(source, progress=create_subrange(progress, 0, 0.8), **options)
    return compute_collocates(
        corpus,
        search_phrase(corpus, phrase, search_options.lemmas, create_subrange(progress, 0.8, 1)),
        search_options.window,
    )


@expand_signature(KeywordOptions, TokenOptions, FileOptions)
def keywords(
    source: Source,
    against: Source | None = None,
    *,
    by: str | None = None,
    group: str | None = None,
    against_group: str | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> pl.DataFrame:
    """Return the words that are more frequent in `source` than in `against`, or in each group of column `by`.

    `group` selects one group. Its reference is `against_group`, or else all other groups.
    """
    keyword_options = pop_options(KeywordOptions, options)
    if (against is None) == (by is None) or (by is None and (group or against_group)):
        raise OptionError("give either `against`, a reference corpus, or `by`, a column of the corpus")
    corpus, reference_corpus = read_corpus_pair(source, against, options, create_subrange(progress, 0, 0.6))
    if reference_corpus:
        return find_corpus_keywords(
            corpus, reference_corpus, keyword_options, create_subrange(progress, 0.6, 1)
        )
    return find_group_keywords(
        corpus, str(by), group, against_group, keyword_options, create_subrange(progress, 0.6, 1)
    )


def read_corpus_pair(
    source: Source, against: Source | None, options: dict[str, Any], progress: Progress
) -> tuple[Corpus, Corpus | None]:
    """Read `source` and `against` with the same tokenization.

    The options `metadata`, `where` and `leave_out` apply to `source` only.
    """
    if against is None:
        return read_corpus(source, progress=progress, **options), None
    shared_kwargs = dict(options)
    selection_kwargs = {
        name: shared_kwargs.pop(name) for name in ("where", "leave_out") if name in shared_kwargs
    }
    corpus = read_corpus(
        source, shared_options=True, progress=create_subrange(progress, 0, 0.5), **shared_kwargs
    )
    corpus = read_corpus(corpus, **selection_kwargs)
    shared_kwargs.pop("metadata", None)
    shared_kwargs |= asdict(corpus.options)
    return corpus, read_corpus(
        against, shared_options=True, progress=create_subrange(progress, 0.5, 1), **shared_kwargs
    )
