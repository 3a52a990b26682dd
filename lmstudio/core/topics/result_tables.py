"""Builds the tables of a clustering: per-document results, exported rows, and the notebook view."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text.cells import restore_cell_types
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, e_step
from lmstudio.core.topics.noise_filter import detect_non_answers
from lmstudio.core.topics.topic_model import TopicModel

OUTLIER_REASON = "it is like none of these topics"
_EXPORTED_COLUMNS = (
    "topic",
    "topic_name",
    "subtopic",
    "subtopic_name",
    "lead",
    "runner_up",
    "runner_up_name",
    "reason",
)
_MAX_WORKBOOK_CELL_LENGTH = 32_767
CorpusWithResults = tuple[Corpus, pl.DataFrame]
_MAX_HTML_TOPICS = 50
_HTML_WORD_COUNT = 8


def find_runners_up(log_joint: FloatArray, leaf_assignments: IntArray, model: TopicModel) -> IntArray:
    """Return each document's most probable leaf outside the topic of its entry in `leaf_assignments`.

    If all other topics are empty, return the assigned leaf.
    """
    parents = model.leaf_parents
    is_rival = (parents[:-1] != parents[leaf_assignments, None]) & (
        model.finest.mixture.document_counts >= 0.5
    )
    return np.where(
        is_rival.any(axis=1), np.where(is_rival, log_joint, -np.inf).argmax(axis=1), leaf_assignments
    )


def build_document_table(
    corpus: Corpus,
    model: TopicModel,
    histograms: Histograms,
    leaf_assignments: IntArray,
    pinned: BoolArray,
    progress: Progress = ignore_progress,
) -> pl.DataFrame:
    """Return a table with one row per document of `corpus`.

    The columns are `row`, `id`, `label`, `topic`, `subtopic` and `runner_up` (ids, each with a `_name`
    column), and: `lead`, the log-odds of the document's leaf against the best leaf of another topic, divided
    by the token count `words`; `posterior`, p(topic | y); `log_probability`, log p(y) of the words alone;
    `pinned`; and `reason`, for a document with no topic.
    """
    word_log_joint = model.mixture.compute_word_log_joint(histograms, progress)
    log_probabilities = e_step(word_log_joint)[1]
    log_joint = (
        model.leaf_mixture.compute_log_joint(histograms, progress)
        if model.leaf_mixture
        else word_log_joint + model.mixture.compute_embedding_terms(histograms.vectors)
    )
    rows, runner_up_leaves = np.arange(len(histograms)), find_runners_up(log_joint, leaf_assignments, model)
    assignments, runner_up_indices = (
        model.leaf_parents[leaf_assignments],
        model.leaf_parents[runner_up_leaves],
    )
    responsibilities = model.sum_by_topic(e_step(log_joint)[0])
    ids = np.array([topic.id for topic in model.topics])
    names = pl.Series([topic.name for topic in model.topics])
    leaf_ids = pl.Series([leaf.id for leaf in model.leaves]).gather(leaf_assignments)
    leaf_names = pl.Series([leaf.name for leaf in model.leaves]).gather(leaf_assignments)
    is_assigned = pl.Series(assignments != NO_TOPIC)
    has_subtopic = is_assigned & (leaf_ids != pl.Series(ids[assignments]))
    has_runner_up = is_assigned & pl.Series(runner_up_indices != assignments)
    margins = (log_joint[rows, leaf_assignments] - log_joint[rows, runner_up_leaves]) / np.maximum(
        histograms.lengths, 1
    )
    return corpus.documents.select(
        row=pl.Series(rows),
        id="id",
        label="label",
        topic=pl.when(is_assigned).then(pl.Series(ids[assignments])),
        topic_name=pl.when(is_assigned).then(names.gather(assignments)),
        subtopic=pl.when(has_subtopic).then(leaf_ids),
        subtopic_name=pl.when(has_subtopic).then(leaf_names),
        lead=pl.when(has_runner_up).then(pl.Series(margins)),
        runner_up=pl.when(has_runner_up).then(pl.Series(ids[runner_up_indices])),
        runner_up_name=pl.when(has_runner_up).then(names.gather(runner_up_indices)),
        posterior=pl.when(is_assigned).then(pl.Series(responsibilities[rows, assignments])),
        log_probability=pl.when(is_assigned).then(pl.Series(log_probabilities)),
        words=pl.Series(histograms.lengths.astype(np.int64)),
        pinned=pl.Series(pinned),
        reason=_explain_unassigned(corpus, histograms, np.flatnonzero(assignments == NO_TOPIC)),
    )


def _explain_unassigned(corpus: Corpus, histograms: Histograms, rows: IntArray) -> pl.Series:
    """Return a column with the reason that each of `rows` has no topic, and null elsewhere."""
    reasons = pl.repeat(None, corpus.documents.height, dtype=pl.String, eager=True)
    if not len(rows):
        return reasons
    sentences = corpus.sentences
    bounds = sentences.sentence_starts[sentences.document_starts]
    has_letters = sentences.vocabulary.has_letters
    is_non_answer = detect_non_answers(corpus.documents["text"])

    def get_reason(row: int) -> str:
        if histograms.is_usable[row]:
            return OUTLIER_REASON
        if is_non_answer[row]:
            return "it is a non-answer"
        tokens = sentences.tokens[bounds[row] : bounds[row + 1]]
        if not len(tokens):
            return "it is empty"
        if not has_letters[tokens].any():
            return "it has only numbers or punctuation"
        return "it has only stop words, addresses, or words too rare to be in any topic"

    return reasons.scatter(rows, [get_reason(row) for row in rows.tolist()])


def build_workbook_table(
    corpus: Corpus, results: pl.DataFrame, passages: CorpusWithResults | None = None
) -> pl.DataFrame:
    """Join `results` to the typed source cells. Use `passages` if a text exceeds the cell limit."""
    has_text = corpus.text_columns or corpus.documents["file"].has_nulls()
    if passages and has_text and (corpus.documents["text"].str.len_chars() > _MAX_WORKBOOK_CELL_LENGTH).any():
        corpus, results = passages
    return join_source_columns(
        corpus, results, restore_cell_types(corpus.metadata, corpus.documents, corpus.files)
    )


def join_source_columns(
    corpus: Corpus,
    results: pl.DataFrame,
    cells: pl.DataFrame | None = None,
    names: Sequence[str] = _EXPORTED_COLUMNS,
) -> pl.DataFrame:
    """Join the source columns of `corpus` to `results`, a clustering's `documents` table.

    A result column whose name is already used gets the prefix "lmstudio_".
    """
    columns = (corpus.metadata if cells is None else cells).get_columns()
    sources, result_columns = corpus.documents, results.select(names).get_columns()
    result_columns = [
        column for column in result_columns if column.count() or not column.name.startswith("subtopic")
    ]
    text_columns = corpus.text_columns
    if not text_columns:
        source_names = {column.name.lower() for column in columns}
        columns = [*(sources[name] for name in ("id", "label") if name not in source_names), *columns]
        result_columns = [sources["id"].rename("document")] * ("id" in source_names) + result_columns
        # A passage or a line has no source file of its own, so its text is included.
        if sources["part"].is_not_null().any() or sources["file"].has_nulls():
            result_columns = [sources["text"], *result_columns]
    elif sources.select("file", "part").is_duplicated().any():
        # The passage replaces the full text of its source row.
        columns = [column for column in columns if column.name not in text_columns]
        result_columns = [
            sources["id"].rename("document"),
            sources["text"].rename("passage"),
            *result_columns,
        ]
    elif sources["file"].n_unique() > 1:
        result_columns = [sources["id"].rename("document"), *result_columns]
    used_names = {column.name.lower() for column in columns}
    for column in result_columns:
        name = column.name
        while name.lower() in used_names:
            name = f"lmstudio_{name}"
        used_names.add(name.lower())
        columns.append(column.rename(name))
    return pl.DataFrame(columns)


def render_topic_table(
    title: str, model: TopicModel, sizes: Iterable[float], notes: Iterable[str] = ()
) -> str:
    """Return an HTML table of each topic's id, name, size and top words, followed by `notes`."""
    rows = [
        f'<tr><td>{topic.id}</td><th style="text-align: left"><bdi>{escape(topic.name)}</bdi></th>'
        f'<td>{size:,.0f}</td><td dir="auto" style="text-align: start">'
        f"{escape(' · '.join(entry.word for entry in model.get_top_words(topic.id, _HTML_WORD_COUNT)))}"
        "</td></tr>"
        for topic, size in zip(model.topics[:_MAX_HTML_TOPICS], sizes, strict=False)
    ]
    omitted_count = len(model.topics) - len(rows)
    notes_html = "".join(
        f"<p>{escape(note)}</p>" for note in [*[f"And {omitted_count:,} more."] * bool(omitted_count), *notes]
    )
    return (
        f"<table><caption><bdi>{escape(title)}</bdi></caption><thead><tr><th>#</th>"
        '<th style="text-align: left">Topic</th><th>Size</th>'
        '<th style="text-align: left">Distinctive words</th>'
        f"</tr></thead><tbody>{''.join(rows)}</tbody></table>{notes_html}"
    )
