"""The flags that configure a report, shared by the topic commands and `code`."""

from collections.abc import Callable
from typing import Any

import click

from lmstudio.core.comparison.report_base import (
    DEFAULT_QUOTATION_COUNT,
    SECTIONS,
    parse_quotations,
    parse_sections,
)
from lmstudio.core.errors import OptionError

_FLAGS = (
    click.option("--title", default="", help="The report's title."),
    click.option("--notes", default="", help="Your own notes, for the top of the report."),
    click.option(
        "--sections",
        metavar="A,B,...",
        help=f"The report's sections, by default all but subtopics: {', '.join(SECTIONS)}.",
    ),
    click.option(
        "--quotations",
        type=int,
        metavar="N",
        help=f"The number of quotations for each topic or code, by default {DEFAULT_QUOTATION_COUNT}.",
    ),
    click.option("--quote", multiple=True, metavar="ID", help="Quote only these documents; repeatable."),
)


def add_report_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag in reversed(_FLAGS):
        function = flag(function)
    return function


def pop_report_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the report flags from `options`, and return them as validated keywords of `report`."""
    count, document_ids = options.pop("quotations"), options.pop("quote")
    if document_ids and count is not None:
        raise OptionError("give either `quotations` or `quote`, not both")
    return {
        "title": options.pop("title"),
        "notes": options.pop("notes"),
        "sections": parse_sections(options.pop("sections")),
        "quotations": parse_quotations(document_ids or (DEFAULT_QUOTATION_COUNT if count is None else count)),
    }
