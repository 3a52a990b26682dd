"""Selects the passage length, stop words, lemmatization and encoder for a corpus, and vectorizes it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lmstudio.core.arrays import FloatArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import LmstudioError
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.text.stop_lists import (
    detect_corpus_languages,
    get_language_script,
    resolve_lemma_languages,
)
from lmstudio.core.text.streams import STANDARD_INPUT
from lmstudio.core.tokenization.languages import detect_main_script
from lmstudio.core.topics.character_names import find_character_names, mask_words
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.encoder_registry import (
    EncoderStatus,
    encode_texts,
    find_encoder_by_revision,
    list_encoders,
    resolve_encoder,
)
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.noise_filter import detect_non_answers, mask_noise
from lmstudio.core.topics.passage_aggregation import match_documents
from lmstudio.core.topics.passages import PassageSplit, select_passage_length
from lmstudio.core.topics.topic_model import EncoderReference, TopicModel
from lmstudio.core.topics.topic_options import TopicOptions
from lmstudio.core.topics.vectorized_corpus import VectorizedCorpus
from lmstudio.core.topics.word_selection import find_stop_words, select_content_words

# An encoder helps where counts are sparse: in a small corpus, or in a larger one of short documents.
_ENCODER_MAX_TOKENS = 120_000
_SHORT_DOCUMENT_LENGTH = 60
_ENCODER_MAX_SHORT_DOCUMENTS = 20_000
_ENCODER_MAX_SHORT_TOKENS = 500_000
# English has little inflection, so above this size lemmatization costs time and does not improve topics.
_MAX_ENGLISH_LEMMA_TOKENS = 3_000_000


def vectorize_corpus(
    corpus: Corpus,
    options: TopicOptions,
    progress: Progress,
    *,
    k: int | None = None,
    learning: bool = False,
    previous: Clustering | None = None,
) -> VectorizedCorpus:
    """Vectorize `corpus` according to `options`.

    The passage length of `previous` is reused, and so are the vectors of the texts that it has.
    """
    passage_split = None
    if not (
        learning
        or options.textbook
        or options.whole_documents
        or "passage_words" in corpus.segmentation_options
    ):
        passage_words = (previous and previous.model.passage_words) or select_passage_length(corpus, k)
        passage_split = (
            PassageSplit.from_corpus(corpus, passage_words, create_subrange(progress, 0, 0.1))
            if passage_words
            else None
        )
    documents = passage_split.passages if passage_split else corpus
    languages, status = _select_lemma_languages(corpus, options), None
    previous_encoder = (
        previous
        and previous.options.encoder == options.encoder
        and not options.textbook
        and previous.model.encoder_reference
    )
    if previous and previous_encoder:
        status = find_encoder_by_revision(previous_encoder.encoder, previous_encoder.revision)
    status = status or select_encoder(documents, options, create_subrange(progress, 0.1, 0.1))
    stop_words = find_stop_words(corpus, options)
    names = find_character_names(corpus, stop_words) if passage_split and not options.keep_names else ()
    stage_progress = create_subrange(progress, 0.1, 0.3 if status else 1)
    shared_only = not (learning or status)
    vectorized = VectorizedCorpus.from_corpus(
        documents, options, stop_words + names, languages, stage_progress, shared_only=shared_only
    )
    vectorized = replace(vectorized, passage_split=passage_split, stop_words=stop_words)
    if status is None:
        return vectorized
    texts, vectors = mask_noise(documents.documents["text"]), None
    if (
        previous
        and previous_encoder
        and previous.fitted.vectors is not None
        and previous.options.keep_names == options.keep_names
    ):
        rows = match_documents(previous.fitted.corpus, documents)
        vectors = previous.fitted.vectors[rows] * (rows >= 0)[:, None]
    is_missing = (
        np.ones(len(texts), bool)
        if vectors is None
        else ~vectors.any(axis=1) & (vectorized.histograms.lengths > 0)
    )
    if vectors is None or is_missing.any():
        texts = mask_words(texts.filter(is_missing), names) if names else texts.filter(is_missing)
        encoded = encode_texts(texts, status, create_subrange(progress, 0.3, 1))
        vectors = encoded.copy() if vectors is None else vectors
        vectors[is_missing] = encoded
    return vectorized.with_vectors(EncoderReference(status.name, status.revision), vectors)


def read_corpus_from_column(
    text_column: str | None, source: Source, read_options: dict[str, Any], progress: Progress
) -> Corpus:
    """Read `source` from `text_column`, unless `read_options` names a column or the table lacks that one."""
    source = list(source) if isinstance(source, Iterator) else source
    paths = source if isinstance(source, list | tuple) else [source]
    is_stdin = any(isinstance(path, str | Path) and str(path) == STANDARD_INPUT for path in paths)
    if text_column and not (read_options.get("text_column") or is_stdin or isinstance(source, Corpus)):
        with suppress(LmstudioError):
            column_options = read_options | {"text_column": text_column}
            corpus = read_corpus(source, shared_options=True, progress=progress, **column_options)
            if not corpus.skipped["reason"].str.contains(text_column, literal=True).any():
                return corpus
    return read_corpus(source, progress=progress, **read_options)


def vectorize_for_model(model: TopicModel, corpus: Corpus, progress: Progress) -> Histograms:
    """Vectorize `corpus` with the vocabulary and encoder of `model`.

    A document with only stop words gets a zero vector.
    """
    histograms = model.count_words(
        corpus, create_subrange(progress, 0, 0.3 if model.encoder_reference else 1)
    )
    if model.encoder_reference is None:
        return histograms
    status = find_encoder_by_revision(model.encoder_reference.encoder, model.encoder_reference.revision)
    vectors = encode_corpus(corpus, status, create_subrange(progress, 0.3, 1))
    has_content = histograms.lengths > 0
    if not has_content.all():
        counts = Histograms.from_sentences(corpus.sentences).clear_rows(
            detect_non_answers(corpus.documents["text"])
        )
        is_content = select_content_words(
            corpus, counts, find_stop_words(corpus, TopicOptions()), textbook=False
        )
        has_content = has_content | (counts.select_words(is_content).lengths > 0)
    return replace(histograms, vectors=vectors * has_content[:, None])


def _select_lemma_languages(corpus: Corpus, options: TopicOptions) -> tuple[str, ...]:
    if options.lemmas != "auto":
        return resolve_lemma_languages(corpus, options.lemmas)
    is_large_english = len(corpus.sentences.tokens) > _MAX_ENGLISH_LEMMA_TOKENS and detect_corpus_languages(
        corpus
    ) == ("english",)
    return (
        ()
        if options.textbook or corpus.options.keep_case or is_large_english
        else resolve_lemma_languages(corpus)
    )


def select_encoder(corpus: Corpus, options: TopicOptions, progress: Progress) -> EncoderStatus | None:
    if options.textbook or options.encoder == "none":
        return None
    if options.encoder != "auto":
        return resolve_encoder(options.encoder, progress)
    if not any(status.installed for status in list_encoders()):
        return None
    return next((status for status in rank_encoders(corpus) if status.installed), None)


def rank_encoders(corpus: Corpus) -> list[EncoderStatus]:
    """Return the encoders that `auto` may use for `corpus`, best first, or none if word counts suffice."""
    lengths = corpus.document_lengths
    is_short = len(lengths) <= _ENCODER_MAX_SHORT_DOCUMENTS and np.median(lengths) <= _SHORT_DOCUMENT_LENGTH
    if lengths.sum() > (_ENCODER_MAX_SHORT_TOKENS if is_short else _ENCODER_MAX_TOKENS):
        return []
    return rank_encoders_by_language(corpus)


def rank_encoders_by_language(corpus: Corpus) -> list[EncoderStatus]:
    """Return the encoders that support the main language of `corpus`, best first."""
    languages = detect_corpus_languages(corpus)
    # In a script that no stop list covers, such as Amharic's, any detected language is that of a minority.
    if detect_main_script(corpus.sentences) not in map(get_language_script, languages):
        return []
    candidates = [status for status in list_encoders() if status.supports_language(languages[0])]
    # Prefer the encoder that supports more of the corpus's languages, then the more specialized one.
    return sorted(
        candidates, key=lambda status: (-sum(map(status.supports_language, languages)), len(status.languages))
    )


def encode_corpus(corpus: Corpus, status: EncoderStatus, progress: Progress) -> FloatArray:
    return encode_texts(mask_noise(corpus.documents["text"]), status, progress)
