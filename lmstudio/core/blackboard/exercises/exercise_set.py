"""A set of homework variants, with its options and its answer key."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Literal

import polars as pl

from lmstudio.core.blackboard.exercises.questions import Exercise, Question, create_exercise
from lmstudio.core.blackboard.exercises.variants import iter_variants
from lmstudio.core.blackboard.exercises.wording import get_wording
from lmstudio.core.blackboard.setups import Setup
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.notation.renderers import render_text
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress

# One student's sheet: an exercise for each board.
Variant = tuple[Exercise, ...]


@dataclass(frozen=True)
class ExerciseOptions(Settings):
    variants: int = option(1, "The number of different sheets, one for each student.", least=1, most=1000)
    seed: int = option(0, "The same seed gives the same sheets.", least=0)
    language: Literal["english", "hebrew"] = option(
        "english", "The language of the sheets and of the example texts."
    )
    title: str = option("", "Your own title for the sheets.")
    instructions: str = option("", "Your own instructions, shown above the questions.")


def list_questions(variant: Variant) -> list[Question]:
    return [question for exercise in variant for question in exercise.questions]


def describe_questions(setup: Setup) -> list[str]:
    """Return the default English wording of each question about `setup`."""
    wording = get_wording("english")
    return [wording[question.kind] for question in create_exercise(setup, random.Random(0)).questions]


@dataclass(frozen=True, repr=False)
class ExerciseSet:
    """The `variants` for marking, and a different one for `practice`.

    `wording[i]`, unless it is empty, replaces the default text of question i.
    """

    variants: tuple[Variant, ...]
    practice: Variant
    options: ExerciseOptions
    wording: tuple[str, ...] = ()

    @classmethod
    def from_setups(
        cls, setups: Sequence[Setup], options: ExerciseOptions, wording: Sequence[str], progress: Progress
    ) -> ExerciseSet:
        """Create `options.variants` variants of `setups`. A larger count only appends variants."""
        if not setups:
            raise OptionError("`board` must name at least one board")
        # Each board has its own seed, so that two boards of one type get different texts.
        sequences = (
            iter_variants(setup, options.seed * len(setups) + index, progress)
            for index, setup in enumerate(setups)
        )
        practice, *variants = islice(zip(*sequences, strict=False), options.variants + 1)
        if len(wording) > (question_count := len(list_questions(practice))):
            raise OptionError(
                f"`questions` has {len(wording)} texts, but a sheet has only {question_count} questions"
            )
        return cls(tuple(variants), practice, options, tuple(wording))

    def __repr__(self) -> str:
        question_count = len(list_questions(self.practice))
        return f"{format_count(len(self.variants), 'variant')} of {format_count(question_count, 'question')}"

    def table(self) -> pl.DataFrame:
        """Return the answer key, with a row for each question of each variant.

        The numerator and the denominator are separate, because a spreadsheet reads 1/12 as a date. They are
        null if the answer is inexact or exceeds the 15 digits that a spreadsheet retains.
        """
        rows = []
        for variant_number, variant in enumerate(self.variants, 1):
            for number, question in enumerate(list_questions(variant), 1):
                answer = Fraction(question.answer)
                is_exact = not isinstance(question.answer, float) and answer.denominator < 10**15
                ratio = answer.as_integer_ratio() if is_exact else (None, None)
                rows.append((variant_number, number, render_text(question.name), *ratio, float(answer)))
        schema = {
            "variant": pl.Int64,
            "question": pl.Int64,
            "quantity": pl.String,
            "numerator": pl.Int64,
            "denominator": pl.Int64,
            "answer": pl.Float64,
        }
        return pl.DataFrame(rows, schema=schema, orient="row")
