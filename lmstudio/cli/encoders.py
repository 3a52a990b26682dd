"""The `encoders` command."""

import click

from lmstudio.api import encoders
from lmstudio.cli.flags import json_flag
from lmstudio.cli.installation import install_and_list


@click.command("encoders")
@click.option("--fetch", metavar="english|multilingual", help="Download this encoder, unless it is here.")
@json_flag
def command(fetch: str | None, as_json: bool) -> None:
    """List the sentence encoders, which help to find topics in short texts, or download one."""
    install_and_list(
        fetch,
        encoders.fetch,
        encoders.encoders,
        lambda status: status.description,
        "encoders" if as_json else None,
    )
