import csv
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import lmstudio
from lmstudio.core.errors import LimitError

TABLE = pl.DataFrame(
    {"=head": ["=1+1", "@x", "-5", "007", "שלום\nעולם", None], "n": [-1.5, 0, 1, 2, 3, None]}
)


def read_cells(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_csv_escapes_formulas_but_not_numbers(tmp_path, suffix, separator):
    lmstudio.export(TABLE, tmp_path / f"out{suffix}")
    with (tmp_path / f"out{suffix}").open(encoding="utf-8", newline="") as file:
        assert file.read(1) == "\ufeff"
        rows = list(csv.reader(file, delimiter=separator))
    assert [row[0] for row in rows] == ["'=head", "'=1+1", "'@x", "-5", "007", "שלום\nעולם", ""]
    assert rows[1][1] == "-1.5"


def test_xlsx_writes_formulas_as_strings(tmp_path):
    lmstudio.export(TABLE, tmp_path / "out.xlsx")
    assert read_cells(tmp_path / "out.xlsx") == [TABLE.columns, *map(list, TABLE[:5].rows())]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as workbook:
        assert b"<f>" not in workbook.read("xl/worksheets/sheet1.xml")


def test_xlsx_rejects_oversized_cell(tmp_path):
    with pytest.raises(LimitError, match="Export as CSV"):
        lmstudio.export(pl.DataFrame({"text": ["x" * 40_000]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_csv_round_trips_leading_apostrophes(tmp_path):
    table = pl.DataFrame({"text": ["'=1", "''@x", "'tis so", "'-5", " =a"], "-note": "-"})
    lmstudio.export(table, tmp_path / "out.csv")
    assert lmstudio.read(tmp_path / "out.csv").metadata.equals(table)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(("rows", "max_file_size"), [(1, 1000), (1, 4500), (5000, 20_000)])
def test_xlsx_write_failure_leaves_no_file(tmp_path, rows, max_file_size):
    script = (
        "import lmstudio, polars as pl, resource, os, tempfile, xlsxwriter\n"
        "tempfile.tempdir = os.getcwd(); export = lmstudio.export\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_size}, {max_file_size}))\n"
        f"try: export(pl.DataFrame(dict(n=range({rows}))), 'out.xlsx')\n"
        "except Exception as error: print(type(error).__name__, error)"
    )
    run = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("InputError out.xlsx: cannot write: file too large\n", "")
    assert not list(tmp_path.iterdir())
