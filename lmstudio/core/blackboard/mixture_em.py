"""EM for a mixture of unigram models, with lazily built derivations and a table of the parameters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice

import numpy as np

from lmstudio.core.blackboard.board_text import Token
from lmstudio.core.blackboard.quantities import Quantity, SourceSpans, Term, limit_precision, to_object_array
from lmstudio.core.notation.nodes import Grid, Meter, Node, Script, Styled, UserWords, create_probability
from lmstudio.core.notation.renderers import is_right_to_left
from lmstudio.core.topics.mixture_formulas import (
    NumberArray,
    compute_joint,
    compute_likelihoods,
    compute_posteriors,
    estimate_priors,
    estimate_word_probabilities,
)

QuantityRows = Sequence[Sequence[Quantity]]
_TOLERANCE, _MAX_ITERATIONS = 1e-4, 100


def format_topic_name(topic: int) -> Node:
    return Script("x", str(topic + 1))


def format_document_name(document: int) -> Node:
    return Script("y", str(document + 1))


@dataclass(frozen=True)
class BoardDocuments:
    """The tokenized `lines` of the setup field `field`, one per document."""

    lines: Sequence[Sequence[Token]]
    vocabulary: Sequence[str]
    field: str

    @cached_property
    def counts(self) -> np.ndarray:
        counts = np.zeros((len(self.lines), len(self.vocabulary)), int)
        word_ids = {word: index for index, word in enumerate(self.vocabulary)}
        for document, line in enumerate(self.lines):
            for token in line:
                counts[document, word_ids[token.word]] += 1
        return counts

    @property
    def alignment(self) -> str:
        """The column alignment of the documents: "r" for a right-to-left script, or else "l"."""
        return "r" if is_right_to_left(self.vocabulary) else "l"

    def find_spans(self, color: int, documents: Sequence[int], word: str | None = None) -> list[SourceSpans]:
        """Return the spans of `word`, or of all words if it is None, in `documents`."""
        spans = [
            (token.start, token.end)
            for document in documents
            for token in self.lines[document]
            if word in (None, token.word)
        ]
        return [SourceSpans(self.field, spans, color)]


@dataclass(frozen=True)
class Iteration:
    """The result of one M step and the following E step. `objective` includes the smoothing prior."""

    priors: NumberArray
    word_probabilities: NumberArray
    posteriors: NumberArray
    log_likelihood: float
    objective: float


def encode_one_hot(topics: Sequence[int], k: int) -> NumberArray:
    """Return a documents-by-`k` matrix of exact fractions, with 1 at each of `topics`."""
    return to_object_array([[Fraction(topic == index) for index in range(k)] for topic in topics])


def _estimate_word_probabilities(word_counts: NumberArray, lambda_: object) -> NumberArray:
    """Return p(w|x) from `word_counts`. A topic without counts gets the uniform distribution."""
    is_empty = word_counts.sum(axis=0) == 0
    return estimate_word_probabilities(word_counts + is_empty.astype(int).astype(word_counts.dtype), lambda_)


def iterate_em(counts: np.ndarray, responsibilities: NumberArray, lambda_: Fraction) -> Iterator[Iteration]:
    """Yield EM iterations indefinitely, starting with an M step on `responsibilities`."""
    while True:
        smoothing = lambda_ if responsibilities.dtype == object else float(lambda_)
        priors = estimate_priors(responsibilities.sum(axis=0))
        word_probabilities = limit_precision(
            _estimate_word_probabilities(
                counts.T.astype(responsibilities.dtype) @ responsibilities, smoothing
            )
        )
        responsibilities, marginals = compute_posteriors(
            compute_joint(priors, compute_likelihoods(word_probabilities, counts))
        )
        responsibilities, log_likelihood = limit_precision(responsibilities), sum(map(math.log, marginals))
        penalty = float(lambda_) * np.log(word_probabilities.astype(float)).sum() if lambda_ else 0.0
        yield Iteration(
            priors, word_probabilities, responsibilities, log_likelihood, log_likelihood + penalty
        )


def run_until_converged(
    counts: np.ndarray, responsibilities: NumberArray, lambda_: Fraction, min_iterations: int = 2
) -> list[Iteration]:
    """Return the iterations until the objective gains less than the tolerance."""
    history: list[Iteration] = []
    for iteration in islice(iterate_em(counts, responsibilities, lambda_), _MAX_ITERATIONS):
        history.append(iteration)
        if len(history) >= min_iterations and iteration.objective - history[-2].objective < _TOLERANCE:
            break
    return history


def sample_initial_assignments(document_count: int, k: int, seed: int | None) -> tuple[int, ...]:
    """Return a random topic for each document, using all `k` topics if `document_count` allows."""
    rng = np.random.default_rng(seed)
    return tuple(
        rng.permutation(
            [*range(k), *rng.integers(k, size=max(document_count - k, 0))][:document_count]
        ).tolist()
    )


def derive_m_step(
    documents: BoardDocuments,
    responsibilities: QuantityRows,
    iteration: Iteration,
    lambda_: Quantity,
    is_answer: bool,
    tag: str,
) -> tuple[list[Quantity], list[list[Quantity]]]:
    """Return p(x) and the words-by-topics table p(w|x) of `iteration`, as quantities with derivations."""
    topics, counts = range(len(iteration.priors)), documents.counts

    def derive_expected_count(
        name: Node, topic: int, weights: Iterable[int], description: str, is_intermediate: bool = True
    ) -> Quantity:
        terms = [
            int(count) * row[topic]
            for count, row in zip(weights, responsibilities, strict=True)
            if count and row[topic].value
        ]
        is_hard_assignment = all(row[topic].value in (0, 1) for row in responsibilities)
        total = sum(terms)
        value = total.value if is_hard_assignment and isinstance(total, Term) else total
        return Quantity(
            name,
            value,
            description,
            source_spans=[],
            is_intermediate=is_intermediate and not is_hard_assignment,
            color=topic,
            is_answer=is_answer and not is_hard_assignment,
            tag=tag,
        )

    def derive_prior(topic: int) -> Term:
        description = "Its documents, each counted as far as it belongs to this topic."
        sizes = [
            derive_expected_count(
                ("n(", format_topic_name(topic_index), ")"),
                topic_index,
                [1] * len(responsibilities),
                description,
                topic_index == topic,
            )
            for topic_index in topics
        ]
        term: Term = estimate_priors(to_object_array(sizes))[topic]
        return term

    def derive_word_probability(word: int, topic: int) -> Term | None:
        description = (
            "How often the word occurs, each time counted as far as its document belongs to this topic."
        )
        names = [
            ("n(", UserWords((token,)), ", ", format_topic_name(topic), ")") for token in documents.vocabulary
        ]
        column = [
            [derive_expected_count(name, topic, counts[:, word_index], description, word_index == word)]
            for word_index, name in enumerate(names)
        ]
        if not lambda_.value and not any(row[0].value for row in column):
            return None
        term: Term = estimate_word_probabilities(to_object_array(column), lambda_ if lambda_.value else 0)[
            word, 0
        ]
        # The sum over all words is the topic's token count, which is shown as one number.
        length = derive_expected_count(
            ("N(", format_topic_name(topic), ")"),
            topic,
            counts.sum(axis=1),
            "All the words that this topic wrote.",
        )
        return Term(term.value, "/", term.left, length + term.right.right if lambda_.value else length)

    topic_documents = [
        [document for document, row in enumerate(responsibilities) if row[topic].value] for topic in topics
    ]
    priors = [
        Quantity(
            create_probability(format_topic_name(topic_index)),
            iteration.priors.item(topic_index),
            derive=partial(derive_prior, topic_index),
            source_spans=documents.find_spans(topic_index, topic_documents[topic_index]),
            color=topic_index,
            is_answer=is_answer,
            tag=tag,
        )
        for topic_index in topics
    ]
    table = [
        [
            Quantity(
                create_probability(UserWords((word,)), format_topic_name(topic_index)),
                iteration.word_probabilities.item(word_index, topic_index),
                derive=partial(derive_word_probability, word_index, topic_index),
                source_spans=documents.find_spans(
                    topic_index,
                    [document for document in topic_documents[topic_index] if counts[document, word_index]],
                    word,
                ),
                is_answer=is_answer,
                tag=tag,
            )
            for topic_index in topics
        ]
        for word_index, word in enumerate(documents.vocabulary)
    ]
    return priors, table


def render_topic_header(k: int) -> list[Node]:
    return [Styled(format_topic_name(topic), topic) for topic in range(k)]


def render_row_names(words: Sequence[str]) -> list[Node]:
    return ["p(x)", *(create_probability(UserWords((word,)), "x") for word in words)]


def render_parameter_grid(words: Sequence[str], priors: Sequence[Quantity], table: QuantityRows) -> Grid:
    """Render `priors` and the word probabilities in `table`, with a bar beside each of the latter."""
    max_probability = max(float(quantity.value) for row in table for quantity in row)
    rows: list[tuple[Node, ...]] = [
        ("", *(cell for name in render_topic_header(len(priors)) for cell in (name, "")))
    ]
    for name, row in zip(render_row_names(words), [priors, *table], strict=True):
        numbers = [quantity.to_node() for quantity in row]
        bars = [
            "" if row is priors else Meter((number,), (topic,), max_probability)
            for topic, number in enumerate(numbers)
        ]
        rows.append((name, *(cell for pair in zip(numbers, bars, strict=True) for cell in pair)))
    return Grid(tuple(rows), "l" + "rl" * len(priors), (1,))
