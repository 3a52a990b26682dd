"""Locate and save the user's stop lists, which override the built-in ones."""

import re
from collections.abc import Mapping
from pathlib import Path

from lmstudio.core.errors import OptionError, translate_os_errors
from lmstudio.core.files import atomic_write
from lmstudio.core.text import stop_lists
from lmstudio.core.text.stop_lists import (
    list_languages,
)


def own_folder() -> Path:
    """Return the directory of the user's lists, which holds each as <language>.txt."""
    return stop_lists.get_user_list_directory()


def save_stop_list(language: str, text: str | None) -> None:
    """Save `text` as the user's stop list for `language`. None restores the built-in list."""
    if not re.fullmatch(r"[\w -]+", language):
        raise OptionError(
            f"a stop list's name has letters, digits, spaces and hyphens only, not {language!r}"
        )
    path = own_folder() / f"{language.lower()}.txt"
    with translate_os_errors(path, "write"):
        if text is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def save_stop_lists(texts: Mapping[str, str | None]) -> None:
    """Save the stop list of each language in `texts`.

    Existing lists are saved first, so that an invalid new name does not lose the other edits.
    """
    existing_languages = list_languages()
    for language in sorted(texts, key=lambda name: name not in existing_languages):
        save_stop_list(language, texts[language])
