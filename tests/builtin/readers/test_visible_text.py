"""Markup, running heads and hidden text are not words. The samples are model-written."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.file_builders import build_docx, build_pdf, build_zip, write_and_read

import lmstudio

INPUTS = Path(__file__).parents[2] / "inputs"
BODIES = [
    ["The bus was late again and", "we waited in the"],
    ["rain for an hour before", "the driver came. The"],
    ["soup was cold and the bread", "was stale, so we"],
    ["left early and walked along", "the river to the"],
    ["station, where a train", "stood ready to"],
    ["leave for the coast with", "nobody on board."],
]


def extract_text(directory, name, content):
    return write_and_read(directory, name, content).documents["text"].item()


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "docx-drop-cap-splits-word.docx": "Winter came early that year.",
        "docx-hidden-by-parent-style.docx": "Shown.",
        "docx-empty-content-control.docx": "Name:",
        "rtf-nested-table-fallback.rtf": "Apples\n\nPears\n\nEnd.",
        "rtf-old-text-box.rtf": "body end\n\nin the box",
        "rtf-mac-roman.rtf": "café déjà",
        "rtf-font-code-page.rtf": "привет мир",
        "rtf-unicode-alternative.rtf": "привет end",
        "subtitle-with-less-than.srt": "if a<b and c>d then stop",
        "pdf-form-answers-lost.pdf": "What should we improve?\n\n"
        "We need more buses on the route after six in the evening",
    }.items(),
)
def test_input_gives_visible_text(name, expected):
    assert lmstudio.read(INPUTS / name).documents["text"].to_list() == [expected]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (r"{\rtf1\pc caf\'82}", "café"),
        (r"{\rtf1\mac{\fonttbl{\f0\fcharset89 X;}}\f0 \'e4\'e0}", "да"),
        (r"{\rtf1{\info{\upr{\title ?}{\*\ud{\title\u1087?}}}}{\*\docvar{a}{b}}text}", "text"),
    ],
)
def test_rtf_character_sets_and_destinations(tmp_path, content, expected):
    assert extract_text(tmp_path, "a.rtf", content) == expected


def test_docx_filled_content_control_is_retained(tmp_path):
    control = '<w:sdt><w:sdtPr><w:showingPlcHdr w:val="0"/></w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>'
    body = control.format("<w:p><w:r><w:t>Ana</w:t></w:r></w:p>")
    assert extract_text(tmp_path, "a.docx", build_docx(body)) == "Ana"


def test_mbox_body_line_is_not_separator(tmp_path):
    body = "Hello.\n\nFrom here on\nNote: all is well."
    mailbox = f"From ana\nX-Id: 1\n 2\nFrom: ana\n\n{body}\n\nFrom\nDate: 1 Jan 2024 10:00\n\nBye.\n"
    assert write_and_read(tmp_path, "a.mbox", mailbox).documents["text"].to_list() == [body, "Bye."]


def test_tei_date_is_earliest_edition(tmp_path):
    sources = (
        "<bibl><author>Doe <date>1801</date></author><date>May 1972</date></bibl>"
        '<bibl><date notBefore="1851"/></bibl>'
    )
    tei = f"<TEI><teiHeader><sourceDesc>{sources}</sourceDesc></teiHeader><text><p>A mill.</p></text></TEI>"
    assert write_and_read(tmp_path, "a.xml", tei).metadata["date"].item() == "1851"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<div class="a"><p>Late<br/>bus</p><script>x()</script></div>', "Late\nbus"),
        ("<p>if a<b and c>d then <b>stop</b> <unk></p>", "if a<b and c>d then stop <unk>"),
        ("<SPAN style='color:red'>Late</SPAN><o:p></o:p> <img src=a.png>bus", "Late bus"),
        ("fish &amp; chips\nit&#39;s R&D &copy", "fish & chips\nit's R&D &copy"),
        *(
            (text, text)
            for text in ("a<b and c>d", "<s> the <unk> bus </s>", "<ana@example.org> <3", "List<T> a<b>c")
        ),
    ],
)
def test_cell_gives_visible_text(cell, expected):
    corpus = lmstudio.read(pl.DataFrame({"text": ["plain", cell]}))
    assert corpus.documents["text"].to_list() == ["plain", expected]
    assert corpus.metadata["text"][1] == cell


def test_html_cells_name_no_topic_and_export_unchanged(tmp_path, command):
    path, output_path = INPUTS / "comments-with-html-in-cells.csv", tmp_path / "rows.parquet"
    assert command("cluster", path, "-k", 3, "-o", output_path).status == 0
    assert pl.read_parquet(output_path)["text"].equals(pl.read_csv(path)["text"])
    assert not {"br", "href", "quot", "<"} & set(lmstudio.read(path).sentences.vocabulary.words)


def test_running_heads_are_removed_with_note():
    corpus = lmstudio.read(INPUTS / "running-heads.pdf")
    assert "We need\nmore buses" in corpus.documents["text"].item()
    assert not {"journal", "page"} & set(corpus.sentences.vocabulary.words)
    assert corpus.notes["note"].item() == "8 lines of running heads and page numbers left out"


@pytest.mark.parametrize(
    "create_margins",
    [
        lambda index: ([], [str(index + 7)]),
        lambda index: ([f"{index + 212} Doe and Roe" if index % 2 else f"Late buses {index + 212}"], []),
        lambda index: (["Annual report", "Draft"], [f"Page {index + 1} of 6", "Confidential"]),
        lambda index: (["Travel" if index < 3 else "Meals"], [["i", "ii", "iii", "iv", "v", "vi"][index]]),
    ],
)
def test_running_head_layouts(tmp_path, create_margins):
    margins = map(create_margins, range(len(BODIES)))
    pages = [[*head, *body, *footer] for body, (head, footer) in zip(BODIES, margins, strict=True)]
    assert extract_text(tmp_path, "a.pdf", build_pdf(*pages)) == "\n".join(map("\n".join, BODIES))


def test_word_is_joined_across_running_head(tmp_path):
    pages = [["Report", "The final treat-", "page 1"], ["Report", "ment worked.", "page 2"]]
    assert extract_text(tmp_path, "a.pdf", build_pdf(*pages)) == "The final treatment worked."


@pytest.mark.parametrize(
    "pages",
    [
        [[line for body in BODIES for line in body]] * 3,
        [["Total 15", *BODIES[0], "1999"], ["Total 40", *BODIES[1], "2010"]],
    ],
)
def test_repeated_body_text_is_retained(tmp_path, pages):
    assert extract_text(tmp_path, "a.pdf", build_pdf(*pages)) == "\n".join(map("\n".join, pages))


def test_pptx_gives_visible_slides_in_order(tmp_path):
    def build_relationships(**targets):
        entries = (
            f'<Relationship Id="{name}" Type="x/{name.rstrip("123")}" Target="{path}"/>'
            for name, path in targets.items()
        )
        return f"<Relationships>{''.join(entries)}</Relationships>"

    def build_slide(paragraph, show=1):
        number = '<sp><nvSpPr><nvPr><ph type="sldNum"/></nvPr></nvSpPr><p><fld><t>7</t></fld></p></sp>'
        return f'<sld xmlns="p" show="{show}"><sp><txBody><p>{paragraph}</p></txBody></sp>{number}</sld>'

    slide_ids = "".join(f'<sldId id="25{number}" r:id="slide{number}"/>' for number in (2, 3, 1))
    members = {
        "_rels/.rels": build_relationships(officeDocument="ppt/main.xml"),
        "ppt/main.xml": f'<main xmlns="p" xmlns:r="r"><sldIdLst>{slide_ids}</sldIdLst></main>',
        "ppt/_rels/main.xml.rels": build_relationships(slide1="1.xml", slide2="2.xml", slide3="3.xml"),
        "ppt/_rels/2.xml.rels": build_relationships(notesSlide="notes.xml"),
        "ppt/1.xml": build_slide("<r><t>Last</t></r>"),
        "ppt/2.xml": build_slide("<r><t>Fir</t></r><r><t>st</t></r><br/><r><t>slide</t></r>"),
        "ppt/3.xml": build_slide("<r><t>Hidden</t></r>", show=0),
        "ppt/notes.xml": build_slide("<r><t>A note</t></r>"),
    }
    corpus = write_and_read(tmp_path, "a.pptx", build_zip(members))
    assert corpus.documents["text"].item() == "First\nslide\n\nA note\n\nLast"
    assert corpus.notes["note"].item() == "1 hidden slide left out"


def test_turkish_capital_i_folds_to_dotless():
    counts = lmstudio.frequencies(lmstudio.read(INPUTS / "turkish-capital-i.txt"))
    assert ("ışık", 3) in counts.select("words", "count").rows()
    words = lmstudio.from_texts("Irmak Ilık AĞRI It I ŞI Iaşi İzmir").sentences.vocabulary.words
    assert {"ırmak", "ılık", "ağrı", "it", "i", "şi", "iaşi", "izmir"} <= set(words)


def test_sparse_encoding_evidence_is_quoted(tmp_path):
    rows = (
        b"text\n" + b"The people of this nation have seen the day.\n" * 50 + b"It is America\xa1\xa6s own.\n"
    )
    corpus = write_and_read(tmp_path, "a.csv", rows)
    word = corpus.documents["text"][-1].split()[2]
    assert f"its encoding is doubtful (in “{word}”)" in corpus.notes["note"].item()
    assert "America" not in corpus.filter_documents(np.arange(51) < 50).notes["note"].item()
    assert lmstudio.read(tmp_path / "a.csv", encoding="big5").notes.is_empty()
