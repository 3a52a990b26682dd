"""The training form: corpus, order, smoothing method and their options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QComboBox, QVBoxLayout

from lmstudio.api import training
from lmstudio.api.adaptation import VOCABULARY_OPTIONS
from lmstudio.api.model_summaries import describe_options
from lmstudio.core.ngram.training import Plan, load_smoothers
from lmstudio.core.ngram.training_options import MAX_ORDER, TrainingOptions
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.subwords import SubwordOptions
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.form import CollapsibleCard, SettingsForm
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.picker import ItemPicker
from lmstudio.gui.widgets.theme import create_scaled_font
from lmstudio.gui.widgets.user_text import escape_mnemonics, format_tooltip


class TrainingForm:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._smoothers = load_smoothers()
        self._word_list: Path | None = None
        self.corpus = ItemPicker(shell.workspace, "corpus")
        self.held_out = ItemPicker(shell.workspace, "corpus", none_text="a tenth held back")
        self.held_out.setToolTip("The text that lambdas and discounts are fitted on. It is never counted.")
        self.test = ItemPicker(shell.workspace, "corpus", none_text="a tenth held back")
        self.test.setToolTip(
            "Score every model on this text, over the union of their vocabularies. It is never counted."
        )
        self.order, self.method = QComboBox(), QComboBox()
        self.order.setToolTip("How many words an n-gram has: the word, and those before it.")
        # The box can shrink, since on a small screen the longest name would push the buttons out of view.
        self.method.setMinimumWidth(110)
        self.general_form = SettingsForm(TrainingOptions, columns=4)
        self.subword_form = SettingsForm(SubwordOptions, columns=4)
        self.method_forms = {
            name: SettingsForm(smoother, columns=4) for name, smoother in self._smoothers.items()
        }
        self._word_list_button = create_button(
            "", self._choose_word_list, tip="Keep only these words; all others become <unk>."
        )
        self._word_list_button.setAccessibleName("Word list")
        forms = QVBoxLayout()
        for form, heading in (("interpolated", "Interpolation"), ("backoff", "Back-off")):
            self._add_method_group(form, heading)
        self.method.setCurrentIndex(self.method.findData(training.DEFAULT_METHOD))
        for method_form in self.method_forms.values():
            forms.addWidget(method_form)
        self.options_section = CollapsibleCard(self.general_form)
        self.options_section.body.addLayout(forms)
        self.options_section.body.addWidget(self.subword_form)
        self.options_section.body.addLayout(
            row("Tune on", self.held_out, "Word list", self._word_list_button, None)
        )
        self.method.currentIndexChanged.connect(self._update_controls)
        self.corpus.picked.connect(self._update_controls)
        self._preferred_order = training.DEFAULT_ORDER
        self.order.currentIndexChanged.connect(self._on_order_changed)
        self._update_controls()

    def create_plan_factory(self) -> Callable[[Progress], Plan]:
        """Read the form, and return a function that builds the Plan on a worker thread.

        Raises OptionError if a field is invalid.
        """
        corpus, held_out, test = (item and item.value for item in self.get_items())
        keywords = self.get_training_options() | {"held_out": held_out, "test": test}
        return lambda progress: training.plan(corpus, progress=progress, **keywords)

    def get_training_options(self) -> dict[str, Any]:
        """Return the keywords of `training.plan` other than the texts, as values that a project can store."""
        method, word_list = self.method.currentData(), self._word_list and str(self._word_list)
        options = {"order": self.order.currentData(), "method": method, "vocabulary": word_list}
        for form in (self.general_form, self.method_forms[method], self.subword_form):
            options |= form.get_changed_values()
        return options

    def describe_settings(self, adaptive: bool) -> list[str]:
        """Describe the non-default options. If `adaptive`, only the corpus and vocabulary options apply."""
        method, general_options = self.method.currentData(), self.general_form.get_changed_values()
        if adaptive:
            general_options = {
                option.name: general_options[option.name]
                for option in VOCABULARY_OPTIONS
                if option.name in general_options
            }
        method_settings = (
            []
            if adaptive
            else describe_options(self._smoothers[method], self.method_forms[method].get_changed_values())
        )
        word_list_settings = [f"words of {self._word_list.name}"] if self._word_list else []
        tuning_settings = [f"tuned on {item.name}"] if (item := self.held_out.get_item()) else []
        return [
            *method_settings,
            *describe_options(TrainingOptions, general_options),
            *describe_options(SubwordOptions, self.subword_form.get_changed_values()),
            *word_list_settings,
            *tuning_settings,
        ]

    def get_item_ids(self) -> list[str]:
        return [item.id for item in self.get_items() if item]

    def select_method(self, method: str, form: str) -> None:
        self.method.setCurrentIndex(self.method.findData(method))
        self.general_form.set_values({"form": None if form == self._smoothers[method].forms[0] else form})

    def get_items(self) -> list[Any]:
        return [picker.get_item() for picker in (self.corpus, self.held_out, self.test)]

    def _add_method_group(self, form: str, heading: str) -> None:
        """List the methods whose default form is `form`, under a `heading` that cannot be selected."""
        heading_item = QStandardItem(heading)
        heading_item.setFlags(Qt.ItemFlag.NoItemFlags)
        heading_item.setFont(create_scaled_font(0.9, bold=True))
        cast(QStandardItemModel, self.method.model()).appendRow(heading_item)
        for name in sorted(self._smoothers, key=lambda name: name != training.DEFAULT_METHOD):
            if (smoother := self._smoothers[name]).forms[0] == form:
                self.method.addItem(smoother.title, name)
                tooltip = format_tooltip(smoother.__doc__ or "")
                self.method.setItemData(self.method.count() - 1, tooltip, Qt.ItemDataRole.ToolTipRole)

    def _update_controls(self) -> None:
        """Update the available orders and options for the selected corpus and method."""
        method = self.method.currentData()
        if method is None:
            # A heading stands for the first method of its group.
            self.method.setCurrentIndex(self.method.currentIndex() + 1)
            return
        for name, form in self.method_forms.items():
            form.setVisible(name == method and bool(form.fields))
        fixed_order = self._smoothers[method].only_order
        self.order.blockSignals(True)
        self.order.clear()
        for order in [fixed_order] if fixed_order else range(1, MAX_ORDER + 1):
            self.order.addItem(str(order), order)
        self.order.setCurrentIndex(max(self.order.findData(self._preferred_order), 0))
        self.order.blockSignals(False)
        self._word_list_button.setText(
            escape_mnemonics(f"{self._word_list.name}  ✕") if self._word_list else "Choose…"
        )

    def _on_order_changed(self) -> None:
        self._preferred_order = self.order.currentData()

    def _choose_word_list(self) -> None:
        paths = [] if self._word_list else self._shell.dialogs.ask_open_paths("Word List")[:1]
        self._word_list = paths[0] if paths else None
        self._shell.workspace.protect_paths(*paths)
        self._update_controls()
