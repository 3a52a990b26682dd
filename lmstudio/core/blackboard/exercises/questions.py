"""The questions about a board's input, and the steps of their solutions."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from lmstudio.core.blackboard import general_formulas, interpolation_board, two_model_board
from lmstudio.core.blackboard.board_text import (
    Ngram,
    TextCounts,
    count_training_ngrams,
    derive_sentence_probability,
    get_context,
    get_predicted_words,
)
from lmstudio.core.blackboard.em_board import (
    create_step_getters,
    get_initial_assignments,
    parse_documents,
    parse_lambda,
)
from lmstudio.core.blackboard.equations import render_equation, render_name, render_value
from lmstudio.core.blackboard.generative_model import parse_mixture
from lmstudio.core.blackboard.hidden_topic_board import build_bayes_cards
from lmstudio.core.blackboard.mixture_em import encode_one_hot, iterate_em
from lmstudio.core.blackboard.quantities import Quantity, Term
from lmstudio.core.blackboard.setups import (
    BackoffSetup,
    DomainsSetup,
    EmSetup,
    HiddenTopicSetup,
    InterpolationSetup,
    NgramSetup,
    OneLambdaSetup,
    Setup,
)
from lmstudio.core.blackboard.smoother_base import estimate_maximum_likelihood
from lmstudio.core.blackboard.smoothers import create_smoother
from lmstudio.core.errors import InputError
from lmstudio.core.notation.nodes import (
    FORMULA_SEPARATOR,
    Node,
    UserWords,
    Value,
    create_probability,
    create_word_probability,
    iter_numbers,
    join_nodes,
    replace_nodes,
)

# Steps are shown in every language, so the English names of alpha's two sums become letters.
_SYMBOLS = {"left over": "g", "unseen below": "u"}


@dataclass(frozen=True)
class Question:
    """A request for `quantity`, written as `name`. `kind` selects the default wording.

    `name` is the same whichever case of `formula` applies, so it does not reveal the method. `steps` are the
    derived quantities in order of computation, without those of earlier questions.
    """

    kind: str
    name: Node
    quantity: Quantity
    formula: Node
    steps: tuple[Quantity, ...]

    @property
    def answer(self) -> Value:
        return self.quantity.value

    def render_steps(self) -> list[Node]:
        """Render the solution: for each step its new counts and then its equation."""
        lines: list[Node] = []
        listed_keys: set[str] = set()
        for step in self.steps:
            inputs = {
                operand.key: operand
                for operand in step.iter_operands()
                if operand.derivation is None and not operand.literal and operand.key not in listed_keys
            }
            listed_keys |= inputs.keys()
            if inputs:
                lines.append(join_nodes(FORMULA_SEPARATOR, map(render_equation, inputs.values())))
            lines.append(render_equation(step, render_name, render_value, is_result=step is self.quantity))
        return [replace_nodes(line, str, lambda text: _SYMBOLS.get(text, text)) for line in lines]


@dataclass(frozen=True)
class Exercise:
    """The `questions` about the input `setup`."""

    setup: Setup
    questions: tuple[Question, ...]


# A question's kind, name, quantity and general formula.
_Request = tuple[str, Node, Quantity, Node]


def create_exercise(setup: Setup, rng: random.Random) -> Exercise:
    """Return the questions about `setup`. `rng` selects the words and the document that they concern."""
    match setup:
        case HiddenTopicSetup():
            requests = _iter_hidden_topic_requests(setup)
        case EmSetup():
            requests = _iter_em_requests(setup, rng)
        case _:
            requests = _iter_ngram_requests(setup, rng)
    solved_keys: set[str] = set()

    def iter_steps(quantity: Quantity) -> Iterator[Quantity]:
        solved_keys.add(quantity.key)
        for operand in quantity.iter_operands():
            if operand.derivation is not None and operand.key not in solved_keys:
                yield from iter_steps(operand)
        yield quantity

    questions = (
        Question(kind, name, quantity, formula, tuple(iter_steps(quantity)))
        for kind, name, quantity, formula in requests
    )
    return Exercise(setup, tuple(questions))


def get_order(setup: NgramSetup | DomainsSetup) -> int:
    """Return the length of the longest n-gram that the model of `setup` uses."""
    if isinstance(setup, BackoffSetup):
        return setup.order
    return {InterpolationSetup: 3, OneLambdaSetup: 2, DomainsSetup: 1}[type(setup)]


def _create_model(
    setup: NgramSetup | DomainsSetup, counts: TextCounts
) -> tuple[Callable[[str, Ngram], Quantity], Node]:
    """Return the function p(word, context) of `setup`, and its general formula."""
    if isinstance(setup, BackoffSetup):
        smoother = create_smoother(setup)
        return (
            lambda word, context: smoother.get_probability(
                counts.map_to_vocabulary(word),
                tuple(
                    token if (token,) in counts.spans else counts.map_to_vocabulary(token)
                    for token in context
                ),
            ),
            smoother.formula,
        )
    if isinstance(setup, InterpolationSetup):
        weights = interpolation_board.parse_weights(setup.weights)
        derive = partial(interpolation_board.derive_word_probability, counts, weights=weights)
        return derive, general_formulas.INTERPOLATION
    derive = partial(
        two_model_board.derive_word_probability, setup, weights=two_model_board.parse_weights(setup)
    )
    return derive, general_formulas.DOMAINS if isinstance(
        setup, DomainsSetup
    ) else general_formulas.ONE_LAMBDA


def _sample_seen_ngrams(
    counts: TextCounts, order: int, excluded: Ngram, rng: random.Random
) -> Sequence[Ngram]:
    """Return two seen n-grams other than `excluded`, preferably whose context has several successors."""
    ngrams = [
        (*context, word)
        for context, successors in counts.spans.items()
        if len(context) == order - 1
        for word in successors
        if (*context, word) != excluded
    ]
    rng.shuffle(ngrams)
    return sorted(ngrams, key=lambda ngram: len(counts.spans[ngram[:-1]]) == 1)[:2]


def _iter_ngram_requests(setup: NgramSetup | DomainsSetup, rng: random.Random) -> Iterator[_Request]:
    order, words = get_order(setup), get_predicted_words(setup.sentence)
    counts = count_training_ngrams(setup.text, max(order, 2))
    derive_probability, formula = _create_model(setup, counts)
    contexts = [get_context(words, index, order) for index in range(len(words))]
    position = min(setup.position, len(words) - 1)
    selected_ngram = (*contexts[position], words[position])
    seen_ngrams = _sample_seen_ngrams(counts, order, selected_ngram, rng)
    if isinstance(setup, NgramSetup) and seen_ngrams:
        ngram, *seen_ngrams = seen_ngrams
        estimate = estimate_maximum_likelihood(counts, ngram[-1], ngram[:-1], "")
        yield "maximum-likelihood", estimate.name, estimate, general_formulas.MAXIMUM_LIKELIHOOD
    ngrams = [*seen_ngrams, selected_ngram]
    for ngram in ngrams:
        word, context = ngram[-1], ngram[:-1]
        yield "word", create_word_probability(word, context), derive_probability(word, context), formula
    name = create_probability(UserWords(words))
    factors = list(map(derive_probability, words, contexts, strict=True))
    yield "sentence", name, derive_sentence_probability(factors, name), formula


def _iter_hidden_topic_requests(setup: HiddenTopicSetup) -> Iterator[_Request]:
    cards = build_bayes_cards(setup.document, parse_mixture(setup))
    quantities = {number.key: number.source for number in iter_numbers(tuple(cards.values()))}
    if "p(y)" not in quantities:
        raise InputError(
            "no topic can produce the document. Use words with a positive probability in the table"
        )
    for kind, key in (("likelihood", "p(y | x₁)"), ("marginal", "p(y)"), ("posterior", "p(x₁ | y)")):
        yield kind, quantities[key].name, quantities[key], general_formulas.E_STEP


def _iter_em_requests(setup: EmSetup, rng: random.Random) -> Iterator[_Request]:
    documents = parse_documents(setup.text)
    responsibilities = encode_one_hot(get_initial_assignments(setup), setup.topics)
    iteration = next(iterate_em(documents.counts, responsibilities, parse_lambda(setup)))
    get_posteriors, get_parameters = create_step_getters(setup, [iteration])
    document = rng.randrange(len(documents.lines))
    for topic in (0, 1):
        word = documents.vocabulary.index(rng.choice(documents.lines[document]).word)
        probability = get_parameters(1)[1][word][topic]
        yield "m-step", probability.name, probability, general_formulas.M_STEP
    posterior = get_posteriors(1)[document][0]
    assert isinstance(posterior.derivation, Term)
    marginal = posterior.derivation.right
    yield "marginal", marginal.name, marginal, general_formulas.E_STEP
    yield "e-step", posterior.name, posterior, general_formulas.E_STEP
