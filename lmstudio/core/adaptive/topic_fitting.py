"""Topic estimation for the adaptive model: clustering of the training passages, and topic names."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lmstudio.core.adaptive.topic_tracking import TopicUnigrams
from lmstudio.core.arrays import BoolArray, IntArray, lengths_to_offsets
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.text.splitting import split_into_passages
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import END, START, Vocabulary
from lmstudio.core.topics.fitting import fit_mixture
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import TopicMixture, encode_one_hot
from lmstudio.core.topics.topic_model import Topic, TopicModel
from lmstudio.core.topics.topic_options import TopicOptions

_PASSAGE_LENGTH = 200
_MAX_TOPICS = 32
_MIN_TOPIC_PASSAGES = 4  # A smaller topic overfits its passages.
_MAX_DOCUMENT_FREQUENCY = 0.2  # A word in a larger fraction of passages is not discriminative.
_BACKGROUND_WEIGHT = 0.2  # The weight of the corpus unigram distribution in each topic.
_PSEUDOCOUNT = 0.01  # Gives words with count 0 a positive probability.
_MIN_LABEL_FRACTION = 0.6
_FIT_OPTIONS = TopicOptions(starts=1, lambda_=0.1, max_iterations=3)


def fit_topics(
    stream: TokenStream,
    vocabulary: Vocabulary,
    k: int | None,
    labels: Sequence[str | None],
    progress: Progress,
) -> TopicUnigrams:
    """Fit up to `k` topics to the passages of `stream`.

    `labels` is empty or has one entry per non-empty document, and is used only to name the topics.
    """
    passages, documents = _split_passages(stream, vocabulary)
    counts = Histograms.from_sentences(passages, create_subrange(progress, 0, 0.05))
    document_frequencies = counts.document_frequencies
    is_discriminative = (
        vocabulary.has_letters
        & (document_frequencies > 1)
        & (document_frequencies <= max(_MAX_DOCUMENT_FREQUENCY * len(counts), 2))
    )
    k = min(k or min(round(0.7 * len(counts) ** 0.5), _MAX_TOPICS), len(counts))
    assignments: IntArray = np.zeros(len(counts), np.int64)
    names = ["any text"]
    if k > 1 and is_discriminative.any():

        def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
            progress("Finding topics", 0.05 + 0.9 * (fraction or 0))

        fit = fit_mixture(counts.select_words(is_discriminative), k, _FIT_OPTIONS, progress=report_progress)
        assignments, names = (
            fit.assignments,
            _generate_topic_names(fit.mixture, vocabulary, is_discriminative),
        )
    sizes = np.bincount(assignments[assignments >= 0])
    retained_topics = np.flatnonzero(sizes >= min(_MIN_TOPIC_PASSAGES, int(sizes.max())))
    if len(labels):
        for topic in retained_topics:
            label_counts = Counter(labels[document] for document in documents[assignments == topic])
            label, label_count = label_counts.most_common(1)[0]
            if label and label_count >= _MIN_LABEL_FRACTION * label_counts.total() and len(set(labels)) > 1:
                names[topic] = f"{label}: {names[topic]}"

    word_probabilities = counts.multiply_transposed(
        encode_one_hot(assignments, len(names))[:, retained_topics], create_subrange(progress, 0.95, 1)
    )
    background_counts = counts.word_totals + _PSEUDOCOUNT
    word_probabilities *= (1 - _BACKGROUND_WEIGHT) / word_probabilities.sum(axis=0)
    word_probabilities += _BACKGROUND_WEIGHT * (background_counts / background_counts.sum())[:, None]
    return TopicUnigrams(
        tuple(names[topic] for topic in retained_topics), word_probabilities.astype(np.float32)
    )


def _split_passages(stream: TokenStream, vocabulary: Vocabulary) -> tuple[Sentences, IntArray]:
    """Split each document into passages of equal length. Return them and their document indices."""
    is_word = (stream.tokens != START) & (stream.tokens != END)
    bounds = np.unique(lengths_to_offsets(is_word)[stream.document_starts])
    starts, documents = split_into_passages(bounds, np.maximum(np.diff(bounds) // _PASSAGE_LENGTH, 1))
    return Sentences(vocabulary, stream.tokens[is_word], starts, np.arange(len(starts))), documents


def _generate_topic_names(
    mixture: TopicMixture, vocabulary: Vocabulary, is_discriminative: BoolArray
) -> list[str]:
    topics = tuple(Topic(index + 1) for index in range(mixture.topic_count))
    model = TopicModel(
        "", TokenOptions(), Vocabulary.from_words(vocabulary.words.filter(is_discriminative)), mixture, topics
    )
    return [topic.name for topic in model.with_generated_names().topics]
