"""Print model summaries and evaluations."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path

from lmstudio.api.exporting import STANDARD_OUTPUT
from lmstudio.cli.output import print_line, print_note, print_table
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import (
    LanguageModel,
    get_ngram_count,
)
from lmstudio.core.ngram.ngram_model import format_order


def format_perplexity(perplexity: float | None) -> str:
    """Format `perplexity` with four decimals, or as "-" if it is None."""
    if perplexity == math.inf:
        return "infinite"
    return "-" if perplexity is None else f"{perplexity:.4f}" if perplexity < 1e9 else f"{perplexity:.4e}"


def redirect_summary(output: Path) -> AbstractContextManager[object]:
    """Return a context that prints to standard error if the model goes to standard output."""
    return redirect_stdout(sys.stderr) if output == STANDARD_OUTPUT else nullcontext()


def describe_output(output: Path) -> str:
    """Return the phrase that confirms a write to `output`."""
    return "Wrote ARPA to standard output" if output == STANDARD_OUTPUT else f"Saved {output}"


def print_model(model: LanguageModel, path: Path) -> None:
    """Print the summary and the notes of `model`, which was saved to `path`."""
    ngram_count = get_ngram_count(model)
    size = f", {ngram_count:,} n-grams" if ngram_count else ""
    print_line(f"{describe_output(path)}: {model.title}, {model.summary}{size}.")
    for note in model.notes:
        print_note(f"  {note}")


def warn_mostly_unknown(evaluation: Evaluation) -> None:
    """Print the unknown rate ahead of any perplexity, if it makes the perplexity misleading."""
    if evaluation.is_mostly_unknown:
        print_line(
            f"{evaluation.unknown_rate:.1%} of the words are unknown, so no perplexity describes this text. "
            "Check that its language, case and tokenization match the model's."
        )


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the perplexities, the totals and the hit rates of `evaluation`."""
    warn_mostly_unknown(evaluation)
    print_line(f"Scored on {evaluation.text_description}:")
    perplexities = [
        ("  Perplexity on known words", format_perplexity(evaluation.perplexity_known)),
        ("  Perplexity with unknown words", format_perplexity(evaluation.perplexity)),
    ]
    if evaluation.is_mostly_unknown:
        perplexities.reverse()
    if evaluation.perplexity_union is not None:
        perplexities.append(
            ("  Perplexity over the union vocabulary", format_perplexity(evaluation.perplexity_union))
        )
    if evaluation.base_perplexity is not None:
        perplexities.append(
            ("  Perplexity of the base model alone", format_perplexity(evaluation.base_perplexity))
        )
    if evaluation.bits_per_character is not None:
        perplexities.append(("  Bits per character", f"{evaluation.bits_per_character:.4f}"))
    print_table(
        [
            *perplexities,
            ("  Total log10 probability", f"{evaluation.log10:.5f}"),
            ("  Predictions", f"{evaluation.predictions:,}"),
            ("  Unknown", f"{evaluation.unknown:,} ({evaluation.unknown_rate:.2%})"),
            *(
                (f"  Matched as {format_order(n)}", f"{rate:.2%}")
                for n, rate in enumerate(evaluation.hit_rates, 1)
            ),
        ],
        "lr",
    )
    if evaluation.perplexity_union is not None:
        print_line(
            "A limited vocabulary lowers a model's own perplexity. Compare vocabulary sizes by the figure "
            "over the union vocabulary, which has every word of the training text."
        )
    if evaluation.overlap_warning:
        print_line("The model was trained on this text, or on part of it, so new text will score worse.")
