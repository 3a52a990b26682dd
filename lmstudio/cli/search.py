"""The `search` command."""

from pathlib import Path
from typing import Any

import click
import polars as pl

from lmstudio.api.exporting import export, validate_export_path
from lmstudio.api.search import get_corpus_index, search_documents
from lmstudio.api.topics import read_topic_corpus
from lmstudio.cli.flags import (
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    expand_pattern,
    json_flag,
)
from lmstudio.cli.output import (
    open_progress_bar,
    print_json,
    print_line,
    print_note,
    print_table,
    warn_skipped,
)
from lmstudio.core.messages import format_count
from lmstudio.core.progress import create_subrange
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.topic_options import TopicOptions

_MAX_PRINTED_ROWS, _PREVIEW_LENGTH = 20, 100
_LEXICAL_NOTE = (
    "searched by words only. To search by meaning too, pass --encoder english or --encoder multilingual"
)


@click.command("search")
@click.argument("arguments", metavar="PATHS... QUERY", nargs=-1, required=True)
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="List the N best, in place of all close matches."
)
@click.option("--like", metavar="ID", multiple=True, help="Find documents like this one, in place of QUERY.")
@click.option(
    "--encoder", default="auto", metavar="NAME", help="auto, none, english, multilingual or a directory."
)
@create_path_flag("-o", "--output", help="Write the table.")
@add_settings_flags(TokenOptions, FileOptions)
@json_flag
def command(
    arguments: tuple[str, ...],
    top: int | None,
    like: tuple[str, ...],
    encoder: str,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find documents by meaning and by words. A phrase in double quotes must occur literally."""
    names, query = (arguments, "") if like else (arguments[:-1], arguments[-1])
    if not (names and (like or query.strip())):
        raise click.UsageError("give a path and then a query, such as: lmstudio search tickets.csv crash")
    paths = [path for name in names for path in expand_pattern(Path(name))]
    if output:
        validate_export_path(pl.DataFrame, output, paths)
    with open_progress_bar() as progress:
        corpus = read_topic_corpus(
            paths,
            TopicOptions(encoder=encoder),
            drop_unset_options(options),
            create_subrange(progress, 0, 0.2),
        )
        index, _ = get_corpus_index(corpus, encoder, create_subrange(progress, 0.2, 1))
        table = search_documents(corpus, query, top=top, like=like, encoder=encoder).drop("row")
        if output:
            export(table, output, inputs=corpus.input_files, progress=progress)
    warn_skipped(corpus)
    if encoder == "auto" and index.encoder is None:
        print_note(_LEXICAL_NOTE, err=True)
    if as_json:
        print_json({"documents": table.to_dicts(), "encoder": index.encoder.name if index.encoder else None})
        return
    printed_rows = [
        (document_id, f"{score:.3f}", _format_preview(text))
        for document_id, score, text in table.head(top or _MAX_PRINTED_ROWS).iter_rows()
    ]
    if printed_rows:
        print_table([("document", "score", "text"), *printed_rows], "lr")
    suffix = f"; the best {len(printed_rows)} are listed. Use --top or -o for more" * (
        len(printed_rows) < table.height
    )
    print_line(f"Found {table.height:,} of {format_count(corpus.documents.height, 'document')}{suffix}.")


def _format_preview(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _PREVIEW_LENGTH else line[: _PREVIEW_LENGTH - 1] + "…"
