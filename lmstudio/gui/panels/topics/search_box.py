"""The search field of the Topics panel."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QSizePolicy

from lmstudio.api.search import get_search_index
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.document_query import Subset
from lmstudio.core.progress import Progress
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.encoder_registry import EncoderStatus
from lmstudio.core.topics.preprocessing import rank_encoders_by_language
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.user_text import format_tooltip, quote_name

_DEBOUNCE_MS = 250
_TOOLTIP = "Search all topics by meaning and by words. A phrase in double quotes must occur literally."


class SearchBox(QLineEdit):
    """Searches a clustering as the user types, or for documents like given ones."""

    matches_changed = Signal(object)  # a Subset, or None if the field was cleared
    encoder_suggested = Signal(object)  # an EncoderStatus that would add search by meaning, or None

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(placeholderText="Search the documents", clearButtonEnabled=True)
        self._jobs = jobs
        self._clustering: Clustering | None = None
        self.setAccessibleName("Search the documents")
        self.setToolTip(format_tooltip(_TOOLTIP))
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self.run_search)
        self.textEdited.connect(lambda text: self._timer.start() if text else self.run_search())
        self.returnPressed.connect(self.run_search)

    def sizeHint(self) -> QSize:
        return QSize(26 * self.fontMetrics().averageCharWidth(), super().sizeHint().height())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.text():
            self.clear()
            self.run_search()
        else:
            super().keyPressEvent(event)

    def set_clustering(self, clustering: Clustering | None) -> None:
        self._clustering = clustering
        self.setEnabled(clustering is not None)

    def reset(self) -> None:
        """Clear the field and cancel any search, without emitting `matches_changed`."""
        self._timer.stop()
        self._jobs.cancel_key(self)
        self.clear()
        self.encoder_suggested.emit(None)

    def run_search(self, encoder: EncoderStatus | None = None) -> None:
        """Search for the field's text. `encoder` first encodes a clustering that has no embeddings."""
        self._timer.stop()
        clustering, query = self._clustering, self.text().strip()
        if not (clustering and query):
            self.reset()
            self.matches_changed.emit(None)
            return

        def find_matches(progress: Progress) -> tuple[Subset, EncoderStatus | None]:
            index = get_search_index(clustering, progress, encoder=encoder)
            result = index.search(query)
            description = f"{'like' if index.encoder else 'matching'} {quote_name(query)}, closest first"
            candidates = [] if index.encoder else rank_encoders_by_language(clustering.fitted.corpus)
            suggestion = max(candidates, key=lambda status: status.installed, default=None)
            return Subset(description, result.rows[result.is_match], query, result.words), suggestion

        self._start_job("Encoding the documents" if encoder else "Searching", find_matches)

    def find_similar(self, rows: IntArray, description: str) -> None:
        """Find the documents like `rows`, which `description` names."""
        if (clustering := self._clustering) is None:
            return

        def find_matches(progress: Progress) -> tuple[Subset, None]:
            result = get_search_index(clustering, progress).find_similar(rows)
            return Subset(f"like {description}, closest first", result.rows[result.is_match]), None

        self.reset()
        self._start_job("Searching", find_matches)

    def _start_job(self, title: str, work: Callable[[Progress], tuple[Subset, EncoderStatus | None]]) -> None:
        def emit_result(result: tuple[Subset, EncoderStatus | None]) -> None:
            self.matches_changed.emit(result[0])
            self.encoder_suggested.emit(result[1])

        self._jobs.run(title, work, emit_result, key=self)
