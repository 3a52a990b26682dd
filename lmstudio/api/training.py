"""Train n-gram models and compare smoothing methods."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmstudio.api.model_loading import load_model
from lmstudio.core.errors import InputError, OptionError, translate_os_errors
from lmstudio.core.files import PathLike
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.formats.count_files import read_counts
from lmstudio.core.ngram.memory_budget import MemoryBudget
from lmstudio.core.ngram.training import Plan, Ranked, load_smoother_class, load_smoothers
from lmstudio.core.ngram.training_corpus import (
    exclude_evaluation_documents,
    load_word_list,
    read_evaluation_corpus,
    read_training_corpus,
)
from lmstudio.core.ngram.training_options import (
    MAX_ORDER,
    TrainingOptions,
    validate_order,
)
from lmstudio.core.options import expand_signature, get_option_specs, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.subwords import (
    DEFAULT_SUBWORD_COUNT,
    VERBATIM_OPTIONS,
    SubwordOptions,
    SubwordTokenizer,
    compile_codec,
)
from lmstudio.core.tokenization.vocabulary import END

DEFAULT_METHOD, DEFAULT_ORDER = "kneser-ney", 3


_BUILTIN_SMOOTHERS = [
    smoother_type
    for smoother_type in load_smoothers().values()
    if smoother_type.__module__.startswith("lmstudio.")
]


@expand_signature(TrainingOptions, *_BUILTIN_SMOOTHERS, TokenOptions, SubwordOptions, FileOptions)
def plan(
    source: Source,
    order: int | None = None,
    method: str = DEFAULT_METHOD,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Plan:
    """Validate the options, read `source`, `held_out` and `test`, and return the training plan.

    `vocabulary` is a word list or the path of one. If `counts` is true, `source` names files of n-gram
    counts.
    """
    read_options = {
        option.name: options.pop(option.name)
        for option in (*get_option_specs(TokenOptions), *get_option_specs(FileOptions))
        if option.name in options
    }
    training_options = pop_options(TrainingOptions, options)
    subword_options = pop_options(SubwordOptions, options)
    smoother = pop_options(load_smoother_class(method), options)
    reject_unknown_options(options, smoother.title)
    order = smoother.only_order if order is None else order
    if smoother.only_order not in (None, order):
        raise OptionError(f"the {method} method is for order {smoother.only_order} only, not {order}")
    if order is not None:
        validate_order(order)
    if subword_options != SubwordOptions() and read_options.setdefault("tokens", "subwords") != "subwords":
        raise OptionError(
            f"`subword_count` and `tokenizer` need `tokens=subwords`, not {read_options['tokens']}"
        )
    if counts and read_options.get("tokens") == "subwords":
        raise OptionError("subwords are learned from a text, so they cannot be used with `counts`")
    subwords: int | str = subword_options.subword_count or DEFAULT_SUBWORD_COUNT
    if subword_options.tokenizer:
        tokenizer = _load_tokenizer(subword_options.tokenizer)
        subwords = tokenizer.definition
        read_options = {
            name: getattr(tokenizer.options, name) for name in ("keep_case", "keep_points")
        } | read_options

    read_options["shared_options"], ngram_counts = held_out is not None or test is not None, None
    if counts:
        corpus, ngram_counts = read_counts(
            source, order or MAX_ORDER, training_options.markers, read_options, progress
        )
        training_options = replace(training_options, markers=bool(ngram_counts.raw[0][END]))
    else:
        corpus = read_training_corpus(
            source, MemoryBudget.from_limit(training_options.memory), progress, read_options
        )
    evaluation_corpora = [
        None if text is None else read_evaluation_corpus(text, corpus, progress, read_options)
        for text in (held_out, test)
    ]
    training_mask, sentences = exclude_evaluation_documents(
        corpus, [] if counts else [*filter(None, evaluation_corpora)], create_subrange(progress, 1, 1)
    )
    order = order or (len(ngram_counts.trie) if ngram_counts else DEFAULT_ORDER)
    word_list = None if vocabulary is None else load_word_list(vocabulary, corpus)
    return Plan(
        corpus,
        training_mask,
        sentences,
        order,
        smoother,
        training_options,
        evaluation_corpora[0],
        evaluation_corpora[1],
        word_list,
        ngram_counts,
        subwords,
    )


def _load_tokenizer(source: str) -> SubwordTokenizer:
    """Return the tokenizer of `source`: a `tokenizer.json`, its directory, or a subword model."""
    path = Path(source, "tokenizer.json") if Path(source, "tokenizer.json").is_file() else Path(source)
    if path.suffix.lower() != ".json":
        tokenizer = load_model(source).tokenizer
        if not isinstance(tokenizer, SubwordTokenizer):
            raise OptionError(f"`tokenizer` is {source}, which is not a subword model")
        return tokenizer
    with translate_os_errors(path, "read"):
        definition = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        compile_codec(definition)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return SubwordTokenizer(VERBATIM_OPTIONS, definition)


@expand_signature(TrainingOptions, *_BUILTIN_SMOOTHERS, TokenOptions, SubwordOptions, FileOptions)
def train(
    source: Source,
    order: int | None = None,
    method: str = DEFAULT_METHOD,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> LanguageModel:
    """Train an n-gram model on `source`: a corpus, files or directories. The keywords are those of `plan`."""
    options.update(held_out=held_out, test=test, vocabulary=vocabulary, counts=counts)
    training_plan = plan(source, order, method, progress=create_subrange(progress, 0, 0.25), **options)
    return training_plan.train(create_subrange(progress, 0.25, 1))


@expand_signature(TrainingOptions, TokenOptions, SubwordOptions, FileOptions)
def compare_methods(
    source: Source,
    order: int | None = None,
    *,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    counts: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[Ranked]:
    """Rank the smoothing methods by perplexity on known words, on `test` or else on a held-out tenth."""
    options.update(held_out=held_out, test=test, vocabulary=vocabulary, counts=counts)
    training_plan = plan(source, order, progress=create_subrange(progress, 0, 0.1), **options)
    return training_plan.compare_methods(create_subrange(progress, 0.1, 1))
