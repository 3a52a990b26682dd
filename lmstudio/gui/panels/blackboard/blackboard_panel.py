"""Synchronization of the setups, the controls and the board view. Boards are built on a worker thread."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent, QKeyEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QSlider

from lmstudio.api.boards import load_setup_text
from lmstudio.api.exercises import create_exercises
from lmstudio.core.blackboard import transitions
from lmstudio.core.blackboard.board import WorkedBoard
from lmstudio.core.blackboard.builder import build_board_or_error
from lmstudio.core.blackboard.examples import detect_language, get_example, restore_boards
from lmstudio.core.blackboard.exercises.exercise_set import describe_questions
from lmstudio.core.blackboard.lecture import Slide
from lmstudio.core.blackboard.setups import (
    BoardViewState,
    EditTarget,
    Setup,
    SetupChange,
    is_same_exercise,
    propagate_text,
)
from lmstudio.core.errors import LmstudioError
from lmstudio.core.notation.nodes import Blank
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.blackboard.board_dialogs import HomeworkDialog
from lmstudio.gui.panels.blackboard.board_toolbar import BoardToolbar
from lmstudio.gui.panels.blackboard.board_view import BoardView
from lmstudio.gui.panels.blackboard.lecture_controller import LectureController
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.layout import needs_compact_layout
from lmstudio.gui.widgets.notice import Notice

_JOB_KEY, _PLAY_INTERVAL_MS = "blackboard", 900


class BlackboardPanel(Panel):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.view_state, self._setups = restore_boards(self.workspace.boards)
        self._selection_path: tuple[str, ...] = ()
        self._answers: dict[str, str] = {}
        self._last_answer_key, self._is_stale = "", True
        self.play_timer = QTimer(self, interval=_PLAY_INTERVAL_MS)
        self.notice, self.view = Notice(), BoardView()
        self.lecture = LectureController(self, self._create_slide)
        self.toolbar = BoardToolbar(self, self.setup, self.lecture)
        self.view.toolbar = self.toolbar.row
        self.body.addWidget(self.toolbar.row)
        self.body.addWidget(self.notice)
        self.body.addWidget(self.view, 1)
        self.play_timer.timeout.connect(self._on_play_timeout)
        self.toolbar.board_requested.connect(self.show_board)
        self.toolbar.transition_requested.connect(self.apply_transition)
        self.toolbar.play_toggled.connect(self.toggle_play)
        self.toolbar.answers_toggled.connect(self.toggle_answers)
        self.toolbar.formula_toggled.connect(self.toggle_formula)
        self.toolbar.homework_requested.connect(self.create_homework)
        self.lecture.stepped.connect(self._reset_view)
        self.toolbar.edit_requested.connect(self.view.edit_primary_field)
        self.toolbar.examples_requested.connect(self.open_examples)
        self.toolbar.corpus_requested.connect(self.load_corpus_text)
        self.toolbar.export_requested.connect(self.export_board)
        self.toolbar.more_cards_toggled.connect(self.update_compact_mode)
        self.toolbar.controls.changed.connect(self._apply_change)
        self.view.changed.connect(self._apply_change)
        self.view.text_edited.connect(self._apply_edit)
        self.view.selection_changed.connect(self._select_path)
        self.view.answer_submitted.connect(self._submit_answer)
        self.workspace.restored.connect(self._restore_state)
        self._update_view()

    @property
    def setup(self) -> Setup:
        presentation = self.lecture.presentation
        return presentation.slide.setup if presentation else self._setups[self.view_state.board]

    def handle_request(self, request: dict[str, Any]) -> None:
        if "tour" in request:
            self.lecture.start_tour(request["tour"])

    def show_board(self, name: str) -> None:
        self.lecture.stop_presentation()
        self.play_timer.stop()
        self.view_state, self._selection_path, self._answers = replace(self.view_state, board=name), (), {}
        # Switching boards alone must not mark the project as modified.
        if self.workspace.boards:
            self._save_state()
        self._update_view()

    def toggle_answers(self) -> None:
        self.view_state = replace(self.view_state, is_exercise=not self.view_state.is_exercise)
        self._answers = {}
        self._save_state()
        self._update_view()

    def toggle_formula(self) -> None:
        if presentation := self.lecture.presentation:
            slide = replace(presentation.slide, shows_formula=not presentation.slide.shows_formula)
            self.lecture.presentation = presentation.replace_slide(slide)
        else:
            self.view_state = replace(self.view_state, shows_formula=not self.view_state.shows_formula)
            self._save_state()
        self._update_view()

    def create_homework(self) -> None:
        board = self.view.board
        if board is None:
            return
        try:
            dialog = HomeworkDialog(self, detect_language(board.setup), describe_questions(board.setup))
        except LmstudioError as error:
            self.notice.show_error(error)
            return
        if not self.dialogs.run(dialog):
            return
        keywords = dialog.get_keywords()
        if directory := self.dialogs.ask_directory("Write the Homework Into"):
            self.jobs.run(
                "Creating homework",
                lambda progress: create_exercises(board, directory, progress=progress, **keywords),
                lambda exercises: self.shell.show_status(f"Wrote {exercises} to {directory}"),
                on_error=self.notice.show_error,
            )

    def apply_transition(self, transition: transitions.Transition) -> bool:
        """Apply `transition`, and return whether the setup changed.

        Errors are suppressed, because the board already displays the error of an invalid setup.
        """
        with suppress(LmstudioError):
            if (new_setup := transition(self.setup)) not in (None, self.setup) and new_setup:
                # The selection refers to the previous step.
                self._selection_path = ()
                self._set_setup(new_setup)
                return True
        self._update_view()
        return False

    def toggle_play(self) -> None:
        if self.play_timer.isActive():
            self.play_timer.stop()
        elif self.apply_transition(transitions.step_unless_converged) or self.apply_transition(
            transitions.restart
        ):
            self.play_timer.start()
        self._update_view()

    def open_examples(self, language: str) -> None:
        setups = {name: get_example(name, language) for name in self._setups}
        self._replace_setups("Open the Examples", replace(self.view_state, language=language), setups)

    def load_corpus_text(self) -> None:
        def on_done(result: tuple[Setup, str]) -> None:
            self._replace_setups("Take the Text", self.view_state, self._merge_setup(result[0]))
            self.shell.show_status(result[1])

        if corpus := self.workspace.current("corpus"):
            work = partial(load_setup_text, self.setup, corpus.value)
            self.jobs.run(
                "Taking the text", work, on_done, on_error=self.notice.show_error, items=[corpus.id]
            )

    def export_board(self, suffix: str) -> None:
        if self.view.board:
            self.shell.export(self.view.board, self.view.board.title, first=suffix)

    def update_compact_mode(self) -> None:
        self.toolbar.more_cards_button.setVisible(needs_compact_layout(self))
        self.view.set_compact(needs_compact_layout(self) and not self.toolbar.more_cards_button.isChecked())

    def restyle(self) -> None:
        self.update_compact_mode()
        self._update_view()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.update_compact_mode()

    def showEvent(self, event: QShowEvent) -> None:
        self._start_build()

    def hideEvent(self, event: QHideEvent) -> None:
        self.play_timer.stop()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.view.board and self.view.board.selection_path:
            self._select_path(self.view.board.selection_path[:-1])
        elif event.key() == Qt.Key.Key_Escape and self.lecture.presentation:
            self.lecture.stop_presentation()
        else:
            super().keyPressEvent(event)

    def _create_slide(self) -> Slide:
        if self.lecture.presentation:
            return self.lecture.presentation.slide
        title = self.view.board.title if self.view.board else ""
        return Slide(title or self.setup.name, self.setup, self.view_state.shows_formula)

    def _on_play_timeout(self) -> None:
        if not self.apply_transition(transitions.step_unless_converged):
            self.toggle_play()

    def _apply_change(self, change: SetupChange) -> None:
        self._set_setup(replace(self.setup, **change.values))

    def _apply_edit(self, target: EditTarget, text: str) -> None:
        if hasattr(self.setup, target.field):
            self._set_setup(target.apply_text(self.setup, text))

    def _select_path(self, selection_path: tuple[str, ...]) -> None:
        self._selection_path = selection_path
        self._update_view()

    def _submit_answer(self, key: str, text: str) -> None:
        if text.strip():
            self._answers, self._last_answer_key = self._answers | {key: text}, key
            self._update_view()

    def _set_setup(self, setup: Setup) -> None:
        if not is_same_exercise(self.setup, setup):
            self._answers = {}
        if presentation := self.lecture.presentation:
            self.lecture.presentation = presentation.replace_slide(replace(presentation.slide, setup=setup))
        else:
            self._setups = self._merge_setup(setup)
            self._save_state()
        self._update_view()

    def _merge_setup(self, setup: Setup) -> dict[str, Setup]:
        """Return the setups with `setup`, whose changed text carries over to the other boards."""
        previous = self._setups[setup.name]
        others = {name: propagate_text(other, previous, setup) for name, other in self._setups.items()}
        return others | {setup.name: setup}

    def _save_state(self) -> None:
        for name, state in {"shown": self.view_state, **self._setups}.items():
            self.workspace.set_board(name, state)

    def _replace_setups(self, title: str, view_state: BoardViewState, setups: dict[str, Setup]) -> None:
        """Replace the setups as an undoable command named `title`, since user input is overwritten."""

        def set_state(view_state: BoardViewState, setups: dict[str, Setup]) -> None:
            self.view_state, self._setups = view_state, setups
            self._save_state()
            self.show_board(view_state.board)

        self.workspace.push_undoable(
            title, partial(set_state, view_state, setups), partial(set_state, self.view_state, self._setups)
        )

    def _restore_state(self) -> None:
        self.view_state, self._setups = restore_boards(self.workspace.boards)
        self.lecture.stop_presentation()
        self._reset_view()

    def _reset_view(self) -> None:
        self.play_timer.stop()
        self.view.inline_editor.close()
        self._selection_path = ()
        self._answers = {}
        self._update_view()

    def _update_view(self) -> None:
        self._is_stale = True
        self.view.show_setup(self.setup)
        self.toolbar.show_state(self.setup, self.view_state, {}, self.play_timer.isActive())
        self._start_build()

    def _start_build(self) -> None:
        """Build the latest setup unless a build is running, so that rapid changes are coalesced."""
        if self._is_stale and self.isVisible() and not self.jobs.is_running(_JOB_KEY):
            self._is_stale, presentation = False, self.lecture.presentation
            work = partial(
                build_board_or_error,
                self.setup,
                self._selection_path,
                self._answers if self.view_state.is_exercise else None,
                presentation.slide.shows_formula if presentation else self.view_state.shows_formula,
                presentation.line_count if presentation else None,
            )
            self.jobs.run(
                "Working out",
                lambda _: work(),
                self._on_board_built,
                on_end=self._start_build,
                key=_JOB_KEY,
                quiet=True,
            )

    def _on_board_built(self, board: WorkedBoard) -> None:
        if board.setup.name != self.setup.name:
            return
        self.view.show_board(board, any(slider.isSliderDown() for slider in self.findChildren(QSlider)))
        if not self._is_stale:
            self.toolbar.show_state(
                self.setup, self.view_state, board.control_values, self.play_timer.isActive()
            )
            self._show_exercise_status(board)

    def _show_exercise_status(self, board: WorkedBoard) -> None:
        key, self._last_answer_key = self._last_answer_key, ""
        feedback = ""
        if key:
            self.view.focus_blank(key)
            feedback = (
                "Right. " if board.is_solved(key) else f"{self._answers.get(key)} is not right: try again. "
            )
        blank_count = len(
            {region.label for _, region in self.view.get_hit_regions() if isinstance(region.target, Blank)}
        )
        if self.lecture.presentation and not self.view_state.is_exercise:
            self.set_status(
                "Page Down shows the next line or board, and Page Up goes back. Esc ends the lecture."
            )
        elif not self.view_state.is_exercise:
            self.set_status("Click a number to see where it comes from.")
        elif blank_count:
            self.set_status(
                f"{feedback}{blank_count} to go: click a box, type a fraction or a decimal, and press Enter."
            )
        else:
            self.set_status(f"{feedback}Nothing is left to fill in here.")
