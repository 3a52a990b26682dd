"""For editors and type checkers. tests/stub.py writes it from the functions themselves."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from lmstudio.api.boards import blackboard
from lmstudio.api.comparison import compare_topics, report, topic_keywords
from lmstudio.api.encoders import encoders
from lmstudio.api.exporting import export
from lmstudio.api.models import ModelSource, counts_table, load_model, prune, vocabulary_table
from lmstudio.api.projects import open_project, save_project
from lmstudio.api.scoring import explain, predict, score_text, tokenize_text
from lmstudio.api.topics import TopicSource, em_steps, explain_document, explain_text, load_topics
from lmstudio.core.arrays import FloatArray
from lmstudio.core.blackboard.board import WorkedBoard
from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.report import Report
from lmstudio.core.comparison.topic_tables import share_table, word_table
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import Cancelled, LmstudioError
from lmstudio.core.explanation.ladder_layout import ExplainedText, ExplainedWord
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.stimuli import ScoredRows
from lmstudio.core.files import PathLike
from lmstudio.core.models.evaluation import Evaluation, UnknownMode
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.mixture_weights import Mixed
from lmstudio.core.ngram.model_comparison import Cost
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.training import Plan, Ranked
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item, Project
from lmstudio.core.text.cells import Frame
from lmstudio.core.text.pipeline import Paths, Source
from lmstudio.core.topics.attribution import Why
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.directory_export import copy_into_folders
from lmstudio.core.topics.search.sweep import Sweep
from lmstudio.core.topics.topic_model import TopicModel

__all__ = [
    "Cancelled",
    "Clustering",
    "Comparison",
    "Corpus",
    "Cost",
    "Evaluation",
    "ExplainedText",
    "ExplainedWord",
    "Item",
    "LanguageModel",
    "LmstudioError",
    "Mixed",
    "NgramModel",
    "Plan",
    "Project",
    "Ranked",
    "Report",
    "ScoredRows",
    "ScoredText",
    "Sweep",
    "TopicModel",
    "Why",
    "WorkedBoard",
    "adapt",
    "blackboard",
    "classify",
    "cluster",
    "collocates",
    "combine",
    "compare_methods",
    "compare_models",
    "compare_topics",
    "compare_words",
    "concordance",
    "copy_into_folders",
    "cost",
    "counts_table",
    "draw_documents",
    "em_steps",
    "encoders",
    "evaluate",
    "explain",
    "explain_document",
    "explain_text",
    "export",
    "frequencies",
    "from_texts",
    "generate",
    "keywords",
    "learn",
    "load_model",
    "load_topics",
    "mix",
    "open_project",
    "plan",
    "predict",
    "prune",
    "read",
    "report",
    "run_again",
    "sample",
    "save_project",
    "score",
    "score_lines",
    "score_text",
    "share_table",
    "suggest_topics",
    "tokenize_text",
    "topic_keywords",
    "train",
    "vocabulary_table",
    "word_table",
]
__version__: str

def adapt(
    source: Source,
    *,
    order: int = ...,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    min_count: int = 1,
    max_words: int | None = None,
    progress: Progress = ...,
    topics: int | None = ...,
    without: Sequence[str] = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> LanguageModel:
    """Join Kneser-Ney with topics, word classes and caches. The vocabulary is chosen as for `train`.

    The weights are fitted on `held_out`, or else on a tenth held back. It and `test` are never counted.
    """

def classify(
    topics: TopicSource,
    source: Source,
    *,
    progress: Progress = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Clustering:
    """Give each new document its likeliest topic, or none. Words are cut as they were for `topics`."""

def cluster(
    source: Source,
    k: int | Literal["auto"] | None = None,
    *,
    pins: Mapping[Any, str] | None = None,
    progress: Progress = ...,
    stop_words: Sequence[str] = ...,
    ignore: Sequence[str] = ...,
    min_count: int | None = ...,
    lambda_: float | None = ...,
    seed: int = ...,
    encoder: PathLike | str = ...,
    lemmas: str = ...,
    starts: int | None = ...,
    textbook: bool = ...,
    start: Literal["modulo", "random"] = ...,
    tolerance: float | None = ...,
    max_iterations: int = ...,
    whole_documents: bool = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Clustering:
    """Group documents into k topics, or into the number that a sweep suggests.

    `pins` holds documents, by id or row, in topics of the names given. `partial` is an Interim, or the
    Sweep so far.
    """

def collocates(
    source: Source,
    phrase: str,
    *,
    progress: Progress = ...,
    lemmas: str = ...,
    sort: Literal["text", "left", "right"] = ...,
    window: int = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> pl.DataFrame:
    """The words that keep company with a word or a phrase, the most typical first."""

def combine(
    corpus: Source,
    more: Source,
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Corpus:
    """Return `corpus` followed by the documents of `more`, except those from files that it has read.

    They are split like the documents of `corpus`, and a table uses the same text column if it has it.
    """

def compare_methods(
    source: Source,
    order: int | None = None,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ...,
    form: Literal["backoff", "interpolated"] | None = ...,
    tune: bool = ...,
    min_count: int = ...,
    max_words: int | None = ...,
    vocabulary_size: int | None = ...,
    cutoffs: Sequence[int] = ...,
    markers: bool = ...,
    memory: str | None = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> list[Ranked]:
    """Rank every smoothing method by perplexity on known words, on `test` or else on a tenth held back."""

def compare_models(
    models: Sequence[ModelSource],
    source: Source,
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> list[Evaluation]:
    """Each model's perplexity on the same tokens, over the union of their vocabularies.

    Models that make different tokens of a text are refused, unless the keywords say how to read it for all.
    """

def compare_words(
    source: Source,
    words: str | Iterable[str],
    by: str,
    *,
    step: str | None = None,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Comparison:
    """How often each word or phrase is used for each value of a column. `*` stands for any letters."""

def concordance(
    source: Source,
    phrase: str,
    *,
    progress: Progress = ...,
    lemmas: str = ...,
    sort: Literal["text", "left", "right"] = ...,
    window: int = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> pl.DataFrame:
    """Return every occurrence of `phrase` with its left and right context. * matches any letters."""

def cost(
    before: ModelSource,
    after: ModelSource,
    test: Source | None = None,
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Cost:
    """What flattening or pruning did to the perplexity, on `test` or else on text sampled from the model."""

def draw_documents(
    topics: TopicModel | Clustering | PathLike,
    text: str = "",
    *,
    progress: Progress = ...,
    seed: int = ...,
    temperature: float = ...,
    sentences: int = ...,
    max_words: int = ...,
) -> pl.DataFrame:
    """The generative story: for each document, a `topic` from p(x), and then its `text` from p(w|x)."""

def evaluate(
    model: ModelSource,
    source: Source,
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Evaluation:
    """The model's perplexity on a corpus, or on files and folders."""

def frequencies(
    source: Source,
    order: int = 1,
    *,
    top: int | None = None,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> pl.DataFrame:
    """Count the n-grams of length `order`, and return the `top` most frequent."""

def from_texts(
    texts: Iterable[str | None],
    labels: Iterable[object] | None = None,
    *,
    name: str = "text",
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Corpus:
    """Create a corpus with one document for each of `texts`. A single string is one document."""

def generate(
    model: ModelSource | TopicModel | Clustering,
    text: str = "",
    *,
    match: bool | None = None,
    progress: Progress = ...,
    seed: int = ...,
    temperature: float = ...,
    sentences: int = ...,
    max_words: int = ...,
) -> list[str]:
    """Sampled sentences; the first is what continues `text`. From topics, the texts of `draw_documents`."""

def keywords(
    source: Source,
    against: Source | None = None,
    *,
    by: str | None = None,
    group: str | None = None,
    against_group: str | None = None,
    progress: Progress = ...,
    top: int | None = ...,
    longest: int = ...,
    step: str | None = ...,
    lemmas: str = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> pl.DataFrame:
    """What a text uses more than the text `against`, or what each `group` of the column `by` does.

    A group is set against all the others, or against `against_group`.
    """

def learn(
    source: Source,
    *,
    progress: Progress = ...,
    stop_words: Sequence[str] = ...,
    ignore: Sequence[str] = ...,
    min_count: int | None = ...,
    lambda_: float | None = ...,
    seed: int = ...,
    encoder: PathLike | str = ...,
    lemmas: str = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Clustering:
    """A topic for each label, with cross-validated accuracy in `validation`."""

def mix(
    models: Sequence[ModelSource],
    *,
    held_out: Source | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = ...,
    weights: Sequence[float] = ...,
    grid: str = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Mixed:
    """Interpolate models with `weights`, or with weights that EM or a `grid` finds on held-out text."""

def plan(
    source: Source,
    order: int | None = None,
    method: str = ...,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ...,
    form: Literal["backoff", "interpolated"] | None = ...,
    tune: bool = ...,
    min_count: int = ...,
    max_words: int | None = ...,
    vocabulary_size: int | None = ...,
    cutoffs: Sequence[int] = ...,
    markers: bool = ...,
    memory: str | None = ...,
    discount: float | None = ...,
    grid: str = ...,
    discount_up_to: int = ...,
    lambda_: float | None = ...,
    weights: Sequence[float] = ...,
    buckets: Literal["average", "count", "none"] = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Plan:
    """Check the options and read the texts.

    `vocabulary` is a word list, or a file of one. With `counts`, the source is files of n-gram counts.
    """

def read(
    paths: Paths | Frame,
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Corpus:
    """Read files, directories and zip archives, `-` for standard input, or a pandas or polars frame.

    A file that cannot be read is listed in the corpus's `skipped`. An error is raised only if a path does
    not exist, or if no file could be read.
    """

def run_again(
    clustering: Clustering,
    *,
    corpus: Corpus | None = None,
    progress: Progress = ...,
    stop_words: Sequence[str] = ...,
    ignore: Sequence[str] = ...,
    min_count: int | None = ...,
    lambda_: float | None = ...,
    seed: int = ...,
    encoder: PathLike | str = ...,
    lemmas: str = ...,
    starts: int | None = ...,
    textbook: bool = ...,
    start: Literal["modulo", "random"] = ...,
    tolerance: float | None = ...,
    max_iterations: int = ...,
    whole_documents: bool = ...,
) -> Clustering:
    """With today's stop lists, any changed options, and the pinned documents held where they are.

    The search goes on from the present topics, so each keeps its id, its colour and any given name.
    A newer `corpus` takes the place of the old. Topics that came from labels alone are learnt again.
    """

def sample(
    language: str = "english",
    *,
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Corpus:
    """Read the built-in sample, in English or Hebrew. It is model-written and model-labelled."""

def score(
    model: ModelSource,
    source: Source,
    *,
    unknown: str = "word",
    progress: Progress = ...,
    rows: Literal["auto", "words", "sentences", "lines"] = ...,
    group_column: str | None = ...,
    entropy: bool = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> ScoredText | ScoredRows:
    """Score each word of a corpus or of files, or each row of a stimulus table.

    Both results have `table()`. An unknown word gets its share of p(`<unk>`), or all of it with
    `unknown="class"`.
    """

def score_lines(
    model: ModelSource,
    lines: Iterable[str],
    *,
    unknown: UnknownMode = "word",
    progress: Progress = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
) -> FloatArray:
    """The total log10 of each line, as a sentence of its own with its `</s>`.

    An unknown word gets its share of p(`<unk>`), or all of it with `unknown="class"`, as in KenLM.
    """

def suggest_topics(
    source: Source,
    *,
    progress: Progress = ...,
    stop_words: Sequence[str] = ...,
    ignore: Sequence[str] = ...,
    min_count: int | None = ...,
    lambda_: float | None = ...,
    seed: int = ...,
    encoder: PathLike | str = ...,
    lemmas: str = ...,
    starts: int | None = ...,
    textbook: bool = ...,
    start: Literal["modulo", "random"] = ...,
    tolerance: float | None = ...,
    max_iterations: int = ...,
    whole_documents: bool = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> Sweep:
    """The evidence for each number of topics."""

def train(
    source: Source,
    order: int | None = None,
    method: str = ...,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ...,
    form: Literal["backoff", "interpolated"] | None = ...,
    tune: bool = ...,
    min_count: int = ...,
    max_words: int | None = ...,
    vocabulary_size: int | None = ...,
    cutoffs: Sequence[int] = ...,
    markers: bool = ...,
    memory: str | None = ...,
    discount: float | None = ...,
    grid: str = ...,
    discount_up_to: int = ...,
    lambda_: float | None = ...,
    weights: Sequence[float] = ...,
    buckets: Literal["average", "count", "none"] = ...,
    tokens: Literal["words", "whitespace", "characters"] = ...,
    split: Literal["auto", "prose", "lines"] = ...,
    keep_case: bool = ...,
    keep_points: bool = ...,
    encoding: str | None = ...,
    name_encoding: str | None = ...,
    text_column: int | str | None = ...,
    label_column: int | str | None = ...,
    sheet: int | str | None = ...,
    header: Literal["auto", "yes", "no"] = ...,
    documents: Literal["files", "paragraphs", "lines"] = ...,
    passage_words: int | None = ...,
    metadata: PathLike | str | None = ...,
    metadata_key: str | None = ...,
    where: Sequence[str] = ...,
    leave_out: Sequence[str] = ...,
    date_order: Literal["auto", "day-first", "month-first"] = ...,
) -> LanguageModel:
    """Train an n-gram model on a corpus, or on files and folders. The keywords are those of `plan`."""
