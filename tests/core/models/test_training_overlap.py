"""Training text is marked from the n-grams, and a model file stores nothing else about its sentences."""

import json
import zipfile

import pytest
from formats.format_fixtures import FIXTURE_DIRECTORY
from support.small_models import create_corpus, generate_lines, train_model

import lmstudio

TRAINING_LINES, NEW_LINES = (
    generate_lines(seed, line_count=300, vocabulary_size=300, max_length=25) for seed in (1, 2)
)


def estimate_share(model, lines):
    return lmstudio.evaluate(model, create_corpus(lines)).trained_on


@pytest.mark.parametrize("suffix", [".lmmodel", ".arpa"])
@pytest.mark.parametrize(
    "options", [{}, {"order": 2}, {"min_count": 3}, {"markers": False}, {"method": "katz"}]
)
def test_saved_model_marks_training_text(tmp_path, suffix, options):
    path = tmp_path / f"model{suffix}"
    lmstudio.export(train_model(TRAINING_LINES, **options), path)
    assert estimate_share(path, TRAINING_LINES) == estimate_share(path, sorted(TRAINING_LINES)[::5]) == 1
    assert estimate_share(path, NEW_LINES) < 0.02
    assert 0.15 < estimate_share(path, TRAINING_LINES + NEW_LINES) < 0.6


@pytest.mark.parametrize("options", [{"order": 1}, {"cutoffs": [3]}, {"max_words": 5}])
def test_word_counts_identify_whole_training_text(options):
    model = train_model(TRAINING_LINES, **options)
    assert estimate_share(model, TRAINING_LINES[::-1]) == 1
    assert estimate_share(model, NEW_LINES) < 0.02


@pytest.mark.parametrize("suffix", [".lmmodel", ".arpa"])
@pytest.mark.parametrize("method", ["kneser-ney", "lidstone", "katz", "mle"])
@pytest.mark.parametrize(("word_count", "order"), [(4, 3), (12, 2), (12, 3), (40, 2)])
def test_new_text_with_listed_ngrams_is_not_marked(tmp_path, suffix, method, word_count, order):
    training_lines, new_lines = (generate_lines(seed, 500, word_count, 25) for seed in (1, 2))
    path = tmp_path / f"model{suffix}"
    lmstudio.export(train_model(training_lines, order, method), path)
    assert lmstudio.evaluate(path, create_corpus(new_lines)).overlap_warning == ""


def test_unknown_words_are_no_evidence():
    model = train_model(TRAINING_LINES, max_words=20)
    assert estimate_share(model, ["zorblax " * length for length in range(5, 40)]) == 0


def test_derived_models_mark_training_text():
    model, other = train_model(TRAINING_LINES, min_count=2), train_model(["x y z"])
    mixture = lmstudio.mix([other, model], weights=[0.5, 0.5]).model
    adapted = lmstudio.adapt(create_corpus(TRAINING_LINES), order=2)
    for derived in (mixture, lmstudio.prune(model, 1e-3), adapted):
        assert estimate_share(derived, TRAINING_LINES) == 1
        assert estimate_share(derived, NEW_LINES) < 0.02
    evaluations = lmstudio.compare_models([other, model], create_corpus(TRAINING_LINES))
    assert [evaluation.trained_on for evaluation in evaluations] == [0, 1]


@pytest.mark.parametrize("is_mixture", [False, True])
def test_texts_with_equal_counts_give_identical_files(tmp_path, is_mixture):
    texts = [["ann is very ill", "bob is very well"], ["bob is very ill", "ann is very well"]]
    for index, lines in enumerate(texts):
        model = train_model(lines)
        if is_mixture:
            model = lmstudio.mix([model, train_model(NEW_LINES)], weights=[0.5, 0.5])
        lmstudio.export(model, tmp_path / f"{index}.lmmodel")
    assert (tmp_path / "0.lmmodel").read_bytes() == (tmp_path / "1.lmmodel").read_bytes()


@pytest.mark.parametrize("name", ["katz", "mixture", "adaptive"])
def test_export_removes_fingerprints_of_version_2(command, tmp_path, name):
    def read_types(path):
        with zipfile.ZipFile(path) as archive:
            return {record["type"] for record in json.loads(archive.read("manifest.json"))["objects"]}

    source, target = FIXTURE_DIRECTORY / "version-2" / f"{name}.lmmodel", tmp_path / "clean.lmmodel"
    command("export", source, "-o", target)
    assert "Fingerprints" in read_types(source) - read_types(target)
