"""One document with its highlights, its code toggles and the arithmetic of its codes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QLineEdit, QStackedWidget, QWidget

from lmstudio.charts.style import get_series_color
from lmstudio.core.coding import explanation
from lmstudio.core.coding.codebook import OTHER
from lmstudio.gui.panels.codebook.code_chips import CodeChips
from lmstudio.gui.panels.codebook.view_model import CodingViewModel
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.table import Column, DataTable
from lmstudio.gui.widgets.text_views import Highlight, HighlightedText
from lmstudio.gui.widgets.theme import create_scaled_font
from lmstudio.gui.widgets.user_text import Utf16Offsets, isolate_direction

_MAX_TEXT_LENGTH = 20_000
_HIGHLIGHT_OPACITY = 0.24
# A text up to this length is set in the larger font.
_MAX_SHORT_LENGTH, _SHORT_TEXT_SCALE, _LONG_TEXT_SCALE = 160, 1.65, 1.2
_MIN_EXPLAINED_CODES = 2


class DocumentCard(Card):
    """Lets the user decide the codes of one document. The number keys and Enter work while it is visible.

    `footer` is shown below the buttons, unless the arithmetic is.
    """

    decided = Signal(int, object)  # row, code ids

    def __init__(self, jobs: Jobs, footer: QWidget) -> None:
        super().__init__()
        self._jobs = jobs
        self._view_model: CodingViewModel | None = None
        self._arithmetic: Sequence[explanation.CodeArithmetic] = ()
        self._is_blind = False
        self.row: int | None = None
        self.text, self.chips = HighlightedText("Document", _LONG_TEXT_SCALE), CodeChips()
        self.source, self.hint = ElidedLabel("", "muted"), ElidedLabel("", "muted")
        self.accept_button = create_button("Accept (Enter)", self.accept_selection, "primary")
        self.explain_button = create_button(
            "Why these codes ▸", self._update_arithmetic, "link", "The terms of the model's score"
        )
        self.explain_button.setCheckable(True)
        self.buttons = row(self.accept_button, self.hint, self.explain_button)
        self.buttons.setStretch(1, 1)
        self.arithmetic = DataTable("Why these codes", row_height=1.25)
        self._footers = QStackedWidget()
        self._footers.addWidget(footer)
        self._footers.addWidget(self.arithmetic)
        self.body.setSpacing(9)
        self.body.addWidget(self.text, 10)
        self.body.addWidget(self.source)
        self.body.addWidget(self.chips)
        self.body.addLayout(self.buttons)
        self.body.addWidget(self._footers, 9)
        self.chips.changed.connect(self._on_selection_changed)
        slots: dict[str, Callable[[], None]] = {
            digit: partial(self.chips.type_digit, digit) for digit in "0123456789"
        }
        slots |= dict.fromkeys(("Return", "Enter"), self._on_enter_pressed)
        for key, slot in slots.items():
            # Without auto-repeat, a key that is held down decides one document only.
            QShortcut(QKeySequence(key), self.chips, slot, autoRepeat=False)

    def show_document(
        self,
        view_model: CodingViewModel | None,
        row: int | None,
        *,
        blind: bool = False,
        placeholder: str = "",
    ) -> None:
        """Show the document in `row`, without the model's opinion if `blind`.

        If the same document is already shown, a refit of the model does not change its toggles.
        """
        previous, previous_state = self._view_model, (self.row, self._is_blind)
        self._view_model, self.row, self._is_blind = view_model, row, blind
        if view_model:
            self.chips.set_codes(view_model.coding.codes, view_model.coding.options.single_code)
        self.chips.setEnabled(row is not None)
        self.explain_button.setVisible(row is not None and not blind)
        if view_model is None or row is None:
            self._jobs.cancel_key(self)
            self.text.show_text("")
            self.text.setPlaceholderText(placeholder)
            self.source.clear()
            self.chips.set_selection(())
        elif not (
            previous
            and previous_state == (row, blind)
            and previous.coding.evidence is view_model.coding.evidence
            and previous.coding.decisions_by_row.get(row) == view_model.coding.decisions_by_row.get(row)
        ):
            self._load_document(view_model, row)
        self._update_arithmetic()

    def accept_selection(self) -> None:
        if self.row is not None and self.accept_button.isEnabled():
            self.decided.emit(self.row, self.chips.get_selected_ids())

    def _load_document(self, view_model: CodingViewModel, row: int) -> None:
        coding, text = view_model.coding, view_model.get_text(row)
        code_ids, decision = [code.id for code in coding.codes], coding.decisions_by_row.get(row)
        self._arithmetic = ()
        scale = _SHORT_TEXT_SCALE if len(text) <= _MAX_SHORT_LENGTH else _LONG_TEXT_SCALE
        font = create_scaled_font(scale)
        font.setWordSpacing(self.text.font().wordSpacing())
        self.text.setFont(font)
        self.text.setPlaceholderText("(blank)")
        self.text.show_text(text[:_MAX_TEXT_LENGTH] + "…" * (len(text) > _MAX_TEXT_LENGTH))
        self.source.setText(view_model.describe_row(row))
        if self._is_blind:
            self._jobs.cancel_key(self)
            self.chips.set_selection(decision.code_ids if decision else ())
            return
        is_possible = coding.probabilities[row] >= explanation.MIN_POSSIBLE_PROBABILITY
        open_ids = decision.unchecked_ids if decision else code_ids
        self.chips.set_selection(
            list(compress(code_ids, coding.assignments[row])),
            set(compress(code_ids, is_possible)).intersection(open_ids),
        )
        self._jobs.run(
            "Highlighting",
            lambda _: explanation.find_highlights(coding, row),
            partial(self._show_highlights, Utf16Offsets(text[:_MAX_TEXT_LENGTH])),
            key=self,
            quiet=True,
        )

    def _show_highlights(self, offsets: Utf16Offsets, spans: list[explanation.Highlight]) -> None:
        self.text.highlights = [
            Highlight(
                offsets.to_qt(span.start),
                offsets.to_qt(span.end),
                get_series_color(span.code.color_index),
                _HIGHLIGHT_OPACITY if span.is_assigned else 0.01,
                not span.is_assigned,
                tooltip_text=span.code.name if span.is_assigned else f"Perhaps {span.code.name}",
            )
            for span in spans
        ]
        self.text.viewport().update()

    def _on_enter_pressed(self) -> None:
        if isinstance(QApplication.focusWidget(), QLineEdit):
            self.chips.setFocus()
        else:
            self.accept_selection()

    def _on_selection_changed(self) -> None:
        selected_ids = self.chips.get_selected_ids()
        needs_code = bool(self._view_model and self._view_model.coding.options.single_code)
        self.accept_button.setEnabled(self.row is not None and bool(selected_ids or not needs_code))
        possible_names = [
            isolate_direction(chip.code.name)
            for chip in self.chips.chips
            if chip.is_possible and not chip.isChecked()
        ]
        hints = (
            []
            if selected_ids or self.row is None
            else ["Choose one code" if needs_code else f"No code: {OTHER}"]
        )
        hints += [f"Perhaps {', '.join(possible_names)}"] * bool(possible_names)
        self.hint.setText(" · ".join(hints))
        self._show_arithmetic(self._arithmetic)

    def _update_arithmetic(self) -> None:
        is_expanded, row = self.explain_button.isChecked(), self.row
        self.explain_button.setText(f"Why these codes {'▾' if is_expanded else '▸'}")
        if self._view_model and row is not None and is_expanded and not self._is_blind:
            coding = self._view_model.coding
            self._footers.setCurrentIndex(1)
            self._jobs.run(
                "Explaining",
                lambda _: explanation.explain_codes(coding, row),
                self._show_arithmetic,
                key=self.arithmetic,
                quiet=True,
            )
        else:
            self._jobs.cancel_key(self.arithmetic)
            self._footers.setCurrentIndex(0)
        is_long = self._view_model and self._view_model.unit != "answer" and not self._footers.currentIndex()
        self.body.setStretchFactor(self.text, 22 if is_long else 7)

    def _show_arithmetic(self, arithmetic: Sequence[explanation.CodeArithmetic]) -> None:
        """Show a column of terms for each selected, possible or top-scoring code."""
        self._arithmetic = arithmetic
        code_ids = {chip.code.id for chip in self.chips.chips if chip.isChecked() or chip.is_possible}
        entries = [
            entry
            for rank, entry in enumerate(arithmetic)
            if rank < _MIN_EXPLAINED_CODES or entry.code.id in code_ids
        ]
        if not entries:
            self.arithmetic.set_frame(None, [])
            return
        terms = [explanation.TERM_DESCRIPTIONS[name] for name in entries[0].terms]
        cells = {
            str(entry.code.id): [
                *(f"{value:+.2f}".replace("-", "−") for value in (*entry.terms.values(), entry.score)),
                f"{entry.probability:.0%}",
            ]
            for entry in entries
        }
        self.arithmetic.set_frame(
            pl.DataFrame({"term": [*terms, "Sum, in log-odds", "Probability of the code"], **cells}),
            [
                Column("term", stretch=True),
                *(Column(str(entry.code.id), entry.code.name, align="right") for entry in entries),
            ],
        )
