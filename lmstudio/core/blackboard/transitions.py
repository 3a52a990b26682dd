"""State transitions between setups. A transition returns None for a setup to which it does not apply."""

from collections.abc import Callable
from dataclasses import replace

from lmstudio.core.blackboard.backoff_board import sample_next_word
from lmstudio.core.blackboard.board_text import get_predicted_words
from lmstudio.core.blackboard.em_board import count_steps_to_convergence, find_worst_start, parse_documents
from lmstudio.core.blackboard.interpolation_board import parse_held_out
from lmstudio.core.blackboard.mixture_em import sample_initial_assignments
from lmstudio.core.blackboard.setups import (
    MAX_SAMPLES,
    BackoffSetup,
    DomainsSetup,
    EmSetup,
    HiddenTopicSetup,
    InterpolationSetup,
    OneLambdaSetup,
    Setup,
    TwoModelSetup,
)
from lmstudio.core.blackboard.two_model_board import find_best_weight
from lmstudio.core.serialization.validation import ValidationError

Transition = Callable[[Setup], Setup | None]
_DEFAULT_BUCKET_STEPS, SAMPLE_BATCH_SIZE = 10, 20


def _advance(setup: Setup, offset: int) -> Setup | None:
    match setup:
        case BackoffSetup():
            new_setup: Setup = replace(setup, position=setup.position + offset, candidate="")
        case HiddenTopicSetup():
            new_setup = replace(setup, draws=setup.draws + offset)
        case _:
            new_setup = replace(setup, steps=setup.steps + offset)
    try:
        new_setup.validate()
    except ValidationError:
        return None
    return new_setup


def step_forward(setup: Setup) -> Setup | None:
    """Advance `setup` to the next word, sample or EM step."""
    if isinstance(setup, BackoffSetup) and setup.position + 1 == setup.draws:
        return sample_next_word(setup)
    if isinstance(setup, BackoffSetup) and setup.position + 1 >= len(get_predicted_words(setup.sentence)):
        return None
    return _advance(setup, 1)


def step_back(setup: Setup) -> Setup | None:
    return _advance(setup, -1)


def run_e_step(setup: Setup) -> Setup | None:
    return step_forward(setup) if isinstance(setup, EmSetup) and setup.steps % 2 else None


def run_m_step(setup: Setup) -> Setup | None:
    return step_forward(setup) if isinstance(setup, EmSetup) and not setup.steps % 2 else None


def step_unless_converged(setup: Setup) -> Setup | None:
    """Advance `setup` by one EM step, or return None if EM has converged."""
    return (
        step_forward(setup)
        if isinstance(setup, EmSetup) and setup.steps < count_steps_to_convergence(setup)
        else None
    )


def restart(setup: Setup) -> Setup | None:
    """Reset `setup` to step 0. The hidden-topic board also gets a new seed."""
    if isinstance(setup, HiddenTopicSetup):
        return replace(setup, draws=0, seed=setup.seed + 1)
    return None if isinstance(setup, BackoffSetup) else replace(setup, steps=0)


def initialize_round_robin(setup: Setup) -> Setup | None:
    return replace(setup, start=(), steps=0) if isinstance(setup, EmSetup) else None


def initialize_randomly(setup: Setup) -> Setup | None:
    if not isinstance(setup, EmSetup):
        return None
    return replace(
        setup,
        start=sample_initial_assignments(len(parse_documents(setup.text).lines), setup.topics, None),
        steps=0,
    )


def initialize_worst(setup: Setup) -> Setup | None:
    """Restart `setup` from the sampled initial assignment with the lowest final objective."""
    return replace(setup, start=find_worst_start(setup), steps=0) if isinstance(setup, EmSetup) else None


def apply_grid_search(setup: Setup) -> Setup | None:
    """Set the weights of `setup` to the grid point with the lowest held-out perplexity."""
    if (
        isinstance(setup, InterpolationSetup)
        and (held_out := parse_held_out(setup.text, setup.held_out)).words
    ):
        trigram, bigram, unigram = held_out.best_weights
        return replace(setup, weights=(trigram, bigram, unigram), steps=0, buckets=False)
    return (
        replace(setup, weight=find_best_weight(setup), steps=0) if isinstance(setup, TwoModelSetup) else None
    )


def toggle_buckets(setup: Setup) -> Setup | None:
    """Toggle per-bucket weights. They are equal at step 0, so enabling them there also advances EM."""
    if not isinstance(setup, InterpolationSetup):
        return None
    return replace(
        setup, buckets=not setup.buckets, steps=setup.steps or _DEFAULT_BUCKET_STEPS * (not setup.buckets)
    )


def toggle_discount(setup: Setup) -> Setup | None:
    """Switch `setup` between maximum likelihood and a discount of 1/2."""
    if not isinstance(setup, BackoffSetup):
        return None
    is_smoothed = setup.method != "absolute" or setup.discount.strip("0., ")
    return replace(setup, method="absolute", discount="0" if is_smoothed else "1/2")


def toggle_matrix(setup: Setup) -> Setup | None:
    return replace(setup, matrix=not setup.matrix) if isinstance(setup, BackoffSetup) else None


def sample_word(setup: Setup) -> Setup | None:
    return sample_next_word(setup) if isinstance(setup, BackoffSetup) else None


def sample_batch(setup: Setup) -> Setup | None:
    if not isinstance(setup, HiddenTopicSetup):
        return None
    return replace(setup, draws=2 * min(setup.draws // 2 + SAMPLE_BATCH_SIZE, MAX_SAMPLES))


# The setup types that support each transition. An unlisted transition applies to every board.
_SETUP_TYPES: dict[Transition, tuple[type, ...]] = {
    restart: (OneLambdaSetup, InterpolationSetup, DomainsSetup, HiddenTopicSetup, EmSetup),
    toggle_discount: (BackoffSetup,),
    toggle_matrix: (BackoffSetup,),
    sample_word: (BackoffSetup,),
    apply_grid_search: (OneLambdaSetup, InterpolationSetup, DomainsSetup),
    toggle_buckets: (InterpolationSetup,),
    sample_batch: (HiddenTopicSetup,),
    step_unless_converged: (EmSetup,),
    initialize_round_robin: (EmSetup,),
    initialize_randomly: (EmSetup,),
    initialize_worst: (EmSetup,),
}


def is_available(transition: Transition, setup: Setup) -> bool:
    """Return whether `setup` supports `transition`, without parsing its text or running EM."""
    if transition in (run_e_step, run_m_step, step_back):
        return transition(setup) is not None
    return isinstance(setup, _SETUP_TYPES.get(transition, object))
