"""The `exercises` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api.boards import load_setup_text
from lmstudio.api.exercises import create_exercises, load_setup
from lmstudio.cli.flags import add_settings_flags, create_path_flag, drop_unset_options, json_flag
from lmstudio.cli.output import open_progress_bar, print_json, print_line, print_note
from lmstudio.core.blackboard.builder import build_board
from lmstudio.core.blackboard.examples import apply_settings
from lmstudio.core.blackboard.exercises.exercise_set import ExerciseOptions
from lmstudio.core.blackboard.setups import BACKOFF_METHODS, MAX_ORDER
from lmstudio.core.options import pop_options


@click.command("exercises")
@click.argument("boards", metavar="BOARD...", nargs=-1, required=True)
@create_path_flag("-o", "--output", required=True, help="The directory to write.")
@add_settings_flags(ExerciseOptions)
@click.option(
    "--question", "questions", multiple=True, help="Your own wording; give it once for each question."
)
@create_path_flag("--text", help="Your own text to vary, with a sentence or a document on each line.")
@click.option("--method", type=click.Choice(BACKOFF_METHODS), help="The smoother of the back-off board.")
@click.option(
    "--order", type=click.IntRange(1, MAX_ORDER), metavar="N", help="The order of the back-off board."
)
@json_flag
def command(
    boards: tuple[str, ...],
    output: Path,
    questions: tuple[str, ...],
    text: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a different, equally hard sheet for each student, an answer key, solutions and a practice page.

    BOARD is back-off, one-lambda, interpolation, domains, hidden-topic or em, or a project, whose visible
    board is used. Several boards share one sheet.
    """
    board_settings = drop_unset_options(options)
    settings = pop_options(ExerciseOptions, board_settings)
    setups = [load_setup(board, settings.language) for board in boards]
    # A flag applies to the boards that have its field. If none has, the error names the first board.
    targets = [setup for setup in setups if board_settings.keys() <= vars(setup).keys()] or setups
    setups = [
        apply_settings(setup, setup.name, board_settings) if setup in targets else setup for setup in setups
    ]
    if text:
        for index, setup in enumerate(setups):
            setups[index], summary = load_setup_text(setup, text)
            print_note(f"{summary} for {setup.name}", err=True)
    with open_progress_bar() as progress:
        exercises = create_exercises(
            list(map(build_board, setups)), output, questions=questions, progress=progress, **vars(settings)
        )
    if as_json:
        print_json({"directory": str(output), "answers": exercises.table().to_dicts()})
    else:
        print_line(f"Wrote {exercises} to {output}")
        print_line("For students: sheets and practice.html. For you: answer-key.csv and solutions.html.")
