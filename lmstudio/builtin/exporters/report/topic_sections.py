"""Builds the sections that are specific to a report on topics."""

from collections.abc import Iterator

from lmstudio.builtin.exporters.report.blocks import (
    Block,
    Cell,
    DocumentList,
    Entry,
    Image,
    KeyFigures,
    Paragraph,
    Row,
    Section,
    Table,
)
from lmstudio.builtin.exporters.report.cross_tables import convert_cross_table
from lmstudio.charts import topic_charts
from lmstudio.charts.cross_table import build_label_table, get_label_name
from lmstudio.charts.map_figure import MapFigure
from lmstudio.charts.style import get_series_color
from lmstudio.core.comparison.findings import isolate_text
from lmstudio.core.comparison.group_comparison import compute_label_agreement, get_unit
from lmstudio.core.comparison.report import Report
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.topics.clustering import LEVELS
from lmstudio.core.topics.topic_model import Topic
from lmstudio.core.topics.training import run_baseline_if_cheap

_MAX_DETAILED_TOPICS = 30
_WORDS_CAPTION = (
    "Each word has its count in the topic, and the topic's share of all its uses. In the quotations, the "
    "topic's own words are marked."
)


class TopicSections:
    def __init__(self, report: Report, max_columns: int, progress: Progress) -> None:
        self._report, self._max_columns, self._progress = report, max_columns, progress
        self._clustering = clustering = report.clustering
        self._unit, self._label_name = get_unit(clustering), isolate_text(get_label_name(report.corpus))
        self._assigned_count = int(clustering.fitted.sizes.sum())
        self._sizes = {
            topic.id: int(size)
            for level in (clustering, clustering.finest)
            for topic, size in zip(level.topics, level.fitted.sizes, strict=True)
        }
        self._entry_section = next((name for name in report.sections if name in LEVELS), None)
        self._topics = [
            topic
            for topic in report.topic_outline
            if self._sizes[topic.id] or clustering.model.get_top_words(topic.id, 1)
        ]

    def iter_summary(self) -> Iterator[Block]:
        clustering = self._clustering
        yield self._build_key_figures()
        if self._assigned_count < len(clustering.fitted.assignments):
            yield Paragraph(
                f"Shares are of the {format_count(self._assigned_count, self._unit)} with a topic."
            )
        yield from (Paragraph(note, "note") for note in clustering.notes)
        stability = clustering.stability
        header = ["Topic", f"{self._unit.capitalize()}s", "Share", ""]
        header += ["Stability"] * (stability is not None) + ["Distinctive words"]
        yield Table("overview", header, [self._build_summary_row(topic) for topic in self._topics])
        if stability is not None:
            yield Paragraph(f"Stability: {topic_charts.STABILITY_CAPTION}", "muted")

    def iter_sections(self, name: str) -> Iterator[Section]:
        """Yield the section `name`, unless it is "subtopics" and part of the section "topics"."""
        match name:
            case "topics" | "subtopics" if name == self._entry_section:
                blocks: list[Block] = [Paragraph(_WORDS_CAPTION, "muted"), *self._iter_entries()]
                yield Section("topics", "The topics", blocks)
            case "map":
                yield Section(name, "Map", list(self._iter_map()))
            case "labels":
                is_confusion = self._clustering.validation is not None
                title = "Confusion table" if is_confusion else f"Agreement with {self._label_name}"
                yield Section(name, title, list(self._iter_label_agreement()))
            case "documents":
                yield Section(name, "Documents", [DocumentList()])

    def iter_fit(self) -> Iterator[Block]:
        clustering = self._clustering
        if clustering.perplexity:
            yield Paragraph(f"The perplexity on these documents is {clustering.perplexity:,.1f} per word.")
        if convergence := clustering.convergence:
            baseline = run_baseline_if_cheap(clustering, create_subrange(self._progress, 0.8, 1))
            yield Paragraph(convergence.describe(baseline))
            yield Image(
                lambda axes: topic_charts.draw_convergence(axes, convergence, random_trace=baseline),
                (9, 3),
                "The search and plain EM, step by step",
                f"{topic_charts.PHASES_CAPTION} Higher is better.",
            )
        if sweep := clustering.sweep:
            yield Image(
                lambda axes: topic_charts.draw_sweep(axes, sweep, len(clustering.topics)),
                (9, 2.4),
                "The evidence for each number of topics",
                f"{topic_charts.SWEEP_CAPTION} Higher is better.",
            )
        if clustering.edits:
            rows = [Row([Cell(edit)]) for edit in clustering.edits]
            yield Table("edits", ["Edits after the run"], rows)
        if words := clustering.stop_words:
            yield Paragraph(f"Stop words and ignored words: {isolate_text(' '.join(words))}", "muted")

    def _build_key_figures(self) -> KeyFigures:
        clustering = self._clustering
        counts = {
            "document": len(clustering.assignments),
            "passage": len(clustering.passages.assignments) if clustering.passages else 0,
            "topic": len(clustering.topics),
            "subtopic": len(clustering.subtopics),
            "distinct word": len(clustering.model.mixture.word_counts),
        }
        items = [(f"{count:,}", noun + "s" * (count != 1)) for noun, count in counts.items() if count]
        if clustering.validation:
            items.append((f"{clustering.validation.accuracy:.1%}", "right in cross-validation"))
        elif agreement := compute_label_agreement(clustering):
            items.append((f"{agreement.nmi:.2f}", f"agreement with {self._label_name} (NMI, 0 to 1)"))
        return KeyFigures(items)

    def _build_summary_row(self, topic: Topic) -> Row:
        clustering, size = self._clustering, self._sizes[topic.id]
        is_subtopic = topic in clustering.subtopics
        anchor = f"topic-{topic.id}" * bool(self._entry_section)
        cells = [
            Cell(topic.name, "subtopic" if is_subtopic else "topic", anchor=anchor),
            Cell(f"{size:,}", "number"),
            Cell(self._format_share(topic), "number"),
            Cell(kind="bar", fraction=size / max(*self._sizes.values(), 1)),
        ]
        if (stability := clustering.stability) is not None:
            if is_subtopic or topic.is_new or topic.is_edited:
                cells.append(Cell("new" if topic.is_new else "edited" * topic.is_edited))
            else:
                cells.append(Cell(topic_charts.format_stability(stability[clustering.topics.index(topic)])))
        words = " · ".join(entry.word for entry in clustering.model.get_top_words(topic.id, 7))
        return Row([*cells, Cell(words)], self._get_color(topic))

    def _iter_entries(self) -> Iterator[Entry]:
        clustering = self._clustering
        quotations = self._report.select_quotations(create_subrange(self._progress, 0, 0.3))
        for topic in self._topics:
            is_subtopic, color = topic in clustering.subtopics, self._get_color(topic)
            is_brief = is_subtopic or len(clustering.topics) > _MAX_DETAILED_TOPICS
            words = clustering.model.get_top_words(topic.id, 5 if is_brief else 10)
            max_count = max((word.count for word in words), default=1)
            rows = [
                [
                    Cell(word.word),
                    Cell(kind="bar", fraction=word.count / max_count),
                    Cell(f"{round(word.count):,}", "number"),
                    Cell(f"{word.share:.0%}", "number"),
                ]
                for word in words
            ]
            is_listed = not is_subtopic and "documents" in self._report.sections
            yield Entry(
                f"topic-{topic.id}",
                topic.name,
                f"{format_count(self._sizes[topic.id], self._unit)} · {self._format_share(topic)}"
                + " · new" * topic.is_new,
                color,
                quotations[topic],
                Table("words", [], [Row(cells, color) for cells in rows]),
                is_subtopic=is_subtopic,
                topic_id=topic.id if is_listed else None,
                subtopic_text="" if "subtopics" in self._report.sections else self._list_subtopics(topic),
            )

    def _list_subtopics(self, topic: Topic) -> str:
        """Return the names and sizes of the non-empty subtopics of `topic`, largest first."""
        subtopics = sorted(
            self._clustering.model.get_subtopics(topic.id), key=lambda node: -self._sizes[node.id]
        )
        items = [
            f"{isolate_text(subtopic.name)}\xa0({size:,})" + ", new" * (subtopic.is_new and not topic.is_new)
            for subtopic in subtopics
            if (size := self._sizes[subtopic.id])
        ]
        return f"Subtopics: {'; '.join(items)}." if items else ""

    def _iter_map(self) -> Iterator[Block]:
        figure = MapFigure.from_clustering(self._clustering, create_subrange(self._progress, 0.3, 0.8))
        if len(figure.layout.rows):
            size = 8, 4.6 if len(figure.topics) <= 12 else 5.6
            yield Image(figure.draw, size, "A map of the documents", figure.caption)

    def _iter_label_agreement(self) -> Iterator[Block]:
        if (labels := build_label_table(self._clustering)) is None:
            return
        explanation = (
            "Each row is a label, and each column what its documents were classified as while held out."
            if self._clustering.validation
            else "NMI runs from 0, for no relation, to 1. For accuracy, each topic stands for its most "
            f"frequent {self._label_name}."
        )
        yield Paragraph(f"{labels.caption}. {explanation}")
        yield convert_cross_table(labels, "Total", self._max_columns)
        if self._clustering.options.textbook:
            caption = "The labels in each topic."
            yield Image(lambda axes: topic_charts.draw_histograms(axes, labels), (9, 6), caption, caption)

    def _format_share(self, topic: Topic) -> str:
        return f"{self._sizes[topic.id] / max(self._assigned_count, 1):.1%}"

    def _get_color(self, topic: Topic) -> str:
        """Return the color of `topic`, or of its parent if both are in the report."""
        if topic.parent is not None and topic in self._clustering.subtopics:
            topic = self._clustering.model.get_topic(topic.parent)
        return get_series_color(topic.color_index)
