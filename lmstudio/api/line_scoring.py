"""Score text line by line, for n-best lists, filters and pipes."""

__lazy_modules__ = [
    "lmstudio.core.explanation.stimuli",
    "lmstudio.core.text.pipeline",
    "lmstudio.core.text.splitting",
]

import os
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lmstudio.api.model_loading import ModelSource, as_model
from lmstudio.core import plugins
from lmstudio.core.arrays import FloatArray
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.explanation.stimuli import ScoredRows
from lmstudio.core.files import PathLike
from lmstudio.core.models.corpus_scoring import LineScores
from lmstudio.core.models.evaluation import UnknownMode, validate_unknown_mode
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.pipelining import map_pipelined
from lmstudio.core.runtime.threads import THREAD_COUNT, map_ranges_parallel
from lmstudio.core.text.discovery import InputFile
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import read_lines
from lmstudio.core.text.pipeline import read_shards
from lmstudio.core.text.splitting import split_documents
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import Tokenizer

_MIN_CHUNK_LINES, _MAX_CHUNK_LINES = 2000, 50_000
_SHARD_BYTES = 4 << 20


@expand_signature(TokenOptions)
def score_lines(
    model: ModelSource,
    lines: Iterable[str],
    *,
    unknown: UnknownMode = "word",
    progress: Progress = ignore_progress,
    **options: Any,
) -> FloatArray:
    """Return the total log10 probability of each of `lines`, scored as one sentence including `</s>`.

    An unknown word gets its share of p(`<unk>`), or all of it with `unknown="class"`, as in KenLM.
    """
    validate_unknown_mode(unknown)
    language_model = model if isinstance(model, LanguageModel) else as_model(model, progress)
    tokenizer = _configure_tokenizer(language_model, options)
    texts = lines if isinstance(lines, list) else _to_list(lines)

    def score_range(start: int, stop: int) -> FloatArray:
        return LineScores(language_model, texts[start:stop], tokenizer, unknown).log10

    chunk_size = min(max(-(-len(texts) // THREAD_COUNT), _MIN_CHUNK_LINES), _MAX_CHUNK_LINES)
    totals = map_ranges_parallel(score_range, len(texts), progress, "Scoring", chunk_size)
    return totals[0] if len(totals) == 1 else np.concatenate([np.empty(0), *totals])


def _to_list(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | os.PathLike):
        raise OptionError("`lines` must be a list of strings. For a file, use score with `rows=lines`")
    return lines.cast(pl.String).to_list() if isinstance(lines, pl.Series) else list(lines)


def stream_line_scores(
    model: ModelSource,
    path: PathLike,
    write: Callable[[str], object],
    *,
    unknown: UnknownMode = "word",
    progress: Progress = ignore_progress,
    **options: Any,
) -> None:
    """Score each line of the file or pipe `path` as it arrives, and pass the output to `write`.

    Each output line has the log10 probability, the prediction count and the unknown word count, separated by
    tabs.
    """
    language_model = as_model(model, progress)
    batches = _read_line_batches(path, pop_options(FileOptions, options), progress)
    tokenizer = _configure_tokenizer(language_model, options)

    def score_batch(lines: pl.Series, batch_progress: Progress) -> str:
        table = LineScores(language_model, lines.to_list(), tokenizer, unknown, batch_progress).to_table()
        return table.write_csv(include_header=False, separator="\t", float_precision=6)

    map_pipelined(batches, score_batch, write, progress)


def compute_line_table(
    model: LanguageModel, path: PathLike, unknown: UnknownMode, progress: Progress, **options: Any
) -> ScoredRows:
    """Score each line of `path`, and return a table that includes the text in the column `line`."""
    batches = _read_line_batches(path, pop_options(FileOptions, options), progress)
    tokenizer, tables, evaluations = _configure_tokenizer(model, options), [], []
    for lines in batches:
        scores = LineScores(
            model, lines.to_list(), tokenizer, unknown, lambda stage, *_, **__: progress(stage)
        )
        tables.append(scores.to_table().insert_column(0, lines))
        evaluations.append(scores.compute_evaluation(Path(path).name))
    if not any(evaluation.predictions for evaluation in evaluations):
        raise InputError(f"{path}: there are no lines to score")
    notes = ("Read each line as a text of its own.",)
    return ScoredRows(pl.concat(tables), reduce(add, evaluations), notes, (Path(path),))


def _read_line_batches(path: PathLike, options: FileOptions, progress: Progress) -> Iterator[pl.Series]:
    """Yield the lines to score, in batches.

    Plain text gives every line verbatim. A structured file goes through its reader, and gives the text
    cell of each row, or each non-blank line of a document's text.
    """
    suffix = InputFile.from_path(path).suffix
    is_structured = suffix != "txt" and suffix in plugins.list_plugins("readers")
    if not is_structured and options.non_default_values.keys() <= {"encoding"}:
        yield from read_lines(path, encoding=options.encoding, progress=progress)
        return
    for shard in read_shards(path, _SHARD_BYTES, progress=progress, **options.non_default_values):
        lines, _ = split_documents(
            shard.corpus.documents, pl.DataFrame(), FileOptions(documents="lines"), ignore_progress
        )
        yield lines["text"].rename("line")


def _configure_tokenizer(model: LanguageModel, options: dict[str, Any]) -> Tokenizer:
    """Return the model's tokenizer with `options` applied, all of which must be token options."""
    if not options:
        return model.tokenizer
    kwargs = vars(model.options) | options
    token_options = pop_options(TokenOptions, kwargs)
    reject_unknown_options(kwargs, "Scoring lines")
    return model.tokenizer.replace_options(**vars(token_options))
