"""EM for interpolation weights, with a derivation of each step."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lmstudio.core.blackboard.equations import render_value
from lmstudio.core.blackboard.quantities import Quantity, SourceSpans, Term, limit_precision, to_object_array
from lmstudio.core.models.weight_tuning import (
    compute_perplexity,
    compute_responsibilities,
    mix_estimates,
    reestimate_weights,
)
from lmstudio.core.notation.nodes import (
    Bracket,
    Node,
    Quotient,
    Script,
    Styled,
    UserWords,
    create_note,
    join_nodes,
)

_MAX_FACTORS = 12
# Weights with larger denominators, such as 2121/3344, are easier to compare as decimals.
_MAX_DENOMINATOR = 100
_RESPONSIBILITY, _WEIGHT, _ESTIMATE = (Script(letter, "i") for letter in "qλp")
EM_FORMULAS = Styled(
    (
        create_note("E step  "),
        _RESPONSIBILITY,
        " = ",
        Quotient((_WEIGHT, " ", _ESTIMATE), "p"),
        "  ",
        create_note("    M step  "),
        _WEIGHT,
        " = mean of ",
        _RESPONSIBILITY,
    ),
    "muted",
    size=0.9,
)


class HeldOutWord(NamedTuple):
    """A predicted word of the held-out text, with its probability under each component."""

    word: str
    span: tuple[int, int]
    estimates: tuple[Quantity, ...]


def to_value_array(rows: Sequence[Sequence[Quantity]]) -> np.ndarray:
    return to_object_array([[quantity.value for quantity in row] for row in rows])


def run_weight_em(
    initial_weights: Sequence[Quantity], words: Sequence[HeldOutWord], step_count: int, tag: str = ""
) -> list[Sequence[Quantity]]:
    """Return `initial_weights` and the weights after each of `step_count` EM iterations.

    Words with probability 0 under `initial_weights` have undefined responsibilities, and are skipped.
    """
    history, weights = [initial_weights], to_value_array([initial_weights])[0]
    words = [
        word for word in words if step_count and mix_estimates(weights, to_value_array([word.estimates])[0])
    ]
    estimates, source_spans = to_value_array([word.estimates for word in words]), _get_source_spans(words)
    for step in range(1, step_count + 1 if words else 0):
        estimates = estimates.astype(weights.dtype)
        weights = limit_precision(
            reestimate_weights(compute_responsibilities(weights, estimates)), _MAX_DENOMINATOR
        )
        description = "M step: the mean of this model's share q of each held-out word."
        history.append(
            [
                Quantity(
                    initial_weight.name,
                    value,
                    description,
                    derive=partial(_derive_weight, history[-1], words, component, f"{tag} step {step}"),
                    source_spans=source_spans,
                    color=initial_weight.color,
                    literal=f"{value:.4f}" if isinstance(value, float) else "",
                    is_answer=False,
                    tag=f"{tag} step {step}",
                )
                for component, (initial_weight, value) in enumerate(
                    zip(initial_weights, weights.tolist(), strict=True)
                )
            ]
        )
    return history + history[-1:] * (step_count + 1 - len(history))


def _derive_weight(
    weights: Sequence[Quantity], words: Sequence[HeldOutWord], component: int, tag: str
) -> Term:
    responsibilities = compute_responsibilities(
        to_object_array(weights), to_object_array([word.estimates for word in words])
    )[:, component]
    description = "E step: this model's share of the word's probability."
    quantities = [
        [
            Quantity(
                ("q(", UserWords((word.word,)), ")"),
                responsibility,
                description,
                source_spans=_get_source_spans([word]),
                tag=f"{tag} {component} {word.span}",
            )
        ]
        for word, responsibility in zip(words, responsibilities, strict=True)
    ]
    result: Term = reestimate_weights(to_object_array(quantities))[0]
    return result


def derive_perplexity(
    groups: Sequence[tuple[Sequence[Quantity], Sequence[HeldOutWord]]], tag: str
) -> Quantity:
    """Return the joint perplexity of `groups`, each a pair of weights and held-out words."""
    probabilities = [
        mix_estimates(
            to_value_array([weights]).astype(float),
            to_value_array([word.estimates for word in words]).astype(float),
        )
        for weights, words in groups
    ]
    value = compute_perplexity(np.concatenate(probabilities))
    words = [(weights, word) for weights, group_words in groups for word in group_words]

    def render_product() -> Node:
        factors = [
            render_value(
                Quantity(
                    ("p(", UserWords((word.word,)), ")"),
                    derive_interpolation(weights, word.estimates),
                    source_spans=_get_source_spans([word]),
                    tag=f"{tag} {word.span}",
                )
            )
            for weights, word in words[:_MAX_FACTORS]
        ]
        product = join_nodes(" · ", [*factors, *["⋯"] * (len(words) > _MAX_FACTORS)])
        return (Bracket(product), Script("", superscript=f"−1/{len(words)}"))

    description = "The held-out words' probabilities, multiplied, to the power of −1 over their number."
    return Quantity(
        "perplexity",
        value,
        description,
        derive=render_product,
        source_spans=_get_source_spans([word for _, word in words]),
        is_answer=False,
        tag=tag,
    )


def derive_interpolation(weights: Sequence[Quantity], estimates: Sequence[Quantity]) -> Term:
    """Return the term sum_i `weights[i]` * `estimates[i]`."""
    result: Term = mix_estimates(to_object_array(weights), to_object_array(estimates))  # type: ignore[assignment]
    return result


def render_step_rows(
    history: Sequence[Sequence[Quantity]], words: Sequence[HeldOutWord], max_rows: int
) -> list[tuple[Node, ...]]:
    """Render at most `max_rows` table rows: the initial weights, then the latest steps of `history`."""
    steps = [0, *range(max(len(history) - max_rows + 1, 1), len(history))]
    return [
        (
            f"EM step {step}" if step else "start",
            *map(render_value, history[step]),
            derive_perplexity([(history[step], words)], f" step {step}").to_node(),
        )
        for step in steps
    ]


def _get_source_spans(words: Sequence[HeldOutWord]) -> list[SourceSpans]:
    return [SourceSpans("held_out", [word.span for word in words], 0)]
