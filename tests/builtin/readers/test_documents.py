import bz2
import gzip
import lzma
import random
from compression import zstd

import pytest
from support.file_builders import (
    build_docx,
    build_epub,
    build_odt,
    build_pdf,
    format_sentences,
    write_and_read,
)

import lmstudio
from lmstudio.core.errors import InputError

HEBREW = "הרופאה בדקה את החולה בבוקר. אחר כך רשמה לו תרופה חדשה, והוא חזר הביתה."
PROSE = "The café is shut. Zoë went home.\n"
PAGE = """<!doctype html><html><head><title>Tab</title><style>p {}</style></head><body>
<h1>The caf&eacute;</h1><p>It <b>ra</b>ins
on Zoë.<script>var x</script><!-- note --></p><ul><li>one<li>two</ul><p hidden>secret
<table><tr><td>left<td>right</table></body></html>"""
TAGGED = "<TRAIN\t5\tgrain\twheat>\r\r\nwheat is up\r\r\n\r\r\n<TEST\t07\toil>\r\r\noil is down\r\r\n"


def build_run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1255"])
def test_read_decodes_hebrew_encodings(tmp_path, encoding):
    expected = format_sentences(write_and_read(tmp_path, "a.txt", HEBREW).sentences)
    assert format_sentences(write_and_read(tmp_path, "b.txt", HEBREW.encode(encoding)).sentences) == expected
    assert expected[0] == "הרופאה בדקה את החולה בבוקר ."


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("repeats", [1, 60_000, 300_000])
@pytest.mark.parametrize("ending", ["café", "it cost £5"])
def test_encoding_detection_finds_late_accent(tmp_path, encoding, repeats, ending):
    text = "plain words go here\n" * repeats + ending
    assert write_and_read(tmp_path, "a.txt", text.encode(encoding)).documents["text"][0].endswith(ending)


def test_damaged_characters_add_note(tmp_path):
    corpus = write_and_read(tmp_path, "a.txt", f"{HEBREW}\ufffd{HEBREW}".encode())
    assert corpus.documents["text"][0] == f"{HEBREW}\ufffd{HEBREW}"
    assert corpus.files["note"][0].startswith("1 damaged character")


def test_explicit_encoding_overrides_detection(tmp_path):
    assert (
        write_and_read(tmp_path, "a.txt", "да".encode("koi8-r"), encoding="koi8-r").documents["text"][0]
        == "да"
    )
    with pytest.raises(InputError, match=r"a\.txt: the file is not utf-8: 5 of"):
        write_and_read(tmp_path, "a.txt", "привет".encode("koi8-r"), encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes", PROSE),
        ("A.TXT", PROSE),
        ("a.train", PROSE),
        ("a.txt.gz", gzip.compress(PROSE.encode())),
        ("a.bz2", bz2.compress(PROSE.encode())),
        ("a.txt.zst", zstd.compress(PROSE.encode())),
        ("a.HTML.xz", lzma.compress(f"<p>{PROSE}".encode())),
        ("a.md", "---\ntitle: x\n---\nThe **café** is [shut](http://x.org).\nZoë went `home`."),
        ("a.rtf", r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}The caf\'e9 is {\b shut}.\par Zo\u235? went home.}"),
        (
            "a.rtf",
            r'{\rtf1 The caf\u233? is {\field{\*\fldinst{HYPERLINK "http://x.org"}}{\fldrslt{shut}}}.'
            r"\par Zo\u235? went home.}",
        ),
        ("a.pdf", build_pdf(["The café is", "shut. Zoë went"], ["home."])),
        ("a.epub", build_epub(["The café is shut.", "Zoë went home."])),
        (
            "a.docx",
            build_docx(
                f"<w:p>{build_run('The caf')}{build_run('é is ')}"
                f'<w:hyperlink r:id="link">{build_run("shut")}</w:hyperlink>'
                f"<w:del><w:r><w:delText>gone</w:delText></w:r></w:del>{build_run('.')}</w:p>"
                f"<w:tbl><w:tr><w:tc><w:p>{build_run('Zoë went home.')}</w:p></w:tc></w:tr></w:tbl>"
            ),
        ),
        (
            "a.odt",
            build_odt(
                "<text:h>The<text:s/>caf<text:span>é</text:span> is<text:note><text:note-citation>1"
                "</text:note-citation><text:note-body><text:p>Zoë went home.</text:p></text:note-body>"
                "</text:note> shut<office:annotation><text:p>Check</text:p></office:annotation>.</text:h>"
            ),
        ),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_formats_yield_identical_sentences(tmp_path, name, content):
    corpus = write_and_read(tmp_path, name, content)
    assert format_sentences(corpus.sentences) == ["the café is shut .", "zoë went home ."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_html_yields_visible_text(tmp_path, encoding):
    corpus = write_and_read(tmp_path, "a.html", PAGE.replace("\n", "\r\n").encode(encoding))
    assert format_sentences(corpus.sentences) == [
        "the café",
        "it rains on zoë .",
        "one",
        "two",
        "left",
        "right",
    ]


def test_pdf_hebrew_is_in_logical_order(tmp_path):
    visual_order = "עולם"[::-1] + " 2024 " + "שלום"[::-1]
    assert format_sentences(write_and_read(tmp_path, "a.pdf", build_pdf([visual_order])).sentences) == [
        "שלום 2024 עולם"
    ]


def test_pdf_arabic_adds_note(tmp_path):
    assert "check the text" in write_and_read(tmp_path, "a.pdf", build_pdf(["كتب الولد"])).files["note"][0]


def test_pdf_normalizes_ligatures_and_hyphenation(tmp_path):
    corpus = write_and_read(tmp_path, "a.pdf", build_pdf(["ﬁnal treat-", "ment"], []))
    assert format_sentences(corpus.sentences) == ["final treatment"]
    assert corpus.files["note"][0] == "no text on 1 of its 2 pages"


def test_tagged_format_yields_ids_and_labels(tmp_path):
    corpus = write_and_read(tmp_path, "develop.txt", TAGGED, tokens="whitespace")
    assert format_sentences(corpus.sentences) == ["wheat is up", "oil is down"]
    assert corpus.documents.select("id", "label", "labels").rows() == [
        ("5", "grain", ["grain", "wheat"]),
        ("07", "oil", ["oil"]),
    ]


def test_corrupt_tagged_file_is_read_or_rejected(tmp_path):
    rng = random.Random(0)
    insertions = [
        b"<",
        b">",
        b"\t",
        b"\n",
        b"\r",
        b"<TRAIN\t",
        b"<TEST 1>",
        b"\0",
        b"\xff",
        b" ",
        b"\xc2\x85",
    ]
    outcomes = set()
    for _ in range(150):
        data = bytearray(TAGGED.encode() * 2)
        for _ in range(rng.randint(1, 4)):
            offset = rng.randrange(len(data) + 1)
            data[offset : offset + rng.choice([0, 1, 9, 200])] = rng.choice(insertions)
        try:
            corpus = write_and_read(tmp_path, "a.txt", bytes(data))
        except InputError as error:
            assert "the file is damaged" not in str(error)
            outcomes.add("refused")
        else:
            corpus.validate()
            corpus.sentences.validate()
            outcomes.add("tagged" if corpus.metadata.width else "plain")
    assert outcomes == {"refused", "tagged", "plain"}


def test_encoding_detection_skips_ascii_prefix(tmp_path):
    text = "id 1, nothing to report\n" * 2000 + f"{HEBREW}\n" * 200
    assert write_and_read(tmp_path, "a.txt", text.encode("cp1255")).documents["text"][0] == text
    damaged = write_and_read(tmp_path, "a.txt", text.encode() * 2 + b"\x92.")
    assert damaged.documents["text"][0] == text * 2 + "\ufffd."
    assert damaged.files["note"][0].startswith("1 damaged character")


def test_uncertain_encoding_adds_note(tmp_path):
    corpus = write_and_read(tmp_path, "a.txt", b"x" * 70 + b" \x97")
    assert "its encoding is doubtful" in corpus.files["note"][0]


def test_tagged_articles_keep_tokens_that_look_like_html(tmp_path):
    (tmp_path / "a.txt").write_text("<TRAIN\t1\tgrain>\nprimark <p> rose &lt; fell\n")
    assert lmstudio.read(tmp_path / "a.txt").documents["text"].to_list() == ["primark <p> rose &lt; fell"]
