"""The back-off board: one word's probability under a smoother, the count matrix, and sampling."""

from dataclasses import replace

import numpy as np

from lmstudio.core.blackboard.board import (
    BoardCard,
    MassBar,
    MassBars,
    WorkedBoard,
    split_horizontally,
    split_vertically,
)
from lmstudio.core.blackboard.board_text import (
    MAX_LINE_WORDS,
    Ngram,
    TextCounts,
    build_sentence_card,
    build_text_card,
    get_context,
    get_predicted_words,
    tokenize_words,
)
from lmstudio.core.blackboard.equations import render_equation
from lmstudio.core.blackboard.setups import BackoffSetup, SetupChange
from lmstudio.core.blackboard.smoother_base import BoardSmoother
from lmstudio.core.blackboard.smoothers import BackoffSmoother, create_smoother
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.notation.nodes import (
    SEEN_COLOR,
    UNSEEN_COLOR,
    Chip,
    Grid,
    Node,
    Prose,
    Stack,
    Styled,
    UserWords,
    create_note,
)
from lmstudio.core.notation.renderers import quote_phrase
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START, UNKNOWN

_MAX_BARS, _MAX_SEEN_BARS, _MAX_COUNT_ROWS, _MAX_MATRIX_WORDS = 12, 7, 30, 11
_UNKNOWN_NOTE = (
    "This is the probability of any unknown word, all of them together. "
    "A trained model gives each particular one a share of it."
)
_FULL_LAYOUT = split_horizontally(
    (split_vertically(("text", 69), ("counts", 31)), 22),
    (split_vertically(("sentence", 13), ("working", 56), ("mass", 31)), 78),
)
_COMPACT_LAYOUT = split_horizontally(("text", 22), (split_vertically(("sentence", 17), ("working", 83)), 78))
_COMPACT_SAMPLING_LAYOUT = split_horizontally(
    ("text", 22), (split_vertically(("sentence", 25), ("mass", 75)), 78)
)
_MATRIX_LAYOUT = split_horizontally(("text", 22), ("matrix", 78))


def build_backoff_board(setup: BackoffSetup) -> WorkedBoard:
    """Build the board that derives the probability of the selected word of `setup.sentence`."""
    model = create_smoother(setup)
    counts = model.counts
    input_words = get_predicted_words(setup.sentence)[: setup.draws or None]
    words = [counts.map_to_vocabulary(word) for word in input_words]
    position = min(setup.position, len(input_words) - 1)
    contexts = [get_context(words, index, setup.order) for index in range(len(words))]
    factors = list(map(model.get_probability, words, contexts, strict=True))
    colors = [
        SEEN_COLOR if word in counts.get_successors(context) else UNSEEN_COLOR
        for word, context in zip(words, contexts, strict=True)
    ]
    word = setup.candidate if setup.candidate in counts.vocabulary else words[position]
    context = contexts[position]
    derivation = tuple(model.iter_derivation_lines(word, context))
    if word == MARKERS[UNKNOWN]:
        derivation += (create_note(_UNKNOWN_NOTE),)
    product_name = "p(sentence)" if words[-1] == MARKERS[END] else "p(so far)"
    cards = {
        "text": build_text_card("Training text", setup.text, "text"),
        "sentence": build_sentence_card(
            input_words, colors, factors, position, MARKERS[UNKNOWN] in words, product_name, candidate=""
        ),
        "working": BoardCard(model.format_heading(word, context), Stack(derivation)),
        "counts": _build_counts_card(model, word, context),
        "mass": _build_mass_card(model, word, context),
    }
    layouts = _FULL_LAYOUT, _COMPACT_LAYOUT
    if setup.matrix:
        cards["matrix"] = _build_matrix_card(counts, get_context(words, position, 2)[0], word)
        layouts = _MATRIX_LAYOUT, _MATRIX_LAYOUT
    elif setup.draws:
        condition = f" after {quote_phrase(context)}" * bool(context)
        heading = f"Drew {quote_phrase([words[position]])}{condition}: each word's chance is its bar"
        cards["mass"] = replace(cards["mass"], heading=heading)
        layouts = _FULL_LAYOUT, _COMPACT_SAMPLING_LAYOUT
    description = f"A {format_order(setup.order)} model"
    givens = (
        (Prose(f"{description} with "), render_equation(model.parameter))
        if model.parameter.value
        else Prose(description)
    )
    return WorkedBoard(
        model.title,
        setup,
        cards,
        *layouts,
        "mass",
        model.get_probability(word, context),
        givens=givens,
        formula=model.formula,
    )


def sample_next_word(setup: BackoffSetup) -> BackoffSetup:
    """Return `setup` with one more word drawn from its model. After `</s>`, start a new sentence."""
    words = tokenize_words(setup.sentence)
    if not 0 < setup.draws <= min(len(words), MAX_LINE_WORDS - 1):
        setup = replace(setup, draws=0, seed=setup.seed + 1)
    model = create_smoother(setup)
    words = tuple(map(model.counts.map_to_vocabulary, words[: setup.draws]))
    context, vocabulary = get_context(words, len(words), setup.order), list(model.counts.vocabulary)
    probabilities = np.array([float(model.get_probability(word, context).value) for word in vocabulary])
    rng = np.random.default_rng([setup.seed, setup.draws])
    # With lambda 0, an unseen context has no distribution, so the sentence ends.
    word = vocabulary[rng.choice(len(vocabulary), p=probabilities)] if probabilities.any() else MARKERS[END]
    sentence = " ".join(words if word == MARKERS[END] else (*words, word))
    return replace(
        setup, sentence=sentence, position=len(words), candidate="", draws=len(words) + 1, matrix=False
    )


def _build_matrix_card(counts: TextCounts, previous_word: str, word: str) -> BoardCard:
    """Build the table of bigram counts, with the cell of `previous_word` and `word` selected."""
    known_words = [token for token in counts.rank_successors(()) if token != MARKERS[END]]
    ranked_words = sorted(known_words, key=lambda token: token not in (previous_word, word))
    words = [token for token in counts.vocabulary if token in ranked_words[:_MAX_MATRIX_WORDS]]
    columns = [*words, MARKERS[END]]

    def render_cell(row_word: str, column_word: str) -> Node:
        count = counts.get_count((row_word,), column_word, SEEN_COLOR)
        if (row_word, column_word) == (previous_word, word):
            return Chip(count.to_node(), SEEN_COLOR if count.value else UNSEEN_COLOR, True)
        return Styled(count.to_node(), SEEN_COLOR if count.value else "muted", bold=count.value > 0)

    rows: list[tuple[Node, ...]] = [("", *(UserWords((column,)) for column in columns), "C(h)")]
    for row_word in (MARKERS[START], *words):
        total = counts.get_total((row_word,), SEEN_COLOR).to_node()
        rows.append((UserWords((row_word,)), *(render_cell(row_word, column) for column in columns), total))
    seen_count = sum(len(successors) for context, successors in counts.spans.items() if len(context) == 1)
    heading = (
        f"Bigram counts, from a row's word to a column's: {seen_count:,} of {(len(known_words) + 1) ** 2:,} "
        "pairs were seen"
        + f" ({len(words)} of {len(known_words)} words shown)"
        * (len(words) < len(known_words))
    )
    return BoardCard(heading, Grid(tuple(rows), "l" + "r" * (len(columns) + 1), (1,)))


def _build_counts_card(model: BoardSmoother, word: str, context: Ngram) -> BoardCard:
    counts = model.counts
    words = list(dict.fromkeys([*counts.rank_successors(context)[:_MAX_COUNT_ROWS], word]))
    rows: list[tuple[Node, ...]] = []
    for successor in words:
        count = counts.get_count(context, successor, SEEN_COLOR)
        cells = UserWords((*context, successor)), count.to_node()
        rows.append(
            tuple(
                Styled(cell, "" if count.value else UNSEEN_COLOR, bold=successor == word and count.value > 0)
                for cell in cells
            )
        )
    total = counts.get_total(context, SEEN_COLOR)
    table = Grid((*rows, (total.name, total.to_node())), "lr", (len(rows),))
    heading = f"Counts after {quote_phrase(context)}" if context else "Counts"
    return BoardCard(heading, Stack((table, create_note(counts.get_total((), SEEN_COLOR).description)), 0.2))


def _build_mass_card(model: BoardSmoother, word: str, context: Ngram) -> BoardCard:
    counts, successors = model.counts, model.counts.get_successors(context)
    # Bars are ordered by count, with `<unk>` last, so their order is independent of the discount.
    backoff_words = (
        successor
        for start in range(1, len(context) + 1)
        for successor in counts.rank_successors(context[start:])
    )
    unseen_words = [
        successor
        for successor in dict.fromkeys(backoff_words)
        if successor not in successors and successor != MARKERS[UNKNOWN]
    ]
    words = [
        *counts.rank_successors(context)[: max(_MAX_SEEN_BARS, _MAX_BARS - len(unseen_words))],
        *unseen_words,
    ]
    words = list(dict.fromkeys([*words[: _MAX_BARS - 1], MARKERS[UNKNOWN]]))
    if word not in words:
        words[-2] = word
    total = sum(map(len, successors.values())) or 1
    bars = (
        MassBar(
            successor,
            model.get_probability(successor, context).to_node(),
            len(successors.get(successor, ())) / total,
            successor == word,
            SetupChange({"candidate": successor}),
        )
        for successor in words
    )
    prefix = f"After {quote_phrase(context)}: " if context else "With no context: "
    suffix = f" ({len(words)} of {len(counts.vocabulary)} words)" * (len(words) < len(counts.vocabulary))
    if isinstance(model, BackoffSmoother) and successors:
        heading: Node = (
            prefix,
            "the discount moves ",
            model.get_reserved_mass(context).to_node(),
            f" from the seen words (dashed: maximum likelihood) to the unseen{suffix}",
        )
    elif not successors:
        heading = f"{prefix}nothing was seen, so there is no count to go by{suffix}"
    elif model.parameter.value:
        heading = f"{prefix}{model.title} against maximum likelihood (dashed){suffix}"
    else:
        heading = f"{prefix}maximum likelihood gives everything to the seen words{suffix}"
    return BoardCard(heading, MassBars(tuple(bars)))
