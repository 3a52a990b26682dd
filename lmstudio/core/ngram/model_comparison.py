"""Model comparison. Perplexities are comparable only on the same text, tokenization and vocabulary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.models.evaluation import Evaluation, compute_unknown_mask, evaluate_sentences
from lmstudio.core.models.language_model import (
    LanguageModel,
)
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import Vocabulary

# Tokenizers differ in how much of the whitespace they read.
_MIN_LENGTH_RATIO = 0.98


def group_comparable_models(models: Sequence[LanguageModel]) -> list[list[int]]:
    """Return the indices of `models`, grouped by tokenization.

    An imported model's tokenization is unknown, so it joins the trained models if they all share one.
    """

    def get_token_kind(model: LanguageModel) -> tuple[bool, str]:
        return model.markers, model.options.kind.unit

    groups: dict[object, list[int]] = {}
    for index, model in enumerate(models):
        trained_tokenizers = {
            other.tokenizer
            for other in models
            if not other.is_imported and get_token_kind(other) == get_token_kind(model)
        }
        tokenizer = (
            trained_tokenizers.pop()
            if model.is_imported and len(trained_tokenizers) == 1
            else model.tokenizer
        )
        groups.setdefault((tokenizer, model.markers), []).append(index)
    return list(groups.values())


def have_comparable_characters(
    first: LanguageModel, first_result: Evaluation, second: LanguageModel, second_result: Evaluation
) -> bool:
    """Return whether both models read the same characters, so that their bits per character compare."""
    preserves_case = {model.options.keep_case or model.options.kind.verbatim for model in (first, second)}
    # The lengths differ if only one model keeps vowel points, or if the texts differ.
    shorter, longer = sorted((first_result.character_count, second_result.character_count))
    return len(preserves_case) == 1 and shorter > _MIN_LENGTH_RATIO * longer


def has_same_vocabulary(models: Sequence[LanguageModel]) -> bool:
    """Return whether `models` tokenize alike and know the same words, so their own perplexities compare."""
    first, *others = models
    return all(
        model.tokenizer == first.tokenizer and model.vocabulary.words.equals(first.vocabulary.words)
        for model in others
    )


def evaluate_on_union_vocabulary(
    models: Sequence[LanguageModel], text: Sentences, text_name: str, progress: Progress = ignore_progress
) -> list[Evaluation]:
    """Evaluate `models` on `text` over their union vocabulary, so a smaller one has no advantage."""
    if not len(text.tokens):
        raise InputError(f"{text_name}: there are no words to score")
    return evaluate_parts(
        Mixture.from_models(models, [model.title for model in models]), text, text_name, progress
    )


def evaluate_parts(
    mixture: Mixture, text: Sentences, text_name: str, progress: Progress = ignore_progress
) -> list[Evaluation]:
    """Evaluate each part of `mixture` on `text`, over the mixture's vocabulary."""
    stream = mixture.encode(text)
    is_unknown = compute_unknown_mask(mixture, text, stream)
    scores = mixture.score_parts(stream, progress)
    return [
        part.evaluate_scores(stream, part_scores, is_unknown, text_name)
        for part, part_scores in zip(mixture.parts, scores, strict=True)
    ]


def evaluate_with_union_perplexity(
    model: LanguageModel,
    words: Vocabulary,
    test: Sentences,
    text_name: str,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Evaluate `model` on `test`. If it lacks some of the training `words`, set `perplexity_union` too."""
    if words is not model.vocabulary:
        union = Mixture.from_models([model], [model.title], words)
        if len(union.vocabulary) > len(model.vocabulary):
            perplexity = evaluate_sentences(
                union, test, text_name, create_subrange(progress, 0, 0.5)
            ).perplexity_known
            return replace(
                evaluate_sentences(model, test, text_name, create_subrange(progress, 0.5, 1)),
                perplexity_union=perplexity,
            )
    return evaluate_sentences(model, test, text_name, progress)


@dataclass(frozen=True, repr=False)
class Cost:
    """The evaluations and sizes of a model before and after flattening or pruning."""

    before: Evaluation
    after: Evaluation
    sizes: tuple[int, int]

    def as_json(self) -> dict[str, Any]:
        return {"before": self.before.as_json(), "after": self.after.as_json(), "ngrams": self.sizes}

    def __repr__(self) -> str:
        return f"<{self}>"

    def __str__(self) -> str:
        before, after = (
            evaluation.perplexity_known or evaluation.perplexity for evaluation in (self.before, self.after)
        )
        change = f" ({after / before - 1:+.1%})" if math.isfinite(before + after) else ""
        text = self.after.text_name + f" ({self.after.overlap_warning})" * bool(self.after.overlap_warning)
        if self.after.is_mostly_unknown:
            text += f", where {self.after.unknown_rate:.0%} of the words are unknown,"
        return (
            f"From {self.sizes[0]:,} to {self.sizes[1]:,} n-grams. Perplexity on {text} goes from "
            f"{before:,.2f} to {after:,.2f}{change}."
        )


def mark_comparable_results(
    models: Sequence[LanguageModel],
    results: Sequence[Evaluation | None],
    selected_index: int,
    same_text: bool,
) -> list[bool]:
    """Return whether each of `results` has the same text and tokenization as `selected_index`."""
    group = next(group for group in group_comparable_models(models) if selected_index in group)
    texts = [result and (result.text_name, None if same_text else result.predictions) for result in results]
    return [index in group and text == texts[selected_index] for index, text in enumerate(texts)]


def select_reference_model(models: Sequence[LanguageModel], options: dict[str, Any]) -> LanguageModel:
    """Return the model whose tokenizer suits all `models`, after the overrides in `options`."""
    if not models:
        raise OptionError("there are no models to compare")
    overrides = {name: options[name] for name in vars(models[0].options) if name in options}
    configured_models = [
        replace(model, tokenizer=model.tokenizer.replace_options(**overrides)) for model in models
    ]
    groups = group_comparable_models(configured_models)
    if len(groups) > 1:
        first_options, second_options = (
            vars(configured_models[first].options) | {"markers": configured_models[first].markers}
            for first, *_ in groups[:2]
        )
        name = next(
            (name for name in ("markers", *first_options) if first_options[name] != second_options[name]),
            None,
        )
        if name is None:
            raise OptionError(
                "the models have different tokenizers, so their perplexities cannot be compared"
            )
        hint = "" if name == "markers" else f", or give `{name}` to tokenize the text identically for all"
        raise OptionError(
            f"the models differ in `{name}`, so they predict different tokens and their perplexities cannot "
            f"be compared. Train them with the same value{hint}"
        )
    return next((model for model in models if not model.is_imported), models[0])
