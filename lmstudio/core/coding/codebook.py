"""Codes, a person's decisions about documents, and the tables that both are read from."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import polars as pl

from lmstudio.core.errors import InputError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import deduplicate_names, format_name_list, normalize_name
from lmstudio.core.options import Settings, option
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.text.cells import Frame, is_frame
from lmstudio.core.text.columns import to_string_cells
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import read_corpus
from lmstudio.core.text.table_reading import is_table, read_cells

OTHER = "Other"
CODE_SEPARATOR = ";"
MAX_CODES = 500
_NAME_HEADERS = ("code", "codes", "name", "theme", "קוד")
_MAX_DETECTED_BYTES = 1 << 18
_DESCRIPTION_HEADERS = ("description", "definition", "תיאור")
_DESCRIPTION_SEPARATOR = re.compile(r"\t|:\s|\s[-–—]\s")

CodebookSource = PathLike | Frame | Mapping[str, str] | Iterable[Any]
DecisionSource = PathLike | Frame | Mapping[Any, str | Iterable[str]]


@stored("CodingOptions", "single_code encoder whole_documents seed")
@dataclass(frozen=True)
class CodingOptions(Settings):
    """The settings of a coding."""

    single_code: bool = option(False, "Give every document exactly one code, and none to Other.")
    encoder: str = option(
        "auto",
        "The sentence encoder: none, english, multilingual or a directory; auto selects it by language.",
    )
    whole_documents: bool = option(False, "Code a long document as a whole, not passage by passage.")
    seed: int = option(0, "Selects the random sample of the audit.", least=0)


@stored("Code", "id name description")
@dataclass(frozen=True)
class Code:
    """A theme of the codebook. `id` counts from 1 and does not change when the code is edited."""

    id: int
    name: str
    description: str = ""

    @property
    def color_index(self) -> int:
        return self.id - 1

    @property
    def anchor_text(self) -> str:
        """The text that documents are compared with."""
        name = self.name.replace("_", " ")
        return f"{name}: {self.description}" if self.description else name


@stored("Decision", "row code_ids is_audit unchecked_ids")
@dataclass(frozen=True)
class Decision:
    """The codes that a person gave the document in `row`; none means Other.

    `unchecked_ids` are the codes that were added later, about which the decision says nothing.
    """

    row: int
    code_ids: tuple[int, ...]
    is_audit: bool = False
    unchecked_ids: tuple[int, ...] = ()


def create_code(code_id: int, name: str, description: str = "") -> Code:
    """Return a code whose `name` and `description` have normalized whitespace."""
    return Code(code_id, " ".join(name.split()), " ".join(description.split()))


def is_other(name: str) -> bool:
    """Return whether `name` is that of the built-in category for documents with no code."""
    return normalize_name(name) == normalize_name(OTHER)


def validate_codes(codes: Sequence[Code], options: CodingOptions, source_name: str = "the codebook") -> None:
    """Raise an InputError if `codes` is empty or too long, or has a blank, repeated or reserved name."""
    if not codes:
        raise InputError(f"{source_name} is empty. Give it a row for each code, in a column named code")
    if len(codes) > MAX_CODES:
        raise InputError(f"{source_name} has {len(codes):,} codes, and the limit is {MAX_CODES}")
    names: set[str] = set()
    for code in codes:
        if not code.name:
            raise InputError(
                f"{source_name} has a code with no name and the description {code.description!r}"
            )
        if CODE_SEPARATOR in code.name:
            raise InputError(
                f"the code {code.name!r} contains {CODE_SEPARATOR!r}, which separates codes. Rename it"
            )
        if is_other(code.name) and not options.single_code:
            raise InputError(
                f"{code.name!r} is reserved for the documents that have no code. Use another name"
            )
        if normalize_name(code.name) in names:
            raise InputError(f"{source_name} has the code {code.name!r} twice. Remove or rename one")
        names.add(normalize_name(code.name))


def parse_codebook_text(text: str) -> list[tuple[str, str]]:
    """Return the name and description on each line of `text`, separated by a tab, a colon or a dash."""
    rows = [
        [*_DESCRIPTION_SEPARATOR.split(line.strip(), 1), ""] for line in text.splitlines() if line.strip()
    ]
    has_header = bool(rows) and normalize_name(rows[0][0]) == "code"
    return [(row[0].strip().removesuffix(":"), row[1].strip()) for row in rows[has_header:]]


def read_codebook(source: CodebookSource, options: CodingOptions | None = None) -> tuple[Code, ...]:
    """Read codes from a table, a mapping of names to descriptions, or names and (name, description) pairs.

    A row named Other is dropped unless `options.single_code` is set, since that category is built in.
    """
    options, source_name = options or CodingOptions(), "the codebook"
    entries: Iterable[Any]
    if isinstance(source, str | os.PathLike):
        entries, source_name = _read_codebook_file(source), f"the codebook {source}"
    elif is_frame(source):
        entries = _select_codebook_columns(read_cells(cast(Frame, source), FileOptions())[0], source_name)
    else:
        entries = (
            source.items()
            if isinstance(source, Mapping)
            else cast(Iterable[Any], () if source is None else source)
        )
    pairs = [pair for pair in map(_to_pair, entries) if any(map(str.strip, pair))]
    pairs = [pair for pair in pairs if options.single_code or not is_other(pair[0])]
    codes = tuple(create_code(code_id, *pair) for code_id, pair in enumerate(pairs, 1))
    validate_codes(codes, options, source_name)
    return codes


def read_decisions(source: DecisionSource, codes: Sequence[Code], role: str) -> dict[str, tuple[int, ...]]:
    """Return the code ids for each document id of a mapping, or of a table with the columns id and codes.

    `role` names `source` in error messages if it is not a path.
    """
    source_name = describe_source(source, role)
    rows: Iterable[tuple[Any, Any]]
    if isinstance(source, Mapping):
        rows = source.items()
    else:
        table = _read_text_cells(source)
        columns = {normalize_name(name): name for name in table.columns}
        if missing := [name for name in ("id", "codes") if name not in columns]:
            raise InputError(
                f"{source_name} has no column {missing[0]}. Its columns are {format_name_list(table.columns)}"
            )
        rows = [row for row in table.select(columns["id"], columns["codes"]).iter_rows() if any(row)]
    decisions: dict[str, tuple[int, ...]] = {}
    for document_id, names in rows:
        try:
            code_ids = resolve_code_ids(
                codes, _split_names(names, codes) if isinstance(names, str) else names or ()
            )
        except InputError as error:
            raise InputError(f"{source_name}, id {document_id!r}: {error}") from None
        if decisions.setdefault(str(document_id).strip(), code_ids) != code_ids:
            raise InputError(f"{source_name} has the id {document_id!r} twice, with different codes")
    return decisions


def detect_coding_table(path: Path) -> Literal["codebook", "decisions"] | None:
    """Return what the table at `path` holds, judging by its header, or None for any other file."""
    try:
        if not (is_table(path) and path.is_file() and path.stat().st_size <= _MAX_DETECTED_BYTES):
            return None
        table = _read_text_cells(path)
    except InputError, OSError:
        return None
    headers = {normalize_name(name) for name in table.columns}
    if headers == {"id", "codes"}:
        return "decisions"
    has_names = len(headers & set(_NAME_HEADERS) - {"name"}) == 1
    has_descriptions = not headers.isdisjoint(_DESCRIPTION_HEADERS)
    is_codebook = has_names and (has_descriptions or len(headers) == 1) and table.height <= MAX_CODES
    return "codebook" if is_codebook else None


def describe_source(source: DecisionSource, role: str) -> str:
    """Return the path of `source`, or the option name `role` if it is not a file."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"`{role}`"


def find_code_index(codes: Sequence[Code], code: int | str) -> int:
    """Return the index in `codes` of the code with this id or name."""
    for index, candidate in enumerate(codes):
        if (
            normalize_name(candidate.name) == normalize_name(code)
            if isinstance(code, str)
            else candidate.id == code
        ):
            return index
    name = code.strip() if isinstance(code, str) else code
    known_names = format_name_list([entry.name for entry in codes])
    raise InputError(f"the codebook has no code {name!r}. Its codes are {known_names}")


def resolve_code_ids(codes: Sequence[Code], selection: Iterable[int | str]) -> tuple[int, ...]:
    """Return the sorted ids of the codes in `selection`, given by id or name. Other stands for no code."""
    has_other_code = any(is_other(code.name) for code in codes)
    selection = [code for code in selection if has_other_code or not is_other(str(code))]
    return tuple(sorted({codes[find_code_index(codes, code)].id for code in selection}))


def _split_names(cell: str, codes: Sequence[Code]) -> list[str]:
    """Split `cell` at semicolons, or at commas if no name has one. A JSON list is read with commas."""
    cell = cell if any("," in code.name for code in codes) else cell.replace(",", CODE_SEPARATOR)
    return [name for name in cell.split(CODE_SEPARATOR) if name.strip()]


def _to_pair(entry: Any) -> tuple[str, str]:
    if isinstance(entry, Code):
        return entry.name, entry.description
    match entry:
        case (name, description):
            return str(name), str(description or "")
        case str() | int():
            return str(entry), ""
    raise InputError(f"a code is a name, or a pair of a name and a description, not {entry!r:.80}")


def _read_text_cells(source: PathLike | Frame) -> pl.DataFrame:
    """Return the cells of a table as strings. The header is read as a row, so a table may have no other."""
    is_json = isinstance(source, str | os.PathLike) and "json" in Path(source).suffix.lower()
    table = to_string_cells(read_cells(source, FileOptions(header="yes" if is_json else "no"))[0])
    if table.columns[0] != "column 1":
        return table
    return table[1:].rename(dict(zip(table.columns, deduplicate_names(list(table.row(0))), strict=True)))


def _read_codebook_file(path: PathLike) -> list[tuple[str, str]]:
    if is_table(path):
        return _select_codebook_columns(_read_text_cells(path), f"the codebook {path}")
    return parse_codebook_text("\n".join(read_corpus(path).documents["text"]))


def _select_codebook_columns(table: pl.DataFrame, source_name: str) -> list[tuple[str, str]]:
    columns = {normalize_name(column.name): column for column in to_string_cells(table)}
    names = next((columns[header] for header in _NAME_HEADERS if header in columns), None)
    if names is None:
        raise InputError(
            f"{source_name} has no column named code. Its first row is {format_name_list(table.columns)}. "
            "Start it with the header code,description"
        )
    descriptions = next((columns[header] for header in _DESCRIPTION_HEADERS if header in columns), None)
    return list(zip(names, [""] * len(names) if descriptions is None else descriptions, strict=True))
