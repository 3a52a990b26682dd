"""Readers exclude markup from the document text."""

import base64

import pytest
from support.file_builders import build_docx, write_and_read, write_files

import lmstudio

A, B, C = "The café was closed.", "We walked home in the rain.", "Nobody minded at all."
ROLLING_CAPTION = "<00:00:01.500><c> café</c><00:00:01.800><c> was closed.</c>"
MAIL = "From: =?utf-8?q?Zo=C3=AB?= <z@example.org>\nDate: Fri, 1 Mar 2024 09:30:00 +0200\nSubject: Lunch\n"
MULTIPART_TEMPLATE = 'Content-Type: multipart/{}; boundary="b"\n\n--b\n{}\n--b\n{}\n--b--\n'
HEADER = (
    "<teiHeader><fileDesc><titleStmt><title>Letters</title><author>Z. Levi</author></titleStmt></fileDesc>"
    '<profileDesc><creation><date when="1901-05-02">May</date></creation></profileDesc></teiHeader>'
)


def build_cue(number, text, decimal_separator=","):
    return f"{number}\n00:00:01{decimal_separator}000 --> 00:00:09{decimal_separator}000\n{text}\n\n"


def build_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_field_char(field_char_type):
    return f'<w:r><w:fldChar w:fldCharType="{field_char_type}"/></w:r>'


def build_treebank(*sentences):
    return "".join(
        "".join(f"{number}\t{word}\t_\t_\t_\t_\t0\t_\t_\t{misc}\n" for number, word, misc in words) + "\n"
        for words in sentences
    )


FILES = {
    "a.srt": build_cue(1, "{\\an8}<font color='red'>The café\nwas closed.</font>") + build_cue(2, f"- {B}"),
    "tight.srt": (build_cue(1, A) + build_cue(2, "") + build_cue(3, B)).replace("\n\n", "\n"),
    "a.vtt": f"WEBVTT - one\nKind: captions\n\nSTYLE\n::cue {{}}\n\nintro\n00:01.000 --> 00:02.000 "
    f"line:0\n<c.loud>{A}</c>\n\n"
    f"NOTE to do\n\nnext cue\n00:02.000 --> 00:03.000\n{B}\n\nNOTE the end\n",
    "rolling.vtt": f"WEBVTT\n\n00:01.000 --> 00:02.000\n \nThe{ROLLING_CAPTION}\n\n00:02.000 -->"
    f" 00:02.010\n{A}\n \n\n"
    f"00:02.010 --> 00:03.000\n{A}\n{B}\n",
    "a.eml": f"{MAIL}Content-Type: text/plain; charset=latin-1\nContent-Transfer-Encoding: base64\n\n"
    + base64.b64encode(f"{A}\r\n> {B}".encode("latin-1")).decode(),
    "both.eml": MAIL
    + MULTIPART_TEMPLATE.format("alternative", f"\n{A} {B}", f"Content-Type: text/html\n\n<p>{A} {B}"),
    "forwarded.eml": MAIL
    + MULTIPART_TEMPLATE.format("mixed", f"\n{A}", f"Content-Type: message/rfc822\n\n{MAIL}\n{B}"),
    "page.eml": MAIL
    + MULTIPART_TEMPLATE.format(
        "mixed", f"Content-Type: text/html\n\n<p>{A}<p>{B}", f"Content-Disposition: attachment\n\n{C}"
    ),
    "a.conllu": build_treebank(
        [
            ("1-2", "The", "_"),
            (1, "T", "_"),
            (2, "he", "_"),
            (3, "café", "_"),
            ("3.1", "is", "_"),
            (4, "was", "_"),
            (5, "closed", "SpaceAfter=No"),
            (6, ".", "_"),
        ]
    )
    + f"# text = {B}\n# text_en = {C}\n1\tWe\n",
    "a.xml": f'<?xml version="1.0"?><!DOCTYPE TEI.2 [<!ENTITY w "was">]><TEI.2>{HEADER}<text><body><p>The '
    "<choice>\n<sic>cafe</sic>\n<corr>caf&eacute;</corr>\n</choice> &w; <del>shut</del> clo-\n<lb "
    "break='no'/>sed."
    f"<note>{B}</note><fw>Page 2</fw></p></body></text></TEI.2>",
    "words.xml": "<text><s>\n<w>The</w><w>café</w><w>was</w>\n<w>closed</w>\n<pc>.</pc></s>"
    + f"<s>{B}</s></text>",
    "any.xml": f"<article><title>{A}</title><sec><p>We <x>wal</x>ked home in the rain.</p></sec></article>",
    "a.html": "<style>.off, #gone {display: none} .off.on {display: block} @media "
    "print {p {display: none}}</style>"
    f'<p class="off on">{A}<p class=off>{C}<div id=gone>{C}</div><p>{B}<b style="VISIBILITY: hidden">{C}</b>',
    "book.html": f"<p>Licence<p>*** START OF THIS PROJECT GUTENBERG EBOOK A\nWALK ***<p>{A}<p>{B}"
    "<p>*** END OF THIS PROJECT GUTENBERG EBOOK ***<p>Licence",
    "books.txt": "".join(
        f"Licence\n***START OF THE PROJECT GUTENBERG EBOOK X***\n\nProduced by Z. Levi and\n"
        f"others\n\n{text}\n\n"
        "End of Project Gutenberg's X\n\n***END OF THE PROJECT GUTENBERG EBOOK X***\nLicence\n"
        for text in ("_The café\nwas_ closed.", B)
    ),
    "a.rtf": r"{\rtf1\ansi\deff0{\fonttbl{\f0\fswiss Arial;}}{\header Page}{\info{\title "
    r"T}}{\listtext 1.}The "
    r"{\*\bkmkstart b}caf\u233\'e9 \v no \v0 was \deleted no \plain closed.{\pict\bin2 }}}"
    r"{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt We walked home\cell in the rain.}}{\shprslt We walked}}}",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_read_strips_markup(tmp_path, name, encoding, end):
    corpus = write_and_read(tmp_path, name, FILES[name].replace("\n", end).encode(encoding))
    assert [" ".join(text.split()) for text in corpus.documents["text"]] == [f"{A} {B}"]
    assert corpus.documents["id"][0] == name


TURNS = [("Dana", f"{A}\n{B}"), ("Omer Levi", C)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "teams.vtt",
            "WEBVTT\n\n"
            + build_cue("a/1", f"<v Dana>{A}</v>", ".")
            + build_cue("a/2", f"<v Dana>{B}\n<v Omer Levi>{C}", "."),
        ),
        (
            "zoom.vtt",
            "WEBVTT\n\n"
            + build_cue(1, f"Dana: {A}", ".")
            + build_cue(2, B, ".")
            + build_cue(3, f"Omer Levi: {C}", "."),
        ),
        (
            "a.srt",
            build_cue(1, f"[Dana]: {A}") + build_cue(2, f"[Dana]: {B}") + build_cue(3, f"[Omer Levi]: {C}"),
        ),
        (
            "play.xml",
            f'<TEI>{HEADER}<text><sp who="#Dana"><speaker>D.</speaker><l>{A}</l><stage>Goes</stage>'
            f"<l>{B}</l></sp>"
            f"<sp><speaker>Omer Levi.</speaker><p>{C}</p></sp></text></TEI>",
        ),
        (
            "a.conllu",
            "".join(
                f"# speaker = {speaker}\n# text = {sentence}\n1\tx\n\n"
                for speaker, utterance in TURNS
                for sentence in utterance.split("\n")
            ),
        ),
    ],
)
def test_speakers_become_column(tmp_path, name, content):
    corpus = write_and_read(tmp_path, name, content, label_column="speaker")
    assert corpus.documents["label", "text"].rows() == TURNS


def test_senders_and_dates_become_columns(tmp_path):
    mailbox = "".join(
        f"From z@example.org Fri Mar  1 09:30:00 2024\n{MAIL}\n{text}\n\n" for text in (A, ">From here.")
    )
    write_files(tmp_path, {"a.eml": f"{MAIL}\n{B}", "b.mbox": mailbox, "c.xml": FILES["a.xml"], "d.txt": C})
    corpus = lmstudio.read(tmp_path)
    assert corpus.documents["text"].to_list()[:3] == [B, A, "From here."]
    assert corpus.metadata["sender", "date", "subject", "author"].rows() == [
        *[("Zoë <z@example.org>", "2024-03-01 09:30:00", "Lunch", "")] * 3,
        ("", "1901-05-02", "", "Z. Levi"),
        ("", "", "", ""),
    ]
    assert lmstudio.read(tmp_path / "a.eml", text_column="subject").documents["text"][0] == "Lunch"


@pytest.mark.parametrize(
    "content",
    [
        "<rss><channel><title>News</title>"
        + "".join(
            f"<item><link>http://example.org/{number}</link><description>&lt;p>{text}&lt;/p></description></item>"
            for number, text in enumerate((A, B))
        )
        + "</channel></rss>",
        f"<DOC><DOCNO>1</DOCNO><TEXT>{A}</TEXT></DOC>\n<DOC><DOCNO>2</DOCNO><TEXT><![CDATA[{B}]]>"
        f"</TEXT></DOC>",
        f'<posts><row Id="1" Body="{A}"/><row Id="2" Body="{B}"/></posts>',
        f'<corpus><doc id="1">{A}</doc><doc id="2"><p>{B}</p></doc></corpus>',
        f"<teiCorpus>{HEADER}<TEI>{HEADER}<text><p>{A}</p></text></TEI><TEI><text><p>{B}</p></text>"
        f"</TEI></teiCorpus>",
    ],
)
def test_xml_records_become_rows(tmp_path, content):
    assert write_and_read(tmp_path, "a.xml", content).documents["text"].to_list() == [A, B]


def test_malformed_xml_is_recovered_without_external_entities(tmp_path):
    write_files(tmp_path, {"secret.txt": "secret"})
    content = '<!DOCTYPE p [<!ENTITY s SYSTEM "secret.txt">]><p>AT&T says 1 < 2 &s;</p>'
    assert write_and_read(tmp_path, "a.xml", content).documents["text"][0] == "AT&T says 1 < 2 &s;"


def test_conllu_splits_documents_at_newdoc(tmp_path):
    content = "".join(
        f"# newdoc id = d{number}\n# text = {text}\n1\tx\n\n" for number, text in enumerate((A, B))
    )
    assert write_and_read(tmp_path, "a.conllu", content).documents["id", "text"].rows() == [
        ("d0", A),
        ("d1", B),
    ]


@pytest.mark.parametrize(
    ("content", "looks_like"),
    [
        (FILES["any.xml"], "HTML or XML"),
        (FILES["a.srt"], "subtitles"),
        (FILES["a.rtf"], "RTF"),
        ("\\documentclass{article}", "LaTeX"),
        ('{"text": "a"}', "JSON"),
        ("<s> a <unk> </s>\n" * 9, None),
        ("if a < b and c > d {see the note}", None),
    ],
)
def test_unknown_markup_adds_note(tmp_path, content, looks_like):
    note = write_and_read(tmp_path, "a.odd", content).files["note"][0]
    assert note == (looks_like and f"it looks like {looks_like}, and its markup is read as words")


def test_docx_yields_visible_text(tmp_path):
    body = (
        f'<w:p><w:pPr><w:tabs><w:tab w:pos="1"/></w:tabs><w:rPr><w:del/></w:rPr></w:pPr>'
        f"{build_run('a) 5 ')}</w:p><w:p>"
        + build_run("m", '<w:rFonts w:ascii="Symbol"/>')
        + build_run("no", "<w:vanish/>")
        + build_run("g -- ", '<w:vanish w:val="0"/>')
        + f"{build_field_char('begin')}<w:r><w:instrText>REF</w:instrText></w:r>"
        f"{build_field_char('separate')}{build_run('daily')}{build_field_char('end')}"
        + '<w:r><w:sym w:font="Wingdings" w:char="F04A"/><w:footnoteReference w:id="2"/></w:r></w:p>'
    )
    notes = "".join(
        f'<w:footnote w:id="{number}"><w:p>{build_run(text)}</w:p></w:footnote>'
        for number, text in ((1, B), (2, A))
    )
    assert (
        write_and_read(tmp_path, "a.docx", build_docx(body, notes)).documents["text"][0]
        == f"a) 5 µg -- daily\n\n{A}"
    )


def test_rtf_decodes_code_page_per_font(tmp_path):
    content = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset177{\*\panose 02}David;}"
        r"{\f2\fcharset2 Symbol;}}{\f1\'f9}{\rtlch\af1\'ec\'e5\'ed} 5\_10 {\f2 m}g \u-10179?\u-8704?}"
    )
    assert write_and_read(tmp_path, "a.rtf", content).documents["text"][0] == "שלום 5-10 µg 😀"
