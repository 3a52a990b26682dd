"""Evaluations identify their text, and models are compared only on the same tokens."""

import json
import math
from dataclasses import replace

import pytest
from support.small_models import FOUR_LINES, create_corpus, generate_lines, train_model

import lmstudio
from lmstudio.api.scoring import draw_documents
from lmstudio.core.errors import OptionError

LINES, NEW_LINES = (
    generate_lines(seed, line_count=300, vocabulary_size=300, max_length=25) for seed in (1, 2)
)


def test_evaluations_are_additive():
    old, new = (
        lmstudio.evaluate(train_model(FOUR_LINES), create_corpus([line]))
        for line in ("a b c", "c z d b e z z")
    )
    assert (old.hits, new.hits, new.unknown) == ((0, 1, 3), (3, 1, 1), 3)
    combined = old + new
    assert (combined.hits, combined.predictions) == ((3, 2, 4), 12)
    assert (replace(old, trained_on=1) + new).trained_on == pytest.approx(1 / 3)


def test_eval_marks_training_text(command, tmp_path):
    (tmp_path / "copy.txt").write_text("\n".join(FOUR_LINES), "utf-8")
    lmstudio.export(train_model(FOUR_LINES), tmp_path / "model.lmmodel")
    arguments = "eval", tmp_path / "model.lmmodel", tmp_path / "copy.txt"
    assert "copy.txt, its own training text" in command(*arguments).out
    assert json.loads(command(*arguments, "--json").out)["trained_on"] == 1


def test_weights_are_not_fitted_on_training_text():
    models = [train_model(NEW_LINES), train_model(LINES)]
    with pytest.raises(OptionError, match="second was trained on"):
        lmstudio.mix(models, held_out=create_corpus(LINES), names=["first", "second"])
    fixed_mixture = lmstudio.mix(models, held_out=create_corpus(LINES), weights=[0.5, 0.5])
    assert [
        bool(evaluation.overlap_warning) for evaluation in (*fixed_mixture.parts, fixed_mixture.evaluation)
    ] == [False, True, True]


def test_mix_rejects_combined_training_text_but_allows_short_repeats():
    with pytest.raises(OptionError, match="was trained on"):
        lmstudio.mix([train_model(NEW_LINES), train_model(LINES)], held_out=create_corpus(LINES + NEW_LINES))
    commands = ["lights on", "lights off", "stop the music"]
    mixed = lmstudio.mix(
        [train_model(commands), train_model(NEW_LINES)],
        held_out=create_corpus([*commands * 2, "lights up a bit"]),
    )
    assert mixed.model.weights[0] > 0.9


@pytest.mark.parametrize("names", [["one"], "ab", ["a", "b", "c"]])
def test_mix_requires_one_name_per_model(names):
    with pytest.raises(OptionError, match="2 names"):
        lmstudio.mix([train_model(LINES), train_model(NEW_LINES)], weights=[0.5, 0.5], names=names)


def test_compare_models_requires_same_case_folding():
    text = ["The cat saw the dog.", "The dog saw the Cat."]
    folded, cased = (lmstudio.train(lmstudio.from_texts(text, keep_case=keep)) for keep in (False, True))
    test = lmstudio.from_texts(["The dog saw the cat."])
    with pytest.raises(OptionError, match="differ in `keep_case`"):
        lmstudio.compare_models([folded, cased], test)
    with pytest.raises(OptionError, match="differ in `keep_case`"):
        lmstudio.cost(folded, cased, test)
    evaluations = lmstudio.compare_models([folded, cased], test, keep_case=True)
    assert evaluations == lmstudio.compare_models([cased, folded], test, keep_case=True)[::-1]


def test_zero_probability_gives_infinite_perplexity_and_valid_json(command, tmp_path):
    (tmp_path / "test.txt").write_text("a b e", "utf-8")
    model = train_model(FOUR_LINES, method="mle")
    assert lmstudio.evaluate(model, tmp_path / "test.txt").perplexity_known == math.inf
    lmstudio.export(model, tmp_path / "mle.lmmodel")
    arguments = "eval", tmp_path / "mle.lmmodel", tmp_path / "test.txt"
    assert "infinite" in command(*arguments).out
    printed = json.loads(command(*arguments, "--json").out, parse_constant=pytest.fail)
    assert (float(printed["perplexity"]), float(printed["log10"])) == (math.inf, -math.inf)


def test_imported_model_matches_typed_text_by_default(command, tmp_path):
    path = tmp_path / "model.arpa"
    lmstudio.export(train_model(["it rains . so it goes", "it pours"]), path)
    assert [explanation.word for explanation in lmstudio.explain(path, "It rains.")] == [
        "it",
        "rains",
        ".",
        "</s>",
    ]
    assert lmstudio.score_text(path, "It rains.").evaluation.unknown == 0
    assert lmstudio.score_text(path, "It rains.", match=False).evaluation.unknown == 2
    assert lmstudio.score_text(path, "it rains . So it goes").evaluation.predictions == 7
    assert json.loads(command("predict", path, "It Rains", "--json").out)["next"][0]["word"] == "."


def test_model_functions_accept_paths(tmp_path):
    from lmstudio.api import models

    model, path = train_model(FOUR_LINES), tmp_path / "model.lmmodel"
    lmstudio.export(model, path)
    assert models.counts_table(path).equals(models.counts_table(model))
    assert models.vocabulary_table(str(path)).equals(models.vocabulary_table(model))
    assert lmstudio.cost(path, path).before == lmstudio.cost(model, model).after


def test_generate_samples_topic_then_words(command, tmp_path):
    texts = {"sport": "ball goal team " * 20, "law": "vote court judge " * 20}
    clustering = lmstudio.cluster(lmstudio.from_texts([*texts.values()] * 4), 2)
    lmstudio.export(clustering, tmp_path / "saved.lmtopics")
    documents = draw_documents(clustering, sentences=20)
    is_sport = documents["text"].str.count_matches("ball|goal|team") > 30
    assert documents.with_columns(is_sport).n_unique() == documents["topic"].n_unique() == 2
    printed = json.loads(command("generate", tmp_path / "saved.lmtopics", "--sentences", 20, "--json").out)
    assert printed["sentences"] == lmstudio.generate(clustering, sentences=20) == documents["text"].to_list()
