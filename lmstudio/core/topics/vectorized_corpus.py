"""Converts a corpus to the mixture's input, and builds a `TopicModel` from a fit."""

from dataclasses import dataclass, replace

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import TopicMixture
from lmstudio.core.topics.naming import name_topics
from lmstudio.core.topics.noise_filter import detect_non_answers
from lmstudio.core.topics.outliers import OutlierThresholds
from lmstudio.core.topics.passages import PassageSplit
from lmstudio.core.topics.topic_model import EncoderReference, Topic, TopicModel
from lmstudio.core.topics.topic_options import TopicOptions
from lmstudio.core.topics.word_selection import (
    WordForms,
    build_index_map,
    group_word_forms,
    select_content_words,
    select_frequent_words,
)


@dataclass(frozen=True, eq=False)
class VectorizedCorpus:
    """A corpus with its document-term matrix and optional sentence vectors.

    Word w of the corpus is counted in column `word_columns[w]` of `histograms`, or dropped if that is -1. If
    there is a `passage_split`, `corpus` holds the passages.
    """

    corpus: Corpus
    options: TopicOptions
    stop_words: tuple[str, ...]
    vocabulary: Vocabulary
    forms: WordForms | None
    word_columns: IntArray
    histograms: Histograms
    encoder_reference: EncoderReference | None = None
    passage_split: PassageSplit | None = None

    @classmethod
    def from_corpus(
        cls,
        corpus: Corpus,
        options: TopicOptions,
        stop_words: tuple[str, ...],
        languages: tuple[str, ...],
        progress: Progress = ignore_progress,
        *,
        shared_only: bool,
    ) -> VectorizedCorpus:
        """Count the content words of `corpus`, lemmatized in `languages`.

        `shared_only` drops the words that occur in only one document.
        """
        counts = Histograms.from_sentences(corpus.sentences, create_subrange(progress, 0, 0.3))
        counts = counts.clear_rows(detect_non_answers(corpus.documents["text"]) & (not options.textbook))
        progress("Choosing words", 0.3)
        words = corpus.sentences.vocabulary
        is_content = select_content_words(corpus, counts, stop_words, textbook=options.textbook)
        if languages:
            display_vocabulary, forms, word_columns = group_word_forms(
                words, counts, is_content, languages, options.ignore, create_subrange(progress, 0.5, 0.9)
            )
        else:
            display_vocabulary = Vocabulary.from_words(words.words.filter(is_content))
            forms = None
            word_columns = build_index_map(is_content)[:-1]
        counts = counts.map_words(word_columns, len(display_vocabulary) - len(MARKERS))
        is_retained = select_frequent_words(counts, options, shared_only=shared_only)
        if not is_retained.any():
            min_count_clause = (
                f", or words seen fewer than {options.min_count} times" if options.min_count else ""
            )
            raise InputError(
                f"{corpus.name}: no word is left to make topics of: "
                f"the corpus has only stop words, numbers and punctuation{min_count_clause}"
            )
        return cls(corpus, options, stop_words, display_vocabulary, forms, word_columns, counts).select_words(
            is_retained
        )

    @property
    def has_passages(self) -> bool:
        """Whether the documents are passages, split either for clustering or during reading."""
        return "passage_words" in self.corpus.segmentation_options

    def select_words(self, is_retained: BoolArray) -> VectorizedCorpus:
        """Return a copy with only the columns where `is_retained` is true."""
        return replace(
            self,
            vocabulary=Vocabulary.from_words(self.vocabulary.words[len(MARKERS) :].filter(is_retained)),
            forms=self.forms and self.forms.select_words(is_retained),
            word_columns=build_index_map(is_retained)[self.word_columns],
            histograms=self.histograms.select_words(is_retained),
        )

    def with_vectors(self, encoder_reference: EncoderReference, vectors: FloatArray) -> VectorizedCorpus:
        """Return a copy with the sentence `vectors`. An empty document gets a zero vector."""
        vectors = vectors * (self.histograms.lengths > 0)[:, None]
        return replace(
            self, encoder_reference=encoder_reference, histograms=replace(self.histograms, vectors=vectors)
        )

    def build_model(
        self, mixture: TopicMixture, nodes: tuple[Topic, ...], assignments: IntArray
    ) -> TopicModel:
        """Build a model of `nodes`. `mixture` has their leaves, and was estimated from `assignments`."""
        corpus, columns = self.corpus, self.corpus.files["text_column"].drop_nulls().unique()
        model = TopicModel(corpus.name, corpus.options, self.vocabulary, mixture, ()).with_tree(
            nodes, mixture
        )
        model = replace(model, text_column=columns[0] if len(columns) == 1 else None)
        if self.options.textbook:
            return model.with_generated_names()
        model = replace(
            model,
            forms=self.forms,
            encoder_reference=self.encoder_reference,
            passage_words=self.passage_split.passage_words if self.passage_split else None,
            skips_non_answers=True,
            outlier_thresholds=OutlierThresholds.from_training_data(
                model.mixture,
                self.histograms,
                model.leaf_parents[assignments],
                np.maximum(corpus.document_lengths, 1),
            ),
        )
        return name_topics(model, corpus, assignments)
