"""The `learn` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from lmstudio.api.topics import learn, read_topic_corpus
from lmstudio.cli.flags import add_settings_flags, drop_unset_options, paths_argument
from lmstudio.cli.topic_output import TopicOutputs, add_output_flags
from lmstudio.core.options import pop_options
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.topic_options import TopicOptions, WordOptions


@click.command("learn")
@paths_argument
@add_output_flags
@add_settings_flags(WordOptions, TokenOptions, FileOptions)
def command(paths: tuple[Path, ...], **options: Any) -> None:
    """Learn a topic from each labelled folder, or each label in a table, and cross-validate."""
    outputs, options = TopicOutputs.from_options(options), drop_unset_options(options)
    word_options = asdict(pop_options(WordOptions, options))
    outputs.run_and_export(
        lambda progress: read_topic_corpus(paths, TopicOptions(**word_options), options, progress),
        lambda corpus, progress: learn(corpus, progress=progress, **word_options),
        [*paths, *map(Path, word_options["stop_words"])],
    )
