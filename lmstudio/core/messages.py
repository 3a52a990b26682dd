"""Format names, counts and option references for messages."""

import re
from collections.abc import Callable

# The first alternative skips quoted user text, and the lookarounds exclude backticks in file names.
_OPTION_REFERENCE = re.compile(
    r"""(?<!\w)(?:'.*?'|".*?"|“.*?”)(?!\w)"""
    r"|(?<![^\s(])`(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>[^`]+))?`(?=[.,;:?)]*(?:\s|$))"
)
# Matches the output of `format_examples`.
EXAMPLES_PATTERN = r" \(in “\S+”(?:, “\S+”)*\)"
SUBWORD_NOTE = (
    "This is a model of subwords, but the file cannot hold their tokenizer. Give it text that is already "
    "split into subwords, as by lmstudio tokenize with the .lmmodel file."
)


def format_examples(words: list[str]) -> str:
    """Quote `words` of a document for a note, in a form that `EXAMPLES_PATTERN` can remove again."""
    return f" (in {', '.join(f'“{word}”' for word in words)})"


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with the singular `noun` or its `plural`, as in "1 word" or "2,225 words"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_name_list(names: list[str], max_names: int = 12) -> str:
    """Join the first `max_names` of `names`, truncating long ones and counting the rest."""
    text = ", ".join(name if len(name) <= 60 else name[:59] + "…" for name in names[:max_names])
    return text + f" and {len(names) - max_names:,} more" * (len(names) > max_names)


def format_option_references(message: str, format_option: Callable[[str, str], str | None]) -> str:
    """Replace the option references in `message` with a front end's names for them.

    A reference is a Python keyword in backticks, such as `held_out` or `rows=words`. `format_option(name,
    value)` returns the replacement, or None if `name` is not an option.
    """

    def format_match(match: re.Match[str]) -> str:
        return (match["name"] and format_option(match["name"], match["value"] or "")) or match[0]

    return _OPTION_REFERENCE.sub(format_match, message) if "`" in message else message


def deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` with a number appended to each repeated name, as in "a.txt (2)"."""
    counts: dict[str, int] = {}
    for name in names:
        unique_name = name
        while unique_name in counts:
            counts[name] += 1
            unique_name = f"{name} ({counts[name]})"
        counts[unique_name] = 1
    return list(counts)


def decode_system_name(name: str) -> str:
    """Return the operating system's `name` with its surrogate escapes decoded as UTF-8."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="replace")


def normalize_name(name: str) -> str:
    """Return `name` case-folded and with single spaces, for comparison."""
    return " ".join(name.casefold().split())
