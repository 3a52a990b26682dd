"""One unknown word gets a share of p(<unk>), wherever a word or a line is scored or explained."""

import math
from functools import cache

import numpy as np
import polars as pl
import pytest
from support.small_models import FOUR_LINES, create_corpus, train_model

import lmstudio
from lmstudio.core.errors import OptionError
from lmstudio.core.explanation.ladder import Ladder

ENGLISH, GIBBERISH = "the patient had a fever", "zorblax quux frobnitz blarg wibble"
# Model-written.
CHINESE = ["病人今天发烧了", "医生给病人开了药", "我们今天去公园散步", "他每天早上喝一杯茶", "这本书很有意思"]
HEBREW = ["החולה סבל מחום גבוה", "הרופא נתן לו תרופה", "הלכנו היום לגן"]

MODEL_BUILDERS = {
    "katz": lambda: lmstudio.train(lmstudio.sample(), method="katz"),
    "witten-bell": lambda: lmstudio.train(lmstudio.sample(), method="witten-bell", form="backoff"),
    "min-count": lambda: lmstudio.train(lmstudio.sample(), min_count=2),
    "mixture": lambda: lmstudio.mix([get_model("katz"), get_model("min-count")], weights=[0.5, 0.5]).model,
    "flattened": lambda: get_model("mixture").flattened(),
    "adaptive": lambda: lmstudio.adapt(lmstudio.sample(), order=3),
    "adaptive min-count": lambda: lmstudio.adapt(lmstudio.sample(), order=3, min_count=2),
    "adaptive mixture": lambda: (
        lmstudio.mix([get_model("adaptive"), get_model("katz")], weights=[0.8, 0.2]).model
    ),
}


@cache
def get_model(kind):
    return MODEL_BUILDERS[kind]()


def score_stepwise(model, text):
    state, scores = model.start(), []
    for word in (*text.split(), "</s>"):
        log10, state = model.step(state, word)
        scores.append(log10)
    return scores


@pytest.fixture
def reference_model():
    """The unigram has p(<unk>) = 3/15 and a minimum of 0.5/15, so N = 6; p(<unk> | a b) = 3/38."""
    return train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")


@pytest.mark.parametrize("suffix", ["lmmodel", "arpa"])
@pytest.mark.parametrize(
    ("word", "options", "expected"),
    [
        ("zzz", {}, 1 / 76),
        ("zzz", {"unknown": "class"}, 3 / 38),
        ("<unk>", {}, 3 / 38),
        ("<UNK>", {}, 3 / 38),
    ],
)
def test_library_matches_reference_value(reference_model, tmp_path, suffix, word, options, expected):
    path, text = tmp_path / f"model.{suffix}", f"a b {word}"
    lmstudio.export(reference_model, path)
    model = lmstudio.load_model(path)
    stimuli = pl.DataFrame({"item": [1, 1, 1], "word": text.split()})
    actual = [
        lmstudio.score_text(model, text, match=False, **options).table()["probability"][2],
        lmstudio.score(model, create_corpus([text]), **options).table()["probability"][2],
        lmstudio.score(model, stimuli, **options).table()["probability"][2],
        lmstudio.explain(model, text, match=False, **options)[2].probability,
    ]
    assert actual == pytest.approx([expected] * 4, rel=1e-5)
    class_total = lmstudio.evaluate(model, create_corpus([text])).log10
    assert lmstudio.score_lines(model, [text], **options)[0] == pytest.approx(
        class_total + math.log10(expected / (3 / 38)), abs=1e-5
    )
    if not options:
        assert 10 ** score_stepwise(model, text)[2] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("flags", "divisor"), [((), 6), (("--unknown", "class"), 1)])
def test_commands_match_reference_value(reference_model, command, tmp_path, flags, divisor):
    model, text, table = tmp_path / "model.lmmodel", tmp_path / "text.txt", tmp_path / "scores.csv"
    lmstudio.export(reference_model, model)
    text.write_text("a b zzz\n", "utf-8")
    class_total = command("eval", model, text, "--json").json["log10"]
    line_total = pytest.approx(class_total - math.log10(divisor), abs=1e-5)
    probability = pytest.approx(3 / 38 / divisor, rel=1e-5)

    assert (
        command("explain", model, "a b zzz", "--json", *flags).json["words"][2]["probability"] == probability
    )
    assert command("score", model, text, "-o", table, "--json", *flags).json["log10"] == class_total
    assert pl.read_csv(table)["probability"][2] == probability
    assert float(command("score", model, text, "--rows", "lines", *flags).out.split()[0]) == line_total
    command("score", model, text, "--rows", "lines", "-o", table, *flags)
    assert pl.read_csv(table)["log10"][0] == line_total


def test_ladder_shows_division(reference_model):
    ladder = Ladder.from_explanation(lmstudio.explain(reference_model, "a b zzz")[2])
    assert ladder.text == "p(zzz | a b) = 0.07895 ÷ 6 = 0.01316"
    assert "N = 6 " in ladder.levels[-1].observation
    assert sum(level.fraction for level in ladder.levels) == pytest.approx(1)


@pytest.mark.parametrize("kind", MODEL_BUILDERS)
def test_gibberish_scores_below_english(kind):
    model = get_model(kind)
    lines = [GIBBERISH, ENGLISH]
    totals = lmstudio.score_lines(model, lines)
    assert totals.argmin() == 0
    for line, total in zip(lines, totals, strict=True):
        scores = score_stepwise(model, line)
        assert sum(scores) == pytest.approx(total)
        assert np.log10([word.probability for word in lmstudio.explain(model, line)]) == pytest.approx(scores)


@pytest.mark.parametrize("kind", ["adaptive", "adaptive mixture"])
def test_caches_do_not_raise_probability_of_new_unknown_word(kind):
    model = get_model(kind)
    class_bits = lmstudio.score_text(model, GIBBERISH, unknown="class").bits
    word_bits = lmstudio.score_text(model, GIBBERISH).bits
    assert word_bits[:2] == pytest.approx(class_bits[:2] + math.log2(model.unknown_divisor))
    assert word_bits[-1] == pytest.approx(word_bits[1], abs=1)
    assert lmstudio.explain(model, GIBBERISH)[4].division.cached_probability > 0


def test_unknown_word_is_not_ranked_as_its_class():
    scored = lmstudio.score_text(get_model("katz"), "the zorblax")
    assert scored.compute_word_rank(1) > 500
    assert lmstudio.score_text(scored.model, "the zorblax", unknown="class").compute_word_rank(1) < 10


@pytest.mark.parametrize("options", [{}, {"vocabulary": [*"abcde", "unseen"]}, {"vocabulary_size": 1000}])
def test_kneser_ney_with_full_vocabulary_keeps_class_probability(options):
    assert train_model(FOUR_LINES, **options).unknown_divisor == 1


def test_zero_probability_entries_do_not_set_divisor(tmp_path):
    path = tmp_path / "model.arpa"
    unigrams = "-99\t<s>\n-0.5\t</s>\n-1\t<unk>\n-3\ta\n-99\tnever\n"
    path.write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{unigrams}\n\\end\\\n", "utf-8")
    assert lmstudio.load_model(path).unknown_divisor == pytest.approx(100)


@pytest.mark.parametrize("method", ["kneser-ney", "katz", "witten-bell"])
def test_chinese_scores_best_under_chinese_character_model(method):
    models = [
        lmstudio.train(lmstudio.from_texts(texts, tokens="characters"), method=method)
        for texts in (CHINESE, [ENGLISH, "we went to the park today"], HEBREW)
    ]
    totals = [lmstudio.score_lines(model, ["医生说他明天可以去公园"])[0] for model in models]
    assert np.argmax(totals) == 0


def test_mostly_unknown_text_prints_unknown_rate_first(reference_model, command, tmp_path):
    model, text = tmp_path / "model.lmmodel", tmp_path / "text.txt"
    lmstudio.export(reference_model, model)
    text.write_text(" ".join(f"w{index}" for index in range(24)), "utf-8")
    assert command("eval", model, text).out.startswith("96.0% of the words are unknown")
    assert repr(lmstudio.evaluate(model, text)).startswith("<96.0% unknown")


def test_train_and_eval_agree_for_limited_vocabulary(command, tmp_path):
    model, training, test = tmp_path / "model.lmmodel", tmp_path / "training.txt", tmp_path / "test.txt"
    training.write_text("\n".join(FOUR_LINES), "utf-8")
    test.write_text("a b e\nd b c c\n", "utf-8")
    arguments = ("train", training, "--min-count", 2, "--test", test, "-o", model)
    trained, evaluated = command(*arguments, "--json").json, command("eval", model, test, "--json").json
    assert evaluated["unknown"] == 2
    assert {key: trained[key] for key in evaluated} == evaluated
    assert trained["perplexity_union"] > trained["perplexity_known"]
    assert "Perplexity over the union vocabulary" in command(*arguments).out


def test_invalid_unknown_mode_is_rejected(reference_model):
    with pytest.raises(OptionError, match="word or class"):
        lmstudio.score_lines(reference_model, ["a"], unknown="words")


def test_unigram_frequency_is_null_without_counts(tmp_path):
    trained, path = train_model(FOUR_LINES, min_count=2), tmp_path / "model.arpa"
    lmstudio.export(trained, path)
    stimuli = pl.DataFrame({"item": [1, 1], "word": ["b", "zzz"]})
    for source in (stimuli, create_corpus(["b zzz"])):
        assert lmstudio.score(trained, source).table()["unigram_frequency"].to_list() == [4 / 15, 0]
        for model in (path, lmstudio.mix([trained, path], weights=[0.5, 0.5])):
            assert lmstudio.score(model, source).table()["unigram_frequency"].to_list() == [None, None]
    vocabulary = lmstudio.vocabulary_table(path)
    assert "frequency" not in vocabulary.columns
    assert vocabulary["probability"].sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"min_count": 2}, {"method": "katz"}])
def test_rescoring_lowers_word_error_rate(data, options):
    directory = data("nbest")
    model = lmstudio.train(directory / "books.txt", 4, tokens="whitespace", **options)
    hypotheses = pl.read_csv(directory / "test.tsv", separator="\t", quote_char=None)
    log10 = lmstudio.score_lines(model, hypotheses["hypothesis"].fill_null(""))
    best = hypotheses.sort(pl.col("score") + 0.4 * pl.Series(log10), descending=True, maintain_order=True)
    best = best.unique("utterance", keep="first")
    assert best["errors"].sum() / best["reference_words"].sum() <= 0.0680
