"""An inline banner for errors and hints, which shows option names as their form labels."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QSizePolicy

from lmstudio.core.messages import format_option_references
from lmstudio.core.options import Settings, get_option_specs
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.user_text import escape_mnemonics

# Labels of the public functions' parameters that are not fields of a settings class.
_KEYWORD_LABELS = {
    "against": "Against",
    "against_group": "Against",
    "by": "By",
    "counts": "Counts",
    "group": "Group",
    "held_out": "Held-out text",
    "k": "Number of topics",
    "method": "Method",
    "order": "Order",
    "static": "Static part",
    "step": "Step",
    "test": "Test text",
    "vocabulary": "Word list",
    "words": "Words",
}
_BOOLEAN_LABELS = {"True": "on", "False": "off"}
_MAX_MESSAGE_LENGTH = 900


def replace_option_names(message: str) -> str:
    """Replace the option names in `message` with their labels.

    For example, `held_out` becomes “Held-out text”, and `documents=lines` becomes “Documents are: lines”.
    """
    return format_option_references(message, _format_option_label)


def _format_option_label(name: str, value: str) -> str | None:
    labels = (
        option.label
        for settings_class in _iter_settings_classes(Settings)
        for option in get_option_specs(settings_class)
        if option.name == name
    )
    label = next(labels, None) or _KEYWORD_LABELS.get(name)
    return label and (f"“{label}: {_BOOLEAN_LABELS.get(value, value)}”" if value else f"“{label}”")


def _iter_settings_classes(settings: type[Settings]) -> Iterator[type]:
    """Yield the imported dataclasses derived from `settings`, which include any that a message names."""
    for subclass in settings.__subclasses__():
        if hasattr(subclass, "__dataclass_fields__"):
            yield subclass
        yield from _iter_settings_classes(subclass)


class Notice(QFrame):
    """A banner that is hidden while it has no message. `show_error` can serve as a job's `on_error`."""

    def __init__(self) -> None:
        super().__init__()
        self._callback: Callable[[], object] | None = None
        self._label = Label(wrap=True)
        self._label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.action_button = create_button("Put it right", self._run_callback)
        dismiss_button = create_button("Dismiss", self.clear, "link")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(12, 6, 6, 6)
        layout.addWidget(self._label, 1)
        layout.addWidget(self.action_button)
        layout.addWidget(dismiss_button)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def text(self) -> str:
        return self._label.text()

    def show_error(
        self, error: Exception | str, action: str = "", callback: Callable[[], object] | None = None
    ) -> None:
        """Show `error`. A non-empty `action` is the caption of a button that calls `callback`."""
        self._show_message("error", str(error), action, callback)

    def show_hint(self, hint: str, action: str = "", callback: Callable[[], object] | None = None) -> None:
        self._show_message("hint", hint, action, callback)

    def clear(self) -> None:
        self._callback = None
        self._label.clear()
        self.hide()

    def _show_message(self, role: str, text: str, action: str, callback: Callable[[], object] | None) -> None:
        text = replace_option_names(text)
        # Error messages start in lower case to follow "lmstudio: ". A leading file name keeps its case.
        first_word = text.partition(" ")[0]
        if first_word.isalpha() and first_word.islower():
            text = text[0].upper() + text[1:]
        self._callback = callback
        self._label.setText(text if len(text) <= _MAX_MESSAGE_LENGTH else text[:_MAX_MESSAGE_LENGTH] + "…")
        self.action_button.setText(escape_mnemonics(action))
        self.action_button.setVisible(bool(action))
        self.setProperty("role", role)
        self.style().polish(self)
        self.show()

    def _run_callback(self) -> None:
        callback = self._callback
        self.clear()
        if callback:
            callback()
