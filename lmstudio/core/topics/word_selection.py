"""Selects the vocabulary of a topic model: stop words, content words, lemma groups and frequency pruning."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray, ReadOnlyArrays
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.text.stop_lists import (
    compute_stop_word_mask,
    detect_corpus_languages,
    get_stop_list_paths,
    list_languages,
    parse_stop_list,
    read_list_file,
)
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.tokenization.languages import LANGUAGES, resolve_language_name
from lmstudio.core.tokenization.lemmatizer import find_most_frequent_forms, lemmatize_words
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.noise_filter import count_noise_tokens
from lmstudio.core.topics.topic_options import TopicOptions

_TEXTBOOK_MIN_COUNT = 4
_MIN_DOCUMENTS_TO_PRUNE = 50
_MAX_EMPTIED_FRACTION = 0.02


def resolve_stop_list_paths(options: TopicOptions) -> list[Path]:
    """Return the paths of the stop lists that `options` names by language or by path."""
    builtin_paths, paths = get_stop_list_paths(), []
    for name in options.stop_words:
        if (language := resolve_language_name(name)) in builtin_paths:
            paths.append(builtin_paths[language])
        elif language not in ("auto", "none", *LANGUAGES):
            if not Path(name).is_file():
                raise OptionError(
                    f"the stop list {name} is not a file, and none of: "
                    f"none, auto, {', '.join(list_languages())}"
                )
            paths.append(Path(name))
    return paths


def find_stop_words(corpus: Corpus, options: TopicOptions) -> tuple[str, ...]:
    """Return the sorted, case-folded words of `corpus` that `options` and the current stop lists exclude."""
    languages = [resolve_language_name(name) for name in options.stop_words]
    is_automatic = "auto" in languages or not (languages or options.textbook)
    selected_languages = [
        *(detect_corpus_languages(corpus) if is_automatic else ()),
        *(name for name in languages if name in LANGUAGES),
    ]
    extra_words = [
        *options.ignore,
        *(
            word
            for path in resolve_stop_list_paths(options)
            for word in parse_stop_list(read_list_file(path))
        ),
    ]
    vocabulary = corpus.sentences.vocabulary
    return tuple(
        sorted(
            set(
                normalize_for_matching(
                    vocabulary.words.filter(
                        compute_stop_word_mask(vocabulary, selected_languages, extra_words)
                    )
                )
            )
        )
    )


@stored("WordForms", "languages forms rows lemmas")
@dataclass(frozen=True, eq=False)
class WordForms(ReadOnlyArrays):
    """Maps inflected forms to model rows: word i of `forms` has the row `rows[i]`, and a marker has -1.

    An unseen form is mapped through its lemma in `lemmas`. That is null for a row with an excluded form,
    because the model must neither count nor store that form.
    """

    languages: tuple[str, ...]
    forms: Vocabulary
    rows: IntArray
    lemmas: pl.Series

    def lookup_rows(self, vocabulary: Vocabulary) -> IntArray:
        """Return the row of each word of `vocabulary`, or -1."""
        rows = self.rows[self.forms.get_ids(vocabulary.words)]
        unknown_ids = np.flatnonzero((rows < 0) & vocabulary.has_letters)
        lemma_rows = self.lemmas.to_frame("lemma").with_row_index("row").drop_nulls()
        # The lemmatizer strips a Hebrew prefix only if the remainder is among its input words.
        context_lemmas = lemma_rows["lemma"].head(len(lemma_rows) * ("hebrew" in self.languages))
        lemmas = lemmatize_words(
            pl.concat([vocabulary.words.gather(unknown_ids), context_lemmas]), self.languages
        )[: len(unknown_ids)]
        rows[unknown_ids] = lemmas.replace_strict(
            lemma_rows["lemma"], lemma_rows["row"], default=-1, return_dtype=pl.Int64
        )
        return rows

    def select_words(self, is_retained: BoolArray) -> WordForms:
        """Return a copy with only the rows where `is_retained` is true."""
        rows = build_index_map(is_retained)[self.rows]
        is_form_retained = (self.rows < 0) | (rows >= 0)
        forms = Vocabulary(self.forms.words.filter(is_form_retained))
        return WordForms(self.languages, forms, rows[is_form_retained], self.lemmas.filter(is_retained))

    def validate(self) -> None:
        require_equal(self, "rows.shape", self.rows.shape, (len(self.forms),))
        require_range(self, "rows", self.rows, ge=-1, lt=len(self.lemmas))
        require_equal(self, "lemmas.dtype", self.lemmas.dtype, pl.String)
        require_equal(self, "count(duplicate lemmas)", self.lemmas.drop_nulls().is_duplicated().sum(), 0)


def build_index_map(is_retained: BoolArray) -> IntArray:
    """Return each index's new value after filtering by `is_retained`, or -1. Index -1 maps to -1."""
    return np.append(np.where(is_retained, np.cumsum(is_retained) - 1, -1), -1)


def match_words(spellings: pl.Series, words: Iterable[str]) -> BoolArray:
    """Return a mask of the case-folded `spellings` that occur in `words`."""
    return spellings.is_in(normalize_for_matching(words).implode()).to_numpy()


def select_content_words(
    corpus: Corpus, counts: Histograms, stop_words: Iterable[str], *, textbook: bool
) -> BoolArray:
    """Return a mask of the content words of `corpus`.

    `textbook` retains numbers, punctuation and addresses.
    """
    vocabulary = corpus.sentences.vocabulary
    is_retained = ~match_words(normalize_for_matching(vocabulary.words), stop_words) & (
        counts.word_totals > 0
    )
    is_retained[: len(MARKERS)] = False
    if textbook:
        return is_retained
    is_content: BoolArray = (
        is_retained & vocabulary.has_letters & (2 * count_noise_tokens(corpus) <= counts.word_totals)
    )
    return is_content


def group_word_forms(
    vocabulary: Vocabulary,
    counts: Histograms,
    is_content: BoolArray,
    languages: tuple[str, ...],
    ignored: Iterable[str],
    progress: Progress = ignore_progress,
) -> tuple[Vocabulary, WordForms, IntArray]:
    """Group the content words of `vocabulary` by lemma.

    Return the most frequent form of each lemma, all retained forms, and each word's row or -1. A lemma is
    dropped if its most frequent form is not a content word, or if any of its forms is `ignored`.
    """
    word_ids = np.flatnonzero(vocabulary.has_letters)
    words, is_selected = vocabulary.words.gather(word_ids), is_content[word_ids]
    lemmas = lemmatize_words(words, languages, progress)
    representatives = find_most_frequent_forms(words, lemmas, counts.word_totals[word_ids])
    is_representative = is_selected & (representatives == np.arange(len(word_ids)))
    is_representative[representatives[match_words(normalize_for_matching(words), ignored)]] = False
    form_rows = np.where(is_selected, build_index_map(is_representative)[representatives], -1)
    has_excluded_form = np.bincount(representatives, ~is_selected, len(word_ids))[is_representative] > 0
    forms = WordForms(
        languages,
        Vocabulary.from_words(words.filter(form_rows >= 0)),
        np.append(np.full(len(MARKERS), -1), form_rows[form_rows >= 0]),
        lemmas.filter(is_representative).set(pl.Series(has_excluded_form), None),
    )
    rows = np.full(len(vocabulary), -1)
    rows[word_ids] = form_rows
    return Vocabulary.from_words(words.filter(is_representative)), forms, rows


def select_frequent_words(counts: Histograms, options: TopicOptions, *, shared_only: bool) -> BoolArray:
    """Return a mask of the words in `counts` that are frequent enough to retain.

    `shared_only` drops words that occur in one document, since they link no documents. Without an explicit
    `min_count`, nothing is dropped from a small corpus, or if many documents would become empty.
    """
    is_retained = counts.word_totals >= (options.min_count or 1)
    if options.min_count or len(counts) < _MIN_DOCUMENTS_TO_PRUNE:
        return is_retained
    if options.textbook:
        is_frequent = counts.word_totals >= _TEXTBOOK_MIN_COUNT
        return is_frequent if is_frequent.any() else is_retained
    if not shared_only:
        return is_retained
    is_shared = counts.document_frequencies > 1
    before, after = np.count_nonzero(
        counts.multiply(np.column_stack([is_retained, is_shared]).astype(float)), axis=0
    )
    return is_shared if after >= (1 - _MAX_EMPTIED_FRACTION) * before else is_retained
