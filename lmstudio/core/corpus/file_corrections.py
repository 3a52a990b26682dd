"""Selection of the files and options for reading again after one file's reading option is corrected."""

from typing import Any

import polars as pl

# For each option, the column of `Corpus.files` that must be equal for a correction to apply to another file.
_MATCH_COLUMNS = {
    "encoding": "encoding",
    "sheet": "sheets",
    "text_column": "columns",
    "label_column": "columns",
}


def plan_correction(
    files: pl.DataFrame,
    file_row: dict[str, Any],
    options: dict[str, str],
    changed_option: str,
    *,
    include_similar: bool,
) -> tuple[list[str], dict[str, str]]:
    """Return the names of the files to read again, and those of `options` that still apply.

    `file_row` is the row of `files` that was corrected. `include_similar` extends the correction to the
    files with the same encoding, sheets or columns, or that were skipped for the same reason.
    """
    if changed_option == "sheet":
        options = {"sheet": options["sheet"]}
    elif changed_option == "encoding":
        # A non-ASCII column name may decode differently under the new encoding.
        options = {option: value for option, value in options.items() if value.isascii()}
    if not include_similar:
        return [file_row["file"]], options
    match_column = _MATCH_COLUMNS[changed_option]
    key = match_column if file_row[match_column] else "reason"
    names = [name for name, value in files["file", key].rows() if value == file_row[key]]
    return names, {
        option: value for option, value in options.items() if _MATCH_COLUMNS[option] == match_column
    }
