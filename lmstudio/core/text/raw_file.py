"""The reader plugin interface: a reader takes a `RawFile` and returns text or a table."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import polars as pl

from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text import limits
from lmstudio.core.text.decoding import TextDecoder, normalize_newlines
from lmstudio.core.text.file_options import FileOptions


@dataclass
class RawFile:
    """The decompressed bytes of one file: `head`, followed by `remaining_blocks`, which are read lazily.

    A slow reader calls `pause()` periodically to allow cancellation. A reader that omits part of the file
    appends to `notes`. `properties` are copied to the file's row in `Corpus.files`. A reader sets
    `is_plain_text` if the rows that it returns cannot contain HTML.

    `name` is the file's base name. `path` is set if the bytes are those of a file on disk, for formats that
    need random access. `read_neighbor` takes a relative path such as "../users.json", and returns the
    contents of that file if it is among the inputs, or else b"".
    """

    suffix: str
    head: bytes
    options: FileOptions
    progress: Progress = ignore_progress
    remaining_blocks: Iterable[bytes] = ()
    notes: list[str] = field(default_factory=list)
    properties: dict[str, object] = field(default_factory=dict)
    is_plain_text: bool = False
    decoder: TextDecoder | None = None
    name: str = ""
    path: str | None = None
    read_neighbor: Callable[[str], bytes] = lambda _: b""

    def pause(self) -> None:
        """Report progress, which raises `Cancelled` if the user has cancelled."""
        self.progress("Reading files")

    @property
    def data(self) -> bytes:
        """The complete contents of the file."""
        buffer = io.BytesIO()
        for block in chain([self.head], self.remaining_blocks):
            buffer.write(block)
            limits.check_file_size(buffer.tell(), resident_bytes=buffer.tell())
        self.head, self.remaining_blocks = buffer.getvalue(), ()
        return self.head

    def text(self) -> str:
        """Decode the whole file in `options.encoding`, or in the detected encoding."""
        self.decoder = TextDecoder(self.options.encoding)
        return normalize_newlines(self.decoder.decode_block(self.data, is_last=True))

    def stretches(self, lone_returns: bool = True) -> Iterator[str]:
        """Yield the text in blocks of whole lines, using bounded memory. The file can be iterated only once.

        If `lone_returns` is false, a lone CR is not a line break in a text that has line feeds, as in wc and
        KenLM.
        """
        self.decoder = decoder = TextDecoder(self.options.encoding)
        pending_fragments: list[str] = []
        split_at_returns = True
        for block in chain([self.head], self.remaining_blocks):
            text = decoder.decode_block(block, is_last=False)
            end = text.rfind("\n") + 1
            split_at_returns = split_at_returns and (lone_returns or not end)
            # A trailing CR may be followed by LF in the next block.
            if end := end or (split_at_returns and text.rstrip("\r").rfind("\r") + 1):
                yield normalize_newlines("".join([*pending_fragments, text[:end]]), split_at_returns)
                pending_fragments.clear()
            pending_fragments.append(text[end:])
        if final_text := "".join([*pending_fragments, decoder.flush()]):
            yield normalize_newlines(final_text, split_at_returns)


class Document(NamedTuple):
    """The text of a file that is one document, with metadata `columns` such as sender and date."""

    text: str
    columns: dict[str, str]

    def to_row(self) -> dict[str, str]:
        return {**self.columns, "text": self.text}


# A string is one document. A table has one document per row, and its columns hold strings or lists of
# strings. A reader may yield either in consecutive parts.
Content = str | Document | pl.DataFrame
Reader = Callable[[RawFile], Content | Iterable[str] | Iterable[pl.DataFrame]]
