"""Inputs on which a backtracking regular expression would take hours, and so hit the suite's timeout."""

import polars as pl
import pytest

import lmstudio
from lmstudio.core.text.table_reading import read_word_list
from lmstudio.core.topics.noise_filter import mask_noise

RUN_LENGTH = 300_000
CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
CONTENTS = {
    "spaces.srt": f"{CUE}hello{' ' * RUN_LENGTH}there\n",
    "blank-lines.srt": f"{CUE}hello{'\n' * RUN_LENGTH}there\n\n{CUE}again\n",
    "empty-elements.xml": f"<text><p>hello{'<p/>' * (RUN_LENGTH // 4)}there</p></text>",
    "unclosed-doctypes.xml": f"<text><p>hello</p></text>{'<!DOCTYPE [' * (RUN_LENGTH // 4)}",
    "unclosed-cdata.xml": f"<text><p>hello</p></text>{'<![CDATA[' * (RUN_LENGTH // 4)}",
    "unclosed-comments.html": f"<style>{'/* ' * RUN_LENGTH}</style><p>hello</p>",
    "at-signs.html": f"<style>{'@' * RUN_LENGTH}</style><p>hello</p>",
    "commas.csv": f'id,text\n1,"hello{" a," * RUN_LENGTH}\nthere"\n2,and another row\n',
}


@pytest.mark.parametrize("name", CONTENTS)
def test_read_handles_long_run(tmp_path, name):
    (tmp_path / name).write_text(CONTENTS[name], encoding="utf-8")
    assert lmstudio.read(tmp_path / name).documents["text"][0].startswith("hello")


def test_read_word_list_handles_long_number(tmp_path):
    (tmp_path / "words.txt").write_text(f"code {'1' * 100}x\n", encoding="utf-8")
    assert "code" in read_word_list(tmp_path / "words.txt")


def test_without_clutter_handles_long_token():
    token = "a" * RUN_LENGTH
    (actual,) = mask_noise(pl.Series([f"www.example.org {token} ann@example.org"]))
    assert actual == f"{' ' * 16}{token}{' ' * 16}"
