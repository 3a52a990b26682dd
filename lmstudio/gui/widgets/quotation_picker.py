"""The list in which the user chooses a report's quotations."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSpinBox, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from lmstudio.api.comparison import report
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.excerpts import Excerpt
from lmstudio.core.comparison.report_base import DEFAULT_QUOTATION_COUNT, MAX_QUOTATION_COUNT
from lmstudio.core.progress import Progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.topic_model import Topic
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_CANDIDATE_COUNT = 8

# Each topic or code, with its candidate excerpts and whether each is selected.
type _Candidates = list[tuple[Topic, list[tuple[Excerpt, bool]]]]


def drop_stale_quotations(result: Clustering | Coding, quotations: int | list[str]) -> int | list[str]:
    """Remove from `quotations` the ids that a later run removed or left without a topic."""
    if isinstance(quotations, int):
        return quotations
    if isinstance(result, Coding):
        ids = result.corpus.documents["id"]
    else:
        ids = result.fitted.corpus.documents["id"].filter(result.fitted.assignments != NO_TOPIC)
    return ids.filter(ids.is_in(quotations)).to_list()


class QuotationPicker(QWidget):
    """Emits `changed` with a count per topic, or with the checked ids once the user toggles a quotation."""

    changed = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._jobs = session.jobs
        self._result: Clustering | Coding | None = None
        self._quotations: int | list[str] = DEFAULT_QUOTATION_COUNT
        self._has_subtopics = self._is_stale = False
        self.count_box = QSpinBox(maximum=MAX_QUOTATION_COUNT, value=DEFAULT_QUOTATION_COUNT, suffix=" each")
        self.count_box.setAccessibleName("Number of quotations")
        self.count_box.setToolTip(format_tooltip("From 2 up, a topic also gets a borderline quotation."))
        self._reset_button = create_button("Reset", self._select_by_count, tip="Choose them automatically.")
        self.tree = QTreeWidget()
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(True)
        self.tree.setAccessibleName("Quotations")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row(Label("Quotations", "heading"), None, self.count_box, self._reset_button))
        layout.addWidget(self.tree)
        self.count_box.valueChanged.connect(self._select_by_count)
        self.tree.itemChanged.connect(self._on_item_toggled)
        self._update_controls()

    def show_result(
        self, result: Clustering | Coding | None, quotations: int | list[str], has_subtopics: bool
    ) -> None:
        """List the quotations of `result`, under each subtopic if `has_subtopics`."""
        if result is not self._result or (quotations, has_subtopics) != (
            self._quotations,
            self._has_subtopics,
        ):
            self._result, self._quotations, self._has_subtopics = result, quotations, has_subtopics
            self._is_stale = True
            self._jobs.cancel_key(self)
            self.tree.clear()
            self._update_controls()
            self._start_listing()

    def showEvent(self, event: QShowEvent) -> None:
        self._start_listing()

    def _update_controls(self) -> None:
        self.count_box.setEnabled(isinstance(self._quotations, int))
        self._reset_button.setEnabled(not isinstance(self._quotations, int))
        if isinstance(self._quotations, int):
            with QSignalBlocker(self.count_box):
                self.count_box.setValue(self._quotations)

    def _select_by_count(self) -> None:
        self.show_result(self._result, self.count_box.value(), self._has_subtopics)
        self.changed.emit(self._quotations)

    def _start_listing(self) -> None:
        if self._is_stale and self.isVisible() and (result := self._result):
            self._is_stale, quotations = False, self._quotations
            section = "subtopics" if self._has_subtopics else "topics"
            self._jobs.run(
                "Choosing quotations",
                lambda progress: _list_candidates(result, quotations, section, progress),
                self._show_candidates,
                key=self,
            )

    def _show_candidates(self, candidates: _Candidates) -> None:
        with QSignalBlocker(self.tree):
            topic_items: dict[int | None, QTreeWidgetItem] = {}
            font = self.tree.font()
            font.setBold(True)
            for topic, excerpts in candidates:
                ancestor = topic_items.get(topic.parent, self.tree.invisibleRootItem())
                parent = topic_items[topic.id] = QTreeWidgetItem(ancestor, [isolate_direction(topic.name)])
                parent.setFont(0, font)
                for excerpt, is_selected in excerpts:
                    item = QTreeWidgetItem(parent, [isolate_direction(" ".join(excerpt.text.split()))])
                    item.setToolTip(0, format_tooltip(f"{excerpt.text}\n{excerpt.id}"))
                    item.setData(0, Qt.ItemDataRole.UserRole, excerpt.id)
                    item.setCheckState(0, Qt.CheckState.Checked if is_selected else Qt.CheckState.Unchecked)
        self.tree.expandAll()

    def _on_item_toggled(self) -> None:
        items = self.tree.findItems("", Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive)
        self._quotations = [
            item.data(0, Qt.ItemDataRole.UserRole)
            for item in items
            if item.checkState(0) == Qt.CheckState.Checked
        ]
        self._update_controls()
        self.changed.emit(self._quotations)


def _list_candidates(
    result: Clustering | Coding, quotations: int | list[str], section: str, progress: Progress
) -> _Candidates:
    """Return the selected quotations of each topic or code, followed by unselected alternatives."""
    selected, alternatives = (
        report(result, sections=section, quotations=choice).select_quotations(progress)
        for choice in (drop_stale_quotations(result, quotations), _CANDIDATE_COUNT)
    )
    selected_texts = {excerpt.text for excerpts in selected.values() for excerpt in excerpts}
    selected_ids = {excerpt.id for excerpts in selected.values() for excerpt in excerpts}
    return [
        (
            topic,
            [(excerpt, True) for excerpt in excerpts]
            + [
                (excerpt, False)
                for excerpt in alternatives[topic]
                if excerpt.id not in selected_ids and excerpt.text not in selected_texts
            ],
        )
        for topic, excerpts in selected.items()
    ]
