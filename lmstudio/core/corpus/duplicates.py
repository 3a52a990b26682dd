"""Duplicate detection, shared by all significance tests and data splits.

Two texts are duplicates if their tokens are equal, or if more than half of the shingles (long n-grams) of
the shorter one occur in the other. Boilerplate shingles are ignored. Common short answers, such as "yes",
are independent observations and not duplicates.
"""

import math

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.scratch import get_allocator
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import Vocabulary

# Limits on the shingle sample. Training uses the smaller one, because it runs under a memory budget.
MAX_TRAINING_SHINGLES, MAX_SHINGLES = 1_000_000, 4_000_000
_MAX_SHORT_ANSWER_SHINGLE_LENGTHS, _MAX_UNCOMMON_ANSWER_COUNT = 1.5, 5
_MIN_BOILERPLATE_FREQUENCY = 20
# A text is an instance of a template if at most this fraction of its shingles is rare. The second limit
# applies to a template that occurs in most texts, which is more likely to be a footer.
_MAX_TEMPLATE_EDIT_FRACTION, _MAX_MAJORITY_TEMPLATE_EDIT_FRACTION = 0.3, 0.1
_NO_SAMPLING_INTERVAL = 1 << 40
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def group_duplicates(
    sentences: Sentences,
    offsets: IntArray,
    source_ids: IntArray | None = None,
    progress: Progress = ignore_progress,
    max_shingles: int = MAX_SHINGLES,
) -> IntArray:
    """Return, for each text `tokens[offsets[i]:offsets[i + 1]]`, the lowest index among its duplicates.

    Groups are connected components. Texts with equal `source_ids` are connected too.
    """
    if len(offsets) <= 2:
        return np.zeros(len(offsets) - 1, np.int32)
    shingle_length = _choose_shingle_length(sentences.vocabulary)
    sampling_interval = _choose_sampling_interval(sentences, max_shingles)
    text_hashes, shingle_hashes, text_indices = hash_texts(
        sentences.tokens, offsets, shingle_length, sampling_interval, progress
    )
    groups = _find_first_occurrences(text_hashes)
    is_common_answer = _find_common_answers(groups, offsets, shingle_length)
    is_candidate = (groups[text_indices] == text_indices) & ~is_common_answer[text_indices]
    pairs = _find_near_duplicate_pairs(
        text_hashes, shingle_hashes[is_candidate], text_indices[is_candidate], sampling_interval
    )
    del text_hashes
    groups[is_common_answer] = np.flatnonzero(is_common_answer)
    _merge_groups(groups, *pairs)
    if source_ids is not None:
        first_indices = _find_first_occurrences(source_ids * _HASH_MULTIPLIER.astype(np.int64))
        _merge_groups(groups, np.arange(len(groups)), first_indices.astype(np.int64))
    return groups


def group_documents_for_split(corpus: Corpus) -> IntArray:
    """Return a group id for each document: duplicates and passages of one source must share a fold."""
    sentences = corpus.sentences
    return group_duplicates(sentences, sentences.document_token_offsets, get_source_ids(corpus)).astype(
        np.int64
    )


def group_duplicate_sources(
    sentences: Sentences, source_ids: IntArray, progress: Progress = ignore_progress
) -> IntArray:
    """Return, for each document, an id that its source shares with all duplicates of that source.

    Sources are compared whole, so two speeches that share one passage remain distinct.
    """
    is_first = np.diff(source_ids, prepend=-1) != 0
    offsets = sentences.document_token_offsets[np.append(is_first, True)]
    duplicate_ids: IntArray = group_duplicates(sentences, offsets, progress=progress)[np.cumsum(is_first) - 1]
    return duplicate_ids


def sample_independent_sources(
    duplicate_ids: IntArray, source_ids: IntArray, is_included: BoolArray
) -> BoolArray:
    """Return a mask of the `is_included` documents that retains one source for each of `duplicate_ids`.

    The source is drawn with a fixed seed. Taking the first would bias a table that is sorted by the tested
    column, and retaining one for each value of that column would bias its small groups.
    """
    indices = np.random.default_rng(0).permutation(np.flatnonzero(is_included))
    selected_sources = np.full(len(source_ids), -1)
    group_ids, first_indices = np.unique(duplicate_ids[indices], return_index=True)
    selected_sources[group_ids] = source_ids[indices[first_indices]]
    is_selected: BoolArray = is_included & np.isin(source_ids, selected_sources)
    return is_selected


def get_source_ids(corpus: Corpus) -> IntArray:
    """Return, for each document, the index of the first document split from the same file or row.

    Lines and paragraphs are their own sources if their file is the only one with its label, as in a file
    of survey answers.
    """
    plain_files = corpus.files.filter(pl.col("columns").list.len().fill_null(0) == 0)["file"]
    is_split_file = pl.col("file").is_in(plain_files.implode()) & (
        pl.col("file").n_unique().over("label") > 1
    )
    unsplit_id = pl.col("id").str.replace(r"#\d+( \(\d+\))?$", "")
    source = pl.when(is_split_file).then(pl.lit("")).otherwise(unsplit_id)
    rows = corpus.documents.select("file", source=source).with_row_index()
    return rows.select(pl.col("index").min().over("file", "source")).to_series().to_numpy().astype(np.int64)


def find_duplicates_in(corpus: Corpus, other: Corpus, progress: Progress = ignore_progress) -> BoolArray:
    """Return a mask of the documents of `corpus` that come from a file of `other` or duplicate its text.

    The caller discards these documents, so a common answer or a text shorter than one shingle matches only
    if every document of its file does.
    """
    sentences, other_sentences = corpus.sentences, other.retokenize(corpus.options).sentences
    offsets, lengths = sentences.document_token_offsets, corpus.document_lengths
    shingle_length = _choose_shingle_length(sentences.vocabulary)
    sampling_interval = _choose_sampling_interval(sentences, MAX_TRAINING_SHINGLES)
    text_hashes, shingle_hashes, text_indices = hash_texts(
        sentences.tokens, offsets, shingle_length, sampling_interval, progress
    )
    other_tokens = sentences.vocabulary.get_ids(other_sentences.vocabulary.words)[other_sentences.tokens]
    other_text_hashes, other_shingle_hashes, _ = hash_texts(
        other_tokens, other_sentences.document_token_offsets, shingle_length, sampling_interval
    )
    is_shared = _is_in_sorted(shingle_hashes, np.sort(other_shingle_hashes))
    is_match = _is_in_sorted(text_hashes, np.sort(other_text_hashes)) | _is_majority(
        np.bincount(text_indices[is_shared], minlength=len(lengths)),
        np.bincount(text_indices, minlength=len(lengths)),
        sampling_interval,
    )
    file_matches = corpus.documents.select("file", is_match=pl.Series(is_match | (lengths == 0)))
    is_file_match = file_matches.select(pl.col("is_match").all().over("file")).to_series().to_numpy()
    is_short_answer = (lengths < shingle_length) | _find_common_answers(
        _find_first_occurrences(text_hashes), offsets, shingle_length
    )
    is_duplicate: BoolArray = is_match & (lengths > 0) & (is_file_match | ~is_short_answer)
    return is_duplicate | corpus.find_shared_documents(other)


def hash_documents(sentences: Sentences) -> IntArray:
    """Return a 64-bit hash of each document's tokens."""
    return hash_texts(sentences.tokens, sentences.document_token_offsets, 8, _NO_SAMPLING_INTERVAL)[0]


def hash_texts(
    tokens: IntArray,
    offsets: IntArray,
    shingle_length: int,
    sampling_interval: int,
    progress: Progress = ignore_progress,
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the hash of each text, the hashes of the sampled shingles, and each shingle's text index.

    One shingle in `sampling_interval`, a power of two, is sampled by its hash, so duplicates have equal
    samples.
    """

    def hash_range(token_range: tuple[int, int]) -> tuple[int, IntArray, IntArray]:
        start, stop = token_range
        first_text, end_text = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        partial_hashes = np.zeros(end_text - first_text, np.uint64)
        range_offsets = offsets[first_text : end_text + 1].copy()
        sample = _hash_shingles(
            tokens, range_offsets, start, stop, shingle_length, sampling_interval, partial_hashes
        )
        return int(first_text), partial_hashes.view(np.int64), sample

    text_hashes = np.zeros(len(offsets) - 1, np.int64)
    samples: list[IntArray] = [np.empty((2, 0), np.int64)]
    for first_text, partial_hashes, sample in map_parallel(
        hash_range,
        split_range(len(tokens)),
        get_allocator(tokens).wrap_progress(progress),
        "Looking for duplicates",
    ):
        text_hashes[first_text : first_text + len(partial_hashes)] += partial_hashes
        sample[1] += first_text
        samples.append(sample)
    shingle_hashes, text_indices = np.concatenate(samples, axis=1)
    return text_hashes, shingle_hashes, text_indices


def _is_in_sorted(values: IntArray, sorted_values: IntArray) -> BoolArray:
    """Return a mask of the `values` that occur in `sorted_values`."""
    if not len(sorted_values):
        return np.zeros(len(values), np.bool_)
    is_present: BoolArray = sorted_values[np.searchsorted(sorted_values[:-1], values)] == values
    return is_present


def _choose_shingle_length(vocabulary: Vocabulary) -> int:
    """Return a length that rarely recurs by chance: 8 words (more in a tiny vocabulary) or 32 characters."""
    sample = vocabulary.words.gather_every(len(vocabulary) // 200 + 1)
    return 32 if sample.str.len_chars().median() == 1 else max(8, round(40 / math.log2(len(vocabulary))))


def _choose_sampling_interval(sentences: Sentences, max_shingles: int) -> int:
    return 1 << (len(sentences.tokens) // max_shingles).bit_length()


def _find_common_answers(exact_groups: IntArray, offsets: IntArray, shingle_length: int) -> BoolArray:
    """Return a mask of the short texts that occur more than `_MAX_UNCOMMON_ANSWER_COUNT` times.

    If a whole file is repeated, every text has a high count. A common answer must therefore also have over
    twice the median count, or make up over 1% of the texts.
    """
    counts = np.bincount(exact_groups, minlength=len(exact_groups))
    threshold = min(2 * float(np.median(counts[counts > 0])), len(counts) / 100)
    is_common = counts > max(_MAX_UNCOMMON_ANSWER_COUNT, threshold)
    indices = np.flatnonzero(is_common)
    lengths = offsets[indices + 1] - offsets[indices]
    is_common[indices] = lengths < _MAX_SHORT_ANSWER_SHINGLE_LENGTHS * shingle_length
    return is_common[exact_groups]


def _find_near_duplicate_pairs(
    text_hashes: IntArray, shingle_hashes: IntArray, text_indices: IntArray, sampling_interval: int
) -> tuple[IntArray, IntArray]:
    """Return the two text indices of each pair that shares most of the shorter text's shingles.

    `text_indices` is sorted. Texts are ranked by hash, so the pairs do not depend on the input order.
    """
    run_starts = np.flatnonzero(np.diff(text_indices, prepend=-1))
    order = np.argsort(text_hashes[text_indices[run_starts]])
    texts_by_rank, text_count = text_indices[run_starts[order]], len(order)
    # Each key has a shingle's hash in its high bits and its text's rank in its low bits.
    rank_mask = (1 << text_count.bit_length()) - 1
    keys = shingle_hashes & ~rank_mask
    keys |= np.repeat(np.argsort(order), np.diff(run_starts, append=len(keys)))
    keys.sort()
    shingle_counts, pair_keys = _pair_texts(keys, rank_mask, text_count)
    pair_keys, shared_counts = np.unique(pair_keys, return_counts=True)
    left, right = np.divmod(pair_keys, max(text_count, 1))
    shorter_counts = np.minimum(shingle_counts[left], shingle_counts[right])
    is_duplicate = _is_majority(shared_counts, shorter_counts, sampling_interval)
    return texts_by_rank[left[is_duplicate]], texts_by_rank[right[is_duplicate]]


def _is_majority(shared_counts: IntArray, shingle_counts: IntArray, sampling_interval: int) -> BoolArray:
    """Test for more than half of the shingles. A sparse sample must also share at least 3."""
    return (2 * shared_counts > shingle_counts) & (shared_counts >= min(sampling_interval, 3))


@kernel
def _pair_texts(keys: IntArray, rank_mask: int, text_count: int) -> tuple[IntArray, IntArray]:
    """Return each text's shingle count, and `left * text_count + right` for each shingle a pair shares.

    `keys` is sorted. A shingle in over a tenth of the texts is boilerplate, and counts only in texts that
    consist mostly of such shingles, as form letters do. To keep the output linear in size, a text is paired
    only with the first and the previous text that contain the shingle.
    """
    ranks, starts = np.empty(len(keys), np.int32), np.empty(len(keys) + 1, np.int32)
    entry_count = shingle_count = 0
    for index in range(len(keys)):
        if index == 0 or (keys[index] ^ keys[index - 1]) & ~rank_mask:
            starts[shingle_count] = entry_count
            shingle_count += 1
        if index == 0 or keys[index] != keys[index - 1]:
            ranks[entry_count] = keys[index] & rank_mask
            entry_count += 1
    starts[shingle_count] = entry_count

    max_rare_frequency = max(_MIN_BOILERPLATE_FREQUENCY, text_count // 10)
    total_counts, rare_counts = np.zeros(text_count, np.int64), np.zeros(text_count, np.int64)
    for shingle in range(shingle_count):
        for index in range(starts[shingle], starts[shingle + 1]):
            total_counts[ranks[index]] += 1
            rare_counts[ranks[index]] += starts[shingle + 1] - starts[shingle] <= max_rare_frequency

    shingle_counts, pair_count = np.zeros(text_count, np.int64), 0
    pair_keys = np.empty(2 * (entry_count - shingle_count), np.int64)
    for shingle in range(shingle_count):
        frequency = starts[shingle + 1] - starts[shingle]
        is_majority = 2 * frequency > text_count
        max_fraction = _MAX_MAJORITY_TEMPLATE_EDIT_FRACTION if is_majority else _MAX_TEMPLATE_EDIT_FRACTION
        first = previous = -1
        for index in range(starts[shingle], starts[shingle + 1]):
            rank = int(ranks[index])
            if frequency > max_rare_frequency and rare_counts[rank] > max_fraction * total_counts[rank]:
                continue
            shingle_counts[rank] += 1
            if first < 0:
                first = rank
            else:
                pair_keys[pair_count] = first * text_count + rank
                pair_count += 1
                if previous != first:
                    pair_keys[pair_count] = previous * text_count + rank
                    pair_count += 1
            previous = rank
    return shingle_counts, pair_keys[:pair_count]


@kernel
def _hash_shingles(
    tokens: IntArray,
    offsets: IntArray,
    start: int,
    stop: int,
    shingle_length: int,
    sampling_interval: int,
    text_hashes: IntArray,
) -> IntArray:
    """Return the hashes (row 0) and text indices (row 1) of the sampled shingles that end in [start, stop).

    The rolling hash of t_1 ... t_n is the sum of (t_i + 1) M^(n - i + 1) modulo 2^64. `text_hashes` receives
    the sum of the mixed hashes of each text's shingles in the range, so ranges can be added.
    """
    sample = np.empty((2, stop - start), np.int64)
    sample_count, one, outgoing_factor = 0, np.uint64(1), np.uint64(1)
    for _ in range(shingle_length):
        outgoing_factor = np.multiply(outgoing_factor, _HASH_MULTIPLIER)
    for text_index in range(len(text_hashes)):
        text_hash = rolling_hash = np.uint64(0)
        first = max(offsets[text_index], start - shingle_length)
        for index in range(first, min(offsets[text_index + 1], stop)):
            increment = np.uint64(tokens[index]) + one
            if index - shingle_length >= first:
                outgoing = np.uint64(tokens[index - shingle_length]) + one
                increment = np.subtract(increment, np.multiply(outgoing, outgoing_factor))
            rolling_hash = np.multiply(np.add(rolling_hash, increment), _HASH_MULTIPLIER)
            if index >= start:
                mixed_hash = np.multiply(rolling_hash ^ (rolling_hash >> np.uint64(29)), _HASH_MULTIPLIER)
                text_hash = np.add(text_hash, mixed_hash)
                is_sampled = (np.int64(rolling_hash) >> 16) & (sampling_interval - 1) == 0
                if is_sampled and index + 1 - shingle_length >= first:
                    sample[0, sample_count], sample[1, sample_count] = np.int64(rolling_hash), text_index
                    sample_count += 1
        text_hashes[text_index] = text_hash
    return sample[:, :sample_count].copy()


@kernel
def _find_first_occurrences(hashes: IntArray) -> IntArray:
    """Return, for each hash, the index of its first occurrence, using an open-addressing table."""
    first_indices, table = np.empty(len(hashes), np.int32), np.full(len(hashes) * 3 // 2 + 1, -1, np.int32)
    for index in range(len(hashes)):
        slot = (hashes[index] >> 8) % len(table)
        while table[slot] >= 0 and hashes[table[slot]] != hashes[index]:
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot] = index
        first_indices[index] = table[slot]
    return first_indices


@kernel
def _merge_groups(parents: IntArray, left: IntArray, right: IntArray) -> None:
    """Merge the groups of `left[i]` and `right[i]` in place (union-find). Each root is the lowest index."""
    for pair in range(len(left)):
        node, other = left[pair], right[pair]
        while parents[node] != parents[other]:
            if parents[node] < parents[other]:
                node, other = other, node
            parent = parents[node]
            parents[node] = parents[other]
            node = parent
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
