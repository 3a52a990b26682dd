from collections import Counter

import numpy as np
import pytest
from support.small_models import create_corpus, generate_lines

import lmstudio
from lmstudio.core.models.data_splits import split_held_out
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram import counting, order_counter
from lmstudio.core.ngram.trie import compute_suffix_links, get_ngram_rows
from lmstudio.core.ngram.trie_assembly import assemble_trie, build_level
from lmstudio.core.progress import ignore_progress


def count_lines(lines, order, markers=True):
    sentences = create_corpus(lines).sentences
    words = sentences.vocabulary
    return words, counting.count_ngrams(
        TokenStream.from_sentences(sentences, words, markers), len(words), order, markers
    )


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("block", [7, 1 << 18])
def test_counts_match_counter_for_any_block_size(markers, block, monkeypatch):
    monkeypatch.setattr(counting, "CHUNK_SIZE", block)
    monkeypatch.setattr(order_counter, "CHUNK_SIZE", block)
    lines = generate_lines(1, line_count=300, vocabulary_size=30)
    words, counts = count_lines(lines, 6, markers)
    sentences = [("<s>", *line.split(), "</s>") if markers else tuple(line.split()) for line in lines]
    for n in range(1, 7):
        expected = Counter(items[i : i + n] for items in sentences for i in range(len(items) - n + 1))
        expected.pop(("<s>",), None)
        rows = get_ngram_rows(counts.trie, n, 0, len(counts.trie[n - 1]))
        actual = {
            tuple(words[w] for w in row): c for row, c in zip(rows, counts.raw[n - 1], strict=True) if c
        }
        assert actual == expected


def test_counted_suffix_links_match_search():
    _, counts = count_lines(generate_lines(2, line_count=300), 5)
    for counted_links, searched_links in zip(counts.suffixes, compute_suffix_links(counts.trie), strict=True):
        assert np.array_equal(counted_links, searched_links)


def test_assemble_trie_ignores_row_order_and_duplicates():
    words, counts = count_lines(generate_lines(3, line_count=400, vocabulary_size=60), 4)
    rng = np.random.default_rng(0)
    rows = [get_ngram_rows(counts.trie, n, 0, len(counts.trie[n - 1])) for n in (2, 3, 4)]
    assembled = assemble_trie(
        [rng.permutation(np.concatenate([items, items[:9]])) for items in rows], len(words)
    )
    for actual, expected in zip(assembled, counts.trie, strict=True):
        assert np.array_equal(actual.starts, expected.starts)
        assert np.array_equal(actual.words, expected.words)


@pytest.mark.parametrize(
    ("row_count", "context_count", "word_count"),
    [(0, 0, 1), (0, 9, 9), (1, 1, 1), (3000, 40, 50), (1_100_000, 5000, 300), (1_100_000, 1 << 20, 2**31)],
)
def test_build_level_matches_unique_pairs(row_count, context_count, word_count):
    rng = np.random.default_rng(0)
    parents, words = (
        rng.integers(size or 1, size=row_count, dtype=np.int32) for size in (context_count, word_count)
    )
    level, rows = build_level(parents, words, context_count, ignore_progress)
    keys = parents.astype(np.int64) << 32 | words
    expected = np.unique(np.sort(keys), sorted=True)
    assert np.array_equal(
        np.arange(context_count).repeat(np.diff(level.starts)) << 32 | level.words, expected
    )
    assert np.array_equal(keys[rows], expected)


def test_held_out_split_takes_evenly_spaced_documents():
    texts = [f"d{number} one\nd{number} two" for number in range(50)]
    _, held_out = split_held_out(lmstudio.from_texts(texts, tokens="whitespace").sentences)
    assert [held_out.vocabulary[token] for token in held_out.tokens[::2]] == [
        f"d{n}" for n in range(4, 50, 10) for _ in "12"
    ]


def test_held_out_split_of_single_file_takes_evenly_spaced_blocks():
    training, held_out = split_held_out(
        create_corpus([f"{number} a b c d" for number in range(20_000)]).sentences
    )
    numbers = np.array([int(held_out.vocabulary[token]) for token in held_out.tokens[::5]])
    assert len(numbers) == 2000
    assert training.sentence_count == 18_000
    assert np.count_nonzero(np.diff(numbers) > 1) == held_out.document_count - 1 == 4
    assert numbers[0] < 2000 < 16_000 < numbers[-1] < 19_000
