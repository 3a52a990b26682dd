"""Added documents, new topics and the probability of belonging to no topic."""

import numpy as np
import polars as pl
import pytest

import lmstudio
from lmstudio.api.topics import find_new_topics
from lmstudio.core.errors import OptionError
from lmstudio.core.topics import editing


def to_corpus(*frames):
    documents = pl.concat(frames)
    return lmstudio.from_texts(documents["text"], documents["label"])


def get_new_labels(clustering):
    new_ids = [topic.id for topic in clustering.topics if topic.is_new]
    return clustering.documents.filter(pl.col("topic").is_in(new_ids))["label"].to_list()


@pytest.fixture(scope="module")
def parts():
    """Return earlier documents, added ones on the same subjects, and added ones on sport."""
    documents = lmstudio.sample().documents.select("text", "label")
    known = documents.filter(pl.col("label") != "Sport").with_row_index()
    is_added = pl.col("index") % 6 == 0
    return (
        known.filter(~is_added).drop("index"),
        known.filter(is_added).drop("index"),
        documents.filter(label="Sport"),
    )


@pytest.fixture(scope="module")
def clustering(parts):
    return lmstudio.cluster(to_corpus(parts[0]), 4, encoder="none")


def test_unseen_subject_becomes_new_topic(clustering, parts, tmp_path):
    result = find_new_topics(clustering, to_corpus(*parts[1:]))
    labels = get_new_labels(result)
    assert labels.count("Sport") >= 18
    assert len(labels) - labels.count("Sport") <= 2
    assert result.topics[:4] == clustering.topics
    lmstudio.export(result, tmp_path / "extended.lmtopics")
    classified = lmstudio.classify(
        tmp_path / "extended.lmtopics", lmstudio.from_texts(["The coach and the players"])
    )
    assert classified.documents["topic"][0] == 5


@pytest.mark.parametrize("copies", [1, 8])
def test_documents_of_known_topics_make_no_new_topic(clustering, parts, copies):
    assert not get_new_labels(
        find_new_topics(clustering, to_corpus(*[parts[1]] * copies, *[parts[2][:1]] * copies))
    )


@pytest.mark.parametrize("texts", [["the"], ["", "zzyzx"], ["red wine"] * 9])
def test_tiny_input_makes_no_new_topic(clustering, texts):
    assert find_new_topics(clustering, lmstudio.from_texts(texts)).topics == clustering.topics


def test_textbook_model_cannot_find_new_topics(parts):
    with pytest.raises(OptionError, match="textbook"):
        find_new_topics(lmstudio.cluster(to_corpus(parts[0]), 2, textbook=True), to_corpus(parts[1]))


def test_adding_documents_keeps_earlier_assignments(clustering, parts):
    wrong_topic = clustering.documents["runner_up"][0]
    edited = editing.unpin(editing.move(clustering, [0], wrong_topic), [0])
    extended = lmstudio.run_again(edited, corpus=to_corpus(*parts))
    extended.validate()
    assert extended.documents["topic"][:80].to_list() == edited.documents["topic"].to_list()
    assert get_new_labels(extended).count("Sport") >= 18
    assert "Added 40 documents; the earlier ones kept their topics." in extended.notes
    rerun = lmstudio.run_again(extended)
    moved_count = (rerun.documents["topic"] != extended.documents["topic"]).sum()
    assert rerun.moved_count == moved_count > 0
    assert any(note.startswith(f"Running again moved {moved_count} document") for note in rerun.notes)


def test_posterior_allows_for_no_topic(clustering, parts):
    known, unseen = (
        lmstudio.classify(clustering, to_corpus(part)).documents["posterior"] for part in parts[1:]
    )
    assert known.max() < 0.99
    assert unseen.median() < known.median()
    assert np.max(lmstudio.explain_text(clustering, parts[1]["text"][0]).posterior) == pytest.approx(known[0])


def test_bank_questions_become_new_topics(data, real_encoders):
    result = find_new_topics(
        lmstudio.cluster(data("coding") / "tickets-jan.csv"), data("coding") / "tickets-feb.csv"
    )
    is_new = np.array([*(topic.is_new for topic in result.topics), False])[result.assignments]
    assert is_new[300:].sum() >= 52
    assert is_new[:300].sum() <= 10


def test_rerun_keeps_documents_of_new_topics(data, real_encoders):
    paths = [data("coding") / f"tickets-{month}.csv" for month in ("jan", "feb")]
    extended = lmstudio.run_again(lmstudio.cluster(paths[0]), corpus=lmstudio.read(paths))
    is_new = np.array([*(topic.is_new for topic in extended.topics), False])[extended.assignments]
    rerun = lmstudio.run_again(extended)
    assert is_new.sum() >= 52
    assert np.array_equal(rerun.assignments[is_new], extended.assignments[is_new])
    assert not rerun.pinned.any()
