"""Cluster documents, learn topics from labels, and classify new documents."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lmstudio.api.reading import from_texts
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.serialization import container
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.attribution import Why, attribute_document, attribute_text
from lmstudio.core.topics.clustering import Clustering, get_document_row
from lmstudio.core.topics.em import EmStep, iterate_em
from lmstudio.core.topics.encoder_registry import (
    EncoderStatus,
    MissingEncoderError,
    find_encoder_by_revision,
    load_encoder,
    resolve_encoder,
)
from lmstudio.core.topics.mixture import NO_TOPIC, estimate_mixture
from lmstudio.core.topics.new_topics import add_documents, add_new_topics, is_extension
from lmstudio.core.topics.passage_aggregation import aggregate_passages
from lmstudio.core.topics.passages import PassageSplit
from lmstudio.core.topics.preprocessing import (
    rank_encoders,
    read_corpus_from_column,
    vectorize_corpus,
    vectorize_for_model,
)
from lmstudio.core.topics.search.structure import has_structure
from lmstudio.core.topics.search.sweep import Sweep
from lmstudio.core.topics.sentence_encoder import SentenceEncoder
from lmstudio.core.topics.subtopics import add_subtopics
from lmstudio.core.topics.topic_model import TopicModel
from lmstudio.core.topics.topic_options import TopicOptions, WordOptions, check_topic_count
from lmstudio.core.topics.training import (
    apply_topics,
    fit_clustering,
    learn_topics,
    refit_clustering,
    sweep_topic_counts,
)
from lmstudio.core.topics.word_selection import find_stop_words, resolve_stop_list_paths

TopicSource = Clustering | TopicModel | PathLike


@expand_signature(TopicOptions, TokenOptions, FileOptions)
def cluster(
    source: Source,
    k: int | Literal["auto"] | None = None,
    *,
    pins: Mapping[Any, str] | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Clustering:
    """Cluster the documents of `source` into `k` topics, or into the number that a sweep suggests.

    `pins` maps a document's id or row to the name of the topic in which it must stay. `progress` receives the
    intermediate clustering, or the `Sweep` so far, as `partial`.
    """
    if k not in (None, "auto"):
        check_topic_count(k)
    topic_count = None if k is None or k == "auto" else int(k)
    topic_options = pop_options(TopicOptions, options)
    corpus = read_topic_corpus(source, topic_options, options, create_subrange(progress, 0, 0.2))
    pinned_topic_names = {
        get_document_row(corpus, document): str(name).strip() for document, name in (pins or {}).items()
    }
    if "" in pinned_topic_names.values():
        raise OptionError("a pinned document needs the name of its topic, but `pins` has an empty name")
    counted_corpus = vectorize_corpus(
        corpus, topic_options, create_subrange(progress, 0.2, 0.4), k=topic_count
    )
    result = fit_clustering(
        counted_corpus, topic_count, pinned_topic_names, create_subrange(progress, 0.4, 0.8)
    )
    result = _run_structure_test(result, create_subrange(progress, 0.8, 0.85))
    return _find_subtopics(result, create_subrange(progress, 0.85, 1))


@expand_signature(TopicOptions, TokenOptions, FileOptions)
def suggest_topics(source: Source, *, progress: Progress = ignore_progress, **options: Any) -> Sweep:
    """Compute the evidence for each number of topics in `source`."""
    topic_options = pop_options(TopicOptions, options)
    corpus = read_topic_corpus(source, topic_options, options, create_subrange(progress, 0, 0.1))
    counted_corpus = vectorize_corpus(corpus, topic_options, create_subrange(progress, 0.1, 0.3))
    return sweep_topic_counts(counted_corpus, create_subrange(progress, 0.3, 1))


@expand_signature(TopicOptions)
def run_again(
    clustering: Clustering,
    *,
    corpus: Corpus | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Clustering:
    """Refit `clustering` with the current stop lists and any changed options, keeping pinned documents fixed.

    The search starts from the existing topics, so each keeps its id, color and user-assigned name, and the
    result's `moved_count` documents changed their topic. `corpus` replaces the original corpus. If it adds
    documents, the earlier ones keep their topics, and those that fit none form topics with `is_new`.
    Topics that came only from labels are learned from the labels again.
    """
    options = asdict(clustering.options) | options
    topic_options = pop_options(TopicOptions, options)
    reject_unknown_options(options, "Clustering again")
    corpus = corpus or clustering.corpus
    has_topic = clustering.assignments != NO_TOPIC
    is_supervised = (
        clustering.origin == "learnt" and not clustering.edits and clustering.pinned[has_topic].all()
    )
    if is_supervised:
        topic_options = _pop_supervised_options(asdict(topic_options))
    k, subrange = len(clustering.topics), create_subrange(progress, 0.2, 0.9)
    counted_corpus = vectorize_corpus(
        corpus,
        topic_options,
        create_subrange(progress, 0, 0.2),
        k=k,
        learning=is_supervised,
        previous=clustering,
    )
    if is_supervised:
        return learn_topics(counted_corpus, subrange, clustering)
    if clustering.origin != "classified" and is_extension(clustering, counted_corpus):
        return add_documents(counted_corpus, clustering, subrange)
    result = refit_clustering(counted_corpus, clustering, subrange)
    result = _run_structure_test(result, create_subrange(progress, 0.9, 0.95))
    return (
        result
        if clustering.options.subtopics
        else _find_subtopics(result, create_subrange(progress, 0.95, 1))
    )


def is_stale(clustering: Clustering, corpus: Corpus | None = None) -> bool:
    """Return whether the documents of `corpus` or the current stop words differ from those of
    `clustering`.
    """
    if clustering.origin == "classified":
        return False
    if corpus and not corpus.documents["text"].equals(clustering.corpus.documents["text"]):
        return True
    return find_stop_words(clustering.corpus, clustering.options) != clustering.stop_words


def get_recommended_encoder(clustering: Clustering) -> EncoderStatus | None:
    """Return the encoder that `clustering` would have used if it had been installed, or None."""
    options = clustering.options
    if (
        clustering.model.encoder_reference
        or clustering.origin == "classified"
        or options.textbook
        or options.encoder != "auto"
    ):
        return None
    candidates = rank_encoders(clustering.fitted.corpus)
    return candidates[0] if candidates and not any(candidate.installed for candidate in candidates) else None


def get_missing_encoder(model: TopicModel) -> EncoderStatus | None:
    """Return the encoder that `model` requires for new text if it is not installed, or else None."""
    status = (
        find_encoder_by_revision(model.encoder_reference.encoder, model.encoder_reference.revision)
        if model.encoder_reference
        else None
    )
    return None if status is None or status.installed else status


def em_steps(clustering: Clustering) -> list[EmStep]:
    """Replay the EM iterations of a `clustering` fitted in textbook mode.

    The posterior of a document with no usable word is the prior.
    """
    convergence, k = clustering.convergence, len(clustering.topics)
    if (
        not clustering.options.textbook
        or clustering.edits
        or clustering.starts is None
        or convergence is None
    ):
        raise OptionError("EM steps require a clustering fitted with `textbook`, before any edit")
    nonempty_rows = np.flatnonzero(clustering.histograms.lengths > 0)
    histograms, pins = clustering.histograms.select_rows(nonempty_rows), clustering.pins[nonempty_rows]
    initial_mixture = estimate_mixture(
        histograms, clustering.starts[0, nonempty_rows], k, clustering.model.mixture.lambda_
    )
    steps = []
    for step in islice(iterate_em(histograms, initial_mixture, pins), convergence.traces[0].iterations):
        posteriors = np.tile(step.priors, (len(clustering.assignments), 1))
        posteriors[nonempty_rows] = step.posteriors
        steps.append(replace(step, posteriors=posteriors))
    return steps


@expand_signature(WordOptions, TokenOptions, FileOptions)
def learn(source: Source, *, progress: Progress = ignore_progress, **options: Any) -> Clustering:
    """Fit one topic for each label in `source`. The result's `validation` has the cross-validated
    accuracy.
    """
    topic_options = _pop_supervised_options(options)
    corpus = read_topic_corpus(source, topic_options, options, create_subrange(progress, 0, 0.3))
    counted_corpus = vectorize_corpus(
        corpus, topic_options, create_subrange(progress, 0.3, 0.6), learning=True
    )
    return learn_topics(counted_corpus, create_subrange(progress, 0.6, 1))


@expand_signature(FileOptions)
def classify(
    topics: TopicSource, source: Source, *, progress: Progress = ignore_progress, **options: Any
) -> Clustering:
    """Assign each document of `source` to the most probable of `topics`, or to none.

    The documents are tokenized with the options that `topics` was fitted with.
    """
    model = as_topic_model(topics, create_subrange(progress, 0, 0.1))
    corpus = read_classification_corpus(model, source, options, create_subrange(progress, 0.1, 0.4))
    passage_words = None if "passage_words" in corpus.segmentation_options else model.passage_words
    segmentation = (
        PassageSplit.from_corpus(corpus, passage_words, create_subrange(progress, 0.4, 0.5))
        if passage_words
        else None
    )
    documents = segmentation.passages if segmentation else corpus
    histograms = vectorize_for_model(model, documents, create_subrange(progress, 0.5, 0.8))
    result = apply_topics(model, documents, histograms, create_subrange(progress, 0.8, 1))
    return aggregate_passages(result, corpus, segmentation.source_rows) if segmentation else result


@expand_signature(FileOptions)
def find_new_topics(
    topics: TopicSource, source: Source, *, progress: Progress = ignore_progress, **options: Any
) -> Clustering:
    """Classify `source`, and group the documents that fit none of `topics` into new topics.

    The result's model has the existing topics unchanged, followed by the new ones, which have `is_new`.
    """
    model = as_topic_model(topics, create_subrange(progress, 0, 0.1))
    if not (model.outlier_thresholds and model.outlier_thresholds.medians):
        raise OptionError(
            f"the topics of {model.name} come from `textbook` mode or an earlier release, and do not record "
            "how well their own documents fit. Cluster again to find new topics"
        )
    model = model.map_nodes(lambda topic: replace(topic, is_new=False))
    classified = classify(model, source, progress=create_subrange(progress, 0.1, 0.8), **options)
    return add_new_topics(classified, create_subrange(progress, 0.8, 1))


def read_classification_corpus(
    model: TopicModel, source: Source, options: dict[str, Any], progress: Progress
) -> Corpus:
    """Validate `options` and the model's encoder, then read `source` with the model's tokenization."""
    read_options = asdict(pop_options(FileOptions, options)) | asdict(model.options)
    reject_unknown_options(options, "Classifying")
    if missing := get_missing_encoder(model):
        raise MissingEncoderError(missing)
    return read_corpus_from_column(model.text_column, source, read_options, progress)


def load_topics(path: PathLike, *, progress: Progress = ignore_progress) -> TopicModel:
    """Load the .lmtopics file at `path`."""
    return container.load_container(Path(path), "lmtopics", TopicModel, progress)


def as_topic_model(topics: TopicSource, progress: Progress = ignore_progress) -> TopicModel:
    """Return `topics` as a `TopicModel`, loading it if it is a path."""
    if isinstance(topics, Clustering):
        return topics.model
    return topics if isinstance(topics, TopicModel) else load_topics(topics, progress=progress)


def explain_text(model: TopicSource, text: str, topic: int | str | None = None) -> Why | None:
    """Explain the assignment of `text` to `topic`, by default the most probable one.

    Return None if `text` has no usable content.
    """
    model = as_topic_model(model)
    corpus = from_texts(text, **asdict(model.options))
    histograms = vectorize_for_model(model, corpus, ignore_progress)
    if not histograms.is_usable[0]:
        return None
    vector = None if histograms.vectors is None else histograms.vectors[0]
    attribution = attribute_text(model, text, topic, vector, _load_model_encoder(model))
    classified = apply_topics(model, corpus, histograms)
    posterior = attribution.posterior * classified.membership[0]
    return replace(attribution, posterior=posterior, is_outlier=bool(classified.assignments[0] == NO_TOPIC))


def explain_document(clustering: Clustering, document: int | str) -> Why | None:
    """Explain the topic assignment of `document`, or return None if it has no topic.

    If the encoder is not installed, the embedding's contribution is not attributed to individual words.
    """
    encoder = (
        None
        if clustering.passages or get_missing_encoder(clustering.model)
        else _load_model_encoder(clustering.model)
    )
    return attribute_document(clustering, document, encoder)


def _load_model_encoder(model: TopicModel) -> SentenceEncoder | None:
    return (
        load_encoder(
            find_encoder_by_revision(model.encoder_reference.encoder, model.encoder_reference.revision)
        )
        if model.encoder_reference
        else None
    )


def _pop_supervised_options(options: dict[str, Any]) -> TopicOptions:
    """Remove the options that apply to supervised learning from `options`, and return them."""
    return TopicOptions(**asdict(pop_options(WordOptions, options)))


def read_topic_corpus(
    source: Source, topic_options: TopicOptions, read_options: dict[str, Any], progress: Progress
) -> Corpus:
    """Validate `topic_options` and `read_options`, then read `source`."""
    remaining_options = dict(read_options)
    pop_options(TokenOptions, remaining_options), pop_options(FileOptions, remaining_options)
    reject_unknown_options(remaining_options, "Clustering")
    resolve_stop_list_paths(topic_options)
    if topic_options.encoder not in ("auto", "none"):
        resolve_encoder(topic_options.encoder, create_subrange(progress, 0, 0))
    return read_corpus(source, progress=progress, **read_options)


def _find_subtopics(clustering: Clustering, progress: Progress) -> Clustering:
    """Add subtopics to `clustering`, unless its options exclude them or it failed the structure test."""
    is_enabled = clustering.options.subtopics and not clustering.options.textbook
    return add_subtopics(clustering, progress) if is_enabled and clustering.structure else clustering


def _run_structure_test(clustering: Clustering, progress: Progress) -> Clustering:
    """Return `clustering` with `structure` set by a comparison against shuffled tokens."""
    fitted, model = clustering.fitted, clustering.model
    if clustering.options.textbook or len(model.topics) < 2:
        return clustering
    encoder = None if get_missing_encoder(model) else _load_model_encoder(model)
    is_significant = has_structure(fitted.histograms, fitted.corpus, len(model.topics), encoder, progress)
    return clustering.with_fields(structure=is_significant)
