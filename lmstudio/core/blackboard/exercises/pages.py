"""The HTML pages of homework: sheets, the answer key with solutions, and the practice page."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Literal

from jinja2 import Environment, PackageLoader, Template
from markupsafe import Markup

from lmstudio.core.blackboard.board_text import tokenize_lines, tokenize_words
from lmstudio.core.blackboard.em_board import get_initial_assignments
from lmstudio.core.blackboard.exercises.exercise_set import ExerciseSet, list_questions
from lmstudio.core.blackboard.exercises.wording import get_wording
from lmstudio.core.blackboard.generative_model import parse_mixture
from lmstudio.core.blackboard.mixture_em import (
    format_document_name,
    format_topic_name,
    render_row_names,
    render_topic_header,
)
from lmstudio.core.blackboard.number_parsing import parse_number
from lmstudio.core.blackboard.setups import BackoffSetup, DomainsSetup, EmSetup, HiddenTopicSetup, Setup
from lmstudio.core.notation.nodes import Grid, Node, Number, Stack, UserWords, is_short_fraction
from lmstudio.core.notation.renderers import is_right_to_left, render_html, render_text

PageKind = Literal["sheet", "solutions", "practice"]


def render_page(exercises: ExerciseSet, kind: PageKind, variant_index: int = 0) -> str:
    """Render the sheet `variant_index`, the solutions of all variants, or the practice page."""
    numbered_variants = list(enumerate(exercises.variants, 1))
    variants = {
        "sheet": numbered_variants[variant_index : variant_index + 1],
        "solutions": numbered_variants,
        "practice": [(0, exercises.practice)],
    }[kind]
    return _load_template().render(
        kind=kind,
        variants=variants,
        is_numbered=len(exercises.variants) > 1,
        options=exercises.options,
        user_wording=dict(enumerate(exercises.wording, 1)),
        wording=get_wording(exercises.options.language),
    )


@cache
def _load_template() -> Template:
    environment = Environment(loader=PackageLoader("lmstudio_resources", "exercises"), autoescape=True)
    environment.filters |= {
        "formula": lambda node: Markup(render_html(node)),
        "plain": render_text,
        "isolate": _isolate_formulas,
        "number": lambda value: Number(value, with_decimal=True),
        "ratio": lambda value: "{}/{}".format(*Fraction(value).as_integer_ratio()),
        "questions": list_questions,
        "rules": _describe_model,
        "inputs": _iter_inputs,
    }
    environment.tests["short_fraction"] = is_short_fraction
    return environment.get_template("page.html")


def _isolate_formulas(text: str) -> Markup:
    """Return `text` as HTML, with each part between two `$` set left to right."""
    parts = enumerate(text.split("$"))
    return Markup().join(
        Markup('<bdi dir="ltr">{}</bdi>').format(part) if index % 2 else part for index, part in parts
    )


def _describe_model(setup: Setup, wording: dict[str, str]) -> str:
    """Return the conventions and the parameters that a student needs to solve the exercise on `setup`."""
    if isinstance(setup, BackoffSetup):
        is_unsmoothed = setup.method == "absolute" and not parse_number(setup.discount)
        keys = ["markers", "vocabulary", "order", "unsmoothed" if is_unsmoothed else setup.method]
    else:
        keys = [setup.name] if isinstance(setup, HiddenTopicSetup | EmSetup) else ["markers", setup.name]
    # An empty parameter means 0.
    values = {name: value or 0 for name, value in vars(setup).items()}
    return " ".join(wording[key].format(**values) for key in keys)


def _iter_inputs(setup: Setup) -> Iterator[tuple[str, Node]]:
    """Yield the wording key of the heading, and the content, of each text or table of `setup`."""
    if isinstance(setup, HiddenTopicSetup):
        mixture = parse_mixture(setup)
        rows = zip(
            render_row_names(mixture.words), (mixture.priors, *mixture.word_probabilities), strict=True
        )
        cells = ((name, *(quantity.to_node() for quantity in row)) for name, row in rows)
        yield "", Grid((("", *render_topic_header(setup.topics)), *cells), "l" + "r" * setup.topics, (1,))
        words = tuple(word for word in tokenize_words(setup.document) if word in mixture.words)
        yield "", Stack((("y = ", UserWords(words)),))
        return
    texts = (
        {"medical": setup.text, "general": setup.general}
        if isinstance(setup, DomainsSetup)
        else {"text": setup.text}
    )
    for key, text in texts.items():
        lines = [UserWords(tuple(token.word for token in line)) for line in tokenize_lines(text)]
        alignment = "r" if is_right_to_left([text]) else "l"
        if isinstance(setup, EmSetup):
            topics = map(format_topic_name, get_initial_assignments(setup))
            names = map(format_document_name, range(len(lines)))
            yield "", Grid(tuple(zip(names, lines, topics, strict=True)), f"l{alignment}l")
        else:
            yield key, Grid(tuple((line,) for line in lines), alignment)
