import subprocess
import sys

import numpy as np
import pytest
from support.synthetic_corpora import write_topic_directory

import lmstudio
from lmstudio.api import stop_words
from lmstudio.api.topics import is_stale
from lmstudio.core.comparison.report import serialize_report
from lmstudio.core.errors import Cancelled, InputError, OptionError
from lmstudio.core.serialization import container
from lmstudio.core.text.stop_lists import read_stop_list_text
from lmstudio.core.topics import editing
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.training import PartialClustering, TooFewDocumentsError, run_random_baseline


@pytest.fixture
def directory(tmp_path):
    return write_topic_directory(tmp_path / "texts")


def fit_vocabulary(texts, **options):
    return set(lmstudio.cluster(lmstudio.from_texts(texts), 1, **options).model.vocabulary.words[3:])


@pytest.mark.parametrize(("language", "k"), [("english", 5), ("hebrew", 3)])
def test_cluster_recovers_sample_labels_without_k(language, k):
    clustering = lmstudio.cluster(lmstudio.sample(language))
    assert (len(clustering.topics), clustering.against().accuracy) == (k, 1)


def test_cluster_ignores_labels():
    sample = lmstudio.sample()
    unlabeled = lmstudio.cluster(lmstudio.from_texts(sample.documents["text"]), 8)
    assert unlabeled.assignments.tolist() == lmstudio.cluster(sample, 8).assignments.tolist()
    assert unlabeled.against() is None


def test_cluster_reports_empty_topics():
    clustering = lmstudio.cluster(
        lmstudio.from_texts(["red wine"] * 3 + ["stars shine far away " * 20_000]), 4
    )
    assert clustering.sizes.tolist() == [3, 1, 0, 0]
    assert clustering.notes == ["2 of the 4 topics came out empty: 3, 4."]
    assert clustering.documents["runner_up"].to_list() == [2, 2, 2, 1]
    assert np.isfinite(clustering.documents.select("lead", "posterior", "log_probability").to_numpy()).all()


def test_too_few_documents_error_suggests_valid_options():
    corpus = lmstudio.from_texts(lmstudio.sample().documents["text"].gather([0, 60]))
    with pytest.raises(TooFewDocumentsError, match=r"5 topics need at least 5 documents.* has 2 ") as error:
        lmstudio.cluster(corpus, 5, whole_documents=True)
    assert lmstudio.cluster(corpus, 5, **error.value.suggested_options).sizes.all()


def test_table_has_topic_or_reason_for_every_row(tmp_path):
    table = tmp_path / "answers.csv"
    table.write_text("id,Topic,answer\n007,NA,late bus\n8,x,the of\n9,x,!!!\n10,y,rude driver\n")
    rows = lmstudio.cluster(table, 2, text_column="answer").table()
    assert rows.columns[:4] == ["id", "Topic", "answer", "lmstudio_topic"]
    assert rows.row(0)[:3] == ("007", "NA", "late bus")
    assert sorted(rows["lmstudio_topic"].gather([0, 3])) == [1, 2]
    assert rows["lmstudio_topic"].is_null().to_list() == [False, True, True, False]
    assert "stop words" in rows["reason"][1]
    assert "punctuation" in rows["reason"][2]


def test_table_has_one_row_per_passage(tmp_path):
    (tmp_path / "notes.csv").write_text("who,text\nAnn,Red wine here. Late bus there.\n")
    rows = lmstudio.cluster(tmp_path / "notes.csv", 2, text_column="text", passage_words=3).table()
    assert rows.select("who", "passage").rows() == [("Ann", "Red wine here."), ("Ann", "Late bus there.")]


def test_partial_clustering_can_be_finalized(directory):
    corpus, partial_results = lmstudio.read(directory), []

    def record_partial(stage, fraction=None, partial=None):
        partial_results.extend([partial] * isinstance(partial, PartialClustering))

    completed = lmstudio.cluster(corpus, 3, progress=record_partial)
    for partial_result in (partial_results[0], partial_results[-1]):
        finalized = partial_result.finalize(lambda *_: None)
        assert finalized.assignments.tolist() == completed.assignments.tolist()
        assert finalized.summary == "stopped early"


def test_cancellation_does_not_affect_next_run(directory):
    def cancel(stage, fraction=None, partial=None):
        if stage == "Searching":
            raise Cancelled

    for _ in range(2):
        with pytest.raises(Cancelled):
            lmstudio.cluster(directory, 3, progress=cancel)
    assert lmstudio.cluster(directory, 3).sizes.tolist() == [12, 10, 8]


def test_search_outperforms_random_baseline():
    clustering = lmstudio.cluster(lmstudio.sample(), 5)
    best = clustering.convergence.traces[clustering.convergence.best_index]
    assert run_random_baseline(clustering).objective[-1] < best.objective[-1]


def test_pins_name_topics(directory):
    clustering = lmstudio.cluster(directory, 3, pins={"sport/00.txt": "Games", 0: "Baking"})
    assert set(clustering.members("Games")["label"]) == {"sport"}
    assert clustering.members("Baking").height == 12
    with pytest.raises(OptionError, match="pinned to 2 topics"):
        lmstudio.cluster(directory, 1, pins={0: "a", 1: "b"})


def test_singleton_words_are_pruned_unless_documents_become_empty():
    unique = [f"word{number}" for number in range(60)]
    assert fit_vocabulary([f"bus {word}" for word in unique]) == {"bus"}
    assert fit_vocabulary(["bus", "bus", *unique]) == {"bus", *unique}


def test_stop_lists_match_detected_language():
    assert fit_vocabulary(["The man and his son die in the war, as it was"]) == {"man", "son", "die", "war"}
    assert fit_vocabulary(["Der Hund war mit den Kindern in die Stadt gegangen"]) == {
        "hund",
        "kindern",
        "stadt",
        "gegangen",
    }
    assert fit_vocabulary(["the bread", "זֶה הַלֶּחֶם"]) == {"bread", "הלחם"}
    assert fit_vocabulary(["The bread"], stop_words="none", keep_case=True) == {"The", "bread"}
    assert fit_vocabulary(["The bread"], keep_case=True) == {"bread"}


def test_stop_list_accepts_bom_and_crlf(tmp_path):
    (tmp_path / "mine.txt").write_bytes("\ufeffRed  \r\nCAFÉ \r\n# wine\r\nDon’t".encode())
    assert fit_vocabulary(["the red café wine don't"], stop_words=tmp_path / "mine.txt") == {"the", "wine"}


def test_new_stop_word_makes_clustering_stale(directory):
    clustering = editing.ignore_word(lmstudio.cluster(directory, 3), "salt")
    stop_words.save_stop_list("english", read_stop_list_text("english") + "\nabsent")
    assert not is_stale(clustering)
    stop_words.save_stop_list("english", read_stop_list_text("english") + "\nOven")
    assert is_stale(clustering)
    rerun = lmstudio.run_again(clustering)
    assert not is_stale(rerun)
    assert "oven" not in rerun.model.vocabulary.words
    stop_words.save_stop_list("english", None)
    assert not is_stale(clustering)


def test_learn_classifies_unlabeled_and_cross_validates():
    texts = lmstudio.sample().documents["text"]
    labels = lmstudio.sample().documents["label"].to_list()
    learned = lmstudio.learn(lmstudio.from_texts(texts, [None, *labels[1:]]))
    assert learned.documents["topic_name"].to_list() == labels
    assert learned.validation.confusion.sum(axis=1).tolist() == [23, 24, 24, 24, 24]
    assert learned.validation.accuracy > 0.9
    shuffled = np.random.default_rng(0).permutation(labels)
    assert lmstudio.learn(lmstudio.from_texts(texts, shuffled)).validation.accuracy < 0.4


def test_learn_requires_two_labels():
    with pytest.raises(InputError, match="labels, got 1"):
        lmstudio.learn(lmstudio.from_texts(["red", "blue"], ["a", "a"]))


def test_saved_model_omits_documents_and_classifies_identically(directory, tmp_path):
    clustering, path = lmstudio.cluster(directory, 3, keep_case=True), tmp_path / "a.lmtopics"
    lmstudio.export(clustering, path)
    assert b"00.txt" not in path.read_bytes()
    documents = lmstudio.classify(path, directory).documents
    assert documents.drop("posterior").equals(clustering.documents.drop("posterior"))
    classified = lmstudio.classify(path, lmstudio.from_texts(["fever", "FEVER", "zebra"]))
    assert classified.documents["topic"].to_list() == [2, None, None]


def test_clustering_round_trips(directory, tmp_path):
    for clustering in (editing.move(lmstudio.cluster(directory), [0], 2), lmstudio.learn(directory)):
        with (tmp_path / "whole").open("wb") as file:
            container.write_container(file, "lmproject", clustering)
        assert serialize_report(
            container.load_container(tmp_path / "whole", "lmproject", Clustering)
        ) == serialize_report(clustering)


def test_directory_export_copies_without_overwriting(directory, tmp_path):
    clustering = editing.rename(lmstudio.cluster(directory, 3), 1, "../a: b")
    (directory / "food" / "01.txt").unlink()
    target = tmp_path / "sorted"
    assert lmstudio.copy_into_folders(clustering, target) == 30
    assert [len(list(topic.iterdir())) for topic in sorted(target.iterdir())] == [12, 10, 8]
    assert (target / "1 .._a_ b" / "food_00.txt").read_bytes() == (directory / "food" / "00.txt").read_bytes()
    assert (target / "1 .._a_ b" / "food_01.txt").read_text() == clustering.corpus.documents["text"][1]
    with pytest.raises(InputError, match="not an empty folder"):
        lmstudio.copy_into_folders(clustering, target)


def test_cancelled_directory_export_leaves_no_files(directory, tmp_path):
    def cancel(stage, fraction=None, partial=None):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        lmstudio.copy_into_folders(lmstudio.cluster(directory, 3), tmp_path / "sorted", progress=cancel)
    assert not (tmp_path / "sorted").exists()


def test_directory_export_replaces_staging_of_killed_process(directory, tmp_path):
    target = tmp_path / "sorted"
    script = (
        "import os, pathlib, sys; from lmstudio.core.files import create_staging_directory\n"
        "with create_staging_directory(pathlib.Path(sys.argv[1])) as path: (path / 'a').touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, target], check=True)
    assert len(list(target.iterdir())) == 1
    assert lmstudio.copy_into_folders(lmstudio.cluster(directory, 3), target) == 30
    assert [path.name[0] for path in sorted(target.iterdir())] == ["1", "2", "3"]


def sample_random_texts(count, words):
    rng = np.random.default_rng(0)
    return [" ".join(f"w{n}x" for n in rng.choice(rng.integers(5000, size=30), words)) for _ in range(count)]


@pytest.mark.parametrize(("copies", "options"), [(2, {}), (1, {"passage_words": 30})])
def test_duplicates_and_passages_share_one_fold(copies, options):
    texts, labels = sample_random_texts(500, 90), list(np.random.default_rng(1).choice(["a", "b"], 500))
    learned = lmstudio.learn(lmstudio.from_texts(texts * copies, labels * copies, **options))
    assert learned.validation.confusion.sum() >= 1000
    assert learned.validation.accuracy < 0.57


@pytest.mark.parametrize(("copies", "options"), [(2, {}), (1, {"passage_words": 100})])
def test_random_labels_give_chance_accuracy(data, copies, options):
    rng = np.random.default_rng(0)
    texts = lmstudio.read(data("bbc")).documents["text"].sample(500, seed=0).to_list()
    labels = list(rng.choice(["a", "b"], 500))
    learned = lmstudio.learn(lmstudio.from_texts(texts * copies, labels * copies, **options))
    assert learned.validation.accuracy < 0.57


def test_rerun_includes_added_documents(directory):
    clustering = editing.move(
        editing.rename(lmstudio.cluster(directory, 3), 1, "Baking"), ["sport/00.txt"], 2
    )
    assert not is_stale(clustering, lmstudio.read(directory))
    (directory / "food" / "0.txt").write_text("flour and dough in the oven")
    updated_corpus = lmstudio.read(directory)
    assert is_stale(clustering, updated_corpus)
    rerun = lmstudio.run_again(clustering, corpus=updated_corpus)
    assert rerun.members("Baking").height == 13
    assert rerun.documents.filter("pinned").select("id", "topic").rows() == [("sport/00.txt", 2)]


def test_rerun_of_learned_topics_preserves_names(directory):
    rerun = lmstudio.run_again(editing.rename(lmstudio.learn(directory), "food", "Baking"), ignore="oven")
    assert (rerun.origin, rerun.topics[0].name, rerun.validation.accuracy) == ("learnt", "Baking", 1)
    assert "oven" not in rerun.model.vocabulary.words


def test_classify_defaults_to_training_text_column(tmp_path):
    rows = "the late bus again,a rude driver again\nthe warm soup today,the cold bread today\n"
    (tmp_path / "old.csv").write_text("likes,dislikes\n" + rows)
    (tmp_path / "other.csv").write_text("text\nrude driver\ncold bread\n")
    clustering = lmstudio.cluster(tmp_path / "old.csv", 2, text_column="dislikes")
    for name in ("old.csv", "other.csv"):
        assert (
            lmstudio.classify(clustering, tmp_path / name).assignments.tolist()
            == clustering.assignments.tolist()
        )
    assert (
        lmstudio.classify(clustering, tmp_path / "old.csv", text_column="likes").corpus.documents["text"][0][
            0
        ]
        == "t"
    )
