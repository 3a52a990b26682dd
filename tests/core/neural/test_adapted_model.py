"""A pretrained model interpolated with counts."""

from collections import Counter

import numpy as np
import pytest

import lmstudio
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.neural.registry import MissingModelError
from lmstudio.core.neural.training import sample_excerpts
from lmstudio.core.tokenization.vocabulary import START

TEXT = "the nurse gave her a dose. The doctor said that."


@pytest.fixture
def base(tiny_checkpoint):
    return lmstudio.fetch_model(tiny_checkpoint.directory)


@pytest.fixture
def corpus():
    return lmstudio.from_texts(lmstudio.sample().documents["text"].head(20))


def get_tokens(model, text):
    return tuple(token for sentence in lmstudio.tokenize_text(model, text) for token in sentence)


def test_mixture_is_normalized_and_explained(base, corpus):
    model = lmstudio.adapt(corpus, base=base)
    scored = lmstudio.score_text(model, TEXT)
    for position in scored.positions.tolist():
        distribution = model.predict_distribution(scored.stream, position)
        assert distribution.sum() == pytest.approx(1, abs=1e-5)
        assert distribution[scored.stream.tokens[position]] == pytest.approx(
            scored.probabilities[position], rel=1e-4
        )
    final_distribution = model.predict_distribution(scored.stream, len(scored.stream.tokens))
    assert scored.boundaries[1, -1] == pytest.approx(
        final_distribution @ model.tokenizer.codec.boundary_mask, rel=1e-5
    )
    subword = scored.explain(1).subwords[0]
    neural, counts, longest_match = subword.explanation.parts
    assert (neural.name, neural.explanation, neural.weight + counts.weight + longest_match.weight) == (
        "tiny",
        None,
        pytest.approx(1),
    )
    assert counts.explanation.steps and sum(subword.explanation.terms) == pytest.approx(subword.probability)
    assert np.all(np.diff(model.curves[0].perplexities) < 1e-3 * model.curves[0].perplexities[-1])


def test_longest_match_is_the_relative_frequency(base, corpus):
    model = lmstudio.adapt(corpus, base=base, order=4)
    documents = [get_tokens(base, text) for text in corpus.documents["text"]]
    ngram_counts = Counter(
        tokens[start : start + order]
        for tokens in documents
        for order in (2, 3, 4)
        for start in range(len(tokens) - order + 1)
    )
    context_counts = Counter(ngram[:-1] for ngram in ngram_counts.elements())
    text = f"{corpus.documents['text'][0][:60]} {TEXT}"
    tokens, checked_count = get_tokens(base, text), 0
    subwords = [subword for word in lmstudio.explain(model, text) for subword in word.subwords]
    for index, subword in enumerate(subwords):
        contexts = (tokens[start:index] for start in range(max(index - 3, 0), index))
        if context := next(filter(context_counts.get, contexts), None):
            count, total = ngram_counts[*context, tokens[index]], context_counts[context]
            part = subword.explanation.parts[2]
            assert part.probability == pytest.approx(count / total)
            assert part.note.startswith(f"follows {count:,} of {total:,} ")
            checked_count += 1
    assert checked_count > 30


def test_weights_depend_only_on_the_preceding_text(base, corpus):
    model, text = lmstudio.adapt(corpus, base=base), corpus.documents["text"][0][:150]
    stream = lmstudio.score_text(model, text).stream
    probabilities = model.score_stream(stream).probabilities
    for position in np.flatnonzero(stream.tokens != START)[::5].tolist():
        distribution = model.predict_distribution(TokenStream.from_tokens(stream.tokens[:position]), position)
        assert distribution[stream.tokens[position]] == pytest.approx(probabilities[position], rel=1e-4)


def test_sentence_boundaries_are_not_visible(base, corpus):
    model, text = lmstudio.adapt(corpus, base=base), lmstudio.from_texts(["the nurse\nthe doctor\nthe dose"])
    prose, lines = (lmstudio.evaluate(model, text, split=split) for split in ("prose", "lines"))
    assert prose.log10 == pytest.approx(lines.log10, rel=1e-12)


def test_command_reports_the_base_and_saves_no_weights(command, base, corpus, tmp_path, monkeypatch):
    texts = corpus.documents["text"]
    (directory := tmp_path / "texts").mkdir()
    for index, text in enumerate(texts):
        (directory / f"{index}.txt").write_text(text, "utf-8")
    (test := tmp_path / "test.txt").write_text(texts[0], "utf-8")
    path = tmp_path / "adapted.lmmodel"
    result = command("adapt", directory, "--base", "tiny", "--test", test, "-o", path, "--json").json
    assert result["base_perplexity"] == pytest.approx(lmstudio.evaluate(base, test).perplexity)
    assert result["perplexity"] == pytest.approx(lmstudio.evaluate(path, test).perplexity)
    assert result["perplexity"] < result["base_perplexity"] / 2
    assert "Not counted" in result["notes"][1] and result["trained_on"] == 0

    lmstudio.save_project(
        lmstudio.Project((lmstudio.Item("1", "model", "Base", "", base, {}),)), tmp_path / "p.lmproj"
    )
    monkeypatch.setenv("LMSTUDIO_MODELS", str(tmp_path / "no models"))
    for model in (lmstudio.load_model(path), lmstudio.open_project(tmp_path / "p.lmproj").items[0].value):
        assert "not installed" in repr(model)
        with pytest.raises(MissingModelError, match="lmstudio models --fetch with the directory tiny"):
            lmstudio.predict(model)


def test_excerpts_are_bounded_and_spread(base):
    sentences = base.tokenizer.tokenize(lmstudio.sample().documents["text"].str.join("\n\n"))
    excerpts = sample_excerpts(sentences)
    assert 6000 < len(excerpts.tokens) < 8000 < len(sentences.tokens)
    last_excerpt = excerpts.tokens[excerpts.sentence_starts[-2] :].tobytes()
    assert sentences.tokens.tobytes().find(last_excerpt) > 0.9 * sentences.tokens.nbytes


def test_invalid_requests_are_rejected(base, corpus):
    with pytest.raises(OptionError, match="must be a pretrained model"):
        lmstudio.adapt(corpus, base=lmstudio.train(corpus))
    with pytest.raises(OptionError, match="has no option min-count"):
        lmstudio.adapt(corpus, base=base, min_count=2)
    with pytest.raises(InputError, match="too little to hold any back"):
        lmstudio.adapt(lmstudio.from_texts(["one sentence"]), base=base)
    assert lmstudio.adapt(lmstudio.from_texts(["שלום", "עולם"]), base=base, order=1).order == 1


def test_counts_improve_gpt2(real_models):
    texts = lmstudio.sample("hebrew").documents["text"]
    plan_options = {"held_out": lmstudio.from_texts([texts[0][:200]]), "base": "gpt2"}
    model, test = (
        lmstudio.adapt(lmstudio.from_texts(texts[2:]), **plan_options),
        lmstudio.from_texts([texts[1][:200]]),
    )
    assert lmstudio.evaluate(model, test).perplexity < 0.9 * lmstudio.evaluate(model.base, test).perplexity
