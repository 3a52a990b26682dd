"""The `score` command."""

__lazy_modules__ = [
    "lmstudio.api.exporting",
    "lmstudio.api.scoring",
    "lmstudio.cli.model_output",
    "lmstudio.core.explanation.scored_text",
]

from functools import partial
from pathlib import Path
from typing import Any

import click

from lmstudio.api.exporting import export, validate_export_path
from lmstudio.api.line_scoring import stream_line_scores
from lmstudio.api.scoring import score
from lmstudio.cli.flags import (
    PATH,
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    json_flag,
    model_argument,
    unknown_flag,
)
from lmstudio.cli.model_output import print_evaluation
from lmstudio.cli.output import open_progress_bar, print_json, print_line
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.stimuli import StimulusOptions
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions


@click.command("score")
@model_argument
@click.argument("path", type=PATH)
@create_path_flag("-o", "--output", help="The table to write; its suffix picks the format.")
@unknown_flag
@add_settings_flags(StimulusOptions, TokenOptions, FileOptions)
@json_flag
def command(model_path: Path, path: Path, output: Path | None, as_json: bool, **options: Any) -> None:
    """Write a row for each word of a text, or add scores to each row of a stimulus table.

    With --rows lines and no -o, print a line for each line: its log10, predictions and unknown words.
    """
    if output is None:
        if options.pop("rows") != "lines" or as_json:
            raise click.UsageError("Missing option '-o' / '--output'. Only --rows lines prints its scores.")
        stream_line_scores(model_path, path, partial(click.echo, nl=False), **drop_unset_options(options))
        return
    validate_export_path(ScoredText, output, [model_path, path])
    with open_progress_bar() as progress:
        scored = score(model_path, path, progress=progress, **drop_unset_options(options))
        export(scored, output, inputs=[model_path], progress=progress)
    if as_json:
        print_json({"table": str(output), **scored.evaluation.as_json()})
        return
    print_line(f"Saved {output}.")
    for note in scored.notes:
        print_line(f"  {note}")
    print_evaluation(scored.evaluation)
