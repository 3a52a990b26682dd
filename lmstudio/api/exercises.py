"""Create homework from the Blackboard's boards."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from lmstudio.api.projects import open_project
from lmstudio.core import plugins
from lmstudio.core.blackboard.board import WorkedBoard
from lmstudio.core.blackboard.examples import EXAMPLES, restore_boards
from lmstudio.core.blackboard.exercises.exercise_set import ExerciseOptions, ExerciseSet
from lmstudio.core.blackboard.exercises.pages import render_page
from lmstudio.core.blackboard.setups import Setup
from lmstudio.core.errors import InputError, OptionError, translate_os_errors
from lmstudio.core.files import PathLike, atomic_write
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, ignore_progress

BoardSource = PathLike | WorkedBoard


@expand_signature(ExerciseOptions)
def create_exercises(
    board: BoardSource | Sequence[BoardSource] = "back-off",
    output_directory: PathLike | None = None,
    *,
    questions: Sequence[str] = (),
    progress: Progress = ignore_progress,
    **options: Any,
) -> ExerciseSet:
    """Create different, equally hard variants of `board`, and write them to `output_directory` if given.

    `board` is a board's name, a result of `blackboard`, a project (for its visible board), or a list of
    these. `questions` has your own wording of each question; an empty text retains the default.
    """
    settings = pop_options(ExerciseOptions, options)
    reject_unknown_options(options, "create_exercises")
    sources = [board] if isinstance(board, str) or not isinstance(board, Sequence) else board
    setups = [load_setup(source, settings.language) for source in sources]
    wording = [questions] if isinstance(questions, str) else questions
    exercises = ExerciseSet.from_setups(setups, settings, wording, progress)
    if output_directory is not None:
        _write_exercises(exercises, Path(output_directory), progress)
    return exercises


def load_setup(source: BoardSource, language: str) -> Setup:
    """Return the input of the board `source`. A name selects the example in `language`."""
    if isinstance(source, WorkedBoard):
        return source.setup
    if isinstance(source, str) and source in EXAMPLES[language]:
        return EXAMPLES[language][source]
    if Path(source).suffix.lower() != ".lmproject":
        names = ", ".join(EXAMPLES[language])
        raise OptionError(f"the board must be a .lmproject file or one of {names}, not {str(source)!r}")
    view_state, setups = restore_boards(open_project(source).boards)
    return setups[view_state.board]


def _iter_files(exercises: ExerciseSet, progress: Progress) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the content of each output file."""
    answer_key = BytesIO()
    plugins.load_plugin("exporters", "table.csv")(exercises.table(), answer_key, progress)
    yield "answer-key.csv", answer_key.getvalue()
    yield "solutions.html", render_page(exercises, "solutions").encode()
    yield "practice.html", render_page(exercises, "practice").encode()
    for index in range(len(exercises.variants)):
        yield f"sheets/sheet-{index + 1:03}.html", render_page(exercises, "sheet", index).encode()


def _write_exercises(exercises: ExerciseSet, directory: Path, progress: Progress) -> None:
    """Write the files of `exercises`, unless one would replace a file with different content."""
    files = {directory / name: content for name, content in _iter_files(exercises, progress)}
    with translate_os_errors(directory, "write"):
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(
                    f"{path}: the file belongs to other exercises, which may have been handed out. "
                    "Choose another directory"
                )
        (directory / "sheets").mkdir(parents=True, exist_ok=True)
    for index, (path, content) in enumerate(files.items()):
        progress("Writing the sheets", index / len(files))
        with atomic_write(path) as file:
            file.write(content)
