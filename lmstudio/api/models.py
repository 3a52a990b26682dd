"""Evaluate, convert and prune language models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, cast

import polars as pl

from lmstudio.api.exporting import export
from lmstudio.api.model_loading import ModelSource, as_model
from lmstudio.core.files import PathLike
from lmstudio.core.models.corpus_scoring import evaluate_shards, read_corpus_for_model, read_shards_for_model
from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import (
    LanguageModel,
    as_ngram_convertible,
    require_static,
)
from lmstudio.core.models.prediction import generate_reference_text
from lmstudio.core.ngram import model_comparison, model_tables, pruning
from lmstudio.core.ngram.formats.kenlm_model import KenlmModel
from lmstudio.core.ngram.model_comparison import Cost, select_reference_model
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.ngram.pruning import PruneOptions
from lmstudio.core.options import expand_signature
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.text.table_reading import read_word_list
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import tokenize_texts


@expand_signature(TokenOptions, FileOptions)
def evaluate(
    model: ModelSource, source: Source, *, progress: Progress = ignore_progress, **options: Any
) -> Evaluation:
    """Compute the perplexity of `model` on `source`: a corpus, files or directories."""
    model = as_model(model, create_subrange(progress, 0, 0.1))
    subrange = create_subrange(progress, 0.1, 1)
    return evaluate_shards(model, read_shards_for_model(model, source, subrange, **options), subrange)


@expand_signature(TokenOptions, FileOptions)
def compare_models(
    models: Sequence[ModelSource], source: Source, *, progress: Progress = ignore_progress, **options: Any
) -> list[Evaluation]:
    """Evaluate each of `models` on the same tokens of `source`, over the union of their vocabularies.

    Models whose tokenizations differ are rejected, unless the keywords specify one tokenization for all.
    """
    language_models = [as_model(model, create_subrange(progress, 0, 0.2)) for model in models]
    corpus = read_corpus_for_model(
        select_reference_model(language_models, options),
        source,
        create_subrange(progress, 0.2, 0.4),
        **options,
    )
    return model_comparison.evaluate_on_union_vocabulary(
        language_models, corpus.sentences, corpus.name, create_subrange(progress, 0.4, 1)
    )


def evaluate_models(
    models: Sequence[LanguageModel], source: Source, progress: Progress = ignore_progress
) -> list[Evaluation]:
    """Return each model's own evaluation on `source`.

    Models that can be compared but differ in vocabulary also get `perplexity_union`, from `compare_models`.
    """
    results, progress_share = [], 0.5 / len(models)
    for index, model in enumerate(models):
        results.append(
            evaluate(
                model,
                source,
                progress=create_subrange(progress, index * progress_share, (index + 1) * progress_share),
            )
        )
    groups = model_comparison.group_comparable_models(models)
    progress_share = 0.5 / len(groups)
    for group_index, group in enumerate(groups):
        members = [models[index] for index in group]
        if not model_comparison.has_same_vocabulary(members):
            subrange = create_subrange(
                progress, 0.5 + group_index * progress_share, 0.5 + (group_index + 1) * progress_share
            )
            for index, union in zip(group, compare_models(members, source, progress=subrange), strict=True):
                results[index] = replace(results[index], perplexity_union=union.perplexity_known)
    return results


def prune(
    model: ModelSource,
    threshold: float | None = None,
    *,
    size: int | None = None,
    megabytes: float | None = None,
    file_format: Literal["klm", "arpa", "arpa.gz", "lmmodel"] = "klm",
    quantize: int | None = None,
    progress: Progress = ignore_progress,
) -> NgramModel:
    """Apply entropy pruning to `model`, by `threshold` or to `size` n-grams. A mixture is flattened first.

    With `megabytes`, prune until the model's file in `file_format`, with `quantize`, is no larger.
    """
    options = PruneOptions(threshold, size, megabytes, file_format)

    def measure_file(candidate: NgramModel) -> int:
        with TemporaryDirectory() as directory:
            path = Path(directory, f"model.{file_format}")
            export(
                candidate, path, quantize=quantize, progress=lambda *_, **__: progress("Measuring the file")
            )
            return path.stat().st_size

    model = as_model(model)
    require_static(model)
    flat_model = cast(NgramModel, model.flattened(create_subrange(progress, 0, 0.5)))
    return pruning.prune_model(flat_model, options, measure_file, create_subrange(progress, 0.5, 1))


@expand_signature(TokenOptions, FileOptions)
def cost(
    before: ModelSource,
    after: ModelSource,
    test: Source | None = None,
    *,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Cost:
    """Compare the perplexity and size of a model `before` and `after` flattening or pruning.

    The perplexity is measured on `test`, or else on text sampled from `before`.
    """
    model_pair = [as_model(before), as_model(after)]
    reference_model = select_reference_model(model_pair, options)
    if test is None:
        sentences, source_name = (
            generate_reference_text(model_pair[0], create_subrange(progress, 0, 0.8)),
            "text sampled from the model",
        )
    else:
        corpus = read_corpus_for_model(reference_model, test, create_subrange(progress, 0, 0.5), **options)
        sentences, source_name = corpus.sentences, corpus.name
    evaluation_before, evaluation_after = model_comparison.evaluate_on_union_vocabulary(
        model_pair, sentences, source_name, create_subrange(progress, 0.8, 1)
    )
    return Cost(
        evaluation_before,
        evaluation_after,
        (as_ngram_convertible(model_pair[0]).size, as_ngram_convertible(model_pair[1]).size),
    )


def convert_model(
    model: ModelSource,
    *,
    flatten: bool = False,
    static: bool = False,
    vocabulary: PathLike | None = None,
    prune_options: PruneOptions | None = None,
    quantize: int | None = None,
    test: Source | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> tuple[LanguageModel, Cost | None]:
    """Flatten and prune `model` for export, and return the result with its `Cost`.

    The cost is None if the model is unchanged and `test` is None. `flatten` gives one back-off model, as
    ARPA and KenLM files need. A context-aware model requires `static`, which keeps only its static part.
    `vocabulary` is a file of the words to retain. `quantize` applies to the file size that `prune_options`
    may limit.
    """
    result = original = as_model(model, create_subrange(progress, 0, 0.1))
    flatten = flatten or vocabulary is not None
    if flatten and not static:
        require_static(result)
    if flatten or static:
        result = result.flattened(create_subrange(progress, 0.1, 0.4))
        # Listing a trie's n-grams changes no value.
        original = result if isinstance(original, KenlmModel) else original
    if vocabulary is not None:
        words = pl.Series(read_word_list(vocabulary), dtype=pl.String)
        if not result.options.kind.verbatim:
            words = pl.concat([words, tokenize_texts(words.str.join("\n"), result.options).vocabulary.words])
        # The retained words keep their scores, so there is no cost to report.
        result = original = pruning.restrict_vocabulary(cast(NgramModel, result), words)
    if prune_options:
        result = prune(
            result, **vars(prune_options), quantize=quantize, progress=create_subrange(progress, 0.4, 0.7)
        )
    if result is original and test is None:
        return result, None
    return result, cost(original, result, test, progress=create_subrange(progress, 0.7, 1), **options)


def counts_table(model: ModelSource, progress: Progress = ignore_progress) -> pl.DataFrame:
    """Return every counted n-gram of `model`, with its probability."""
    return model_tables.build_counts_table(as_model(model), progress)


def vocabulary_table(model: ModelSource) -> pl.DataFrame:
    """Return every word that `model` can predict, the most frequent first."""
    return model_tables.build_vocabulary_table(as_model(model))
