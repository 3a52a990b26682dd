import re
from typing import BinaryIO

import polars as pl

from lmstudio.core.progress import Progress


def write(table: pl.DataFrame, file: BinaryIO, progress: Progress) -> None:
    file.write(line(table.columns) + b"|---" * table.width + b"|\n")
    for done, row in enumerate(table.iter_rows()):
        progress("Writing rows", done / table.height)
        file.write(line(row))


def line(cells) -> bytes:
    escaped = (re.sub(r"[|<*_\\]", r"\\\g<0>", " ".join(str(cell).split())) for cell in cells)
    return f"| {' | '.join(escaped)} |\n".encode()
