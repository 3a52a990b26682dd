import io
import zipfile

import polars as pl
import pytest

import lmstudio
from lmstudio.api.topics import is_stale
from lmstudio.core.topics import editing

TEAMS = ["The team and the teams of the league were in it", "It was a goal for the teams", "We scored goals"]


def fit_single_topic(texts, **options):
    return lmstudio.cluster(lmstudio.from_texts(texts), 1, **options)


def get_word_counts(clustering):
    return {entry.word: round(entry.count) for entry in clustering.model.get_top_words(1, 100)}


def read_decompressed_bytes(path):
    """Return the bytes of every member of the archive at `path`, with Arrow tables decompressed."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    tables = [pl.read_ipc(io.BytesIO(data)) for name, data in members.items() if name.endswith(".arrow")]
    return b"".join([*members.values(), *(table.write_ipc(None).getvalue() for table in tables)])


@pytest.mark.parametrize(
    ("texts", "options", "word", "count"),
    [
        (TEAMS, {}, "teams", 3),
        (TEAMS, {"lemmas": "none"}, "teams", 2),
        (TEAMS, {"textbook": True}, "teams", 2),
        (["פלזמה בפלזמה הפלזמה פלזמה"], {"lemmas": "hebrew"}, "פלזמה", 4),
        (["Il est dans l'école et elle sort d'école, mais une école est sur la place"], {}, "école", 3),
    ],
)
def test_lemma_is_counted_under_most_frequent_form(texts, options, word, count):
    assert get_word_counts(fit_single_topic(texts, **options))[word] == count


def test_classify_counts_unseen_forms_except_stop_words(tmp_path):
    (tmp_path / "mine.txt").write_text("team")
    clustering = fit_single_topic(TEAMS, stop_words=("english", tmp_path / "mine.txt"))
    classified = lmstudio.classify(clustering, lmstudio.from_texts(["scoring", "teams", "team"]))
    assert classified.documents["words"].to_list() == [1, 1, 0]


def test_ignore_word_removes_all_forms():
    clustering = editing.ignore_word(fit_single_topic(TEAMS), "team")
    assert not is_stale(clustering)
    assert (
        get_word_counts(clustering)
        == get_word_counts(lmstudio.run_again(clustering))
        == {"goal": 2, "league": 1, "scored": 1}
    )


def test_noise_and_non_answers_are_excluded():
    texts = [
        "bus &amp; train &quot;late&quot; https://t.co/xyz",
        "mail ann.lee@example.org or www.bus.com/news",
    ]
    clustering = fit_single_topic(
        [*texts, "no bus, n/a", "N/A", "None that I can think of.", "לא יודע"], lemmas="none"
    )
    assert set(get_word_counts(clustering)) == {"bus", "train", "late", "mail"}
    assert clustering.documents["reason"][3:].to_list() == ["it is a non-answer"] * 3
    classified = lmstudio.classify(
        fit_single_topic(["a comment", "good"]), lmstudio.from_texts(["No comment", "a comment"])
    )
    assert classified.documents["topic"].to_list() == [None, 1]


def test_topic_name_drops_phrase_with_ignored_word():
    clustering = fit_single_topic(
        [f"{word} battery life" for word in ("long", "short", "poor", "poor")] + ["life. Battery"]
    )
    assert clustering.topics[0].name == "Battery life"
    assert editing.ignore_word(clustering, "life").topics[0].name == "Battery"


@pytest.mark.parametrize(
    "fit", [lambda corpus, **options: lmstudio.cluster(corpus, 2, **options), lmstudio.learn]
)
def test_saved_topics_omit_excluded_words(fit, tmp_path):
    common = "extraordinarily confidential superintendents unmentionable"
    texts = [f"{common} {word} {word}" for word in ("pharmaceuticals", "transportation") * 3]
    texts[0] += " idiosyncratically somebody.particular@example.org"
    clustering = fit(lmstudio.from_texts(texts, "ababab"), min_count=2, ignore="unmentionable")
    lmstudio.export(editing.ignore_word(clustering, "confidential"), tmp_path / "a.lmtopics")
    data = read_decompressed_bytes(tmp_path / "a.lmtopics")
    assert b"pharmaceuticals" in data
    for secret in (b"idiosyncratic", b"particular", b"unmentionable", b"confidential"):
        assert secret not in data
