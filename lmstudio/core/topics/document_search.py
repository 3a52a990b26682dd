"""Hybrid document search: BM25 over lemmas, plus cosine similarity with pseudo-relevance feedback."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.stop_lists import (
    compute_stop_word_mask,
    detect_corpus_languages,
    resolve_lemma_languages,
)
from lmstudio.core.tokenization.forms import normalize_for_matching
from lmstudio.core.tokenization.lemmatizer import lemmatize_words
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import to_typed_series, tokenize_texts
from lmstudio.core.tokenization.vocabulary import MARKERS
from lmstudio.core.topics.encoder_registry import EncoderStatus, encode_texts
from lmstudio.core.topics.histograms import Histograms

# The usual k1 and b of Okapi BM25.
_BM25_K1, _BM25_B = 1.2, 0.75
_MAX_QUERY_TERMS, _MAX_PHRASE_LENGTH = 32, 100
# Lengths in UTF-8, so that scripts with more information per character need fewer characters.
_MIN_PREFIX_BYTES, _MIN_INFIX_BYTES = 3, 6
_FEEDBACK_COUNT = 10
# The weight of the normalized BM25 score against the cosine of embeddings.
_HYBRID_BM25_WEIGHT = 0.1
# A match scores above this fraction of the distance from the median score to the top scores.
_MATCH_FRACTION = 0.5
# Below this cosine with the query, a document that shares no term with it is unrelated.
_MIN_MATCH_COSINE = 0.25
_QUOTED_PHRASE = re.compile(r'(?<!\w)["“„]([^"“”]+)["”“](?!\w)')


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Document `rows` in descending order of `scores`. `is_match` marks those close enough to list.

    `words` are the forms of the query's rarest term, for locating it in a text.
    """

    rows: IntArray
    scores: FloatArray
    is_match: BoolArray
    words: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """The BM25 `weights` of `documents`, and their optional `embeddings` from `encoder`.

    Column c of `weights` is the lemma `terms[c]`, with inverse document frequency `idf[c]`. The normalized
    word `forms[w]` belongs to column `form_columns[w]`. No word is dropped, unlike in a topic model.
    """

    documents: pl.DataFrame
    token_options: TokenOptions
    languages: tuple[str, ...]
    lemma_languages: tuple[str, ...]
    forms: pl.Series
    form_columns: IntArray
    terms: pl.Series
    idf: FloatArray
    weights: Histograms
    encoder: EncoderStatus | None = None
    embeddings: FloatArray | None = None

    @classmethod
    def from_corpus(cls, corpus: Corpus, progress: Progress = ignore_progress) -> SearchIndex:
        """Index the words and numbers of `corpus`, without embeddings."""
        # Queries are words, even if the corpus was read as characters or with punctuation attached.
        options = replace(corpus.options, tokens=TokenOptions().tokens)
        corpus = corpus.retokenize(options, create_subrange(progress, 0, 0.3))
        words, lemma_languages = corpus.sentences.vocabulary.words, resolve_lemma_languages(corpus)
        word_ids = _find_word_ids(words)
        lemmas = lemmatize_words(words.gather(word_ids), lemma_languages, create_subrange(progress, 0.3, 0.7))
        terms = lemmas.unique().sort()
        columns = np.full(len(words), -1)
        columns[word_ids] = terms.search_sorted(lemmas).to_numpy()
        counts = Histograms.from_sentences(corpus.sentences, create_subrange(progress, 0.7, 1))
        counts = counts.map_words(columns, len(terms))
        frequencies = counts.document_frequencies
        idf = np.log1p((len(counts) - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
        length_norms = 1 - _BM25_B + _BM25_B * counts.lengths / (counts.lengths.mean() + 1e-9)
        saturation = (_BM25_K1 + 1) / (counts.counts + _BM25_K1 * counts.repeat_per_entry(length_norms))
        return cls(
            corpus.documents,
            options,
            detect_corpus_languages(corpus),
            lemma_languages,
            normalize_for_matching(words.gather(word_ids)),
            columns[word_ids],
            terms,
            idf,
            replace(counts, counts=counts.counts * saturation * idf[counts.words]),
        )

    def search(self, query: str) -> SearchResult:
        """Rank the documents for `query`. A phrase in double quotes must occur literally.

        A document matches if it has every query term, if `query` names it, or if its score is near the top.
        """
        term_columns = self._find_query_columns(query)
        term_scores = self._score_columns(term_columns)
        bm25 = term_scores.sum(axis=1)
        if self.encoder and self.embeddings is not None:
            query_vector = encode_texts(to_typed_series(query), self.encoder)[0]
            cosines = self.embeddings @ query_vector
            feedback = self.embeddings[_select_top_rows(cosines + _HYBRID_BM25_WEIGHT * bm25)].mean(axis=0)
            # Rocchio feedback. Subtracting the corpus mean removes what all documents have in common.
            query_vector = query_vector + feedback - self._mean_embedding
            scores = self.embeddings @ (query_vector / np.linalg.norm(query_vector))
            scores = scores + _HYBRID_BM25_WEIGHT * bm25
            is_related = (cosines >= _MIN_MATCH_COSINE) | (bm25 > 0)
        else:
            top_rows = _select_top_rows(bm25)
            scores, is_related = self._compute_lexical_cosines(top_rows[bm25[top_rows] > 0]) + bm25, bm25 > 0
        is_match = (
            (term_scores > 0).all(axis=1) | (is_related & _is_near_top(scores)) | self._find_named(query)
        )
        is_candidate = is_match | (scores > 0)
        if phrases := _QUOTED_PHRASE.findall(query):
            is_candidate = is_match = np.all([self._find_phrase(phrase) for phrase in phrases], axis=0)
        rarest_columns = max(
            filter(len, term_columns), key=lambda columns: self.idf[columns].min(), default=()
        )
        words = self.forms.filter(np.isin(self.form_columns, rarest_columns)).head(_MAX_QUERY_TERMS)
        return replace(_rank_rows(scores, is_candidate, is_match), words=tuple(words))

    def compute_bm25(self, query: str) -> FloatArray:
        """Return each document's BM25 score for `query`, divided by the summed idf of its terms."""
        return np.asarray(self._score_columns(self._find_query_columns(query)).sum(axis=1))

    def find_similar(self, rows: IntArray) -> SearchResult:
        """Rank the other documents by their cosine with the centroid of `rows`."""
        if self.embeddings is None:
            scores = self._compute_lexical_cosines(rows)
        else:
            centroid = self.embeddings[rows].mean(axis=0)
            scores = self.embeddings @ (centroid / (float(np.linalg.norm(centroid)) + 1e-9))
        scores[rows] = 0
        return _rank_rows(scores, scores > 0, _is_near_top(scores))

    @cached_property
    def _mean_embedding(self) -> FloatArray:
        return np.zeros(0) if self.embeddings is None else self.embeddings.mean(axis=0)

    @cached_property
    def _unit_weights(self) -> Histograms:
        return self.weights.normalize_rows()

    @cached_property
    def _names(self) -> pl.DataFrame:
        """Each document's normalized id, file name with and without its suffix, and label."""
        ids = normalize_for_matching(self.documents["id"])
        file_names = ids.str.replace(r"^.*/", "").str.replace(r"#\d+$", "")
        labels = normalize_for_matching(self.documents["label"].fill_null(""))
        stems = file_names.str.replace(r"\.\w+$", "")
        return pl.DataFrame({"id": ids, "file_name": file_names, "stem": stems, "label": labels})

    def _find_named(self, query: str) -> BoolArray:
        """Return a mask of the documents whose id, file name or label is `query`."""
        name = normalize_for_matching(to_typed_series(query.strip()))[0]
        return self._names.select(pl.any_horizontal(pl.all() == name) & bool(name)).to_series().to_numpy()

    def _find_query_columns(self, query: str) -> list[IntArray]:
        """Return the columns of each term of `query`. Stop words count only if it has no other word."""
        vocabulary = tokenize_texts(to_typed_series(query), self.token_options).vocabulary
        word_ids = _find_word_ids(vocabulary.words)
        content_ids = word_ids[~compute_stop_word_mask(vocabulary, self.languages)[word_ids]]
        words = vocabulary.words.gather((content_ids if len(content_ids) else word_ids)[:_MAX_QUERY_TERMS])
        return [self._find_columns(word) for word in normalize_for_matching(words)]

    def _score_columns(self, term_columns: list[IntArray]) -> FloatArray:
        """Return the BM25 score of each document for each term, divided by the terms' summed idf."""
        selector, total_idf = np.zeros((len(self.terms), max(len(term_columns), 1)), np.float32), 1e-9
        for index, columns in enumerate(term_columns):
            if len(columns):
                # All completions of a partial word get the idf of the most frequent one.
                idf = float(self.idf[columns].min())
                selector[columns, index], total_idf = idf / self.idf[columns], total_idf + idf
        return self.weights.multiply(selector / total_idf)

    def _find_columns(self, word: str) -> IntArray:
        """Return the column of the lemma of `word`, or else the columns of the forms that extend `word`."""
        if (form_index := self.forms.index_of(word)) is not None:
            return self.form_columns[[form_index]]
        # The lemmatizer strips a Hebrew prefix only if the remainder is among its input words.
        stems = self.forms.filter(self.forms.is_in([word[start:] for start in range(1, 5)]))
        lemma = lemmatize_words(pl.Series([word, *stems]), self.lemma_languages)[0]
        if (column := self.terms.index_of(lemma)) is not None:
            return np.array([column])
        byte_count = len(word.encode())
        is_partial = self.forms.str.starts_with(word) & (byte_count >= _MIN_PREFIX_BYTES)
        is_partial |= self.forms.str.contains(word, literal=True) & (byte_count >= _MIN_INFIX_BYTES)
        return np.unique(self.form_columns[is_partial.to_numpy()])

    def _compute_lexical_cosines(self, rows: IntArray) -> FloatArray:
        """Return each document's cosine with the centroid of `rows`, in the space of BM25 weights."""
        centroid = self._unit_weights.select_rows(rows).word_totals
        return self._unit_weights.multiply(centroid[:, None] / (float(np.linalg.norm(centroid)) + 1e-9))[:, 0]

    def _find_phrase(self, phrase: str) -> BoolArray:
        """Return a mask of the texts that contain `phrase`, ignoring case, spacing and combining marks."""
        words = phrase[:_MAX_PHRASE_LENGTH].encode(errors="replace").decode().split()
        pattern = r"\p{Mn}*\s+".join(r"\p{Mn}*".join(map(pl.escape_regex, word)) for word in words)
        return self.documents["text"].str.contains(f"(?i){pattern}").to_numpy()


def _find_word_ids(words: pl.Series) -> IntArray:
    """Return the indices of the vocabulary's `words` that are neither markers nor punctuation."""
    word_ids = np.flatnonzero(words.str.contains(r"[\p{L}\p{N}\p{So}]").to_numpy())
    return word_ids[word_ids >= len(MARKERS)]


def _select_top_rows(scores: FloatArray) -> IntArray:
    """Return the rows with the highest `scores`: up to `_FEEDBACK_COUNT`, and a twentieth of the corpus."""
    return np.argsort(-scores, kind="stable")[: min(_FEEDBACK_COUNT, len(scores) // 20 + 1)]


def _is_near_top(scores: FloatArray) -> BoolArray:
    baseline = np.median(scores) if len(scores) > 2 else 0
    return np.asarray(
        scores >= baseline + _MATCH_FRACTION * (scores[_select_top_rows(scores)].mean() - baseline)
    )


def _rank_rows(scores: FloatArray, is_candidate: BoolArray, is_match: BoolArray) -> SearchResult:
    rows = np.flatnonzero(is_candidate)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    return SearchResult(rows, scores[rows].astype(np.float64), is_match[rows])
