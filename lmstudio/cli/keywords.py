"""The `keywords` command."""

from pathlib import Path
from typing import Any

import click
import polars as pl

from lmstudio.api.corpora import keywords, read_corpus_pair
from lmstudio.api.exporting import export, validate_export_path
from lmstudio.cli.flags import (
    PATH,
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    expand_patterns,
    json_flag,
    paths_argument,
)
from lmstudio.cli.output import open_progress_bar, print_json, print_line, print_table, warn_skipped
from lmstudio.core.comparison.keywords import KeywordOptions, summarize_keywords
from lmstudio.core.options import pop_options
from lmstudio.core.progress import create_subrange
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions

_MAX_PRINTED_ROWS, _MAX_PRINTED_ROWS_PER_GROUP = 25, 10
_HEADINGS = ("Count", "Against", "G²", "Log ratio", "Documents", "Against", "")


@click.command("keywords")
@paths_argument
@click.option(
    "--against", type=PATH, multiple=True, callback=expand_patterns, help="The text to compare with."
)
@click.option("--by", metavar="COLUMN", help="Set each group of this column against the rest.")
@click.option("--group", metavar="VALUE", help="List only this group of the column.")
@click.option("--against-group", metavar="VALUE", help="Set it against this group alone.")
@create_path_flag("-o", "--output", help="Write the table.")
@add_settings_flags(KeywordOptions, TokenOptions, FileOptions)
@json_flag
def command(
    paths: tuple[Path, ...], against: tuple[Path, ...], output: Path | None, as_json: bool, **options: Any
) -> None:
    """List the words and phrases that set a text or a group apart."""
    if bool(against) == bool(options["by"]):
        raise click.UsageError("give either --against, another text, or --by, a column of this one")
    groups = {name: options.pop(name) for name in ("by", "group", "against_group")}
    options = drop_unset_options(options)
    top, keyword_options = options.get("top"), pop_options(KeywordOptions, options)
    if output:
        validate_export_path(pl.DataFrame, output, (*paths, *against))
    with open_progress_bar() as progress:
        corpus, reference_corpus = read_corpus_pair(
            paths, against or None, options, create_subrange(progress, 0, 0.7)
        )
        table = keywords(
            corpus,
            reference_corpus,
            progress=create_subrange(progress, 0.7, 1),
            **groups,
            **vars(keyword_options),
        )
        if output:
            inputs = (*corpus.input_files, *(reference_corpus.input_files if reference_corpus else ()))
            export(table, output, inputs=inputs, progress=progress)
    warn_skipped(corpus, reference_corpus)
    if as_json:
        print_json({"words": table.to_dicts()})
    else:
        _print_keywords(table, top)


def _print_keywords(table: pl.DataFrame, top: int | None) -> None:
    parts = table.partition_by("group") if "group" in table else [table]
    for part in parts:
        top_rows = part.head(
            top or (_MAX_PRINTED_ROWS if len(parts) == 1 else _MAX_PRINTED_ROWS_PER_GROUP)
        ).drop("group", strict=False)
        rows = [
            (
                word,
                f"{count:,}",
                f"{other_count:,}",
                f"{g2:,.1f}",
                f"{ratio:.2f}",
                f"{docs:,}",
                f"{other_docs:,}",
                "*" * is_significant,
            )
            for word, count, other_count, g2, ratio, docs, other_docs, is_significant in top_rows.rows()
        ]
        print_table([(part["group"][0] if "group" in part else "Keyword", *_HEADINGS), *rows], "lrrrrrr")
        print_line()
    print_line("* " * table["beyond_chance"].any() + summarize_keywords(table))
