"""The Report view. Its settings are stored in the clustering item's extras, and so saved with the project."""

from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QLineEdit, QListWidget, QTextEdit, QVBoxLayout

from lmstudio.api.comparison import report
from lmstudio.core.coding.coding import Coding
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.comparison.report import Report
from lmstudio.core.comparison.report_base import DEFAULT_QUOTATION_COUNT, DEFAULT_SECTIONS, SECTIONS
from lmstudio.core.comparison.requests import ComparisonRequest
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.core.serialization.stored_names import create_instance, get_field_values
from lmstudio.core.topics.clustering import Clustering, Level
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.figure_dialog import edit_figure
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.quotation_picker import QuotationPicker, drop_stale_quotations
from lmstudio.gui.widgets.user_text import isolate_direction

_HELP_TEXT = (
    "Export it as a Word document, or as one web page that opens offline. The page's list of all documents "
    "shows the opening of every text."
)
_TOPIC_ONLY_SECTIONS = ("map", "labels", "documents")


def get_report_settings(item: Item | None) -> dict[str, Any]:
    """Return the keywords of `lmstudio.report` from the extras of `item`."""
    settings = item.extras.get("report", {}) if item else {}
    return {
        "by": [
            create_instance(ComparisonRequest, values | {"words": tuple(values["words"])})
            for values in settings.get("comparisons", ())
        ],
        "title": settings.get("title", ""),
        "notes": settings.get("notes", ""),
        "sections": settings.get("sections", DEFAULT_SECTIONS),
        "quotations": settings.get("quotations", DEFAULT_QUOTATION_COUNT),
    }


def create_report(
    result: Clustering | Coding, settings: dict[str, Any], progress: Progress
) -> Report | CodingReport:
    """Build the report of `result` from the `settings` of `get_report_settings`."""
    settings = {**settings, "quotations": drop_stale_quotations(result, settings["quotations"])}
    return report(result, progress=progress, **settings)


class ReportView(Card):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._workspace = session, session.workspace
        self._item_id: str | None = None
        self._level: Level = "topics"
        self.title, self.notes = QLineEdit(), QTextEdit(acceptRichText=False, tabChangesFocus=True)
        self.notes.setPlaceholderText("Your question, sources and conclusions")
        self.comparisons, self.quotations = QListWidget(), QuotationPicker(session)
        self._remove_button = create_button("Remove", self._remove_selected)
        self.sections = {name: QCheckBox(caption) for name, caption in SECTIONS.items()}
        text_column, section_column, columns = QVBoxLayout(), QVBoxLayout(), QHBoxLayout()
        for name, widget, factor in (
            ("Title", self.title, 0),
            ("Notes", self.notes, 3),
            ("Comparisons", self.comparisons, 2),
        ):
            widget.setAccessibleName(name)
            text_column.addWidget(Label(name, "heading"))
            text_column.addWidget(widget, factor)
        text_column.addLayout(row(self._remove_button, Label("Add one from Compare.", "muted"), None))
        section_column.addWidget(Label("Sections", "heading"))
        for check_box in self.sections.values():
            section_column.addWidget(check_box)
            check_box.clicked.connect(self._store_sections)
        section_column.addStretch()
        for box in (self.notes, self.comparisons, self.quotations.tree):
            box.setStyleSheet(
                "QTextEdit, QListWidget, QTreeWidget { border: 1px solid palette(mid) } "
                "QTreeWidget::item { padding: 2px 0 }"
            )
        columns.setSpacing(16)
        columns.addLayout(text_column, 2)
        columns.addLayout(section_column)
        columns.addWidget(self.quotations, 3)
        self.body.addLayout(columns, 1)
        figure_button = create_button("Figure of the shares…", self._edit_figure)
        self.footer = row(Label(_HELP_TEXT, "muted", wrap=True), figure_button)
        self.footer.setStretch(0, 1)
        self.body.addLayout(self.footer)
        self.title.textChanged.connect(lambda text: self._store_settings(title=text))
        self.notes.textChanged.connect(lambda: self._store_settings(notes=self.notes.toPlainText()))
        self.comparisons.currentRowChanged.connect(lambda index: self._remove_button.setEnabled(index >= 0))
        self.quotations.changed.connect(lambda quotations: self._store_settings(quotations=quotations))

    def get_queries(self) -> list[ComparisonRequest]:
        return list(get_report_settings(self._workspace.get(self._item_id))["by"])

    def show_item(self, item_id: str | None, default_title: str = "") -> None:
        self._item_id = item_id
        settings, result = get_report_settings(self._workspace.get(item_id)), self._get_result()
        title, notes = settings["title"], settings["notes"]
        for name, check_box in self.sections.items():
            check_box.setChecked(name in settings["sections"])
            check_box.setVisible(not (isinstance(result, Coding) and name in _TOPIC_ONLY_SECTIONS))
        self.sections["subtopics"].setVisible(isinstance(result, Clustering) and bool(result.subtopics))
        self.quotations.show_result(result, settings["quotations"], "subtopics" in settings["sections"])
        with QSignalBlocker(self.title), QSignalBlocker(self.notes):
            if (title, notes) != (self.title.text(), self.notes.toPlainText()):
                self.title.setText(title)
                self.notes.setPlainText(notes)
        self.title.setPlaceholderText(default_title)
        self.setEnabled(item_id is not None)
        self._list_queries()

    def set_level(self, level: Level) -> None:
        self._level = level
        self.show_item(self._item_id, self.title.placeholderText())

    def add_query(self, query: ComparisonRequest) -> None:
        self._set_queries([*self.get_queries(), query])

    def _get_result(self) -> Clustering | Coding | None:
        item = self._workspace.get(self._item_id)
        if item and isinstance(item.value, Clustering):
            return item.value.at_level(self._level)
        return item.value if item and isinstance(item.value, Coding) else None

    def _edit_figure(self) -> None:
        if result := self._get_result():
            edit_figure(self._session, result, "shares")

    def _store_sections(self) -> None:
        sections = [name for name, check_box in self.sections.items() if check_box.isChecked()]
        self._store_settings(sections=sections)
        self.show_item(self._item_id, self.title.placeholderText())

    def _remove_selected(self) -> None:
        queries = self.get_queries()
        del queries[self.comparisons.currentRow()]
        self._set_queries(queries)

    def _set_queries(self, queries: list[ComparisonRequest]) -> None:
        self._store_settings(comparisons=[get_field_values(query) for query in dict.fromkeys(queries)])
        self._list_queries()

    def _list_queries(self) -> None:
        self.comparisons.clear()
        for query in self.get_queries():
            subject = isolate_direction(", ".join(query.words)) or (
                "Codes" if isinstance(self._get_result(), Coding) else "Topics"
            )
            step = f", step {query.step}" * bool(query.step)
            self.comparisons.addItem(f"{subject} by {isolate_direction(query.by)}{step}")
        self._remove_button.setEnabled(False)

    def _store_settings(self, **settings: Any) -> None:
        if item := self._workspace.get(self._item_id):
            settings = item.extras.get("report", {}) | settings
            self._workspace.update(item.id, extras=item.extras | {"report": settings})
