"""The `train` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import training
from lmstudio.cli.flags import (
    add_settings_flags,
    add_smoother_flags,
    add_training_text_flags,
    drop_unset_options,
    evaluate_flag,
    json_flag,
    output_flag,
    paths_argument,
    quantize_flag,
)
from lmstudio.cli.training_workflow import run_training
from lmstudio.core.ngram.training import load_smoothers
from lmstudio.core.ngram.training_options import TrainingOptions
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.subwords import SubwordOptions


@click.command("train")
@paths_argument
@output_flag
@quantize_flag
@click.option(
    "--method", default=training.DEFAULT_METHOD, metavar="NAME", help=", ".join(load_smoothers()) + "."
)
@add_training_text_flags
@evaluate_flag
@add_settings_flags(TrainingOptions)
@add_smoother_flags
@add_settings_flags(TokenOptions, SubwordOptions, FileOptions)
@json_flag
def command(paths: tuple[Path, ...], output: Path, evaluate: bool, as_json: bool, **options: Any) -> None:
    """Train an n-gram model on files and folders."""
    run_training(training.plan, paths, output, evaluate, as_json, drop_unset_options(options))
