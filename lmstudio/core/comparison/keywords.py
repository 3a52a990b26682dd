"""Builds tables of the words and phrases that distinguish a corpus, a group or a topic from another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.corpus.categories import normalize_categories
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import get_source_ids
from lmstudio.core.corpus.grouping import group_documents
from lmstudio.core.corpus.keyness import Contrast, index_terms
from lmstudio.core.corpus.statistics import count_words
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.options import Settings, expand_signature, option
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.stop_lists import (
    compute_stop_word_mask,
    detect_corpus_languages,
    resolve_lemma_languages,
)
from lmstudio.core.tokenization.lemmatizer import find_most_frequent_forms, lemmatize_vocabulary
from lmstudio.core.tokenization.sentences import Sentences

_MAX_GROUPS = 200
_MIN_DOCUMENTS = 5


@dataclass(frozen=True)
class KeywordOptions(Settings):
    top: int | None = option(100, "How many keywords to list for each group.", least=1)
    longest: int = option(3, "The most words in a phrase; 1 lists words only.", least=1, most=6)
    step: str | None = option(
        None, "For a column of dates, the length of a group, such as month or 10 years."
    )
    lemmas: str = option("none", "Count the forms of a word as one: none, auto, or a language.")


@expand_signature(KeywordOptions)
def find_subset_keywords(
    corpus: Corpus,
    is_target: BoolArray,
    against: BoolArray | None = None,
    *,
    progress: Progress = ignore_progress,
    **options: Any,
) -> pl.DataFrame:
    """Return the keywords of the documents in the mask `is_target`, against `against` or the rest."""
    sides = np.where(is_target, 0, 1 if against is None else np.where(against, 1, -1))
    settings = KeywordOptions(**options)
    return _build_contrast(
        corpus, corpus.sentences, sides, get_source_ids(corpus), settings, progress
    ).find_keywords([0], settings.top, create_subrange(progress, 0.5, 1))[0]


def summarize_keywords(table: pl.DataFrame) -> str:
    """Return a sentence on the significance of the keywords in `table`."""
    if significant_count := int(table["beyond_chance"].sum()):
        return f"Beyond chance: {significant_count:,} of these."
    if table.height and not (table["documents"] >= _MIN_DOCUMENTS).any():
        return "There are too few documents to tell these differences from chance."
    return "No difference is clearly beyond chance."


def find_corpus_keywords(
    corpus: Corpus, other: Corpus, settings: KeywordOptions, progress: Progress
) -> pl.DataFrame:
    """Return the keywords of `corpus` against `other`."""
    sizes = corpus.documents.height, other.documents.height
    sources = np.concatenate([get_source_ids(corpus), sizes[0] + get_source_ids(other)])
    combined = corpus.sentences.concatenate(other.sentences)
    contrast = _build_contrast(corpus, combined, np.repeat([0, 1], sizes), sources, settings, progress)
    return contrast.find_keywords([0], settings.top, create_subrange(progress, 0.5, 1))[0]


def find_group_keywords(
    corpus: Corpus,
    by: str,
    group: str | None,
    against: str | None,
    settings: KeywordOptions,
    progress: Progress,
) -> pl.DataFrame:
    """Return the keywords of `group`, or of every group of the column `by`, against `against` or the rest."""
    groups = group_documents(corpus, by, settings.step)
    names = normalize_categories(pl.Series(groups.values, dtype=pl.String)).to_list()

    def get_group_code(value: str) -> int:
        if (name := normalize_categories(pl.Series([str(value)]))[0]) not in names:
            group_list = ", ".join(map(repr, groups.values[:20])) + " and more" * (len(names) > 20)
            raise OptionError(f"the column {groups.column!r} has no group {value!r}. It has {group_list}")
        return names.index(name)

    sides, target_codes = groups.codes, list(range(len(names))) if group is None else [get_group_code(group)]
    if against is not None:
        if group is None or get_group_code(against) == target_codes[0]:
            raise OptionError("`against_group` needs another `group` to set against it")
        sides = np.where(np.isin(sides, [*target_codes, get_group_code(against)]), sides, -1)
    if len(target_codes) > _MAX_GROUPS:
        raise OptionError(f"the column {groups.column!r} has {len(names):,} groups. Name one as `group`")
    contrast = _build_contrast(corpus, corpus.sentences, sides, get_source_ids(corpus), settings, progress)
    tables = contrast.find_keywords(target_codes, settings.top, create_subrange(progress, 0.5, 1))
    return pl.concat(
        table.select(pl.lit(groups.values[code]).alias("group"), pl.all())
        for code, table in zip(target_codes, tables, strict=True)
    )


def _build_contrast(
    corpus: Corpus,
    sentences: Sentences,
    sides: IntArray,
    sources: IntArray,
    settings: KeywordOptions,
    progress: Progress,
) -> Contrast:
    """Build the term contrast between `sides`. `sentences` start with those of `corpus`."""
    if len(np.unique(sides[(sides >= 0) & (np.diff(sentences.document_token_offsets) > 0)])) < 2:
        raise InputError("there is nothing to compare: all the words are on one side")
    vocabulary = sentences.vocabulary
    representatives: IntArray = np.arange(len(vocabulary))
    if languages := resolve_lemma_languages(corpus, settings.lemmas):
        lemmas = lemmatize_vocabulary(vocabulary, languages)
        representatives = find_most_frequent_forms(vocabulary.words, lemmas, count_words(sentences))
    is_stop_word = compute_stop_word_mask(vocabulary, detect_corpus_languages(corpus))
    terms = index_terms(
        sentences, representatives, is_stop_word, settings.longest, create_subrange(progress, 0, 0.5)
    )
    return Contrast(sentences, terms, representatives, sides, sources)
