"""Converts a contingency table to a table block of a report."""

import numpy as np

from lmstudio.builtin.exporters.report.blocks import Cell, Row, Table
from lmstudio.charts.cross_table import CrossTable, ShareTable
from lmstudio.core.comparison.findings import isolate_text

_MAX_HORIZONTAL_HEADINGS = 7
_TOP_COLUMN_COUNT = 4


def convert_cross_table(table: CrossTable, total_label: str, max_columns: int) -> Table:
    """Convert `table`. With over `max_columns` columns, each row lists only its highest cells."""
    columns = range(len(table.columns))
    fits, rows = len(columns) <= max_columns, []
    for row, topic in enumerate(table.topics):
        if not table.counts[row].any() and table.corner not in ("word", "code"):
            continue
        if fits:
            cells = [
                Cell(
                    table.format_cell(row, column),
                    "number",
                    table.get_opacity(row, column),
                    table.describe(row, column),
                )
                for column in columns
            ]
        else:
            cells = [Cell(_format_top_columns(table, row))]
        total = Cell(table.format_total(row), "number")
        rows.append(Row([Cell(topic.name, "topic"), *cells, total], table.get_color(row)))
    headings = ["\n".join(table.get_heading_lines(column)) for column in columns] if fits else ["Highest"]
    style = "cross tight" if len(headings) > _MAX_HORIZONTAL_HEADINGS else "cross"
    return Table(style, [table.corner.capitalize(), *headings, total_label], rows)


def _format_top_columns(table: CrossTable, row: int) -> str:
    values = table.comparison.shares[:, row] if isinstance(table, ShareTable) else table.counts[row]
    return ", ".join(
        f"{isolate_text(table.columns[column])} ({table.format_cell(row, column)})"
        for column in np.argsort(-values, kind="stable")[:_TOP_COLUMN_COUNT].tolist()
        if values[column]
    )
