"""The preparation and the presentation of a lecture: its menu actions, its toolbar groups and its state."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction

from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.guided_tour import create_guided_tour
from lmstudio.core.blackboard.lecture import Presentation, Slide, restore_slides
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.blackboard.board_dialogs import LectureDialog
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.layout import create_group
from lmstudio.gui.widgets.theme import create_scaled_font

_STATE_KEY = "lecture"


class LectureController(QObject):
    """Edits the project's lecture, and presents a copy of it. `create_slide` captures the visible board."""

    stepped = Signal()

    def __init__(self, panel: Panel, create_slide: Callable[[], Slide]) -> None:
        super().__init__(panel)
        self._panel, self._create_slide = panel, create_slide
        self.presentation: Presentation | None = None
        self._page_key_actions: dict[str, tuple[QAction, QAction]] = {}
        self.title_label, self._position_label = ElidedLabel(), Label("", "muted")
        self.title_label.setFont(create_scaled_font(1.25, bold=True))
        self.title_group = create_group(self.title_label)
        buttons = (
            create_button("◂", self._step_back, tip="The previous line or board (Page Up)"),
            create_button("▸", self._step_forward, tip="The next line or board (Page Down)"),
            create_button("End", self.stop_presentation, tip="End the lecture (Esc)"),
        )
        self.navigation_group = create_group(self._position_label, *buttons)
        for button, name in zip(buttons, ("Previous", "Next", "End the lecture"), strict=True):
            button.setAccessibleName(name)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._update_widgets()

    @property
    def slides(self) -> tuple[Slide, ...]:
        return restore_slides(self._panel.workspace.boards.get(_STATE_KEY))

    def add_actions(self, forward_action: QAction, back_action: QAction) -> list[QAction]:
        """Add and return the lecture's actions. A presentation takes the keys of the two board actions."""
        add_action = partial(self._panel.add_action, MenuId.BOARD)

        def is_presenting() -> bool:
            return self.presentation is not None and self._panel.isVisible()

        actions = [
            add_action("Add the Board to the Lecture…", self._add_slide, "", self._panel.isVisible),
            add_action("Edit the Lecture…", self._edit_slides, "", lambda: self.slides),
            add_action(
                "Present the Lecture",
                lambda: self.start_presentation(self.slides),
                "Shift+F5",
                lambda: self.slides,
            ),
            *(
                add_action(f"Guided Tour in {name.title()}", partial(self.start_tour, name))
                for name in EXAMPLES
            ),
        ]
        self._page_key_actions = {
            "PgDown": (
                forward_action,
                add_action("Next in the Lecture", self._step_forward, "", is_presenting),
            ),
            "PgUp": (back_action, add_action("Previous in the Lecture", self._step_back, "", is_presenting)),
        }
        add_action("End the Lecture", self.stop_presentation, "", is_presenting)
        return actions

    def start_tour(self, language: str) -> None:
        self.start_presentation(create_guided_tour(language))

    def start_presentation(self, slides: tuple[Slide, ...]) -> None:
        self._set_presentation(Presentation(slides).open_slide(0))
        self._panel.setFocus()

    def stop_presentation(self) -> None:
        if self.presentation:
            self._set_presentation(None)

    def _step_forward(self) -> None:
        if self.presentation:
            self._set_presentation(self.presentation.step_forward())

    def _step_back(self) -> None:
        if self.presentation:
            self._set_presentation(self.presentation.step_back())

    def _set_presentation(self, presentation: Presentation | None) -> None:
        self.presentation = presentation
        self._update_widgets()
        self.stepped.emit()

    def _update_widgets(self) -> None:
        is_presenting = self.presentation is not None
        for group in (self.title_group, self.navigation_group):
            group.setVisible(is_presenting)
        for key, (board_action, lecture_action) in self._page_key_actions.items():
            board_action.setShortcut("" if is_presenting else key)
            lecture_action.setShortcut(key if is_presenting else "")
        if self.presentation:
            # A first-strong isolate gives the title the direction of its own script.
            self.title_label.setText(f"\u2068{self.presentation.slide.title}\u2069")
            self._position_label.setText(f"{self.presentation.index + 1} / {len(self.presentation.slides)}")

    def _add_slide(self) -> None:
        self._edit_slides(self._create_slide())

    def _edit_slides(self, *new_slides: Slide) -> None:
        dialog = LectureDialog(self._panel, (*self.slides, *new_slides))
        if self._panel.dialogs.run(dialog) and (slides := dialog.get_slides()) != self.slides:
            set_slides = partial(self._panel.workspace.set_board, _STATE_KEY)
            self._panel.workspace.push_undoable(
                "Edit the Lecture", partial(set_slides, slides), partial(set_slides, self.slides)
            )
            self._panel.update_actions()
