"""The card with the tree of topics and subtopics."""

import math
import re

import numpy as np
from PySide6.QtWidgets import QPushButton

from lmstudio.charts.style import LIGHT, get_series_color
from lmstudio.charts.topic_charts import STABILITY_CAPTION, format_stability
from lmstudio.core.arrays import IntArray
from lmstudio.core.comparison.document_query import UNASSIGNED_ID
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress
from lmstudio.core.topics.topic_model import DEFAULT_DISTINCTIVENESS, Topic
from lmstudio.gui.panels.topics.topic_tree import TopicTree, TreeRow
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.session.jobs import run_lookup
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card
from lmstudio.gui.widgets.user_text import format_tooltip, isolate_direction

_WORD_COUNT = 10
_HINT = "Drag a topic onto another to regroup. Right-click to rename, merge or split."


class TopicList(Card):
    def __init__(self, shell: Shell) -> None:
        super().__init__("Topics")
        self._jobs = shell.jobs
        self._view_model: TopicsViewModel | None = None
        self._counted_rows: IntArray | None = None
        self._distinctiveness = DEFAULT_DISTINCTIVENESS
        self.tree, self._hint = TopicTree(), Label(_HINT, "muted", wrap=True)
        self.details_button = QPushButton("Details")
        self.details_button.setCheckable(True)
        self.details_button.setProperty("role", "link")
        self.details_button.setToolTip(format_tooltip("The selected topic's examples, words and keywords."))
        self.add_heading_widgets(self.details_button)
        self.body.addWidget(self.tree, 1)
        self.body.addWidget(self._hint)
        self.details_button.toggled.connect(self._update_labels)
        self.show_topics(None)

    def show_topics(self, view_model: TopicsViewModel | None) -> None:
        """List the topics of `view_model`, preserving the selection if it is an edit of the same item."""
        previous, self._view_model = self._view_model, view_model
        if not (view_model and previous and view_model.item_id == previous.item_id):
            self.tree.placeholder = "" if view_model else "Press Cluster to group the documents by topic."
            self.tree.selected_ids, self._counted_rows = [], None
            self.tree.show_rows([])
        if view_model:
            valid_ids = {topic.id for topic in view_model.model.nodes}
            valid_ids |= {UNASSIGNED_ID} if _count_unassigned(view_model) else set()
            self.tree.selected_ids = [key for key in self.tree.selected_ids[:1] if key in valid_ids]
        self.tree.is_editable = bool(view_model and view_model.clustering)
        self.details_button.setEnabled(view_model is not None)
        self._update_labels()
        self._load_rows()

    def show_counts(self, rows: IntArray | None) -> None:
        """Show how many of `rows` each topic has, or the topics' shares if `rows` is None."""
        self._counted_rows, counts = rows, None
        if rows is not None and self._view_model and (fitted := self._view_model.fitted):
            documents = fitted.documents.select("topic", "subtopic")[rows]
            counts = dict(documents["topic"].fill_null(UNASSIGNED_ID).value_counts().rows())
            counts |= dict(documents["subtopic"].drop_nulls().value_counts().rows())
        self.tree.show_counts(counts)
        self._update_labels()

    def set_distinctiveness(self, distinctiveness: float) -> None:
        self._distinctiveness = distinctiveness
        self._load_rows()

    def _update_labels(self) -> None:
        view_model = self._view_model
        heading = "Topics and subtopics" if view_model and view_model.model.subtopics else "Topics"
        if view_model and self._counted_rows is not None:
            heading = f"Topics of the {format_count(len(self._counted_rows), view_model.unit)} listed"
        self.set_heading(heading)
        self._hint.setVisible(self.tree.is_editable and not self.details_button.isChecked())

    def _load_rows(self) -> None:
        view_model, distinctiveness = self._view_model, self._distinctiveness
        self._jobs.cancel_key(self)
        if view_model:
            run_lookup(
                self._jobs,
                self,
                lambda progress: _build_rows(view_model, distinctiveness, progress),
                self._show_rows,
            )

    def _show_rows(self, rows: list[TreeRow]) -> None:
        self.tree.show_rows(rows)
        self.show_counts(self._counted_rows)


def _count_unassigned(view_model: TopicsViewModel) -> int:
    return view_model.fitted.documents["topic"].null_count() if view_model.fitted else 0


def _build_rows(view_model: TopicsViewModel, distinctiveness: float, progress: Progress) -> list[TreeRow]:
    model, fitted, sizes = view_model.model, view_model.fitted, dict[int, int]()
    for level in (fitted.finest, fitted) if fitted else ():
        sizes |= {topic.id: int(size) for topic, size in zip(level.topics, level.sizes, strict=True)}
    for flat_model in () if fitted else (model.finest, model):
        counts = flat_model.mixture.document_counts
        sizes |= {topic.id: round(count) for topic, count in zip(flat_model.topics, counts, strict=True)}

    def build_row(topic: Topic, stability: float = math.nan) -> TreeRow:
        progress("Ranking words")
        words = [entry.word for entry in model.get_top_words(topic.id, _WORD_COUNT, distinctiveness)]
        name_words = re.findall(r"[\w'-]+", topic.name.lower())
        rating = "" if math.isnan(stability) else format_stability(stability)
        tooltip_lines = [
            f"{topic.id}. {isolate_direction(topic.name)}",
            format_count(sizes[topic.id], view_model.unit) + ", edited" * topic.is_edited,
            isolate_direction(", ".join(words)),
            *["New: its documents were added later, and fit no earlier topic."] * topic.is_new,
            *[f"Stability {rating}: {STABILITY_CAPTION}"] * bool(rating),
        ]
        return TreeRow(
            topic.id,
            topic.parent,
            topic.name,
            get_series_color(model.get_topic(topic.parent or topic.id).color_index),
            sizes[topic.id],
            " ".join(word for word in words if word.lower() not in name_words),
            "new" if topic.is_new else "unstable" * rating.endswith("unstable"),
            "\n".join(tooltip_lines),
        )

    stabilities = view_model.clustering.stability if view_model.clustering else None
    stabilities = np.full(len(model.topics), np.nan) if stabilities is None else stabilities
    rows = []
    for topic, stability in zip(model.topics, stabilities, strict=True):
        rows += [build_row(topic, stability), *map(build_row, model.get_subtopics(topic.id))]
    if count := _count_unassigned(view_model):
        rows.append(TreeRow(UNASSIGNED_ID, None, "No topic", LIGHT.border, count))
    return rows
