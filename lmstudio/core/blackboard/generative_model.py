"""The mixture of the hidden-topic board: parsing its parameters, sampling documents and fitting by EM."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import permutations

import numpy as np

from lmstudio.core.blackboard.board_text import Token, tokenize_words
from lmstudio.core.blackboard.mixture_em import (
    BoardDocuments,
    Iteration,
    encode_one_hot,
    format_topic_name,
    run_until_converged,
    sample_initial_assignments,
)
from lmstudio.core.blackboard.number_parsing import parse_number
from lmstudio.core.blackboard.quantities import Quantity
from lmstudio.core.blackboard.setups import HiddenTopicSetup
from lmstudio.core.notation.nodes import Node, UserWords, create_probability
from lmstudio.core.topics.mixture_formulas import sample_document

MAX_TABLE_WORDS, _START_COUNT = 20, 4


@dataclass(frozen=True)
class MixtureParameters:
    """Normalized parameters of a mixture.

    `row_indices` has the row of each word in the setup's table. `distribution_sums` has the sums before
    normalization: that of p(x), then that of each topic.
    """

    words: list[str]
    row_indices: list[int]
    priors: list[Quantity]
    word_probabilities: list[list[Quantity]]
    distribution_sums: list[Fraction]


def parse_cell(text: str) -> Fraction:
    """Return the number in `text`, or 0 if `text` is invalid or negative."""
    return max(parse_number(text) or Fraction(0), Fraction(0))


def parse_mixture(setup: HiddenTopicSetup) -> MixtureParameters:
    """Parse and normalize `setup.table`, skipping the rows whose word is empty or a duplicate."""
    row_indices: dict[str, int] = {}
    for index, row in enumerate(setup.table[1 : MAX_TABLE_WORDS + 1], 1):
        row_indices.setdefault("".join(tokenize_words(row[0])), index)
    row_indices.pop("", None)
    topics = range(setup.topics)
    columns = [
        [(create_probability(format_topic_name(topic)), setup.table[0][topic + 1]) for topic in topics]
    ]
    columns += [
        [
            (
                create_probability(UserWords((word,)), format_topic_name(topic)),
                setup.table[row_index][topic + 1],
            )
            for word, row_index in row_indices.items()
        ]
        for topic in topics
    ]
    priors, *words = map(_normalize_cells, columns)
    sums = [sum((parse_cell(text) for _, text in column), Fraction(0)) for column in columns]
    return MixtureParameters(
        list(row_indices),
        list(row_indices.values()),
        priors,
        [list(row) for row in zip(*words, strict=True)],
        sums,
    )


def _normalize_cells(cells: list[tuple[Node, str]]) -> list[Quantity]:
    total = Quantity("sum", sum(parse_cell(text) for _, text in cells))
    if not total.value:
        return [Quantity(name, Fraction(1, len(cells)), "All were 0, so all are alike.") for name, _ in cells]
    if total.value == 1:
        return [
            Quantity(
                name,
                parse_cell(text),
                "As it was typed.",
                literal=text.strip() * ("/" not in text and parse_cell(text) > 0),
            )
            for name, text in cells
        ]
    description = "What was typed does not sum to 1, so it is scaled."
    return [
        Quantity(name, Quantity("typed", parse_cell(text), tag=text) / total, description, is_answer=False)
        for name, text in cells
    ]


def set_topic_count(setup: HiddenTopicSetup, k: int) -> HiddenTopicSetup:
    """Return `setup` with `k` topics and uniform priors. A new topic is uniform over the words."""
    uniform = str(Fraction(1, max(len(parse_mixture(setup).words), 1)))
    words = ((*row, *[uniform] * k)[: k + 1] for row in setup.table[1:])
    return replace(setup, table=(("", *[f"1/{k}"] * k), *words))


@lru_cache(1024)
def _sample_document(
    table: tuple[tuple[float, ...], ...], length: int, seed: int, index: int
) -> tuple[int, list[int]]:
    """Sample a topic and its words. Seeding by `index` makes each document independent of the count."""
    topic, words = sample_document(
        np.array(table[0]), np.array(table[1:]), length, np.random.default_rng([seed, index])
    )
    return topic, words.tolist()


def sample_documents(setup: HiddenTopicSetup, mixture: MixtureParameters) -> tuple[list[int], BoardDocuments]:
    """Return the sampled topics, and the documents whose words have been sampled too.

    The offset of a token is its index among all sampled tokens.
    """
    table = tuple(
        tuple(float(quantity.value) for quantity in row)
        for row in (mixture.priors, *mixture.word_probabilities)
    )
    draws = [
        _sample_document(table, setup.length, setup.seed, index) for index in range((setup.draws + 1) // 2)
    ]
    lines = [
        tuple(
            Token(mixture.words[word], index, index + 1)
            for index, word in enumerate(words, document * setup.length)
        )
        for document, (_, words) in enumerate(draws[: setup.draws // 2])
    ]
    return [topic for topic, _ in draws], BoardDocuments(lines, mixture.words, "drawn")


def fit_unsupervised(documents: BoardDocuments, labels: list[int], k: int) -> tuple[Iteration, Iteration]:
    """Return the last two iterations of the best of several EM runs on `documents`.

    `labels` is used only to permute the fitted topics into the true order.
    """
    counts = documents.counts
    starts = (
        encode_one_hot(sample_initial_assignments(len(counts), k, seed), k) for seed in range(_START_COUNT)
    )
    # Soft initial assignments avoid zero probabilities, which are fixed points of EM.
    runs = (run_until_converged(counts, 0.8 * start.astype(float) + 0.2 / k, Fraction(0)) for start in starts)
    previous, last = max(runs, key=lambda run: run[-1].objective)[-2:]
    order = list(
        max(
            permutations(range(k)),
            key=lambda permutation: sum(
                last.posteriors[index, permutation[topic]] for index, topic in enumerate(labels)
            ),
        )
    )
    previous, last = (
        replace(
            iteration,
            priors=iteration.priors[order],
            word_probabilities=iteration.word_probabilities[:, order],
            posteriors=iteration.posteriors[:, order],
        )
        for iteration in (previous, last)
    )
    return previous, last
