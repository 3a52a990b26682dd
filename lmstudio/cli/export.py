"""The `export` command."""

from pathlib import Path
from typing import Any

import click
import polars as pl

from lmstudio.api import models
from lmstudio.api.exporting import FLAT_FORMATS, export, get_exporters, get_file_format, validate_export_path
from lmstudio.cli.flags import (
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    json_flag,
    model_argument,
    output_flag,
    quantize_flag,
    test_flag,
)
from lmstudio.cli.model_output import describe_output, redirect_summary
from lmstudio.cli.output import open_progress_bar, print_json, print_line
from lmstudio.core.errors import OptionError
from lmstudio.core.models.language_model import (
    LanguageModel,
    get_ngram_count,
)
from lmstudio.core.ngram.pruning import RESTRICTION_PREFIX, PruneOptions
from lmstudio.core.text.file_options import FileOptions


@click.command("export")
@model_argument
@output_flag
@quantize_flag
@click.option(
    "--prune",
    type=float,
    metavar="THRESHOLD",
    help="Drop n-grams that change perplexity by less, such as 1e-7.",
)
@click.option("--prune-size", type=int, metavar="N", help="Prune to this many n-grams.")
@click.option(
    "--prune-megabytes", type=float, metavar="MB", help="Prune until the file is no larger than this."
)
@create_path_flag("--vocabulary", help="Keep only the n-grams of the words in this file.")
@click.option("--static", is_flag=True, help="Take only the n-gram part of a context-aware model.")
@click.option(
    "--table",
    type=click.Choice(["counts", "vocabulary"]),
    help="What a table, such as a .csv file, gets.  [default: counts]",
)
@test_flag
@add_settings_flags(FileOptions)
@json_flag
def command(
    model_path: Path,
    output: Path,
    prune: float | None,
    prune_size: int | None,
    prune_megabytes: float | None,
    vocabulary: Path | None,
    quantize: int | None,
    static: bool,
    table: str | None,
    test: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a model as .lmmodel, .arpa, .arpa.gz or KenLM's .klm, or its counts or vocabulary as a table.

    A .counts file gets SRILM's format, and `-o -` writes ARPA to standard output.
    """
    inputs = [model_path, *filter(None, [test, vocabulary])]
    as_table = table is not None or output.suffix.lower() in get_exporters(pl.DataFrame)
    exporter = validate_export_path(pl.DataFrame if as_table else LanguageModel, output, inputs, quantize)
    file_format = get_file_format(exporter)
    if prune_megabytes is not None and (as_table or file_format == "counts"):
        raise OptionError(f"`prune_megabytes` limits the size of a model file, and {output} is a table")
    prune_options = None
    if (prune, prune_size, prune_megabytes) != (None, None, None):
        size_format: Any = "klm" if prune_megabytes is None else file_format
        prune_options = PruneOptions(prune, prune_size, prune_megabytes, size_format)
    with open_progress_bar() as progress:
        model, cost = models.convert_model(
            model_path,
            flatten=file_format in FLAT_FORMATS,
            static=static,
            vocabulary=vocabulary,
            prune_options=prune_options,
            quantize=quantize,
            test=test,
            progress=progress,
            **drop_unset_options(options),
        )
        subject: object = model
        if as_table:
            subject = (
                models.vocabulary_table(model)
                if table == "vocabulary"
                else models.counts_table(model, progress)
            )
        export(subject, output, inputs=inputs, quantize=quantize, progress=progress)
    with redirect_summary(output):
        if as_json:
            print_json(
                {"file": str(output), "ngrams": get_ngram_count(model)}
                | ({"cost": cost.as_json()} if cost else {})
            )
            return
        print_line(f"{describe_output(output)}.")
        if vocabulary:
            print_line(next(note for note in reversed(model.notes) if note.startswith(RESTRICTION_PREFIX)))
        if cost:
            print_line(str(cost))
