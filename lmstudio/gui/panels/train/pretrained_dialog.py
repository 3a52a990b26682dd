"""The dialog that selects a pretrained model, and states whether that needs a download."""

import os

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QVBoxLayout, QWidget

from lmstudio.api.pretrained import list_models
from lmstudio.core.neural.registry import ModelStatus
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import row


class PretrainedDialog(QDialog):
    """Asks for a listed name, a hub id or a directory. `verb` labels the button that accepts."""

    def __init__(
        self, shell: Shell, parent: QWidget, verb: str, description: str, default_model: ModelStatus | None
    ) -> None:
        super().__init__(parent)
        self._shell, self._verb = shell, verb
        self._statuses = {status.name: status for status in reversed(list_models())}
        self.setWindowTitle(f"{verb} a Pretrained Model")
        self.setMinimumWidth(480)
        self.name_box = QComboBox(editable=True)
        self.name_box.setToolTip("A listed model, or the hub id or directory of any GPT-2 or Llama model.")
        self.name_box.addItems(list(reversed(self._statuses)))
        if default_model:
            # A model that is neither offered nor installed can be fetched only by its source.
            is_listed = default_model.name in self._statuses
            self.name_box.setCurrentText(default_model.name if is_listed else default_model.source)
        self.state_label = Label("", "muted", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.accept_button = buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        directory_button = create_button("Folder…", self._choose_directory)
        directory_button.setAutoDefault(False)
        name_row = row("Model", self.name_box, directory_button)
        name_row.setStretch(1, 1)
        layout = QVBoxLayout(self)
        layout.addWidget(Label(description, wrap=True))
        layout.addLayout(name_row)
        layout.addWidget(self.state_label)
        layout.addWidget(buttons)
        self.name_box.currentTextChanged.connect(self._update_state)
        self._update_state()

    @property
    def model_name(self) -> str:
        return self.name_box.currentText().strip()

    def _choose_directory(self) -> None:
        if directory := self._shell.dialogs.ask_directory("A Model's Folder"):
            self.name_box.setCurrentText(str(directory))

    def _update_state(self) -> None:
        status = self._statuses.get(self.model_name.lower())
        is_local = status.installed if status else os.path.isdir(self.model_name)  # noqa: PTH112 - never raises
        if is_local:
            state = f"{status.source} is installed." if status else "The model is copied from this folder."
        else:
            subject = f"{status.source} ({status.size_text})" if status else "The model"
            state = (
                f"{subject} is downloaded once from the Hugging Face hub. Your text stays on this computer."
            )
        self.state_label.setText(state)
        self.accept_button.setText(self._verb if is_local else f"Download and {self._verb.lower()}")
        self.accept_button.setEnabled(bool(self.model_name))
