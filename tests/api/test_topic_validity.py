"""Tests the structure test, stability, cross-validation and outlier detection."""

import numpy as np
import pytest

import lmstudio
from lmstudio.charts.cross_table import build_label_table
from lmstudio.core.comparison.group_comparison import compute_label_agreement
from lmstudio.core.comparison.report import serialize_report
from lmstudio.core.topics import editing
from lmstudio.core.topics.clustering import NO_STRUCTURE_NOTE
from lmstudio.core.topics.metrics import compute_stability
from lmstudio.core.topics.projection import compute_document_map
from lmstudio.core.topics.result_tables import OUTLIER_REASON

PORTUGUESE = (
    "O menino chegou tarde a casa e a avó já tinha posto a mesa. Ninguém lhe perguntou onde estivera, "
    "mas o cão cheirou-lhe os sapatos durante muito tempo, como um doctor desconfiado, e depois foi dormir."
)


def shuffle_words(corpus, seed=0):
    words = [text.split() for text in corpus.documents["text"]]
    tokens = np.random.default_rng(seed).permutation(
        [word for document_words in words for word in document_words]
    )
    return lmstudio.from_texts(map(" ".join, np.split(tokens, np.cumsum(list(map(len, words)))[:-1])))


@pytest.fixture(scope="module")
def sample_clustering():
    return lmstudio.cluster(lmstudio.sample(), 5)


@pytest.mark.parametrize("seed", range(4))
def test_shuffling_removes_structure_and_stability(sample_clustering, seed):
    noise = lmstudio.cluster(shuffle_words(sample_clustering.corpus, seed), 5)
    assert (sample_clustering.structure, sample_clustering.notes) == (True, [])
    assert (noise.structure, noise.notes) == (False, [NO_STRUCTURE_NOTE])
    assert noise.stability.mean() < 0.75 < 0.9 < sample_clustering.stability.mean()


def test_shuffled_public_corpora_have_no_structure(data):
    for corpus in (
        data("small") / "shuffled.csv",
        shuffle_words(lmstudio.read(data("small") / "bbc-100.jsonl")),
    ):
        assert lmstudio.cluster(corpus).structure is False


def test_stability_is_mean_best_jaccard_index():
    others = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
    assert compute_stability(np.array([0, 0, 0, 1, 1]), 3, others) == pytest.approx([5 / 6, 5 / 6, 0])


def test_merged_topic_has_no_stability(sample_clustering):
    merged = editing.merge(sample_clustering, [1, 2])
    for result in (merged, lmstudio.run_again(merged)):
        assert np.isnan(result.stability).tolist() == [True, False, False, False]


def test_suggest_topics_is_seed_independent(sample_clustering):
    noise = shuffle_words(sample_clustering.corpus)
    assert lmstudio.suggest_topics(noise, seed=1) == lmstudio.suggest_topics(noise, seed=2)


def test_document_map_is_independent_of_topics(sample_clustering):
    other = lmstudio.cluster(sample_clustering.corpus, 9, seed=1)
    assert compute_document_map(other).points == pytest.approx(compute_document_map(sample_clustering).points)


def test_classify_flags_only_foreign_text_as_outlier():
    texts, labels = (lmstudio.sample().documents[column].to_list() for column in ("text", "label"))
    learned = lmstudio.learn(lmstudio.from_texts([*texts[::2], PORTUGUESE], [*labels[::2], None]))
    classified = lmstudio.classify(learned, lmstudio.from_texts([PORTUGUESE, *texts[1::2], "the doctor"]))
    assert classified.documents["words"][0] > 0
    assert classified.documents["reason"].to_list() == [OUTLIER_REASON] + [None] * 61
    assert classified.notes == ["1 of the documents got no topic, being like none of these."]
    assert learned.documents["reason"][-1] == OUTLIER_REASON


EXAMPLES = {
    "food": ["oven flour dough", "bake the dough in an oven", "flour and salt to bake"],
    "health": ["doctor patient fever", "a nurse saw the patient", "the doctor and the nurse"],
    "sport": ["goal match team", "our coach picks the team", "a match for the coach"],
}


def create_labeled_corpus(*example_counts):
    pairs = [
        (text, label)
        for (label, texts), count in zip(EXAMPLES.items(), example_counts, strict=True)
        for text in texts[:count]
    ]
    return lmstudio.from_texts(*map(list, zip(*pairs, strict=True)))


@pytest.mark.parametrize("example_counts", [(1, 1, 1), (3, 1, 1)])
def test_learn_reports_no_accuracy_without_enough_examples(example_counts):
    result = lmstudio.learn(create_labeled_corpus(*example_counts))
    assert (result.validation, result.summary, build_label_table(result)) == (
        None,
        "learnt from labels",
        None,
    )
    assert not {"accuracy", "nmi", "cross_validation"} & serialize_report(result).keys()
    assert result.notes[0].startswith("Accuracy cannot be estimated")
    assert lmstudio.run_again(editing.rename(result, 1, "Baking")).topics[0].name == "Baking"


def test_cross_validation_excludes_label_with_one_example():
    result = lmstudio.learn(create_labeled_corpus(3, 3, 1))
    assert result.validation.confusion.sum(axis=1).tolist() == [3, 3, 0]
    assert result.notes[0].endswith("1 label with too few distinct documents to cross-validate: sport.")


def test_learn_json_accuracy_is_cross_validated():
    texts = lmstudio.sample().documents["text"].to_list()
    labels = np.random.default_rng(0).choice(["a", "b"], len(texts)).tolist()
    output = serialize_report(lmstudio.learn(lmstudio.from_texts(texts, labels)))
    assert output["accuracy"] == output["cross_validation"]["accuracy"] < 0.7
    assert output["nmi"] < 0.1


@pytest.mark.parametrize("example_counts", [(1, 1, 1), (3, 0, 0)])
def test_label_agreement_is_none_for_unique_or_constant_labels(example_counts):
    assert compute_label_agreement(lmstudio.cluster(create_labeled_corpus(*example_counts), 2)) is None


@pytest.mark.parametrize(("copy_count", "suffix"), [(5, ""), (30, ""), (30, " Reference {}.")])
def test_duplicates_add_no_structure_or_topics_to_shuffled_documents(sample_clustering, copy_count, suffix):
    corpus = shuffle_words(sample_clustering.corpus)
    texts = corpus.documents["text"].to_list()
    duplicates = [max(texts, key=len) + suffix.format(index) for index in range(copy_count)]
    clustering = lmstudio.cluster(lmstudio.from_texts(texts + duplicates))
    assert clustering.structure is False
    assert len(clustering.topics) <= lmstudio.suggest_topics(corpus).suggested + 2


@pytest.mark.parametrize("text", [PORTUGUESE, "the bus was late"], ids=["long", "short"])
def test_identical_rows_have_no_structure(text):
    assert lmstudio.cluster(lmstudio.from_texts([text] * 30)).structure is False


def test_common_short_answers_have_structure():
    answers = ["too expensive", "late delivery", "rude staff"]
    assert lmstudio.cluster(lmstudio.from_texts(answers * 20), 3).structure is True
