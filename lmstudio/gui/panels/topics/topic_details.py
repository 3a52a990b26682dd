"""The tabs that describe the selected topic and the selected document."""

import polars as pl
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSlider, QTabWidget, QVBoxLayout, QWidget

from lmstudio.api.comparison import topic_keywords
from lmstudio.charts.style import get_series_color
from lmstudio.core.comparison.excerpts import select_examples
from lmstudio.core.serialization.stored_names import get_field_values
from lmstudio.core.topics.topic_model import DEFAULT_DISTINCTIVENESS, Topic
from lmstudio.gui.panels.topics.attribution_card import AttributionCard
from lmstudio.gui.panels.topics.view_model import TopicsViewModel
from lmstudio.gui.session.jobs import run_lookup
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column
from lmstudio.gui.widgets.text_views import ExcerptList
from lmstudio.gui.widgets.user_text import format_tooltip

_MAX_WORDS, _EXAMPLE_COUNT, _SLIDER_STEPS = 200, 5, 10
_NO_TOPIC_TEXT = "Select a topic."
_WORD_COLUMNS = (
    Column("word"),
    Column("count", "Uses", ",.0f", bar=True, color="color", tip="How often the topic's documents use it."),
    Column(
        "probability", "p(w | topic)", ".5f", tip="(uses + λ) ÷ (all the topic's uses + λ × distinct words)"
    ),
    Column("share", format=".0%", tip="The topic's part of all uses of the word."),
)
_KEYWORD_COLUMNS = (
    Column("word", "Word or phrase"),
    Column("g2", "G²", ",.1f", bar=True, tip="The evidence that this topic uses it more than the others."),
    Column("log_ratio", format=".1f", tip="1 is twice as often as in the other topics, and 2 four times."),
    Column("count", "Uses"),
    Column("count_against", "In other topics", muted=True),
    Column("documents", tip="How many of the topic's documents or passages have it."),
    Column("beyond_chance"),
)


class TopicDetails(Card):
    """Only the contents of the visible tab are computed."""

    distinctiveness_changed = Signal(float)

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._jobs = shell.jobs
        self._view_model: TopicsViewModel | None = None
        self._topic: Topic | None = None
        self.examples, self.attribution = ExcerptList("The topic's typical passages"), AttributionCard(shell)
        self.examples.setPlaceholderText(_NO_TOPIC_TEXT)
        self.words = DataTable("The topic's words", _WORD_COLUMNS, empty=_NO_TOPIC_TEXT)
        self.keywords = DataTable("The topic's keywords", _KEYWORD_COLUMNS)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, _SLIDER_STEPS)
        self.slider.setPageStep(2)
        self.slider.setValue(round(DEFAULT_DISTINCTIVENESS * _SLIDER_STEPS))
        self.slider.setAccessibleName("Frequent or distinctive words")
        self.slider.setToolTip(
            format_tooltip("From the words that a topic uses most to those that only it uses.")
        )
        self.words_tab = QWidget()
        layout = QVBoxLayout(self.words_tab)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.words, 1)
        layout.addLayout(row(Label("frequent", "muted"), self.slider, Label("distinctive", "muted")))
        self.attribution.setProperty("role", "flat")
        self.attribution.body.setContentsMargins(0, 6, 0, 0)
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setElideMode(Qt.TextElideMode.ElideRight)
        self.tabs.setAccessibleName("Details")
        self.tabs.addTab(self.examples, "Examples")
        self.tabs.addTab(self.words_tab, "Words")
        self.tabs.addTab(self.keywords, "Keywords")
        self.tabs.addTab(self.attribution, "Document")
        self.body.setContentsMargins(12, 2, 12, 8)
        self.body.addWidget(self.tabs, 1)
        self.tabs.currentChanged.connect(self._load_current_tab)
        self.slider.valueChanged.connect(self._load_current_tab)
        self.slider.valueChanged.connect(
            lambda value: self.distinctiveness_changed.emit(value / _SLIDER_STEPS)
        )

    def get_selected_word(self) -> str:
        """Return the word selected in the current tab, or an empty string."""
        table = self.words if self.words.isVisible() else self.keywords
        row_index = table.get_selected_row() if table.isVisible() else None
        return "" if row_index is None else str(table.frame["word"][row_index])

    def show_topic(self, view_model: TopicsViewModel | None, topic: Topic | None) -> None:
        self._view_model, self._topic = view_model, topic
        for view in (self.examples, self.keywords):
            self.tabs.setTabEnabled(
                self.tabs.indexOf(view), not view_model or view_model.clustering is not None
            )
        self._load_current_tab()

    def showEvent(self, event: QShowEvent) -> None:
        self._load_current_tab()

    def _load_current_tab(self) -> None:
        view_model, topic, current_tab = self._view_model, self._topic, self.tabs.currentWidget()
        self._jobs.cancel_key(self)
        self.keywords.empty = "" if topic else _NO_TOPIC_TEXT
        self.keywords.set_frame(None)
        if view_model is None or topic is None or not self.isVisible() or current_tab is self.attribution:
            self.words.set_frame(None)
            self.examples.show_excerpts(())
            return
        model, distinctiveness = view_model.model, self.slider.value() / _SLIDER_STEPS
        color = get_series_color(model.get_topic(topic.parent or topic.id).color_index)

        def build_word_table(_: object) -> pl.DataFrame:
            top_words = model.get_top_words(topic.id, _MAX_WORDS, distinctiveness)
            return pl.DataFrame([get_field_values(word) | {"color": color} for word in top_words])

        if view_model.clustering is None or current_tab is self.words_tab:
            run_lookup(self._jobs, self, build_word_table, self.words.set_frame)
            return
        clustering = view_model.clustering.finest if topic.parent else view_model.clustering
        if current_tab is self.examples:
            run_lookup(
                self._jobs,
                self,
                lambda _: select_examples(clustering.fitted, topic, _EXAMPLE_COUNT),
                lambda excerpts: self.examples.show_excerpts(excerpts, color),
            )
        else:
            self._jobs.run(
                "Finding keywords",
                lambda progress: topic_keywords(clustering, topic.id, top=_MAX_WORDS, progress=progress),
                self.keywords.set_frame,
                on_error=lambda error: setattr(self.keywords, "empty", str(error)),
                key=self,
            )
