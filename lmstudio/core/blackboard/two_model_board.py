"""The boards with one weight: a bigram with a unigram, and a medical model with a general one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lmstudio.core.blackboard import general_formulas
from lmstudio.core.blackboard.board import (
    BoardCard,
    LinePlot,
    Point,
    WorkedBoard,
    split_horizontally,
    split_vertically,
)
from lmstudio.core.blackboard.board_text import (
    MAX_HELD_OUT_WORDS,
    Ngram,
    add_sentence_markers,
    build_sentence_card,
    build_text_card,
    count_ngrams,
    count_training_ngrams,
    get_context,
    get_predicted_words,
    tokenize_lines,
)
from lmstudio.core.blackboard.equations import render_equation, render_expansion, render_name
from lmstudio.core.blackboard.number_parsing import parse_parameter
from lmstudio.core.blackboard.quantities import Quantity
from lmstudio.core.blackboard.setups import DomainsSetup, OneLambdaSetup, SetupChange, TwoModelSetup
from lmstudio.core.blackboard.smoother_base import estimate_maximum_likelihood
from lmstudio.core.blackboard.weight_em import (
    EM_FORMULAS,
    HeldOutWord,
    derive_interpolation,
    render_step_rows,
    run_weight_em,
    to_value_array,
)
from lmstudio.core.errors import InputError
from lmstudio.core.messages import format_count
from lmstudio.core.models.weight_tuning import compute_perplexity, mix_estimates
from lmstudio.core.notation.nodes import Grid, Node, Stack, Styled, create_note, create_word_probability

_CURVE_INTERVALS = 100
_FITTING_LAYOUT = split_horizontally(("steps", 50), ("curve", 50))
_MAIN_LAYOUT = split_vertically(("sentence", 17), ("working", 38), (_FITTING_LAYOUT, 45))


class _BoardStyle(NamedTuple):
    """The labels of a board. `text_titles` has the heading of each text field."""

    title: str
    heading: str
    component_names: tuple[str, str]
    text_titles: dict[str, str]
    formula: Node


_STYLES = {
    OneLambdaSetup.name: _BoardStyle(
        "Interpolation with one λ",
        "The bigram and the unigram both add their share, seen or not",
        ("bigram", "unigram"),
        {"text": "Training text", "held_out": "Held-out text"},
        general_formulas.ONE_LAMBDA,
    ),
    DomainsSetup.name: _BoardStyle(
        "Two models, mixed",
        "A medical and a general unigram model, mixed",
        ("medical", "general"),
        {"text": "Medical text", "general": "General text", "held_out": "Held-out text"},
        general_formulas.DOMAINS,
    ),
}


def _get_context(setup: TwoModelSetup, words: Sequence[str], position: int) -> Ngram:
    return get_context(words, position, 1 if isinstance(setup, DomainsSetup) else 2)


def _estimate_word(setup: TwoModelSetup, word: str, context: Ngram) -> tuple[Quantity, ...]:
    """Return the maximum likelihood estimate of `word` after `context` under each of the two models."""
    if isinstance(setup, DomainsSetup):
        if not tokenize_lines(setup.text) or not tokenize_lines(setup.general):
            raise InputError("the medical or the general text is empty. Enter one sentence per line")
        return (
            estimate_maximum_likelihood(count_ngrams(setup.text, 1, "text"), word, (), 0, "med", True),
            estimate_maximum_likelihood(count_ngrams(setup.general, 1, "general"), word, (), 1, "gen", True),
        )
    counts = count_training_ngrams(setup.text, 2)
    return tuple(
        estimate_maximum_likelihood(counts, word, suffix, color, is_colored=True)
        for color, suffix in enumerate((context, ()))
    )


def derive_word_probability(
    setup: TwoModelSetup, word: str, context: Ngram, weights: Sequence[Quantity]
) -> Quantity:
    """Return p(`word` | `context`) as the sum of the two models' estimates times `weights`."""
    estimates = _estimate_word(setup, word, context)
    return Quantity(create_word_probability(word, context), derive_interpolation(weights, estimates))


def parse_weights(setup: TwoModelSetup) -> list[Quantity]:
    """Return lambda and 1 - lambda, from `setup.weight`."""
    weight = Quantity(
        "λ",
        parse_parameter(setup.weight, "λ"),
        f"The {_STYLES[setup.name].component_names[0]} model's weight.",
        literal=setup.weight.strip(),
        color=0,
    )
    complement_text = f"{float(1 - weight.value):.15g}" if "." in setup.weight else ""
    return [weight, Quantity("(1 − λ)", 1 - weight, literal=complement_text, color=1, is_answer=False)]


def _evaluate_held_out(setup: TwoModelSetup) -> tuple[list[HeldOutWord], tuple[Point, ...]]:
    """Return the held-out words that either model knows, and their perplexity for each weight."""
    # Reset the fields that do not affect the result, so that a slider move hits the cache.
    return _evaluate_texts(replace(setup, sentence="", position=0, weight="", steps=0))


@lru_cache(4)
def _evaluate_texts(setup: TwoModelSetup) -> tuple[list[HeldOutWord], tuple[Point, ...]]:
    words = []
    for line in tokenize_lines(setup.held_out, MAX_HELD_OUT_WORDS):
        tokens = add_sentence_markers(line)[1:]
        for index, token in enumerate(tokens):
            context = _get_context(setup, [token.word for token in tokens], index)
            estimates = _estimate_word(setup, token.word, context)
            if any(estimate.value for estimate in estimates):
                words.append(HeldOutWord(token.word, (token.start, token.end), estimates))
    weights = np.linspace(0, 1, _CURVE_INTERVALS + 1).tolist()
    return words, _compute_perplexity_curve(words, weights) if words else ()


def _compute_perplexity_curve(words: Sequence[HeldOutWord], weights: Sequence[float]) -> tuple[Point, ...]:
    estimates = to_value_array([word.estimates for word in words]).astype(float)
    return tuple(
        (weight, compute_perplexity(mix_estimates(np.array([weight, 1 - weight]), estimates)))
        for weight in weights
    )


def find_best_weight(setup: TwoModelSetup) -> str:
    """Return the grid weight with the lowest held-out perplexity, formatted as input text."""
    curve = _evaluate_held_out(setup)[1]
    return f"{min(curve, key=lambda point: point[1])[0]:g}" if curve else setup.weight


def _on_curve_drag(x: float, y: float) -> SetupChange:
    return SetupChange({"weight": f"{round(min(max(x, 0), 1), 2):g}", "steps": 0})


def build_two_model_board(setup: TwoModelSetup) -> WorkedBoard:
    """Build the board that mixes the two models of `setup`."""
    style, words = _STYLES[setup.name], get_predicted_words(setup.sentence)
    contexts = [_get_context(setup, words, index) for index in range(len(words))]
    estimates = [_estimate_word(setup, word, context) for word, context in zip(words, contexts, strict=True)]
    held_out_words, curve = _evaluate_held_out(setup)
    weight_history = run_weight_em(parse_weights(setup), held_out_words, setup.steps)
    position = min(setup.position, len(words) - 1)
    factors = [
        derive_word_probability(setup, word, context, weight_history[-1])
        for word, context in zip(words, contexts, strict=True)
    ]
    colors = [int(first.value < second.value) for first, second in estimates]
    lines = [render_equation(factors[position], render_name, render_expansion, is_result=True)]
    if not all(estimate.value for estimate in estimates[position]):
        lines.append(create_note("A model that never saw it gives 0. The mixture needs only one that did."))
    cards = {
        **{
            name: build_text_card(title, getattr(setup, name), name)
            for name, title in style.text_titles.items()
        },
        "sentence": build_sentence_card(words, colors, factors, position),
        "working": BoardCard(style.heading, Stack(tuple(lines))),
        "steps": BoardCard(
            "Held-out perplexity", create_note("Type a held-out text to judge the weight by.")
        ),
        "curve": BoardCard("Held-out perplexity", ""),
    }
    if held_out_words:
        header: tuple[Node, ...] = (
            "",
            *(Styled(name, color) for color, name in enumerate(style.component_names)),
            Styled("perplexity", "muted"),
        )
        rows = render_step_rows(weight_history, held_out_words, 4)
        heading = f"The weight judged on {format_count(len(held_out_words), 'held-out prediction')}"
        cards["steps"] = BoardCard(
            heading, Stack((Grid((header, *rows), "lrrr", (1,), len(rows)), EM_FORMULAS), 0.4)
        )
        visited_points = _compute_perplexity_curve(
            held_out_words, [float(step[0].value) for step in weight_history]
        )
        plot = LinePlot(
            curve, visited_points, f"λ, the {style.component_names[0]} model's weight", on_drag=_on_curve_drag
        )
        cards["curve"] = BoardCard(cards["curve"].heading, plot, hint=": lower is better")
    training_texts = split_vertically(*((name, 1) for name in style.text_titles if name != "held_out"))
    control_values = {"weight": weight_history[-1][0].literal or f"{float(weight_history[-1][0].value):.3f}"}
    return WorkedBoard(
        style.title,
        setup,
        cards,
        split_horizontally(
            (split_vertically(*((name, 1) for name in style.text_titles)), 26), (_MAIN_LAYOUT, 74)
        ),
        split_vertically(
            ("sentence", 20), (split_horizontally((training_texts, 26), ("working", 48), ("curve", 26)), 80)
        ),
        "steps",
        factors[position],
        control_values=control_values,
        formula=style.formula,
    )
