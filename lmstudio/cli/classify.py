"""The `classify` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api.topics import classify, find_new_topics, load_topics, read_classification_corpus
from lmstudio.cli.flags import PATH, add_settings_flags, drop_unset_options, paths_argument
from lmstudio.cli.output import print_line, print_table
from lmstudio.cli.topic_output import TopicOutputs, add_output_flags
from lmstudio.core.text.file_options import FileOptions


@click.command("classify")
@click.argument("topics", type=PATH)
@paths_argument
@click.option("--new-topics", is_flag=True, help="Group the documents that fit no topic into new topics.")
@add_output_flags
@add_settings_flags(FileOptions)
def command(topics: Path, paths: tuple[Path, ...], new_topics: bool, **options: Any) -> None:
    """Assign new documents to the topics of a .lmtopics file. Without -o, each is listed."""
    outputs, model = TopicOutputs.from_options(options), load_topics(topics)
    result = outputs.run_and_export(
        lambda progress: read_classification_corpus(model, paths, drop_unset_options(options), progress),
        lambda corpus, progress: (find_new_topics if new_topics else classify)(
            model, corpus, progress=progress
        ),
        [topics, *paths],
    )
    if outputs.as_json or outputs.files:
        return
    columns = "id", "topic_name", "subtopic_name", "lead", "runner_up_name", "reason"
    rows = [
        (
            document,
            " > ".join(filter(None, [topic, subtopic])) or f"none: {reason}",
            "" if margin is None else f"{margin:.3f}",
            runner_up or "",
        )
        for document, topic, subtopic, margin, runner_up, reason in result.documents.select(
            columns
        ).iter_rows()
    ]
    print_line()
    print_table([("document", "topic", "lead", "runner-up"), *rows], "llr")
