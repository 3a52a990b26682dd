"""The interpolation board: a weighted sum of three orders, with weights set by hand, grid search or EM.

The ternary plot has the trigram weight at the top, the bigram at the right and the unigram at the left.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from lmstudio.core.arrays import FloatArray
from lmstudio.core.blackboard import general_formulas
from lmstudio.core.blackboard.board import (
    BoardCard,
    Point,
    WeightTriangle,
    WorkedBoard,
    split_horizontally,
    split_vertically,
)
from lmstudio.core.blackboard.board_text import (
    MAX_HELD_OUT_WORDS,
    Ngram,
    TextCounts,
    add_sentence_markers,
    build_sentence_card,
    build_text_card,
    count_ngrams,
    count_training_ngrams,
    get_context,
    get_predicted_words,
    tokenize_lines,
)
from lmstudio.core.blackboard.equations import render_equation, render_expansion, render_name, render_value
from lmstudio.core.blackboard.general_formulas import WEIGHT_NAMES
from lmstudio.core.blackboard.number_parsing import parse_parameter
from lmstudio.core.blackboard.quantities import Quantity
from lmstudio.core.blackboard.setups import InterpolationSetup, SetupChange
from lmstudio.core.blackboard.smoother_base import estimate_maximum_likelihood
from lmstudio.core.blackboard.weight_em import (
    EM_FORMULAS,
    HeldOutWord,
    derive_interpolation,
    derive_perplexity,
    render_step_rows,
    run_weight_em,
    to_value_array,
)
from lmstudio.core.messages import format_count
from lmstudio.core.models.weight_tuning import mix_estimates
from lmstudio.core.ngram.formulas import interpolate, to_recursive_lambdas
from lmstudio.core.notation.nodes import (
    SEEN_COLOR,
    UNSEEN_COLOR,
    Grid,
    Node,
    Script,
    Stack,
    Styled,
    Value,
    create_note,
    create_word_probability,
    join_nodes,
)
from lmstudio.core.notation.renderers import quote_phrase, render_text

_HEATMAP_SIZE, _GRID_STEPS, _DRAG_STEPS = 220, 20, 100
# Contour levels, as ratios to the lowest perplexity.
_CONTOUR_RATIOS = (1.005, 1.02, 1.05, 1.1, 1.17, 1.27, 1.42, 1.7, 2.2)

_CORNER_LABELS = tuple(
    (name, f" {order_name}")
    for name, order_name in zip(WEIGHT_NAMES, ("trigram", "bigram", "unigram"), strict=True)
)
_BUCKET_EDGES = (1, 2, 5)
_BUCKET_NAMES = ("never seen", "seen once", "seen 2 to 4 times", "seen 5 times or more")
_BUCKET_RANGES = ("0", "1", "2 to 4", "5 or more")
_FITTING_LAYOUT = split_horizontally(("steps", 58), ("triangle", 42))
_FULL_LAYOUT = split_horizontally(
    (split_vertically(("text", 55), ("held_out", 45)), 22),
    (split_vertically(("sentence", 13), ("working", 40), (_FITTING_LAYOUT, 47)), 78),
)
_COMPACT_LAYOUT = split_vertically(
    ("sentence", 19), (split_horizontally(("text", 20), ("working", 54), ("triangle", 26)), 81)
)
# The table of steps replaces the worked case once EM has taken a step.
_COMPACT_FITTING_LAYOUT = split_vertically(
    ("sentence", 19), (split_horizontally(("steps", 74), ("triangle", 26)), 81)
)
Weights = Sequence[Quantity]


def project_weights(weights: Sequence[Value]) -> Point:
    """Return the point of the ternary plot for `weights`, after normalization."""
    top, right, _ = (float(weight / (sum(weights) or 1)) for weight in weights)
    return right + top / 2, 1 - top


def on_triangle_drag(x: float, y: float) -> SetupChange:
    """Return the change that sets the weights to those nearest to the point (`x`, `y`)."""
    top = min(max(round((1 - y) * _DRAG_STEPS), 0), _DRAG_STEPS)
    right = min(max(round(x * _DRAG_STEPS - top / 2), 0), _DRAG_STEPS - top)
    weights = tuple(f"{part / _DRAG_STEPS:g}" for part in (top, right, _DRAG_STEPS - top - right))
    return SetupChange({"weights": weights, "steps": 0})


def search_weight_grid(estimates: FloatArray) -> tuple[str, ...]:
    """Return the weights, in multiples of 1/20, with the lowest perplexity on `estimates`."""
    grid = (
        np.array(
            [(a, b, _GRID_STEPS - a - b) for a in range(_GRID_STEPS + 1) for b in range(_GRID_STEPS + 1 - a)]
        )
        / _GRID_STEPS
    )
    return tuple(f"{weight:g}" for weight in grid[_compute_perplexities(grid, estimates).argmin()])


def compute_heatmap(estimates: FloatArray) -> FloatArray:
    """Return contour levels over the plot's bounding square: 0 for the worst perplexity, 1 for the best."""
    y, x = (np.mgrid[:_HEATMAP_SIZE, :_HEATMAP_SIZE].reshape(2, -1) + 0.5) / _HEATMAP_SIZE
    right = np.clip(x - (1 - y) / 2, 1e-4 * y, 0.9999 * y)
    perplexities = _compute_perplexities(np.stack([1 - y, right, y - right]).T, estimates)
    levels = np.searchsorted(_CONTOUR_RATIOS, perplexities / perplexities.min())
    intensities: FloatArray = 1 - levels.reshape(_HEATMAP_SIZE, _HEATMAP_SIZE) / len(_CONTOUR_RATIOS)
    return intensities


def _compute_perplexities(weights: FloatArray, estimates: FloatArray) -> FloatArray:
    log_likelihoods = np.zeros(len(weights))
    with np.errstate(divide="ignore"):
        for row, count in Counter(map(tuple, estimates.tolist())).items():
            log_likelihoods += count * np.log(mix_estimates(weights, np.array(row)))
    return np.exp(-log_likelihoods / len(estimates))


@dataclass(frozen=True)
class HeldOutText:
    """The in-vocabulary words of a held-out text, by the count bucket of their context."""

    buckets: dict[int, list[HeldOutWord]]
    unknown_count: int

    @cached_property
    def words(self) -> list[HeldOutWord]:
        return sorted(
            (word for bucket_words in self.buckets.values() for word in bucket_words),
            key=lambda word: word.span[::-1],
        )

    @cached_property
    def best_weights(self) -> tuple[str, ...]:
        return search_weight_grid(to_value_array([word.estimates for word in self.words]).astype(float))

    @cached_property
    def intensities(self) -> FloatArray:
        return compute_heatmap(to_value_array([word.estimates for word in self.words]).astype(float))


@lru_cache(4)
def parse_held_out(text: str, held_out: str) -> HeldOutText:
    """Estimate each word of `held_out` under the three orders trained on `text`."""
    counts, unknown_count = count_ngrams(text, 3, "text"), 0
    buckets: dict[int, list[HeldOutWord]] = {}
    for line in tokenize_lines(held_out, MAX_HELD_OUT_WORDS):
        words = [counts.map_to_vocabulary(token.word) for token in add_sentence_markers(line)[1:]]
        for index, word in enumerate(words):
            context, word_token = get_context(words, index, 3), line[min(index, len(line) - 1)]
            if word in counts.get_successors(()):
                # `</s>` takes the final character of the last word, so that the two spans differ.
                span = word_token.end - 1 if index == len(line) else word_token.start, word_token.end
                bucket_words = buckets.setdefault(_find_bucket(counts, context), [])
                bucket_words.append(HeldOutWord(word, span, _estimate_by_order(counts, word, context)))
            else:
                unknown_count += 1
    return HeldOutText(dict(sorted(buckets.items())), unknown_count)


def _find_bucket(counts: TextCounts, context: Ngram) -> int:
    return bisect_right(_BUCKET_EDGES, counts.get_total(context, SEEN_COLOR).value)


def _get_context_suffixes(context: Ngram) -> tuple[Ngram, ...]:
    """Return the context of each order. At the start of a sentence, trigram and bigram share `<s>`."""
    return context, context[-1:], ()


def _estimate_by_order(counts: TextCounts, word: str, context: Ngram) -> tuple[Quantity, ...]:
    return tuple(
        estimate_maximum_likelihood(counts, word, suffix, color, is_colored=True)
        for color, suffix in enumerate(_get_context_suffixes(context))
    )


def parse_weights(texts: Sequence[str], tag: str = "") -> Weights:
    return [
        Quantity(
            name,
            parse_parameter(text, render_text(name)),
            "As it was set.",
            literal=text.strip(),
            color=color,
            tag=tag,
        )
        for color, (name, text) in enumerate(zip(WEIGHT_NAMES, texts, strict=True))
    ]


def derive_word_probability(counts: TextCounts, word: str, context: Ngram, weights: Weights) -> Quantity:
    """Return p(`word` | `context`) as the sum of the three orders' estimates times `weights`."""
    estimates = _estimate_by_order(counts, word, context)
    return Quantity(create_word_probability(word, context), derive_interpolation(weights, estimates))


def build_interpolation_board(setup: InterpolationSetup) -> WorkedBoard:
    """Build the board that interpolates the selected word of `setup.sentence`."""
    counts, initial_weights = count_training_ngrams(setup.text, 3), parse_weights(setup.weights)
    held_out = parse_held_out(setup.text, setup.held_out)
    history = run_weight_em(initial_weights, held_out.words, setup.steps)
    bucket_histories = {
        bucket: run_weight_em(initial_weights, bucket_words, setup.steps, f" {_BUCKET_NAMES[bucket]}")
        for bucket, bucket_words in held_out.buckets.items()
        if setup.buckets
    }
    input_words = get_predicted_words(setup.sentence)
    words = [counts.map_to_vocabulary(word) for word in input_words]
    position = min(setup.position, len(input_words) - 1)
    contexts = [get_context(words, index, 3) for index in range(len(words))]
    weights = [bucket_histories.get(_find_bucket(counts, context), history)[-1] for context in contexts]
    factors = [
        derive_word_probability(counts, word, context, word_weights)
        for word, context, word_weights in zip(words, contexts, weights, strict=True)
    ]
    colors = [
        SEEN_COLOR if word in counts.get_successors(context) else UNSEEN_COLOR
        for word, context in zip(words, contexts, strict=True)
    ]
    context, focus_quantity = contexts[position], factors[position]
    heading = "Every order adds its share, seen or not"
    if setup.buckets:
        bucket_name = _BUCKET_NAMES[_find_bucket(counts, context)]
        heading = f"{quote_phrase(context)} was {bucket_name}, so it takes that bucket's weights"
    lines = (
        render_equation(focus_quantity, render_name, render_expansion, is_result=True),
        *_iter_normalization_notes(counts, words[position], context, weights[position]),
    )
    cards = {
        "text": build_text_card("Training text", setup.text, "text"),
        "held_out": build_text_card("Held-out text", setup.held_out, "held_out"),
        "sentence": build_sentence_card(input_words, colors, factors, position),
        "working": BoardCard(heading, Stack(lines)),
        **_build_fitting_cards(held_out, history, bucket_histories),
    }
    control_values = {
        f"weights {index}": weight.literal or f"{float(weight.value):.3f}"
        for index, weight in enumerate(weights[position])
    }
    return WorkedBoard(
        "Interpolation",
        setup,
        cards,
        _FULL_LAYOUT,
        _COMPACT_FITTING_LAYOUT if setup.steps else _COMPACT_LAYOUT,
        "steps",
        focus_quantity,
        control_values=control_values,
        formula=general_formulas.INTERPOLATION,
    )


def _iter_normalization_notes(
    counts: TextCounts, word: str, context: Ngram, weights: Weights
) -> Iterator[Node]:
    """Yield the sum of `weights` and, if `context` is unseen, the resulting loss of mass."""
    total = weights[0] + weights[1] + weights[2]
    line = render_equation(
        Quantity(join_nodes(" + ", map(render_name, weights)), total, is_answer=False), render_value
    )
    if abs(total.value - 1) > 1e-9:
        yield (
            line,
            " ≠ ",
            "1",
            "  ",
            create_note("The weights must sum to 1, or these are no probabilities.", UNSEEN_COLOR),
        )
    elif counts.get_successors(context):
        yield (line, "  ", create_note("so the probabilities of all words sum to 1"))
    seen_indices = [
        index for index, suffix in enumerate(_get_context_suffixes(context)) if counts.get_successors(suffix)
    ]
    if word not in counts.get_successors(()):
        yield create_note("No order has seen this word. A trained model adds a uniform term for such words.")
    elif len(seen_indices) < len(weights) and any(weights[index].value for index in seen_indices):
        total_probability = Quantity(
            (Script("Σ", "w"), " ", create_word_probability("w", context)),
            sum(weights[index] for index in seen_indices),
        )
        yield (
            render_equation(total_probability),
            "  ",
            create_note(f"{quote_phrase(context)} was never seen, so its weight is lost.", UNSEEN_COLOR),
        )
        estimates = _estimate_by_order(counts, word, context)[seen_indices[0] :]
        recursive_term = estimates[-1]
        if len(seen_indices) > 1:
            lambda_ = Quantity(
                "λ",
                to_recursive_lambdas(weights[seen_indices[0] :])[0],
                is_intermediate=True,
                is_answer=False,
            )
            recursive_term = interpolate(lambda_ * estimates[0], 1 - lambda_, estimates[1])
        recursive_probability = Quantity(
            create_word_probability(word, context, "T"),
            recursive_term,
            "The unseen context's weight passes down.",
        )
        yield (
            render_equation(recursive_probability, render_expansion),
            "  ",
            create_note("A trained model passes it down, and sums to 1."),
        )


def _build_fitting_cards(
    held_out: HeldOutText, history: list[Weights], bucket_histories: dict[int, list[Weights]]
) -> dict[str, BoardCard]:
    if not held_out.words:
        placeholder = BoardCard(
            "Held-out perplexity", create_note("Type a held-out text to judge the weights by.")
        )
        return {"steps": placeholder, "triangle": BoardCard("The triangle of weights", "")}
    header: tuple[Node, ...] = (
        "",
        *(Styled(name, color) for color, name in enumerate(WEIGHT_NAMES)),
        Styled("perplexity", "muted"),
    )
    if bucket_histories:
        rows = [
            (
                f"C(h) = {_BUCKET_RANGES[bucket]}",
                *map(render_value, bucket_history[-1]),
                derive_perplexity([(bucket_history[-1], held_out.buckets[bucket])], f" {bucket}").to_node(),
            )
            for bucket, bucket_history in bucket_histories.items()
        ]
        bucketed_perplexity = derive_perplexity(
            [
                (bucket_history[-1], held_out.buckets[bucket])
                for bucket, bucket_history in bucket_histories.items()
            ],
            " by bucket",
        )
        footer_rows = [
            ("all, by bucket", "", "", "", bucketed_perplexity.to_node()),
            ("all, one set", *render_step_rows(history, held_out.words, 2)[-1][1:]),
        ]
        heading = (
            f"Weights by the count of the context h, after {format_count(len(history) - 1, 'step')} of EM"
        )
    else:
        rows = render_step_rows(history, held_out.words, 4)
        best_weights = parse_weights(held_out.best_weights, " of the grid")
        footer_rows = [
            (
                "◆ grid's best",
                *map(render_value, best_weights),
                derive_perplexity([(best_weights, held_out.words)], " of the grid").to_node(),
            )
        ]
        heading = f"Weights judged on {format_count(len(held_out.words), 'held-out prediction')}"
    heading += f" ({held_out.unknown_count} unknown left out)" * bool(held_out.unknown_count)
    table = Grid(
        (header, *rows, *footer_rows), "lrrrr", (1, len(rows) + 1), None if bucket_histories else len(rows)
    )
    plotted_histories = {
        _BUCKET_RANGES[bucket]: bucket_history for bucket, bucket_history in bucket_histories.items()
    } or {"": history}
    triangle = WeightTriangle(
        held_out.intensities,
        _CORNER_LABELS,
        project_weights(list(map(Fraction, held_out.best_weights))),
        tuple(
            (tuple(project_weights([weight.value for weight in step]) for step in bucket_history), label)
            for label, bucket_history in plotted_histories.items()
        ),
        on_triangle_drag,
    )
    current_perplexity = (
        bucketed_perplexity if bucket_histories else derive_perplexity([(history[-1], held_out.words)], "")
    )
    return {
        "steps": BoardCard(heading, table if bucket_histories else Stack((table, EM_FORMULAS), 0.4)),
        "triangle": BoardCard(("Perplexity ", current_perplexity.to_node()), triangle, hint=": drag the dot"),
    }
