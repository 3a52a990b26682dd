"""Builds the word-topic, document-topic and topic summary tables."""

import re

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray
from lmstudio.core.messages import deduplicate_names
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.tokenization.vocabulary import MARKERS
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.topic_model import TopicModel


def word_table(topics: Clustering | TopicModel) -> pl.DataFrame:
    """Return one row per word, most frequent first, with its count `uses` and p(word | topic) per topic."""
    model = topics.model if isinstance(topics, Clustering) else topics
    counts = model.mixture.word_counts.sum(axis=1).round().astype(np.int64)
    word_columns = [model.vocabulary.words[len(MARKERS) :].rename("word"), pl.Series("uses", counts)]
    table = pl.DataFrame([*word_columns, *_build_topic_columns(model, model.mixture.word_probabilities)])
    return table.sort("uses", descending=True, maintain_order=True)


def share_table(clustering: Clustering) -> pl.DataFrame:
    """Return one row per document, with its metadata (without text) and one column per topic.

    A value is the topic's share of the document's passages or, for unsplit documents, p(topic | document).
    """
    corpus = clustering.corpus
    shares = clustering.shares if clustering.passages else clustering.compute_posteriors()
    shares = np.where((clustering.assignments == NO_TOPIC)[:, None], np.nan, shares)
    metadata_columns = corpus.metadata.drop(corpus.text_columns, strict=False).get_columns()
    columns = [corpus.documents["id"], *(metadata_columns or [corpus.documents["label"]])]
    columns += _build_topic_columns(clustering.model, shares)
    return pl.DataFrame(
        dict(zip(deduplicate_names([column.name for column in columns]), columns, strict=True))
    )


def build_main_topic_table(clustering: Clustering) -> pl.DataFrame:
    """Return each split document's main topic `share`, its `second` topic, and `second_share`."""
    shares, rows = clustering.shares.copy(), np.arange(len(clustering.assignments))
    main_shares = shares[rows, clustering.assignments]
    shares[rows, clustering.assignments] = 0
    ids = pl.Series([topic.id for topic in clustering.topics]).gather(shares.argmax(axis=1))
    frame = pl.DataFrame({"share": main_shares, "second": ids, "second_share": shares.max(axis=1)})
    has_second = pl.col("second_share") > 0
    return frame.select(pl.when(pl.col("share") > 0).then("share"), pl.when(has_second).then("^second.*$"))


def _build_topic_columns(model: TopicModel, matrix: FloatArray) -> list[pl.Series]:
    return [
        pl.Series(f"{topic.id}. {topic.name}", column, nan_to_null=True)
        for topic, column in zip(model.topics, matrix.T, strict=True)
    ]


def summarize_topics(
    topics: Clustering | TopicModel,
    word_count: int,
    distinctiveness: float,
    progress: Progress = ignore_progress,
) -> pl.DataFrame:
    """Return each topic's `id`, `name`, `size`, `share` and `stability`, and its top `words`.

    Of the `word_count` top words, ranked with the weight `distinctiveness`, those in the name are omitted.
    """
    if isinstance(topics, Clustering):
        model, sizes, stability = topics.model, topics.fitted.sizes, topics.stability
    else:
        model, sizes, stability = topics, topics.mixture.document_counts.round().astype(int), None
    top_words = []
    for topic in model.topics:
        progress("Ranking words")
        name_words = re.split("[, ]+", topic.name.lower())
        words = (entry.word for entry in model.get_top_words(topic.id, word_count, distinctiveness))
        top_words.append("  ".join(word for word in words if word not in name_words))
    return pl.DataFrame(
        {
            "id": [topic.id for topic in model.topics],
            "name": [topic.name for topic in model.topics],
            "size": sizes,
            "share": sizes / max(int(sizes.sum()), 1),
            "stability": [None] * len(sizes) if stability is None else pl.Series(stability, nan_to_null=True),
            "words": top_words,
        }
    )
