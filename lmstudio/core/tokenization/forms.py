"""Segment distinct chunks into forms (words and punctuation), then normalize and classify the forms."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import IntArray, lengths_to_offsets
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.tokenization.options import SPACE_TOKEN, UNSPACED_SCRIPTS, TokenOptions
from lmstudio.core.tokenization.terminators import KIND_PATTERNS
from lmstudio.core.tokenization.vocabulary import END, START, Vocabulary, find_word_indices

# Sentinel word ids for forms that are not tokens. BLANK acts as a space, and INVISIBLE does not.
BLANK, INVISIBLE = -1, -2

_COMBINING_MARKS = r"[\p{M}\u00ad\u200c-\u200f\u2060]*"
_LETTER = rf"(?:[\p{{L}}--[{UNSPACED_SCRIPTS}]]{_COMBINING_MARKS})"
_HEBREW = rf"(?:[א-ת\ufb1d-\ufb4f]{_COMBINING_MARKS})"
_HEBREW_SUFFIX = rf"(?:[יו]{_COMBINING_MARKS}){{0,2}}(?:[םתה]{_COMBINING_MARKS})?"
_EMOJI = r"\p{Extended_Pictographic}[\p{M}\p{Emoji_Modifier}\U000e0020-\U000e007f]*"
_ATOMIC_FORM = r"<unk>|</?s>|‹/?s›|\x1b\[[0-9;]*m"  # markers and ANSI color codes
# Unicode's word rules (UAX 29). The alternatives cover every character, so lengths give offsets.
_FORM = "|".join(
    [
        _ATOMIC_FORM,
        # A Hebrew acronym has a quote before the last letter of its stem. Other quotes are punctuation.
        rf'{_HEBREW}+(?:["״”“]|\'\'){_HEBREW}{_HEBREW_SUFFIX}\b'.replace(r"\'", "'"),
        # A final apostrophe after these letters marks an abbreviation or a modified consonant.
        rf"(?:{_HEBREW}+['’׳])*(?:{_HEBREW}+׳|(?:{_HEBREW}{{1,3}}|{_HEBREW}+[גזצץכמנפ])['’])\B",
        rf"(?:{_LETTER}+(?:['’׳.·]{_LETTER}+)*|\p{{N}}+(?:[.,٫٬]\p{{N}}+)*)(?:_*(?:{_LETTER}+"
        rf"(?:['’׳.·]{_LETTER}+)*|\p{{N}}+(?:[.,٫٬]\p{{N}}+)*))*",
        rf"(?:[[{UNSPACED_SCRIPTS}]--\p{{P}}]\p{{M}}*)+",
        rf"{_EMOJI}(?:\u200d{_EMOJI})*|\p{{Regional_Indicator}}{{2}}",
        r"\.{2,}|(?s:.)\p{M}*",
    ]
)
_CHARACTER = rf"{_ATOMIC_FORM}|(?s:.)\p{{M}}*"
_IS_BLANK = r"^(?:</?s>$|[\s\p{Cc}\u200b])"
_INVISIBLE_CHARACTERS = (
    r"[\s\p{Cc}\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff]|^[\u200c\u200d]+$"
)
_VOWEL_POINTS = (
    r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u034f\u0640\u064b-\u0652\u0670\u06d6-\u06dc]"
)
# Ligatures, positional and full-width letters. Wider use of NFKC would turn 10² into 102.
_PRESENTATION_FORMS = r"[\ufb00-\ufdff\ufe70-\ufefc０-９Ａ-Ｚａ-ｚ\uff66-\uff9f]"
# Turkish and Azerbaijani lowercase I to ı. The evidence must be in the word itself, so that a word has one
# spelling in any context: a letter that only they use, or one of the few stems that start with ı.
# Romanian has ş too, but with i, ă, â, î or ţ, or in its word şi.
_TURKISH_WORD = (
    r"[ıİğĞ]|^(?:[^iăâîţĂÂÎŢ]+[şŞ][^iăâîţĂÂÎŢ]*|[şŞ][^iăâîţĂÂÎŢ]{2,})$"
    r"|^I(?i:rmak|slak|srar|zgara|hlamur|spanak|sparta|stakoz)"
)
_CHARACTER_REPLACEMENTS = {
    "’": "'",
    "‘": "'",
    "׳": "'",
    "ʼ": "'",
    "“": '"',
    "”": '"',
    "„": '"',
    "״": '"',
    "''": '"',
    "i̇": "i",
}


@dataclass(frozen=True)
class Forms:
    """Chunk c consists of the forms in [chunk_offsets[c], chunk_offsets[c + 1]). Other arrays are indexed by
    form.
    """

    vocabulary: Vocabulary
    chunk_offsets: IntArray
    words: IntArray
    lengths: IntArray
    kinds: IntArray


@dataclass(frozen=True)
class _SegmentedChunks:
    """The form count of each chunk in a range, and each form's kind and row index in `spellings`."""

    counts: IntArray
    kinds: IntArray
    rows: IntArray
    spellings: pl.DataFrame


def extract_forms(chunks: pl.Series, options: TokenOptions, progress: Progress) -> Forms:
    """Segment the distinct `chunks` into forms under `options`, and build their vocabulary."""
    if options.kind.verbatim:
        vocabulary = Vocabulary.from_words(chunks)
        words = find_word_indices(vocabulary.words, chunks)
        words[(words == START) | (words == END)] = BLANK
        lengths = chunks.str.len_chars().to_numpy().astype(np.int32)
        return Forms(vocabulary, np.arange(len(chunks) + 1), words, lengths, np.zeros(len(chunks), np.int32))

    def segment_range(start: int, stop: int) -> _SegmentedChunks:
        return _segment_chunks(chunks[start:stop], options)

    parts = map_ranges_parallel(segment_range, len(chunks), progress, "Cutting words", 1 << 16) or [
        segment_range(0, 0)
    ]
    row_offsets = lengths_to_offsets(np.array([part.spellings.height for part in parts]))
    rows = np.concatenate(
        [row_offset + part.rows for row_offset, part in zip(row_offsets, parts, strict=False)]
    )
    spellings = pl.concat(part.spellings for part in parts)
    visible_words = spellings["word"].filter(is_visible := spellings["word"] != "")
    space = pl.Series([SPACE_TOKEN] * options.kind.is_character_level, dtype=pl.String)
    vocabulary = Vocabulary.from_words(pl.concat([visible_words, space]))
    words = np.where(spellings["blank"].to_numpy(), np.int32(BLANK), np.int32(INVISIBLE))
    words[is_visible.to_numpy()] = find_word_indices(vocabulary.words, visible_words)
    return Forms(
        vocabulary,
        lengths_to_offsets(np.concatenate([part.counts for part in parts])),
        words[rows],
        spellings["length"].to_numpy().astype(np.int32)[rows],
        np.concatenate([part.kinds for part in parts]),
    )


def normalize_words(words: pl.Series, options: TokenOptions) -> pl.Series:
    """Normalize the case, Unicode form and vowel points of `words` as `options` specify."""
    if options.kind.verbatim:
        return words
    if not options.keep_case:
        words = _replace_dotless_capitals(words).str.to_lowercase()
    non_ascii_indices = words.str.contains(r"[^!-~]").arg_true()
    if non_ascii_indices.is_empty():
        return words
    normalized = words.gather(non_ascii_indices)
    normalized = normalized.str.normalize("NFKC").zip_with(
        normalized.str.contains(_PRESENTATION_FORMS), normalized
    )
    normalized = normalized.str.replace_all(
        _INVISIBLE_CHARACTERS if options.keep_points else f"{_INVISIBLE_CHARACTERS}|{_VOWEL_POINTS}", ""
    )
    normalized = normalized.str.normalize("NFC").str.replace_many(
        list(_CHARACTER_REPLACEMENTS), list(_CHARACTER_REPLACEMENTS.values())
    )
    return words.clone().scatter(non_ascii_indices, normalized)


def _replace_dotless_capitals(words: pl.Series) -> pl.Series:
    """Replace I with ı in each of `words` that matches `_TURKISH_WORD`."""
    indices = words.str.contains("I", literal=True).arg_true()
    if indices.is_empty():
        return words
    candidates = words.gather(indices).str.normalize("NFC")
    is_turkish = candidates.str.contains(_TURKISH_WORD)
    if not is_turkish.any():
        return words
    replacements = candidates.filter(is_turkish).str.replace_all("I", "ı", literal=True)
    return words.clone().scatter(indices.filter(is_turkish), replacements)


def normalize_for_matching(words: Iterable[str] | pl.Series) -> pl.Series:
    """Normalize `words` under the default options, so that stop lists and lemmas ignore case and vowel
    points.
    """
    return normalize_words(
        words if isinstance(words, pl.Series) else pl.Series(list(words), dtype=pl.String), TokenOptions()
    )


def _segment_chunks(chunks: pl.Series, options: TokenOptions) -> _SegmentedChunks:
    """Segment `chunks` into forms. Most forms recur, so each distinct spelling is processed only once."""
    raw_forms, chunk_indices = _flatten_lists(chunks.str.extract_all(_FORM), np.arange(len(chunks)))
    if (
        not options.kind.is_character_level
        and (is_unspaced_run := raw_forms.str.contains(f"^[{UNSPACED_SCRIPTS}].")).any()
    ):
        raw_forms, chunk_indices = _flatten_lists(
            _segment_unspaced_runs(raw_forms, is_unspaced_run), chunk_indices
        )
    # The ordered variant runs on one thread, and takes a third of the CPU time.
    distinct = raw_forms.unique(maintain_order=True)
    rows = find_word_indices(distinct, raw_forms)
    kinds = _classify_forms(distinct)[rows]
    if options.kind.is_character_level:
        # A character inherits its word's kind, so that sentence boundaries equal those of word tokens.
        raw_forms, form_indices = _flatten_lists(
            raw_forms.str.extract_all(_CHARACTER), np.arange(len(raw_forms))
        )
        distinct = raw_forms.unique()
        chunk_indices, kinds, rows = (
            chunk_indices[form_indices],
            kinds[form_indices],
            find_word_indices(distinct, raw_forms),
        )
    blank = distinct.str.contains(_IS_BLANK)
    word = normalize_words(distinct, options).set(blank, "")
    spellings = pl.DataFrame({"word": word, "length": distinct.str.len_chars(), "blank": blank})
    return _SegmentedChunks(np.bincount(chunk_indices), kinds, rows, spellings)


def _classify_forms(forms: pl.Series) -> IntArray:
    kinds = np.zeros(len(forms), np.int32)
    matches = forms.to_frame("form").select(
        pl.col("form").str.contains(pattern).alias(str(bit)) for bit, pattern in KIND_PATTERNS.items()
    )
    for bit, column in zip(KIND_PATTERNS, matches, strict=True):
        kinds[column.to_numpy()] |= bit
    return kinds


def _flatten_lists(lists: pl.Series, parent_indices: IntArray) -> tuple[pl.Series, IntArray]:
    return lists.explode(empty_as_null=False), np.repeat(parent_indices, lists.list.len().to_numpy())


def _segment_unspaced_runs(raw_forms: pl.Series, is_unspaced_run: pl.Series) -> pl.Series:
    """Return a list for each of `raw_forms`: its ICU words where `is_unspaced_run`, and otherwise the form
    itself.
    """
    from icu4py.breakers import WordBreaker

    segmented = " ".join(WordBreaker("\n".join(raw_forms.filter(is_unspaced_run)), "en")).split(" \n ")
    return raw_forms.clone().scatter(is_unspaced_run.arg_true(), segmented).str.split(" ")
