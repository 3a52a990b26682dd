"""A model needs only the capabilities that it has, and a tokenizer may hold trained state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from support.small_models import FOUR_LINES, create_corpus, train_model

import lmstudio
from lmstudio.core.errors import OptionError
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.models.language_model import (
    IncrementalScorer,
    LanguageModel,
    Predictor,
    Scores,
    get_ngram_count,
)
from lmstudio.core.ngram.training import load_smoother_class, train_ngram_model
from lmstudio.core.ngram.training_options import TrainingOptions
from lmstudio.core.ngram.training_text import TrainingText
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import LocatedText, Tokenizer, tokenize_with_offsets
from lmstudio.core.tokenization.vocabulary import START, Vocabulary


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UniformScorer(LanguageModel):
    """A model with no order, n-gram count, distribution or ARPA form."""

    summary = "uniform"

    def get_unigram_probabilities(self):
        return (np.arange(len(self.vocabulary)) != START) / (len(self.vocabulary) - 1)

    def score_stream(self, stream, progress=None):
        probabilities = np.where(stream.tokens == START, 1, self.get_unigram_probabilities()[stream.tokens])
        return Scores(probabilities, np.zeros(len(stream.tokens), np.int8))

    def explain(self, stream, position):
        word = self.vocabulary[stream.tokens[position]]
        return Explanation(word, (), self.score_stream(stream).probabilities[position], 0, "backoff")

    @cached_property
    def stepper(self):
        return IncrementalScorer(
            (), lambda state, word: (np.log10(self.get_unigram_probabilities()[word]), state)
        )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UniformPredictor(UniformScorer, Predictor):
    def predict_distribution(self, stream, position):
        return self.get_unigram_probabilities()


def create_uniform_model(model_class):
    ngram = train_model(FOUR_LINES)
    return model_class(title="Uniform", vocabulary=ngram.vocabulary, tokenizer=ngram.tokenizer, markers=True)


def test_scorer_is_evaluated_and_mixed():
    model, corpus = create_uniform_model(UniformScorer), create_corpus(["a b e"])
    evaluation = lmstudio.evaluate(model, corpus)
    assert (evaluation.perplexity, evaluation.hits) == (pytest.approx(7), ())
    assert lmstudio.score(model, corpus).table()["probability"].to_list() == [1 / 7] * 3
    assert lmstudio.score_text(model, "a").describe(0).startswith("p = 0.14")
    assert "matched" not in lmstudio.score_text(model, "a")._repr_html_()
    assert lmstudio.score_lines(model, ["a b"])[0] == pytest.approx(3 * np.log10(1 / 7))
    assert model.step(model.start(), "a")[0] == pytest.approx(np.log10(1 / 7))
    assert repr(model) == "<Uniform: uniform, 8 words>"
    assert lmstudio.evaluate(
        lmstudio.mix([model, model], weights=[0.5, 0.5]), corpus
    ).perplexity == pytest.approx(7)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_missing_capability_is_named(tmp_path, is_mixed):
    model = create_uniform_model(UniformScorer)
    if is_mixed:
        model = lmstudio.mix([model, train_model(FOUR_LINES)], weights=[0.5, 0.5]).model
    assert get_ngram_count(model) is None
    for call in (lmstudio.predict, lmstudio.generate):
        with pytest.raises(OptionError, match="Uniform cannot predict the next word"):
            call(model)
    with pytest.raises(OptionError, match="Uniform cannot be converted to n-gram tables"):
        lmstudio.prune(model, 1e-3)
    with pytest.raises(OptionError, match="Uniform cannot be converted to n-gram tables"):
        lmstudio.export(model, tmp_path / "model.arpa")
    assert list(tmp_path.iterdir()) == []


def test_predictor_needs_no_ngram_tables():
    model = create_uniform_model(UniformPredictor)
    assert lmstudio.predict(model, "a", top=0)["probability"].to_list() == [1 / 7] * 7
    assert len(lmstudio.generate(model, sentences=3)) == 3
    assert lmstudio.score_text(model, "a b", entropy=True).entropy == pytest.approx([np.log2(7)] * 2)


@stored("SuffixTokenizer", "suffix")
@dataclass(frozen=True)
class SuffixTokenizer(Tokenizer):
    """Split one learned `suffix` off each word, as a subword tokenizer would."""

    suffix: str

    def locate_tokens(self, texts, progress=None, *, typed=False):
        located = tokenize_with_offsets(texts, self.options, typed=typed)
        source, tokens, boundaries = located.sentences, [], [0]
        for word_id, start, end in zip(source.tokens, located.starts, located.ends, strict=True):
            word = source.vocabulary[word_id]
            stem = word.removesuffix(self.suffix)
            tokens.append((stem, start, start + len(stem)))
            tokens += [(f"##{self.suffix}", start + len(stem), end)] * (stem != word)
            boundaries.append(len(tokens))
        table = pl.DataFrame(tokens, {"token": pl.String, "start": pl.Int64, "end": pl.Int64}, orient="row")
        vocabulary, starts = (
            Vocabulary.from_words(table["token"]),
            np.array(boundaries)[source.sentence_starts],
        )
        sentences = Sentences(vocabulary, vocabulary.get_ids(table["token"]), starts, source.document_starts)
        return LocatedText(sentences, table["start"].to_numpy(), table["end"].to_numpy())

    def normalize_token(self, token):
        return token.lower()

    def detokenize(self, tokens):
        return " ".join(tokens).replace(" ##", "")


def test_saved_model_uses_its_trained_tokenizer(command, tmp_path):
    tokenizer, path = SuffixTokenizer(TokenOptions(), "ing"), tmp_path / "model.lmmodel"
    sentences = tokenizer.tokenize(pl.Series(["walking\nwalking\nwalking\nwe talk"]))
    text = TrainingText(sentences, tokenizer, 2, TrainingOptions())
    lmstudio.export(train_ngram_model(text, load_smoother_class("witten-bell")()), path)
    model = lmstudio.load_model(path)
    assert model.tokenizer == tokenizer

    (tmp_path / "test.txt").write_text("Talking", "utf-8")
    evaluation = lmstudio.evaluate(model, tmp_path / "test.txt")
    assert (evaluation.predictions, evaluation.unknown) == (3, 0)
    assert lmstudio.evaluate(model, tmp_path / "test.txt", keep_case=True).unknown == 1
    assert lmstudio.compare_models([model, model], tmp_path / "test.txt")[0].log10 == evaluation.log10
    assert lmstudio.score_lines(model, ["Talking"])[0] == pytest.approx(evaluation.log10)
    assert lmstudio.score(model, tmp_path / "test.txt").table()["word"].to_list() == ["Talk", "ing"]
    assert lmstudio.score(model, pl.DataFrame({"sentence": ["Talking"]})).table()["tokens"].to_list() == [2]
    assert command("tokenize", path, tmp_path / "test.txt").out == "talk ##ing\n"
    assert lmstudio.tokenize_text(model, "Talking") == [["talk", "##ing"]]
    assert lmstudio.generate(model, sentences=1, temperature=0) == ["walking"]
    assert model.step(model.start(), "WALK") == model.step(model.start(), "walk")
    with pytest.raises(OptionError, match="different tokenizers"):
        lmstudio.compare_models(
            [model, lmstudio.train(lmstudio.from_texts(["we talk"]))], tmp_path / "test.txt"
        )
