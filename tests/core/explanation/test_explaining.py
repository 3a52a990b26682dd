import csv
import json
import math
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from support.small_models import (
    FORMS,
    FOUR_LINES,
    METHODS,
    create_corpus,
    generate_lines,
    predict_next_words,
    score_tokens,
    train_model,
)

import lmstudio
from lmstudio.charts.ladder_chart import create_ladder_figure
from lmstudio.core.explanation import shading
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.ngram.model_tables import build_discounts_table
from lmstudio.core.notation.renderers import render_text

LINES, TEST = (
    generate_lines(1, line_count=120),
    [*generate_lines(2, line_count=8, vocabulary_size=14), "zzz w1 <unk>"],
)


def recompute_probability(explanation):
    """Recompute the probability from the terms of `explanation`, asserting each step's arithmetic."""
    if explanation.parts:
        for part in explanation.parts:
            assert part.note or recompute_probability(part.explanation) == pytest.approx(
                part.probability, rel=1e-12
            )
        return sum(part.weight * part.probability for part in explanation.parts)
    probability = 0
    for step in reversed(explanation.steps):
        probability = step.share + step.weight * probability
        if step.is_listed and (discounting := step.discounting):
            expected_share = (
                (1 if discounting.lambda_ is None else discounting.lambda_)
                * (step.count - discounting.discount)
                / discounting.denominator
            )
            assert step.share == pytest.approx(expected_share, abs=2e-7 * probability)
        if step.reserved_mass is not None:
            assert step.reserved_mass / step.lower_order_unseen_mass == pytest.approx(step.weight, rel=1e-5)
    return probability


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_explanation_steps_reproduce_scored_probability(method, form, tmp_path):
    model = train_model(LINES, 4, method, form=form)
    mixture = lmstudio.mix([model, train_model(FOUR_LINES)], weights=[0.8, 0.2]).model
    lmstudio.export(model, tmp_path / "model.arpa")
    models = [
        model,
        train_model(LINES, 3, method, form=form, cutoffs=[2], markers=False, vocabulary_size=500),
        train_model([*LINES, "w1 <unk>"], 2, method, form=form),
        mixture,
        mixture.flattened(),
        lmstudio.prune(model, 1e-3),
        lmstudio.load_model(tmp_path / "model.arpa"),
    ]
    for variant in models:
        explanations = lmstudio.explain(variant, "\n".join(TEST))
        assert [recompute_probability(word) for word in explanations] == pytest.approx(
            score_tokens(variant, TEST), rel=1e-12
        )
        assert all(
            sum(level.fraction for level in Ladder.from_explanation(word).levels) == pytest.approx(1)
            for word in explanations
        )
        lmstudio.export(variant, tmp_path / "saved.lmmodel")
        assert lmstudio.explain(tmp_path / "saved.lmmodel", "\n".join(TEST)) == explanations


def test_backoff_ladder_renders_text_and_latex():
    model = train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff")
    word = lmstudio.explain(model, "a b d")[2]
    assert [step.weight for step in word.steps] == pytest.approx([2 / 3, 45 / 76, 0])
    ladder = Ladder.from_explanation(word)
    top, _, bottom = ladder.levels
    assert top.observation == "never seen; “a b” occurs 3 times, before 2 other words"
    assert (
        render_text(top.lower_order_weight)
        == "back off: α(a b) = 0.3333 left over ÷ 0.5 unseen below = 0.6667"
    )
    assert list(map(render_text, top.backoff_sums)) == [
        "left over = 1 − p(c | a b) − p(</s> | a b) = 1 − 0.5 − 0.1667 = 0.3333",
        "unseen below = 1 − p(c | b) − p(</s> | b) = 1 − 0.375 − 0.125 = 0.5",
    ]
    assert render_text(bottom.arithmetic) == "(1 − 0.5) ÷ 15 = 0.03333"
    assert ladder.text == "p(d | a b) = 0.6667 × 0.5921 × 0.03333 = 0.01316"
    assert ladder.latex == r"p(\text{d} \mid \text{a b}) = 0.6667 \times 0.5921 \times 0.03333 = 0.01316"


def test_remarks_describe_continuation_and_missing_counts(tmp_path):
    model = train_model(FOUR_LINES)
    word = lmstudio.explain(model, "a b")[1]
    assert (word.steps[2].count, word.steps[2].raw_count) == (2, 4)
    assert "not raw counts" in word.remarks[0]
    lmstudio.export(model, tmp_path / "model.arpa")
    imported = lmstudio.explain(tmp_path / "model.arpa", "a b")[1]
    assert imported.steps[0].count is None
    assert "no counts" in imported.remarks[0]


def test_user_words_are_escaped_in_latex_and_svg(tmp_path):
    ladder = Ladder.from_explanation(lmstudio.explain(train_model(["$a_$ 50% שלום"]), "$a_$ 50% שלום")[2])
    assert r"\text{\$a\_\$ 50\%}" in ladder.latex
    lmstudio.export(create_ladder_figure(ladder), tmp_path / "ladder.svg")
    assert "$a_$ 50%" in (tmp_path / "ladder.svg").read_text("utf-8")


def test_ladder_figure_uses_fallback_font(monkeypatch, tmp_path):
    # Like Chinese, this character needs a fallback font. STIXGeneral ships with matplotlib.
    monkeypatch.setattr(
        "lmstudio.charts.labels._list_installed_families", lambda: ["DejaVu Sans", "STIXGeneral"]
    )
    figure = create_ladder_figure(Ladder.from_explanation(lmstudio.explain(train_model(["a ⨢"]), "a ⨢")[1]))
    lmstudio.export(figure, tmp_path / "ladder.png")
    assert any("⨢" in text.get_text() for text in figure.axes[0].texts)


def test_perplexity_pools_the_predictions():
    assert Evaluation(-2 - 16, -18, 2 + 8, 0, ()).perplexity == pytest.approx(63.1, abs=0.01)


def test_known_perplexity_excludes_unknown_word():
    model = train_model(FOUR_LINES)
    result = lmstudio.evaluate(model, create_corpus(["a zzz b"]))
    word_probabilities = score_tokens(model, ["a zzz b"])
    assert (result.predictions, result.unknown) == (4, 1)
    assert result.perplexity == pytest.approx(word_probabilities.prod() ** (-1 / 4))
    assert result.perplexity_known == pytest.approx(word_probabilities[[0, 2, 3]].prod() ** (-1 / 3))


def test_literal_unk_is_known_only_if_in_training_text(tmp_path):
    test = create_corpus(["<unk> zzz"])
    for lines, unknown in ((["a"], 2), (["a <unk>"], 1)):
        lmstudio.export(model := train_model(lines), tmp_path / "m.arpa")
        assert lmstudio.evaluate(model, test).unknown == unknown
        assert lmstudio.evaluate(tmp_path / "m.arpa", test).unknown == unknown


def test_word_table_has_offsets_and_scores(tmp_path):
    model = lmstudio.train(lmstudio.from_texts(["it rains ."]), 2, "absolute", discount=0.5, form="backoff")
    text = "😀 It rains. Rains it?"
    scored = lmstudio.score_text(model, text)
    table = scored.table()
    assert table["word"].to_list() == ["😀", "It", "rains", ".", "Rains", "it", "?"]
    assert table["token"].to_list() == ["<unk>", "it", "rains", ".", "rains", "it", "<unk>"]
    assert table.select("sentence", "position").rows()[3:5] == [(1, 4), (2, 1)]
    assert [text[start:end] for start, end in table.select("start", "end").rows()] == table["word"].to_list()
    assert table["order"].to_list() == [1, 1, 2, 2, 1, 1, 1]
    assert table["weights"][4].to_list() == pytest.approx([0.5 / (1 - 0.125)])
    assert table["unigram_frequency"][1] == 0.25
    # Each of the two unknown words gets a quarter of p(<unk>), which costs 2 bits.
    assert table["bits"].sum() + table["end_bits"].sum() - 4 == pytest.approx(
        -scored.evaluation.log10 / math.log10(2)
    )
    for suffix in ("csv", "xlsx", "json"):
        lmstudio.export(scored, tmp_path / f"words.{suffix}")
    assert json.loads((tmp_path / "words.json").read_text("utf-8")) == table.to_dicts()
    assert pl.read_excel(tmp_path / "words.xlsx")["word"].equals(table["word"])


def test_html_export_escapes_text(tmp_path):
    class Page(HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attributes):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    text = 'a <script>b</script> &amp; "c"\n<s> שלום'
    lmstudio.export(lmstudio.score_text(train_model(FOUR_LINES), text), tmp_path / "page.html")
    page = Page()
    page.feed((tmp_path / "page.html").read_text("utf-8"))
    assert text in page.text
    assert not {"script", "s", "link", "img"} & set(page.tags)


def test_typed_text_is_matched_to_an_imported_vocabulary():
    model = train_model(["THE U.S. GREW", "THE END ."])
    table = lmstudio.score_text(model, "The U.S. grew, (oddly). the end", match=True).table()
    assert table["token"].to_list() == ["THE", "U.S.", "GREW", "<unk>", ".", "THE", "END"]
    assert table["word"].to_list() == ["The", "U.S.", "grew", "oddly", ".", "the", "end"]


def test_shading_classifies_by_level_and_better_model():
    first, second = (
        lmstudio.score_text(train_model(lines), "a b e zzz") for lines in (FOUR_LINES, ["a b e"] * 9)
    )
    assert first.backoff_shading.classes.tolist() == [0, 0, 1, shading.UNKNOWN_WORD]
    for form in ("backoff", "interpolated"):
        model = lmstudio.train(lmstudio.from_texts(["a b c"]), 3, "witten-bell", form=form)
        assert ("backed off once" in lmstudio.score_text(model, "a c").backoff_shading.legend) == (
            form == "backoff"
        )
    assert shading.shade_by_better_model(first, second).classes[2] == 4
    assert [first.compute_word_rank(0), first.compute_word_rank(2)] == [1, 3]


def score_stimulus_csv(tmp_path, content, **options):
    (tmp_path / "stimuli.csv").write_text(content, "utf-8")
    model = lmstudio.train(lmstudio.from_texts(["A well-known fact, it is. It is well."]))
    return model, lmstudio.score(model, tmp_path / "stimuli.csv", **options).table()


def test_word_row_sums_its_token_scores(tmp_path):
    content = 'item,word,bits\n007,A,x\n007,"well-known,",y\n007,fact,\n8,It,=1+1\n8,,z\n8,is,\n'
    model, table = score_stimulus_csv(tmp_path, content, text_column="word")
    words = lmstudio.score_text(model, "A well-known, fact\n\nIt is").bits
    assert table["item"].to_list() == ["007"] * 3 + ["8"] * 3
    assert table["tokens"].to_list() == [1, 4, 1, 1, None, 1]
    assert table["lm_bits"].drop_nulls().to_list() == pytest.approx([words[0], words[1:5].sum(), *words[5:]])
    lmstudio.export(table, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[4][:3] == ["8", "It", "'=1+1"]


def test_sentence_rows_are_scored_independently(tmp_path):
    model, table = score_stimulus_csv(tmp_path, "id,sentence\n1,It is well.\n2,A fact it is\n")
    expected = [lmstudio.score_text(model, text).evaluation for text in table["sentence"]]
    assert table["log10"].to_list() == pytest.approx([evaluation.log10 for evaluation in expected])
    assert table["perplexity"].to_list() == pytest.approx([evaluation.perplexity for evaluation in expected])


def test_generate_samples_from_full_distribution():
    model = train_model(FOUR_LINES)
    samples = lmstudio.generate(model, sentences=3000, max_words=1, seed=1)
    for word, probability in predict_next_words(model, "").items():
        assert samples.count("" if word == "</s>" else word) / 3000 == pytest.approx(probability, abs=0.03)
    assert "<unk>" in samples


def test_generate_respects_seed_temperature_and_prompt():
    model = train_model(LINES)
    assert (
        lmstudio.generate(model, seed=3)
        == lmstudio.generate(model, seed=3)
        != lmstudio.generate(model, seed=4)
    )
    for temperature in (0, 1e-4):
        assert lmstudio.generate(train_model(FOUR_LINES), "a", temperature=temperature, sentences=2) == [
            "b c",
            "a b c",
        ]


def test_model_tables_list_counts_vocabulary_and_discounts():
    model = train_model(FOUR_LINES, 2, "absolute", discount=0.25)
    counts = dict(lmstudio.counts_table(model).select("ngram", "count").rows())
    assert (counts["b"], counts["a b"], counts["<s> a"], len(counts)) == (4, 3, 3, 15)
    assert lmstudio.vocabulary_table(model).select("word", "count").rows()[:3] == [
        ("</s>", 4),
        ("b", 4),
        ("a", 3),
    ]
    bigrams = build_discounts_table(model).filter(order=2)
    assert np.allclose(bigrams["discounted"], [9 * 0.25 / (6 * 7 - 9), 0.75, 1.75, 2.75])
