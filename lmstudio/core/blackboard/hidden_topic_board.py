"""The hidden-topic board: sampling from a mixture, estimating its parameters, and Bayes' rule."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from lmstudio.core.blackboard import general_formulas
from lmstudio.core.blackboard.board import BoardCard, WorkedBoard, split_horizontally, split_vertically
from lmstudio.core.blackboard.board_text import create_edit_link, render_tokens, tokenize_words
from lmstudio.core.blackboard.equations import render_equation, render_name, render_value
from lmstudio.core.blackboard.generative_model import (
    MAX_TABLE_WORDS,
    MixtureParameters,
    fit_unsupervised,
    parse_cell,
    parse_mixture,
    sample_documents,
)
from lmstudio.core.blackboard.mixture_em import (
    BoardDocuments,
    derive_m_step,
    encode_one_hot,
    format_document_name,
    format_topic_name,
    iterate_em,
    render_row_names,
    render_topic_header,
)
from lmstudio.core.blackboard.number_parsing import parse_number
from lmstudio.core.blackboard.quantities import Quantity, Term, to_object_array
from lmstudio.core.blackboard.setups import EditTarget, HiddenTopicSetup, SetupChange
from lmstudio.core.messages import format_count
from lmstudio.core.notation.nodes import (
    UNSEEN_COLOR,
    Chip,
    Grid,
    Link,
    Node,
    Number,
    Stack,
    Styled,
    UserWords,
    create_note,
    create_probability,
)
from lmstudio.core.notation.renderers import quote_phrase
from lmstudio.core.topics.mixture_formulas import compute_joint, compute_likelihoods, compute_posteriors

_MAX_FULL_HISTOGRAM_WORDS = 4
_BAYES_LAYOUT = split_horizontally(("document", 40), ("bayes", 60))
_FULL_LAYOUT = split_vertically(
    (split_horizontally(("model", 28), ("drawn", 32), ("learned", 40)), 52), (_BAYES_LAYOUT, 48)
)
_COMPACT_LAYOUT = split_vertically((split_horizontally(("model", 24), ("document", 34), ("bayes", 42)), 100))
# The samples replace the classification while they differ from the initial ones.
_COMPACT_SAMPLING_LAYOUT = split_horizontally(("model", 26), ("drawn", 34), ("learned", 40))


def build_hidden_topic_board(setup: HiddenTopicSetup) -> WorkedBoard:
    """Build the board for the mixture in `setup.table`."""
    mixture = parse_mixture(setup)
    cards = {"model": _build_model_card(setup, mixture)}
    if not mixture.words:
        return WorkedBoard(
            "Hidden topic", setup, cards, split_horizontally(("model", 1)), split_horizontally(("model", 1))
        )
    cards |= _build_sampling_cards(replace(setup, document="")) | build_bayes_cards(setup.document, mixture)
    compact_layout = _COMPACT_LAYOUT if setup.draws == HiddenTopicSetup.draws else _COMPACT_SAMPLING_LAYOUT
    return WorkedBoard(
        "Hidden topic",
        setup,
        cards,
        _FULL_LAYOUT,
        compact_layout,
        "document",
        formula=general_formulas.E_STEP,
    )


@lru_cache(2)
def _build_sampling_cards(setup: HiddenTopicSetup) -> dict[str, BoardCard]:
    labels, documents = sample_documents(setup, parse_mixture(setup))
    estimates_card = _build_estimates_card(labels[: len(documents.lines)], documents, setup.topics)
    return {"drawn": _build_samples_card(labels, documents), "learned": estimates_card}


def _build_model_card(setup: HiddenTopicSetup, mixture: MixtureParameters) -> BoardCard:
    def render_cell(row: int, column: int) -> Node:
        text = setup.table[row][column].strip()
        is_valid = parse_number(text) == parse_cell(text)
        return Link(
            Styled(UserWords((text[:12] or "0",)), "link" if is_valid else UNSEEN_COLOR),
            EditTarget("table", (row, column)),
        )

    columns, names = range(1, setup.topics + 1), render_row_names(mixture.words)
    rows: list[tuple[Node, ...]] = [
        ("", *render_topic_header(setup.topics)),
        (names[0], *(render_cell(0, column) for column in columns)),
    ]
    for name, row in zip(names[1:], mixture.row_indices, strict=True):
        rows.append(
            (Link(name, EditTarget("table", (row, 0))), *(render_cell(row, column) for column in columns))
        )
    empty_row = next(
        (index for index, row in enumerate(setup.table) if index and not row[0].strip()), len(setup.table)
    )
    add_link = (
        Link(create_note("+ word", "link"), EditTarget("table", (empty_row, 0)), is_button=True)
        if empty_row <= MAX_TABLE_WORDS
        else ""
    )
    rows.append(
        (
            add_link,
            *(
                "" if total == 1 else Styled(("Σ ", Number(total)), UNSEEN_COLOR)
                for total in mixture.distribution_sums[1:]
            ),
        )
    )
    lines: list[Node] = [Grid(tuple(rows), "l" + "r" * setup.topics, (1, 2))]
    if mixture.words and any(total != 1 for total in mixture.distribution_sums):
        message_start = "p(x) does" if mixture.distribution_sums[0] != 1 else "A column does"
        lines.append(create_note(f"{message_start} not sum to 1, so it is scaled.", UNSEEN_COLOR))
    return BoardCard("θ", Stack(tuple(lines), 0.1), hint=": click to change it")


def _build_samples_card(labels: list[int], documents: BoardDocuments) -> BoardCard:
    if not labels:
        return BoardCard(
            "Drawn documents", create_note("Draw a topic from p(x), and then its words from p(w | x).")
        )
    rows: list[tuple[Node, ...]] = []
    for index, topic in enumerate(labels):
        words: Node = create_note("now draw its words")
        if index < len(documents.lines):
            line = tuple(documents.lines[index])
            words = Link(
                render_tokens(line, documents.field),
                SetupChange({"document": " ".join(token.word for token in line)}),
            )
        rows.append(
            (Styled(format_document_name(index), "muted"), Chip(format_topic_name(topic), topic), words)
        )
    heading = f"{format_count(len(documents.lines), 'document')} drawn, the newest first"
    return BoardCard(heading, Grid(tuple(reversed(rows)), "ll" + documents.alignment, expanding_column=2))


def _build_estimates_card(labels: list[int], documents: BoardDocuments, k: int) -> BoardCard:
    """Build the table of parameters estimated from `documents`, with `labels` and by EM."""
    if len(labels) < 2:
        return BoardCard("θ, learned back", create_note("Draw two documents or more."))

    def wrap_posteriors(values: np.ndarray, description: str, tag: str) -> list[list[Quantity]]:
        return [
            [
                Quantity(
                    create_probability(format_topic_name(topic), format_document_name(index)),
                    value,
                    description,
                    source_spans=documents.find_spans(topic, [index]),
                    tag=tag,
                )
                for topic, value in enumerate(row)
            ]
            for index, row in enumerate(values.tolist())
        ]

    one_hot, no_smoothing = encode_one_hot(labels, k), Quantity("λ", 0)
    supervised = next(iterate_em(documents.counts, one_hot, Fraction(0)))
    previous, unsupervised = fit_unsupervised(documents, labels, k)
    estimates = (
        derive_m_step(
            documents,
            wrap_posteriors(one_hot, "Its label.", ""),
            supervised,
            no_smoothing,
            True,
            " with labels",
        ),
        derive_m_step(
            documents,
            wrap_posteriors(previous.posteriors, "From EM's last E step.", " by EM"),
            unsupervised,
            no_smoothing,
            False,
            " by EM",
        ),
    )
    labeled_rows, unlabeled_rows = ([priors, *table] for priors, table in estimates)
    rows: list[tuple[Node, ...]] = [("", *render_topic_header(k) * 2)]
    for name, labeled_row, unlabeled_row in zip(
        render_row_names(documents.vocabulary), labeled_rows, unlabeled_rows, strict=True
    ):
        rounded = (
            Number(quantity.value, quantity.key, f"{quantity.value:.2f}", source=quantity)
            for quantity in unlabeled_row
        )
        rows.append((name, *(quantity.to_node() for quantity in labeled_row), *rounded))
    titles = (
        (1, k, Styled("with labels", "muted", size=0.8)),
        (k + 1, 2 * k, Styled("without, by EM", "muted", size=0.8)),
    )
    return BoardCard("θ, learned back from them", Grid(tuple(rows), "l" + "r" * 2 * k, (1, 2), titles=titles))


def _render_histogram(words: Sequence[str], vocabulary: Sequence[str]) -> Grid:
    """Render the count of each word in `words`, including the zeros if `vocabulary` is small."""
    columns = [word for word in vocabulary if word in words or len(vocabulary) <= _MAX_FULL_HISTOGRAM_WORDS]
    rows = (
        (Styled("w", "muted"), *(UserWords((word,)) for word in columns)),
        (Styled("n(w, y)", "muted"), *(Number(words.count(word)) for word in columns)),
    )
    return Grid(
        tuple(tuple(Styled(cell, size=0.75) for cell in row) for row in rows), "l" + "r" * len(columns), (1,)
    )


def build_bayes_cards(document: str, mixture: MixtureParameters) -> dict[str, BoardCard]:
    """Build the cards with the likelihoods and the topic posteriors of `document`."""
    input_words = tokenize_words(document)
    words = tuple(word for word in input_words if word in mixture.words)
    unknown_words = [word for word in input_words if word not in mixture.words]
    lines: list[Node] = [("y", " = ", *(UserWords((*words,)),), "  ", create_edit_link("document"))]
    if unknown_words:
        lines.append(
            create_note(
                f"No topic has {quote_phrase(list(dict.fromkeys(unknown_words)))}, which is left out.",
                UNSEEN_COLOR,
            )
        )
    heading = "How likely is it under each topic?"
    if not words:
        return {"document": BoardCard(heading, Stack(tuple(lines))), "bayes": BoardCard("", "")}
    counts = np.array([[words.count(word) for word in mixture.words]])
    lines.append(_render_histogram(words, mixture.words))
    topic_likelihoods = [
        Quantity(
            create_probability("y", format_topic_name(topic)),
            product,
            "The product of its words' probabilities.",
            color=topic,
        )
        for topic, product in enumerate(
            compute_likelihoods(to_object_array(mixture.word_probabilities), counts)[0]
        )
    ]
    joints = compute_joint(to_object_array(mixture.priors), to_object_array([topic_likelihoods]))
    if any(product.value for product in joints[0]):
        posterior_terms, (marginal,) = compute_posteriors(joints)
        marginal_quantity = Quantity(
            "p(y)", marginal, "How likely the document is, whichever topic wrote it."
        )
        posterior_quantities = (
            Quantity(
                create_probability(format_topic_name(topic), "y"),
                Term(value.value, "/", value.left, marginal_quantity),
                "Bayes' rule.",
                color=topic,
            )
            for topic, value in enumerate(posterior_terms[0])
        )
        bayes_content: Node = Stack(
            (
                render_equation(marginal_quantity, render_value),
                *(
                    render_equation(quantity, *[render_name] * (topic == 0), render_value, is_result=True)
                    for topic, quantity in enumerate(posterior_quantities)
                ),
            )
        )
    else:
        bayes_content = create_note("Every topic rules out one of its words, so p(y) = 0.")
    lines += [render_equation(quantity, render_value) for quantity in topic_likelihoods]
    return {
        "document": BoardCard(heading, Stack(tuple(lines))),
        "bayes": BoardCard(
            "Which topic wrote it?", bayes_content, hint=" Sum over the topics, then Bayes' rule"
        ),
    }
