"""The callback through which long-running tasks report progress and are cancelled."""

from typing import Protocol


class Progress(Protocol):
    """A callback that a task calls often, on the thread that received it. It raises `Cancelled` to cancel.

    `fraction` is the completed share of the task, if known. `partial` is an immutable intermediate result,
    such as a convergence curve, which replaces any earlier one.
    """

    def __call__(self, stage: str, fraction: float | None = None, partial: object = None) -> None: ...


def ignore_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
    """Do nothing. This is the default `Progress` callback."""


def create_subrange(progress: Progress, start: float, end: float, prefix: str = "") -> Progress:
    """Return a callback that maps a step's fraction to the range from `start` to `end` of `progress`.

    `prefix` is prepended to each stage name.
    """
    if progress is ignore_progress:
        return progress

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress(prefix + stage, start + (end - start) * (fraction or 0), partial)

    return report_progress


def create_fixed_progress(progress: Progress, stage: str, fraction: float | None = None) -> Progress:
    """Return a callback that always reports `stage` and `fraction`, whatever a substep passes to it."""
    constant_report = stage, fraction

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress(*constant_report)

    return report_progress
