import pytest
from support.small_models import FOUR_LINES, train_model

import lmstudio

TEXTS = ["a b c", "zzz b"]


@pytest.fixture
def model_path(tmp_path):
    lmstudio.export(train_model(FOUR_LINES), tmp_path / "model.lmmodel")
    return tmp_path / "model.lmmodel"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("docs.jsonl", '{"id": 1, "text": "a b\\nc"}\n{"id": 2, "text": "zzz b"}\n', []),
        ("docs.csv", 'id,text\n1,"a b c"\n2,zzz b\n', []),
        ("docs.tsv", "left\tright\nb b b\ta b c\nc c c\tzzz b\n", ["--text-column", "right"]),
        ("page.html", "<html><body><p>a <b>b</b> c</p><p>zzz b</p></body></html>", []),
        (
            "film.srt",
            "1\n00:00:01,000 --> 00:00:02,000\na b c\n\n2\n00:00:13,000 --> 00:00:14,000\nzzz b\n",
            [],
        ),
    ],
)
def test_score_lines_excludes_markup(command, model_path, tmp_path, name, content, options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    output = command("score", model_path, tmp_path / name, "--rows", "lines", *options).out
    actual = [float(line.split("\t")[0]) for line in output.splitlines()]
    assert actual == pytest.approx(lmstudio.score_lines(model_path, TEXTS), abs=1e-5)


def test_score_lines_keeps_record_with_empty_text(model_path, tmp_path):
    (tmp_path / "docs.jsonl").write_text('{"text": "a b"}\n{"text": ""}\n{"text": "c"}\n', encoding="utf-8")
    table = lmstudio.score(model_path, tmp_path / "docs.jsonl", rows="lines").table()
    assert table["line"].to_list() == ["a b", "", "c"]
    assert table["predictions"].to_list() == [3, 1, 2]
