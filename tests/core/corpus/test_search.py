import math
import random
from collections import Counter
from pathlib import Path

import pytest
from support.file_builders import write_files

import lmstudio
from lmstudio.api.corpora import collocates
from lmstudio.core.corpus.search import count_matches_by_document, format_query
from lmstudio.core.text.corpus_updates import reread_files

TEXT = "Terror and terrorists. A woman, two women? Why? 2 * 3. "
TEXT += "The tax, taxes, taxi. בפלזמה יש פלזמה. He ran. 今天天气"


@pytest.mark.parametrize(
    ("phrase", "options", "matches"),
    [
        ("TERROR*", {}, "terror,terrorists"),
        ("*ists", {}, "terrorists"),
        ("wom?n", {}, "woman,women"),
        ("why?", {}, "why?"),
        ("terror * terror*", {}, "terror and terrorists"),
        ("tax|taxi", {}, "tax,taxi"),
        (r"\*", {}, "*"),
        ("tax", {"lemmas": "auto"}, "tax,taxes"),
        ("he runs", {"lemmas": "english"}, "he ran"),
        ("הפלזמה", {"lemmas": "auto"}, "בפלזמה,פלזמה"),
        ("*פלזמה", {}, "בפלזמה,פלזמה"),
        ("天*", {}, "天气"),
        ("Terror*", {"tokens": "whitespace"}, "Terror"),
        ("wom*n", {"tokens": "characters"}, "woman,women"),
    ],
)
def test_concordance_matches_wildcards_and_lemmas(phrase, options, matches):
    assert lmstudio.concordance(lmstudio.from_texts(TEXT), phrase, **options)[
        "match"
    ].to_list() == matches.split(",")


def test_concordance_ignores_elided_article():
    path = Path(__file__).parents[2] / "inputs" / "french-elision.txt"
    assert lmstudio.concordance(path, "école")["match"].to_list() == ["l'école", "école", "d'école"]
    assert lmstudio.concordance(path, "l'école").height == 1


def test_format_query_escapes_wildcards():
    corpus = lmstudio.from_texts(["a*b a?b a|b", "", "axb a*b"], tokens="whitespace")
    match_counts = [
        count_matches_by_document(corpus, format_query([word], corpus.options)).tolist()
        for word in ("a*b", "a?b", "a|b")
    ]
    assert match_counts == [[1, 0, 1], [1, 0, 0], [1, 0, 0]]


def test_concordance_sorts_by_nearest_word_first():
    corpus = lmstudio.from_texts(["a c x b b", "b a x c", "x b a", "a a x"])
    orders = [
        lmstudio.concordance(corpus, "x", sort=side)["document"].to_list() for side in ("left", "right")
    ]
    assert orders == [list("3421"), list("4312")]


def test_collocates_match_brute_force():
    rng = random.Random(0)
    lines = [rng.choices("abcdx", k=rng.randint(1, 12)) for _ in range(80)]
    totals = Counter(word for line in lines for word in line)
    expected_counts = Counter(
        word
        for line in lines
        for i, word in enumerate(line)
        if word != "x" and "x" in line[max(i - 2, 0) : i + 3]
    )
    table = collocates(lmstudio.from_texts(map(" ".join, lines)), "x", window=2)
    assert dict(table["word", "count"].rows()) == expected_counts
    for word, log_dice in table["word", "log_dice"].rows():
        assert log_dice == pytest.approx(
            14 + math.log2(2 * expected_counts[word] / (totals["x"] + totals[word]))
        )
    assert table["log_dice"].is_sorted(descending=True)


def test_combine_inherits_reading_options(tmp_path):
    table = "liked,disliked\nthe seats were clean,it was late. it was {}.\n"
    write_files(tmp_path, {"a.csv": table.format("cold"), "b.csv": table.format("hot"), "c.txt": "one more"})
    corpus = lmstudio.read(tmp_path / "a.csv", text_column="disliked", passage_words=3)
    assert lmstudio.combine(corpus, tmp_path / "b.csv").documents["text"][2:].to_list() == [
        "it was late.",
        "it was hot.",
    ]
    combined = lmstudio.combine(str(tmp_path / "c.txt"), tmp_path / "a.csv", text_column="liked")
    assert combined.documents["text"].to_list() == ["one more", "the seats were clean"]


def test_reread_files_keeps_passages_and_joined_metadata(tmp_path):
    write_files(
        tmp_path,
        {"in/a.txt": "One two. Three four.", "in/b.txt": "Five", "m.csv": "file,party\na,red\nb,blue\n"},
    )
    corpus = lmstudio.read(tmp_path / "in", passage_words=2, metadata=str(tmp_path / "m.csv"))
    reread_corpus = reread_files(corpus, ["a.txt"], encoding="latin-1")
    assert reread_corpus.documents["id"].to_list() == ["a.txt#1", "a.txt#2", "b.txt"]
    assert reread_corpus.metadata["party"].to_list() == ["red", "red", "blue"]
