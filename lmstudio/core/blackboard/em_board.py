"""The EM board: single E and M steps for a mixture of unigram models."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import islice

from lmstudio.core.blackboard import general_formulas
from lmstudio.core.blackboard.board import (
    DERIVATION_CARD,
    BoardCard,
    LinePlot,
    WorkedBoard,
    split_horizontally,
    split_vertically,
)
from lmstudio.core.blackboard.board_text import MAX_LINE_WORDS, render_tokens, tokenize_lines
from lmstudio.core.blackboard.equations import render_equation
from lmstudio.core.blackboard.mixture_em import (
    BoardDocuments,
    Iteration,
    QuantityRows,
    derive_m_step,
    encode_one_hot,
    format_document_name,
    format_topic_name,
    iterate_em,
    render_parameter_grid,
    run_until_converged,
    sample_initial_assignments,
)
from lmstudio.core.blackboard.number_parsing import parse_parameter
from lmstudio.core.blackboard.quantities import Quantity, Term, to_object_array
from lmstudio.core.blackboard.setups import EditTarget, EmSetup, SetupChange
from lmstudio.core.errors import InputError, LimitError
from lmstudio.core.notation.nodes import Grid, Link, Meter, Node, Styled, create_note, create_probability
from lmstudio.core.topics.mixture_formulas import compute_joint, compute_likelihoods, compute_posteriors

MAX_DOCUMENTS, MAX_EM_WORDS = 30, 300
_START_COUNT, _MIN_PLOTTED_ITERATIONS, _MIN_OBJECTIVE_GAP = 24, 6, 0.01
_TABLE_LAYOUT = split_horizontally(("documents", 55), ("parameters", 45))
_FULL_LAYOUT = split_vertically(
    (_TABLE_LAYOUT, 50), (split_horizontally((DERIVATION_CARD, 66), ("curve", 34)), 50)
)
_COMPACT_LAYOUT = split_vertically(
    (_TABLE_LAYOUT, 57), (split_horizontally((DERIVATION_CARD, 79), ("curve", 21)), 43)
)


@lru_cache(4)
def parse_documents(text: str) -> BoardDocuments:
    """Tokenize `text` into one document per line, and check the size limits of the board."""
    lines = tokenize_lines(text, MAX_EM_WORDS)
    if not lines:
        raise InputError("the text is empty. Enter one document per line")
    if len(lines) > MAX_DOCUMENTS or max(map(len, lines)) > MAX_LINE_WORDS:
        raise LimitError(
            f"the text exceeds the limit of {MAX_DOCUMENTS} documents (lines) of {MAX_LINE_WORDS} words each"
        )
    return BoardDocuments(lines, list(dict.fromkeys(token.word for line in lines for token in line)), "text")


def parse_lambda(setup: EmSetup) -> Fraction:
    return parse_parameter(setup.lambda_, "λ", 100)


def get_initial_assignments(setup: EmSetup) -> tuple[int, ...]:
    assignments = [*setup.start, *range(len(setup.start), MAX_DOCUMENTS)]
    return tuple(topic % setup.topics for topic in assignments[: len(parse_documents(setup.text).lines)])


@lru_cache(4)
def _compute_history(text: str, k: int, lambda_: Fraction, start: tuple[int, ...]) -> list[Iteration]:
    return run_until_converged(
        parse_documents(text).counts, encode_one_hot(start, k), lambda_, _MIN_PLOTTED_ITERATIONS
    )


@lru_cache(4)
def _find_local_optima(text: str, k: int, lambda_: Fraction) -> dict[tuple[int, ...], float]:
    """Return the final EM objective for each of several seeded initial assignments."""
    counts = parse_documents(text).counts
    starts = dict.fromkeys(sample_initial_assignments(len(counts), k, seed) for seed in range(_START_COUNT))
    return {
        start: run_until_converged(counts, encode_one_hot(start, k).astype(float), lambda_)[-1].objective
        for start in starts
    }


def find_worst_start(setup: EmSetup) -> tuple[int, ...]:
    """Return the sampled initial assignment that converges to the lowest objective."""
    optima = _find_local_optima(setup.text, setup.topics, parse_lambda(setup))
    return min(optima, key=optima.__getitem__)


def count_steps_to_convergence(setup: EmSetup) -> int:
    """Return the number of E and M steps that `setup` needs to converge."""
    return 2 * len(
        _compute_history(setup.text, setup.topics, parse_lambda(setup), get_initial_assignments(setup))
    )


def _create_lambda(setup: EmSetup) -> Quantity:
    return Quantity("λ", parse_lambda(setup), "Added to every word's count.", literal=setup.lambda_.strip())


def create_step_getters(
    setup: EmSetup, history: Sequence[Iteration]
) -> tuple[Callable[[int], QuantityRows], Callable[[int], tuple[Sequence[Quantity], QuantityRows]]]:
    """Return two functions of an iteration of `history`: its posteriors, and its p(x) and p(w|x)."""
    documents, start, k = parse_documents(setup.text), get_initial_assignments(setup), setup.topics
    lambda_ = _create_lambda(setup)

    @cache
    def get_posteriors(iteration: int) -> QuantityRows:
        if iteration == 0:
            description = "The start: a guess, which a click on its bar changes."
            return [
                [
                    Quantity(
                        _format_posterior_name(document, topic_index),
                        int(topic_index == topic),
                        description,
                        source_spans=documents.find_spans(topic_index, [document]),
                    )
                    for topic_index in range(k)
                ]
                for document, topic in enumerate(start)
            ]
        is_answer, values = 2 * iteration == setup.steps, history[iteration - 1].posteriors
        return [
            [
                Quantity(
                    _format_posterior_name(document, topic_index),
                    values.item(document, topic_index),
                    derive=partial(derive_posterior, iteration, document, topic_index),
                    source_spans=documents.find_spans(topic_index, [document]),
                    is_answer=is_answer,
                    tag=f" {iteration}",
                )
                for topic_index in range(k)
            ]
            for document in range(len(start))
        ]

    def derive_posterior(iteration: int, document: int, topic: int) -> Term:
        priors, table = get_parameters(iteration)
        return _derive_posteriors(documents, iteration, priors, table, document)[topic]

    @cache
    def get_parameters(iteration: int) -> tuple[Sequence[Quantity], QuantityRows]:
        is_answer = 2 * iteration - 1 == setup.steps
        return derive_m_step(
            documents,
            get_posteriors(iteration - 1),
            history[iteration - 1],
            lambda_,
            is_answer,
            f" {iteration}",
        )

    return get_posteriors, get_parameters


def build_em_board(setup: EmSetup) -> WorkedBoard:
    """Build the board that shows the state of EM after `setup.steps` steps."""
    documents, start, k = parse_documents(setup.text), get_initial_assignments(setup), setup.topics
    history = _compute_history(setup.text, k, parse_lambda(setup), start)
    e_step_count, pending_m_steps = divmod(setup.steps, 2)
    extra_count = max(e_step_count + pending_m_steps - len(history), 0)
    history = [
        *history,
        *islice(iterate_em(documents.counts, history[-1].posteriors, parse_lambda(setup)), extra_count),
    ]

    get_posteriors, get_parameters = create_step_getters(setup, history)
    cards = {
        "documents": _build_documents_card(setup, get_posteriors(e_step_count), start),
        "curve": _build_curve_card(setup, history),
    }
    focus_quantity = None
    if setup.steps:
        priors, table = get_parameters(e_step_count + pending_m_steps)
        heading = (
            f"M step of iteration {e_step_count + 1}: "
            + ("count again, by those shares" if e_step_count else "count each topic's words")
            if pending_m_steps
            else "θ, from the last M step"
        )
        cards["parameters"] = BoardCard(heading, render_parameter_grid(documents.vocabulary, priors, table))
        focus_quantity = table[0][0] if pending_m_steps else get_posteriors(e_step_count)[0][0]
    else:
        cards["parameters"] = BoardCard(
            "θ", create_note("The first M step counts the words of each topic's documents.")
        )
        cards[DERIVATION_CARD] = BoardCard(
            "Choosing a start",
            create_note("Click a bar to move a document to another topic, and then press M step."),
        )
    active_card = "parameters" if pending_m_steps else "documents"
    return WorkedBoard(
        "EM",
        setup,
        cards,
        _FULL_LAYOUT,
        _COMPACT_LAYOUT,
        DERIVATION_CARD,
        focus_quantity,
        active_card,
        render_equation(_create_lambda(setup)),
        formula=general_formulas.E_STEP if e_step_count and not pending_m_steps else general_formulas.M_STEP,
    )


def _format_posterior_name(document: int, topic: int) -> Node:
    return create_probability(format_topic_name(topic), format_document_name(document))


def _derive_posteriors(
    documents: BoardDocuments, iteration: int, priors: Sequence[Quantity], table: QuantityRows, document: int
) -> Sequence[Term]:
    """Return the posteriors of `document` as terms: each joint probability over the marginal."""
    document_label = format_document_name(document)
    tag = f" {iteration}"
    source_spans = documents.find_spans(0, [document])
    products = compute_joint(
        to_object_array(priors), compute_likelihoods(to_object_array(table), documents.counts[[document]])
    )[0]
    joints = [
        Quantity(
            (prior.name, " ", create_probability(document_label, format_topic_name(topic_index))),
            product,
            source_spans=source_spans,
            color=topic_index,
            is_intermediate=True,
            tag=tag,
        )
        for topic_index, (prior, product) in enumerate(zip(priors, products, strict=True))
    ]
    posterior_terms, (marginal,) = compute_posteriors(to_object_array([joints]))
    marginal_quantity = Quantity(
        create_probability(document_label), marginal, source_spans=source_spans, is_intermediate=True, tag=tag
    )
    return [Term(term.value, "/", term.left, marginal_quantity) for term in posterior_terms[0]]


def _build_documents_card(setup: EmSetup, posterior_rows: QuantityRows, start: tuple[int, ...]) -> BoardCard:
    topics, lines = range(setup.topics), parse_documents(setup.text).lines
    # With two topics, the posteriors are placed at opposite ends of the bar.
    leading_count = 1 if setup.topics == 2 else setup.topics
    names: list[Node] = [
        Styled(create_probability(format_topic_name(topic_index), "y"), topic_index) for topic_index in topics
    ]
    rows = [
        (
            "",
            (
                Styled("Documents", "muted"),
                Link(Styled(": type here", "muted"), EditTarget("text"), is_button=True),
            ),
            *names[:leading_count],
            "",
            *names[leading_count:],
        )
    ]
    for document, (line, row_posteriors) in enumerate(zip(lines, posterior_rows, strict=True)):
        numbers = [posterior.to_node() for posterior in row_posteriors]
        reassignment = SetupChange(
            {"start": (*start[:document], (start[document] + 1) % setup.topics, *start[document + 1 :])}
        )
        meter = Meter(tuple(numbers), tuple(topics), action=None if setup.steps else reassignment)
        rows.append(
            (
                format_document_name(document),
                Link(render_tokens(line, "text"), EditTarget("text")),
                *numbers[:leading_count],
                meter,
                *numbers[leading_count:],
            )
        )
    iteration = setup.steps // 2
    heading = (
        f"E step of iteration {iteration}: which topic wrote each document?"
        if iteration
        else "The start: a guess at each document's topic"
    )
    if (
        iteration == 1
        and not parse_lambda(setup)
        and all(posterior.value in (0, 1) for row in posterior_rows for posterior in row)
    ):
        heading = "E step: zeros hold each document where it started. Raise λ to free them"
    return BoardCard(
        heading,
        Grid(
            tuple(rows),
            "l"
            + parse_documents(setup.text).alignment
            + "r" * leading_count
            + "l" * (setup.topics - leading_count + 1),
            (1,),
            expanding_column=1,
        ),
    )


def _build_curve_card(setup: EmSetup, history: Sequence[Iteration]) -> BoardCard:
    completed_count, lambda_ = setup.steps // 2, parse_lambda(setup)
    curve = tuple((float(number), iteration.objective) for number, iteration in enumerate(history, 1))
    best_objective = max(_find_local_optima(setup.text, setup.topics, lambda_).values())
    reference_line = (
        (best_objective, "another start gets here")
        if best_objective > history[-1].objective + _MIN_OBJECTIVE_GAP
        else None
    )
    current = history[completed_count - 1]
    x_label = "iteration"
    if lambda_ and completed_count:
        x_label += f" (without the penalty: {current.log_likelihood:.4f})".replace("-", "−")
    plot = LinePlot(
        curve,
        curve[:completed_count],
        x_label,
        True,
        reference_line,
    )
    # With smoothing, EM maximizes the penalized log-likelihood, so the title and the curve both show that.
    name = "Penalized log-likelihood" if lambda_ else "Log-likelihood"
    value = f" {current.objective:.4f}".replace("-", "−") if completed_count else ""
    return BoardCard(name + value, plot, hint=": EM never lowers it")
