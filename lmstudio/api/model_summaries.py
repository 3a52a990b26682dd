"""Names and evaluations for listing several models together."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lmstudio.core.messages import format_count
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.model_comparison import have_comparable_characters, mark_comparable_results
from lmstudio.core.ngram.training import Plan
from lmstudio.core.options import get_option_specs
from lmstudio.core.tokenization.options import TokenOptions


def describe_options(options_class: type, values: Mapping[str, Any]) -> list[str]:
    """Describe the `values` that differ from the defaults of `options_class`, as in "minimum count 2"."""
    descriptions = []
    for option in get_option_specs(options_class):
        value, label = values.get(option.name, option.default), option.label.lower()
        # The memory limit of training has no effect on the model.
        if value == option.default or option.name == "memory":
            continue
        if option.value_type is bool:
            descriptions.append(label if value else f"no {label}")
        else:
            items = value if option.value_type is tuple else [value]
            text = ",".join(f"{item:g}" if option.item_type is float else str(item) for item in items)
            descriptions.append(f"{label} {text}")
    return descriptions


def create_model_name(
    model: LanguageModel,
    plan: Plan,
    existing_names: Collection[str],
    *,
    corpus_name: str | None = None,
    settings: Iterable[str] = (),
) -> str:
    """Name `model` by its title, `corpus_name` and `settings`, the descriptions of its training options.

    While the name is in `existing_names`, the tokenization options, the test corpus and the document count
    of `plan` are appended in turn.
    """
    title = model.title if corpus_name is None else f"{model.title} of {corpus_name}"
    qualifiers = describe_options(TokenOptions, vars(model.options))
    if plan.test:
        qualifiers.append(f"without {plan.test.name}")
    qualifiers.append(format_count(int(plan.is_counted.sum()), "document"))
    return _disambiguate_name(", ".join([title, *settings]), qualifiers, existing_names)


def create_mixture_name(
    component_names: Iterable[str], weights: Iterable[float], existing_names: Collection[str]
) -> str:
    """Name a mixture, appending `component_names`, then `weights`, while the name is in `existing_names`."""
    qualifiers = [" + ".join(component_names), "weights " + ", ".join(f"{weight:.2f}" for weight in weights)]
    return _disambiguate_name("Mixture", qualifiers, existing_names)


def select_comparable_evaluations(
    models: Sequence[LanguageModel],
    evaluations: Sequence[Evaluation | None],
    selected_index: int | None,
    test_name: str | None = None,
) -> list[Evaluation | None]:
    """Return `evaluations` of `models`, with None for those that are not comparable with the reference.

    The reference is the evaluation at `selected_index` or, if that is missing, the last one. `test_name`
    names the corpus that all models were evaluated on, and is None if each used its own test split.
    """
    scored_indices = [index for index, evaluation in enumerate(evaluations) if evaluation]
    if not scored_indices:
        return [None] * len(evaluations)
    reference_index = selected_index if selected_index in scored_indices else scored_indices[-1]
    mask = mark_comparable_results(models, evaluations, reference_index, test_name is not None)
    return [
        replace(evaluation, text_name=test_name or evaluation.text_name)
        if evaluation and is_comparable
        else None
        for evaluation, is_comparable in zip(evaluations, mask, strict=True)
    ]


def select_comparable_bits(
    models: Sequence[LanguageModel],
    evaluations: Sequence[Evaluation | None],
    selected_index: int | None,
    test_name: str | None = None,
) -> list[float | None]:
    """Return each model's bits per character, or None unless it read the same characters as the reference.

    The arguments are those of `select_comparable_evaluations`.
    """
    results = {index: result for index, result in enumerate(evaluations) if result and result.character_count}
    bits: list[float | None] = [None] * len(models)
    for index, result in results.items():
        reference_index = selected_index if selected_index in results else max(results)
        reference = results[reference_index]
        # Test splits of one corpus can differ between tokenizations, so their lengths must be equal too.
        is_same_text = test_name is not None or (
            (result.text_name, result.character_count) == (reference.text_name, reference.character_count)
        )
        if is_same_text and have_comparable_characters(
            models[index], result, models[reference_index], reference
        ):
            bits[index] = result.bits_per_character
    return bits


def _disambiguate_name(name: str, qualifiers: Iterable[str], existing_names: Collection[str]) -> str:
    """Append `qualifiers` to `name` until it is not in `existing_names` or none remain."""
    for qualifier in qualifiers:
        if name in existing_names:
            name = f"{name}, {qualifier}"
    return name
