"""Coding documents to a codebook."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from lmstudio.api.projects import open_project
from lmstudio.api.topics import load_topics
from lmstudio.core.coding.codebook import (
    Code,
    CodebookSource,
    CodingOptions,
    DecisionSource,
    describe_source,
    read_codebook,
    read_decisions,
)
from lmstudio.core.coding.coding import Coding
from lmstudio.core.coding.editing import create_coding, record_decisions
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.encoder_registry import EncoderStatus, resolve_encoder
from lmstudio.core.topics.passages import PassageSplit, select_passage_length
from lmstudio.core.topics.preprocessing import rank_encoders_by_language, read_corpus_from_column
from lmstudio.core.topics.topic_model import TopicModel

_TOPIC_DESCRIPTION_WORD_COUNT = 6


@expand_signature(CodingOptions, FileOptions)
def apply_codebook(
    source: Source,
    codebook: CodebookSource | Coding | Clustering | TopicModel,
    *,
    reviewed: DecisionSource | None = None,
    audit: DecisionSource | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Coding:
    """Give each document of `source` any number of the codes of `codebook`.

    `codebook` is a table with the columns code and description, a list of names, a mapping from names to
    descriptions, topics, or an earlier coding, whose settings and decisions then apply to `source`.
    `reviewed` and `audit` hold a person's decisions: a table with the columns id and codes, or a mapping.
    The model learns from `reviewed`. `audit` must be a random sample; it measures and corrects the shares.
    """
    codebook = load_codebook(codebook) if isinstance(codebook, str | os.PathLike) else codebook
    previous = codebook if isinstance(codebook, Coding) else None
    settings = pop_options(CodingOptions, options := (asdict(previous.options) if previous else {}) | options)
    if isinstance(codebook, Coding):
        if settings.single_code != codebook.options.single_code and codebook.decisions:
            raise OptionError(
                "`single_code` cannot change in a coding that has decisions. Start from its codebook"
            )
        codes = codebook.codes
    elif isinstance(codebook, Clustering | TopicModel):
        codes = read_codebook(list_topic_codes(codebook), settings)
    else:
        codes = read_codebook(codebook, settings)
    tables = {
        role: (table, read_decisions(table, codes, role))
        for role, table in (("reviewed", reviewed), ("audit", audit))
        if table is not None
    }
    corpus = read_coding_corpus(source, options, previous, create_subrange(progress, 0, 0.1))
    status = _select_encoder(corpus, codes, settings, previous, create_subrange(progress, 0.1, 0.1))
    documents: Corpus | PassageSplit = corpus
    if not (settings.whole_documents or "passage_words" in corpus.segmentation_options) and (
        passage_words := select_passage_length(corpus, 1)
    ):
        documents = PassageSplit.from_corpus(corpus, passage_words, create_subrange(progress, 0.1, 0.15))
    coding = create_coding(
        documents, codes, settings, status, create_subrange(progress, 0.15, 0.95), previous
    )
    for role, (table, decisions) in tables.items():
        try:
            coding = record_decisions(
                coding, decisions, audit=role == "audit", progress=create_subrange(progress, 0.95, 1)
            )
        except InputError as error:
            raise InputError(f"{describe_source(table, role)}: {error}") from None
    return replace(coding, queue_head=())


def load_codebook(path: PathLike) -> PathLike | Coding | TopicModel:
    """Return the current coding of a .lmproject file or the topics of a .lmtopics file, or else `path`."""
    suffix = Path(path).suffix.lower()
    if suffix != ".lmproject":
        return load_topics(path) if suffix == ".lmtopics" else path
    project = open_project(path)
    codings: dict[str | None, Coding] = {
        item.id: item.value for item in project.items if item.kind == "coding"
    }
    if not codings:
        raise InputError(f"{path}: the project has no coding. Give a table of codes as `codebook`")
    return codings.get(project.current.get("coding"), [*codings.values()][-1])


def read_coding_corpus(
    source: Source, options: dict[str, Any], previous: Coding | None, progress: Progress
) -> Corpus:
    """Validate the reading `options` and read `source`, from the text column of `previous` if it has that."""
    remaining = dict(options)
    pop_options(FileOptions, remaining)
    reject_unknown_options(remaining, "Coding")
    columns = previous.corpus.files["text_column"].drop_nulls().unique() if previous else pl.Series([])
    return read_corpus_from_column(columns[0] if len(columns) == 1 else None, source, options, progress)


def list_topic_codes(topics: Clustering | TopicModel) -> list[tuple[str, str]]:
    """Return a name and a description for each topic, as the start of a codebook."""
    model = topics.model if isinstance(topics, Clustering) else topics
    entries = []
    for topic in model.topics:
        words = (entry.word for entry in model.get_top_words(topic.id, _TOPIC_DESCRIPTION_WORD_COUNT))
        entries.append(
            (topic.name.replace(";", ","), ", ".join(word for word in words if word not in topic.name))
        )
    return entries


def find_recommended_encoder(coding: Coding) -> EncoderStatus | None:
    """Return the encoder that `coding` would have used if it had been installed."""
    if coding.encoder or coding.options.encoder != "auto":
        return None
    return next(iter(_rank_encoders(coding.corpus, coding.codes)), None)


def _rank_encoders(corpus: Corpus, codes: tuple[Code, ...]) -> list[EncoderStatus]:
    """Return the encoders for the language of `corpus`; only multilingual ones for a non-Latin code."""
    names, candidates = pl.Series([code.name for code in codes]), rank_encoders_by_language(corpus)
    if (names.str.contains(r"\p{L}") & ~names.str.contains(r"\p{Latin}")).any():
        return [status for status in candidates if len(status.languages) > 1]
    return candidates


def _select_encoder(
    corpus: Corpus,
    codes: tuple[Code, ...],
    settings: CodingOptions,
    previous: Coding | None,
    progress: Progress,
) -> EncoderStatus | None:
    if previous and previous.encoder and settings.encoder == previous.options.encoder:
        return previous.evidence.encoded.encoder_status
    if settings.encoder != "auto":
        return None if settings.encoder == "none" else resolve_encoder(settings.encoder, progress)
    return next((status for status in _rank_encoders(corpus, codes) if status.installed), None)
