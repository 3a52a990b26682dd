"""The `predict` command."""

from pathlib import Path

import click

from lmstudio.api import scoring
from lmstudio.cli.flags import json_flag, model_argument
from lmstudio.cli.output import print_json, print_table

match_flag = click.option(
    "--match/--no-match",
    default=None,
    help="Fit the text's case and punctuation to the model's words.  [default: for an imported model]",
)


@click.command("predict")
@model_argument
@click.argument("text", default="")
@click.option(
    "--top", type=click.IntRange(0), default=10, metavar="N", help="How many; 0 lists all.  [default: 10]"
)
@match_flag
@json_flag
def command(model_path: Path, text: str, top: int, match: bool | None, as_json: bool) -> None:
    """List the likeliest words after TEXT, the start of a sentence."""
    table = scoring.predict(model_path, text, top, match=match)
    if as_json:
        print_json({"next": table.to_dicts()})
    else:
        print_table((word, f"{probability:.6g}") for word, probability in table.iter_rows())
