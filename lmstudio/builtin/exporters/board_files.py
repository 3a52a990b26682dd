"""Exports a board as an image, as LaTeX, or as an exercise, its solutions or its practice page."""

import random
from collections.abc import Iterator
from typing import BinaryIO

from lmstudio.builtin.exporters import chart_files
from lmstudio.charts.board_charts import create_board_figure
from lmstudio.core.blackboard.board import WorkedBoard
from lmstudio.core.blackboard.examples import detect_language
from lmstudio.core.blackboard.exercises.exercise_set import ExerciseOptions, ExerciseSet
from lmstudio.core.blackboard.exercises.pages import PageKind, render_page
from lmstudio.core.blackboard.exercises.questions import create_exercise
from lmstudio.core.notation.nodes import Grid, Node, Prose, Stack, Styled
from lmstudio.core.notation.renderers import (
    escape_latex,
    is_right_to_left,
    render_latex,
    render_text,
)
from lmstudio.core.progress import Progress

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1.5ex}
\setlength{\lineskiplimit}{1ex}
\setlength{\lineskip}{1ex}
"""
_RTL_PREAMBLE = r"""% Compile with lualatex.
\usepackage[english,bidi=basic]{babel}
\babelprovide[import,onchar=ids fonts]{hebrew}
\babelprovide[import,onchar=ids fonts]{arabic}
\babelfont[hebrew]{rm}{DejaVu Sans}
\babelfont[arabic]{rm}{DejaVu Sans}
"""


def write_png(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_png(create_board_figure(board), file, progress)


def write_svg(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    chart_files.write_svg(create_board_figure(board), file, progress)


def write_latex(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    """Write `board` as a complete LaTeX document, with one formula per line for copying into slides."""
    parts = [rf"\section*{{{escape_latex(board.title)}}}", *_iter_paragraphs(board.givens)]
    for card in board.get_printable_cards():
        parts += [rf"\subsection*{{{escape_latex(render_text(card.heading))}}}"] * bool(card.heading)
        if card.is_editable:
            parts.append(
                "{\\parskip=0pt\n" + "".join(f"{escape_latex(line)}\\par\n" for line in card.text_lines) + "}"
            )
        else:
            parts += _iter_paragraphs(card.content)
    body = "\n\n".join([r"\begin{document}", *filter(None, parts), r"\end{document}"])
    file.write(f"{_PREAMBLE}{_RTL_PREAMBLE * is_right_to_left([body])}\n{body}\n".encode())


def _iter_paragraphs(node: Node) -> Iterator[str]:
    match node:
        case Stack(lines):
            yield from (paragraph for line in lines for paragraph in _iter_paragraphs(line))
        case Styled(Prose(text)):
            yield escape_latex(text)
        case Grid():
            yield rf"\[{render_latex(node)}\]"
        case _ if node:
            # Inline math, unlike display math, allows line breaks.
            yield rf"{{\raggedright $\displaystyle {render_latex(node)}$\par}}"


def write_exercise(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    _write_page(board, file, "sheet")


def write_solutions(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    _write_page(board, file, "solutions")


def write_practice(board: WorkedBoard, file: BinaryIO, progress: Progress) -> None:
    _write_page(board, file, "practice")


def _write_page(board: WorkedBoard, file: BinaryIO, kind: PageKind) -> None:
    """Write the page `kind` for the board's own text. A fixed seed gives every page the same questions."""
    variant = (create_exercise(board.setup, random.Random(0)),)
    options = ExerciseOptions(language=detect_language(board.setup))
    file.write(render_page(ExerciseSet((variant,), variant, options), kind).encode())
