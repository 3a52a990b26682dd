"""The `code` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from lmstudio.api.coding import apply_codebook, find_recommended_encoder, load_codebook, read_coding_corpus
from lmstudio.api.comparison import report as create_report
from lmstudio.api.exporting import export, get_exporters, validate_export_path
from lmstudio.cli.flags import (
    PATH,
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    json_flag,
    paths_argument,
)
from lmstudio.cli.output import (
    open_progress_bar,
    print_json,
    print_line,
    print_note,
    print_table,
    warn_skipped,
)
from lmstudio.cli.report_flags import add_report_flags, pop_report_options
from lmstudio.cli.topic_output import print_comparison
from lmstudio.core.coding.codebook import CodingOptions
from lmstudio.core.coding.coding import Coding
from lmstudio.core.coding.explanation import suggest_codes
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.comparison.requests import build_requests
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count, format_name_list
from lmstudio.core.progress import create_subrange
from lmstudio.core.text.file_options import FileOptions

_MAX_LISTED_IDS, _MAX_SUGGESTIONS = 8, 5


@click.command("code")
@paths_argument
@create_path_flag(
    "--codebook",
    required=True,
    help="A table with the columns code and description, or a project with a coding.",
)
@create_path_flag("--reviewed", help="A table of decisions to learn from, with the columns id and codes.")
@create_path_flag("--audit", help="A table of decisions on a random sample, which corrects the shares.")
@click.option(
    "-o",
    "--output",
    "files",
    multiple=True,
    type=PATH,
    help="A file to write: .html, .docx, .xlsx, .csv, .json, .svg, .png, .pdf or .lmproject; repeatable.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Compare the codes by a column; repeatable. A picture then shows the first.",
)
@click.option(
    "--step", metavar="TEXT", help="The length of a period, for --by over time, such as '10 years'."
)
@add_report_flags
@json_flag
@add_settings_flags(CodingOptions, FileOptions)
def command(
    paths: tuple[Path, ...],
    codebook: Path,
    reviewed: Path | None,
    audit: Path | None,
    files: tuple[Path, ...],
    by: tuple[str, ...],
    step: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give each document any number of the codes of a codebook."""
    if step and not by:
        raise OptionError("`step` is for a comparison: give `by` too")
    report_options = pop_report_options(options)
    inputs, options = [*paths, *filter(None, (codebook, reviewed, audit))], drop_unset_options(options)
    for file in files:
        validate_export_path(Coding, file, inputs)
    settings = {name: options.pop(name) for name in asdict(CodingOptions()) if name in options}
    with open_progress_bar() as progress:
        source = load_codebook(codebook)
        previous = source if isinstance(source, Coding) else None
        corpus = read_coding_corpus(paths, options, previous, create_subrange(progress, 0, 0.1))
        requests = build_requests(corpus, by, step)
        coding = apply_codebook(
            corpus,
            source,
            reviewed=reviewed,
            audit=audit,
            progress=create_subrange(progress, 0.1, 1),
            **settings,
        )
        report = create_report(coding, requests, progress=progress, **report_options)
        for file in files:
            export(
                _select_export_subject(report, file.suffix.lower()), file, inputs=inputs, progress=progress
            )
    warn_skipped(corpus)
    if encoder := find_recommended_encoder(coding):
        fetch_command = f"lmstudio encoders --fetch {encoder.name} ({encoder.size_text})"
        print_note(
            f"only words were matched. A sentence encoder is far more accurate: {fetch_command}", err=True
        )
    if as_json:
        print_json(report.as_json())
    else:
        _print_report(report)


def _select_export_subject(report: CodingReport, suffix: str) -> object:
    """Return the part of `report` that a file with `suffix` receives."""
    if suffix in (".svg", ".png", ".pdf") and report.comparisons:
        return report.comparisons[0]
    return report if suffix in get_exporters(CodingReport) else report.coding


def _print_report(report: CodingReport) -> None:
    coding = report.coding
    blank_count = int((~coding.is_counted).sum())
    details = [
        format_count(int(coding.is_counted.sum()), coding.unit),
        f"{blank_count:,} blank" * (blank_count > 0),
    ]
    details += [coding.summary, f"the {coding.encoder} encoder" if coding.encoder else "words only"]
    print_line(f"{coding.corpus.name}: {', '.join(filter(None, details))}")
    print_line()
    rows = [
        (
            share.name,
            f"{share.count:,}",
            f"{share.share:.1%}",
            f"{share.low:.1%} to {share.high:.1%}" if share.is_checked else "unchecked",
        )
        for share in coding.shares
    ]
    print_table([("code", f"{coding.unit}s", "share", "95% interval"), *rows], "lrr")
    print_line()
    print_line(coding.describe_accuracy())
    for label, ids in (("To review", coding.review_queue), ("To audit", coding.audit_queue)):
        if ids:
            print_line(f"{label}: {format_name_list(ids, _MAX_LISTED_IDS)}")
    if suggestions := suggest_codes(coding)[:_MAX_SUGGESTIONS]:
        print_line(
            f"Recurring in Other: {', '.join(f'{entry.name} ({len(entry.rows):,})' for entry in suggestions)}"
        )
    for comparison in report.comparisons:
        print_comparison(comparison)
