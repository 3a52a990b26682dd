"""Read the exports of reference managers, chat programs and news databases. The samples are model-written."""

import json
from pathlib import Path

import pytest
from support.file_builders import build_docx, build_pdf, build_zip, write_and_read, write_files

import lmstudio
from lmstudio.core.errors import InputError

INPUTS = Path(__file__).parents[2] / "inputs"
BUS, SOUP = "The bus was late again today.", "The soup was cold at the café."
LRM, RLM = "\u200e", "\u200f"


def get_texts(corpus):
    return corpus.documents["text"].to_list()


@pytest.mark.parametrize(
    ("name", "document_count", "index", "expected_text", "expected_columns"),
    [
        ("endnote-export.ris", 6, 0, "Notes on bus number 0\n\nThe bus was", {"year": "2018"}),
        ("wos-savedrecs-tabs.txt", 3, 1, "Bees in city parks\n\nWild bees", {"authors": "Roe, B"}),
        (
            "whatsapp-chat.txt",
            3,
            1,
            "Yes, bring the notes\nand the blue folder",
            {"sender": "Ben", "date": "2024-03-12"},
        ),
        ("telegram-result.json", 8, 1, "The soup in the canteen", {"sender": "Ben"}),
        ("slack-export", 28, 0, "The bus was", {"sender": "Ana Example", "date": "2024-03-01 09:01:40"}),
        ("iramuteq-stars.txt", 3, 1, "Les chauffeurs sont", {"sexe": "h", "age": "2"}),
        (
            "nexis-uni-three-articles.docx",
            3,
            2,
            "Late frost hits orchards\n\nGrowers lost",
            {"publication": "The Example Times", "date": "March 3, 2021"},
        ),
        ("bare-from-lines.mbox", 3, 2, "Third body.", {"subject": "three"}),
        ("train-00000-of-00001.parquet", 9, 1, "The soup in", {"label": "food"}),
        ("tei-year-of-reprint.xml", 1, 0, "The mill", {"date": "1851"}),
    ],
)
def test_export_gives_rows_with_columns(name, document_count, index, expected_text, expected_columns):
    corpus = lmstudio.read(INPUTS / name)
    assert corpus.documents.height == document_count
    assert get_texts(corpus)[index].startswith(expected_text)
    assert corpus.metadata.select(*expected_columns).row(index, named=True) == expected_columns


REFERENCE_FILES = {
    "scopus.ris": "TY  - JOUR\nTI  - Buses\nAU  - Doe, A\nAU  - Roe, B\nPY  - 2019\nAB  - The bus was late\n"
    f"again today.\nER  - \n\nTY  - JOUR\nT1  - Soup\nY1  - 2020/03/01/\nN2  - {SOUP}\nER  -\n",
    "jstor.txt": "Provider: JSTOR\nDatabase: JSTOR\n\n\nTY  - JOUR\nTI  - Buses\nAU  - Doe, A\nAU  - Roe, B\n"
    f"PY  - 2019\nAB  - {BUS}\nER  - \n\n2.\nTY  - BOOK\nTI  - Soup\nPY  - 2020\nAB  - {SOUP}\nER  - ",
    "pubmed-set.txt": "PMID- 1\nOWN - NLM\nDP  - 2019 Mar\nTI  - Buses\nAB  - The bus was \n"
    "      late again today.\nFAU - Doe, A\nAU  - Doe A\nFAU - Roe, B\n\n"
    f"PMID- 2\nDP  - 2020\nTI  - Soup\nAB  - {SOUP}\n",
    "savedrecs.txt": "FN Clarivate Analytics Web of Science\nVR 1.0\nPT J\nAU Doe, A\n   Roe, B\nTI Buses\n"
    f"AB The bus was late\n   again today.\nPY 2019\nER\n\nPT J\nTI Soup\nAB {SOUP}\nPY 2020\nER\n\nEF",
    "tabbed.txt": f'PT\tAU\tBA\tTI\tAB\tPY\nJ\t"Doe, A; Roe, B"\t\tBuses\t{BUS}\t2019\t\n'
    f"J\t\t\tSoup\t{SOUP}\t2020\t\n",
    "library.enw": f"%0 Journal Article\n%A Doe, A\n%A Roe, B\n%D 2019\n%T Buses\n%X {BUS}\n\n"
    f"%0 Book\n%T Soup\n%D 2020\n%X {SOUP}\n",
    "library.bib": "% Exported\n@Article{a,\n  Title = {{B}uses},\n  author = {Doe, A and\n Roe, B},\n"
    '  year = 2019,\n  abstract = "The bus was \\emph{late}\n again today."\n}\n'
    '@book{a, title = "Soup", date = {2020-03}, abstract = {The soup was cold at the caf{\\\'e}.}}\n',
    "bibtex.txt": f"@article{{a,\ntitle={{Buses}}, author={{Doe, A and Roe, B}}, year={{2019}},\n"
    f"abstract={{{BUS}}}}}\n@misc{{b, title={{Soup}}, year=2020, abstract={{{SOUP}}}}}",
    "pubmed.xml": "<PubmedArticleSet><PubmedArticle><PubDate><Year>2019</Year><Month>3</Month></PubDate>"
    f"<ArticleTitle><i>B</i>uses</ArticleTitle><Abstract><AbstractText>{BUS}</AbstractText></Abstract>"
    "<Author><LastName>Doe</LastName><ForeName>A</ForeName></Author>"
    "<Author><LastName>Roe</LastName><ForeName>B</ForeName></Author></PubmedArticle>"
    "<PubmedArticle><PubDate><Year>2020</Year></PubDate><ArticleTitle>Soup</ArticleTitle>"
    f"<Abstract><AbstractText>{SOUP}</AbstractText></Abstract></PubmedArticle></PubmedArticleSet>",
}


@pytest.mark.parametrize("name", REFERENCE_FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_reference_formats_read_alike(tmp_path, name, encoding, newline):
    corpus = write_and_read(tmp_path, name, REFERENCE_FILES[name].replace("\n", newline).encode(encoding))
    assert corpus.metadata.select("text", "year", "authors").rows() == [
        (f"Buses\n\n{BUS}", "2019", "Doe, A; Roe, B"),
        (f"Soup\n\n{SOUP}", "2020", ""),
    ]


@pytest.mark.parametrize("column", ["abstract", "AB"])
def test_text_column_selects_reference_field(tmp_path, column):
    corpus = write_and_read(tmp_path, "a.txt", REFERENCE_FILES["tabbed.txt"], text_column=column)
    assert get_texts(corpus) == [BUS, SOUP]


def test_incomplete_references_add_notes(tmp_path):
    corpus = write_and_read(tmp_path, "a.ris", "TY  - JOUR\nAU  - Doe\nER  - \nTY  - JOUR\nTI  - Buses")
    assert get_texts(corpus) == ["Buses"]
    assert "truncated; 1 reference without text left out" in corpus.notes["note"][0]
    corpus = write_and_read(
        tmp_path, "a.bib", "@book{a, title={5% of {R&D} cost $3 more}}\n@book{b, title={So"
    )
    assert get_texts(corpus) == ["5% of R&D cost $3 more"]
    assert corpus.notes["note"][0] == "1 damaged entry left out"


@pytest.mark.parametrize(
    "timestamp",
    [
        "13/03/2024, 21:16 - ",
        "3/13/24, 9:16\u202fPM - ",
        "13.03.24, 21:16 - ",
        "13/3/24 9:16 p.\xa0m. - ",
        "13/03/2024 à 21:16 - ",
        "13-03-2024 21:16 - ",
        "2024/3/13 下午9:16 - ",
        "2024. 3. 13. 오후 9:16 - ",
        "13.3.2024 klo 21.16 - ",
        f"١٣{RLM}/٣{RLM}/٢٠٢٤، ٩:١٦ م - ",
        "[13/03/2024, 21:16:05] ",
        "[3/13/24, 9:16:05\u202fPM] ",
        "[2024-03-13 21:16:05] ",
        "[21:16, 13/03/2024] ",
    ],
)
def test_whatsapp_locales_read_alike(tmp_path, timestamp):
    lines = [
        'Ana changed the subject to "Trip: day 1"',
        f"Ana: {BUS}\n\nNote: twice",
        "Ben: <Medien ausgeschlossen>",
        "Ben: This message was deleted",
        "\u202a+972 50-000-0000\u202c: IMG-20240313-WA0001.jpg (file attached)\nsee a.com (really good)",
        f"Ben: {SOUP} <This message was edited>",
    ]
    corpus = write_and_read(tmp_path, "chat.txt", "".join(f"{timestamp}{line}\n" for line in lines))
    assert corpus.metadata.select("sender", "date", "text").rows() == [
        ("Ana", "2024-03-13", f"{BUS}\n\nNote: twice"),
        ("+972 50-000-0000", "2024-03-13", "see a.com (really good)"),
        ("Ben", "2024-03-13", SOUP),
    ]


@pytest.mark.parametrize(
    ("mark", "notices", "attachment"),
    [
        (LRM, ["Nachrichten sind verschlüsselt.", "Ana hat Ben hinzugefügt"], "Bild weggelassen"),
        (RLM, ["ההודעות והשיחות מוצפנות מקצה לקצה.", "דנה צירף/ה את יואב"], "התמונה הושמטה"),
    ],
)
def test_whatsapp_ios_marks_identify_notices(tmp_path, mark, notices, attachment):
    timestamp = "[1.3.2024, 9:16:05] "
    lines = [
        *(f"{timestamp}טיול: {mark}{notice}" for notice in notices),
        f"{RLM}{timestamp}~\u202fדנה: {RLM}האוטובוס איחר שוב",
        f"{mark}{timestamp}יואב: {mark}{attachment}",
        f"{mark}{timestamp}יואב: plan.pdf • {mark}3 pages {mark}{attachment}",
        f"{mark}{timestamp}יואב: המרק היה קר {mark}<מצורף: 00000012-PHOTO.jpg>",
    ]
    archive = build_zip({"_chat.txt": "\r\n".join(lines), "00000012-PHOTO.jpg": b"\xff\xd8"})
    assert write_and_read(tmp_path, "chat.zip", archive).metadata.select("sender", "date", "text").rows() == [
        ("דנה", "2024-03-01", "האוטובוס איחר שוב"),
        ("יואב", "2024-03-01", "המרק היה קר"),
    ]


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["1/2/24", "2/2/24"], ["1/2/24", "2/2/24"]),
        (["5/2/24", "1/3/24"], ["2024-02-05", "2024-03-01"]),
        (["2/5/24", "3/1/24"], ["2024-02-05", "2024-03-01"]),
    ],
)
def test_whatsapp_date_order_is_never_guessed(tmp_path, dates, expected):
    chat = "".join(f"{date}, 09:16 - Ana: {BUS}\n" for date in dates)
    assert write_and_read(tmp_path, "chat.txt", chat).metadata["date"].to_list() == expected


@pytest.mark.parametrize(
    "text",
    [
        "12/03/2024, 09:15 - Went to the shop.\n12/03/2024, 11:00 - Came home.\n",
        "****\nA scene break.\n",
        "2019 *was* a long year\n",
        "The story ends.\nEnd of Document\n",
        f"{BUS}\n" * 20 + "TY  - JOUR\nTI  - A quoted record\nER  - \n",
    ],
)
def test_prose_is_not_read_as_records(tmp_path, text):
    assert get_texts(write_and_read(tmp_path, "a.txt", text)) == [text]


def test_unsplit_records_add_note(tmp_path):
    corpus = lmstudio.read(INPUTS / "whatsapp-chat.txt", documents="lines")
    assert corpus.documents.height == 7
    assert "looks like a WhatsApp chat" in corpus.notes["note"][0]
    corpus = write_and_read(tmp_path, "a.txt", f"1\t{BUS}\n2\t{SOUP}\n")
    assert "looks like a table" in corpus.notes["note"][0]


def test_zipped_slack_export_has_only_written_messages(tmp_path):
    messages = [
        {"user": "U1", "text": "<@U2> *late* at 10:30:45 :tada::skin-tone-2: &lt;3 <https://a.org/x|bus>"},
        {"user": "U2", "text": "<!here> see <#C1|help>", "subtype": "thread_broadcast"},
        {"user": "U2", "text": "<@U2> has joined the channel", "subtype": "channel_join"},
        {"bot_id": "B1", "text": "Build passed"},
        {"user": "U1", "text": ":+1:"},
    ]
    members = {
        "users.json": [{"id": "U1", "name": "ana", "real_name": "Ana"}, {"id": "U2", "name": "ben"}],
        "channels.json": [{"id": "C1", "purpose": {"value": "Talk about anything at all"}}],
        "integration_logs.json": [{"service_type": "An app was added here"}],
        "general/2024-03-01.json": [{"type": "message", "ts": "1709283700.1", **item} for item in messages],
    }
    archive = build_zip({f"export/{name}": json.dumps(value) for name, value in members.items()})
    corpus = write_and_read(tmp_path, "slack.zip", archive)
    assert corpus.metadata.select("sender", "mentions", "text").rows() == [
        ("Ana", "ben", "late at 10:30:45  <3 bus"),
        ("ben", "", "see #help"),
    ]
    assert corpus.skipped.height == 3


def test_telegram_account_export_names_chats(tmp_path):
    message = {"type": "message", "date": "2024-03-02T10:00:00", "from": "Ana"}
    chats = [
        {"name": "Trip", "messages": [message | {"text": [{"type": "bold", "text": "Late"}, " bus \ud83d"]}]},
        {"type": "saved_messages", "messages": [message | {"text": ""}, message | {"text": SOUP}]},
    ]
    archive = build_zip({"result.json": json.dumps({"about": "An export", "chats": {"list": chats}})})
    assert write_and_read(tmp_path, "a.zip", archive).metadata.select("chat", "text").rows() == [
        ("Trip", "Late bus ?"),
        ("saved_messages", SOUP),
    ]


def test_telegram_html_export_gives_rows(tmp_path):
    body = '<div class="body"><div class="pull_right date details" title="02.03.2024 10:00:00 UTC+01:00">'
    page = (
        '<div class="history"><div class="message service"><div class="body details">2 March</div></div>'
        f'<div class="message default clearfix">{body}10:00</div><div class="from_name">\nAna\n</div>'
        '<div class="text">Late<br><strong>bus</strong></div></div></div>'
        f'<div class="message default clearfix joined">{body}10:00</div><div class="text">{SOUP}</div>'
    )
    files = {"messages.html": page, "css/style.css": "body { margin: 0 }", "js/script.js": "var a = 1;"}
    assert lmstudio.read(write_files(tmp_path, files)).metadata.rows() == [
        ("Ana", "2024-03-02 10:00:00", "Late\nbus"),
        ("Ana", "2024-03-02 10:00:00", SOUP),
    ]


def test_iramuteq_themes_become_rows(tmp_path):
    text = f"\n**** *an_2020 *lieu_le_mans\n-*bus\n{BUS}\n-*repas\n{SOUP}\n0002 *an_2021 *pilote\n{BUS}"
    assert write_and_read(tmp_path, "a.txt", text).metadata.select(
        "an", "lieu", "theme", "pilote", "text"
    ).rows() == [
        ("2020", "le_mans", "bus", "", BUS),
        ("2020", "le_mans", "repas", "", SOUP),
        ("2021", "", "", "yes", BUS),
    ]


def build_nexis_files():
    lines = ["Date and Time: 5 May 2021", "Documents (2)", "1. Buses", "Narrowed by:", "News"]
    numbered_text = "Download Request: Selected Items: 1-2\n\n"
    for number, (title, body) in enumerate([("Buses", BUS), ("Soup", SOUP)], 1):
        lines += [title, "The Times", "March 3, 2021 Wednesday", "Edition 1", "Copyright 2021 Example Ltd"]
        lines += ["Length:\xa0120 words", "Byline:\xa0Ann Doe", "Body", body, "Graphic", "A photo"]
        lines += ["Classification", "Language: ENGLISH", "Load-Date: March 4, 2021", "End of Document"]
        numbered_text += (
            f"\n      {number} of 2 DOCUMENTS\n\n\n      The Times\n\n      March 3, 2021 Wednesday\n"
            f"      Edition 1\n\n{title}\n\nBYLINE: Ann\nDoe\n\nLENGTH: 120 words\n\n{body}\n\n"
            "LOAD-DATE: March 4, 2021\n\nLANGUAGE: ENGLISH\n\n      Copyright 2021 Example Ltd\n"
        )
    rtf_text = "\\par ".join(lines).replace("\xa0", "\\~").replace("é", "\\'e9")
    return {
        "a.docx": build_docx("".join(f"<w:p><w:r><w:t>{line}</w:t></w:r></w:p>" for line in lines)),
        "a.rtf": f"{{\\rtf1 {rtf_text}}}",
        "a.pdf": build_pdf([*lines[:19], "Page 1 of 2"], [*lines[19:], "Page 2 of 2"]),
        "uni.txt": "\r\n".join(lines),
        "numbered.TXT": numbered_text,
    }


@pytest.mark.parametrize("name", build_nexis_files())
def test_nexis_formats_read_alike(tmp_path, name):
    corpus = write_and_read(tmp_path, name, build_nexis_files()[name])
    assert corpus.metadata.select("publication", "date", "author", "language", "text").rows() == [
        ("The Times", "March 3, 2021", "Ann Doe", "ENGLISH", text)
        for text in (f"Buses\n\n{BUS}", f"Soup\n\n{SOUP}")
    ]


def test_table_of_another_shape_is_reported(tmp_path):
    files = {
        "monday.csv": f"user,comment\nana,{BUS}\nben,{SOUP}\n",
        "rooms.csv": "room,purpose\n1,Talk about anything here\n",
        "tuesday.csv": f"comment,user\n{SOUP},ana\n",
        "users.csv": "user,full name\n1,Ana Example\n2,Ben Example\n",
    }
    corpus = lmstudio.read(write_files(tmp_path, files))
    assert corpus.documents.height == 4
    assert corpus.skipped["path"].to_list() == ["users.csv"]
    assert corpus.notes.filter(corpus.notes["note"].str.contains("differ"))["path"].to_list() == ["rooms.csv"]
    assert lmstudio.read(tmp_path / "users.csv").documents.height == 2


DAMAGED_FILES = {
    **{f"a.{suffix}": "Not this format." for suffix in ("ris", "nbib", "bib", "parquet", "arrow", "pptx")},
    "cut.parquet": (INPUTS / "train-00000-of-00001.parquet").read_bytes()[:-40],
    "cut.feather": b"ARROW1\0\0\xff\xff\xff\xff",
    "cut.arrows": b"\xff\xff\xff\xff\x10\0\0\0abc",
    "cut.docx": (INPUTS / "nexis-uni-three-articles.docx").read_bytes()[:-40],
    "result.json": (INPUTS / "telegram-result.json").read_bytes()[:-40],
    "slack.json": '[{"type": "message", "ts": "soon", "text": 5}]',
    "chat.txt": "12/03/2024, 09:17 - Ben: <Media omitted>\n",
    "stars.txt": "**** *age_1\n",
    "savedrecs.txt": "PT\tAU\tTI\tAB\n",
}


@pytest.mark.parametrize("name", DAMAGED_FILES)
def test_damaged_export_gets_reason_and_stops_no_other(tmp_path, name):
    corpus = lmstudio.read(write_files(tmp_path, {name: DAMAGED_FILES[name], "good.txt": BUS}))
    assert get_texts(corpus) == [BUS]
    assert corpus.skipped["path"].to_list() == [name]
    with pytest.raises(InputError, match=f"{name}: (the file|line)"):
        lmstudio.read(tmp_path / name)
