"""Join a metadata table to a corpus, on a key column that holds file names or document ids."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from lmstudio.core.corpus.corpus import FILES_SCHEMA, Corpus
from lmstudio.core.errors import InputError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import deduplicate_names, format_count, format_name_list, normalize_name
from lmstudio.core.text.ambiguity import AmbiguousInputError
from lmstudio.core.text.columns import extract_labels, resolve_column, select_label_column, to_string_cells
from lmstudio.core.text.discovery import InputFile
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import prefix_error
from lmstudio.core.text.table_reading import read_cells

_KEY_NAME = re.compile(r"(?:.*[ _.-])?(?:id|file|filename|name|path|doc|document)|.*id|קובץ|מזהה")
_SUBJECT_NAME = re.compile(r"participant|respondent|subject|speaker|interview|student|patient|משתתף|נבדק")
_SAMPLE_ROW_COUNT = 2000
# A key candidate matches at least this fraction of the documents that the best column matches.
_MIN_RELATIVE_COVERAGE = 0.5
# A column with a lower fraction of distinct matches, such as a rating from 1 to 5, is not a key.
_MIN_DISTINCT_FRACTION = 0.8


@dataclass(frozen=True)
class MetadataTable:
    """A table about the documents. `key_column` and `label_column` are the user's choices among its own."""

    file: InputFile
    frame: pl.DataFrame
    cell_types: object
    key_column: str | None
    label_column: str | None

    @classmethod
    def from_path(
        cls, path: PathLike, key_column: str | None = None, label_column: str | None = None
    ) -> MetadataTable:
        """Read the table. `label_column` is ignored unless the table has it."""
        frame, raw = read_cells(path, FileOptions(header="yes"))
        try:
            key_column = resolve_column(frame, key_column) if key_column else None
        except InputError as error:
            raise prefix_error(path, error) from None
        has_label = normalize_name(label_column or "") in map(normalize_name, frame.columns)
        cell_types = raw.properties.get("cell_types")
        return cls(
            InputFile.from_path(path), frame, cell_types, key_column, label_column if has_label else None
        )

    def is_same_file(self, file: InputFile) -> bool:
        has_same_name = file.parts[-1] == self.file.parts[-1] and not file.members
        return has_same_name and os.path.realpath(file.path) == os.path.realpath(self.file.path)

    def join(self, corpus: Corpus, *, require_match: bool = True, infer_labels: bool = True) -> Corpus:
        """Return `corpus` with this table's columns, which are null for a document that has no row."""
        table_name, cells = self.file.parts[-1], to_string_cells(self.frame)
        try:
            key = _select_key(cells, corpus, self.key_column)
            row_indices, unmatched_keys = _match_rows(cells, key)
            if require_match and row_indices.is_null().all():
                subject = f"the column {key.name} does not hold" if self.key_column else None
                raise InputError(
                    f"{subject or 'no column holds'} the documents' file names or ids, "
                    f"such as {format_name_list(corpus.documents['id'].head(2).to_list())}"
                )
        except InputError as error:
            raise prefix_error(table_name, error) from None

        columns = corpus.metadata.get_columns()
        gathered_columns = [
            column.gather(row_indices)
            for column in cells
            if not (column.name == key.name and key.name in corpus.metadata)
        ]
        columns += [
            new for new in gathered_columns if not any(new.equals(old, check_names=True) for old in columns)
        ]
        column_names = deduplicate_names([column.name for column in columns])

        documents, label_column = corpus.documents, select_label_column(cells, self.label_column, key.name)
        if label_column and (self.label_column or (infer_labels and documents["label"].is_null().all())):
            labels = extract_labels(self.frame, label_column).gather(row_indices).fill_null([])
            documents = documents.with_columns(label=labels.list.first(), labels=labels)
        else:
            label_column = None

        unmatched_ids = documents["id"].filter(row_indices.is_null()).to_list()
        file_record = {
            "file": deduplicate_names([*corpus.files["file"], table_name])[-1],
            "path": os.fsencode(self.file.path),
            "columns": cells.columns,
            "label_column": label_column,
            "cell_types": self.cell_types,
            "note": _describe_join(key.name, documents.height, unmatched_ids, unmatched_keys),
        }
        return replace(
            corpus,
            documents=documents,
            metadata=pl.DataFrame(dict(zip(column_names, columns, strict=True))),
            files=pl.concat([corpus.files, pl.DataFrame([file_record], FILES_SCHEMA)]),
        )


def _describe_join(key: str, document_count: int, unmatched_ids: list[str], unmatched_keys: list[str]) -> str:
    matched_count = document_count - len(unmatched_ids)
    clauses = [f"joined by {key} to {matched_count:,} of {format_count(document_count, 'document')}"]
    if unmatched_ids:
        clauses.append(f"no row for {format_name_list(unmatched_ids, 5)}")
    if unmatched_keys:
        clauses.append(
            f"no document for {format_count(len(unmatched_keys), 'row')}: "
            f"{format_name_list(unmatched_keys, 5)}"
        )
    return "; ".join(clauses)


class _NameIndex:
    """Look up a cell among `names`, one per document. Leading directories and suffixes may differ."""

    def __init__(self, names: pl.Series) -> None:
        self.names = names
        self._first_indices = {
            name: index for index, name in reversed(list(enumerate(names))) if name is not None
        }
        self._by_full_path: dict[str, int | None] = {}
        self._by_path_ending: dict[str, int | None] = {}
        for name, index in self._first_indices.items():
            variants = _list_path_variants(name)
            for keys, lookup in ((variants[:2], self._by_full_path), (variants, self._by_path_ending)):
                for key in keys:
                    # A variant that two names share identifies neither.
                    lookup[key] = index if lookup.get(key, index) == index else None

    def find_document(self, cell: str) -> int | None:
        """Return the index of the first document that `cell` names, or None."""
        if cell in self._first_indices or not cell.strip():
            return self._first_indices.get(cell) if cell else None
        variants = _list_path_variants(cell)
        indices = [*map(self._by_path_ending.get, variants[:2]), *map(self._by_full_path.get, variants[2:])]
        return next((index for index in indices if index is not None), None)


def _list_path_variants(name: str) -> Sequence[str]:
    """Return each ending of the path, longest first: verbatim, then without suffix and leading zeros."""
    parts = unicodedata.normalize("NFC", name.strip()).casefold().replace("\\", "/").split("/")
    stem = re.sub(r"^0+(?=\d+$)", "", re.sub(r"\.[a-z]\w{1,5}$", "", parts[-1]))
    return ["/".join([*parts[start:-1], last]) for start in range(len(parts)) for last in (parts[-1], stem)]


class _KeyCandidate:
    """A table column matched against one `_NameIndex`, on a sample of its rows.

    `is_shared` is true if the index is over the corpus's own column of the same name.
    """

    def __init__(self, column: pl.Series, index: _NameIndex, is_shared: bool) -> None:
        self.name, self.index = column.name, index
        sample = column.gather_every(len(column) // _SAMPLE_ROW_COUNT + 1).to_list()
        self.matches = {
            row: document
            for row, cell in enumerate(sample)
            if (document := index.find_document(cell)) is not None
        }
        self.coverage = len(set(self.matches.values()))
        # A bare number equals an id by coincidence too often to count as an exact name.
        exact_count = sum(
            not sample[row].strip().isdecimal()
            and _list_path_variants(sample[row])[-2] == _list_path_variants(index.names[document])[-2]
            for row, document in self.matches.items()
        )
        self.is_exact = is_shared or 2 * exact_count > len(self.matches)
        self.is_row_number = not is_shared and _is_row_number(column)


def _is_row_number(column: pl.Series) -> bool:
    """Return whether the non-blank cells count upward by 1, from 0, 1 or 2 (a sheet's row number)."""
    numbers = column.filter(column != "").str.strip_chars().cast(pl.Int64, strict=False)
    if numbers.is_empty() or numbers.has_nulls():
        return False
    return numbers[0] in (0, 1, 2) and bool((numbers.diff().drop_nulls() == 1).all())


def _is_key_name(name: str) -> bool:
    return bool(_KEY_NAME.fullmatch(normalize_name(name)))


def _list_key_candidates(
    columns: Iterable[pl.Series], corpus: Corpus, is_explicit: bool
) -> list[_KeyCandidate]:
    """Match each column with the file names, the ids or a shared id column, whichever covers most."""
    documents = corpus.documents
    indices = [_NameIndex(documents["file"]), _NameIndex(documents["id"].str.replace(r"#\d+$", ""))]
    candidates = []
    for column in columns:
        alternatives = [
            _KeyCandidate(column, _NameIndex(shared), is_shared=True)
            for shared in corpus.metadata
            if normalize_name(shared.name) == normalize_name(column.name)
            and (is_explicit or _is_key_name(shared.name))
        ]
        alternatives += [_KeyCandidate(column, index, is_shared=False) for index in indices]
        candidates.append(max(alternatives, key=lambda candidate: candidate.coverage))
    return candidates


def _select_key(table: pl.DataFrame, corpus: Corpus, key_column: str | None) -> _KeyCandidate:
    """Return `key_column`, or else the column that names the most documents, preferring exact names.

    Raise `AmbiguousInputError` if two candidates disagree, or if the only one looks like a row number.
    """
    if key_column:
        return _list_key_candidates([table[key_column]], corpus, is_explicit=True)[0]
    candidates = sorted(
        _list_key_candidates(table, corpus, is_explicit=False),
        key=lambda candidate: (
            -candidate.coverage,
            candidate.is_row_number,
            not _is_key_name(candidate.name),
        ),
    )
    if not candidates[0].coverage:
        return candidates[0]
    # Row numbers match numbered files by construction, so their coverage does not count against exact names.
    name_coverage = max((other.coverage for other in candidates if not other.is_row_number), default=0)
    exact_candidates = [
        candidate
        for candidate in candidates
        if candidate.is_exact and candidate.coverage >= max(_MIN_RELATIVE_COVERAGE * name_coverage, 1)
    ]
    best, *others = exact_candidates or candidates
    conflicts = [
        other.name
        for other in others
        if other.coverage >= _MIN_RELATIVE_COVERAGE * best.coverage
        and other.coverage >= _MIN_DISTINCT_FRACTION * len(other.matches)
        and not other.matches.items() <= best.matches.items()
    ]
    if conflicts:
        raise AmbiguousInputError(
            f"the columns {best.name} and {format_name_list(conflicts)} each match the documents, "
            "but assign them different rows. Name the key column with `metadata_key`",
            [best.name, *conflicts],
            "metadata_key",
        )
    if best.is_row_number and not (
        _is_key_name(best.name) or _SUBJECT_NAME.search(normalize_name(best.name))
    ):
        raise AmbiguousInputError(
            f"the column {best.name} matches the documents, but may be only a row number. "
            "Name the key column with `metadata_key`",
            table.columns,
            "metadata_key",
        )
    return best


def _match_rows(table: pl.DataFrame, key: _KeyCandidate) -> tuple[pl.Series, list[str]]:
    """Return each document's row index in `table` (null if none), and the keys that match no document."""
    row_by_name: dict[str, int] = {}
    names, unmatched_keys = key.index.names.to_list(), []
    for row, cell in enumerate(table[key.name]):
        if (document := key.index.find_document(cell)) is None:
            unmatched_keys += [cell] * bool(cell)
        elif table.row(row_by_name.setdefault(names[document], row)) != table.row(row):
            raise InputError(
                f"the table has more than one row for {format_name_list([cell])}. "
                "Keep one row for each document"
            )
    return pl.Series([row_by_name.get(name) for name in names], dtype=pl.Int64), unmatched_keys
