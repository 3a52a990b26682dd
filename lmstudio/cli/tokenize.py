"""The `tokenize` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import scoring
from lmstudio.cli.flags import add_settings_flags, drop_unset_options, model_argument, paths_argument
from lmstudio.cli.output import warn_skipped
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions


@click.command("tokenize")
@model_argument
@paths_argument
@add_settings_flags(TokenOptions, FileOptions)
def command(model_path: Path, paths: tuple[Path, ...], **options: Any) -> None:
    """Print the text as the model sees it, a sentence a line, for other tools such as KenLM."""
    for corpus, text in scoring.tokenize_files(model_path, paths, **drop_unset_options(options)):
        warn_skipped(corpus)
        # Write bytes, so that Windows adds no carriage returns.
        click.echo(text.encode(), nl=False)
