import os
import random
import shutil
from contextlib import suppress

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from support.tiny_encoder import WORDS, sample_short_texts, write_tiny_encoder

import lmstudio
from lmstudio.api import encoders
from lmstudio.api.topics import explain_document, explain_text, get_missing_encoder
from lmstudio.core.errors import OptionError
from lmstudio.core.serialization import container
from lmstudio.core.topics import editing
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.encoder_registry import MissingEncoderError
from lmstudio.core.topics.projection import compute_document_map
from lmstudio.core.topics.result_tables import OUTLIER_REASON
from lmstudio.core.topics.training import TooFewDocumentsError, run_random_baseline


@pytest.fixture
def encoder(tmp_path):
    return write_tiny_encoder(tmp_path / "tiny")


@pytest.fixture
def corpus():
    return lmstudio.from_texts(*sample_short_texts(90))


@pytest.fixture
def clustering(corpus, encoder):
    return lmstudio.cluster(corpus, 3, encoder=encoder)


def test_embeddings_recover_topics_that_counts_miss(corpus, encoder):
    clustering = lmstudio.cluster(corpus, encoder=encoder)
    assert (len(clustering.topics), clustering.against().accuracy, clustering.structure) == (3, 1, True)
    assert clustering.stability.min() > 0.9
    assert lmstudio.cluster(corpus, 3).against().nmi < 0.3


def test_shuffled_words_have_no_embedding_structure(corpus, encoder):
    words = np.random.default_rng(0).permutation(" ".join(corpus.documents["text"]).split())
    shuffled = lmstudio.from_texts(" ".join(row) for row in words.reshape(90, -1))
    assert lmstudio.cluster(shuffled, 3, encoder=encoder).structure is False


def test_cluster_is_independent_of_document_order(corpus, encoder):
    forward, backward = (
        lmstudio.cluster(lmstudio.from_texts(texts), 7, encoder=encoder)
        for texts in (corpus.documents["text"], corpus.documents["text"].reverse())
    )
    assert forward.assignments.tolist() == backward.assignments[::-1].tolist()


def test_final_model_matches_dense_reference(clustering):
    mixture, vectors = clustering.model.mixture, clustering.vectors.astype(float)
    counts = clustering.histograms.multiply(np.eye(clustering.histograms.word_count))
    sums = vectors.T @ clustering.compute_posteriors()
    log_joint = np.log(mixture.priors) + counts @ np.log(mixture.word_probabilities)
    log_joint += mixture.kappa * vectors @ (sums / np.linalg.norm(sums, axis=0))
    assert log_joint.argmax(axis=1).tolist() == clustering.assignments.tolist()
    assert np.diff(np.sort(log_joint))[:, -1] / 3 == pytest.approx(
        clustering.documents["lead"].to_numpy(), rel=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_em_objective_is_monotonic_with_embeddings(corpus, encoder, seed):
    clustering = lmstudio.cluster(corpus, 5, encoder=encoder, pins={0: "Food"})
    objective = run_random_baseline(clustering, seed).objective
    assert len(objective) > 2
    assert np.diff(objective).min() > -1e-6


def test_attribution_includes_embedding_terms(clustering):
    for row in range(5):
        attribution = explain_document(clustering, row)
        assert (
            attribution.prior_term + attribution.terms.sum() + attribution.rest_term
        ) / 3 == pytest.approx(clustering.documents["lead"][row])
        assert abs(attribution.rest_term) < attribution.terms.sum() / 2
        assert explain_text(clustering, attribution.text).terms == pytest.approx(attribution.terms, abs=1e-3)


def test_learned_model_classifies_unseen_words_and_flags_outliers(encoder, tmp_path):
    learned = lmstudio.learn(lmstudio.from_texts(*sample_short_texts(30)), encoder=encoder)
    assert learned.validation.accuracy == 1
    lmstudio.export(learned, tmp_path / "a.lmtopics")
    assert str(tmp_path).encode() not in (tmp_path / "a.lmtopics").read_bytes()
    texts, labels = sample_short_texts(60, seed=1)
    others = [*sample_short_texts(20, ["stars"])[0], "the", "N/A"]
    documents = lmstudio.classify(tmp_path / "a.lmtopics", lmstudio.from_texts(texts + others)).documents
    assert documents["topic_name"][:60].to_list() == labels
    assert (documents["words"][:60] == 0).any()
    outlier_rows = (documents["reason"] == OUTLIER_REASON).arg_true().to_list()
    assert len(outlier_rows) > 10 and set(outlier_rows) <= set(range(60, 80))
    assert documents["topic"][80:].is_null().all()
    assert explain_text(learned, others[outlier_rows[0] - 60]).is_outlier


def test_edits_and_pins_use_embeddings(corpus, encoder, clustering):
    merged = editing.merge(clustering, [1, 2])
    assert merged.model.mixture.vector_sums[:, 0] == pytest.approx(
        clustering.model.mixture.vector_sums[:, :2].sum(1)
    )
    assert editing.split(merged, 1).finest.against().accuracy == 1
    seeded = lmstudio.run_again(editing.move(lmstudio.cluster(corpus, 2, encoder=encoder), [0, 3], "Food"))
    assert set(seeded.members("Food")["label"]) == {"food"}
    assert seeded.members("Food").height > 10


def test_result_loads_without_encoder(clustering, corpus, encoder, tmp_path):
    lmstudio.export(clustering, tmp_path / "a.lmtopics")
    with (tmp_path / "whole").open("wb") as file:
        container.write_container(file, "lmproject", clustering)
    shutil.rmtree(encoders.encoder_home())
    encoder.rename(tmp_path / "elsewhere")
    model = lmstudio.load_topics(tmp_path / "a.lmtopics")
    assert (model.encoder, get_missing_encoder(model).revision) == (
        "tiny",
        clustering.model.encoder_reference.revision,
    )
    with pytest.raises(MissingEncoderError, match="lmstudio encoders --fetch"):
        lmstudio.classify(model, corpus)
    loaded = container.load_container(tmp_path / "whole", "lmproject", Clustering)
    assert loaded.documents.equals(clustering.documents)
    assert explain_document(loaded, 0).lead == pytest.approx(clustering.documents["lead"][0])
    assert lmstudio.run_again(loaded).against().accuracy == 1
    encoders.fetch(tmp_path / "elsewhere")
    documents = lmstudio.classify(model, corpus).documents
    assert documents.drop("posterior").equals(clustering.documents.drop("posterior"))


def test_textbook_rerun_drops_encoder(clustering):
    assert lmstudio.run_again(clustering, textbook=True, encoder="auto").model.encoder is None


def test_passages_are_embedded(encoder):
    texts = [". ".join(sample_short_texts(60, fields)[0]) for fields in (["food"], ["sport"])]
    clustering = lmstudio.cluster(lmstudio.from_texts(texts), 3, encoder=encoder)
    assert clustering.passages.vectors.shape[0] == len(clustering.passage_sources) > 5
    assert explain_document(clustering, 0).lead == pytest.approx(clustering.documents["lead"][0])


@pytest.mark.parametrize("texts", [["foodbb"], ["foodbb"] * 12, ["foodbb", "sportbb", "", "the"]])
def test_tiny_corpora_give_finite_results(texts, encoder):
    clustering = lmstudio.cluster(lmstudio.from_texts(texts), min(len(texts), 2), encoder=encoder)
    assert np.isfinite(clustering.compute_posteriors()).all()


@pytest.mark.parametrize(("name", "k", "min_nmi"), [("headlines-500", 5, 0.55), ("sib-hebrew", 7, 0.42)])
def test_pretrained_encoders_recover_published_labels(real_encoders, data, name, k, min_nmi):
    clustering = lmstudio.cluster(data("small") / f"{name}.jsonl", k)
    assert clustering.structure
    assert clustering.against().nmi > min_nmi


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 8))))
def test_random_edit_sequences_round_trip(encoder, tmp_path, seed):
    rng = random.Random(seed)
    words = ["the", "N/A", "!", "teams", "team", "a@b.org", "שלום", *WORDS["food"][:4], *WORDS["sport"][:4]]
    lengths = rng.choice([(0, 1, 2, 5), (3, 30), (0, 1700, 1800, 1900)])
    texts = [" ".join(rng.choices(words, k=rng.choice(lengths))) for _ in range(rng.randint(1, 14))]
    corpus = lmstudio.from_texts(
        [*texts, "teams foodbb", "sportbb"], [*rng.choices(["a", None], k=len(texts)), "a", "b"]
    )
    options = {"encoder": rng.choice([encoder, "none"]), "lemmas": rng.choice(["english", "none"])}
    result = (
        lmstudio.cluster(corpus, rng.choice([None, 1, 2]), **options)
        if seed % 4
        else lmstudio.learn(corpus, **options)
    )
    steps = [
        lambda clustering: editing.move(clustering, [len(texts)], "New"),
        lambda clustering: editing.merge(clustering, [topic.id for topic in clustering.topics[:2]]),
        lambda clustering: editing.split(clustering, clustering.topics[0].id),
        lambda clustering: editing.ignore_word(clustering, "teams"),
        lambda clustering: lmstudio.classify(clustering, corpus),
        lmstudio.run_again,
    ]
    for step in rng.sample(steps, 4):
        with suppress(OptionError, TooFewDocumentsError):
            result = step(result)
        with (tmp_path / "whole").open("wb") as file:
            container.write_container(file, "lmproject", result)
        loaded = container.load_container(tmp_path / "whole", "lmproject", Clustering)
        assert_frame_equal(loaded.documents, result.documents)
        for row, margin in result.documents.select("row", "lead").drop_nulls().head(3).rows():
            assert explain_document(loaded, row).lead == pytest.approx(margin, abs=1e-6)
    assert np.isfinite(compute_document_map(result).points).all()
