"""The `generate` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import scoring
from lmstudio.cli.flags import add_settings_flags, drop_unset_options, json_flag, model_argument
from lmstudio.cli.output import open_progress_bar, print_json, print_line, print_table
from lmstudio.cli.predict import match_flag
from lmstudio.core.models.prediction import GenerationOptions


@click.command("generate")
@model_argument
@click.argument("text", default="")
@add_settings_flags(GenerationOptions)
@match_flag
@json_flag
def command(model_path: Path, text: str, as_json: bool, **options: Any) -> None:
    """Sample sentences from a model, one a line. The first continues TEXT, if that is given.

    From saved topics, each line is a document: a topic is drawn, and then its words.
    """
    if scoring.is_topic_model(model_path):
        documents = scoring.draw_documents(model_path, text, **drop_unset_options(options))
        if as_json:
            print_json({"sentences": documents["text"].to_list(), "documents": documents.to_dicts()})
        else:
            print_table((f"{name}:", words) for _, name, words in documents.iter_rows())
        return
    with open_progress_bar() as progress:
        sentences = scoring.generate(model_path, text, progress=progress, **drop_unset_options(options))
    if as_json:
        print_json({"sentences": sentences})
        return
    for sentence in sentences:
        print_line(sentence)
