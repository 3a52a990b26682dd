"""The command-line entry point. Commands are imported on demand, so that --help loads no heavy library."""

import os
import sys
from difflib import get_close_matches
from importlib import import_module

import click

from lmstudio.cli.output import print_note
from lmstudio.cli.process import configure_streams, exit_process, install_signal_handlers
from lmstudio.core.errors import LmstudioError
from lmstudio.core.runtime.allocator import configure_allocator, get_address_space_limit

# Maps each name to its summary. The implementation is `lmstudio.cli.<name>.command`.
COMMANDS = {
    "corpus": "Show what was read, and what was not.",
    "keywords": "List the words that set a text or a group apart.",
    "train": "Train an n-gram model.",
    "compare": "Rank every method on one corpus.",
    "eval": "Measure a model's perplexity on a text.",
    "explain": "Show why each word of a text got its probability.",
    "predict": "List the likeliest next words.",
    "generate": "Sample text from a model.",
    "score": "Write a table with a row for each word.",
    "tokenize": "Print a text as a model sees it.",
    "mix": "Interpolate several models.",
    "adapt": "Build the best context-aware model.",
    "models": "List the pretrained language models, or install one.",
    "export": "Convert or prune a model, or write its counts.",
    "cluster": "Group documents by topic.",
    "learn": "Learn topics from labelled documents.",
    "classify": "Assign new documents to saved topics.",
    "code": "Code documents to your own themes.",
    "search": "Find documents by meaning and by words.",
    "exercises": "Write homework, a variant for each student.",
    "encoders": "List the sentence encoders, or download one.",
    "window": "Open the window; the same as giving no command.",
    "desktop": "Add the menu entry and icon on Linux.",
}

_MIN_ADDRESS_SPACE_BYTES = 700_000_000


class _LazyCommandGroup(click.Group):
    """A group that imports a command when it is invoked, and defaults to `window`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"lmstudio.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or not (args[0] in COMMANDS or args[0].startswith("-")):
            if (
                args
                and not os.path.lexists(args[0])
                and (close_matches := get_close_matches(args[0], COMMANDS, 1))
            ):
                raise click.UsageError(
                    f"{args[0]} is neither a command nor a file. Did you mean {close_matches[0]}?"
                )
            args = ["window", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lmstudio-ngram", prog_name="lmstudio")
def command_group() -> None:
    """N-gram language models and topic clustering that show their arithmetic.

    With no command, or with paths alone, it opens the window.
    """


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit status. Print an error as one line on stderr."""
    try:
        status = int(command_group.main(arguments, "lmstudio", standalone_mode=False) or 0)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except click.Abort:
        message, status = "cancelled", 130
    except LmstudioError as error:
        message, status = str(error), 1
    except MemoryError:
        message, status = "out of memory. Use less text, or a lower order", 1
    # The command's context is closed by now, and `print_note` needs one to look up flag names.
    with click.Context(command_group) as root:
        root.invoked_subcommand = next(iter(arguments), None)
        print_note(" ".join(message.splitlines()), err=True)
    return status


def main() -> None:
    """Configure the process, run the command in `sys.argv`, and exit with its status."""
    if (limit := get_address_space_limit()) and limit < _MIN_ADDRESS_SPACE_BYTES:
        sys.exit(
            f"lmstudio: the libraries need {_MIN_ADDRESS_SPACE_BYTES / 1e9} GB of memory: raise ulimit -v"
        )
    configure_allocator()
    configure_streams()
    install_signal_handlers()
    exit_process(run_command(sys.argv[1:]))
