"""Tokenizers that split words into subwords, as a `tokenizer.json` of the `tokenizers` library defines.

Whatever the file's own convention, a token is spelled as readable text without whitespace: `▁` is a space,
and `<0x0A>` is any other whitespace byte, or a byte of an incomplete character.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, IntArray, lengths_to_offsets
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.tokenization.bpe_training import BYTE_CHARACTERS, BYTE_COUNT
from lmstudio.core.tokenization.options import SPACE_TOKEN, TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import LocatedText, Tokenizer, tokenize_with_offsets
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, UNKNOWN, Vocabulary, find_word_indices

DEFAULT_SUBWORD_COUNT = 8000
# A vocabulary from elsewhere expects the text as it is written.
VERBATIM_OPTIONS = TokenOptions(tokens="subwords", keep_case=True, keep_points=True)

_TO_LATIN_1 = {ord(character): byte for byte, character in BYTE_CHARACTERS.items()}
_NEEDS_ESCAPE = re.compile(rf"[^\S ]|[\x00-\x1f\x7f{SPACE_TOKEN}\udc80-\udcff]|<(?=0x|/?s>|unk>)", re.I)
_ESCAPED_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")
# A word inside a text is encoded after this one, since many tokenizers treat the first word differently.
_PRECEDING_WORD = "a"
_ENCODING_BATCH_SIZE = 1 << 15


@dataclass(frozen=True)
class SubwordOptions(Settings):
    """The source of the vocabulary for `tokens="subwords"`."""

    subword_count: int | None = option(
        None,
        f"Train a BPE vocabulary of at most this many subwords; {DEFAULT_SUBWORD_COUNT:,} by default.",
        least=BYTE_COUNT,
        most=1_000_000,
    )
    tokenizer: str | None = option(
        None, "Take the subwords of a pretrained model such as gpt2, a saved model or a tokenizer.json."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subword_count and self.tokenizer:
            raise OptionError("give `subword_count` or `tokenizer`, not both")


@dataclass(frozen=True, eq=False)
class LocatedSubwords(LocatedText):
    """Subwords, each with the span of its word. Word i of `words` starts at the token `token_offsets[i]`."""

    words: LocatedText
    token_offsets: IntArray


class SubwordCodec:
    """A compiled `tokenizer.json`. `word_ids` maps its token ids to those of `vocabulary`."""

    def __init__(self, definition: str) -> None:
        import tokenizers

        config = json.loads(definition)
        model, decoder = config["model"], json.dumps(config.get("decoder"))
        if model.get("end_of_word_suffix"):
            raise ValueError(
                "its tokens mark the end of a word; only those that mark the start are supported"
            )
        tokenizer = tokenizers.Tokenizer.from_str(definition)
        tokenizer.padding = tokenizer.truncation = None
        self._compiled: Any = tokenizer.compile()
        ids_by_token = self._compiled.get_vocab()
        if '"ByteLevel"' in decoder + json.dumps(config.get("pre_tokenizer")):
            added_tokens = {token["content"] for token in config.get("added_tokens") or ()}
            spellings = [
                _spell_bytes(token.encode() if token in added_tokens else _decode_byte_level(token))
                for token in ids_by_token
            ]
        elif prefix := model.get("continuing_subword_prefix"):
            spellings = [
                token[len(prefix) :] if token.startswith(prefix) and token != prefix else SPACE_TOKEN + token
                for token in ids_by_token
            ]
        else:
            spellings = [re.sub(r"\s", _escape_match, token) for token in ids_by_token]
        token_ids = np.fromiter(ids_by_token.values(), np.int64)
        unknown_id = ids_by_token.get(model.get("unk_token"), model.get("unk_id"))
        is_regular = (token_ids != unknown_id) & ~pl.Series(spellings).is_in(MARKERS).to_numpy()
        words = pl.Series(spellings).filter(is_regular)
        self.vocabulary = Vocabulary.from_words(words)
        self.word_ids = np.full(token_ids.max() + 1, UNKNOWN, np.int32)
        self.word_ids[token_ids[is_regular]] = self.vocabulary.get_ids(words)

    def encode_pretokens(self, pretokens: pl.Series, progress: Progress) -> tuple[IntArray, IntArray]:
        """Return the concatenated word ids of `pretokens`, and their offsets.

        A pretoken is a word with the whitespace before it. One without whitespace starts a text.
        """
        keywords = {"add_special_tokens": False, "encode_special_tokens": True}
        prefix_length = len(self._compiled.encode(_PRECEDING_WORD, **keywords))
        is_inner = pretokens.str.contains(r"^\s")
        texts, id_lists = (_PRECEDING_WORD + pretokens).zip_with(is_inner, pretokens), []
        for start, stop in split_range(len(pretokens), _ENCODING_BATCH_SIZE):
            progress("Splitting words into subwords", start / len(pretokens))
            encodings = self._compiled.encode_batch(texts[start:stop].to_list(), **keywords)
            id_lists += [
                encoding.ids[prefix_length * has_prefix :]
                for encoding, has_prefix in zip(encodings, is_inner[start:stop].to_list(), strict=True)
            ]
        ids = self.word_ids[np.fromiter(chain.from_iterable(id_lists), np.int64)]
        offsets = lengths_to_offsets(np.fromiter(map(len, id_lists), np.int64))
        # A word that the tokenizer's normalizer deletes is unknown, so that every word has a token.
        is_empty = np.diff(offsets) == 0
        return np.insert(ids, offsets[:-1][is_empty], UNKNOWN), offsets + lengths_to_offsets(is_empty)

    @cached_property
    def token_texts(self) -> pl.Series:
        """The text of each word of `vocabulary`. An incomplete character counts at its first byte."""
        texts = self.vocabulary.words.str.replace_all(SPACE_TOKEN, " ", literal=True)
        indices = texts.str.contains("<0x", literal=True).arg_true()
        decoded = [
            _parse_spelling(token).lstrip(bytes(range(0x80, 0xC0))).decode(errors="replace")
            for token in self.vocabulary.words.gather(indices)
        ]
        return texts.scatter(indices, pl.Series(decoded, dtype=pl.String))

    @cached_property
    def boundary_mask(self) -> BoolArray:
        """A mask of the words of `vocabulary` that start with whitespace or end the text."""
        mask: BoolArray = self.token_texts.str.contains(r"^\s").to_numpy().copy()
        mask[END] = True
        return mask


@lru_cache(maxsize=8)
def compile_codec(definition: str) -> SubwordCodec:
    """Return the codec for `definition`, the text of a `tokenizer.json`, or raise InputError."""
    try:
        return SubwordCodec(definition)
    except MemoryError:
        raise
    except Exception as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"cannot use the tokenizer.json: {cause}") from error


@stored("SubwordTokenizer", "definition")
@dataclass(frozen=True)
class SubwordTokenizer(Tokenizer):
    """Tokenize each sentence as its words joined by single spaces. `definition` is a `tokenizer.json`."""

    definition: str = field(repr=False)

    @property
    def codec(self) -> SubwordCodec:
        return compile_codec(self.definition)

    def locate_tokens(
        self, texts: pl.Series, progress: Progress = ignore_progress, *, typed: bool = False
    ) -> LocatedSubwords:
        words = tokenize_with_offsets(texts, self.options, create_subrange(progress, 0, 0.5), typed=typed)
        pretokens, pretoken_ids = self._find_pretokens(texts, words)
        codec_output = self.codec.encode_pretokens(pretokens, create_subrange(progress, 0.5, 1))
        counts = np.diff(codec_output[1])[pretoken_ids]
        return LocatedSubwords(
            self._expand_words(words.sentences, pretoken_ids, *codec_output),
            np.repeat(words.starts, counts),
            np.repeat(words.ends, counts),
            words,
            lengths_to_offsets(counts),
        )

    def split_words(self, sentences: Sentences, progress: Progress = ignore_progress) -> Sentences:
        pretokens, pretoken_ids = _find_sentence_pretokens(sentences)
        return self._expand_words(sentences, pretoken_ids, *self.codec.encode_pretokens(pretokens, progress))

    def retokenize(
        self, texts: pl.Series, sentences: Sentences, progress: Progress = ignore_progress
    ) -> Sentences:
        return self.split_words(sentences, progress)

    def normalize_token(self, token: str) -> str:
        return token.replace(" ", SPACE_TOKEN)

    def detokenize(self, tokens: Iterable[str]) -> str:
        """Join `tokens` into text, which starts with a space if the first token does."""
        retained_tokens = (token for token in tokens if token not in (MARKERS[START], MARKERS[END]))
        return b"".join(map(_parse_spelling, retained_tokens)).decode(errors="replace")

    def count_characters(self, vocabulary: Vocabulary, counts: IntArray, document_count: int) -> int:
        lengths = self.codec.token_texts.str.len_chars().to_numpy()
        word_ids = self.codec.vocabulary.get_ids(vocabulary.words[len(MARKERS) :])
        token_characters = int(counts[len(MARKERS) :] @ lengths[word_ids].astype(np.int64))
        return token_characters + self._count_omitted_spaces(int(counts[START]), document_count)

    def replace_options(self, **changes: Any) -> Self:
        if changes.get("tokens", "subwords") != "subwords":
            raise OptionError(f"the model reads subwords, so `tokens` cannot be {changes['tokens']}")
        return super().replace_options(**changes)

    def _count_omitted_spaces(self, sentence_count: int, document_count: int) -> int:
        """Return the spaces between sentences, minus any that the tokenizer puts before each sentence."""
        first_ids, _ = self.codec.encode_pretokens(pl.Series([_PRECEDING_WORD]), ignore_progress)
        return (0 if self.codec.boundary_mask[first_ids[0]] else sentence_count) - document_count

    def _find_pretokens(self, texts: pl.Series, words: LocatedText) -> tuple[pl.Series, IntArray]:
        """Return the distinct pretokens, and the pretoken index of each word."""
        return _find_sentence_pretokens(words.sentences)

    def _expand_words(
        self, words: Sentences, pretoken_ids: IntArray, subword_ids: IntArray, subword_offsets: IntArray
    ) -> Sentences:
        tokens, starts = _expand_pretokens(
            pretoken_ids, words.sentence_starts.copy(), subword_ids, subword_offsets
        )
        return replace(words, vocabulary=self.codec.vocabulary, tokens=tokens, sentence_starts=starts)


@stored("DocumentTokenizer", "")
@dataclass(frozen=True)
class DocumentTokenizer(SubwordTokenizer):
    """Tokenize each document as it is written, with its whitespace, as a pretrained model expects.

    Line ends become LF, and whitespace at either end of a document is omitted.
    """

    def retokenize(
        self, texts: pl.Series, sentences: Sentences, progress: Progress = ignore_progress
    ) -> Sentences:
        return self.tokenize(texts, progress)

    def _count_omitted_spaces(self, sentence_count: int, document_count: int) -> int:
        return super()._count_omitted_spaces(document_count, document_count)

    def _find_pretokens(self, texts: pl.Series, words: LocatedText) -> tuple[pl.Series, IntArray]:
        batches = [pl.Series(dtype=pl.String)]
        pretoken_list: list[str] = []
        for text, (first, last) in zip(
            texts, pairwise(words.sentences.document_token_offsets.tolist()), strict=True
        ):
            offsets = [*words.starts[first : min(first + 1, last)].tolist(), *words.ends[first:last].tolist()]
            pretoken_list += [text[start:end] for start, end in pairwise(offsets)]
            if len(pretoken_list) > _ENCODING_BATCH_SIZE:
                batches.append(pl.Series(pretoken_list))
                pretoken_list.clear()
        pretokens = pl.concat([*batches, pl.Series(pretoken_list, dtype=pl.String)])
        distinct = pretokens.unique()
        return distinct.str.replace_all(r"\r+\n|\r", "\n"), find_word_indices(distinct, pretokens)


def _find_sentence_pretokens(sentences: Sentences) -> tuple[pl.Series, IntArray]:
    """Return the pretokens (all words after a space, then sentence-initial words) and each token's index."""
    words, first_indices = sentences.vocabulary.words, sentences.sentence_starts[:-1]
    first_words, inverse = np.unique(sentences.tokens[first_indices], return_inverse=True)
    pretoken_ids = np.array(sentences.tokens)
    pretoken_ids[first_indices] = len(words) + inverse
    return pl.concat([" " + words, words.gather(first_words)]), pretoken_ids


@kernel
def _expand_pretokens(
    pretoken_ids: IntArray, starts: IntArray, subword_ids: IntArray, subword_offsets: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the tokens of `pretoken_ids`, and the sentence `starts` converted in place to token offsets."""
    token_count = 0
    for pretoken_id in pretoken_ids:
        token_count += subword_offsets[pretoken_id + 1] - subword_offsets[pretoken_id]
    tokens, position = np.empty(token_count, np.int32), 0
    for sentence in range(len(starts) - 1):
        first, starts[sentence] = starts[sentence], position
        for word in range(first, starts[sentence + 1]):
            for index in range(subword_offsets[pretoken_ids[word]], subword_offsets[pretoken_ids[word] + 1]):
                tokens[position] = subword_ids[index]
                position += 1
    starts[-1] = position
    return tokens, starts


def _decode_byte_level(token: str) -> bytes:
    return token.translate(_TO_LATIN_1).encode("latin-1", "replace")


def _escape_match(match: re.Match[str]) -> str:
    return "".join(f"<0x{byte:02X}>" for byte in match[0].encode(errors="surrogateescape"))


def _spell_bytes(token: bytes) -> str:
    return _NEEDS_ESCAPE.sub(_escape_match, token.decode(errors="surrogateescape")).replace(" ", SPACE_TOKEN)


def _parse_spelling(token: str) -> bytes:
    """Return the bytes that `token` spells."""
    spelling = token.replace(SPACE_TOKEN, " ").encode()
    return _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), spelling)
