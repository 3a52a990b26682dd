"""The dialogs that edit a lecture and set up homework."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QListWidget,
    QListWidgetItem,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from lmstudio.core.blackboard.exercises.exercise_set import ExerciseOptions
from lmstudio.core.blackboard.lecture import Slide
from lmstudio.core.errors import OptionError
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.form import SettingsForm
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.notice import Notice

_DEFAULT_VARIANT_COUNT = 30


def _create_button_box(dialog: QDialog) -> QDialogButtonBox:
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons


class LectureDialog(QDialog):
    """Renames, reorders and removes `slides`, and sets which of them are revealed line by line."""

    def __init__(self, parent: QWidget, slides: tuple[Slide, ...]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Lecture")
        self._slides, self.slide_list = slides, QListWidget()
        self.slide_list.setAccessibleName("Boards of the lecture")
        for index, slide in enumerate(slides):
            item = QListWidgetItem(slide.title, self.slide_list)
            item.setData(Qt.ItemDataRole.UserRole, index)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setCheckState(Qt.CheckState.Checked if slide.reveals_lines else Qt.CheckState.Unchecked)
        self.slide_list.setCurrentRow(len(slides) - 1)
        buttons = (
            create_button("Rename", lambda: self.slide_list.edit(self.slide_list.currentIndex())),
            create_button("Move up", lambda: self.move_slide(-1)),
            create_button("Move down", lambda: self.move_slide(1)),
            create_button("Remove", lambda: self.slide_list.takeItem(self.slide_list.currentRow())),
        )
        for button in buttons:
            button.setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.addWidget(
            Label("A checked board is revealed line by line. The project saves the lecture.", "muted")
        )
        layout.addWidget(self.slide_list)
        layout.addLayout(row(*buttons, None))
        layout.addWidget(_create_button_box(self))

    def move_slide(self, offset: int) -> None:
        """Move the selected slide by `offset` rows."""
        index = self.slide_list.currentRow()
        if index >= 0 and 0 <= index + offset < self.slide_list.count():
            self.slide_list.insertItem(index + offset, self.slide_list.takeItem(index))
            self.slide_list.setCurrentRow(index + offset)

    def get_slides(self) -> tuple[Slide, ...]:
        return tuple(
            replace(
                self._slides[item.data(Qt.ItemDataRole.UserRole)],
                title=item.text(),
                reveals_lines=item.checkState() == Qt.CheckState.Checked,
            )
            for item in map(self.slide_list.item, range(self.slide_list.count()))
        )


class HomeworkDialog(QDialog):
    """Collects the keywords of `create_exercises`. `question_texts` has each question's default wording."""

    def __init__(self, parent: QWidget, language: str, question_texts: list[str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Create Homework")
        self.form, self.questions_edit, self._notice = (
            SettingsForm(ExerciseOptions, columns=1),
            QTextEdit(),
            Notice(),
        )
        self.form.set_values({"variants": _DEFAULT_VARIANT_COUNT, "language": language})
        for name in ("title", "instructions"):
            self.form.fields[name].setFixedWidth(28 * self.fontMetrics().height())
        self.questions_edit.setAccessibleName("Your wording of the questions")
        self.questions_edit.setAcceptRichText(False)
        self.questions_edit.setTabChangesFocus(True)
        self.questions_edit.setFixedHeight(6 * self.fontMetrics().height())
        layout = QVBoxLayout(self)
        layout.addWidget(self.form)
        layout.addWidget(
            Label("\n".join(f"{number}. {text}" for number, text in enumerate(question_texts, 1)), "muted")
        )
        layout.addWidget(
            Label("Your own wording, a line for each question. An empty line keeps the default.")
        )
        layout.addWidget(self.questions_edit)
        layout.addWidget(self._notice)
        layout.addWidget(_create_button_box(self))

    def get_keywords(self) -> dict[str, Any]:
        lines = self.questions_edit.toPlainText().rstrip().splitlines()
        return self.form.get_values() | {"questions": [line.strip() for line in lines]}

    def accept(self) -> None:
        try:
            self.get_keywords()
        except OptionError as error:
            self._notice.show_error(error)
        else:
            super().accept()
