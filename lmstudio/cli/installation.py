"""The shared implementation of `encoders` and `models`, which list and install downloadable models."""

from collections.abc import Callable, Sequence
from typing import Protocol

from lmstudio.cli.output import open_progress_bar, print_json, print_table
from lmstudio.core.serialization.stored_names import get_field_values


class InstallationStatus(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def revision(self) -> str: ...
    @property
    def installed(self) -> bool: ...
    @property
    def size_text(self) -> str: ...


def install_and_list[Status: InstallationStatus](
    name: str | None,
    install: Callable[..., object],
    list_statuses: Callable[[], Sequence[Status]],
    get_description: Callable[[Status], str],
    json_key: str | None,
) -> None:
    """Install `name` unless it is None, then print all statuses: as JSON under `json_key`, or as a table."""
    if name is not None:
        with open_progress_bar() as progress:
            install(name, progress=progress)
    statuses = list_statuses()
    if json_key:
        print_json(
            {json_key: [get_field_values(status) | {"installed": status.installed} for status in statuses]}
        )
    else:
        print_table((status.name, _format_state(status), get_description(status)) for status in statuses)


def _format_state(status: InstallationStatus) -> str:
    if status.installed:
        return f"installed, revision {status.revision:.8}"
    return f"not installed; {status.size_text}"
