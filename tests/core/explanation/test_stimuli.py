from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lmstudio
from lmstudio.core.errors import InputError

INPUTS = Path(__file__).parents[2] / "inputs"


@pytest.fixture(scope="module")
def model():
    lines = "The horse raced past the barn fell down.\nThe old man who sold the boat went home.\n"
    return lmstudio.train(lmstudio.from_texts([lines + "The dog ran.\nThe cat slept.\nA cat ran."]))


def compute_bits(model, text):
    return lmstudio.score_text(model, text).table()["bits"].to_numpy()


def score_table(model, tmp_path, content, **options):
    (tmp_path / "table.csv").write_text(content.replace(";", "\n"), "utf-8")
    column = content.partition(";")[0].rpartition(",")[2]
    return lmstudio.score(model, tmp_path / "table.csv", text_column=column, **options).table()


def test_regions_of_item_form_running_text(model):
    table = lmstudio.score(model, INPUTS / "regions.csv").table()
    first = np.add.reduceat(compute_bits(model, "The horse raced past the barn fell down."), [0, 2, 4, 6])
    second = np.add.reduceat(compute_bits(model, "The old man who sold the boat went home."), [0, 3, 5, 7])
    assert table["bits"].to_list() == pytest.approx([*first, *second])


def test_rows_are_scored_by_position_and_keep_input_order(model):
    table = lmstudio.score(model, INPUTS / "words-out-of-order.tsv").table()
    dog, cat = compute_bits(model, "The dog ran"), compute_bits(model, "The cat slept")
    assert table["word"].to_list() == ["The", "The", "cat", "dog", "ran", "slept"]
    assert table["bits"].to_list() == pytest.approx([dog[0], cat[0], cat[1], dog[1], dog[2], cat[2]])


@pytest.mark.parametrize(
    "content",
    [
        "item,word;1,The;,dog;,ran;2,A;,cat;,ran",
        "item,w;1,The;1,dog;1,ran;2,A;2,cat;2,ran",
        "position,word;1,The;2,dog;3,ran;1,A;2,cat;3,ran",
        "item,condition,zone,text;1,a,1,The;1,a,2,dog;1,a,3,ran;1,b,1,A;1,b,2,cat;1,b,3,ran",
        "item,condition,word_id,word;1,a,1,The;1,a,2,dog;1,a,3,ran;1,b,4,A;1,b,5,cat;1,b,6,ran",
        "item,region,text;1,det,The;1,noun,dog;1,verb,ran;2,det,A;2,noun,cat;2,verb,ran",
        "utt,rank,position,word;u,1,1,The;u,1,2,dog;u,1,3,ran;u,2,1,A;u,2,2,cat;u,2,3,ran",
        "item,condition,word_no,word;1,x,8,The;1,y,9,dog;1,x,10,ran;2,x,1,A;2,y,2,cat;2,x,3,ran",
    ],
)
def test_layout_detects_two_running_texts(model, tmp_path, content):
    expected = [*compute_bits(model, "The dog ran"), *compute_bits(model, "A cat ran")]
    assert score_table(model, tmp_path, content)["bits"].to_list() == pytest.approx(expected)


def test_region_has_entropy_of_first_word(model):
    table = lmstudio.score(model, INPUTS / "regions.csv", entropy=True).table()
    expected = lmstudio.predict(model, "The horse", top=0)["probability"]
    assert table["entropy"][1] == pytest.approx(-(expected * expected.log(2)).sum())


def test_workbook_export_preserves_numeric_cells(model, tmp_path):
    pl.DataFrame({"item": [1, 1], "word": ["The", "dog"], "rt": [310.5, 2e-9]}).write_excel(
        tmp_path / "in.xlsx"
    )
    lmstudio.export(lmstudio.score(model, tmp_path / "in.xlsx"), tmp_path / "out.xlsx")
    assert pl.read_excel(tmp_path / "out.xlsx")["rt"].to_list() == [310.5, 2e-9]


def test_region_has_minimum_order_of_its_words(model, tmp_path):
    assert score_table(model, tmp_path, "item,region,text;1,1,The horse;1,2,raced home")[
        "order"
    ].to_list() == [
        2,
        1,
    ]


def test_word_repeated_across_participants_is_scored_once(model, tmp_path):
    content = "subject,item,zone,word;a,1,1,The;a,1,2,dog;a,1,3,ran;b,1,1,The;b,1,3,ran"
    expected = compute_bits(model, "The dog ran")[[0, 1, 2, 0, 2]]
    assert score_table(model, tmp_path, content)["bits"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize(
    "content",
    [
        "utt,rank,text;u,1,dog;u,2,cat;v,1,ran;v,2,the",
        "id,hypothesis;1,dog;1,cat;2,ran;2,the",
        "item,am_score,text;1,-3,dog;1,-4,cat;2,-1,ran;2,-2,the",
        "position,text;1,The dog ran.;2,A cat ran.;3,The cat slept.",
        "region,text;2,the dog;1,the cat;1,a cat ran;3,the barn",
        "item,condition,text;1,a,The dog ran.;1,b,A cat ran.;2,a,The cat slept.;2,b,The dog slept.",
    ],
)
def test_hypotheses_and_sentences_are_scored_independently(model, tmp_path, content):
    table = score_table(model, tmp_path, content)
    expected = [
        lmstudio.score_text(model, text).evaluation.log10
        for text in table[content.split(";")[0].split(",")[-1]]
    ]
    assert table["log10"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize(
    "content",
    [
        "id,text;1,dog;1,cat;2,ran;2,the",
        "n,text;1,dog;2,cat;3,ran",
        "rank,word;1,dog;2,cat;3,ran",
        "item,word;1,The;2,A;1,dog;2,cat;1,ran;2,ran",
        "zone,word;1,The;1,A;2,dog;2,cat",
        "item,text;1,The dog;1,ran past.;2,A cat;2,went home.",
    ],
)
def test_ambiguous_layout_requires_rows_option(model, tmp_path, content):
    with pytest.raises(InputError, match=r"`rows=words`.*`rows=sentences`"):
        score_table(model, tmp_path, content)
    assert "order" in score_table(model, tmp_path, content, rows="words").columns
    assert "perplexity" in score_table(model, tmp_path, content, rows="sentences").columns
