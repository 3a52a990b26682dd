"""The Train panel, which starts training jobs and synchronizes the table and charts with the workspace."""

import weakref
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from PySide6.QtWidgets import QPlainTextEdit

from lmstudio.api import adaptation, models, pretrained
from lmstudio.api.adaptation import AdaptivePlan
from lmstudio.api.model_summaries import (
    create_model_name,
    select_comparable_bits,
    select_comparable_evaluations,
)
from lmstudio.core.errors import LmstudioError
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import LanguageModel, format_sizes
from lmstudio.core.neural.adapted_model import AdaptedModel
from lmstudio.core.neural.pretrained_model import PretrainedModel
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.ngram.training import Plan, Ranked
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.project import Item
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.train.diagnostics import DiagnosticsTabs
from lmstudio.gui.panels.train.model_actions import ModelActions
from lmstudio.gui.panels.train.model_table import UNION_NOTE, ModelTable, format_subtitle
from lmstudio.gui.panels.train.pretrained_dialog import PretrainedDialog
from lmstudio.gui.panels.train.training_form import TrainingForm
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton
from lmstudio.gui.widgets.labels import ElidedLabel
from lmstudio.gui.widgets.layout import Card, create_splitter, row
from lmstudio.gui.widgets.notice import Notice, replace_option_names


class TrainPanel(Panel):
    """The Train panel.

    A model item's extras hold the id of its `corpus`, its training time in `seconds`, and its `evaluation` on
    the 10% test split. An n-gram model also has its `training_options`, with which Mix can train it again.
    """

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._test_evaluations: dict[str, Evaluation] = {}
        # The options and the weakly referenced texts of each model trained here, by item id.
        self._training_keys: dict[str, object] = {}
        self._test_key: tuple[object, ...] = ()
        self.notice, self.form, self.table = Notice(), TrainingForm(shell), ModelTable()
        self.notes = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.notes.setAcceptDrops(False)
        self.notes.setAccessibleName("Training notes")
        self._notes_card = Card("About the model", self.notes)
        add_action = partial(self.add_action, MenuId.MODEL)
        has_corpus, has_model = self.form.corpus.get_item, partial(self.workspace.current, "model")
        train = add_action("Train", self.train_model, "Ctrl+T", has_corpus)
        compare = add_action("Compare Methods", self._compare_methods, "Ctrl+Shift+T", has_corpus)
        best = add_action(
            "Build the Best Model", partial(self.train_model, adaptive=True), "Ctrl+B", has_corpus
        )
        pretrained_actions = [
            add_action("Adapt a Pretrained Model…", self._adapt_pretrained_model, "", has_corpus),
            add_action("Add a Pretrained Model…", self._add_pretrained_model),
        ]
        by_order = add_action("Measure Perplexity by Order", self._measure_by_order, "", has_corpus)
        self.diagnostics = DiagnosticsTabs(shell, ActionButton(by_order, "Measure"))
        self.model_actions = actions = ModelActions(
            shell, self.notice, self.form.test, self.diagnostics.show_live
        )
        mix = add_action(
            "Mix Models…", self._mix_models, "Ctrl+Shift+M", lambda: len(self.workspace.items("model")) > 1
        )
        prune = add_action("Prune…", self._bind_current_model(actions.prune_model), "", has_model)
        exports = [
            add_action("Save Model…", self._bind_current_model(actions.save_model), "", has_model),
            add_action("Export as ARPA…", self._bind_current_model(actions.export_arpa), "", has_model),
            add_action(
                "Export as KenLM Binary…", self._bind_current_model(actions.export_kenlm), "", has_model
            ),
            add_action("Export Counts…", self._bind_current_model(actions.export_counts), "", has_model),
            add_action(
                "Export Vocabulary…", self._bind_current_model(actions.export_vocabulary), "", has_model
            ),
            add_action("Export the Model's Chart…", self._export_chart, "", has_model),
        ]
        explain = add_action("Explain a Text", lambda: shell.go_to("explain", focus=True), "", has_model)
        export = MenuButton("Save or export", exports, self.update_actions)

        form = self.form
        choices = (
            "Corpus",
            form.corpus,
            "Order",
            form.order,
            "Method",
            form.method,
            form.options_section.button,
        )
        tip = "Kneser-Ney joined with topics and a memory of the text so far"
        secondary_buttons = (
            ActionButton(compare, "Compare methods"),
            ActionButton(best, "Best model", tip=tip),
        )
        self.body.addLayout(row(*choices, ActionButton(train, role="primary"), None, *secondary_buttons))
        self.body.addWidget(form.options_section)
        self.body.addWidget(self.notice)
        buttons = (
            ActionButton(explain, "Explain a text"),
            MenuButton("Pretrained", pretrained_actions, self.update_actions),
            ActionButton(mix, "Mix…"),
            ActionButton(prune),
            export,
        )
        self.union_note = ElidedLabel(UNION_NOTE, "muted")
        models = Card("", row("Test on", form.test, None, *buttons), self.table, self.union_note)
        lower_splitter = create_splitter((self._notes_card, 3), (Card("", self.diagnostics), 6))
        self.body.addWidget(create_splitter((models, 4), (lower_splitter, 6), vertical=True), 1)

        form.test.picked.connect(self.refresh)
        form.corpus.picked.connect(self._clear_corpus_results)
        self.table.row_selected.connect(lambda index: self.workspace.set_current(self.table.ids[index]))
        self.table.row_activated.connect(explain.trigger)
        self.diagnostics.method_activated.connect(self._train_ranked)

    def refresh(self) -> None:
        items = self.workspace.items("model")
        current = self.workspace.current("model")
        test = self.form.test.get_item()
        test_key = (test.id, id(test.value), *(item.id for item in items)) if test and items else ()
        if test_key != self._test_key:
            self._test_key, self._test_evaluations = test_key, {}
            self.jobs.cancel_key("test")
            if test and items:
                work = partial(models.evaluate_models, [item.value for item in items], test.value)
                on_done = partial(self._store_test_evaluations, [item.id for item in items])
                self._run_job(f"Scoring on {test.name}", work, on_done, key="test", items=[test.id])
        results, bits = self._get_results(items, current)
        self.table.show_models(items, results, bits, current)
        self.union_note.setVisible(self.table.shows_union)
        for item in items:
            if item.subtitle != (text := format_subtitle(item.value.summary, results[item.id])):
                self.workspace.update(item.id, subtitle=text)
        self.diagnostics.show_model(current)
        self._notes_card.set_heading(f"About {current.name}" if current else "About the model")
        notes = "\n".join(map(replace_option_names, current.value.notes)) if current else ""
        if notes != self.notes.toPlainText():
            self.notes.setPlainText(notes)
        size = " · ".join(format_sizes(current.value)) if current else ""
        self.set_status(size)

    def train_model(self, adaptive: bool = False) -> None:
        corpus, form = self.form.corpus.get_item(), self.form
        if corpus is None:
            return
        try:
            settings, options = form.describe_settings(adaptive), form.get_training_options()
        except LmstudioError as error:
            self.notice.show_error(error)
            return

        key = adaptive, options, [item and weakref.ref(item.value) for item in form.get_items()]
        # A file that `options` names may have changed since.
        is_repeatable = not options["vocabulary"] and "tokenizer" not in options
        for item in self.workspace.items("model"):
            if is_repeatable and self._training_keys.get(item.id) == key:
                self.workspace.set_current(item.id)
                self.shell.show_status(f"{item.name} is already trained with these settings.")
                return

        def fit_model(base_plan: Plan, progress: Progress) -> tuple[Plan, LanguageModel, float]:
            start_time, plan = perf_counter(), AdaptivePlan.from_plan(base_plan) if adaptive else base_plan
            return plan, plan.train(progress), perf_counter() - start_time

        name = (
            "the best model"
            if adaptive
            else f"{form.method.currentText()} {format_order(form.order.currentData())}"
        )

        def add_model(result: tuple[Plan, LanguageModel, float]) -> None:
            item = self._add_trained_model(
                corpus, settings, result, {} if adaptive else {"training_options": options}
            )
            self._training_keys[item.id] = key

        self._run_with_plan(f"Training {name}", fit_model, add_model, on_partial=self.diagnostics.show_live)

    def _add_trained_model(
        self,
        corpus: Item,
        settings: list[str],
        result: tuple[Plan, LanguageModel, float],
        extras: dict[str, Any] | None = None,
    ) -> Item:
        plan, model, seconds = result
        existing_names = {item.name for item in self.workspace.items("model")}
        corpus_name = corpus.name if len(self.workspace.items("corpus")) > 1 else None
        name = create_model_name(model, plan, existing_names, corpus_name=corpus_name, settings=settings)
        item = self.workspace.add(
            "model", name, model, model.summary, {"corpus": corpus.id, "seconds": seconds, **(extras or {})}
        )
        # The evaluation is a separate job, so the model is usable immediately.
        if plan.test is None:
            work, on_done = partial(plan.evaluate, model), partial(self._store_evaluation, item.id)
            self._run_job(f"Testing {item.name}", work, on_done, key=item.id, items=[item.id])
            self.refresh()
        return item

    def _add_pretrained_model(self) -> None:
        description = "Explain, score and generate text with a neural model, beside your own."
        self._fetch_pretrained_model("Add", description, lambda _: None)

    def _adapt_pretrained_model(self) -> None:
        corpus, held_out, test = self.form.get_items()
        if corpus is None:
            return

        def fit_model(base: PretrainedModel, progress: Progress) -> tuple[Plan, LanguageModel, float]:
            start_time = perf_counter()
            plan = adaptation.plan(
                corpus.value,
                base=base,
                held_out=held_out and held_out.value,
                test=test and test.value,
                progress=create_subrange(progress, 0, 0.1),
            )
            return plan, plan.train(create_subrange(progress, 0.1, 1)), perf_counter() - start_time

        def start_fitting(base: PretrainedModel) -> None:
            self._run_job(
                f"Adapting {base.title}",
                partial(fit_model, base),
                partial(self._add_trained_model, corpus, [f"tuned on {held_out.name}"] if held_out else []),
                on_partial=self.diagnostics.show_live,
                items=[item.id for item in (corpus, held_out, test) if item],
            )

        description = (
            f"Count {corpus.name} in a pretrained model's tokens, and mix the two with weights fitted by EM."
        )
        self._fetch_pretrained_model("Adapt", description, start_fitting)

    def _fetch_pretrained_model(
        self, verb: str, description: str, on_done: Callable[[PretrainedModel], None]
    ) -> None:
        """Ask for a model, install it if necessary, add it to the workspace, and pass it to `on_done`."""

        def find_items() -> dict[str, Item]:
            items = self.workspace.items("model")
            return {
                item.value.source.revision: item for item in items if isinstance(item.value, PretrainedModel)
            }

        def add_model(model: PretrainedModel) -> None:
            item = find_items().get(model.source.revision) or self.workspace.add(
                "model", model.title, model, model.summary
            )
            self.workspace.set_current(item.id)
            # Scoring on the test text may have failed for lack of this model.
            self._test_key = ()
            on_done(item.value)

        current = self.workspace.current("model")
        base = current and (current.value.base if isinstance(current.value, AdaptedModel) else current.value)
        default_model = base.source if isinstance(base, PretrainedModel) else None
        dialog = PretrainedDialog(self.shell, self.window(), verb, description, default_model)
        if self.shell.dialogs.run(dialog):
            self.notice.clear()
            name = dialog.model_name
            self._run_job(
                f"Getting {name}", lambda progress: pretrained.fetch_model(name, progress=progress), add_model
            )

    def _clear_corpus_results(self) -> None:
        self.jobs.cancel_key("compare")
        self.jobs.cancel_key("orders")
        self.diagnostics.clear_corpus_results()

    def _train_ranked(self, ranked: Ranked) -> None:
        self.form.select_method(ranked.method, ranked.form)
        self.train_model()

    def _compare_methods(self) -> None:
        show = self.diagnostics.show_ranking
        show(())
        self._run_with_plan("Comparing methods", Plan.compare_methods, show, on_partial=show, key="compare")

    def _measure_by_order(self) -> None:
        form = self.form
        corpus = form.corpus.get_item()
        is_character_level = corpus is not None and corpus.value.options.kind.is_character_level
        max_order = max(10 if is_character_level else 6, form.order.currentData())
        show = partial(
            self.diagnostics.show_orders, f"{form.method.currentText()} on {form.corpus.currentText()}"
        )
        self._run_with_plan(
            "Measuring each order",
            lambda plan, progress: plan.by_order(max_order, progress),
            show,
            key="orders",
        )

    def _run_with_plan[Result](
        self,
        title: str,
        work: Callable[[Plan, Progress], Result],
        on_done: Callable[[Result], object],
        **kwargs: Any,
    ) -> None:
        self.notice.clear()
        try:
            create_plan = self.form.create_plan_factory()
        except LmstudioError as error:
            self.notice.show_error(error)
            return
        self._run_job(
            title,
            lambda progress: work(create_plan(progress), progress),
            on_done,
            items=self.form.get_item_ids(),
            **kwargs,
        )

    def _run_job[Result](
        self,
        title: str,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], object],
        **kwargs: Any,
    ) -> None:
        self.jobs.run(title, work, on_done, on_error=self.notice.show_error, on_end=self.refresh, **kwargs)

    def _get_results(
        self, items: list[Item], current: Item | None
    ) -> tuple[dict[str, Evaluation | str], list[float | None]]:
        """Map the ids of `items` to evaluations comparable with that of `current`, or to placeholders.

        Also return the comparable bits per character of each item.
        """
        test = self.form.test.get_item()
        evaluations = [
            self._test_evaluations.get(item.id) if test else item.extras.get("evaluation") for item in items
        ]
        arguments = (
            [item.value for item in items],
            evaluations,
            next((index for index, item in enumerate(items) if item is current), None),
            test.name if test else None,
        )
        comparable_evaluations = select_comparable_evaluations(*arguments)
        results: dict[str, Evaluation | str] = {}
        for item, evaluation, comparable in zip(items, evaluations, comparable_evaluations, strict=True):
            if comparable:
                results[item.id] = comparable
            elif evaluation:
                results[item.id] = f"select to see: other {'tokens' if test else 'text or tokens'}"
            elif self.jobs.is_running("test" if test else item.id):
                results[item.id] = "scoring…"
            else:
                results[item.id] = "not scored" if test else "choose a test text"
        return results, select_comparable_bits(*arguments)

    def _store_test_evaluations(self, item_ids: list[str], results: list[Evaluation]) -> None:
        self._test_evaluations = dict(zip(item_ids, results, strict=True))

    def _store_evaluation(self, item_id: str, result: Evaluation) -> None:
        if item := self.workspace.get(item_id):
            self.workspace.update(item_id, extras=item.extras | {"evaluation": result})

    def _bind_current_model(self, action: Callable[[Item], None]) -> Callable[[], None]:
        def run_action() -> None:
            if item := self.workspace.current("model"):
                action(item)

        return run_action

    def _mix_models(self) -> None:
        self.model_actions.mix_models([self.table.ids[index] for index in self.table.get_selected_rows()])

    def _export_chart(self) -> None:
        if chart := self.diagnostics.get_visible_chart():
            chart.export()
        else:
            self.notice.show_hint("Bring a chart to the front first.")
