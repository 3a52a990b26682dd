"""Build the table of a file of records, such as references, messages or articles."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_count
from lmstudio.core.text.raw_file import RawFile

Record = dict[str, str]


def build_record_table(
    records: Sequence[Record], file: RawFile, noun: str, textless_nouns: tuple[str, str] | None = None
) -> pl.DataFrame:
    """Return a row for each of `records` that has a `text`, without the columns that are blank throughout.

    `noun` names a record in errors. `textless_nouns`, singular and plural, name the others in a note.
    """
    retained_records = [record for record in records if record["text"].strip()]
    if not retained_records:
        raise InputError(f"the file has no {noun} with text")
    if textless_count := len(records) - len(retained_records):
        nouns = textless_nouns or (f"{noun} without text", f"{noun}s without text")
        file.notes.append(f"{format_count(textless_count, *nouns)} left out")
    # JSON can encode a lone surrogate, which polars rejects.
    columns = (
        pl.Series(
            name, [record.get(name, "").encode(errors="replace") for record in retained_records], pl.Binary
        ).cast(pl.String)
        for name in dict.fromkeys(chain.from_iterable(retained_records))
    )
    return pl.DataFrame([column for column in columns if (column != "").any()])


def build_message_table(messages: Sequence[Record], file: RawFile) -> pl.DataFrame:
    """Return a row for each of `messages`. One with an empty `text` is a notice or a placeholder."""
    nouns = ("system notice or media placeholder", "system notices or media placeholders")
    return build_record_table(messages, file, "message", nouns)


def report_preamble(preamble: str, file: RawFile) -> None:
    """Add a note to `file` if `preamble`, the text before its first record, is not blank."""
    if line_count := sum(bool(line.strip()) for line in preamble.split("\n")):
        file.notes.append(f"{format_count(line_count, 'line')} before the first record left out")
