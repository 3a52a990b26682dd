"""The options form of a clustering run, and the stop list dialog."""

from collections.abc import Collection
from typing import Any

from PySide6.QtGui import QValidator
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QSpinBox,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from lmstudio.core.errors import OptionError
from lmstudio.core.options import get_option_specs
from lmstudio.core.text.stop_lists import list_languages, read_stop_list_text
from lmstudio.core.topics.topic_options import MAX_TOPICS, TopicOptions
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.form import CollapsibleCard, SettingsForm
from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_STOP_LIST_HELP = (
    "Clustering leaves these words out, using the lists of the languages that it finds in the text. "
    "Separate words by spaces, commas or lines. Your changes hold for every corpus, and for the commands too."
)


class _TopicCountBox(QSpinBox):
    """A spin box that shows 0 as "auto". Unlike QSpinBox, it accepts that word as it is typed."""

    def __init__(self) -> None:
        super().__init__(minimum=0, maximum=MAX_TOPICS)
        self.setSpecialValueText("auto")

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        if self._is_auto_prefix(text):
            is_complete = len(text) == len(self.specialValueText())
            return (
                QValidator.State.Acceptable if is_complete else QValidator.State.Intermediate,
                text,
                position,
            )
        return super().validate(text, position)

    def fixup(self, text: str) -> str:
        return self.specialValueText() if self._is_auto_prefix(text) else text

    def valueFromText(self, text: str) -> int:
        return 0 if self._is_auto_prefix(text) else super().valueFromText(text)

    def _is_auto_prefix(self, text: str) -> bool:
        return bool(text) and self.specialValueText().startswith(text.lower())


class RunSettings:
    """The controls of the next run. `summary` lists non-default options, since the form is usually
    collapsed.
    """

    def __init__(self) -> None:
        self.topic_count = _TopicCountBox()
        self.topic_count.setToolTip(
            format_tooltip("How many topics to find. With 0, or auto, the evidence decides.")
        )
        self.topic_count.setAccessibleName("Number of topics")
        self.form = SettingsForm(TopicOptions, columns=4)
        self.form.fields["stop_words"].setProperty("placeholderText", "automatic")
        self.options_section = CollapsibleCard(self.form)
        self.summary = ElidedLabel("", "muted")
        self._ignored: tuple[str, tuple[str, ...]] = "", ()
        self.form.changed.connect(self._update_summary)
        self._update_summary()

    def add_buttons(self, *buttons: QWidget) -> None:
        """Add `buttons` in a row below the form."""
        self.options_section.body.addLayout(row(*buttons, None))

    def get_topic_count(self) -> int | None:
        """Return the requested number of topics, or None for automatic selection."""
        self.topic_count.interpretText()
        return self.topic_count.value() or None

    def get_options(self) -> dict[str, Any]:
        """Return the form's values, with the inactive mode's option reset to its default.

        Raises OptionError if a field is invalid.
        """
        values = self.form.get_values()
        # An ignored word can contain a comma, the field's separator, so unedited text is not parsed.
        if self.form.fields["ignore"].property("text") == self._ignored[0]:
            values["ignore"] = self._ignored[1]
        return values | {self._get_inactive_option(): getattr(TopicOptions(), self._get_inactive_option())}

    def show_options(self, options: TopicOptions) -> None:
        self.form.set_values(vars(options))
        self._ignored = self.form.fields["ignore"].property("text"), options.ignore
        self._update_summary()

    def _get_inactive_option(self) -> str:
        return "starts" if self.form.fields["textbook"].property("checked") else "start"

    def _update_summary(self) -> None:
        for name in ("starts", "start"):
            self.form.fields[name].setEnabled(name != self._get_inactive_option())
        try:
            values = self.get_options()
        except OptionError:
            self.summary.hide()
            return
        parts = []
        for option in get_option_specs(TopicOptions):
            if (value := values[option.name]) != option.default:
                text = isolate_direction(", ".join(value) if isinstance(value, tuple) else str(value))
                parts.append(option.label.lower() + ("" if value is True else f": {text}"))
        self.summary.setText(" · ".join(parts))
        self.summary.setHidden(not parts)


class StopListDialog(QDialog):
    """Edits the stop lists. `changes` maps each edited language to its new text, or to None for a reset."""

    def __init__(self, shell: Shell, active_words: Collection[str] = ()) -> None:
        """Select the list that has the largest overlap with `active_words`."""
        super().__init__()
        self.changes: dict[str, str | None] = {}
        self._dialogs = shell.dialogs
        self._texts = {language: read_stop_list_text(language) for language in list_languages()}
        self.setWindowTitle("Stop Lists")
        self.resize(620, 480)
        self.language = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.editor = QTextEdit(acceptRichText=False, tabChangesFocus=True)
        self.editor.setAccessibleName("Stop words")
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        new_button = create_button("New list…", self._add_language)
        reset_button = create_button("Discard my version", self._reset_list)
        layout = QVBoxLayout(self)
        layout.addLayout(row("Language", self.language, None, new_button, reset_button))
        layout.addWidget(Label(_STOP_LIST_HELP, "muted", wrap=True))
        layout.addWidget(self.editor, 1)
        layout.addWidget(buttons)
        self.editor.textChanged.connect(self._on_text_edited)
        self.language.currentIndexChanged.connect(lambda: self._load_list(self.language.currentData()))
        for language in self._texts:
            self.language.addItem(language, language)
        overlap = {
            name: len(set(text.split()).intersection(active_words)) for name, text in self._texts.items()
        }
        self._select_language(max(overlap, key=lambda name: (overlap[name], name == "english")))

    def _load_list(self, language: str) -> None:
        text = self.changes.get(language, self._texts.get(language, ""))
        self.editor.blockSignals(True)
        self.editor.setPlaceholderText("Your version of this list will be discarded." * (text is None))
        self.editor.setPlainText(text or "")
        self.editor.blockSignals(False)

    def _on_text_edited(self) -> None:
        self.changes[self.language.currentData()] = self.editor.toPlainText()

    def _reset_list(self) -> None:
        self.changes[self.language.currentData()] = None
        self._load_list(self.language.currentData())

    def _add_language(self) -> None:
        if name := (self._dialogs.ask_text("New Stop List", "Its language") or "").strip().lower():
            self._select_language(name)

    def _select_language(self, language: str) -> None:
        if self.language.findData(language) < 0:
            self.language.addItem(language, language)
        self.language.setCurrentIndex(self.language.findData(language))
