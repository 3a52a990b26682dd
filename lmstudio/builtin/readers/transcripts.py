"""Convert utterances to a table of speaker turns."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import polars as pl

from lmstudio.core.text.raw_file import Document


class Utterance(NamedTuple):
    """A speaker's text, with its start time if known."""

    speaker: str
    text: str
    start: str = ""


def concatenate_contents(contents: Sequence[Document | pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `contents` into one table. Each document becomes a row."""
    rows = [
        row
        for content in contents
        for row in ([content.to_row()] if isinstance(content, Document) else content.to_dicts())
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def build_transcript(utterances: Sequence[Utterance], columns: dict[str, str]) -> Document | pl.DataFrame:
    """Merge consecutive `utterances` of a speaker into one row, with `columns` added to each row.

    Return one document if no utterance has a speaker.
    """
    if not any(utterance.speaker for utterance in utterances):
        return Document("\n".join(utterance.text for utterance in utterances), columns)
    rows = []
    for speaker, group in groupby(utterances, lambda utterance: utterance.speaker):
        turn = list(group)
        start = {"start": turn[0].start} if turn[0].start else {}
        rows.append(
            {**columns, "speaker": speaker, **start, "text": "\n".join(utterance.text for utterance in turn)}
        )
    return pl.DataFrame(rows, infer_schema_length=None)
