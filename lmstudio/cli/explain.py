"""The `explain` command."""

from collections.abc import Sequence
from pathlib import Path

import click

from lmstudio.api import scoring
from lmstudio.api.exporting import export
from lmstudio.cli.flags import create_path_flag, json_flag, model_argument, unknown_flag
from lmstudio.cli.output import print_json, print_line
from lmstudio.cli.predict import match_flag
from lmstudio.core.errors import OptionError
from lmstudio.core.explanation.ladder import Ladder
from lmstudio.core.explanation.scored_text import format_surprisal
from lmstudio.core.models.evaluation import UnknownMode
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.notation.renderers import format_phrase, render_text
from lmstudio.core.serialization.stored_names import to_serialized


@click.command("explain")
@model_argument
@click.argument("text")
@click.option(
    "--word",
    type=click.IntRange(1),
    metavar="N",
    help="Only the Nth prediction, counting from 1, with alpha's sums.",
)
@create_path_flag("-o", "--output", help="Draw the ladder of --word as .svg or .png.")
@click.option("--latex", is_flag=True, help="Give the formulas as LaTeX.")
@match_flag
@unknown_flag
@json_flag
def command(
    model_path: Path,
    text: str,
    word: int | None,
    output: Path | None,
    latex: bool,
    match: bool | None,
    unknown: UnknownMode,
    as_json: bool,
) -> None:
    """Show why each word of TEXT, and each </s>, got its probability."""
    if output and not word:
        raise OptionError("`output` draws the ladder of one word: select it with `word`")
    explanations: Sequence[Explanation] = scoring.explain(model_path, text, match=match, unknown=unknown)
    if word and word > len(explanations):
        raise OptionError(f"`word` is {word}, but the text has only {len(explanations)} predictions")
    explanations = explanations[word - 1 : word] if word else explanations
    if output:
        from lmstudio.charts.ladder_chart import create_ladder_figure

        export(create_ladder_figure(Ladder.from_explanation(explanations[0])), output, inputs=[model_path])
    if as_json:
        print_json({"words": [to_serialized(explanation) for explanation in explanations]})
        return
    for explanation in explanations:
        ladder = Ladder.from_explanation(explanation)
        bits = format_surprisal(explanation.probability)
        print_line(ladder.latex if latex else f"{ladder.text}  ({bits})")
        _print_levels(ladder, "  ", with_sums=word is not None)
        print_line()
    for remark in dict.fromkeys(remark for explanation in explanations for remark in explanation.remarks):
        print_line(remark)


def _print_levels(ladder: Ladder, indent: str, with_sums: bool) -> None:
    width = max(len(level.title) for level in ladder.levels) + 2
    for level in ladder.levels:
        share = f"  [{level.fraction:.1%} of the total]" if ladder.is_additive and level.fraction else ""
        observation = ": ".join(filter(None, [format_phrase(level.ngram), level.observation]))
        print_line(f"{indent}{level.title:<{width}}{observation}{share}".rstrip())
        for line in filter(
            None,
            [
                level.comment,
                level.arithmetic,
                *level.details,
                level.lower_order_weight,
                *level.backoff_sums * with_sums,
            ],
        ):
            print_line(indent + " " * width + render_text(line))
        if level.inner:
            _print_levels(level.inner, indent + "    ", with_sums)
