"""The workflow that the `train` and `adapt` commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lmstudio.api.exporting import export, validate_export_path
from lmstudio.cli.model_output import print_evaluation, print_model, redirect_summary
from lmstudio.cli.output import open_progress_bar, print_json, warn_skipped
from lmstudio.core.errors import OptionError
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import (
    LanguageModel,
    get_ngram_count,
)
from lmstudio.core.ngram.training import Plan
from lmstudio.core.progress import create_subrange


def run_training(
    create_plan: Callable[..., Plan],
    paths: tuple[Path, ...],
    output: Path,
    evaluate: bool,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    """Read `paths` with `create_plan`, train a model, save it to `output`, and print a summary.

    The model is evaluated if `evaluate` is set or `options` has a test text.
    """
    if evaluate and "test" in options:
        raise OptionError("give `test` or `evaluate`, not both")
    quantize = options.pop("quantize", None)
    validate_export_path(LanguageModel, output, quantize=quantize)
    with open_progress_bar() as progress:
        plan = create_plan(paths, progress=create_subrange(progress, 0, 0.2), **options)
        validate_export_path(
            LanguageModel, output, [*plan.input_files, *filter(None, [options.get("vocabulary")])]
        )
        if evaluate:
            plan.require_testable()
        model = plan.train(create_subrange(progress, 0.2, 0.8))
        export(model, output, quantize=quantize, progress=create_subrange(progress, 0.8, 1))
        evaluation = (
            plan.evaluate(model, create_subrange(progress, 0, 1, "Testing: "))
            if evaluate or plan.test
            else None
        )
    warn_skipped(plan.corpus, plan.held_out, plan.test)
    with redirect_summary(output):
        _print_summary(model, output, evaluation, as_json)


def _print_summary(model: LanguageModel, output: Path, evaluation: Evaluation | None, as_json: bool) -> None:
    if as_json:
        summary = {
            "model": str(output),
            "title": model.title,
            "ngrams": get_ngram_count(model),
            "notes": model.notes,
        }
        print_json(summary | (evaluation.as_json() if evaluation else {}))
        return
    print_model(model, output)
    if evaluation:
        print_evaluation(evaluation)
