"""The `cluster` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from lmstudio.api.topics import cluster, read_topic_corpus
from lmstudio.cli.flags import add_settings_flags, drop_unset_options, paths_argument
from lmstudio.cli.topic_output import TopicOutputs, add_output_flags
from lmstudio.core.errors import OptionError
from lmstudio.core.options import pop_options
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.topic_options import TopicOptions, check_topic_count


@click.command("cluster")
@paths_argument
@click.option(
    "-k", "--topics", "k", default="auto", metavar="N|auto", help="How many topics.  [default: auto]"
)
@click.option(
    "--pin",
    "pins",
    multiple=True,
    metavar="ID=TOPIC",
    help="Hold a document in a topic of that name; repeatable.",
)
@click.option("--steps", is_flag=True, help="In textbook mode, show every E and M step.")
@add_output_flags
@add_settings_flags(TopicOptions, TokenOptions, FileOptions)
def command(paths: tuple[Path, ...], k: str, pins: tuple[str, ...], **options: Any) -> None:
    """Group documents by topic."""
    if invalid_pins := [pin for pin in pins if "=" not in pin]:
        raise OptionError(f"--pin takes a document's id, = and a topic's name, not {invalid_pins[0]!r}")
    if options["steps"] and not options["textbook"]:
        raise OptionError("`steps` shows plain EM from its start, so give `textbook` too")
    pinned_topics = {document: name for document, _, name in (pin.rpartition("=") for pin in pins)}
    topic_count: Any = int(k) if k.isdecimal() and len(k) < 10 else k
    if topic_count != "auto":
        check_topic_count(topic_count)
    outputs, options = TopicOutputs.from_options(options), drop_unset_options(options)
    topic_options = pop_options(TopicOptions, options)
    outputs.run_and_export(
        lambda progress: read_topic_corpus(paths, topic_options, options, progress),
        lambda corpus, progress: cluster(
            corpus, topic_count, pins=pinned_topics, progress=progress, **asdict(topic_options)
        ),
        [*paths, *map(Path, topic_options.stop_words)],
    )
