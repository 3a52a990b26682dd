"""Training plans: counted documents, held-out splits and comparable evaluations."""

import gzip
import random
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.small_models import create_corpus, generate_lines

import lmstudio
from lmstudio.core.errors import InputError

INPUTS = Path(__file__).parents[1] / "inputs"


def generate_articles(seed, count):
    return [
        "\n".join(generate_lines(1000 * seed + n, line_count=12, vocabulary_size=80, max_length=16))
        for n in range(count)
    ]


def get_words(model):
    return model.vocabulary.words[3:].to_list()


def test_train_excludes_evaluation_files_in_directory(tmp_path):
    for name, text in {"a.txt": "one two", "b.txt": "three four", "c.txt": "five one"}.items():
        (tmp_path / name).write_text(text)
    model = lmstudio.train(tmp_path, held_out=tmp_path / "b.txt", test=tmp_path / "c.txt", tune=True)
    assert get_words(model) == ["one", "two"]
    with pytest.raises(InputError, match="never counted"):
        lmstudio.train(tmp_path / "a.txt", held_out=tmp_path / "a.txt")


@pytest.mark.parametrize("role", ["held_out", "test"])
@pytest.mark.parametrize("added", ["", "\nA line more."])
def test_train_excludes_duplicates_of_evaluation_files(tmp_path, role, added):
    (tmp_path / "texts").mkdir()
    texts = [f"{text} only{n}" for n, text in enumerate(generate_articles(0, 4))]
    for n, text in enumerate(texts):
        (tmp_path / "texts" / f"{n}.txt").write_text(text)
    (tmp_path / "copy.txt").write_text(texts[2] + added)
    model = lmstudio.train(tmp_path / "texts", **{role: tmp_path / "copy.txt"})
    assert [word for word in get_words(model) if "only" in word] == ["only0", "only1", "only3"]
    assert "1 document." in model.notes[1]


def test_table_options_do_not_apply_to_test_text(tmp_path):
    (tmp_path / "a.csv").write_text("kind,said,other\nx,one two,no\ny,three four,no\n")
    plan = lmstudio.plan(
        tmp_path / "a.csv", text_column="said", where=["kind=x"], test=INPUTS / "six-lines.txt"
    )
    assert (get_words(plan.train()), plan.test.sentences.sentence_count) == (["one", "two"], 6)


def test_plan_trains_on_all_text_and_evaluates_on_split():
    lines = [f"{line} only{number}" for number, line in enumerate(generate_lines(5, line_count=200))]
    plan = lmstudio.plan(create_corpus(lines), 3, "jelinek-mercer")
    model = plan.train()
    assert np.sum(model.count_tables[0].raw) == sum(len(line.split()) + 1 for line in lines)
    result = plan.evaluate(model)
    assert "held back" in result.text_name
    assert 10 < result.unknown < 30
    assert (result.overlap_warning, lmstudio.evaluate(model, create_corpus(lines)).trained_on) == ("", 1)


@pytest.mark.parametrize("options", [{"method": "jelinek-mercer"}, {"tune": True}])
@pytest.mark.parametrize("as_one_file", [False, True])
def test_tuning_is_robust_to_duplicated_text(options, as_one_file):
    def compute_perplexity(texts):
        corpus = lmstudio.from_texts(["\n".join(texts)] if as_one_file else texts, tokens="whitespace")
        return lmstudio.evaluate(lmstudio.train(corpus, 4, **options), test).perplexity_known

    texts, test = (
        generate_articles(1, 100),
        lmstudio.from_texts(generate_articles(2, 30), tokens="whitespace"),
    )
    assert compute_perplexity(random.Random(0).sample(2 * texts, 200)) < 1.05 * compute_perplexity(texts)


def test_split_groups_passages_by_file(tmp_path):
    for n, text in enumerate(generate_articles(3, 30)):
        (tmp_path / f"{n}.txt").write_text(text.replace("w", f"f{n}w"))
    plan = lmstudio.plan(tmp_path, tokens="whitespace", passage_words=20)
    training, held_out, _ = plan.split_test_text()
    assert plan.corpus.documents.height > 90
    assert not set(training.tokens) & set(held_out.tokens)


@pytest.mark.parametrize("limit", [{"max_words": 10}, {"min_count": 60}])
@pytest.mark.parametrize("test", [None, create_corpus(generate_lines(7, 100, 80))])
def test_plan_evaluations_agree_with_limited_vocabulary(limit, test):
    corpus = create_corpus(generate_lines(6, 1000, 80))
    full, plan = lmstudio.plan(corpus, 2, test=test), lmstudio.plan(corpus, 2, test=test, **limit)
    result = plan.evaluate(plan.train())
    row = next(row for row in plan.compare_methods() if row.method == "kneser-ney")
    assert row.evaluation == result
    assert plan.by_order(2).perplexities[-1] == result.perplexity_known
    assert result.unknown_rate > 0.1
    assert result.perplexity_union > full.evaluate(full.train()).perplexity_known


@pytest.mark.parametrize("tokens", ["words", "whitespace", "characters"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json"])
def test_exported_vocabulary_loads_as_word_list(tmp_path, suffix, tokens):
    corpus = lmstudio.from_texts(['Mr. Li paid -3.50 in the U.S. today, "=a" it\'s 007.'], tokens=tokens)
    model = lmstudio.train(corpus)
    lmstudio.export(lmstudio.vocabulary_table(model), tmp_path / f"words.{suffix}")
    assert get_words(lmstudio.train(corpus, vocabulary=tmp_path / f"words.{suffix}")) == get_words(model)


def test_train_reads_kaldi_word_list():
    assert get_words(lmstudio.train(create_corpus(["a b d"]), vocabulary=INPUTS / "kaldi-words.txt")) == [
        *"abc"
    ]


@pytest.mark.parametrize("limit", [{"min_count": 2}, {"max_words": 5}, {"vocabulary": ["the", "patient"]}])
def test_excluded_word_is_absent_from_exports(tmp_path, limit):
    model = lmstudio.train(INPUTS / "one-rare-word.txt", **limit)
    for name in ("m.lmmodel", "m.arpa.gz"):
        lmstudio.export(model, tmp_path / name)
    lmstudio.export(lmstudio.counts_table(model), tmp_path / "m.csv")
    unpacked = [gzip.decompress((tmp_path / "m.arpa.gz").read_bytes()), (tmp_path / "m.csv").read_bytes()]
    with zipfile.ZipFile(tmp_path / "m.lmmodel") as archive:
        for name in archive.namelist():
            data = archive.read(name)
            unpacked += [data, *([pl.read_ipc(data).write_ipc(None).getvalue()] if "arrow" in name else [])]
    contents = b"".join(unpacked)
    assert b"patient" in contents
    assert b"hypoparath" not in contents
    assert INPUTS.parent.name.encode() not in contents
