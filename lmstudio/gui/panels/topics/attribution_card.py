"""The attribution of a document's topic: its text, with each word colored by the topic that it favors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QSizeF, Qt
from PySide6.QtWidgets import QSizePolicy

from lmstudio.api.topics import explain_document, explain_text
from lmstudio.charts.style import get_series_color
from lmstudio.core.errors import LmstudioError
from lmstudio.core.messages import format_count
from lmstudio.core.topics.attribution import RESIDUAL_LABEL, Why
from lmstudio.core.topics.clustering import Clustering
from lmstudio.core.topics.result_tables import OUTLIER_REASON
from lmstudio.core.topics.topic_model import TopicModel
from lmstudio.gui.session.jobs import run_lookup
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.text_views import Highlight, HighlightedText
from lmstudio.gui.widgets.user_text import Utf16Offsets, format_tooltip, isolate_direction, quote_name

# Characters per page. Qt lays out text on the GUI thread, so long documents are paginated.
_PAGE_LENGTH = 6000
# In nats: smaller terms than the first are not colored, and the opacity saturates at the second.
_MIN_COLORED_TERM, _SATURATION_TERM = 0.25, 4.0
_FORMULA_TOOLTIP = (
    "Each word adds log p(word | topic) − log p(word | runner-up), and the prior adds the same for p(topic). "
    "With an encoder, each word adds its part of the meaning too, and the rest of the text has one term."
)


@dataclass(frozen=True, eq=False)
class _CardContent:
    heading: str
    text: str
    attribution: Why | None = None
    posterior: float = 1


class AttributionCard(Card):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._jobs = shell.jobs
        self._content, self._page = _CardContent("", ""), 0
        self.text, self.legend = HighlightedText("The document's text", 1.1), HighlightedText("Legend")
        self.legend.document().documentLayout().documentSizeChanged.connect(self._fit_legend)
        self.legend.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.legend.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.formula_label = Label("", "muted", wrap=True)
        self.formula_label.setToolTip(format_tooltip(_FORMULA_TOOLTIP))
        self._previous_button = create_button("‹ Back", lambda: self._show_page(self._page - 1), "link")
        self._next_button = create_button("", lambda: self._show_page(self._page + 1), "link")
        self.body.addWidget(self.text, 1)
        footer = row(self.legend, self._previous_button, self._next_button)
        footer.setStretch(0, 1)
        self.body.addLayout(footer)
        self.body.addWidget(self.formula_label)
        self.body.setSpacing(3)
        self.show_document(None, None)

    def show_document(self, clustering: Clustering | None, row: int | None) -> None:
        if clustering is None or row is None:
            self._jobs.cancel_key(self)
            self._show_content(_CardContent("Select a document to see why it is in its topic", ""))
        else:
            run_lookup(
                self._jobs, self, lambda _: _create_document_content(clustering, row), self._show_content
            )

    def show_shares(self, clustering: Clustering, row: int) -> None:
        """Show the topic shares of the document at `row`, which was split into passages."""
        self._jobs.cancel_key(self)
        name, shares = isolate_direction(clustering.documents["id"][row]), clustering.shares[row]
        self._show_content(_CardContent(f"The topics of {name}, by their share of its passages", ""))
        text, highlights = "", []
        for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
            topic, share = clustering.topics[index], f"{shares[index]:.0%}"
            start = Utf16Offsets(text).to_qt(len(text))
            highlights.append(
                Highlight(start, start + len(share), get_series_color(topic.color_index), 0.4, False)
            )
            text += f"{share}\t{isolate_direction(topic.name)}\n"
        self.text.show_text(text, highlights)

    def show_text(self, model: TopicModel, text: str, on_error: Callable[[LmstudioError], object]) -> None:
        def create_content(_: object) -> _CardContent:
            attribution = explain_text(model, text)
            if attribution and attribution.is_outlier:
                return _create_content(model, "this text", text, None, OUTLIER_REASON)
            return _create_content(model, "this text", text, attribution, "the topics use none of its words")

        self._jobs.run("Classifying", create_content, self._show_content, on_error=on_error, key=self)

    def _fit_legend(self, size: QSizeF) -> None:
        self.legend.setFixedHeight(math.ceil(size.height()))

    def _show_content(self, content: _CardContent) -> None:
        self._content, attribution = content, content.attribution
        self.set_heading(content.heading)
        self.legend.show_text(*(_create_legend(attribution) if attribution else ("", [])))
        self.formula_label.setText(
            _format_margin_formula(attribution, content.posterior) if attribution else ""
        )
        self._show_page(0)

    def _show_page(self, page: int) -> None:
        text, attribution = self._content.text, self._content.attribution
        self._page, page_count = page, max(math.ceil(len(text) / _PAGE_LENGTH), 1)
        start, end = _find_page_start(text, page), _find_page_start(text, page + 1)
        self.text.show_text(
            text[start:end], _create_highlights(attribution, start, end) if attribution else []
        )
        self._previous_button.setVisible(page > 0)
        self._next_button.setVisible(page + 1 < page_count)
        self._next_button.setText(f"Part {page + 2:,} of {page_count:,} ›")


def _create_document_content(clustering: Clustering, row: int) -> _CardContent:
    record, text = clustering.documents.row(row, named=True), clustering.corpus.documents["text"][row]
    content = _create_content(
        clustering.model,
        isolate_direction(record["id"]),
        text,
        explain_document(clustering, row),
        record["reason"],
    )
    is_pinned = record["pinned"] and clustering.origin != "learnt"
    return replace(content, heading=content.heading + " (pinned)" * is_pinned)


def _create_content(
    model: TopicModel, name: str, text: str, attribution: Why | None, reason: str
) -> _CardContent:
    if attribution is None:
        return _CardContent(f"No topic for {name}: {reason}", text)
    if attribution.topic is attribution.runner_up:
        return _CardContent(f"No other topic has any document, so {name} is in this one", text)
    return _CardContent(
        f"Why {name} is in {quote_name(attribution.topic.name)}",
        text,
        attribution,
        float(attribution.posterior[model.get_topic_index(attribution.topic.id)]),
    )


def _find_page_start(text: str, page: int) -> int:
    """Return the offset of `page` in `text`, moved back to a word boundary within 100 characters."""
    offset = page * _PAGE_LENGTH
    if not 0 < offset < len(text):
        return min(offset, len(text))
    return text.rfind(" ", offset - 100, offset) + 1 or offset


def _create_highlights(attribution: Why, start: int, end: int) -> list[Highlight]:
    offsets, highlights = Utf16Offsets(attribution.text[start:end]), []
    topic_styles = [
        (get_series_color(topic.color_index), quote_name(topic.name))
        for topic in (attribution.topic, attribution.runner_up)
    ]
    for index in np.flatnonzero((attribution.starts >= start) & (attribution.ends <= end)).tolist():
        term, word = float(attribution.terms[index]), attribution.words[index]
        (color, favored_name), (_, other_name) = topic_styles[:: 1 if term >= 0 else -1]
        opacity = 0.08 + 0.44 * min(abs(term) / _SATURATION_TERM, 1) if abs(term) >= _MIN_COLORED_TERM else 0
        odds = f"{favored_name} {math.exp(min(abs(term), 30)):,.1f} times as likely, against {other_name}"
        tip = f"{isolate_direction(word)} makes {odds}, so it adds {term:+.2f}."
        span = (
            offsets.to_qt(int(bounds[index]) - start) for bounds in (attribution.starts, attribution.ends)
        )
        highlights.append(Highlight(next(span), next(span), color, opacity, term < 0, word, tip))
    return highlights


def _create_legend(attribution: Why) -> tuple[str, list[Highlight]]:
    first = f"for {quote_name(attribution.topic.name)}"
    second = f"for the runner-up, {quote_name(attribution.runner_up.name)}"
    text = f"{first}\n{second}"
    to_qt = Utf16Offsets(text).to_qt
    return text, [
        Highlight(
            0,
            to_qt(len(first)),
            get_series_color(attribution.topic.color_index),
            0.4,
            False,
            tooltip_text=_FORMULA_TOOLTIP,
        ),
        Highlight(
            to_qt(len(text) - len(second)),
            to_qt(len(text)),
            get_series_color(attribution.runner_up.color_index),
            0.4,
            True,
            tooltip_text=_FORMULA_TOOLTIP,
        ),
    ]


def _format_signed(term: float) -> str:
    return f"{'−' if term < 0 else '+'} {abs(term):.1f}"


def _format_margin_formula(attribution: Why, posterior: float) -> str:
    """Format the sum of the terms of `attribution` divided by the word count, followed by `posterior`."""
    terms = attribution.terms
    positive_sum, negative_sum = terms[terms > 0].sum(), abs(terms[terms < 0].sum())
    residual = f" {_format_signed(attribution.rest_term)} {RESIDUAL_LABEL}" * bool(attribution.rest_term)
    prior = f"{_format_signed(attribution.prior_term)} prior"
    divisor = f" ÷ {format_count(len(terms), 'word')}" * bool(len(terms))
    total = f"{positive_sum:,.1f} − {negative_sum:,.1f}{residual} {prior}"
    margin = f"({total}){divisor} = {attribution.lead:.2f}"
    text = f"Lead {margin} · posterior {posterior:.3f} · log p(text) {attribution.log_probability:,.1f}"
    return text.replace("-", "−")
