"""Interpolate language models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lmstudio.api.model_loading import ModelSource, as_model
from lmstudio.api.training import plan
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import decode_system_name
from lmstudio.core.models.corpus_scoring import read_corpus_for_model
from lmstudio.core.ngram import mixture_weights
from lmstudio.core.ngram.mixture import Mixture
from lmstudio.core.ngram.mixture_weights import Mixed, MixOptions
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.tokenization.options import TokenOptions


@expand_signature(MixOptions, TokenOptions, FileOptions)
def mix(
    models: Sequence[ModelSource],
    *,
    held_out: Source | None = None,
    train: Source | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Mixed:
    """Interpolate `models` with fixed `weights`, or with weights fitted on `held_out` by EM or a `grid`
    search.

    `train` is a text for one more model, in the first model's tokens. Without `held_out`, the weights are
    fitted on a tenth of it, and then all of it is counted.
    """
    mix_options, model_count = pop_options(MixOptions, options), len(models) + (train is not None)
    if model_count < 2:
        raise OptionError(f"mixing requires two models or more, got {model_count}")
    if names is not None and (isinstance(names, str) or len(names) != model_count):
        raise OptionError(f"`names` takes a list of {model_count} names, one for each model")
    language_models = [as_model(model, create_subrange(progress, 0, 0.1)) for model in models]
    default_names = [
        Path(model_source).name if isinstance(model_source, str | os.PathLike) else model.title
        for model_source, model in zip(models, language_models, strict=True)
    ]
    plans = {}
    if train is not None:
        corpus = read_corpus_for_model(
            language_models[0], train, create_subrange(progress, 0.1, 0.1), **options
        )
        plans[len(models)] = plan(corpus, markers=language_models[0].markers)
        language_models.append(plans[len(models)].train(create_subrange(progress, 0.1, 0.2)))
        default_names.append(corpus.name)
    names = default_names if names is None else names
    names = [decode_system_name(str(name)) for name in names]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    mixture = Mixture.from_models(language_models, names)
    if held_out is None and plans:
        return mixture_weights.fit_weights_on_split(
            mixture, plans, mix_options, create_subrange(progress, 0.2, 1)
        )
    if held_out is None:
        reject_unknown_options(options, "mixing without held-out text")
        return mixture_weights.fit_mixture_weights(mixture, mix_options, None)
    corpus = read_corpus_for_model(mixture, held_out, create_subrange(progress, 0.2, 0.4), **options)
    return mixture_weights.fit_mixture_weights(
        mixture, mix_options, corpus.sentences, corpus.name, create_subrange(progress, 0.4, 1)
    )
