"""The actions of the Topics menu and of the panel's context menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractScrollArea, QMenu

from lmstudio.gui.panel import Panel
from lmstudio.gui.panels.topics.clustering_editor import ClusteringEditor
from lmstudio.gui.panels.topics.exports import TopicExports
from lmstudio.gui.panels.topics.runs import RunController, can_find_new_topics
from lmstudio.gui.panels.topics.topic_views import Page, TopicViews
from lmstudio.gui.shell.menus import MenuId, Shortcut
from lmstudio.gui.widgets.text_views import HighlightedText
from lmstudio.gui.widgets.user_text import escape_mnemonics, quote_name


class TopicActions:
    def __init__(
        self,
        panel: Panel,
        views: TopicViews,
        runs: RunController,
        editor: ClusteringEditor,
        exports: TopicExports,
        edit_stop_lists: Callable[[], None],
    ) -> None:
        self._panel, self._views, self._runs, self._editor = panel, views, runs, editor
        add, dialogs = self._add_action, panel.dialogs
        explore = views.explore
        get_result, get_clustering = exports.get_result, exports.get_clustering
        self.cluster = add("&Cluster", runs.cluster_corpus, runs.get_available_corpus, "Ctrl+K")
        self.stop = add("Stop and &Keep the Best", runs.stop_run, lambda: runs.is_running)
        self.suggest = add(
            "&Suggest How Many Topics", runs.suggest_topic_count, runs.get_available_corpus, "Ctrl+Shift+K"
        )
        self.rerun = add(
            "Run &Again",
            runs.rerun_clustering,
            lambda: editor.get_refittable_clustering() and not runs.is_running,
        )
        self.learn = add("&Learn from Labels", runs.learn_from_labels, runs.get_available_corpus)
        self.edit_stop_lists = add("Edit the Stop Lists…", edit_stop_lists)
        self._add_separator()
        self.rename = add("&Rename Topic…", editor.rename_topic, editor.get_selected_topics, "F2")
        merge = add(
            "&Merge Topics…",
            editor.merge_topics,
            lambda: editor.get_selected_topics() and len(editor.get_topic_captions()) > 1,
        )
        split = add(
            "S&plit Topic",
            editor.split_topic,
            lambda: editor.get_selected_topics() and editor.get_refittable_clustering(),
        )
        regroup = add(
            "Re&group Topic…",
            editor.ask_for_parent,
            lambda: editor.get_selected_topics() and len(editor.get_topic_captions()) > 1,
        )
        ignore = add("&Ignore a Word…", editor.ignore_word, editor.get_editable_clustering)
        self.move = add("Mo&ve Documents To…", editor.move_documents, editor.has_selected_documents)
        pin = add("Pi&n Documents Here", editor.pin_documents, editor.has_selected_documents)
        unpin = add(
            "&Unpin Documents",
            editor.unpin_documents,
            lambda: editor.has_selected_documents() and editor.get_selected_ids(pinned=True),
        )
        self._add_separator()
        add("Search the Documents", self._focus_search, explore.search.isEnabled, "F3")
        self.find_similar = add(
            "More Like This", explore.find_similar, lambda: explore.documents.get_selected_row() is not None
        )
        self.create_topic = add(
            "Make a Topic…",
            editor.create_topic,
            lambda: (
                (explore.documents.query.subset or explore.documents.get_selected_row() is not None)
                and editor.has_candidate_documents()
                and editor.get_refittable_clustering()
            ),
        )
        self.create_code = add(
            "Make a Code…",
            editor.create_code,
            lambda: editor.has_candidate_documents() and self._has_corpus(),
        )
        add("Clear the Selection", explore.clear_selection, lambda: explore.has_selection)
        self._add_separator()
        has_topics = partial(panel.workspace.items, "clustering")
        self.classify_actions = [
            add(
                "Classify &Files…",
                lambda: runs.classify_source(dialogs.ask_open_paths("Classify")),
                has_topics,
            ),
            add(
                "Classify a F&older…",
                lambda: runs.classify_source(dialogs.ask_directory("Classify")),
                has_topics,
            ),
            add(
                "Classify a Corpus…",
                self._classify_corpus,
                lambda: has_topics() and runs.get_available_corpus(),
            ),
            add("Classify a &Typed Text…", self._classify_text, has_topics),
        ]
        self.find_new_topics = add(
            "Find New Topics",
            runs.find_new_topics,
            lambda: (clustering := editor.get_editable_clustering()) and can_find_new_topics(clustering),
        )
        self.add_to_report = add(
            "Add the Comparison to the Report", self._add_to_report, self._can_add_to_report
        )
        self.export_report = add(
            "&Export the Report…", partial(exports.export_report, ".html"), get_clustering, "Ctrl+Shift+E"
        )
        export_chart = add("Export the C&hart in Front…", exports.export_chart, exports.has_chart)
        self.export_listed = add(
            "Export the Listed Documents…",
            exports.export_listed,
            lambda: explore.documents.table.frame.height,
        )
        self.use_subtopics = add(
            "Compare and Export by Subtopic", self._apply_level, lambda: views.has_subtopics
        )
        self.use_subtopics.setCheckable(True)
        views.level_box.currentIndexChanged.connect(self.use_subtopics.setChecked)
        self.export_actions = [
            self.export_report,
            export_chart,
            self.export_listed,
            add("Export &Documents with Topics…", partial(exports.export_result, ".xlsx"), get_clustering),
            add("Export Passages with Topics…", exports.export_passages, exports.get_passages),
            add("Export Documents by Topics…", exports.export_share_table, get_clustering),
            add("Export Topics by &Words…", exports.export_word_table, get_result),
            add(
                "Export the Topic's Keywords…",
                exports.export_keywords,
                lambda: explore.details.keywords.frame.height,
            ),
            add(
                "Export the Comparison's Table…",
                partial(exports.export_comparison, ".xlsx"),
                self._get_comparison,
            ),
            add("Export the Table &by Label…", exports.export_label_table, lambda: views.fit.labels.table),
            add("Export the Topics as JSON…", partial(exports.export_report, ".json"), get_clustering),
            add("Export the Topics as a Picture…", partial(exports.export_result, ".png"), get_clustering),
            add("Save the Topics for Classifying…", exports.save_model, get_result),
            add("Cop&y the Files into Topic Folders…", exports.copy_to_directories, get_clustering),
        ]
        # Without submenus, the menu is taller than a laptop's screen.
        panel.shell.menus.move_to_submenu(
            MenuId.TOPICS, "Classi&fy", [*self.classify_actions, self.find_new_topics]
        )
        panel.shell.menus.move_to_submenu(MenuId.TOPICS, "&Export", self.export_actions)
        for page in Page:
            panel.add_action(MenuId.VIEW, f"Topics: {page.name.capitalize()}", partial(views.show_page, page))
        panel.add_action(MenuId.VIEW, "Topics: Details", self._toggle_details, "", lambda: views.view_model)
        panel.add_action(MenuId.VIEW, "Topics: Reset the Map's Zoom", explore.map.canvas.reset_zoom)
        topic_actions = [self.rename, merge, split, regroup, ignore, self.create_code]
        document_actions = [self.find_similar, self.move, pin, unpin, self.create_topic, self.create_code]
        self._add_context_menu(explore.tree, lambda menu, _: menu.addActions(topic_actions))
        self._add_context_menu(explore.documents.table, lambda menu, _: menu.addActions(document_actions))
        for table in (explore.details.words, explore.details.keywords):
            self._add_context_menu(
                table, lambda menu, _: self._add_word_actions(menu, explore.details.get_selected_word())
            )
        text = explore.attribution.text
        self._add_context_menu(text, partial(self._add_text_actions, text))

    def _focus_search(self) -> None:
        self._views.explore.search.setFocus()
        self._views.explore.search.selectAll()

    def _toggle_details(self) -> None:
        self._views.show_page(Page.EXPLORE)
        self._views.explore.topics.details_button.toggle()

    def _apply_level(self) -> None:
        self._views.level_box.setCurrentIndex(int(self.use_subtopics.isChecked()))

    def _has_corpus(self) -> bool:
        item = self._panel.workspace.current("clustering")
        return bool(item and self._panel.workspace.get(item.extras.get("corpus")))

    def _add_action(
        self,
        text: str,
        slot: Callable[[], object],
        enabled: Callable[[], object] | None = None,
        shortcut: Shortcut = "",
    ) -> QAction:
        return self._panel.add_action(
            MenuId.TOPICS, text, partial(self._runs.run_action, slot), shortcut, enabled
        )

    def _add_separator(self) -> None:
        self._panel.shell.menus.get_menu(MenuId.TOPICS).addSeparator()

    def _add_context_menu(
        self, area: QAbstractScrollArea, populate: Callable[[QMenu, QPoint], object]
    ) -> None:
        def show_menu(point: QPoint) -> None:
            menu.clear()
            populate(menu, point)
            self._panel.update_actions()
            if not menu.isEmpty():
                menu.popup(area.viewport().mapToGlobal(point))

        menu = QMenu(area)
        area.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        area.customContextMenuRequested.connect(show_menu)

    def _add_text_actions(self, text: HighlightedText, menu: QMenu, point: QPoint) -> None:
        menu.addAction("Copy", text.copy).setEnabled(text.textCursor().hasSelection())
        if highlight := text.get_highlight_at(point):
            self._add_word_actions(menu, highlight.word)

    def _add_word_actions(self, menu: QMenu, word: str) -> None:
        if not word:
            return
        panel, editor, quoted_word = self._panel, self._editor, escape_mnemonics(quote_name(word))
        menu.addAction(f"Ignore {quoted_word}", lambda: editor.ignore_word(word)).setEnabled(
            bool(editor.get_editable_clustering())
        )
        item = panel.workspace.current("clustering")
        if item and panel.workspace.get(corpus_id := item.extras.get("corpus")):
            menu.addAction(
                f"Show {quoted_word} in Context",
                lambda: panel.shell.go_to("corpus", corpus_id, search=word, all_forms=True),
            )

    def _get_comparison(self) -> object:
        return self._views.compare.comparison

    def _can_add_to_report(self) -> bool:
        query = self._views.compare.query
        return query is not None and query not in self._views.report.get_queries()

    def _add_to_report(self) -> None:
        if query := self._views.compare.query:
            self._views.report.add_query(query)
            self._panel.shell.show_status("Added to the report")

    def _classify_corpus(self) -> None:
        workspace = self._panel.workspace
        names = {item.id: item.name for item in reversed(workspace.items("corpus"))}
        if item := workspace.get(self._panel.dialogs.choose("Classify a Corpus", "Give topics to", names)):
            self._runs.classify_source(item.value, item.id)

    def _classify_text(self) -> None:
        if text := self._panel.dialogs.ask_text("Classify a Text", "Type or paste a text"):
            self._runs.classify_text(text)
