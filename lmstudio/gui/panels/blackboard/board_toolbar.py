"""The Board menu and its toolbar."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton

from lmstudio.core.blackboard import transitions
from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.setups import (
    BackoffSetup,
    BoardViewState,
    DomainsSetup,
    EmSetup,
    HiddenTopicSetup,
    InterpolationSetup,
    OneLambdaSetup,
    Setup,
)
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.blackboard.board_controls import BoardControls
from lmstudio.gui.panels.blackboard.lecture_controller import LectureController
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton, create_button
from lmstudio.gui.widgets.layout import WrappingRow, create_group

_BOARDS = (
    (BackoffSetup.name, "Back-off", "Alt+1"),
    (InterpolationSetup.name, "Interpolation", "Alt+2"),
    (HiddenTopicSetup.name, "Hidden topic", "Alt+3"),
    (EmSetup.name, "EM", "Alt+4"),
)
_MIXTURE_SETUP_TYPES = OneLambdaSetup, InterpolationSetup, DomainsSetup
# Each transition, with the text and shortcut of its menu action.
_TRANSITION_ACTIONS = (
    (transitions.step_forward, "Step Forward", "PgDown"),
    (transitions.step_back, "Step Back", "PgUp"),
    (transitions.restart, "Back to the Start", "Ctrl+PgUp"),
    (transitions.toggle_discount, "Maximum Likelihood", ""),
    (transitions.toggle_matrix, "Matrix of Bigram Counts", ""),
    (transitions.sample_word, "Draw a Word", ""),
    (transitions.apply_grid_search, "Go to the Grid's Best", ""),
    (transitions.toggle_buckets, "Weights by Bucket", ""),
    (transitions.sample_batch, f"Draw {transitions.SAMPLE_BATCH_SIZE} Documents", ""),
    (transitions.run_e_step, "E Step", ""),
    (transitions.run_m_step, "M Step", ""),
    (transitions.initialize_round_robin, "Start with the Topics in Turn", ""),
    (transitions.initialize_randomly, "Start at Random", ""),
    (transitions.initialize_worst, "Start Badly", ""),
)
_EXPORT_ACTIONS = (
    ("Export the Board as a Picture…", ".png"),
    ("Export the Board as LaTeX…", ".tex"),
    ("Export the Board as an Exercise…", ".html"),
    ("Export the Exercise's Solutions…", ".solutions.html"),
)


class BoardToolbar(QObject):
    board_requested = Signal(str)
    transition_requested = Signal(object)
    play_toggled = Signal()
    answers_toggled = Signal()
    formula_toggled = Signal()
    homework_requested = Signal()
    edit_requested = Signal()
    examples_requested = Signal(str)  # the language
    corpus_requested = Signal()
    export_requested = Signal(str)  # the suffix
    more_cards_toggled = Signal()

    def __init__(self, panel: Panel, setup: Setup, lecture: LectureController) -> None:
        super().__init__(panel)
        self._panel, self._setup, self._lecture = panel, setup, lecture
        add_action, menu = partial(panel.add_action, MenuId.BOARD), panel.shell.menus.get_menu(MenuId.BOARD)
        self._tabs: dict[str, QPushButton] = {}
        for name, title, shortcut in _BOARDS:
            action = add_action(
                f"{title} Board".replace("topic", "Topic"), partial(self.board_requested.emit, name), shortcut
            )
            self._tabs[name] = ActionButton(action, title)
        add_action(
            "Medical and General Board", partial(self.board_requested.emit, DomainsSetup.name), "Alt+5"
        )
        add_action("Two Orders Board", partial(self.board_requested.emit, OneLambdaSetup.name), "Alt+6")
        menu.addSeparator()
        actions: dict[transitions.Transition, QAction] = {
            transition: add_action(
                text,
                partial(self.transition_requested.emit, transition),
                shortcut,
                partial(self._is_transition_enabled, transition),
            )
            for transition, text, shortcut in _TRANSITION_ACTIONS
        }
        actions[transitions.step_unless_converged] = add_action(
            "Play or Pause EM",
            self.play_toggled.emit,
            "F5",
            partial(self._is_transition_enabled, transitions.step_unless_converged),
        )
        menu.addSeparator()
        text_actions = [
            add_action(f"Examples in {language.title()}", partial(self.examples_requested.emit, language))
            for language in EXAMPLES
        ]
        text_actions.append(
            add_action("Take the Text from the Corpus", self.corpus_requested.emit, "", self._can_load_corpus)
        )
        add_action("Type on the Board", self.edit_requested.emit, "Ctrl+L", panel.isVisible)
        self._hide_answers_button = ActionButton(
            add_action("Hide or Show the Answers", self.answers_toggled.emit, "Ctrl+Shift+H"), "Hide answers"
        )
        export_actions = [
            add_action(text, partial(self.export_requested.emit, suffix), "", panel.isVisible)
            for text, suffix in _EXPORT_ACTIONS
        ]
        export_actions.append(
            add_action("Create Homework…", self.homework_requested.emit, "", panel.isVisible)
        )
        self._formula_button = ActionButton(
            add_action("Show or Hide the General Formula", self.formula_toggled.emit, "Ctrl+Shift+G"),
            "Formula",
        )
        menu.addSeparator()
        lecture_actions = lecture.add_actions(
            actions[transitions.step_forward], actions[transitions.step_back]
        )
        self.more_cards_button = create_button(
            "More cards", self.more_cards_toggled.emit, tip="Show the cards that were folded away."
        )
        for checkable_button in (
            *self._tabs.values(),
            self._hide_answers_button,
            self._formula_button,
            self.more_cards_button,
        ):
            checkable_button.setCheckable(True)
        self.controls = BoardControls(self, actions, panel.update_actions)
        self.controls.board_requested.connect(self.board_requested)
        menus = (
            MenuButton(*menu_spec, panel.update_actions)
            for menu_spec in (
                ("Text", text_actions),
                ("Lecture", lecture_actions),
                ("Export", export_actions),
            )
        )
        self._tab_group = create_group(*self._tabs.values())
        self._menu_group = create_group(
            self.more_cards_button, self._formula_button, self._hide_answers_button, *menus
        )
        self.row = WrappingRow(
            self._tab_group,
            lecture.title_group,
            *self.controls.groups,
            self._menu_group,
            lecture.navigation_group,
        )

    def show_state(
        self, setup: Setup, view_state: BoardViewState, control_values: Mapping[str, str], is_playing: bool
    ) -> None:
        self._setup = setup
        for name, tab in self._tabs.items():
            tab.setChecked(
                name == (InterpolationSetup.name if isinstance(setup, _MIXTURE_SETUP_TYPES) else setup.name)
            )
        self._hide_answers_button.setChecked(view_state.is_exercise)
        self._formula_button.setChecked(view_state.shows_formula)
        for group in (self._tab_group, self._menu_group):
            group.setVisible(self._lecture.presentation is None)
        self.controls.show_setup(setup, control_values, is_playing)
        self._panel.update_actions()

    def _is_transition_enabled(self, transition: transitions.Transition) -> bool:
        """Enable `transition` only while the panel is visible, since other panels use the page keys too."""
        return self._panel.isVisible() and transitions.is_available(transition, self._setup)

    def _can_load_corpus(self) -> bool:
        return self._panel.workspace.current("corpus") is not None and not isinstance(
            self._setup, HiddenTopicSetup
        )
