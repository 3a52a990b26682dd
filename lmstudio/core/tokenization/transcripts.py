"""Detect speech transcripts that are already tokenized, so that training keeps their case and tags."""

import re

import polars as pl

_SAMPLE_LENGTH, _SAMPLE_DOCUMENTS = 20_000, 1000
_MIN_TOKENS, _MIN_LINES = 20, 3
_MAX_PUNCTUATED_SHARE = 0.005
_MARKER = re.compile(r"</?s>|<unk>", re.IGNORECASE)
# Non-speech events: [NOISE], <laugh>, {breath}, ++UM++, %HESITATION.
_TAG = re.compile(r"\[[^\W\d][\w-]+\]|<[^\W\d][\w-]+>|\{[^\W\d][\w-]+\}|\+\+\w+\+\+|%[^\W\d]{2,}")
_WORD = re.compile(r"[\w'’-]+")


def is_tokenized_transcript(texts: pl.Series) -> bool:
    """Return whether `texts` start with unpunctuated lines that are in upper case or have event tags."""
    sample = ""
    for text in texts.head(_SAMPLE_DOCUMENTS).str.head(_SAMPLE_LENGTH):
        sample += f"{text}\n"
        if len(sample) >= _SAMPLE_LENGTH:
            break
    sample = sample[:_SAMPLE_LENGTH]
    tokens = [token for token in sample.split() if not _MARKER.fullmatch(token)]
    words = [token for token in tokens if not _TAG.fullmatch(token)]
    if len(words) < _MIN_TOKENS or sum(bool(line.strip()) for line in sample.splitlines()) < _MIN_LINES:
        return False
    if sum(not _WORD.fullmatch(word) for word in words) > _MAX_PUNCTUATED_SHARE * len(words):
        return False
    spelling, has_tags = "".join(words), len(words) < len(tokens)
    is_upper_case = spelling.isupper() and _is_mostly_cased(spelling)
    # Mixed case needs case normalization, even if the text has tags.
    return is_upper_case or (has_tags and spelling == spelling.lower())


def _is_mostly_cased(spelling: str) -> bool:
    """Return whether most letters have case, unlike in Hebrew or Chinese with a few Latin acronyms."""
    return 2 * sum(map(str.isupper, spelling)) > sum(map(str.isalpha, spelling))
