"""The `adapt` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import adaptation
from lmstudio.api.exporting import validate_export_path
from lmstudio.cli.flags import (
    add_option_flags,
    add_settings_flags,
    drop_unset_options,
    evaluate_flag,
    held_out_flag,
    json_flag,
    output_flag,
    paths_argument,
    test_flag,
    vocabulary_flag,
)
from lmstudio.cli.training_workflow import run_training
from lmstudio.core.adaptive.adaptive_model import AdaptiveModel
from lmstudio.core.adaptive.training import AdaptOptions
from lmstudio.core.errors import OptionError
from lmstudio.core.models.language_model import ARPA_UNSUPPORTED_MESSAGE
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.subwords import SubwordOptions


@click.command("adapt")
@paths_argument
@output_flag
@click.option("--base", metavar="MODEL", help="Mix the counts with this pretrained model, such as gpt2.")
@click.option(
    "--order",
    type=int,
    metavar="N",
    help=f"Of the Kneser-Ney part.  [default: {adaptation.DEFAULT_ORDER}; "
    f"{adaptation.DEFAULT_SUBWORD_ORDER} with --base]",
)
@held_out_flag
@test_flag
@evaluate_flag
@add_settings_flags(AdaptOptions)
@vocabulary_flag
@add_option_flags(adaptation.VOCABULARY_OPTIONS)
@add_settings_flags(TokenOptions, SubwordOptions, FileOptions)
@json_flag
def command(paths: tuple[Path, ...], output: Path, evaluate: bool, as_json: bool, **options: Any) -> None:
    """Build the best model: Kneser-Ney joined with topics, word classes and caches of the text so far.

    With --base, count the text in a pretrained model's tokens, and interpolate the two.
    """
    suffix = validate_export_path(AdaptiveModel, output)
    if options["base"] and "lmmodel" not in suffix:
        raise OptionError(f"{output}: only .lmmodel can hold a model with a pretrained part")
    if "arpa" in suffix:
        raise OptionError(
            f"{output}: {ARPA_UNSUPPORTED_MESSAGE} Save it as .lmmodel; "
            "export --static then writes its n-gram part"
        )
    run_training(adaptation.plan, paths, output, evaluate, as_json, drop_unset_options(options))
