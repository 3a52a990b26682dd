"""Split off a tenth of a text as held-out data, for tuning or testing."""

from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import BoolArray, IntArray, lengths_to_offsets
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.duplicates import MAX_TRAINING_SHINGLES, get_source_ids, group_duplicates
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.scratch import get_allocator
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.tokenization.sentences import Sentences

_MIN_BLOCK_TOKENS = 2000


@dataclass(frozen=True, eq=False)
class SourcedSentences(Sentences):
    """Sentences with the id of each document's source text in `sources`. Subsets preserve the ids."""

    sources: IntArray


def attach_sources(corpus: Corpus) -> Sentences:
    """Return the sentences of `corpus` with source ids, so that a split keeps each source together."""
    sentences = corpus.sentences
    if not corpus.documents["part"].count():
        return sentences
    arrays = (sentences.tokens, sentences.sentence_starts, sentences.document_starts)
    return SourcedSentences(sentences.vocabulary, *arrays, get_source_ids(corpus))


def split_held_out(
    sentences: Sentences, progress: Progress = ignore_progress
) -> tuple[Sentences, Sentences] | None:
    """Split `sentences` into (training, held-out). Return None if there is only one distinct sentence."""
    held_out_mask = select_held_out(sentences, create_subrange(progress, 0, 0.7))
    if held_out_mask is None:
        return None
    return select_sentences(sentences, ~held_out_mask, create_subrange(progress, 0.7, 0.9)), select_sentences(
        sentences, held_out_mask, create_subrange(progress, 0.9, 1)
    )


def select_held_out(sentences: Sentences, progress: Progress = ignore_progress) -> BoolArray | None:
    """Return the mask of held-out `sentences`, or None if they cannot be split.

    Every tenth document is held out, with its duplicates and the rest of its source. Adjacent sentences share
    a topic, so holding out single sentences would underestimate the perplexity. A document that is too long
    to hold out whole is split into long blocks. Each of its sentences is then assigned with its first
    duplicate, since one file may contain the same articles or lines twice.
    """
    if sentences.sentence_count < 2:
        return None
    sources = sentences.sources if isinstance(sentences, SourcedSentences) else None
    groups = group_duplicates(
        sentences,
        sentences.document_token_offsets,
        sources,
        create_subrange(progress, 0, 0.5),
        MAX_TRAINING_SHINGLES,
    )
    blocks, is_in_long_group = _assign_blocks(sentences, groups)
    is_eligible = np.repeat(~_find_oversized_groups(groups)[groups], np.diff(sentences.document_starts))
    candidate_units = [blocks]
    if is_in_long_group.any():
        duplicate_groups = group_duplicates(
            sentences,
            sentences.sentence_starts,
            None,
            create_subrange(progress, 0.5, 1),
            MAX_TRAINING_SHINGLES,
        )
        np.copyto(blocks, blocks[duplicate_groups], where=is_in_long_group)
        np.copyto(
            is_eligible, ~_find_oversized_groups(duplicate_groups)[duplicate_groups], where=is_in_long_group
        )
        candidate_units.append(duplicate_groups)
    for units in candidate_units:
        distinct = np.flatnonzero(np.bincount(units))
        if len(distinct) > 1:
            is_held_out = np.zeros(distinct[-1] + 1, np.bool_)
            is_held_out[distinct[min(4, (len(distinct) - 1) // 2) :: 10]] = True
            held_out_mask: BoolArray = is_held_out[units]
            return held_out_mask & is_eligible if np.any(held_out_mask & is_eligible) else held_out_mask
    return None


def _assign_blocks(sentences: Sentences, groups: IntArray) -> tuple[IntArray, BoolArray]:
    """Return each sentence's block index, and whether its document group spans several blocks."""
    edges, total = sentences.document_token_offsets, len(sentences.tokens)
    lengths, counts = np.diff(edges), np.diff(sentences.document_starts)
    group_lengths = np.bincount(groups, lengths)
    is_long = group_lengths > total / 12
    block_size = int(max(total / 100, min(total / 20, _MIN_BLOCK_TOKENS), 1))
    first_blocks = lengths_to_offsets(1 + is_long * (group_lengths // block_size).astype(np.int32), np.int32)
    # Subtracting a document's shift converts a token offset in the text to one in its group.
    shifts = np.zeros(len(groups), np.int64)
    for group in np.flatnonzero(is_long):
        mask = groups == group
        shifts[mask] = edges[:-1][mask] - lengths_to_offsets(lengths[mask])[:-1]
    is_in_long_group, offsets = np.repeat(is_long[groups], counts), np.repeat(shifts, counts)
    np.subtract(sentences.sentence_starts[:-1], offsets, out=offsets)
    offsets //= block_size
    return np.repeat(first_blocks[groups], counts) + offsets.astype(
        np.int32
    ) * is_in_long_group, is_in_long_group


def _find_oversized_groups(groups: IntArray) -> BoolArray:
    """Return a mask of the groups with so many duplicates that one would dominate the held-out text."""
    group_sizes = np.bincount(groups)
    return group_sizes > 10 * np.median(group_sizes[group_sizes > 0])


def select_sentences(
    sentences: Sentences, keep_mask: BoolArray, progress: Progress = ignore_progress
) -> Sentences:
    """Return the `sentences` where `keep_mask` is true.

    Empty documents are dropped, and a gap of more than two sentences starts a new document.
    """
    starts, scratch = sentences.sentence_starts, get_allocator(sentences.tokens)
    edges = np.flatnonzero(np.diff(keep_mask, prepend=False, append=False))
    run_starts, run_ends = edges[::2], edges[1::2]
    tokens = scratch.zeros(int((starts[run_ends] - starts[run_starts]).sum()), np.int32)
    sentence_starts, selected_count = scratch.zeros(int(np.count_nonzero(keep_mask)) + 1, np.int64), 0
    progress = scratch.wrap_progress(progress)
    for first, last in split_range(len(keep_mask), 1 << 15):
        progress("Setting text aside", first / len(keep_mask))
        mask = keep_mask[first:last]
        lengths = np.diff(starts[first : last + 1])
        offsets = sentence_starts[selected_count] + lengths_to_offsets(lengths[mask])
        tokens[offsets[0] : offsets[-1]] = sentences.tokens[starts[first] : starts[last]][
            np.repeat(mask, lengths)
        ]
        sentence_starts[selected_count : selected_count + len(offsets)] = offsets
        selected_count += len(offsets) - 1
    selected_before = lengths_to_offsets(keep_mask, np.int32)
    after_gaps = run_starts[1:][run_starts[1:] - run_ends[:-1] > 2]
    document_starts = np.union1d(
        selected_before[sentences.document_starts], selected_before[after_gaps]
    ).astype(np.int64)
    parts = (sentences.vocabulary, tokens, sentence_starts, document_starts)
    if isinstance(sentences, SourcedSentences):
        documents = (
            np.searchsorted(selected_before[sentences.document_starts], document_starts[:-1], "right") - 1
        )
        return SourcedSentences(*parts, sentences.sources[documents])
    return Sentences(*parts)


def subsample_sentences(sentences: Sentences, max_tokens: int) -> Sentences:
    """Return evenly spaced `sentences` with about `max_tokens` tokens at most."""
    step = -(-len(sentences.tokens) // max_tokens)
    return (
        sentences
        if step <= 1
        else select_sentences(sentences, np.arange(sentences.sentence_count) % step == 0)
    )
