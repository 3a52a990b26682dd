"""The Review view: the codes, the review queue, the blind audit and its result."""

import re

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from lmstudio.core.coding.coding import Coding
from lmstudio.core.coding.editing import QUEUE_HEAD_LENGTH
from lmstudio.core.messages import format_count
from lmstudio.gui.panels.codebook.code_list import CodesCard
from lmstudio.gui.panels.codebook.document_card import DocumentCard
from lmstudio.gui.panels.codebook.editor import CodingEditor
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.layout import SPACING, Card, create_splitter, row
from lmstudio.gui.widgets.theme import create_scaled_font
from lmstudio.gui.widgets.user_text import is_right_to_left, isolate_direction

_FIRST_AUDIT_SIZE, _AUDIT_INCREMENT = 50, 20
_MAX_PREVIEW_LENGTH = 200


class ReviewView(QWidget):
    """Shows the front of the review queue or, during an audit, of the audit queue."""

    state_changed = Signal()

    def __init__(self, jobs: Jobs, editor: CodingEditor) -> None:
        super().__init__()
        self._editor = editor
        self._view_model: CodingViewModel | None = None
        # During an audit: the length of the audit queue at its start, and the number of documents to check.
        self._audit_batch: tuple[int, int] | None = None
        self._back_steps = 0
        self.codes, footer = CodesCard(jobs), QWidget()
        self._next_heading = Label("Next", "heading")
        self.next_labels = [ElidedLabel("", "muted") for _ in range(QUEUE_HEAD_LENGTH - 1)]
        footer_layout = _create_column(self._next_heading, *self.next_labels)
        footer_layout.insertStretch(0)
        footer_layout.addStretch()
        footer.setLayout(footer_layout)
        self.document = DocumentCard(jobs, footer)
        self.accuracy, self.accuracy_note = Label(wrap=True), Label("", "muted", wrap=True)
        self.accuracy.setTextFormat(Qt.TextFormat.RichText)
        self.accuracy.setFont(create_scaled_font(1.15))
        self.audit_button = create_button("Check at random", self.toggle_audit)
        accuracy_card = Card("Accuracy", self.accuracy, self.accuracy_note, row(self.audit_button, None))
        right_side = QWidget()
        right_side.setLayout(column := _create_column(self.document, accuracy_card))
        column.setStretch(0, 1)
        self.setLayout(_create_column(create_splitter((self.codes, 41), (right_side, 59))))
        self.document.decided.connect(self._record_decision)

    @property
    def is_auditing(self) -> bool:
        return self._audit_batch is not None

    def show_result(self, view_model: CodingViewModel | None) -> None:
        previous, self._view_model = self._view_model, view_model
        if not (previous and view_model and previous.coding.evidence is view_model.coding.evidence):
            self._audit_batch = None
        if not (previous and view_model and previous.coding.decisions == view_model.coding.decisions):
            self._back_steps = 0
        self._update_cards()

    def can_skip(self) -> bool:
        """Return whether Skip applies. Skipping in an audit would bias its sample."""
        return self.document.row is not None and bool(self._back_steps or not self.is_auditing)

    def can_go_back(self) -> bool:
        return self._back_steps < len(self._get_decided_rows())

    def can_audit(self) -> bool:
        return bool(self._view_model and len(self._view_model.coding.audit_rows))

    def skip_document(self) -> None:
        if self._back_steps:
            self._back_steps -= 1
            self._update_cards()
        elif self.document.row is not None:
            self._editor.skip_document(self.document.row)

    def go_back(self) -> None:
        """Show the previous decision, so that it can be corrected."""
        self._back_steps += 1
        self._update_cards()

    def toggle_audit(self) -> None:
        if self._view_model:
            coding, self._back_steps = self._view_model.coding, 0
            self._audit_batch = (
                None if self.is_auditing else (len(coding.audit_rows), _get_batch_size(coding))
            )
            self._update_cards()
            self.document.text.setFocus()

    def _get_decided_rows(self) -> list[int]:
        decisions = self._view_model.coding.decisions if self._view_model else ()
        return [decision.row for decision in decisions if decision.is_audit == self.is_auditing]

    def _record_decision(self, row: int, code_ids: list[int]) -> None:
        self._back_steps = 0
        self._editor.record_decision(row, code_ids, audit=self.is_auditing)

    def _update_cards(self) -> None:
        if not (view_model := self._view_model):
            self.codes.show_result(None)
            self.document.show_document(None, None)
            return
        coding, decided_rows = view_model.coding, self._get_decided_rows()
        heading = f"Review: the most doubtful first · {len(decided_rows):,} done"
        if self._audit_batch:
            start_length, batch_size = self._audit_batch
            done_count = max(start_length - len(coding.audit_rows), 0)
            if done_count >= batch_size:
                self.toggle_audit()
                return
            heading = (
                f"Audit: a random {view_model.unit}, with no suggestion · {done_count + 1} of {batch_size}"
            )
        else:
            # During an audit, a change in the shares would reveal whether the model agrees.
            self.codes.show_result(view_model)
        queue = (
            coding.audit_rows[:1] if self.is_auditing else coding.review_rows[:QUEUE_HEAD_LENGTH]
        ).tolist()
        if self._back_steps:
            heading = f"Your decision {len(decided_rows) - self._back_steps + 1:,} of {len(decided_rows):,}"
            queue = [*decided_rows[-self._back_steps :], *queue]
        self.document.set_heading(heading)
        self.document.show_document(
            view_model,
            queue[0] if queue else None,
            blind=self.is_auditing,
            placeholder=f"Every {view_model.unit} has been decided.",
        )
        previews = [view_model.get_text(row)[:_MAX_PREVIEW_LENGTH] for row in queue[1:QUEUE_HEAD_LENGTH]]
        self._next_heading.setText("Next" * bool(previews))
        for index, label in enumerate(self.next_labels):
            preview = " ".join(previews[index].split()) if index < len(previews) else ""
            label.setText(isolate_direction(preview))
            label.setAlignment(
                Qt.AlignmentFlag.AlignRight if is_right_to_left(preview) else Qt.AlignmentFlag.AlignLeft
            )
        self._update_accuracy(view_model)
        self.state_changed.emit()

    def _update_accuracy(self, view_model: CodingViewModel) -> None:
        coding, unit = view_model.coding, view_model.unit
        button_text = f"Check {_get_batch_size(coding)}{' more' * bool(coding.audit)} at random"
        if self.is_auditing:
            result = f"Give each {unit} its codes yourself, and press Enter."
            note, button_text = (
                "The model's codes and its accuracy are hidden until you finish.",
                "Stop the audit",
            )
        elif coding.audit:
            result, note = coding.audit.describe(unit), "The shares are corrected by this sample."
            if weakest_code := coding.audit.weakest_code:
                note += f" Weakest code: {isolate_direction(weakest_code)}."
            if unchecked_count := sum(
                decision.is_audit for decision in coding.decisions if decision.unchecked_ids
            ):
                note += f" {format_count(unchecked_count, unit)} of it must be checked again for a new code."
        elif self.can_audit():
            result = "The shares are unchecked."
            note = "Code a random sample yourself, to measure the accuracy and correct the shares."
        else:
            result, note = f"You decided every {unit}.", "The shares are your own counts."
        self.accuracy.setText(re.sub(r"\d+%", r"<b>\g<0></b>", result))
        self.accuracy_note.setText(note)
        self.audit_button.setText(button_text)
        self.audit_button.setVisible(self.can_audit())


def _get_batch_size(coding: Coding) -> int:
    complete_count = sum(decision.is_audit and not decision.unchecked_ids for decision in coding.decisions)
    return min(max(_FIRST_AUDIT_SIZE - complete_count, _AUDIT_INCREMENT), len(coding.audit_rows))


def _create_column(*widgets: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    for widget in widgets:
        layout.addWidget(widget)
    return layout
