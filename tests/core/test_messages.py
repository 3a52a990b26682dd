import pytest

from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_option_references


def format_upper_case(name, value):
    return f"{name.upper()}[{value}]" if name in ("held_out", "rows") else None


def test_option_references_are_formatted_with_values():
    formatted = format_option_references(
        "`rows`: the model's text needs `held_out` (or `rows=words`). It isn't here", format_upper_case
    )
    assert formatted == "ROWS[]: the model's text needs HELD_OUT[] (or ROWS[words]). It isn't here"


@pytest.mark.parametrize(
    "message",
    [
        "the columns `id`, `body` could each be the text",
        "the word '`rows`' is unknown",
        'cannot read "select `rows` from t"',
        "notes/`rows` old.txt: cannot read",
        "`rows`.txt: cannot read",
    ],
)
def test_backticks_in_user_text_are_preserved(message):
    assert format_option_references(message, format_upper_case) == message


def test_cli_formats_option_references_as_flags(command, monkeypatch):
    def raise_option_error(**_):
        raise OptionError("give `held_out`, `tokens=characters`, `markers=False` or `tune=True`, not `zzz`")

    monkeypatch.setattr("lmstudio.cli.desktop.command.callback", raise_option_error)
    expected = "lmstudio: give --held-out, --tokens characters, --no-markers or --tune, not `zzz`\n"
    assert command("desktop").err == expected
