import random

import numpy as np
import pytest

import lmstudio
from lmstudio.core.corpus import duplicates
from lmstudio.core.corpus.duplicates import find_duplicates_in, group_documents_for_split
from lmstudio.core.models.data_splits import attach_sources, select_sentences, split_held_out


def generate_articles(count, lines=6, words=12, seed=0):
    """Return `count` random articles. Each line starts with the name of its article."""
    rng = random.Random(seed)
    return [
        "\n".join(
            " ".join([f"doc{number}", *(f"w{rng.randrange(500)}" for _ in range(words))])
            for _ in range(lines)
        )
        for number in range(count)
    ]


def create_corpus(texts, **options):
    return lmstudio.from_texts(texts, tokens="whitespace", **options)


def edit_last_word(text):
    words = text.split(" ")
    return " ".join([*words[:-1], "changed"])


def get_article_names(sentences):
    return {word for word in sentences.vocabulary.words.gather(sentences.tokens) if word.startswith("doc")}


def write_texts(path, texts):
    path.mkdir(parents=True)
    for number, text in enumerate(texts):
        (path / f"{number:03}.txt").write_text(text, "utf-8")
    return path


def test_grouping_joins_only_duplicates_edits_and_excerpts():
    a, b, c, d = generate_articles(4)
    quoting = d + "\n" + a.split("\n")[0]
    texts = [a, b, "yes", c, edit_last_word(b), a.replace("\n", " "), "yes", c[:150], quoting, "no"]
    assert group_documents_for_split(create_corpus(texts)).tolist() == [0, 1, 2, 3, 1, 0, 2, 3, 8, 9]


def test_sampled_shingles_find_same_duplicates(monkeypatch):
    monkeypatch.setattr(duplicates, "_choose_sampling_interval", lambda *_: 8)
    texts = generate_articles(30, lines=30)
    assert (
        group_documents_for_split(create_corpus(texts + [edit_last_word(text) for text in texts])).tolist()
        == [*range(30)] * 2
    )


def test_hash_texts_is_independent_of_chunk_boundaries():
    text = np.random.default_rng(0).integers(3, 99, 200_000, np.int32)
    text_hashes, hashes, texts = duplicates.hash_texts(
        np.tile(text, 2), np.array([0, 0, 200_000, 400_000]), 8, 4
    )
    assert text_hashes[0] != text_hashes[1] == text_hashes[2]
    assert hashes[texts == 1].tolist() == hashes[texts == 2].tolist()
    assert 49_000 < np.count_nonzero(texts == 1) < 51_000


def test_small_vocabulary_causes_no_false_duplicates():
    rng = random.Random(0)
    first, second = (create_corpus([" ".join(rng.choices(["yes", "no", "er"], k=9000))]) for _ in "12")
    assert not find_duplicates_in(first, second).any()


def test_shared_footer_causes_no_false_duplicates():
    footer = generate_articles(1, lines=20, seed=1)[0]
    texts = [f"{text}\n{footer}" for text in generate_articles(40)]
    assert group_documents_for_split(create_corpus([*texts, edit_last_word(texts[7])])).tolist() == [
        *range(40),
        7,
    ]


def test_merge_groups_finds_connected_components():
    rng = np.random.default_rng(0)
    for _ in range(50):
        left, right = rng.integers(30, size=(2, 20))
        groups, expected = np.arange(30), np.arange(30)
        duplicates._merge_groups(groups, left, right)
        for pair in zip(left, right, strict=True):
            expected[expected == expected[list(pair)].max()] = expected[list(pair)].min()
        assert groups.tolist() == expected.tolist()


@pytest.mark.parametrize("layout", ["documents", "edited", "one file", "shuffled lines", "short lines"])
def test_split_keeps_duplicates_together(layout):
    texts = generate_articles(
        200, *((1, 3 if layout == "short lines" else 12) if "lines" in layout else (6, 12))
    )
    texts += [edit_last_word(text) for text in texts] if layout == "edited" else texts
    random.Random(1).shuffle(texts)
    sentences = create_corpus(texts if layout in ("documents", "edited") else ["\n".join(texts)]).sentences
    training, held_out = split_held_out(sentences)
    assert len(training.tokens) + len(held_out.tokens) == len(sentences.tokens)
    assert 0.05 < len(held_out.tokens) / len(sentences.tokens) < 0.16
    # A block may end inside an article, but no line is on both sides.
    assert len(get_article_names(training) & get_article_names(held_out)) <= (
        4 if layout == "one file" else 0
    )


@pytest.mark.parametrize("cutting", [{"passage_words": 20}, {"documents": "lines"}])
def test_nested_split_keeps_passages_of_file_together(tmp_path, cutting):
    loaded_corpus = lmstudio.read(
        write_texts(tmp_path / "texts", generate_articles(50)), tokens="whitespace", **cutting
    )
    assert loaded_corpus.documents.height > 150
    assert len(set(group_documents_for_split(loaded_corpus))) == 50
    training, held_out = split_held_out(attach_sources(loaded_corpus))
    for first, second in ((training, held_out), split_held_out(training)):
        assert len(get_article_names(second)) == 5
        assert not get_article_names(first) & get_article_names(second)


def test_lines_of_single_file_per_label_are_separate_groups(tmp_path):
    for label, text in zip("ab", generate_articles(2), strict=True):
        write_texts(tmp_path / label, [text])
    assert group_documents_for_split(lmstudio.read(tmp_path, documents="lines")).tolist() == [*range(12)]


def test_select_sentences_starts_document_after_long_gap():
    sentences = create_corpus(["\n".join("abcdefgh"), "", "i\nj"]).sentences
    training = select_sentences(sentences, np.array([1, 0, 1, 0, 0, 0, 1, 1, 0, 1], bool))
    assert "".join(training.vocabulary.words.gather(training.tokens)) == "acghj"
    assert training.document_starts.tolist() == [0, 2, 4, 5]


def test_frequently_repeated_text_is_never_held_out():
    repeated, *texts = generate_articles(200, lines=1)
    _, held_out = split_held_out(create_corpus([*texts[:4], *[repeated] * 60, *texts[4:]]).sentences)
    assert held_out.sentence_count == len(get_article_names(held_out))


def test_one_repeated_sentence_cannot_be_split():
    assert split_held_out(create_corpus(generate_articles(1, lines=1, words=20) * 30).sentences) is None


def test_common_short_answers_are_not_duplicates():
    answer, (article,) = "I am very satisfied with the service overall", generate_articles(1)
    texts = [answer] * 6 + ["fine"] * 2 + [article] * 6 + [f"{answer} {generate_articles(1, seed=1)[0]}"]
    assert group_documents_for_split(create_corpus(texts)).tolist() == [*range(6), 6, 6, *[8] * 6, 14]


def test_repeated_file_of_short_lines_consists_of_duplicates():
    texts = generate_articles(200, lines=1, words=3)
    assert group_documents_for_split(create_corpus(texts * 10)).tolist() == [*range(200)] * 10


@pytest.mark.parametrize("letter_count", [20, 60, 400])
def test_form_letters_are_duplicates_however_frequent(letter_count):
    letter, *texts = generate_articles(201)
    letters = [f"{letter} signed by name{index}" for index in range(letter_count)]
    assert group_documents_for_split(create_corpus(texts + letters)).tolist() == [
        *range(200),
        *[200] * letter_count,
    ]


def test_groups_do_not_depend_on_input_order():
    rng = np.random.default_rng(0)
    paragraphs = generate_articles(40, lines=1, words=30)
    texts = np.array([" ".join(rng.choice(paragraphs, rng.integers(2, 5), replace=False)) for _ in range(60)])
    order = rng.permutation(len(texts))
    expected = group_documents_for_split(create_corpus(texts.tolist()))[order]
    actual = group_documents_for_split(create_corpus(texts[order].tolist()))
    assert 1 < len(set(actual)) < len(texts)
    assert np.array_equal(actual[:, None] == actual, expected[:, None] == expected)


def test_duplicates_across_corpora_exclude_short_answers(tmp_path):
    a, b, c = generate_articles(3)
    assert find_duplicates_in(
        create_corpus([a, "yes", b, c]), create_corpus([edit_last_word(b), "yes", c])
    ).tolist() == [
        0,
        0,
        1,
        1,
    ]
    assert find_duplicates_in(create_corpus([a, b, c]), create_corpus([f"{a}\n{c}"])).tolist() == [1, 0, 1]
    files = lmstudio.read(write_texts(tmp_path / "train", ["yes\nno", "yes\nmaybe"]), documents="lines")
    test = lmstudio.read(write_texts(tmp_path / "test", ["no\nyes"]), documents="lines")
    assert find_duplicates_in(files, test).tolist() == [1, 1, 0, 0]
