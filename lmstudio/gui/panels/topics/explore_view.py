"""The Explore view: the topic tree, the map and the documents, linked by one selection."""

from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from lmstudio.core.comparison.document_query import UNASSIGNED_ID, DocumentQuery, Scope, Subset
from lmstudio.core.messages import format_count
from lmstudio.core.topics.topic_model import Topic
from lmstudio.gui.panels.topics.document_list import DocumentList
from lmstudio.gui.panels.topics.map_view import MapView
from lmstudio.gui.panels.topics.search_box import SearchBox
from lmstudio.gui.panels.topics.topic_details import TopicDetails
from lmstudio.gui.panels.topics.topic_list import TopicList
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.layout import create_splitter
from lmstudio.gui.widgets.user_text import quote_name

_MAX_QUOTED_LENGTH = 40


class ExploreView(QWidget):
    """The selection is some topics, or a subset from a search or the map. The parent lays out `search`."""

    changed = Signal()
    activation_requested = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.view_model: TopicsViewModel | None = None
        # Details that opened for a document close with its deselection, unless the user changed the tab.
        self._is_details_transient = False
        self.topics, self.details = TopicList(shell), TopicDetails(shell)
        self.map, self.documents, self.search = MapView(shell), DocumentList(shell), SearchBox(shell.jobs)
        self.tree, self.attribution = self.topics.tree, self.details.attribution
        left = create_splitter((self.topics, 1), (self.details, 1), vertical=True)
        right = create_splitter((self.map, 5), (self.documents, 3), vertical=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_splitter((left, 2), (right, 3)))
        self.details.hide()
        self.topics.details_button.toggled.connect(self.details.setVisible)
        self.topics.details_button.toggled.connect(self._update_selected_document)
        self.details.tabs.currentChanged.connect(self._update_selected_document)
        self.topics.details_button.clicked.connect(self._keep_details_open)
        self.details.tabs.tabBarClicked.connect(self._keep_details_open)
        self.details.distinctiveness_changed.connect(self.topics.set_distinctiveness)
        self.details.examples.source_clicked.connect(self.open_document)
        self.tree.selection_changed.connect(lambda: self.select_topics(self.tree.selected_ids))
        self.map.canvas.label_clicked.connect(lambda topic_id: self.select_topics([topic_id]))
        self.map.canvas.selection_cleared.connect(self.clear_selection)
        self.map.document_selected.connect(self.open_document)
        self.map.subset_selected.connect(self.show_subset)
        self.search.matches_changed.connect(self._on_matches_changed)
        self.documents.listing_changed.connect(self._on_listing_changed)
        self.documents.selection_changed.connect(self._update_selected_document)
        self.documents.table.row_selected.connect(lambda _: self.show_details(self.attribution))

    @property
    def has_selection(self) -> bool:
        query = self.documents.query
        return bool(query.topic_ids or query.subset)

    def show_result(self, view_model: TopicsViewModel | None) -> None:
        previous, self.view_model = self.view_model, view_model
        old, new = (state.fitted if state else None for state in (previous, view_model))
        is_same_item = bool(previous and view_model and previous.item_id == view_model.item_id)
        is_edit = bool(is_same_item and old and new and old.corpus.sentences is new.corpus.sentences)
        self.search.set_clustering(view_model.clustering if view_model else None)
        self.topics.show_topics(view_model)
        self.map.show_result(view_model)
        query = self.documents.query
        if not is_edit:
            self.search.reset()
            self.topics.show_counts(None)
            query = DocumentQuery()
        if view_model and not view_model.clustering and not is_same_item:
            self.tree.select_topics([view_model.model.topics[0].id])
            self.show_details(self.details.words_tab)
        query = replace(query, topic_ids=tuple(self.tree.selected_ids))
        self.documents.show_result(view_model, query, is_edit=is_edit)
        self._update_topic_details()

    def get_selected_topics(self) -> list[Topic]:
        """Return the selected topics and subtopics, in order of selection."""
        nodes = {topic.id: topic for topic in self.view_model.model.nodes} if self.view_model else {}
        return [nodes[topic_id] for topic_id in self.tree.selected_ids if topic_id in nodes]

    def select_topics(self, topic_ids: list[int], selected_row: int | None = None) -> None:
        if topic_ids != self.tree.selected_ids:
            self.tree.select_topics(topic_ids)
        self.search.reset()
        # The ids may come from rows that an edit is about to replace.
        valid_ids = {UNASSIGNED_ID, *(topic.id for topic in self.get_selected_topics())}
        ids = tuple(topic_id for topic_id in topic_ids if topic_id in valid_ids)
        scope = self.documents.query.scope
        scope = scope if selected_row is None or scope is Scope.BORDERLINE else Scope.TYPICAL
        self.documents.show_query(DocumentQuery(ids, scope), selected_row)
        self._update_topic_details()

    def clear_selection(self) -> None:
        self.select_topics([])

    def show_subset(self, subset: Subset) -> None:
        if not subset.query:
            self.search.reset()
        self.tree.select_topics([])
        self.documents.show_query(DocumentQuery((), self.documents.query.scope, subset))
        self._update_topic_details()
        self.activation_requested.emit()

    def open_document(self, row: int) -> None:
        """Select and explain `row` of `clustering.fitted`, switching to its topic if it is not listed."""
        if self.view_model and (fitted := self.view_model.fitted):
            if not self.documents.select_row(row):
                subtopic_id, topic_id = fitted.documents.select("subtopic", "topic").row(row)
                self.select_topics([subtopic_id or topic_id or UNASSIGNED_ID], row)
            self.activation_requested.emit()
            self.show_details(self.attribution)

    def show_details(self, tab: QWidget) -> None:
        if self.details.isHidden():
            self._is_details_transient = True
        self.details.tabs.setCurrentWidget(tab)
        self.topics.details_button.setChecked(True)

    def find_similar(self) -> None:
        """List the documents that resemble the selected ones."""
        texts = self.documents.get_selected_rows()["text"]
        text = " ".join(texts[0].split())
        quotation = quote_name(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "…")
        description = quotation if len(texts) == 1 else f"the {format_count(len(texts), 'selected text')}"
        self.search.find_similar(self.documents.get_rows(min_selected=1), description)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.has_selection:
            self.clear_selection()
        else:
            super().keyPressEvent(event)

    def _keep_details_open(self) -> None:
        self._is_details_transient = False

    def _on_matches_changed(self, subset: Subset | None) -> None:
        if subset:
            self.show_subset(subset)
        elif self.documents.query.subset:
            self.clear_selection()

    def _on_listing_changed(self) -> None:
        query = self.documents.displayed_query
        is_filtered = query.subset or query.topic_ids or query.scope is Scope.PINNED
        self.map.set_highlight(self.documents.get_rows() if is_filtered else None, query.topic_ids)
        self.topics.show_counts(query.subset.rows if query.subset else None)
        if (
            self.documents.get_selected_row() is None
            and self.details.tabs.currentWidget() is self.attribution
        ):
            self.details.tabs.setCurrentIndex(0 if self.details.tabs.isTabEnabled(0) else 1)
            if self._is_details_transient:
                self.topics.details_button.setChecked(False)
                self._is_details_transient = False
        self._update_selected_document()

    def _update_topic_details(self) -> None:
        self.details.show_topic(self.view_model, next(iter(self.get_selected_topics()), None))
        self.changed.emit()

    def _update_selected_document(self) -> None:
        clustering = self.view_model.clustering if self.view_model else None
        row, is_whole = (
            self.documents.get_selected_row(),
            self.documents.displayed_query.lists_whole_documents,
        )
        self.map.select_row(None if is_whole else row)
        if self.details.isHidden() or self.details.tabs.currentWidget() is not self.attribution:
            row = None
        if clustering and is_whole and row is not None:
            self.attribution.show_shares(clustering, row)
        else:
            self.attribution.show_document(clustering.fitted if clustering else None, row)
        self.changed.emit()
