"""The `window` command, which is the default."""

from pathlib import Path

import click

from lmstudio.cli.flags import PATH, expand_patterns
from lmstudio.core.errors import LmstudioError


@click.command("window")
@click.argument("paths", nargs=-1, type=PATH, callback=expand_patterns)
def command(paths: tuple[Path, ...]) -> int:
    """Open the window, and in it any texts, folders, models or project that are named."""
    try:
        from lmstudio.gui.app import run_application
    except ImportError as error:
        raise LmstudioError(
            f"the window cannot open, since Qt does not load ({error}). Install that library with the "
            "system's package manager. The commands work without it: see lmstudio --help"
        ) from error
    return run_application(paths)
