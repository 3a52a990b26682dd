"""Actions on trained models: mixing, pruning and export."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import polars as pl
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
    QWidget,
)

from lmstudio.api import mixing, models, training
from lmstudio.api.model_summaries import create_mixture_name
from lmstudio.core.errors import LmstudioError
from lmstudio.core.models.language_model import (
    ARPA_UNSUPPORTED_MESSAGE,
    LanguageModel,
    as_ngram_convertible,
    get_ngram_count,
)
from lmstudio.core.ngram.formats.kenlm_writer import KenlmOptions
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.ngram.mixture_weights import Mixed, MixOptions, fit_weights_on_split
from lmstudio.core.ngram.model_comparison import Cost
from lmstudio.core.ngram.pruning import PruneOptions
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.form import SettingsForm
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.picker import ItemPicker


@dataclass(frozen=True)
class _PruneSettings(KenlmOptions, PruneOptions):
    """The fields of the Prune dialog. A target in megabytes depends on the quantization."""


class ModelActions:
    """Runs the model actions as jobs.

    `test_picker` selects the corpus on which conversion costs are measured. `show_live` plots the partial
    results of a fit.
    """

    def __init__(
        self, shell: Shell, notice: Notice, test_picker: ItemPicker, show_live: Callable[[object], None]
    ) -> None:
        self._shell, self._notice, self._test_picker, self._show_live = shell, notice, test_picker, show_live

    def save_model(self, item: Item) -> None:
        self._shell.export(item.value, item.name, first=".lmmodel")

    def export_arpa(self, item: Item) -> None:
        self._export_flattened(item, {"first": ".arpa"})

    def export_kenlm(self, item: Item) -> None:
        description = (
            "Decoders load this format. 8 bits take under half the space, for a slightly higher perplexity."
        )
        options = self._ask_for_options("Export", description, SettingsForm(KenlmOptions, columns=1))
        if options is not None:
            self._export_flattened(item, {"first": ".klm", **options})

    def _export_flattened(self, item: Item, export_options: dict[str, Any], static: bool = False) -> None:
        def export_model(flattened: LanguageModel, cost: Cost | None) -> None:
            if cost and flattened is not item.value:
                self._notice.show_hint(f"As one back-off model: {cost}")
            self._shell.export(flattened, item.name, **export_options)

        if item.value.uses_document_history and get_ngram_count(item.value) and not static:
            retry = partial(self._export_static_part, item.id, export_options)
            self._notice.show_hint(ARPA_UNSUPPORTED_MESSAGE, "Export its static part…", retry)
        else:
            self._convert_model(f"Preparing {item.name}", item, export_model, flatten=True, static=static)

    def _export_static_part(self, item_id: str, export_options: dict[str, Any]) -> None:
        """Export by `item_id`, so that the hint's callback does not keep a removed model in memory."""
        if item := self._shell.workspace.get(item_id):
            self._export_flattened(item, export_options, static=True)

    def export_counts(self, item: Item) -> None:
        self._shell.export(
            pl.DataFrame,
            f"{item.name} counts",
            first=".csv",
            make=lambda progress: models.counts_table(item.value, progress),
        )

    def export_vocabulary(self, item: Item) -> None:
        self._shell.export(
            pl.DataFrame,
            f"{item.name} vocabulary",
            first=".csv",
            make=lambda _: models.vocabulary_table(item.value),
        )

    def prune_model(self, item: Item) -> None:
        try:
            ngram_count = as_ngram_convertible(item.value).size
        except LmstudioError as error:
            self._notice.show_error(error)
            return
        form = SettingsForm(_PruneSettings, columns=1)
        description = (
            f"{item.name} has {ngram_count:,} n-grams. Give a threshold, a target size or megabytes. The "
            "pruned model is a new one."
        )
        options = self._ask_for_options("Prune", description, form)
        if options is None:
            return

        def add_model(pruned: LanguageModel, cost: Cost | None) -> None:
            extras = {name: item.extras[name] for name in item.extras.keys() & {"corpus"}}
            pruned = replace(pruned, notes=(*pruned.notes, str(cost)))
            self._shell.workspace.add(
                "model",
                f"{item.name}, pruned to {as_ngram_convertible(pruned).size:,}",
                pruned,
                pruned.summary,
                extras,
            )
            self._notice.show_hint(str(cost))

        try:
            quantize = options.pop("quantize", None)
            self._convert_model(
                f"Pruning {item.name}",
                item,
                add_model,
                prune_options=PruneOptions(**options),
                quantize=quantize,
            )
        except LmstudioError as error:
            self._notice.show_error(error)

    def mix_models(self, selected_ids: Collection[str]) -> None:
        workspace = self._shell.workspace
        items, model_list = workspace.items("model"), QListWidget()
        model_list.setAccessibleName("Models to mix")
        for item in items:
            is_checked = item.id in selected_ids if len(selected_ids) > 1 else item in items[-2:]
            QListWidgetItem(item.name, model_list).setCheckState(
                Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked
            )
        held_out_picker = ItemPicker(workspace, "corpus", none_text="none: equal weights, or yours")
        training_ids = {item.extras.get("corpus") for item in items}
        # Prefer a corpus that no model counted, and then the smallest, which is usually the target domain.
        default_corpus = min(
            workspace.items("corpus"),
            key=lambda item: len(item.value.sentences.tokens) if item.id in training_ids else -1,
            default=None,
        )
        held_out_picker.select_item(default_corpus.id if default_corpus else None)
        description = (
            "Tick the models. EM sets their weights on the held-out text, unless you give weights or a grid. "
            "If a model was trained on that text, a tenth of it is held back for this."
        )
        options = self._ask_for_options(
            "Mix",
            description,
            SettingsForm(MixOptions, columns=1),
            model_list,
            row("Held-out text", held_out_picker, None),
        )
        if options is None:
            return
        components = [
            item
            for index, item in enumerate(items)
            if model_list.item(index).checkState() == Qt.CheckState.Checked
        ]
        held_out_item, start_time = held_out_picker.get_item(), perf_counter()
        if not (held_out_item or options):
            options = {"weights": [1 / len(components) for _ in components]}
        names, component_models = [item.name for item in components], [item.value for item in components]
        training_options = {
            index: item.extras["training_options"]
            for index, item in enumerate(components)
            if held_out_item
            and item.extras.get("corpus") == held_out_item.id
            and "training_options" in item.extras
        }

        def fit_mixture(progress: Progress) -> Mixed:
            corpus = held_out_item.value if held_out_item else None
            if corpus is None or not training_options or len(components) < 2:
                return mixing.mix(
                    component_models, held_out=corpus, names=names, progress=progress, **options
                )
            plans = {index: training.plan(corpus, **keywords) for index, keywords in training_options.items()}
            mixture = Mixture.from_models(component_models, names)
            return fit_weights_on_split(mixture, plans, MixOptions(**options), progress)

        def add_model(mixed: Mixed) -> None:
            model, seconds = mixed.model, perf_counter() - start_time
            notes = (
                f"{name}: weight {weight:.4f}."
                for name, weight in zip(model.names, model.weights, strict=True)
            )
            model = replace(model, notes=(*notes, *model.notes))
            existing_names = {item.name for item in workspace.items("model")}
            name = create_mixture_name(model.names, model.weights, existing_names)
            workspace.add(
                "model",
                name,
                model,
                model.summary,
                {"seconds": seconds, "evaluation": mixed.evaluation if training_options else None},
            )
            # A mixture has no test split, so the held-out corpus is used to compare it with its components.
            if held_out_item and not training_options and not self._test_picker.get_item():
                self._test_picker.select_item(held_out_item.id)

        self._shell.jobs.run(
            "Mixing",
            fit_mixture,
            add_model,
            on_partial=self._show_live,
            on_error=self._notice.show_error,
            items=[item.id for item in (*components, held_out_item) if item],
        )

    def _convert_model(
        self, title: str, item: Item, on_done: Callable[[LanguageModel, Cost | None], None], **kwargs: Any
    ) -> None:
        test_item = self._test_picker.get_item()
        self._shell.jobs.run(
            title,
            lambda progress: models.convert_model(
                item.value, test=test_item.value if test_item else None, progress=progress, **kwargs
            ),
            lambda result: on_done(*result),
            on_error=self._notice.show_error,
            items=[item.id],
        )

    def _ask_for_options(
        self, title: str, description: str, form: SettingsForm, *widgets: QWidget | QLayout
    ) -> dict[str, Any] | None:
        dialog = QDialog(self._notice.window())
        dialog.setWindowTitle(title)
        dialog.setMinimumWidth(440)
        layout = QVBoxLayout(dialog)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(title, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(dialog.accept)
        buttons.rejected.connect(dialog.reject)
        for part in (Label(description, wrap=True), *widgets, form, buttons):
            if isinstance(part, QLayout):
                layout.addLayout(part)
            else:
                layout.addWidget(part)
        self._notice.clear()
        try:
            return form.get_changed_values() if self._shell.dialogs.run(dialog) else None
        except LmstudioError as error:
            self._notice.show_error(error)
            return None
