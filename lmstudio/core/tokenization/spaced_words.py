"""Group forms into the words between whitespace, which a subword tokenizer then splits.

Sentence splitting needs the separate forms, so they are merged only afterwards.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.tokenization.forms import BLANK, Forms, normalize_words
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import START, Vocabulary, find_word_indices

# The word id of a form that continues a word. No token has this id.
_CONTINUATION = START


def label_spaced_words(forms: Forms, chunks: pl.Series, options: TokenOptions) -> Forms:
    """Return `forms` in which the first form of each word has the id of the whole word.

    With both `keep_case` and `keep_points`, a word is spelled exactly as in `chunks`.
    """
    chunk_indices = np.repeat(np.arange(len(chunks)), np.diff(forms.chunk_offsets))
    visible = np.flatnonzero(forms.words >= 0)
    # The key changes at each chunk, and at a blank such as a no-break space.
    keys = (chunk_indices + np.cumsum(forms.words == BLANK))[visible]
    first, last = visible[np.diff(keys, prepend=-1) != 0], visible[np.diff(keys, append=-1) != 0]
    offsets = lengths_to_offsets(forms.lengths)
    spellings = chunks.gather(chunk_indices[first]).str.slice(
        pl.Series(offsets[first] - offsets[forms.chunk_offsets[chunk_indices[first]]]),
        pl.Series(offsets[last + 1] - offsets[first]),
    )
    if not (options.keep_case and options.keep_points):
        spellings = normalize_words(spellings, options)
    vocabulary, words = Vocabulary.from_words(spellings), forms.words.copy()
    words[visible] = _CONTINUATION
    words[first] = find_word_indices(vocabulary.words, spellings)
    return replace(forms, vocabulary=vocabulary, words=words)


def merge_spaced_words(sentences: Sentences) -> tuple[Sentences, IntArray]:
    """Return `sentences` with one token for each word, and the index of each word's first form.

    A sentence boundary inside a word moves to the end of that word.
    """
    first_forms = np.flatnonzero(sentences.tokens != _CONTINUATION)
    starts = np.searchsorted(first_forms, sentences.sentence_starts)
    distinct_starts = starts[np.diff(starts, prepend=-1) != 0]
    document_starts = np.searchsorted(distinct_starts, starts[sentences.document_starts])
    merged = Sentences(sentences.vocabulary, sentences.tokens[first_forms], distinct_starts, document_starts)
    return merged, first_forms
