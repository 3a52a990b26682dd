"""Options for converting files to documents."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from lmstudio.core.errors import OptionError
from lmstudio.core.options import Settings, option


@dataclass(frozen=True)
class FileOptions(Settings):
    """Options that apply only while files are read."""

    encoding: str | None = option(
        None, "The files' encoding, such as windows-1255, in place of the detected one."
    )
    name_encoding: str | None = option(
        None, "The encoding of the file names in an old zip, such as cp862.", label="Names in a zip"
    )
    text_column: str | None = option(
        None, "A table's column of text, by name or number; guessed if that is clear."
    )
    label_column: str | None = option(None, "A table's column of labels, by name or number, or none.")
    sheet: str | None = option(None, "Which sheet of a workbook to read, if that is not clear.")
    header: Literal["auto", "yes", "no"] = option("auto", "Whether a table has a row that names its columns.")
    documents: Literal["files", "paragraphs", "lines"] = option(
        "files", "What counts as one document in a file of text.", label="Documents are"
    )
    passage_words: int | None = option(
        None,
        "Cut longer documents into passages of about this many words.",
        label="Words in a passage",
        least=1,
    )
    metadata: str | None = option(
        None, "A table about the documents, joined to them by file name or id.", label="Metadata table"
    )
    metadata_key: str | None = option(
        None, "The metadata table's column of file names or ids; inferred if unambiguous.", label="Key column"
    )
    where: tuple[str, ...] = option(
        (), "Keep only the documents that meet each condition, such as year>=1990 or region=north|south."
    )
    leave_out: tuple[str, ...] = option(
        (), "Leave out the documents or files with these names; * stands for any text."
    )
    date_order: Literal["auto", "day-first", "month-first"] = option(
        "auto", "How to read a date such as 03/04/2021."
    )

    @property
    def non_default_values(self) -> dict[str, Any]:
        """The options that differ from their defaults, by name."""
        return {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
        }

    def __post_init__(self) -> None:
        for name in ("where", "leave_out"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        super().__post_init__()
        for encoding in filter(None, (self.encoding, self.name_encoding)):
            try:
                b" ".decode(encoding, "replace")
            except LookupError, ValueError:
                raise OptionError(
                    f"unknown encoding {encoding!r}. Examples are utf-8, utf-16 and windows-1255"
                ) from None
