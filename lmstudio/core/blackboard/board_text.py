"""The input texts of a board: tokens with offsets, n-gram counts, and the text and sentence cards."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from lmstudio.core.blackboard.board import BoardCard
from lmstudio.core.blackboard.equations import render_equation, render_value
from lmstudio.core.blackboard.quantities import Quantity, SourceSpans
from lmstudio.core.blackboard.setups import EditTarget, SetupChange
from lmstudio.core.errors import InputError, LimitError
from lmstudio.core.messages import format_count
from lmstudio.core.notation.nodes import (
    Chip,
    ColorRole,
    Link,
    Node,
    Spacer,
    Stack,
    Styled,
    UserWords,
    create_note,
    is_short_fraction,
    join_nodes,
)
from lmstudio.core.notation.renderers import is_right_to_left, quote_phrase
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, UNKNOWN

MAX_WORDS, MAX_HELD_OUT_WORDS, MAX_LINE_WORDS = 600, 200, 40
Ngram = tuple[str, ...]
_TOKEN = re.compile("[^ ]+")


class Token(NamedTuple):
    word: str
    start: int
    end: int


class PretokenizedText(str):
    """Lines of tokens that are separated by spaces, and must not be tokenized again."""

    @classmethod
    def from_lines(cls, lines: Sequence[Sequence[str]]) -> PretokenizedText:
        return cls("\n".join(map(" ".join, lines)))


@lru_cache(64, typed=True)
def tokenize_lines(text: str, max_words: int = MAX_WORDS) -> tuple[tuple[Token, ...], ...]:
    """Return the tokens of each non-empty line of `text`, using the training tokenizer."""
    if isinstance(text, PretokenizedText):
        return tuple(
            tuple(Token(match[0], *match.span()) for match in _TOKEN.finditer(text, *line.span()))
            for line in re.finditer(".+", text)
        )
    token_spans = locate_typed_tokens(text[: 40 * max_words], TokenOptions(split="lines"))
    sentences = token_spans.sentences
    if len(sentences.tokens) > max_words or len(text) > 40 * max_words:
        raise LimitError(
            f"the text exceeds the limit of {max_words} words. Use another panel for longer texts"
        )
    words = sentences.vocabulary.words.gather(sentences.tokens).to_list()
    tokens = tuple(map(Token, words, token_spans.starts.tolist(), token_spans.ends.tolist(), strict=True))
    return tuple(tokens[first:last] for first, last in pairwise(sentences.sentence_starts.tolist()))


def tokenize_words(text: str, max_words: int = MAX_LINE_WORDS) -> Ngram:
    return tuple(token.word for line in tokenize_lines(text, max_words) for token in line)


def add_sentence_markers(line: tuple[Token, ...]) -> tuple[Token, ...]:
    """Return `line` between zero-width `<s>` and `</s>` tokens."""
    start, end = line[0].start, line[-1].end
    return (Token(MARKERS[START], start, start), *line, Token(MARKERS[END], end, end))


@dataclass(frozen=True)
class TokenNode(Styled):
    """The token at offset `start` of the setup field `field`, highlighted if a selected count includes it."""

    field: str = ""
    start: int = 0


def render_tokens(line: Sequence[Token], field: str) -> Node:
    words = [TokenNode(UserWords((token.word,)), field=field, start=token.start) for token in line]
    return join_nodes(" ", words[:: -1 if is_right_to_left([token.word for token in line]) else 1])


class TextCounts:
    """N-gram counts of the setup field `field`. `spans[h][w]` has the character range of each n-gram hw."""

    def __init__(self, text: str, order: int, field: str) -> None:
        self.field, self.lines = field, tokenize_lines(text)
        self.spans: dict[Ngram, dict[str, list[tuple[int, int]]]] = defaultdict(dict)
        for line in map(add_sentence_markers, self.lines):
            words = tuple(token.word for token in line)
            for last in range(1, len(line)):
                for first in range(max(last - order + 1, 0), last + 1):
                    # The unigram `</s>` has no width, so it takes the span of the previous word.
                    span = line[min(first, len(line) - 2)].start, line[last].end
                    self.spans[words[first:last]].setdefault(words[last], []).append(span)
        self.spans = dict(self.spans)
        self.vocabulary = dict.fromkeys([*self.get_successors(()), MARKERS[UNKNOWN]])

    def get_successors(self, context: Ngram) -> dict[str, list[tuple[int, int]]]:
        return self.spans.get(context, {})

    def rank_successors(self, context: Ngram) -> list[str]:
        successors = self.get_successors(context)
        return sorted(successors, key=lambda word: (-len(successors[word]), word))

    def map_to_vocabulary(self, word: str) -> str:
        return word if word in self.vocabulary else MARKERS[UNKNOWN]

    def get_count(self, context: Ngram, word: str, color: ColorRole, tag: str = "") -> Quantity:
        """Return c(hw) for `context` h and `word` w."""
        spans, ngram = self.get_successors(context).get(word, []), (*context, word)
        description = f"How often {quote_phrase(ngram)} occurs in the text."
        source_spans = [SourceSpans(self.field, spans, color)]
        return Quantity(
            ("c(", UserWords(ngram), ")"), len(spans), description, source_spans=source_spans, tag=tag
        )

    def get_total(self, context: Ngram, color: ColorRole, tag: str = "") -> Quantity:
        """Return C(h) for `context` h. The empty context gives N, which has no source spans."""
        successor_spans = self.get_successors(context).values()
        total = sum(map(len, successor_spans))
        if not context:
            word_count, end_count = total - len(self.lines), len(self.lines)
            description = f"{total} = {format_count(word_count, 'word')} + {format_count(end_count, 'end')}"
            return Quantity("N", total, description, source_spans=[], tag=tag)
        source_spans = [SourceSpans(self.field, spans, color) for spans in successor_spans]
        return Quantity(
            ("C(", UserWords(context), ")"),
            total,
            f"How often any word follows {quote_phrase(context)}.",
            source_spans=source_spans,
            tag=tag,
        )


count_ngrams = lru_cache(8)(TextCounts)


def count_training_ngrams(text: str, order: int) -> TextCounts:
    """Return the counts of the training text `text`. Raise InputError if it has no words."""
    counts = count_ngrams(text, order, "text")
    if not counts.lines:
        raise InputError("the training text is empty. Enter one sentence per line")
    return counts


@lru_cache(8)
def build_text_card(heading: str, text: str, field: str) -> BoardCard:
    leading_spacer = Spacer() if is_right_to_left([text]) else ""
    rows = Stack(tuple((leading_spacer, render_tokens(line, field)) for line in tokenize_lines(text)), 0.4)
    return BoardCard(heading, rows, True, tuple(filter(str.strip, text.splitlines())), ": type here")


def get_predicted_words(sentence: str) -> Ngram:
    """Return the words of `sentence`, followed by `</s>`."""
    return (*tokenize_words(sentence), MARKERS[END])


def get_context(words: Sequence[str], position: int, order: int) -> Ngram:
    """Return the up to `order` - 1 tokens before `words[position]`, including `<s>`."""
    return (MARKERS[START], *words)[max(position + 2 - order, 0) : position + 1]


def create_edit_link(field: str) -> Node:
    return Link(create_note("edit", "link"), EditTarget(field), is_button=True)


def build_sentence_card(
    words: Ngram,
    colors: Sequence[ColorRole],
    factors: Sequence[Quantity],
    position: int,
    has_unknown: bool = False,
    name: str = "p(sentence)",
    **extra_fields: object,
) -> BoardCard:
    """Build a card with a chip for each of `words`, and the product of `factors`.

    Clicking a chip sets `position` and `extra_fields` in the setup. With `has_unknown`, the product is
    labeled as the probability for any unknown word.
    """
    chips = [
        Link(
            Chip(Styled(UserWords((word,)), size=1.1), color, index == position),
            SetupChange({"position": index, **extra_fields}),
        )
        for index, (word, color) in enumerate(zip(words, colors, strict=True))
    ]
    product = derive_sentence_probability(factors, name)
    label = (create_note("with any unknown word:"), "  ") if has_unknown else ()
    equation = render_equation(product, render_value)
    if is_right_to_left(words):
        # The formula runs left to right, so each factor is labeled and placed in the order of the chips.
        labeled_factors = [
            Chip(Styled((UserWords((word,)), " ", factor.to_node()), size=0.8), color)
            for word, color, factor in zip(words, colors, factors, strict=True)
        ]
        sign = " = " if is_short_fraction(product.value) else " ≈ "
        equation = (product.name, " = ", join_nodes(" · ", labeled_factors[::-1]), sign, product.to_node())
        chips.reverse()
    return BoardCard(
        "", (join_nodes(" ", chips), "  ", create_edit_link("sentence"), Spacer(), *label, equation)
    )


def derive_sentence_probability(factors: Sequence[Quantity], name: Node) -> Quantity:
    """Return the product of `factors`, the probabilities of a sentence's words."""
    return Quantity(name, math.prod(factors), "The product of its words' probabilities, and its end's.")
