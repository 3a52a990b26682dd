"""The `compare` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import training
from lmstudio.cli.flags import (
    add_settings_flags,
    add_training_text_flags,
    drop_unset_options,
    json_flag,
    paths_argument,
)
from lmstudio.cli.model_output import format_perplexity
from lmstudio.cli.output import open_progress_bar, print_json, print_line, print_table, warn_skipped
from lmstudio.core.ngram.rules import FORM_NAMES
from lmstudio.core.ngram.training_options import TrainingOptions
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.subwords import SubwordOptions


@click.command("compare")
@paths_argument
@add_training_text_flags
@add_settings_flags(TrainingOptions, TokenOptions, SubwordOptions, FileOptions)
@json_flag
def command(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Count once, and rank every method by perplexity on known words."""
    with open_progress_bar() as progress:
        plan = training.plan(paths, progress=progress, **drop_unset_options(options))
        rows = plan.compare_methods(progress)
    warn_skipped(plan.corpus, plan.held_out, plan.test)
    if as_json:
        print_json(
            {
                "methods": [
                    {"method": row.method, "form": row.form, **row.evaluation.as_json()} for row in rows
                ]
            }
        )
        return
    best_evaluation = rows[0].evaluation
    print_line(
        f"Perplexity on {best_evaluation.text_description}, "
        f"where {best_evaluation.unknown_rate:.2%} of the words are unknown:"
    )
    has_union = best_evaluation.perplexity_union is not None
    cells = (
        (
            row.title,
            FORM_NAMES[row.form],
            format_perplexity(row.evaluation.perplexity_known),
            format_perplexity(row.evaluation.perplexity),
            format_perplexity(row.evaluation.perplexity_union) if has_union else "",
        )
        for row in rows
    )
    header = ("Model", "Form", "Known words", "All words", "Union vocabulary" if has_union else "")
    print_table([header, *cells], "llrrr")
