"""The `corpus` command."""

from pathlib import Path
from typing import Any

import click
import polars as pl

from lmstudio.api.exporting import export, validate_export_path
from lmstudio.api.reading import read
from lmstudio.cli.flags import (
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    json_flag,
    paths_argument,
)
from lmstudio.cli.output import (
    format_options_as_flags,
    open_progress_bar,
    print_json,
    print_line,
    print_note,
    print_table,
)
from lmstudio.core.comparison.phrase_search import SearchOptions, search_phrase
from lmstudio.core.corpus.concordance import build_concordance, compute_collocates
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.grouping import list_grouping_columns
from lmstudio.core.corpus.selection import count_excluded_documents, find_boilerplate_files, redact_names
from lmstudio.core.corpus.statistics import count_types, list_documents
from lmstudio.core.ngram.frequency_lists import MAX_PHRASE_LENGTH, build_frequency_list
from lmstudio.core.options import pop_options
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.stop_lists import detect_corpus_languages
from lmstudio.core.tokenization.options import TokenOptions

_MAX_JSON_ROWS, _MAX_PRINTED_ROWS, _CONTEXT_WIDTH = 100, 20, 36


@click.command("corpus")
@paths_argument
@click.option(
    "--ngrams", type=click.IntRange(1, MAX_PHRASE_LENGTH), metavar="N", help="List runs of N words."
)
@click.option(
    "--find", "phrase", metavar="TEXT", help="Show a word or a phrase in its contexts; * is any letters."
)
@click.option("--collocates", "node", metavar="TEXT", help="List the words that go with a word or a phrase.")
@create_path_flag(
    "-o",
    "--output",
    help="Write a table: a row for each document, or all that --ngrams, --find or --collocates gives.",
)
@add_settings_flags(SearchOptions, TokenOptions, FileOptions)
@json_flag
def command(
    paths: tuple[Path, ...],
    ngrams: int | None,
    phrase: str | None,
    node: str | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show what was read, and what was not."""
    options = drop_unset_options(options)
    search_options = pop_options(SearchOptions, options)
    if search_options != SearchOptions() and phrase is None and node is None:
        raise click.UsageError("--lemmas, --sort and --window go with --find or --collocates")
    if output and phrase is not None and node is not None:
        raise click.UsageError("-o writes one table: give either --find or --collocates")
    if output:
        validate_export_path(pl.DataFrame, output, paths)
    with open_progress_bar() as progress:
        corpus = read(paths, progress=progress, **options)
        redacted = redact_names(corpus)
        rows = list_documents(redacted)
        top_ngrams = build_frequency_list(
            corpus.sentences, ngrams or 1, None if output and ngrams else _MAX_JSON_ROWS, progress
        )
        report = _create_report(redacted if as_json else corpus, rows, top_ngrams)
        table = top_ngrams if ngrams else rows
        if node is not None:
            matches = search_phrase(corpus, node, search_options.lemmas, progress)
            table = compute_collocates(corpus, matches, search_options.window)
            report |= {
                "occurrences": len(matches.positions),
                "collocates": table.head(_MAX_JSON_ROWS).to_dicts(),
            }
        if phrase is not None:
            matches = search_phrase(corpus, phrase, search_options.lemmas, progress)
            table = build_concordance(
                corpus, matches, search_options.sort, None if output else _MAX_JSON_ROWS, progress
            )
            report |= {
                "occurrences": len(matches.positions),
                "concordance": table.head(_MAX_JSON_ROWS).to_dicts(),
            }
        if output:
            export(table, output, inputs=corpus.input_files, progress=progress)
    if as_json:
        print_json(report)
        return
    _print_report(report)
    if readme_files := find_boilerplate_files(corpus):
        print_note(
            f"{readme_files[0]} may be about the folder, and no document. `leave_out` leaves it out", err=True
        )


def _create_report(corpus: Corpus, rows: pl.DataFrame, top_ngrams: pl.DataFrame) -> dict[str, Any]:
    """Return the JSON report of `corpus`, from its document listing `rows` and its top n-grams."""
    files = corpus.files.filter(pl.col("reason").is_null())
    return {
        "documents": corpus.documents.height,
        "sentences": corpus.sentences.sentence_count,
        "tokens": len(corpus.sentences.tokens),
        "types": count_types(corpus.sentences),
        "empty": (rows["status"] == "empty").sum(),
        "duplicates": (rows["status"] == "duplicate").sum(),
        "excluded": count_excluded_documents(corpus),
        "split": _count_values(rows["split"]),
        "encodings": _count_values(files["encoding"]),
        "text_columns": _count_values(files["text_column"]),
        "labels": _count_values(corpus.documents["labels"].explode(empty_as_null=False)),
        "languages": list(detect_corpus_languages(corpus)),
        "columns": list(list_grouping_columns(corpus)),
        "top": top_ngrams.head(_MAX_JSON_ROWS).select("words", "count").rows(),
        "skipped": [
            {"path": path, "reason": format_options_as_flags(reason)}
            for path, reason in corpus.skipped.rows()
        ],
        "notes": [
            {"path": path, "note": format_options_as_flags(note)} for path, note in corpus.notes.rows()
        ],
    }


def _count_values(values: pl.Series) -> dict[str, int]:
    """Return the count of each non-null value in `values`, most frequent first."""
    counts = (
        values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
    )
    return dict(counts.rows())


def _print_report(report: dict[str, Any]) -> None:
    totals = (
        "documents",
        "sentences",
        "tokens",
        "types",
        *filter(report.get, ("empty", "duplicates", "excluded")),
    )
    print_table([(name.capitalize(), f"{report[name]:,}") for name in totals], "lr")
    print_line()
    count_keys = filter(report.get, ("split", "encodings", "text_columns", "labels"))
    details = [(name.replace("_", " "), _format_top_counts(report[name])) for name in count_keys]
    details += [(name, ", ".join(report[name])) for name in ("languages", "columns") if report[name]]
    print_table([(name.capitalize(), description) for name, description in details])
    print_line()
    if "occurrences" in report:
        print_line(f"Occurrences: {report['occurrences']:,}")
    if "concordance" in report:
        lines = report["concordance"][:_MAX_PRINTED_ROWS]
        print_table(
            [
                (
                    entry["before"][-_CONTEXT_WIDTH:],
                    entry["match"],
                    entry["after"][:_CONTEXT_WIDTH],
                    entry["document"],
                )
                for entry in lines
            ],
            "r",
        )
    if "collocates" in report:
        rows = [
            (
                entry["word"],
                *(f"{entry[key]:,}" for key in ("left", "right", "total")),
                f"{entry['log_dice']:.2f}",
            )
            for entry in report["collocates"][:_MAX_PRINTED_ROWS]
        ]
        print_table([("Collocate", "Left", "Right", "In all", "logDice"), *rows], "lrrrr")
    if "occurrences" not in report:
        print_table(
            [
                ("Commonest", "Count"),
                *((words, f"{count:,}") for words, count in report["top"][:_MAX_PRINTED_ROWS]),
            ],
            "lr",
        )
    for key, detail in (("notes", "note"), ("skipped", "reason")):
        if report[key]:
            print_line()
            print_table([(key.capitalize(), ""), *((entry["path"], entry[detail]) for entry in report[key])])


def _format_top_counts(counts: dict[str, int], max_entries: int = 6) -> str:
    """Format the first `max_entries` items of `counts`, and the number omitted."""
    parts = [f"{name} ({count:,})" for name, count in list(counts.items())[:max_entries]]
    return ", ".join(parts) + (
        f" and {len(counts) - max_entries:,} more" if len(counts) > max_entries else ""
    )
