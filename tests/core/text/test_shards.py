import gzip
import io
import json
import os
import random
import subprocess
import sys
import textwrap

import polars as pl
import pytest
from support.file_builders import format_sentences, write_files

import lmstudio
from lmstudio.core.errors import InputError, LmstudioError
from lmstudio.core.ngram.memory_budget import MemoryBudget
from lmstudio.core.text import discovery
from lmstudio.core.text.loading import read_lines
from lmstudio.core.text.pipeline import read_shards


def generate_sentences(sentence_count, seed=0):
    rng, words = (
        random.Random(seed),
        ["the", "café", "rain", "Mr.", "fell", "on", "שלום", "3.", "a", "road,"],
    )
    return [
        " ".join(["We", *rng.choices(words, k=rng.randint(3, 25)), "now" + rng.choice(".?!")])
        for _ in range(sentence_count)
    ]


def collect_documents(shards):
    """Return each document's id, text and sentences, merging documents that span several `shards`."""
    documents = []
    for shard in shards:
        sentences, starts = format_sentences(shard.corpus.sentences), shard.corpus.sentences.document_starts
        shard.corpus.validate()
        for row, (name, text) in enumerate(shard.corpus.documents["id", "text"].rows()):
            if row or not shard.is_continuation:
                documents.append([name, "", []])
            documents[-1][1] += text
            documents[-1][2] += sentences[starts[row] : starts[row + 1]]
    return documents


def assert_shards_match_unsharded(path, size, min_shard_count, **options):
    shards = list(read_shards(path, size, **options))
    (unsharded,) = read_shards(path, None, **options)
    assert len(shards) >= min_shard_count
    assert [shard.is_last for shard in shards] == [False] * (len(shards) - 1) + [True]
    assert collect_documents(shards) == collect_documents([unsharded])
    assert pl.concat(shard.corpus.files for shard in shards).equals(unsharded.corpus.files)


SENTENCES = generate_sentences(9000)
LAYOUTS = {
    "wrapped": "\n".join(
        line
        for index in range(0, 9000, 50)
        for line in textwrap.wrap(" ".join(SENTENCES[index : index + 50]))
    ),
    "lines, then prose": "\n".join(
        SENTENCES[:5000] + [" ".join(SENTENCES[index : index + 5]) for index in range(5000, 9000, 5)]
    ),
    "paragraphs": "\n\n".join(" ".join(SENTENCES[index : index + 5]) for index in range(0, 9000, 5)),
}


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        *((layout, {}) for layout in LAYOUTS),
        ("wrapped", {"split": "prose"}),
        ("wrapped", {"tokens": "characters"}),
        ("wrapped", {"tokens": "whitespace"}),
        ("lines, then prose", {"documents": "lines"}),
        ("paragraphs", {"documents": "paragraphs", "passage_words": 30}),
    ],
)
def test_long_file_is_independent_of_sharding(tmp_path, monkeypatch, layout, options):
    monkeypatch.setattr(discovery, "BLOCK_BYTES", 30_001)
    text = LAYOUTS[layout].replace("\n", "\r\n").encode()
    write_files(
        tmp_path, {"a.txt": "First.", "b.txt.gz": gzip.compress(text, 1), "c.txt": "Last.", "d.txt": ""}
    )
    assert_shards_match_unsharded(tmp_path, 60_000, 3, **options)


def test_tables_and_small_files_are_independent_of_sharding(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "BLOCK_BYTES", 5003)
    rows = generate_sentences(500)
    files = {
        "a.csv": "n,text\n" + "".join(f'{index},"{row}\n{row}"\n' for index, row in enumerate(rows)),
        "b.jsonl": "\n".join(json.dumps({"text": row}) for row in rows).encode("utf-16"),
        **{f"c/{index}.txt": row for index, row in enumerate(rows[:200])},
        "d.csv": "liked,disliked\nthe seats were clean,it was very late\n",
    }
    assert_shards_match_unsharded(write_files(tmp_path, files), 8000, 8)


def test_failure_after_first_shard_raises(tmp_path):
    write_files(tmp_path, {"a.gz": gzip.compress("\n".join(SENTENCES * 8).encode(), 1)[:-9]})
    with pytest.raises(InputError, match=r"a\.gz: the file is damaged"):
        list(read_shards(tmp_path, 1_000_000, split="lines"))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_read_accepts_standard_input(monkeypatch, compress):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(compress("It rains.\r\nשלום עולם".encode())))
    )
    corpus = lmstudio.read("-")
    assert (corpus.name, format_sentences(corpus.sentences)) == (
        "standard input",
        ["it rains .", "שלום עולם"],
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1255"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_read_lines_returns_lines_verbatim(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(discovery, "BLOCK_BYTES", 101)
    lines = ["", *["plain words"] * 30, "", " ", *["הרופאה בדקה את החולה בבוקר"] * 30, "", "end"]
    write_files(tmp_path, {"a.csv": end.join(lines).encode(encoding)})
    explicit_encoding = encoding if encoding == "cp1255" else None
    assert pl.concat(read_lines(tmp_path / "a.csv", encoding=explicit_encoding)).to_list() == lines


def test_read_lines_ignores_lone_carriage_return(tmp_path):
    write_files(tmp_path, {"a": "the boy\rate\r\nat\rlast"})
    assert pl.concat(read_lines(tmp_path / "a")).to_list() == ["the boy\rate", "at\rlast"]


def test_read_lines_does_not_buffer_pipe():
    script = (
        "from lmstudio.core.text.loading import read_lines\n"
        "for lines in read_lines('-'): print(ascii(lines.to_list()), flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for line in ("a", "", "שלום עולם"):
            os.write(process.stdin.fileno(), f"{line}\n".encode())
            assert process.stdout.readline().decode().strip() == ascii([line])
        process.stdin.close()
        assert process.wait() == 0


@pytest.fixture(scope="module")
def survey_directory(tmp_path_factory):
    """Return a directory of inputs whose columns change in type, fill or uniqueness after the first shard."""
    texts = generate_sentences(600)
    rows = [
        f'r{index},"{text}",{index if index < 200 else ""},'
        f"{'13/01/2021' if index == 599 else f'0{index % 9 + 1}/02/2021'}"
        for index, text in enumerate(texts)
    ]
    records = [{"text": text} | ({"label": "a"} if index < 50 else {}) for index, text in enumerate(texts)]
    files = {
        "survey.csv": "\n".join(["id,text,age,date", *rows]),
        "repeated_ids.csv": "\n".join(
            ["id,text", *(f'r{index % 500},"{text}"' for index, text in enumerate(texts))]
        ),
        "late_text.csv": "\n".join(
            [
                "id,text",
                *(f"r{index}," for index in range(3000)),
                *(f's{index},"{text}"' for index, text in enumerate(texts)),
            ]
        ),
        "sparse.jsonl": "\n".join(map(json.dumps, records)),
        "texts/long.txt": "\n".join(texts),
        **{f"texts/{index}.txt": " ".join(texts[index::20]) for index in range(1, 21)},
        "texts/scan.png": "image",
        "consent.csv": "id,consent\nr3,no\nr4,yes\nr590,yes\n",
        "file_consent.csv": "No,file,consent\n1,long.txt,yes\n2,9.txt,yes\n3,1.txt,no\n",
        "unrelated.csv": "id,consent\nx1,no\n",
    }
    return write_files(tmp_path_factory.mktemp("survey"), files)


def read_outcome(path, shard_bytes, options):
    """Return what a caller observes: the documents and the files, or the error."""
    try:
        shards = list(read_shards(path, shard_bytes, split="lines", **options))
    except LmstudioError as error:
        return f"{type(error).__name__}: {error}"
    assert [shard.is_last for shard in shards] == [False] * (len(shards) - 1) + [True]
    files = pl.concat(shard.corpus.files for shard in shards)
    return collect_documents(shards), files.rows(), shards[0].corpus.excluded_document_count


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("survey.csv", {"leave_out": "r590"}, 599),
        ("survey.csv", {"leave_out": "r5900"}, "no document or file is named"),
        ("survey.csv", {"where": "id=zz"}, "no document remains"),
        ("survey.csv", {"where": "id=r590"}, 1),
        ("survey.csv", {"where": "age>=100"}, 100),
        ("survey.csv", {"where": "agee>=100"}, "there is no column"),
        ("survey.csv", {"where": "date<2021-02-02"}, 68),
        ("survey.csv", {"metadata": "unrelated.csv"}, "no column holds"),
        ("survey.csv", {"metadata": "consent.csv", "where": "consent!=no"}, 2),
        ("repeated_ids.csv", {"leave_out": "repeated_ids.csv:7"}, 599),
        ("repeated_ids.csv", {"leave_out": "r7"}, "no document or file is named"),
        (
            "repeated_ids.csv",
            {"where": "source=repeated_ids.csv:?", "passage_words": 5},
            "no document remains",
        ),
        ("sparse.jsonl", {"where": "label!=a"}, 550),
        ("late_text.csv", {"where": "id=s*"}, 600),
        ("repeated_ids.csv", {"where": "id=repeated_ids.csv:7#2", "passage_words": 2}, 1),
        ("texts", {"leave_out": ("long", "scan")}, 20),
        ("texts", {"metadata": "file_consent.csv", "where": "consent=yes"}, 2),
        ("texts", {"where": "file=long.txt", "documents": "lines"}, 600),
    ],
)
def test_filters_are_independent_of_shard_size(survey_directory, monkeypatch, name, options, expected):
    monkeypatch.setattr(discovery, "BLOCK_BYTES", 5003)
    monkeypatch.chdir(survey_directory)
    assert len(list(read_shards(name, 8000, split="lines"))) > 3
    actual = read_outcome(name, 8000, options)
    assert actual == read_outcome(name, None, options)
    assert expected in actual if isinstance(expected, str) else len(actual[0]) == expected


def test_training_with_filters_is_independent_of_memory(survey_directory, monkeypatch):
    options = {"where": "age!=150", "leave_out": "r590", "method": "kneser-ney"}
    expected = lmstudio.counts_table(lmstudio.train(survey_directory / "survey.csv", **options))
    monkeypatch.setattr(MemoryBudget, "shard_bytes", 8000)
    assert lmstudio.counts_table(lmstudio.train(survey_directory / "survey.csv", **options)).equals(expected)
    with pytest.raises(LmstudioError, match="no document or file is named"):
        lmstudio.train(survey_directory / "survey.csv", leave_out="r5900")


def test_leave_out_marks_skipped_file(survey_directory):
    assert lmstudio.read(survey_directory / "texts").skipped["path"].to_list() == ["scan.png"]
    assert lmstudio.read(survey_directory / "texts", leave_out="scan").skipped.is_empty()
