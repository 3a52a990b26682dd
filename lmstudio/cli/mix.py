"""The `mix` command."""

from pathlib import Path
from typing import Any

import click

from lmstudio.api import mixing, models
from lmstudio.api.exporting import FLAT_FORMATS, export, get_file_format, validate_export_path
from lmstudio.cli.flags import (
    PATH,
    add_settings_flags,
    create_path_flag,
    drop_unset_options,
    expand_patterns,
    held_out_flag,
    json_flag,
    output_flag,
    quantize_flag,
)
from lmstudio.cli.model_output import format_perplexity, print_model, redirect_summary, warn_mostly_unknown
from lmstudio.cli.output import open_progress_bar, print_json, print_line, print_table
from lmstudio.core.models.evaluation import to_json_number
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.ngram.mixture_weights import Mixed, MixOptions
from lmstudio.core.ngram.model_comparison import Cost
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.tokenization.options import TokenOptions


@click.command("mix")
@click.argument(
    "model_paths", metavar="MODEL...", nargs=-1, required=True, type=PATH, callback=expand_patterns
)
@output_flag
@quantize_flag
@held_out_flag
@create_path_flag(
    "--train", help="Text for one more model. Without --held-out, a tenth of it sets the weights."
)
@add_settings_flags(MixOptions, TokenOptions, FileOptions)
@json_flag
def command(
    model_paths: tuple[Path, ...],
    output: Path,
    quantize: int | None,
    held_out: Path | None,
    train: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Interpolate models. All figures are over the union of their vocabularies."""
    inputs = [*model_paths, *filter(None, [held_out, train])]
    flatten = get_file_format(validate_export_path(Mixture, output, inputs, quantize)) in FLAT_FORMATS
    with open_progress_bar() as progress:
        mix_result = mixing.mix(
            model_paths, held_out=held_out, train=train, progress=progress, **drop_unset_options(options)
        )
        model, cost = mix_result.model, None
        output_model: LanguageModel = model
        if flatten:
            read_options = {
                name: value
                for name, value in drop_unset_options(options).items()
                if name not in vars(MixOptions())
            }
            output_model, cost = models.convert_model(
                model, flatten=True, test=held_out, progress=progress, **read_options
            )
        export(output_model, output, inputs=inputs, quantize=quantize, progress=progress)
    with redirect_summary(output):
        _print_mixture(mix_result, cost, output, as_json)


def _print_mixture(mix_result: Mixed, cost: Cost | None, output: Path, as_json: bool) -> None:
    model = mix_result.model
    mixture_perplexity = mix_result.evaluation.perplexity_known if mix_result.evaluation else None
    part_perplexities = [part.perplexity_known for part in mix_result.parts] or [None] * len(model.weights)
    if as_json:
        result = {
            "weights": model.weights,
            "perplexity_known": to_json_number(mixture_perplexity),
            "parts": [*map(to_json_number, part_perplexities)],
        }
        result |= {"trained_on": [part.trained_on for part in mix_result.parts]}
        print_json(result | ({"cost": cost.as_json()} if cost else {}))
        return
    print_model(model, output)
    if mix_result.evaluation:
        warn_mostly_unknown(mix_result.evaluation)
    cautions = [
        evaluation.overlap_warning for evaluation in (*mix_result.parts, mix_result.evaluation) if evaluation
    ] or [""] * (len(part_perplexities) + 1)
    rows = zip(
        [*model.names, "Mixture"],
        [*model.weights, 1],
        [*part_perplexities, mixture_perplexity],
        cautions,
        strict=True,
    )
    cells = (
        (name, f"{weight:.4f}", format_perplexity(value), caution) for name, weight, value, caution in rows
    )
    print_table([("Model", "Weight", "Perplexity over the union vocabulary", ""), *cells], "lrr")
    if cost:
        print_line(f"Flattened to one back-off model. {cost}")
