"""The `eval` command."""

__lazy_modules__ = ["lmstudio.cli.model_output"]

from pathlib import Path
from typing import Any

import click

from lmstudio.api.model_loading import load_model
from lmstudio.cli.flags import (
    add_settings_flags,
    drop_unset_options,
    json_flag,
    model_argument,
    paths_argument,
)
from lmstudio.cli.model_output import print_evaluation
from lmstudio.cli.output import open_progress_bar, print_json, warn_skipped
from lmstudio.core.models.corpus_scoring import evaluate_shards, read_shards_for_model
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.shards import CorpusShard
from lmstudio.core.tokenization.options import TokenOptions


def _warn_about_shard(shard: CorpusShard) -> CorpusShard:
    warn_skipped(shard.corpus)
    return shard


@click.command("eval")
@model_argument
@paths_argument
@add_settings_flags(TokenOptions, FileOptions)
@json_flag
def command(model_path: Path, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Measure a model's perplexity. The text is read as the model's own was, unless a flag says otherwise."""
    with open_progress_bar() as progress:
        model = load_model(model_path, progress)
        shards = read_shards_for_model(model, paths, progress, **drop_unset_options(options))
        evaluation = evaluate_shards(model, map(_warn_about_shard, shards), progress)
    if as_json:
        print_json(evaluation.as_json())
    else:
        print_evaluation(evaluation)
