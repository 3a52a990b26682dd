"""Match the case and punctuation of typed text to a model whose training text was tokenized externally."""

import numpy as np
import polars as pl

from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import LocatedText, locate_typed_tokens, to_typed_series
from lmstudio.core.tokenization.vocabulary import MARKERS, UNKNOWN, Vocabulary


def can_match_vocabulary(model: LanguageModel) -> bool:
    """Return whether the training text of `model` was pre-tokenized, so typed text may differ from it."""
    return model.options.kind.verbatim


def should_match_vocabulary(model: LanguageModel, match: bool | None = None) -> bool:
    """Return whether typed text is converted to the case and punctuation of the vocabulary.

    If `match` is None, it is converted for an imported `model` and for one whose words are in upper case.
    """
    if not can_match_vocabulary(model):
        return False
    return (model.is_imported or _is_upper_case(model)) if match is None else match


def _is_upper_case(model: LanguageModel) -> bool:
    """Return whether most of an even sample of the vocabulary is in upper case."""
    words = model.vocabulary.words.gather_every(len(model.vocabulary) // 1000 + 1)
    return bool(2 * words.str.contains(r"^\p{Lu}\P{Ll}*$").sum() > len(words))


def locate_typed_text(model: LanguageModel, text: str, match: bool | None) -> LocatedText:
    """Tokenize typed `text` for `model`, with offsets. `match` is as in `should_match_vocabulary`."""
    if should_match_vocabulary(model, match):
        return locate_matched_tokens(text, model.vocabulary)
    return model.tokenizer.locate_tokens(to_typed_series(text), typed=True)


def locate_matched_tokens(text: str, vocabulary: Vocabulary) -> LocatedText:
    """Tokenize `text` in the case that `vocabulary` uses, dropping punctuation that it lacks.

    A whitespace-delimited chunk that is in `vocabulary`, such as `u.s.`, remains one token.
    """
    fine_tokens = locate_typed_tokens(text, TokenOptions(keep_case=True, keep_points=True))
    if not len(fine_tokens.starts):
        return fine_tokens
    chunks = locate_typed_tokens(text, TokenOptions(tokens="whitespace"))
    chunk_indices = np.searchsorted(chunks.starts, fine_tokens.starts, "right") - 1
    fine_words, fine_known = _match_case(fine_tokens.sentences.vocabulary, vocabulary)
    chunk_words, chunk_known = _match_case(chunks.sentences.vocabulary, vocabulary)
    fine_ids, chunk_ids = fine_tokens.sentences.tokens, chunks.sentences.tokens[chunk_indices]

    is_known_chunk = chunk_known[chunk_ids]
    is_retained = fine_known | fine_words.str.contains(r"[\p{L}\p{N}]").to_numpy()
    keep_mask = np.where(is_known_chunk, np.diff(chunk_indices, prepend=-1) != 0, is_retained[fine_ids])
    text_vocabulary = Vocabulary.from_words(pl.concat([fine_words, chunk_words]))
    tokens = np.where(
        is_known_chunk,
        text_vocabulary.get_ids(chunk_words)[chunk_ids],
        text_vocabulary.get_ids(fine_words)[fine_ids],
    )[keep_mask]
    # Within a line, a chunk that is in the vocabulary does not end a sentence, even if it is punctuation.
    breaks = fine_tokens.sentences.sentence_starts
    starts_line = np.isin(chunk_indices[breaks[:-1]], chunks.sentences.sentence_starts)
    breaks = breaks[np.append(starts_line | ~is_known_chunk[breaks[:-1] - 1], True)]
    starts = np.unique(np.append(0, np.cumsum(keep_mask))[np.append(0, breaks)])
    return LocatedText(
        Sentences(text_vocabulary, tokens, starts, np.array([0, len(starts) - 1])),
        np.where(is_known_chunk, chunks.starts[chunk_indices], fine_tokens.starts)[keep_mask],
        np.where(is_known_chunk, chunks.ends[chunk_indices], fine_tokens.ends)[keep_mask],
    )


def _match_case(typed_vocabulary: Vocabulary, vocabulary: Vocabulary) -> tuple[pl.Series, np.ndarray]:
    """Return the words of `typed_vocabulary` in the case of `vocabulary`, and a mask of the matches."""
    words, is_known = typed_vocabulary.words, np.zeros(len(typed_vocabulary), bool)
    for spelling in (words, words.str.to_lowercase(), words.str.to_uppercase(), words.str.to_titlecase()):
        is_match = ~is_known & (vocabulary.get_ids(spelling) >= len(MARKERS))
        words, is_known = spelling.zip_with(pl.Series(is_match), words), is_known | is_match
    is_known[UNKNOWN] = True
    return words, is_known
