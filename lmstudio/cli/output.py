"""Terminal output: aligned tables, JSON, warnings and the progress bar."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import click

from lmstudio.core.messages import format_option_references
from lmstudio.core.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from lmstudio.core.corpus.corpus import Corpus

# Control characters in user text are escaped, since a terminal would interpret them.
_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def print_json(result: object) -> None:
    click.echo(json.dumps(result, ensure_ascii=False))


def print_line(text: str = "") -> None:
    click.echo(text.translate(_CONTROL_ESCAPES))


def print_note(message: str, *, err: bool = False) -> None:
    """Print `message` with its option references as flags. With `err`, print to stderr with a prefix."""
    click.echo(
        ("lmstudio: " if err else "") + format_options_as_flags(message).translate(_CONTROL_ESCAPES), err=err
    )


def format_options_as_flags(message: str) -> str:
    """Rewrite the option references in `message` as flags. Requires an active click context.

    For example, `held_out` becomes --held-out, and `rows=words` becomes --rows words.
    """
    return format_option_references(message, _find_flag)


def _find_flag(name: str, value: str) -> str | None:
    """Return the flag that sets option `name` to `value`, searching the running command first."""
    root = click.get_current_context().find_root()
    group = cast(click.Group, root.command)
    names = [root.invoked_subcommand or "", *group.list_commands(root)]
    for command in filter(None, (group.get_command(root, command_name) for command_name in names)):
        for flag in command.params:
            if isinstance(flag, click.Option) and (name == flag.name or _to_flag_name(name) in flag.opts):
                if flag.is_flag and value == "False":
                    return next(iter(flag.secondary_opts), f"no {flag.opts[-1]}")
                return max(flag.opts, key=len) + (f" {value}" if value and not flag.is_flag else "")
    return None


def _to_flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def print_table(rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print `rows` in aligned columns. `align` has "l" or "r" for each column; the default is "l"."""
    cells = [[str(cell).translate(_CONTROL_ESCAPES) for cell in row] for row in rows]
    widths = [max(map(_get_display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        paddings = [" " * (width - _get_display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        aligned_cells = zip(row, paddings, align.ljust(len(row), "l"), strict=False)
        lines.append(
            "  ".join(
                padding + cell if alignment == "r" else cell + padding
                for cell, padding, alignment in aligned_cells
            )
        )
    click.echo("".join(line.rstrip() + "\n" for line in lines), nl=False)


def _get_display_width(text: str) -> int:
    """Return the number of terminal cells that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(character) else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
    )


@contextmanager
def open_progress_bar() -> Iterator[Progress]:
    """Yield a `Progress` callback that draws a bar on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    from tqdm import tqdm

    with tqdm(total=1.0, leave=False, miniters=0, bar_format="{desc:<40.40} {bar} {elapsed}") as bar:

        def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(0 if fraction is None else min(fraction, 1.0) - bar.n)

        yield report_progress


def warn_skipped(*corpora: Corpus | None) -> None:
    """Print a warning on stderr for the skipped files and the notes of each of `corpora`."""
    for corpus in filter(None, corpora):
        # Only the first note is printed, so sort encoding warnings to the top.
        notes = corpus.notes
        notes = notes.sort(~notes["note"].str.contains("encoding"), maintain_order=True)
        for files, template in ((corpus.skipped, "skipped {} ({})"), (notes, "{}: {}")):
            if files.height:
                suffix = f", and {files.height - 1:,} more; see lmstudio corpus" if files.height > 1 else ""
                print_note(template.format(*files.row(0)) + suffix, err=True)
