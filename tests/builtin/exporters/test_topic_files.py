"""Tests the HTML, JSON and image exports of a clustering."""

import base64
import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import pytest
from selectolax.lexbor import LexborHTMLParser
from support.synthetic_corpora import WORDS, write_topic_directory

import lmstudio
from lmstudio.charts.labels import sanitize_label
from lmstudio.charts.map_figure import MapFigure
from lmstudio.core.topics import editing

MARKUP = "</script><b>x</b><!-- & $a_$"


@pytest.fixture
def directory(tmp_path):
    return write_topic_directory(tmp_path / "texts")


def export_report(clustering, directory):
    lmstudio.export(clustering, directory / "report.html")
    return LexborHTMLParser((directory / "report.html").read_text("utf-8"))


def select_texts(page, selector):
    return [" ".join(node.text().split()) for node in page.css(selector)]


def parse_documents(page):
    return [row for batch in json.loads(page.css_first("#document-data").text()) for row in batch]


def test_cluster_command_writes_every_format(command, directory, tmp_path):
    paths = {suffix: tmp_path / f"out.{suffix}" for suffix in ("html", "csv", "json", "svg", "png")}
    printed = command(
        "cluster", directory, "-k", 3, "--json", *(a for p in paths.values() for a in ("-o", p))
    ).json
    assert json.loads(paths["json"].read_bytes()) == printed
    expected = [(document["id"], document["topic"]) for document in printed["documents"]]
    assert [
        (row[0], row[2]) for row in parse_documents(LexborHTMLParser(paths["html"].read_bytes()))
    ] == expected
    rows = csv.DictReader(paths["csv"].read_text("utf-8-sig").splitlines())
    assert [(row["id"], int(row["topic"])) for row in rows] == expected
    assert ElementTree.parse(paths["svg"]).getroot().tag.endswith("svg")
    assert paths["png"].read_bytes().startswith(b"\x89PNG")


def test_report_is_complete_and_self_contained(directory, tmp_path):
    (directory / "food" / "blank.txt").touch()
    page = export_report(lmstudio.cluster(directory, 3, seed=7), tmp_path)
    assert select_texts(page, ".overview td.number") == ["12", "40.0%", "10", "33.3%", "8", "26.7%"]
    assert set(select_texts(page, "#topic-3 .words bdi")) == set(WORDS["sport"].split())
    assert set(select_texts(page, "#topic-3 mark")) <= set(WORDS["sport"].split()) and page.css(
        "#topic-3 mark"
    )
    assert select_texts(page, ".cross td")[:4] == ["12", "·", "·", "12"]
    assert dict(zip(select_texts(page, "dt"), select_texts(page, "dd"), strict=True))["Seed"] == "7"
    assert select_texts(page, "#left-out td")[0] == "food/blank.txt"
    addresses = [node.attrs.get("src") or node.attrs["href"] for node in page.css("[src], [href]")]
    assert all(address.startswith("data:") or page.css_first(address) for address in addresses)
    assert not re.search(r"url\(|@import|https?:", page.html)


def test_report_escapes_markup(tmp_path):
    source_texts = [f"{words} {MARKUP} {words}" for words in WORDS.values() for _ in range(4)]
    corpus = lmstudio.from_texts(source_texts, [MARKUP, "=1+1", "שלום"] * 4, name=MARKUP)
    clustering = editing.rename(lmstudio.cluster(corpus, 3, textbook=True), 1, MARKUP)
    page = export_report(clustering, tmp_path)
    assert (len(page.css("script")), "x" in select_texts(page, "b")) == (3, False)
    assert select_texts(page, "#topic-1 h3 bdi") == [MARKUP]
    assert select_texts(page, "h1") == [f"Topics in {MARKUP}"]
    assert [row[-1] for row in parse_documents(page)] == source_texts
    assert len(page.css("img")) == 3
    lmstudio.export(clustering, tmp_path / "a.svg")
    pictures = [base64.b64decode(image.attrs["src"].partition(",")[2]) for image in page.css("img")]
    for picture in [*pictures, (tmp_path / "a.svg").read_bytes()]:
        assert not [
            element
            for element in ElementTree.fromstring(picture).iter()
            if element.tag.endswith(("}b", "script"))
        ]


def test_report_sets_automatic_text_direction(tmp_path):
    page = export_report(lmstudio.cluster(lmstudio.sample("hebrew"), 3), tmp_path)
    assert {quote.attrs["dir"] for quote in page.css("blockquote")} == {"auto"}
    assert all(re.match('[… ]*[א-ת"(]', text) for text in select_texts(page, "mark"))


def test_report_embeds_large_corpus_as_json(tmp_path):
    source_texts = [f"{words} " * 12 for words in WORDS.values()] * 7000
    page = export_report(
        lmstudio.classify(
            lmstudio.learn(write_topic_directory(tmp_path / "a")), lmstudio.from_texts(source_texts)
        ),
        tmp_path,
    )
    assert len(parse_documents(page)) == 21_000 and len(page.css("tr")) < 100
    assert (tmp_path / "report.html").stat().st_size < 6_000_000


def test_report_shows_confusion_matrix_for_learned_topics(directory, tmp_path):
    page = export_report(lmstudio.learn(directory), tmp_path)
    assert select_texts(page, "#labels h2") == ["Confusion table"]
    assert "100.0% right in cross-validation" in select_texts(page, ".figures li")


@pytest.mark.parametrize(
    ("source_texts", "k"),
    [
        (["late bus"], 1),
        (["late bus", "the of", "!!!", "rude driver"], 2),
        (["a cat"] * 3 + ["dog " * 5000], 4),
    ],
)
def test_export_handles_degenerate_clusterings(source_texts, k, tmp_path):
    clustering = lmstudio.cluster(lmstudio.from_texts(source_texts), k)
    page = export_report(clustering, tmp_path)
    assert select_texts(page, "#summary .note") == clustering.notes
    assert len(parse_documents(page)) == len(source_texts)
    lmstudio.export(clustering, tmp_path / "a.png")


def test_export_handles_all_documents_unassigned(directory, tmp_path):
    clustering = lmstudio.classify(lmstudio.learn(directory), lmstudio.from_texts(["zebra", "yak"]))
    assert [row[2] for row in parse_documents(export_report(clustering, tmp_path))] == [None, None]
    lmstudio.export(clustering, tmp_path / "a.svg")


def test_chart_label_is_truncated_and_sanitized():
    assert sanitize_label("one,\ntwo, three", 11) == "one, two…"
    assert sanitize_label("שלום \U0010fffd", 10) == "שלום ?"


def test_report_uses_passages_of_long_documents(tmp_path, monkeypatch):
    food, health, sport = (f"{words.capitalize()}. " * 1200 for words in WORDS.values())
    clustering = lmstudio.cluster(lmstudio.from_texts([food * 3 + sport, health * 2]), 3)
    point_counts = []
    monkeypatch.setattr(MapFigure, "draw", lambda figure, _axes: point_counts.append(len(figure.layout.rows)))
    page = export_report(clustering, tmp_path)
    assert point_counts == [len(clustering.passages.assignments)]
    assert [row[2:5] for row in parse_documents(page)] == [[1, 0.75, 3], [2, 1, None]]
    settings = dict(zip(select_texts(page, "dt"), select_texts(page, "dd"), strict=True))
    assert settings["Words in a passage, chosen automatically"] == str(clustering.model.passage_words)
    lmstudio.export(clustering, tmp_path / "a.xlsx")
    assert fastexcel.read_excel(tmp_path / "a.xlsx").load_sheet(0).height == point_counts[0]


def test_xlsx_export_preserves_cell_types(tmp_path):
    original = Path(__file__).parents[2] / "inputs" / "numbers.xlsx"
    lmstudio.export(lmstudio.cluster(original, 2), tmp_path / "a.xlsx")
    before, after = (
        fastexcel.read_excel(p).load_sheet(0).to_polars() for p in (original, tmp_path / "a.xlsx")
    )
    before = before.drop("err")  # fastexcel reads an error cell as null.
    assert after.select(before.columns).equals(before) and any(kind.is_numeric() for kind in before.dtypes)


def test_repr_html_lists_topics(directory):
    clustering = editing.rename(lmstudio.cluster(directory, 3), 1, MARKUP)
    rows = select_texts(LexborHTMLParser(clustering._repr_html_()), "tbody th")
    assert (rows[0], len(rows), len(repr(clustering)) < 80) == (MARKUP, 3, True)
