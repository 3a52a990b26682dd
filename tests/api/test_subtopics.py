"""Subtopics, on a synthetic corpus in which two of three topics have planted subtopics."""

import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner

import lmstudio
from lmstudio.cli.cluster import command
from lmstudio.core.errors import OptionError
from lmstudio.core.topics import editing

LEAVES = ["aa", "ab", "ac", "ba", "bb", "cc"]


def generate_texts(seed, size=40):
    """Return texts and labels. Half of a text's words belong to its topic, and half to its leaf."""
    rng, labels = np.random.default_rng(seed), np.repeat([*LEAVES, "cc"], size)
    suffixes = ["".join(letters) for letters in product("klmn", "opqr")]
    texts = [
        " ".join(f"z{prefix}{suffix}" for prefix in (label[0], label) for suffix in rng.choice(suffixes, 7))
        for label in labels
    ]
    return texts, labels.tolist()


def fit_clustering(texts, labels, k=3, **options):
    return lmstudio.cluster(lmstudio.from_texts(texts, labels), k, encoder="none", lemmas="none", **options)


def get_tree(clustering):
    """Return the sorted labels of each topic's leaves."""
    return sorted(
        sorted(
            "+".join(sorted(set(clustering.members(leaf.id)["label"])))
            for leaf in clustering.model.get_subtopics(topic.id) or [topic]
        )
        for topic in clustering.topics
    )


def find_leaf(clustering, label):
    return clustering.finest.documents.filter(label=label)["topic"][0]


def find_topic(clustering, label):
    return clustering.documents.filter(label=label)["topic"][0]


@pytest.fixture(scope="module")
def clustering():
    return fit_clustering(*generate_texts(0))


def test_cluster_finds_planted_subtopics(clustering):
    assert get_tree(clustering) == [["aa", "ab", "ac"], ["ba", "bb"], ["cc"]]
    assert clustering.at_level("subtopics").against().nmi == pytest.approx(1)
    assert clustering.documents.filter(label="cc")["subtopic"].is_null().all()
    assert {"subtopic", "subtopic_name"} <= set(clustering.table().columns)
    assert len({node.name for node in clustering.model.nodes}) == 8


def test_subtopics_option_disables_search():
    flat = fit_clustering(*generate_texts(0), subtopics=False)
    assert flat.finest is flat
    assert "subtopic" not in flat.table().columns
    assert len(lmstudio.run_again(flat, subtopics=True).subtopics) == 5


@pytest.mark.parametrize("seed", range(3))
def test_topic_with_shuffled_words_has_no_subtopics(seed):
    texts, labels = generate_texts(seed)
    words = np.random.default_rng(seed).permutation(" ".join(texts[:120]).split())
    texts[:120] = map(" ".join, words.reshape(120, -1))
    assert get_tree(fit_clustering(texts, labels)) == [["aa+ab+ac"], ["ba", "bb"], ["cc"]]


def test_duplicates_make_no_subtopics():
    texts, labels = generate_texts(1, 5)
    assert not fit_clustering(texts * 20, labels * 20).subtopics


def test_subtopics_are_independent_of_document_order(clustering):
    texts, labels = generate_texts(0)
    reversed_result = fit_clustering(texts[::-1], labels[::-1])
    assert reversed_result.model.nodes == clustering.model.nodes
    assert reversed_result.leaf_assignments[::-1].tolist() == clustering.leaf_assignments.tolist()


def test_saved_model_classifies_into_subtopics(clustering, tmp_path):
    lmstudio.export(clustering, tmp_path / "tree.lmtopics")
    classified = lmstudio.classify(tmp_path / "tree.lmtopics", lmstudio.from_texts(*generate_texts(5, 3)))
    assert classified.model.nodes == clustering.model.nodes
    assert get_tree(classified) == get_tree(clustering)


def test_attribution_matches_lead_with_subtopics(clustering):
    for row in (0, 130, 270):
        assert lmstudio.explain_document(clustering, row).lead == pytest.approx(
            clustering.documents["lead"][row]
        )


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda c: editing.regroup(c, find_leaf(c, "aa"), find_topic(c, "cc")), "aa cc|ab ac|ba bb"),
        (lambda c: editing.regroup(c, find_leaf(c, "ba"), find_leaf(c, "aa")), "aa ab ac ba|bb|cc"),
        (lambda c: editing.regroup(c, find_topic(c, "ba"), find_topic(c, "cc")), "aa ab ac|ba bb cc"),
        (lambda c: editing.regroup(c, find_leaf(c, "ba"), None), "aa ab ac|ba|bb|cc"),
        (lambda c: editing.merge(c, [find_leaf(c, "ba"), find_leaf(c, "bb")]), "aa ab ac|ba+bb|cc"),
        (lambda c: editing.merge(c, [find_leaf(c, "aa"), find_topic(c, "ba")]), "aa+ba+bb ab ac|cc"),
        (lambda c: editing.merge(c, [find_topic(c, "cc"), find_topic(c, "ba")]), "aa ab ac|ba bb cc"),
        (lambda c: editing.merge(c, [find_topic(c, "aa"), find_leaf(c, "ab")]), "aa+ab+ac|ba bb|cc"),
        (lambda c: editing.split(c, find_topic(c, "cc")), "aa ab ac|ba bb|cc cc"),
        (lambda c: editing.split(c, find_leaf(c, "ba")), "aa ab ac|ba ba bb|cc"),
        (lambda c: editing.move(c, [0], find_leaf(c, "bb")), "aa ab ac|aa+bb ba|cc"),
    ],
)
def test_edit_gives_expected_tree(clustering, edit, expected):
    edited = edit(clustering)
    edited.validate(), edited.model.validate()
    assert "|".join(map(" ".join, get_tree(edited))) == expected


def test_rerun_keeps_regrouped_tree(clustering):
    edited = editing.regroup(clustering, find_leaf(clustering, "aa"), find_topic(clustering, "cc"))
    rerun = lmstudio.run_again(editing.rename(edited, find_leaf(edited, "aa"), "Mine"))
    assert (get_tree(rerun), rerun.moved_count) == (get_tree(edited), 0)
    assert set(rerun.members("Mine")["label"]) == {"aa"}
    assert np.isnan(rerun.stability).sum() == 2
    assert not rerun.pinned.any()


def test_regroup_keeps_name_of_new_parent(clustering):
    parent = clustering.model.get_topic(find_topic(clustering, "cc"))
    edited = editing.regroup(clustering, find_topic(clustering, "aa"), parent.id)
    assert edited.model.get_topic(parent.id).name == parent.name


def test_rerun_keeps_pinned_document_in_its_subtopic(clustering):
    leaf_id = find_leaf(clustering, "bb")
    rerun = lmstudio.run_again(editing.move(clustering, [0], leaf_id))
    assert rerun.documents["subtopic"][0] == leaf_id


def test_rerun_with_subtopics_keeps_real_topics(data):
    clustering = lmstudio.cluster(data("bbc"), 5)
    rerun = lmstudio.run_again(clustering)
    assert rerun.moved_count < 0.02 * len(rerun.assignments)
    assert [leaf.id for leaf in rerun.model.leaves] == [leaf.id for leaf in clustering.model.leaves]


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_keep_tree_valid(clustering, seed):
    rng, edited = np.random.default_rng(seed), clustering
    for _ in range(15):
        first, second = rng.choice([node.id for node in edited.model.nodes], 2).tolist()
        edit, *arguments = [
            (editing.merge, [first, second]),
            (editing.regroup, first, second),
            (editing.regroup, first, None),
            (editing.split, first),
            (editing.move, rng.choice(280, 30).tolist(), first),
        ][rng.integers(5)]
        try:
            edited = edit(edited, *arguments)
        except OptionError:
            continue
        model = edited.model
        edited.validate(), model.validate()
        assert all(len(model.get_subtopics(topic.id)) != 1 for topic in model.topics)
        assert len({node.name for node in model.nodes}) == len(model.nodes)
        assert model.finest.mixture.document_counts == pytest.approx(edited.finest.sizes)


def test_command_writes_both_levels(tmp_path):
    (tmp_path / "a.csv").write_text("text\n" + "\n".join(generate_texts(0)[0]))
    arguments = [str(tmp_path / "a.csv"), "-k", "3", "--encoder", "none", "--json"]
    output = json.loads(CliRunner().invoke(command, arguments).stdout)
    parents = {subtopic["id"]: subtopic["parent"] for subtopic in output["subtopics"]}
    assert len(parents) == 5
    assert all(parents.get(row["subtopic"], row["topic"]) == row["topic"] for row in output["documents"])
    arguments += ["--level", "subtopics", "-o", str(tmp_path / "a.lmtopics")]
    assert len(json.loads(CliRunner().invoke(command, arguments).stdout)["topics"]) == 6
    assert len(lmstudio.load_topics(tmp_path / "a.lmtopics").subtopics) == 5


def test_banking_subtopics_match_labels(data, real_encoders):
    result = lmstudio.cluster(data("small") / "banking-3080.jsonl")
    assert result.against().nmi > 0.62
    assert result.finest.against().nmi > 0.82
