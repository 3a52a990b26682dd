import numpy as np
import pytest

import lmstudio
from lmstudio.api.topics import explain_document, explain_text
from lmstudio.core.errors import OptionError
from lmstudio.core.topics import editing
from lmstudio.core.topics.projection import compute_document_map


@pytest.fixture(scope="module")
def clustering():
    return lmstudio.cluster(lmstudio.sample(), 5, stop_words="english")


def get_topic_ids(clustering):
    return clustering.documents["topic"].to_list()


def test_attribution_terms_sum_to_margin(clustering):
    for row in range(0, 120, 17):
        attribution, document = explain_document(clustering, row), clustering.documents.row(row, named=True)
        assert (attribution.topic.id, attribution.runner_up.id) == (document["topic"], document["runner_up"])
        assert (attribution.terms.sum() + attribution.prior_term) / document["words"] == pytest.approx(
            document["lead"]
        )
        assert attribution.log_probability == pytest.approx(document["log_probability"])


def test_attribution_offsets_match_words(clustering):
    text = "😀 The OVEN, and the zzyzx telescope."
    attribution = explain_text(clustering.model, text)
    assert [text[start:end] for start, end in zip(attribution.starts, attribution.ends, strict=True)] == [
        "OVEN",
        "telescope",
    ]
    assert attribution.terms.prod() < 0
    assert explain_text(clustering.model, "the zzyzx") is None


def test_top_words_follow_distinctiveness(clustering):
    frequent, distinctive = (clustering.model.get_top_words(1, 30, scale) for scale in (0, 1))
    counts = [word.count for word in frequent]
    assert counts == pytest.approx(sorted(counts, reverse=True))
    assert np.mean([word.share for word in distinctive]) > np.mean([word.share for word in frequent])


def test_rename_changes_only_name(clustering):
    renamed = editing.rename(clustering, 2, " $a_$ ")
    assert [(topic.id, topic.color_index) for topic in renamed.topics] == [(n + 1, n) for n in range(5)]
    assert set(renamed.members("$a_$")["id"]) == set(clustering.members(2)["id"])
    assert editing.rename(renamed, 2, "").topics == clustering.topics
    with pytest.raises(OptionError, match="already named"):
        editing.rename(renamed, 1, "$a_$")


def test_split_reverses_merge(clustering):
    merged = editing.merge(clustering, [4, 2])
    assert [topic.id for topic in merged.topics] == [1, 3, 4, 5]
    assert get_topic_ids(merged) == [4 if topic == 2 else topic for topic in get_topic_ids(clustering)]
    split = editing.split(merged, 4)
    assert get_topic_ids(split) == get_topic_ids(merged)
    pairs = set(zip(get_topic_ids(clustering), split.documents["subtopic"], strict=True))
    assert pairs - {(1, None), (3, None), (5, None)} in ({(2, 6), (4, 7)}, {(2, 7), (4, 6)})


def test_moved_document_stays_pinned_in_rerun(clustering):
    row = clustering.members(1)["row"][0]
    moved = editing.move(editing.rename(clustering, 3, "Mine"), [row], "Mine")
    expected = [3 if index == row else topic for index, topic in enumerate(get_topic_ids(clustering))]
    assert get_topic_ids(moved) == expected
    rerun = lmstudio.run_again(moved, seed=5)
    assert rerun.model.get_topic(3).name == "Mine"
    assert get_topic_ids(rerun)[row] == 3
    assert np.mean(np.equal(get_topic_ids(rerun), expected)) > 0.95
    assert get_topic_ids(lmstudio.run_again(editing.unpin(moved, [row]))) == get_topic_ids(clustering)


def test_move_to_new_name_creates_topic(clustering):
    moved = editing.move(clustering, [0, clustering.documents["id"][1]], "New")
    assert (moved.topics[-1].id, moved.sizes[-1], moved.sizes.sum()) == (6, 2, 120)


def test_rerun_expands_topic_from_pins(clustering):
    merged = editing.merge(clustering, [1, 2])
    rerun = lmstudio.run_again(
        editing.move(merged, clustering.get_typical_documents(2, 3)["row"], "Regained")
    )
    assert set(rerun.members("Regained")["row"]) == set(clustering.members(2)["row"])


def test_ignore_word_persists_in_rerun(clustering):
    word = clustering.model.get_top_words(1, 1)[0].word
    ignored = editing.ignore_word(clustering, word.upper())
    for result in (ignored, lmstudio.run_again(ignored)):
        assert word not in result.model.vocabulary.words
        assert word not in result.topics[0].name.split(", ")
    with pytest.raises(OptionError, match="not a word"):
        editing.ignore_word(ignored, word)


def test_invalid_edits_raise_option_error(clustering):
    with pytest.raises(OptionError, match="two topics or more"):
        editing.merge(clustering, [1, 1])
    with pytest.raises(OptionError, match="no topic 9"):
        editing.split(clustering, 9)
    with pytest.raises(OptionError, match="too few or too alike"):
        editing.split(lmstudio.cluster(lmstudio.from_texts(["red wine"] * 3), 1), 1)
    with pytest.raises(OptionError, match="classify again"):
        editing.split(lmstudio.classify(clustering, clustering.corpus), 1)


def test_document_map_separates_topics(clustering):
    layout = compute_document_map(clustering)
    nearest = np.linalg.norm(layout.points[:, None] - layout.centers, axis=2).argmin(axis=1)
    assert np.mean(nearest == clustering.assignments[layout.rows]) > 0.95
    assert len(np.unique(layout.points.round(6), axis=0)) == 120


@pytest.mark.parametrize(("texts", "k"), [(["red"], 1), (["red", "", "red"], 2), (["red", "blue", "!"], 2)])
def test_document_map_is_finite_for_tiny_corpus(texts, k):
    assert np.isfinite(compute_document_map(lmstudio.cluster(lmstudio.from_texts(texts), k)).points).all()
