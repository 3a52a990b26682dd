import gzip
import os
import subprocess
import sys
from compression import zstd

import pytest
from support.file_builders import build_pdf, build_zip, format_sentences, write_and_read, write_files

import lmstudio
from lmstudio.api.corpora import combine
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import Cancelled, InputError, LimitError, OptionError
from lmstudio.core.runtime import memory
from lmstudio.core.serialization import container
from lmstudio.core.text import limits
from lmstudio.core.text.corpus_updates import reread_files
from lmstudio.core.text.file_types import detect_file_type
from lmstudio.core.text.pipeline import read_corpus
from lmstudio.core.tokenization.options import TokenOptions

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
ARPA = "Made by hand\n\n\\data\\\nngram 1=1\n\n\\1-grams:\n-1\ta\n\n\\end\\\n"
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def get_skip_reasons(corpus):
    return dict(corpus.skipped.rows())


def test_read_skips_system_files(tmp_path):
    system_files = {".DS_Store": "x", "__MACOSX/._a.txt": "x", "~$a.docx": "x", ".git/HEAD": "x"}
    files = {"a.txt": "one", "b.txt": "two", **system_files}
    for corpus in (
        lmstudio.read(write_files(tmp_path / "a", files)),
        write_and_read(tmp_path, "a.zip", build_zip(files)),
    ):
        assert corpus.documents["id"].to_list() == ["a.txt", "b.txt"]
        assert len(get_skip_reasons(corpus)) == 4


def test_empty_file_keeps_document_alignment(tmp_path):
    corpus = lmstudio.read(
        write_files(tmp_path, {"a.txt": "one", "b.txt": "", "c.txt": "three", "d.txt": "\ufeff \n"})
    )
    assert corpus.documents.select("id", "text").rows() == [("a.txt", "one"), ("c.txt", "three")]
    assert get_skip_reasons(corpus) == {"b.txt": "the file is empty", "d.txt": "the file is empty"}


def test_read_skips_invalid_files_with_reason(tmp_path):
    invalid_files = {
        "fake.docx": ("plain text", "not a valid DOCX"),
        "fake.pdf": ("plain text", "not a valid PDF"),
        "fake.xlsx": (build_zip({"a": "b"}), "damaged"),
        "fake.zip": ("plain text", "damaged"),
        "scan.pdf": (build_pdf([]), "OCR"),
        "locked.pdf": (build_pdf(["secret"], encrypted=True), "password"),
        "bad.txt.zst": (zstd.compress(b"some words" * 99)[:4] + b"\xff" * 20, "damaged"),
        "cut.txt.gz": (gzip.compress(b"some words" * 99)[:-9], "damaged"),
        "program": (bytes(range(256)) * 9, "not text"),
        "model.txt": (ARPA, "language model"),
        "header.csv": ("id,text\n", "empty"),
    }
    corpus = lmstudio.read(
        write_files(
            tmp_path, {"good.txt": "fine", **{name: invalid_files[name][0] for name in invalid_files}}
        )
    )
    assert corpus.documents["id"].to_list() == ["good.txt"]
    for name, (_, cause) in invalid_files.items():
        assert cause in get_skip_reasons(corpus)[name]


@requires_posix
def test_read_skips_broken_links_and_pipes(tmp_path):
    write_files(tmp_path, {"sub/a.txt": "one"})
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "self").symlink_to("self")
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    corpus = lmstudio.read(tmp_path)
    assert corpus.documents["id"].to_list() == ["sub/a.txt"]
    assert get_skip_reasons(corpus).keys() == {"dangling", "self", "sub/up", "pipe"}


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "gone.txt", r"gone\.txt: cannot read: no such file"),
        ({}, ".", "the directory is empty"),
        ({"a.txt": ""}, "a.txt", r"a\.txt: the file is empty"),
        ({"a.txt": "\u200b"}, "a.txt", r"a\.txt: the input is empty"),
        ({"a.tar.gz": gzip.compress(b"a.txt" + bytes(507))}, "a.tar.gz", "archive.*Extract it"),
        ({"a.png": PNG, "b.png": PNG}, ".", r"a\.png and 1 more: the file is not text.*csv.*docx.*pdf"),
        ({"a.lm": ARPA}, "a.lm", r"a\.lm: the file is a language model"),
    ],
)
def test_read_rejects_input_without_text(tmp_path, files, path, message):
    with pytest.raises(InputError, match=message):
        lmstudio.read(write_files(tmp_path, files) / path)


def test_read_reports_permission_error(tmp_path, monkeypatch):
    def raise_permission_error(_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("lmstudio.core.text.discovery.InputFile.open", raise_permission_error)
    with pytest.raises(InputError, match=r"a\.txt: cannot read: permission denied"):
        write_and_read(tmp_path, "a.txt", "words")


def test_read_rejects_invalid_options(tmp_path):
    with pytest.raises(OptionError, match="no option colour"):
        lmstudio.read(tmp_path, colour="red")
    for encoding in ("klingon", "base64"):
        with pytest.raises(OptionError, match="unknown encoding"):
            lmstudio.read(tmp_path, encoding=encoding)


def test_subdirectories_become_labels(tmp_path):
    files = {"news/sport/2020/a.txt": "a", "news/tech/b.txt": "b", "news/c.txt": "c"}
    write_files(tmp_path, files)
    for corpus in (lmstudio.read(tmp_path / "news"), write_and_read(tmp_path, "news.zip", build_zip(files))):
        assert corpus.documents["label"].to_list() == [None, "sport", "tech"]
    write_files(tmp_path, {"x/a.txt": "a", "y/a.txt": "b"})
    multi_path_corpus = lmstudio.read([tmp_path / "y", tmp_path / "x", tmp_path / "x"])
    assert multi_path_corpus.documents.select("id", "label").rows() == [
        ("y/a.txt", "y"),
        ("x/a.txt", "x"),
        ("x/a.txt (2)", "x"),
    ]


def test_read_preserves_order_and_metadata(tmp_path):
    corpus = lmstudio.read(
        write_files(tmp_path, {"a.txt": "one", "b.csv": "n,text\n7,two\n8,three", "c.txt": "four"})
    )
    assert corpus.documents["id"].to_list() == ["a.txt", "b.csv:1", "b.csv:2", "c.txt"]
    assert corpus.metadata["n"].to_list() == ["", "7", "8", ""]


def test_read_splits_lines_and_paragraphs(tmp_path):
    text = "One.\r\nTwo.\r\n \r\n\r\nThree.\r\n"
    lines = write_and_read(tmp_path, "a.txt", text, documents="lines").documents
    assert lines.select("id", "text").rows() == [
        ("a.txt:1", "One."),
        ("a.txt:2", "Two."),
        ("a.txt:3", "Three."),
    ]
    paragraphs = write_and_read(tmp_path, "a.txt", text, documents="paragraphs").documents
    assert paragraphs["text"].to_list() == ["One.\nTwo.", "Three."]


def test_passages_preserve_sentences():
    original = lmstudio.from_texts(
        ["\n\n".join(lmstudio.sample().documents["text"][:40]), "Short."], ["long", "short"]
    )
    passages = read_corpus(original, passage_words=100)
    assert format_sentences(passages.sentences) == format_sentences(original.sentences)
    assert passages.documents["label"].to_list()[-2:] == ["long", "short"]
    assert passages.documents["text"][:-1].str.count_matches(r"\S+").is_between(60, 160).all()


def test_corpus_is_independent_of_source_files(tmp_path):
    corpus = write_and_read(tmp_path, "a.csv", "id,text\n007,It rains.\n")
    (tmp_path / "a.csv").unlink()
    with (tmp_path / "saved").open("wb") as file:
        container.write_container(file, "lmproject", corpus)
    loaded = container.load_container(tmp_path / "saved", "lmproject", Corpus)
    assert detect_file_type(tmp_path / "saved") == "project"
    assert loaded.input_files == (tmp_path / "a.csv",)
    assert loaded.retokenize(TokenOptions()) is read_corpus(loaded) is loaded
    assert format_sentences(read_corpus(loaded, tokens="whitespace").sentences) == ["It rains."]


@requires_posix
def test_read_handles_hebrew_paths_in_c_locale(tmp_path):
    write_files(tmp_path, {"תיקייה שלי/ספורט/א ב.txt": "שלום עולם"})
    script = (
        "import lmstudio, pathlib; from lmstudio.core.serialization import container\n"
        "corpus, saved = lmstudio.read(next(pathlib.Path().iterdir())), pathlib.Path('saved')\n"
        "with saved.open('wb') as file: container.write_container(file, 'lmproject', corpus)\n"
        "corpus = container.load_container(saved, 'lmproject', type(corpus))\n"
        "print(ascii((corpus.name, corpus.documents['id'][0], corpus.input_files[0].exists())))"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.stdout.strip() == ascii(("תיקייה שלי", "ספורט/א ב.txt", True)), process.stderr


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", ARPA, "model"),
        ("a", gzip.compress(ARPA.encode()), "model"),
        ("a.lm", ARPA.replace("\n", "\r\n").encode("utf-16"), "model"),
        ("a.lmtopics", "damaged", "topics"),
        ("a.txt", "The \\data\\ section comes first.", "corpus"),
        ("a.zip", build_zip({"manifest.json": "{}"}), "corpus"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_detect_file_type(tmp_path, name, content, kind):
    assert detect_file_type(write_files(tmp_path, {name: content}) / name) == kind


def test_read_skips_decompression_bombs_and_deep_nesting(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSION_ALLOWANCE_BYTES", 1_000_000)
    padding, nested = b"a " * 1_000_000, build_zip({"a.txt": "deep"})
    for _ in range(limits.MAX_ARCHIVE_DEPTH):
        nested = build_zip({"inner.zip": nested})
    bombs = {
        "a.gz": gzip.compress(padding),
        "a.zip": build_zip({"a.txt": padding}),
        "a.docx": build_zip({"a": padding}),
    }
    corpus = lmstudio.read(
        write_files(tmp_path, {"good.txt": "fine", "deep.zip": nested, "deep.html": "<div>" * 9999, **bombs})
    )
    assert all("more than 200 times its size" in get_skip_reasons(corpus)[name] for name in bombs)
    assert "nested more than 5,000 deep" in get_skip_reasons(corpus)["deep.html"]
    assert "nested more than 3 deep" in get_skip_reasons(corpus)["deep.zip/inner.zip/inner.zip/inner.zip"]


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_FILE_BYTES", "one file"), ("MAX_TOTAL_BYTES", "one corpus")],
)
def test_read_enforces_size_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(LimitError, match=message):
        write_and_read(tmp_path, "a.txt", "a b c d e f")


def test_read_rejects_text_exceeding_memory(tmp_path, monkeypatch):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(50_000_000)
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 100_000_000)
    with pytest.raises(LimitError, match="MB of text would fit"):
        lmstudio.read(tmp_path)


def test_read_is_cancellable_at_every_stage(tmp_path):
    write_files(tmp_path, {"a.html": "<p>One. Two.", "b.pdf": build_pdf(["three"]), "c.csv": "text\nfour"})
    fractions = []
    lmstudio.read(tmp_path, progress=lambda _, fraction=None, partial=None: fractions.append(fraction))
    assert fractions == sorted(fractions)
    for stop in range(len(fractions)):
        remaining_calls = iter(range(stop))

        def progress(*_, remaining_calls=remaining_calls):
            if next(remaining_calls, None) is None:
                raise Cancelled

        with pytest.raises(Cancelled):
            lmstudio.read(tmp_path, progress=progress)


def test_combine_appends_new_documents(tmp_path):
    write_files(tmp_path, {"x/a.txt": "one", "y/a.txt": "two", "y/b.csv": "n,text\n7,three"})
    first = lmstudio.read(tmp_path / "x")
    combined = combine(first, tmp_path / "y")
    assert combined.documents.select("id", "text").rows() == [
        ("a.txt", "one"),
        ("y/a.txt", "two"),
        ("y/b.csv:1", "three"),
    ]
    assert combined.metadata["n"].to_list() == ["", "", "7"]
    combined.validate()
    assert combined.find_shared_documents(first).tolist() == [True, False, False]
    with pytest.raises(InputError, match="already"):
        combine(combined, tmp_path / "y")


def test_reread_files_preserves_order(tmp_path):
    table = "liked,disliked\nthe seats were clean,it was very late\na kind driver,far too cold inside\n"
    corpus = write_and_read(
        tmp_path, "all.zip", build_zip({"a.txt": "да".encode("koi8-r"), "b.csv": table, "c.txt": "end"})
    )
    corpus = reread_files(reread_files(corpus, ["a.txt"], encoding="koi8-r"), ["b.csv"], text_column="liked")
    assert corpus.documents["text"].to_list() == ["да", "the seats were clean", "a kind driver", "end"]
    assert corpus.skipped.is_empty()
    corpus.validate()
    with pytest.raises(InputError, match=r"a\.txt: the file is not utf-8: 2 of"):
        reread_files(corpus, ["a.txt"], encoding="utf-8")


def test_sample_has_provenance_and_labels():
    assert "model-written" in lmstudio.sample("hebrew").name
    assert lmstudio.sample().documents["label"].n_unique() == 5


@pytest.mark.parametrize(
    ("name", "path", "options", "documents", "labels"),
    [
        ("bbc", "", {}, 2225, 5),
        ("20news", "", {}, 18_846, 20),
        ("mishnah", "", {}, 525, 6),
        ("course", "develop.txt", {}, 2124, None),
        ("tables", "news-titles.jsonl", {"label_column": "cluster"}, 11_109, 152),
        ("tables", "search-snippets.tsv", {}, 12_340, 8),
        ("tables", "medical-abstracts.csv", {}, 2888, 5),
    ],
)
def test_read_loads_all_public_corpus_documents(data, name, path, options, documents, labels):
    corpus = lmstudio.read(data(name) / path, **options)
    assert corpus.documents.height == documents
    assert labels in (None, corpus.documents["label"].n_unique())


def test_token_counts_match_published_values(data):
    assert (
        len(lmstudio.read(data("course") / "develop.txt", tokens="whitespace").sentences.tokens)
        == 2 * 207_574
    )
    test = lmstudio.read(data("ptb") / "ptb.test.txt", tokens="whitespace").sentences
    assert len(test.tokens) + test.sentence_count == 82_430
    assert lmstudio.read(data("ptb") / "ptb.test.txt").sentences.sentence_count == test.sentence_count
