"""The `models` command."""

import click

from lmstudio.api import pretrained
from lmstudio.cli.flags import json_flag
from lmstudio.cli.installation import install_and_list


@click.command("models")
@click.option(
    "--fetch", metavar="NAME|HUB_ID|DIRECTORY", help="Install this GPT-2 or Llama model, unless it is here."
)
@json_flag
def command(fetch: str | None, as_json: bool) -> None:
    """List the pretrained language models, or install one. An installed name, such as gpt2, is a MODEL."""
    install_and_list(
        fetch,
        pretrained.fetch_model,
        pretrained.list_models,
        lambda status: status.source,
        "models" if as_json else None,
    )
