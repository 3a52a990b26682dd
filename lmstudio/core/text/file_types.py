"""Distinguish models, count files and saved projects from corpus text, by their content."""

import re
from pathlib import Path
from typing import Literal

from lmstudio.core.files import PathLike
from lmstudio.core.text.discovery import READ_ERRORS
from lmstudio.core.text.streams import open_decompressed

FileType = Literal["corpus", "model", "topics", "project", "counts"]

# The error message for each file type that cannot be read as a corpus.
NON_CORPUS_MESSAGES: dict[FileType, str] = {
    "model": "the file is a language model, not text",
    "topics": "the file is a set of saved topics, not text",
    "project": "the file is a project, not text",
    "counts": "the file has n-gram counts, not text. To train a model from it, give `counts=True`",
}
KENLM_SIGNATURE = b"mmap lm http://kheafield.com/code"
COUNT_TABLE_COLUMNS = ["order", "ngram", "count"]

_TYPE_BY_FORMAT: dict[bytes, FileType] = {b"lmmodel": "model", b"lmtopics": "topics", b"lmproject": "project"}
_MANIFEST = re.compile(rb'PK\x03\x04.{26}manifest\.json\{"format": "(lmmodel|lmtopics|lmproject)"', re.DOTALL)
_ARPA_HEADER = re.compile(rb"\\data\\\s+ngram\s+\d+\s*=")
_COUNT_TABLE_HEADER = re.compile(rb'\W*order(?:\W+|":\d+,")ngram(?:\W+|":".*?",")count\b')
_COUNT_LINE = re.compile(rb"(\S+(?: \S+)*)([\t ]+)(\d+)[\t\r ]*")
_HEAD_BYTES = 1 << 16


def detect_file_type(path: PathLike) -> FileType:
    """Return the type of `path` by its content, or by its suffix if the content is not recognized."""
    path = Path(path)
    try:
        if not path.is_file():
            return "corpus"
        with path.open("rb", buffering=0) as file, open_decompressed(file) as stream:
            file_type = detect_content_type(stream.read(_HEAD_BYTES))
    except READ_ERRORS:
        file_type = "corpus"
    suffix = re.sub("arpa|klm", "lmmodel", path.name.lower().removesuffix(".gz").rpartition(".")[2])
    return (
        _TYPE_BY_FORMAT.get(suffix.encode(errors="replace"), file_type)
        if file_type == "corpus" and path.suffix
        else file_type
    )


def detect_content_type(data: bytes) -> FileType:
    """Return the type of a file that starts with `data`."""
    if manifest := _MANIFEST.match(data):
        return _TYPE_BY_FORMAT[manifest[1]]
    if data.startswith(KENLM_SIGNATURE):
        return "model"
    # Removing NUL bytes makes the ASCII patterns match UTF-16 too.
    head = data[:_HEAD_BYTES].replace(b"\0", b"")
    if b"\\" in head and _ARPA_HEADER.search(head):
        return "model"
    return "counts" if _COUNT_TABLE_HEADER.match(head[:500]) or _is_count_file(head) else "corpus"


def _is_count_file(head: bytes) -> bool:
    """Return whether `head` is in SRILM's count format: a distinct n-gram and an integer on each line.

    Sentences with ratings have the same syntax, so markers, listed contexts or a uniform order are also
    required.
    """
    head = head.lstrip(b"\xef\xbb\xbf\xff\xfe")
    first_line = head[:500].partition(b"\n")[0].rstrip()
    if not (first_line[-1:].isdigit() and _COUNT_LINE.fullmatch(first_line)):
        return False
    lines = [
        line for line in head.split(b"\n")[: -1 if len(head) > _HEAD_BYTES // 3 else None] if line.strip()
    ]
    matches = [match for line in lines if (match := _COUNT_LINE.fullmatch(line))]
    entries = {match[1] for match in matches}
    if len(entries) < max(len(lines), 2):
        return False
    contexts = [entry.rpartition(b" ")[0] for entry in entries if b" " in entry]
    if (
        entries & {b"<s>", b"</s>"}
        or 10 * sum(prefix in entries for prefix in contexts) >= 9 * len(contexts) > 9
    ):
        return True
    has_single_order = len({entry.count(b" ") for entry in entries}) == 1
    # Require a tab separator, since lines such as "room 1" and "room 2" are text.
    distinct_counts = {match[3] for match in matches}
    return (
        has_single_order
        and len(lines) >= 20
        and len(distinct_counts) > 2
        and all(b"\t" in match[2] for match in matches)
    )
