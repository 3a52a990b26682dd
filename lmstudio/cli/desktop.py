"""The `desktop` command."""

import sys
from importlib.resources import files
from pathlib import Path

import click
from platformdirs import user_data_path

from lmstudio.cli.output import print_line
from lmstudio.core.errors import LmstudioError, translate_os_errors
from lmstudio.core.files import atomic_write

_DESKTOP_ENTRY_TEMPLATE = """\
[Desktop Entry]
Type=Application
Name=lmstudio
GenericName=Language models and topics
Comment=N-gram language models and topic clustering that show their arithmetic
Exec={python} -P -m lmstudio window %F
Icon=lmstudio-ngram
Terminal=false
Categories=Science;ComputerScience;
Keywords=n-gram;perplexity;corpus;clustering;ARPA;
StartupWMClass=lmstudio-ngram
"""


@click.command("desktop")
@click.option("--remove", is_flag=True, help="Take the entry and the icon away again.")
def command(remove: bool) -> None:
    """Add lmstudio, with its icon, to this user's menu of applications on Linux."""
    if sys.platform in ("win32", "darwin"):
        raise LmstudioError("desktop entries exist only on Linux. Create a shortcut to lmstudio-window")
    contents = {
        "applications/lmstudio-ngram.desktop": _DESKTOP_ENTRY_TEMPLATE.format(
            python=_quote_argument(sys.executable)
        ).encode(),
        "icons/hicolor/scalable/apps/lmstudio-ngram.svg": (
            files("lmstudio_icons") / "lmstudio.svg"
        ).read_bytes(),
    }
    for name, content in contents.items():
        path = user_data_path() / name
        if remove:
            with translate_os_errors(path, "remove"):
                path.unlink(missing_ok=True)
        else:
            _write_file(path, content)
        print_line(f"{'Removed' if remove else 'Wrote'} {path}")


def _write_file(path: Path, content: bytes) -> None:
    with translate_os_errors(path, "write"):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)


def _quote_argument(argument: str) -> str:
    """Quote `argument` for the Exec key, which is escaped twice: as an argument and as a string."""
    escaped = "".join("\\" + character if character in '"`$\\' else character for character in argument)
    return '"' + escaped.replace("\\", "\\\\").replace("%", "%%") + '"'
