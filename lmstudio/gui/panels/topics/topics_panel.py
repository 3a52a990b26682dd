"""The Topics panel's layout, and its synchronization with the workspace."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt

from lmstudio.api import stop_words
from lmstudio.core.comparison.document_query import Subset
from lmstudio.core.errors import LmstudioError, OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.topics.encoder_registry import EncoderStatus
from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.topics.actions import TopicActions
from lmstudio.gui.panels.topics.clustering_editor import ClusteringEditor
from lmstudio.gui.panels.topics.exports import TopicExports
from lmstudio.gui.panels.topics.runs import RunController, can_find_new_topics
from lmstudio.gui.panels.topics.settings import RunSettings, StopListDialog
from lmstudio.gui.panels.topics.staleness import StalenessTracker
from lmstudio.gui.panels.topics.topic_views import TopicViews
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton, MenuButton, create_button
from lmstudio.gui.widgets.layout import WrappingRow, create_group, row
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.picker import ItemPicker


class TopicsPanel(Panel):
    """The Topics panel. `notice` reports on user actions, and `advice` on the displayed result."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._requested_result: object = None
        self._advice_state: tuple[str, Subset | None] = "", None
        self._corpus_id: str | None = None
        self.settings, self.notice, self.advice = RunSettings(), Notice(), Notice()
        self._suggested_encoder: EncoderStatus | None = None
        self.views, self._staleness = TopicViews(shell), StalenessTracker(shell, self._update_advice)
        editor = ClusteringEditor(shell, self.views, self.notice)
        exports = TopicExports(shell, self.views, self.notice)
        self.runs = RunController(shell, self.views, self.settings, editor, self.notice)
        self.topic_actions = TopicActions(self, self.views, self.runs, editor, exports, self._edit_stop_lists)
        self._build_layout()
        self.views.state_changed.connect(self._on_views_changed)
        explore = self.views.explore
        explore.tree.topic_activated.connect(self.topic_actions.rename.trigger)
        explore.tree.topic_dropped.connect(editor.regroup_topic)
        explore.documents.table.row_activated.connect(lambda _: self.topic_actions.move.trigger())
        explore.search.encoder_suggested.connect(self._offer_semantic_search)
        self.views.fit.sweep.topic_count_selected.connect(self.settings.topic_count.setValue)
        self.settings.form.changed.connect(self._check_word_options)
        self.workspace.changed.connect(self._on_workspace_changed)
        self._show_result(None)

    def refresh(self) -> None:
        self._reset_if_corpus_changed()
        item, view_model = self.workspace.current("clustering"), self.views.view_model
        if (item.value if item else None) is not self._requested_result:
            self._requested_result = item.value if item else None
            self.jobs.cancel_key(self)
            if view_model and not (item and self.workspace.get(view_model.item_id)):
                self._show_result(None)
            if item:
                title = "Opening the topics"
                self.jobs.run(
                    title, lambda _: TopicsViewModel.from_item(item), self._show_result, key=self, quiet=True
                )
        self._update_advice()

    def restyle(self) -> None:
        self.views.restyle()

    def _reset_if_corpus_changed(self) -> None:
        """Discard the results, the number of topics and the messages of the previous corpus."""
        corpus = self.workspace.current("corpus")
        previous_id, self._corpus_id = self._corpus_id, corpus.id if corpus else None
        if corpus and previous_id != corpus.id:
            self._requested_result = None
            self.jobs.cancel_key(self)
            self.settings.topic_count.setValue(0)
            self.notice.clear()
            self._show_result(None)
            self.runs.clear_interim()

    def _build_layout(self) -> None:
        actions, settings, views = self.topic_actions, self.settings, self.views
        stop_button = ActionButton(actions.stop, "Stop", tip="Stop, and keep the best result so far")
        stop_button.hide()
        actions.stop.enabledChanged.connect(stop_button.setVisible)
        picker = ItemPicker(self.workspace, "corpus")
        picker.setAccessibleName("Corpus")
        toolbar = WrappingRow(
            create_group(
                picker,
                "Topics",
                settings.topic_count,
                ActionButton(actions.cluster, "Cluster", "primary"),
                stop_button,
            ),
            views.buttons,
            views.explore.search,
            create_group(
                settings.options_section.button,
                MenuButton("Export", [*actions.export_actions, actions.use_subtopics], self.update_actions),
            ),
        )
        tip = "With these options and any added documents, keeping pins, names and colours"
        settings.add_buttons(
            ActionButton(
                actions.suggest, "Suggest how many topics", tip="Weigh the evidence for each number"
            ),
            ActionButton(actions.edit_stop_lists, "Edit the stop lists…"),
            ActionButton(actions.rerun, "Run again", tip=tip),
            MenuButton(
                "Classify",
                [actions.learn, *actions.classify_actions, actions.find_new_topics],
                self.update_actions,
            ),
        )
        tip = "Encode these documents once with a sentence encoder. A large corpus takes minutes."
        self._encode_button = create_button(
            "Search by meaning too", self._enable_semantic_search, "link", tip
        )
        self._encode_button.hide()
        footer = row(self._encode_button, None)
        for action, text, tip in (
            (actions.find_similar, "More like this", "List the documents that resemble the selected ones"),
            (actions.create_topic, "Make a topic", "Of the listed documents, or of several selected ones"),
            (actions.create_code, "Make a code", "Add them to this corpus's codebook as a new code"),
            (actions.export_listed, "Export", "Save the listed documents as a table"),
        ):
            footer.addWidget(ActionButton(action, text, "link", tip))
        views.explore.documents.body.addLayout(footer)
        views.compare.drilldown.body.insertWidget(0, ActionButton(actions.add_to_report, "Add to report"))
        views.report.footer.addWidget(ActionButton(actions.export_report, "Export the report…", "primary"))
        self._level_group = create_group("Level", views.level_box)
        view_bar = row(self._level_group, views.compare.controls, settings.summary)
        view_bar.setStretchFactor(views.compare.controls, 1)
        view_bar.setAlignment(self._level_group, Qt.AlignmentFlag.AlignLeft)
        self.body.addWidget(toolbar)
        for widget in (settings.options_section, self.notice, self.runs.encoder_notice, self.advice):
            self.body.addWidget(widget)
        self.body.addLayout(view_bar)
        self.body.addWidget(views, 1)

    def _show_result(self, view_model: TopicsViewModel | None) -> None:
        previous, clustering = self.views.view_model, view_model.clustering if view_model else None
        previous_clustering = (
            previous.clustering
            if previous and view_model and previous.item_id == view_model.item_id
            else None
        )
        if clustering and clustering.origin != "classified":
            if not (previous_clustering and previous_clustering.options == clustering.options):
                self.settings.show_options(clustering.options)
            if clustering.origin == "clustered" and (self.settings.get_topic_count() or not clustering.sweep):
                self.settings.topic_count.setValue(len(clustering.topics))
        self.views.show_result(view_model)
        if not previous_clustering:
            self._offer_encoder(view_model)
        self._check_word_options()
        self.set_status(_format_status(view_model) if view_model else "")
        self._update_advice()

    def _on_views_changed(self) -> None:
        views = self.views
        views.compare.controls.setVisible(views.currentWidget() is views.compare)
        self._level_group.setVisible(
            views.has_subtopics and views.currentWidget() in (views.compare, views.report)
        )
        self.update_actions()

    def _offer_semantic_search(self, encoder: EncoderStatus | None) -> None:
        self._suggested_encoder = encoder
        self._encode_button.setVisible(encoder is not None)

    def _enable_semantic_search(self) -> None:
        if encoder := self._suggested_encoder:
            run_search = partial(self.views.explore.search.run_search, encoder)
            if encoder.installed:
                run_search()
            else:
                self.runs.encoder_notice.show_required(encoder, run_search)

    def _on_workspace_changed(self) -> None:
        self._staleness.check_changed_items()

    def _offer_encoder(self, view_model: TopicsViewModel | None) -> None:
        self.runs.encoder_notice.clear()
        if view_model and view_model.missing_encoder:
            self.runs.encoder_notice.show_required(
                view_model.missing_encoder, lambda: self.shell.show_status("The encoder is installed")
            )
        elif view_model and view_model.recommended_encoder:
            self.runs.encoder_notice.show_recommended(
                view_model.recommended_encoder, partial(self.runs.restart_clustering, view_model.item_id)
            )

    def _edit_stop_lists(self) -> None:
        clustering = self.views.view_model.clustering if self.views.view_model else None
        dialog = StopListDialog(self.shell, clustering.stop_words if clustering else ())
        changes = dialog.changes
        if not self.dialogs.run(dialog):
            return
        try:
            stop_words.save_stop_lists(changes)
        except LmstudioError as error:
            self.notice.show_error(error)
        for item in self.workspace.items("clustering"):
            self._staleness.check_item(item)
        self._check_word_options()

    def _check_word_options(self) -> None:
        """Check the displayed result for staleness against the form's `stop_words` and `ignore`."""
        item = self.workspace.get(self.views.view_model.item_id if self.views.view_model else None)
        try:
            options = self.settings.get_options()
        except OptionError:
            return
        if item:
            self._staleness.check_item(item, stop_words=options["stop_words"], ignore=options["ignore"])

    def _update_advice(self) -> None:
        """Update the advice only if its text changed, so that dismissed advice stays hidden."""
        view_model = self.views.view_model
        item, clustering = (
            (self.workspace.get(view_model.item_id), view_model.clustering) if view_model else (None, None)
        )
        advice, action_text = " ".join(clustering.notes) if clustering else "", ""
        action: Callable[[], object] = self.topic_actions.rerun.trigger
        changes = self.runs.changed_documents.get(clustering) if clustering else None
        is_pinned = clustering and clustering.fitted.pinned.any()
        if item and self._staleness.is_stale(item.value):
            advice = "This result is out of date: its documents or the stop words have changed since."
            action_text = "Run again"
        elif changes and len(changes.rows):
            advice = advice or f"Documents {changes.description}: {len(changes.rows):,}."
            action_text, action = "List them", partial(self.views.explore.show_subset, changes)
        elif (
            clustering
            and can_find_new_topics(clustering)
            and not any(topic.is_new for topic in clustering.topics)
        ):
            advice = (
                f"{advice} Documents on a subject that these topics lack can be grouped separately.".strip()
            )
            action_text, action = "Find new topics", self.topic_actions.find_new_topics.trigger
        elif clustering and clustering.origin == "clustered" and clustering.edits and is_pinned:
            advice = "Pinned documents keep their topic in a new run, and draw others to it."
            action_text = "Run again"
        if advice != self._advice_state[0] or changes not in (None, self._advice_state[1]):
            self._advice_state = advice, changes
            self.advice.clear()
            if advice:
                self.advice.show_hint(advice, action_text, action)


def _format_status(view_model: TopicsViewModel) -> str:
    model, clustering = view_model.model, view_model.clustering
    if clustering is None:
        return model.summary
    parts = [format_count(len(clustering.assignments), "document")]
    parts += [format_count(len(clustering.passages.assignments), "passage")] if clustering.passages else []
    parts += model.size_text.split(", ")
    parts += [format_count(len(model.mixture.word_counts), "word")]
    parts += [f"{model.encoder} encoder"] * bool(model.encoder)
    if clustering.origin != "classified":
        parts += [f"λ {model.mixture.lambda_:g}", f"seed {clustering.options.seed}"]
    return " · ".join([*parts, view_model.label_table.caption] if view_model.label_table else parts)
