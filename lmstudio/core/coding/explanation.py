"""Why a document has its codes, and what recurs among the documents that have none."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.coding.codebook import Code
from lmstudio.core.coding.coding import NO_TEXT, Coding
from lmstudio.core.coding.features import score_tokens, split_windows
from lmstudio.core.coding.model import compute_probabilities, fit_codes
from lmstudio.core.errors import InputError
from lmstudio.core.messages import normalize_name
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import tokenize_with_offsets
from lmstudio.core.topics.encoder_registry import load_encoder
from lmstudio.core.topics.noise_filter import mask_noise
from lmstudio.core.topics.preprocessing import vectorize_corpus
from lmstudio.core.topics.search.initialization import normalize_vectors
from lmstudio.core.topics.topic_options import TopicOptions
from lmstudio.core.topics.training import fit_clustering

TERM_DESCRIPTIONS = {
    "name": "Similarity of the text to the code's name and description",
    "documents": "Similarity of the text to the other documents with this code",
    "neighbors": "Evidence for the code in the most similar documents",
    "best word": "Similarity of the closest word to the code's name and description",
    "main code": "Whether the code fits the whole text better than the other codes",
    "threshold": "The level that separates present codes from absent ones",
    "decisions": "What was learned from reviewed documents",
}
# An unassigned code with at least this probability is offered as a possibility.
MIN_POSSIBLE_PROBABILITY = 0.25
# A word is highlighted if it has this fraction of the score of the code's best word.
_MIN_RELATIVE_WORD_SCORE = 0.6
# Two highlights of a code are joined across a few stop words, but not across punctuation.
_PHRASE_GAP = re.compile(r"[\w '’-]{0,12}")
_MAX_HIGHLIGHTED_CHARACTERS = 20_000
_MAX_CLUSTERED_DOCUMENTS, _MAX_CLUSTERS = 3000, 15
# A suggestion's first term occurs in at least this many distinct texts, and this fraction of its cluster.
_MIN_SUGGESTION_SIZE, _MIN_TERM_COVERAGE = 4, 0.25


@dataclass(frozen=True)
class Highlight:
    """`text[start:end]`, in code points, supports `code`. If not `is_assigned`, the code is only possible."""

    start: int
    end: int
    code: Code
    is_assigned: bool


@dataclass(frozen=True)
class CodeArithmetic:
    """The model's `score` for `code` is the sum of `terms`, whose keys are those of TERM_DESCRIPTIONS."""

    code: Code
    terms: dict[str, float]
    score: float
    probability: float


@dataclass(frozen=True)
class CodeSuggestion:
    """A theme that recurs in the documents in `rows`, which have no code."""

    name: str
    description: str
    rows: tuple[int, ...]


def find_highlights(coding: Coding, document: int | str) -> list[Highlight]:
    """Return the spans that support the assigned and possible codes of `document`, in order and disjoint."""
    (row,) = coding.find_rows([document])
    is_assigned = coding.assignments[row]
    is_possible = (coding.probabilities[row] >= MIN_POSSIBLE_PROBABILITY) & (
        row not in coding.decisions_by_row
    )
    text = mask_noise(coding.corpus.documents["text"].slice(row, 1).str.head(_MAX_HIGHLIGHTED_CHARACTERS))
    starts, ends, scores = _score_document_words(coding, text)
    scores = scores * (is_assigned | is_possible)
    relative_scores = scores / np.maximum(scores.max(axis=0, initial=0), 1e-9)
    highlights: list[Highlight] = []
    words = np.flatnonzero(relative_scores.max(axis=1) >= _MIN_RELATIVE_WORD_SCORE).tolist()
    for previous_word, word in pairwise([-1, *words]):
        index = int(relative_scores[word].argmax())
        highlight = Highlight(
            int(starts[word]), int(ends[word]), coding.codes[index], bool(is_assigned[index])
        )
        last = highlights[-1] if highlights else None
        if (
            last
            and last.code == highlight.code
            and word == previous_word + 1
            and _PHRASE_GAP.fullmatch(text[0], last.end, highlight.start)
        ):
            highlight = replace(highlight, start=highlights.pop().start)
        highlights.append(highlight)
    return highlights


def explain_codes(coding: Coding, document: int | str) -> list[CodeArithmetic]:
    """Return the terms of the model's score of each code for `document`, highest score first."""
    (row,) = coding.find_rows([document])
    if (text_index := coding.text_indices[row]) == NO_TEXT:
        return []
    fit = fit_codes(coding.evidence, coding.training_set, coding.options.single_code)
    scores = fit.scores[text_index]
    probabilities = compute_probabilities(scores[None], coding.options.single_code)[0]
    return [
        CodeArithmetic(
            coding.codes[index],
            {name: float(values[text_index, index]) for name, values in fit.terms.items()},
            float(scores[index]),
            float(probabilities[index]),
        )
        for index in np.argsort(-scores, kind="stable")
    ]


def suggest_codes(coding: Coding, progress: Progress = ignore_progress) -> list[CodeSuggestion]:
    """Cluster the documents in Other, and return the clusters that share a term, largest first."""
    encoded, other_rows = coding.evidence.encoded, np.flatnonzero(coding.is_other)
    text_indices = np.setdiff1d(coding.text_indices[other_rows], [NO_TEXT])[:_MAX_CLUSTERED_DOCUMENTS]
    if len(text_indices) < _MIN_SUGGESTION_SIZE:
        return []
    corpus = encoded.vectorized.corpus.filter_documents(np.isin(np.arange(len(encoded)), text_indices))
    options = TopicOptions(encoder="none", starts=1)
    try:
        vectorized = vectorize_corpus(corpus, options, create_subrange(progress, 0, 0.2), learning=True)
    except InputError:
        # The documents have only stop words.
        return []
    if encoded.encoder_reference:
        vectorized = vectorized.with_vectors(encoded.encoder_reference, encoded.embeddings[text_indices])
    histograms = vectorized.histograms
    cluster_count = int(np.clip(np.sqrt(np.count_nonzero(histograms.lengths) / 2), 1, _MAX_CLUSTERS))
    clustering = fit_clustering(vectorized, cluster_count, {}, create_subrange(progress, 0.2, 1))
    model, suggestions = clustering.model, []
    used_names = {normalize_name(code.name) for code in coding.codes}
    for index, topic in enumerate(model.topics):
        members = np.flatnonzero(clustering.assignments == index)
        if len(members) < _MIN_SUGGESTION_SIZE:
            continue
        top_words = model.rank_word_rows(index, 3)
        has_word = (
            histograms.select_rows(members).multiply(
                np.equal.outer(np.arange(histograms.word_count), top_words).astype(float)
            )
            > 0
        )
        name, _, description = topic.name.partition(", ")
        min_count = max(_MIN_SUGGESTION_SIZE, _MIN_TERM_COVERAGE * len(members))
        if has_word[:, :1].sum() >= min_count and normalize_name(name) not in used_names:
            used_names.add(normalize_name(name))
            is_member = np.isin(coding.text_indices[other_rows], text_indices[members[has_word.any(axis=1)]])
            suggestions.append(CodeSuggestion(name, description, tuple(other_rows[is_member].tolist())))
    return sorted(suggestions, key=lambda suggestion: -len(suggestion.rows))


def _score_document_words(coding: Coding, text: pl.Series) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the start, the end and the score for each code of each word of the one text in `text`."""
    evidence, encoded = coding.evidence, coding.evidence.encoded
    located = tokenize_with_offsets(text, TokenOptions())
    vocabulary, tokens = located.sentences.vocabulary, located.sentences.tokens
    columns = encoded.lookup_word_columns(vocabulary)
    word_scores = evidence.word_anchors[np.maximum(columns, 0)] * (columns >= 0)[:, None]
    # A stop word takes on the meaning of its context, so it is highlighted only if it is in the codebook.
    is_word = (encoded.select_content_words(vocabulary) | word_scores.any(axis=1))[tokens]
    starts, ends, status = located.starts[is_word], located.ends[is_word], encoded.encoder_status
    if status is None or not status.installed:
        return starts, ends, word_scores[tokens[is_word]]
    vectors = np.zeros((len(starts), evidence.anchors.shape[1]), np.float32)
    for window in split_windows(text[0]):
        if (is_inside := (starts >= window.start()) & (ends <= window.end())).any():
            offsets = starts[is_inside] - window.start(), ends[is_inside] - window.start()
            vectors[is_inside] = load_encoder(status).parts(window[0], *offsets)
    return starts, ends, score_tokens(normalize_vectors(vectors), evidence.anchors)
