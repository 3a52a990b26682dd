"""Estimation of mixture weights by EM or grid search."""

__lazy_modules__ = ["lmstudio.core.ngram.training", "lmstudio.core.ngram.tuning.search"]

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.models.evaluation import Evaluation, compute_evaluation, compute_unknown_mask
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.training_overlap import estimate_training_share
from lmstudio.core.models.weight_tuning import compute_perplexity, fit_weights
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.ngram.training import Plan
from lmstudio.core.ngram.tuning.search import parse_grid, run_grid_search
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import START

_MAX_TRAINING_SHARE = 0.4


@dataclass(frozen=True)
class MixOptions(Settings):
    """Options of mixing. Without `weights` or `grid`, EM fits the weights on held-out text."""

    weights: tuple[float, ...] = option(
        (), "The weights by hand, one for each model; they sum to 1.", least=0
    )
    grid: str = option("", "FROM:TO:STEP: try these weights for the first of two models.")


@dataclass(frozen=True)
class Mixed:
    """A mixture and, if held-out text was given, its and its parts' evaluations over the union vocabulary."""

    model: Mixture
    evaluation: Evaluation | None = None
    parts: tuple[Evaluation, ...] = ()

    export_kind: ClassVar[str] = "model"

    @property
    def exported(self) -> Mixture:
        return self.model

    def __repr__(self) -> str:
        model = self.model
        terms = " + ".join(
            f"{weight:.3f} {name}" for weight, name in zip(model.weights, model.names, strict=True)
        )
        return f"<Mixed {terms}{f': {self.evaluation!r}' if self.evaluation else ''}>"


def fit_mixture_weights(
    mixture: Mixture,
    options: MixOptions,
    held_out: Sentences | None,
    text_name: str = "",
    progress: Progress = ignore_progress,
) -> Mixed:
    """Set the weights of `mixture` from `options` or by EM on `held_out`, and evaluate it there."""
    if options.weights and options.grid:
        raise OptionError("give `weights` or a `grid`, not both")
    if options.grid and len(mixture.models) != 2:
        raise OptionError(
            f"`grid` requires 2 models, not {len(mixture.models)}. Omit `grid` to fit the weights by EM"
        )
    if options.weights:
        mixture = replace(mixture, weights=normalize_weights(options.weights, len(mixture.models)))
    if held_out is None:
        if not options.weights:
            raise OptionError(
                "mixing requires `held_out` text to fit the weights on, "
                "a text to `train` on, or explicit `weights`"
            )
        return Mixed(mixture)

    stream = mixture.encode(held_out)
    if not options.weights:
        _reject_training_text(mixture, stream, text_name)
    is_unknown = compute_unknown_mask(mixture, held_out, stream)
    scores = mixture.score_parts(stream, create_subrange(progress, 0, 0.5))
    is_known = ~is_unknown & (stream.tokens != START)
    if not is_known.any():
        raise InputError(f"{text_name}: no word is in the vocabulary of any model")
    probabilities = np.stack([part.probabilities[is_known] for part in scores])
    curves = []
    if len(scores) == 2:
        grid_values = parse_grid(options.grid or "0:1:0.025", 0, 1)
        curves.append(
            run_grid_search(
                f"weight of {mixture.names[0]}",
                grid_values,
                lambda weight: compute_perplexity(
                    weight * probabilities[0] + (1 - weight) * probabilities[1]
                ),
                create_subrange(progress, 0.5, 0.7),
            )
        )
    weights, notes = mixture.weights, list[str]()
    if options.grid:
        weights, notes = (curves[0].best_x, 1 - curves[0].best_x), [f"A grid set the weights on {text_name}."]
    elif not options.weights:
        fitted_weights, curve = fit_weights(probabilities.T, create_subrange(progress, 0.7, 1))
        weights, notes = tuple(fitted_weights.tolist()), [f"EM set the weights on {text_name}."]
        curves.append(curve)
    mixture = replace(mixture, weights=weights, curves=tuple(curves), notes=(*mixture.notes, *notes))
    parts = (
        part.evaluate_scores(stream, part_scores, is_unknown, text_name)
        for part, part_scores in zip(mixture.parts, scores, strict=True)
    )
    return Mixed(
        mixture,
        compute_evaluation(mixture, stream, mixture.combine_scores(scores), is_unknown, text_name),
        tuple(parts),
    )


def fit_weights_on_split(
    mixture: Mixture, plans: Mapping[int, Plan], options: MixOptions, progress: Progress = ignore_progress
) -> Mixed:
    """Fit the weights of `mixture` on a tenth of the one corpus that all of `plans` count.

    `plans[i]` trained component i. For the fit, those components are trained again without that tenth. The
    result has the original components, and the evaluations of the retrained ones.
    """
    training_sentences, held_out, text_name = next(iter(plans.values())).split_test_text()
    models = list(mixture.models)
    for step, (index, plan) in enumerate(plans.items()):
        step_progress = create_subrange(progress, 0.6 * step / len(plans), 0.6 * (step + 1) / len(plans))
        models[index] = plan.build_model(training_sentences, step_progress)
    split_mixture = Mixture.from_models(models, mixture.names)
    fitted = fit_mixture_weights(
        split_mixture,
        options,
        split_mixture.tokenizer.split_words(held_out),
        text_name,
        create_subrange(progress, 0.6, 1),
    )
    model = replace(
        mixture, weights=fitted.model.weights, curves=fitted.model.curves, notes=fitted.model.notes
    )
    return replace(fitted, model=model)


def _reject_training_text(mixture: Mixture, stream: TokenStream, text_name: str) -> None:
    overlap_evidence = [
        part.model.compute_training_evidence(stream.remap_ids(part.ids)) for part in mixture.parts
    ]
    if estimate_training_share(stream, np.max(overlap_evidence, axis=0)) > _MAX_TRAINING_SHARE:
        shares = [estimate_training_share(stream, part_evidence) for part_evidence in overlap_evidence]
        raise OptionError(
            f"{mixture.names[np.argmax(shares)]} was trained on {text_name}, so weights set on it would "
            "favour that model. Give another text as `held_out`"
        )


def normalize_weights(weights: Sequence[float], expected_count: int) -> tuple[float, ...]:
    """Validate user-supplied `weights` and rescale them to sum to 1, allowing rounding as in
    0.33,0.33,0.33.
    """
    if len(weights) != expected_count:
        raise OptionError(f"expected {expected_count} weights, got {len(weights)}")
    if abs(sum(weights) - 1) > 0.0101:
        raise OptionError(f"`weights` must sum to 1, not {sum(weights):g}")
    return tuple(weight / sum(weights) for weight in weights)
