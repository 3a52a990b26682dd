"""Arguments and flags that several commands share, and flags generated from settings classes."""

import glob
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click

from lmstudio.core.errors import InputError
from lmstudio.core.options import OptionSpec, get_option_specs

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def expand_pattern(pattern: Path) -> list[Path]:
    """Return the sorted paths that match `pattern`, since Windows shells do not expand * and ?.

    An existing path is returned unchanged, even if its name contains a wildcard.
    """
    if not {"*", "?"} & set(str(pattern)) or os.path.lexists(pattern):
        return [pattern]
    # Escape brackets: they are common in file names, and are not wildcards on Windows.
    if matches := glob.glob(str(pattern).replace("[", "[[]")):  # noqa: PTH207 - the pattern may be absolute
        return sorted(map(Path, matches))
    raise InputError(f"{pattern}: no such file, and none that matches")


def expand_patterns(
    _context: click.Context, _parameter: click.Parameter, paths: Iterable[Path]
) -> tuple[Path, ...]:
    """Expand the wildcards in `paths`. This is the callback of parameters that take several inputs."""
    return tuple(match for path in paths for match in expand_pattern(path))


class _SinglePath(click.Path):
    """A path type that expands an input pattern to exactly one file. Output paths are not expanded."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = cast(Path, super().convert(value, param, ctx))
        if param is None or param.callback is expand_patterns or {"-o", "--folders"} & set(param.opts):
            return path
        first, *others = expand_pattern(path)
        if others:
            self.fail(
                f"{path} matches {len(others) + 1:,} files, but one file or directory is expected", param, ctx
            )
        return first


PATH = _SinglePath(path_type=Path, readable=False)
paths_argument = click.argument("paths", nargs=-1, required=True, type=PATH, callback=expand_patterns)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def create_path_flag(*names: str, help: str, required: bool = False) -> Decorator:
    """Return a flag with `names` that takes one path. By default, click would keep only the last one."""

    def require_single_path(
        _context: click.Context, _parameter: click.Parameter, paths: tuple[Path, ...]
    ) -> Path | None:
        if len(paths) > 1:
            raise click.BadParameter("the flag may be given only once")
        return paths[0] if paths else None

    return click.option(
        *names, type=PATH, multiple=True, callback=require_single_path, required=required, help=help
    )


def add_option_flags(options: Iterable[OptionSpec]) -> Decorator:
    """Return a decorator that adds a flag for each of `options`. An omitted flag has the value None."""
    option_specs = list(options)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(option_specs):
            function = _create_flag(option)(function)
        return function

    return decorate


def add_settings_flags(*settings_classes: type) -> Decorator:
    """Return a decorator that adds a flag for each option of `settings_classes`."""
    return add_option_flags(
        option for settings_class in settings_classes for option in get_option_specs(settings_class)
    )


def drop_unset_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` without the flags that the user omitted."""
    return {name: value for name, value in values.items() if value is not None}


def _create_flag(option: OptionSpec) -> Decorator:
    if option.value_type is bool:
        names = f"{option.flag}/--no-{option.flag[2:]}" if option.default else option.flag
        return click.option(names, option.name, is_flag=True, default=None, help=option.help)
    default = "" if option.default in (None, "", ()) else f"  [default: {option.default}]"
    names = f"-{option.name}" if len(option.name) == 1 else option.flag
    metavars: dict[type, str] = {int: "N", float: "X", tuple: "A,B,..."}

    def parse_values(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
        """Parse `texts`. Repeated word lists are concatenated; for other flags, the last value is used."""
        is_word_list = option.value_type is tuple and option.item_type is str
        return option.parse(",".join(texts) if is_word_list else texts[-1]) if texts else None

    return click.option(
        names,
        option.name,
        multiple=True,
        metavar="|".join(option.choices) or metavars.get(option.value_type, "TEXT"),
        callback=parse_values,
        help=option.help + default,
    )


model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
output_flag = create_path_flag(
    "-o", "--output", required=True, help="The file to write; its suffix picks the format."
)
quantize_flag = click.option(
    "--quantize",
    type=click.IntRange(2, 25),
    metavar="BITS",
    help="Store each value of a KenLM binary (.klm) in this many bits, such as 8.",
)
test_flag = create_path_flag("--test", help="Text to report the perplexity on. It is never counted.")
held_out_flag = create_path_flag("--held-out", help="Text to tune on. It is never counted.")
evaluate_flag = click.option(
    "--evaluate", is_flag=True, help="Score a tenth of the text with the same model trained on the rest."
)
unknown_flag = click.option(
    "--unknown",
    type=click.Choice(["word", "class"]),
    default="word",
    help="Give an unknown word its own share of p(<unk>), or all of it, as KenLM does.  [default: word]",
)
vocabulary_flag = create_path_flag("--vocabulary", help="A word list; all other words become <unk>.")


def add_training_text_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags for the order, the evaluation texts, the vocabulary and count files."""
    order = click.option("--order", type=int, metavar="N", help="1 to 20.  [default: 3]")
    counts = click.option(
        "--counts", is_flag=True, help="The files hold n-gram counts, ours or SRILM's, and not text."
    )
    return order(held_out_flag(test_flag(vocabulary_flag(counts(function)))))


def add_smoother_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add a flag for each option of every smoothing method to `function`.

    Methods may share an option name, so the selected method validates the range.
    """
    from lmstudio.core.ngram.training import load_smoothers

    merged: dict[str, OptionSpec] = {}
    for method, smoother in load_smoothers().items():
        for option in get_option_specs(smoother):
            previous_help = merged[option.name].help + " " if option.name in merged else ""
            merged[option.name] = replace(option, help=f"{previous_help}[{method}] {option.help}")
    return add_option_flags(merged.values())(function)
