"""A prepared lecture: a sequence of saved boards, and the state of its presentation."""

from dataclasses import dataclass, replace
from typing import Any

from lmstudio.core.blackboard.builder import build_board_or_error, count_working_lines
from lmstudio.core.blackboard.setups import Setup, propagate_text
from lmstudio.core.serialization.stored_names import stored


@stored("Slide", "title setup formula reveal")
@dataclass(frozen=True)
class Slide:
    """A saved board. With `reveals_lines`, its worked case starts hidden and appears one line per step."""

    title: str
    setup: Setup
    shows_formula: bool = False
    reveals_lines: bool = True


def restore_slides(saved_state: Any) -> tuple[Slide, ...]:
    """Return the slides in `saved_state`, the lecture entry of a project's boards."""
    return (
        tuple(slide for slide in saved_state if isinstance(slide, Slide))
        if isinstance(saved_state, tuple)
        else ()
    )


@dataclass(frozen=True)
class Presentation:
    """A working copy of `slides` at the slide `index`, with `line_count` lines revealed (None for all)."""

    slides: tuple[Slide, ...]
    index: int = 0
    line_count: int | None = None

    @property
    def slide(self) -> Slide:
        return self.slides[self.index]

    def open_slide(self, index: int) -> Presentation:
        """Return the presentation at the start of the slide `index`."""
        return Presentation(self.slides, index)._limit_lines(0 if self.slides[index].reveals_lines else None)

    def step_forward(self) -> Presentation:
        """Reveal the next line, or else open the next slide."""
        if self.line_count is not None:
            return self._limit_lines(self.line_count + 1)
        return self.open_slide(self.index + 1) if self.index + 1 < len(self.slides) else self

    def step_back(self) -> Presentation:
        """Hide the last revealed line, or else return to the end of the previous slide."""
        line_count = self._count_lines() if self.line_count is None else self.line_count
        if self.slide.reveals_lines and line_count:
            return self._limit_lines(line_count - 1)
        return Presentation(self.slides, self.index - 1) if self.index else self

    def replace_slide(self, slide: Slide) -> Presentation:
        """Return the presentation with `slide` as the current one.

        A changed training or held-out text carries over to the slides that have the same training text. Each
        slide retains its own sentence.
        """
        previous, current = self.slide.setup, slide.setup

        def update_slide(other: Slide) -> Slide:
            if getattr(other.setup, "text", None) != getattr(previous, "text", ""):
                return other
            return replace(other, setup=propagate_text(other.setup, previous, current, ("text", "held_out")))

        slides = (
            slide if index == self.index else update_slide(other) for index, other in enumerate(self.slides)
        )
        return replace(self, slides=tuple(slides))

    def _count_lines(self) -> int:
        return count_working_lines(build_board_or_error(self.slide.setup, (), None))

    def _limit_lines(self, line_count: int | None) -> Presentation:
        is_complete = line_count is None or line_count >= self._count_lines()
        return replace(self, line_count=None if is_complete else line_count)
