"""Lay out a ladder for the window, an image or a notebook, and define the results of `lmstudio.explain`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from html import escape

from lmstudio.core.explanation.ladder import Ladder, LadderLevel
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.notation.nodes import (
    UNSEEN_COLOR,
    ColorRole,
    Link,
    Meter,
    Node,
    Number,
    Prose,
    Spacer,
    Stack,
    Styled,
    UserWords,
    create_note,
)
from lmstudio.core.notation.renderers import render_html

NOTES_SECTION = "notes"
_INDENT, _GAP = 1.3, 0.25

_MAX_DISPLAYED_WORDS = 40


class ExplainedWord(Explanation):
    """An `Explanation` that a notebook displays as a ladder."""

    def _repr_html_(self) -> str:
        return render_html(layout_ladder(Ladder.from_explanation(self)))


class ExplainedText(list[ExplainedWord]):
    """A list with an explanation for each word and each `</s>`. Its representation is truncated."""

    @classmethod
    def from_explanations(cls, explanations: Iterable[Explanation]) -> ExplainedText:
        return cls(ExplainedWord(**vars(explanation)) for explanation in explanations)

    def __repr__(self) -> str:
        return (
            "[" + ",\n ".join([*map(repr, self[:_MAX_DISPLAYED_WORDS]), *self._format_omitted_count()]) + "]"
        )

    def _repr_html_(self) -> str:
        """Return a line for each word that expands to its ladder."""
        lines = (
            f"<details><summary>{escape(Ladder.from_explanation(word).text)}</summary>{word._repr_html_()}</details>"
            for word in self[:_MAX_DISPLAYED_WORDS]
        )
        return "".join([*lines, *self._format_omitted_count()])

    def _format_omitted_count(self) -> list[str]:
        return (
            [f"… and {len(self) - _MAX_DISPLAYED_WORDS:,} more"] if len(self) > _MAX_DISPLAYED_WORDS else []
        )


@dataclass(frozen=True)
class ToggleSection:
    """The action of a link that expands or collapses the section `name`."""

    name: str


@dataclass(frozen=True)
class FindNgram:
    """The action of a link that searches the training corpus for `words`."""

    words: tuple[str, ...]


def layout_ladder(
    ladder: Ladder, expanded_sections: Collection[str] | None = None, statistics: str = ""
) -> Stack:
    """Lay out `ladder` from top to bottom, with `statistics` after its formula.

    With `expanded_sections`, the layout has links and only the named sections are expanded. With None, it is
    static and includes the notes.
    """
    return Stack(tuple(_iter_lines(ladder, expanded_sections, "", statistics)), _GAP)


def _iter_lines(
    ladder: Ladder, expanded_sections: Collection[str] | None, parent_path: str, statistics: str = ""
) -> Iterator[Node]:
    with_notes = expanded_sections is None or NOTES_SECTION in expanded_sections
    if ladder.is_additive:
        yield Meter(
            tuple(Number(level.fraction) for level in ladder.levels), tuple(range(len(ladder.levels)))
        )
    for index, level in enumerate(ladder.levels):
        name = f"{parent_path}/{level.title}"
        is_expanded = expanded_sections is not None and name in expanded_sections
        links: list[Node] = []
        if expanded_sections is not None and level.source_ngram:
            links.append(_create_link("show in corpus", FindNgram(level.source_ngram)))
        if expanded_sections is not None and level.inner:
            links.append(_create_link("its path " + "▸▾"[is_expanded], ToggleSection(name)))
        border_color: ColorRole = (
            "line" if not level.fraction else index if ladder.is_additive else UNSEEN_COLOR
        )
        summary = _summarize_observation(level, ladder.is_additive)
        remarks = "; ".join(
            filter(None, [level.observation.removeprefix(summary).removeprefix("; "), level.comment])
        )
        comment = [create_note(remarks)] if with_notes and remarks else []
        details = (Styled(line, size=0.8) for line in level.details)
        yield Stack(
            (
                _create_level_line(level, ladder.is_additive, [create_note(summary), *links]),
                *details,
                *comment,
            ),
            0.1,
            border_color,
        )
        if level.lower_order_weight and not ladder.is_additive:
            toggle_link = (
                _create_link("its sums " + "▸▾"[is_expanded], ToggleSection(name))
                if expanded_sections is not None and level.backoff_sums
                else ""
            )
            weight_line = (Styled(("↓ ", level.lower_order_weight), UNSEEN_COLOR, size=0.9), toggle_link)
            sums = (Styled(line, size=0.85) for line in level.backoff_sums if is_expanded)
            yield Stack((weight_line, *sums), _GAP, indent=_INDENT)
        if level.inner and (is_expanded or expanded_sections is None):
            yield Stack(tuple(_iter_lines(level.inner, expanded_sections, name)), _GAP, indent=_INDENT)
    yield Stack(("", (ladder.formula, ("  ", create_note(statistics)) if statistics else "")), 0.15)
    yield from (create_note(remark) for remark in ladder.remarks if with_notes)


def _summarize_observation(level: LadderLevel, is_additive: bool) -> str:
    """Return the part of `level.observation` that is displayed next to the n-gram."""
    if not level.ngram:
        return level.observation
    return (
        "" if level.arithmetic else level.observation.partition(";")[0] if is_additive else level.observation
    )


def _create_level_line(level: LadderLevel, is_additive: bool, trailing_nodes: list[Node]) -> Node:
    title = Styled(Prose(level.title), bold=True, size=0.85)
    share = Styled(Prose(f"  {level.fraction:.1%}"), size=0.85) if is_additive and level.fraction else ""
    weight_line = (
        Styled(("↓\u00a0", level.lower_order_weight), UNSEEN_COLOR, size=0.9)
        if is_additive and level.lower_order_weight
        else ""
    )
    parts = filter(
        None, [(title, share), level.ngram and UserWords(level.ngram), level.arithmetic, weight_line]
    )
    return (
        *(("  ", " ", part) if index else part for index, part in enumerate(parts)),
        Spacer(),
        *trailing_nodes,
    )


def _create_link(text: str, action: object) -> Node:
    return ("  ", Link(create_note(text, "link"), action))
