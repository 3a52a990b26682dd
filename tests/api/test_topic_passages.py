"""Tests the clustering of long documents by passage."""

import random

import numpy as np
import pytest
from support.synthetic_corpora import WORDS

import lmstudio
from lmstudio.api.topics import explain_document
from lmstudio.core.serialization import container
from lmstudio.core.topics import editing
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.training import TooFewDocumentsError

# Each document's number of passages about food, health and sport.
PASSAGE_COUNTS = [(9, 3, 0), (0, 8, 4), (2, 0, 10), (12, 0, 0)]


def sample_long_text(passage_counts, seed):
    rng = random.Random(seed)
    fields = [
        words.split()
        for words, count in zip(WORDS.values(), passage_counts, strict=True)
        for _ in range(count)
    ]
    return " ".join(" ".join(rng.choices(words, k=150)).capitalize() + "." for words in fields)


@pytest.fixture(scope="module")
def clustering():
    return lmstudio.cluster(
        lmstudio.from_texts(
            sample_long_text(passage_counts, seed) for seed, passage_counts in enumerate(PASSAGE_COUNTS)
        )
    )


def test_documents_get_shares_and_main_topic(clustering):
    assert clustering.passages.sizes.tolist() == [23, 14, 11]
    assert clustering.shares == pytest.approx(np.array(PASSAGE_COUNTS)[:, [0, 2, 1]] / 12)
    assert clustering.documents["topic"].to_list() == [1, 3, 2, 1]
    assert clustering.documents["shares"].to_list() == clustering.shares.tolist()
    assert clustering.table().height == 4
    assert explain_document(clustering, 0).lead == pytest.approx(clustering.documents["lead"][0])


@pytest.mark.parametrize("options", [{"whole_documents": True}, {"textbook": True}, {"passage_words": 1600}])
def test_options_disable_passage_splitting(clustering, options):
    assert lmstudio.cluster(clustering.corpus, 2, **options).passages is None


def test_classify_uses_model_passage_length(clustering):
    classified = lmstudio.classify(
        clustering, lmstudio.from_texts([sample_long_text((1, 3, 0), 9), "fever", ""])
    )
    assert classified.shares.tolist() == [[0.25, 0, 0.75], [0, 0, 1], [0, 0, 0]]
    assert classified.documents["topic"].to_list() == [3, 3, None]


def test_passage_edits_propagate_to_documents(clustering):
    merged = editing.merge(clustering, [2, 3])
    assert merged.shares[1].tolist() == [0, 1]
    assert editing.split(merged, 2).finest.shares == pytest.approx(clustering.shares)
    moved = editing.move(editing.move(clustering, ["2"], 2), ["4#1"], 3)
    assert moved.shares[3] == pytest.approx(np.array([11, 0, 1]) / 12)
    for result in (moved, lmstudio.run_again(editing.rename(moved, 2, "Games"))):
        assert result.shares[1].tolist() == [0, 1, 0]
        assert result.pinned.tolist() == [False, True, False, False]
    assert not editing.unpin(moved, [1, 3]).passages.pinned.any()
    assert editing.ignore_word(clustering, "oven").shares == pytest.approx(clustering.shares)


def test_rerun_toggles_passage_splitting(clustering):
    unsplit = lmstudio.run_again(editing.move(clustering, [1], 3), whole_documents=True)
    assert (unsplit.passages, unsplit.assignments[1], unsplit.pinned.sum()) == (None, 2, 1)
    assert lmstudio.run_again(unsplit, whole_documents=False).passages.pinned.sum() == 12


def test_passage_clustering_round_trips(clustering, tmp_path):
    with (tmp_path / "whole").open("wb") as file:
        container.write_container(file, "lmproject", clustering)
    assert container.load_container(tmp_path / "whole", "lmproject", Clustering).documents.equals(
        clustering.documents
    )


def test_few_documents_are_split_unless_line_list():
    texts = lmstudio.sample().documents["text"]
    clustering = lmstudio.cluster(lmstudio.from_texts([" ".join(texts[:4]), " ".join(texts[60:64])]), 5)
    assert clustering.passages.sizes.all()
    assert clustering.shares.sum(axis=1) == pytest.approx([1, 1])
    with pytest.raises(TooFewDocumentsError) as error:
        lmstudio.cluster(lmstudio.from_texts("late bus\nrude driver\n" * 30), 2)
    assert error.value.suggested_options == {"documents": "lines"}
