"""Detect tables that differ from the rest of a corpus, such as a list of users beside the messages."""

from lmstudio.core.messages import format_count
from lmstudio.core.text.batching import BatchBuilder
from lmstudio.core.text.columns import Table
from lmstudio.core.text.file_options import FileOptions


class TableShapeChecker:
    """Check the consecutive batches of one corpus. An explicit `text_column` in `options` disables that."""

    def __init__(self, options: FileOptions) -> None:
        self._is_enabled, self._has_prose = not options.text_column, False

    def check_batch(self, builder: BatchBuilder, file_records: dict[int, dict[str, object]]) -> None:
        """Skip each table of `builder` that has no prose, if other files have. Note the other outliers.

        `file_records` has the row of `Corpus.files` for each file index whose reading is complete.
        """
        if not self._is_enabled or len(builder.tables) + builder.text_count + self._has_prose < 2:
            self._has_prose = self._has_prose or bool(builder.size)
            return
        prose_tables = {index: table for index, (table, _) in builder.tables.items() if table.has_prose}
        self._has_prose = self._has_prose or bool(prose_tables or builder.text_count)
        main_table = _find_main_table(list(prose_tables.values()), builder.text_size)
        for index, (table, row_offset) in list(builder.tables.items()):
            if row_offset or not (self._has_prose and (record := file_records.get(index))):
                continue
            if index not in prose_tables:
                del builder.tables[index]
                record["reason"] = (
                    "the table has no column of sentences, unlike the other files. Join it with `metadata`, "
                    "or name its `text_column`"
                )
                record["text_column"] = record["label_column"] = None
            elif not _have_same_shape(table, main_table):
                note = (
                    f"its columns differ from the other files, and {table.text_column} gave "
                    f"{format_count(table.cells.height, 'document')}: if that is wrong, give `leave_out`"
                )
                record["note"] = f"{record['note']}; {note}" if record["note"] else note


def _find_main_table(tables: list[Table], text_size: int) -> Table | None:
    """Return a table with the text column that has the most text, or None if `text_size` exceeds that."""
    sizes: dict[str, float] = {}
    for table in tables:
        sizes[table.text_column] = sizes.get(table.text_column, 0) + table.texts.estimated_size()
    main_table = max(tables, key=lambda table: sizes[table.text_column], default=None)
    return main_table if main_table and sizes[main_table.text_column] >= text_size else None


def _have_same_shape(table: Table, main_table: Table | None) -> bool:
    """Return whether `table` has the text column of `main_table`. A column named text fits any corpus."""
    return table.text_column.lower() in ("text", main_table and main_table.text_column.lower())
