"""Detects text that carries no topic: URLs, email addresses, HTML entities, and non-answers such as N/A."""

import re
from html.entities import name2codepoint

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.tokenization.tokenizer import tokenize_texts

_ENTITIES = "|".join([*name2codepoint, "apos", "#[0-9]+", "#[xX][0-9a-fA-F]+"])
# Separate patterns each have a literal that the regex engine can search for quickly. An email address has at
# most 64 characters before its @ (RFC 5321); without that bound, `re` takes quadratic time on a long token.
_NOISE_PATTERNS = (
    r"(?i)(?:https?://|ftp://|www\.)[^\s<>\"]+",
    r"[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    r"(?i)(?:^|[ (])n/a(?:$|[ .,;)])",
    rf"&(?:amp;)*(?:{_ENTITIES});",
)
_MAX_NON_ANSWER_LENGTH = 40
# An English non-answer is a negation followed only by fillers: "none that I can think of".
_NEGATIONS = (
    "(?:id |would )?(?:prefer|rather) not|none|nothing|no|not|nope|havent|have not|cant|cannot|dont|do not"
)
_FILLERS = """
that i im ive we can could have am think of find found know aware as yet so thus far any anything really
at all this time to add say mention else much in particular comes mind sure applicable available further
comment comments answer response idea opinion for now the moment right here from me more other to report
"""
_NEGATION_PATTERN = rf"^(?:i )?(?:{_NEGATIONS})(?: (?:{'|'.join(_FILLERS.split())}))*$"
# Politeness is removed first. An answer that has nothing else is a non-answer too.
_POLITENESS_PATTERN = (
    r"\b(?:(?:many )?thanks?(?: you)?(?: very much| so much| a lot| anyway| though| for asking)?|thx|sorry|"
    r"cheers|תודה(?: רבה)?|merci|danke|gracias|obrigad[oa]|grazie|bedankt|спасибо|شكرا)\b"
)
# Lowercase, with all non-letters removed.
_NON_ANSWERS = """
na nan null nil nada idk dk unsure unknown blank seeabove sameasabove asabove
לא non nein não nee אין כלום שוםדבר לאיודע לאיודעת לארלוונטי איןלי איןהערות ללאהערות איןתגובה איןלימושג
rien ras aucun aucune jenesaispas sansobjet sansavis pasdecommentaire
nichts keine ka keineangabe keineahnung keinkommentar weißnicht weissnicht
ninguno ninguna nosé nsnc noaplica sincomentarios nenhum nenhuma nãosei semcomentários nãoseaplica
niente nulla nessuno nonso nvt geen niets weetniet нет ничего незнаю безкомментариев لاشيء لايوجد لاأعرف
"""


def count_noise_tokens(corpus: Corpus) -> FloatArray:
    """Return, for each word of `corpus`, its number of occurrences inside a noise pattern."""
    texts, vocabulary = corpus.documents.select("text"), corpus.sentences.vocabulary
    matches = texts.select(
        pl.col("text").str.extract_all(pattern).alias(pattern) for pattern in _NOISE_PATTERNS
    )
    noise_texts = pl.concat(column.list.join(" ").rename("") for column in matches)
    noise = tokenize_texts(noise_texts.filter(noise_texts != ""), corpus.options)
    counts = np.bincount(noise.tokens, minlength=len(noise.vocabulary))
    return np.bincount(vocabulary.get_ids(noise.vocabulary.words), counts, len(vocabulary)).astype(float)


def mask_noise(texts: pl.Series) -> pl.Series:
    """Replace the noise in `texts` with spaces, which preserves all character offsets."""
    combined_pattern = "|".join(f"(?i:{alternative.removeprefix('(?i)')})" for alternative in _NOISE_PATTERNS)
    rows, pattern = texts.str.contains(combined_pattern).arg_true(), re.compile(combined_pattern)
    masked = [pattern.sub(lambda match: " " * len(match[0]), text) for text in texts.gather(rows)]
    return texts.clone().scatter(rows, masked) if masked else texts


def detect_non_answers(texts: pl.Series) -> BoolArray:
    """Return a mask of the `texts` that only decline to answer, such as "N/A" or "no comment"."""
    lowered = texts.str.head(_MAX_NON_ANSWER_LENGTH).str.to_lowercase().str.replace_all("['’]", "")
    words = lowered.str.replace_all(_POLITENESS_PATTERN, "").str.replace_all(r"\P{L}+", " ").str.strip_chars()
    is_match = words.str.contains(_NEGATION_PATTERN) | words.str.replace_all(" ", "").is_in(
        _NON_ANSWERS.split()
    )
    is_match |= (words == "") & lowered.str.contains(_POLITENESS_PATTERN)
    return (is_match & (texts.str.len_chars() <= _MAX_NON_ANSWER_LENGTH)).to_numpy()
