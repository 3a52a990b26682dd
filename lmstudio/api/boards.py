"""Compute the Blackboard's worked examples, for the GUI and for notebooks."""

from collections.abc import Sequence
from dataclasses import fields
from fractions import Fraction

from lmstudio.core.blackboard.board import WorkedBoard
from lmstudio.core.blackboard.builder import add_formula_card, as_exercise, build_board
from lmstudio.core.blackboard.examples import EXAMPLES, apply_settings, get_example, insert_corpus_excerpt
from lmstudio.core.blackboard.setups import Setup
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.core.tokenization.options import TokenOptions

# Numbers are parsed from their decimal representation, so 0.6 is exactly 3/5.
NumberLike = str | float | Fraction
_SETUP_FIELDS = {field.name for setup in EXAMPLES["english"].values() for field in fields(setup)}


def blackboard(
    name: str = "back-off",
    source: Source | None = None,
    *,
    language: str = "english",
    hide_answers: bool = False,
    formula: bool = False,
    text: str | None = None,
    sentence: str | None = None,
    position: int | None = None,
    order: int | None = None,
    discount: NumberLike | None = None,
    method: str | None = None,
    matrix: bool | None = None,
    held_out: str | None = None,
    weights: Sequence[NumberLike] | None = None,
    buckets: bool | None = None,
    general: str | None = None,
    weight: NumberLike | None = None,
    table: Sequence[Sequence[NumberLike]] | None = None,
    document: str | None = None,
    draws: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    topics: int | None = None,
    lambda_: NumberLike | None = None,
    start: Sequence[int] | None = None,
    steps: int | None = None,
) -> WorkedBoard:
    """Compute the board `name` in exact fractions. `export` writes it as .png, .svg, .tex or .html.

    The defaults come from the example in `language`, and the text from `source` if given. `formula`
    adds the general formula. Keywords by board:

    back-off: text, sentence, position, order, method, discount, lambda_, matrix
    one-lambda: text, held_out, sentence, position, weight, steps
    interpolation: text, held_out, sentence, position, weights, steps, buckets
    domains: text, general, held_out, sentence, position, weight, steps
    hidden-topic: table, document, draws, length, seed
    em: text, topics, lambda_, start, steps
    """
    settings = {key: value for key, value in locals().items() if key in _SETUP_FIELDS and value is not None}
    setup = get_example(name, language)
    if source is not None:
        setup = load_setup_text(setup, source)[0]
    setup = apply_settings(setup, name, settings)
    board = add_formula_card(build_board(setup)) if formula else build_board(setup)
    return as_exercise(board, {}) if hide_answers else board


def load_setup_text(setup: Setup, source: Source, progress: Progress = ignore_progress) -> tuple[Setup, str]:
    """Return `setup` with the longest excerpt of `source` that fits, and a description of the excerpt."""
    corpus = read_corpus(source, progress=progress)
    return insert_corpus_excerpt(
        setup, corpus.retokenize(TokenOptions(split=corpus.options.split), progress).sentences
    )
