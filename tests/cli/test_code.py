import json

import polars as pl
import pytest
from support.coded_survey import build_survey

SURVEY, TRUE_CODES = build_survey(80)


@pytest.fixture
def run_code(command, tmp_path, monkeypatch):
    """Return a function that runs `code` on the survey, with each keyword as the table of that flag."""
    monkeypatch.chdir(tmp_path)
    SURVEY.write_csv("survey.csv")

    def run(*arguments, **tables):
        tables = {
            "codebook": 'code,description\nBattery,charging\nPrice,"cost, expensive"\nScreen,display\n'
        } | tables
        for flag, content in tables.items():
            (tmp_path / f"{flag}.csv").write_text(content, "utf-8")
        return command("code", "survey.csv", *(f"--{flag}={flag}.csv" for flag in tables), *arguments)

    return run


def format_decisions(ids):
    return "id,codes\n" + "".join(f"{name},{';'.join(TRUE_CODES[int(name[1:])])}\n" for name in ids)


def test_json_has_codes_documents_and_queues(run_code):
    result = run_code("--json").json
    assert [entry["code"] for entry in result["codes"]] == ["Battery", "Price", "Screen"]
    assert [set(document["codes"]) for document in result["documents"]] == TRUE_CODES
    assert set(result["review_queue"]) <= set(result["audit_queue"]) == set(SURVEY["id"])
    assert "share_low" not in result["codes"][0] and "kappa" not in result


def test_audit_adds_intervals_and_accuracy(run_code):
    queue = run_code("--json").json["audit_queue"]
    result = run_code(
        "--json", reviewed=format_decisions(queue[:5]), audit=format_decisions(queue[5:30])
    ).json
    assert (result["precision"], result["recall"], result["kappa"], result["audit_size"]) == (1, 1, 1, 25)
    assert all(entry["share_low"] < entry["share"] < entry["share_high"] for entry in result["codes"])
    assert result["audit_queue"] == queue[30:] and not set(queue[:30]) & set(result["review_queue"])


def test_text_output_labels_shares_as_unchecked(run_code):
    result = run_code("--by", "region")
    assert "unchecked" in result.out and "The codes differ by region" in result.out
    assert "lmstudio encoders --fetch english" in result.err


def test_outputs_are_written(run_code, command, tmp_path):
    files = ("rows.xlsx", "report.html", "report.json", "chart.svg", "coding.lmproject")
    arguments = ["--by=region", "--title=<b>Title", *(f"--output={name}" for name in files)]
    assert (
        run_code(*arguments, reviewed="id,codes\nr0,Other\n", audit=format_decisions(["r1", "r2"])).status
        == 0
    )
    assert pl.read_excel("rows.xlsx")["decided_by"][:4].to_list() == ["review", "audit", "audit", "model"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;Title" in page and "Codes by region" in page and "<mark>" in page
    assert json.loads((tmp_path / "report.json").read_text("utf-8"))["by"][0]["codes"][-1] == "Other"
    build_survey(20, 1)[0].write_csv("next.csv")
    applied = command("code", "next.csv", "--codebook", "coding.lmproject", "-o", "shares.svg", "--json").json
    assert len(applied["documents"]) == 20 and (tmp_path / "shares.svg").exists()


@pytest.mark.parametrize(
    ("codebook", "expected"),
    [
        ("code\nBattery\nOther\n", ["Battery"]),
        ("\ufeffCode;Description\r\nBattery;charging, power\r\n;\r\nמחיר;\r\n", ["Battery", "מחיר"]),
        ("code\nsize, weight\nprice\nscreen\n", ["size, weight", "price", "screen"]),
        ("code,description\n1,battery\n2,price\n", ["1", "2"]),
    ],
)
def test_codebook_variants_are_read(run_code, codebook, expected):
    assert [entry["code"] for entry in run_code("--json", codebook=codebook).json["codes"]] == expected


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"codebook": "code,description\n"}, "empty"),
        ({"codebook": ""}, "codebook.csv"),
        ({"codebook": "code\nPrice\nprice \n"}, "'price' twice"),
        ({"codebook": "Battery\nPrice\n"}, "no column named code"),
        ({"codebook": "code,description\na;b,\nc,\n"}, "'a;b' contains"),
        ({"reviewed": "id,codes\nr999,Price\n"}, "reviewed.csv: no document has the id 'r999'"),
        ({"reviewed": "id,codes\nr1,Price;Weather\n"}, "no code 'Weather'"),
        ({"audit": "id,codes\nr1,Price\nr1,Screen\n"}, "'r1' twice"),
        ({"audit": "id,label\nr1,Price\n"}, "no column codes"),
        ({"reviewed": "id,codes\nr1,Price\n", "audit": "id,codes\nr1,\n"}, "'r1' has different codes"),
    ],
)
def test_invalid_tables_name_the_cause(run_code, tables, message):
    result = run_code(**tables)
    assert result.status == 1 and message in result.err


def test_table_with_only_a_header_has_no_decisions(run_code):
    assert run_code("--json", reviewed="id,codes\n", audit="id,codes\n").json == run_code("--json").json


def test_decisions_may_be_json_lists(run_code, tmp_path):
    content = '{"id": "r0", "codes": ["Screen", "Price"]}\n{"id": "r1", "codes": []}\n'
    (tmp_path / "reviewed.jsonl").write_text(content, "utf-8")
    assert run_code("--json", "--reviewed=reviewed.jsonl").json["documents"][0]["codes"] == [
        "Price",
        "Screen",
    ]


def test_output_never_replaces_an_input(run_code, tmp_path):
    assert run_code("-o", "reviewed.csv", reviewed="id,codes\nr1,\n").status == 1
    assert (tmp_path / "reviewed.csv").read_text("utf-8") == "id,codes\nr1,\n"
