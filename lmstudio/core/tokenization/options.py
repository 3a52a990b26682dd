"""Tokenization options, and the properties of each kind of token."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from lmstudio.core.options import Settings, option
from lmstudio.core.serialization.stored_names import stored

SPACE_TOKEN = "▁"
# The scripts that put no space between words.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_CHARACTER = f"[{UNSPACED_SCRIPTS}。，、！？；：「」]"


@dataclass(frozen=True)
class TokenKind:
    """The properties of one value of the `tokens` option.

    `verbatim` text is split only at whitespace, and is not normalized. If `is_character_level`, each
    character and each space is a token. `detokenization_rules` are (pattern, replacement) pairs for the
    joined tokens. A token has one separator fewer for each of `attachment_patterns` that it matches.
    """

    unit: str = "word"
    verbatim: bool = False
    is_character_level: bool = False
    separator: str = " "
    tokens_per_word: int = 1
    detokenization_rules: tuple[tuple[str, str], ...] = ()
    attachment_patterns: tuple[str, ...] = ()

    def join(self, token_lists: pl.Series) -> pl.Series:
        """Detokenize each of `token_lists`."""
        texts = token_lists.list.join(self.separator)
        for pattern, replacement in self.detokenization_rules:
            texts = texts.str.replace_all(pattern, replacement)
        return texts


TOKEN_KINDS = {
    "words": TokenKind(
        detokenization_rules=(
            (r'" ([^"]*) "', '"$1"'),
            (r" ([.,;:!?%)\]}…،؛؟।׃])|([(\[{$£€¿¡]) ", "$1$2"),
            # Apply twice, because adjacent matches overlap by one character.
            *[(rf"(\w) ([-־/]) (\w)|({_UNSPACED_CHARACTER}) ({_UNSPACED_CHARACTER})", "$1$2$3$4$5")] * 2,
        ),
        attachment_patterns=(rf"^[\p{{P}}\p{{Sc}}]+$|^{_UNSPACED_CHARACTER}", "^[-־/]$"),
    ),
    "whitespace": TokenKind(verbatim=True),
    "characters": TokenKind(
        "character",
        is_character_level=True,
        separator="",
        tokens_per_word=5,
        detokenization_rules=((SPACE_TOKEN, " "),),
    ),
    # A corpus holds the words between whitespace. A model's `SubwordTokenizer` splits them.
    "subwords": TokenKind("token"),
}


@stored("TokenOptions", "tokens split keep_case keep_points")
@dataclass(frozen=True)
class TokenOptions(Settings):
    """Tokenization options. A model stores them, and applies them to every text that it scores."""

    tokens: Literal["words", "whitespace", "characters", "subwords"] = option(
        "words",
        "Words and punctuation; text as it is, one sentence a line, like KenLM; characters; "
        "or subwords, of which none is unknown.",
    )
    split: Literal["auto", "prose", "lines"] = option(
        "auto", "Where sentences end: prose joins hard-wrapped lines, and lines takes one a line."
    )
    keep_case: bool = option(False, "Count The and the as different words.")
    keep_points: bool = option(False, "Keep Hebrew and Arabic vowel points.")

    @property
    def kind(self) -> TokenKind:
        return TOKEN_KINDS[self.tokens]

    @property
    def uses_subwords(self) -> bool:
        return self.tokens == "subwords"
