"""Train the context-aware model, or adapt a pretrained model to a text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from lmstudio.api import training
from lmstudio.api.model_loading import ModelSource, as_model
from lmstudio.core.adaptive import training as adaptive
from lmstudio.core.adaptive.training import AdaptOptions
from lmstudio.core.errors import OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.models.corpus_scoring import read_corpus_for_model
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.neural.pretrained_model import PretrainedModel
from lmstudio.core.neural.training import BaseModelPlan
from lmstudio.core.ngram.training import Plan, load_smoother_class
from lmstudio.core.ngram.training_corpus import SELECTION_OPTIONS, exclude_evaluation_documents
from lmstudio.core.ngram.training_options import TrainingOptions, validate_order
from lmstudio.core.options import expand_signature, get_option_specs, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.subwords import SubwordOptions

DEFAULT_ORDER, DEFAULT_SUBWORD_ORDER = 5, 6
# The only training options that apply to every component are those that select the vocabulary.
VOCABULARY_OPTIONS = [
    option for option in get_option_specs(TrainingOptions) if option.name in ("min_count", "max_words")
]


@dataclass(frozen=True, eq=False)
class AdaptivePlan(Plan):
    """A training plan for the Kneser-Ney component, with the options of the other components in `parts`."""

    parts: AdaptOptions

    @classmethod
    def from_plan(cls, plan: Plan, order: int = DEFAULT_ORDER, parts: AdaptOptions | None = None) -> Self:
        """Create an adaptive plan with the corpora and vocabulary of `plan`, ignoring its smoothing
        method.
        """
        vocabulary_options = {
            option.name: getattr(plan.options, option.name) for option in VOCABULARY_OPTIONS
        }
        smoother = load_smoother_class("kneser-ney")()
        base_plan = replace(
            plan, order=order, smoother=smoother, options=TrainingOptions(tune=True, **vocabulary_options)
        )
        return cls(**vars(base_plan), parts=parts or AdaptOptions())

    def build_model(self, sentences: Sentences, progress: Progress) -> LanguageModel:
        labels = (
            self.corpus.documents["label"].filter(self.is_counted).to_list()
            if sentences is self.sentences
            else ()
        )
        return adaptive.train_adaptive_model(
            self.create_training_text(sentences, self.order, progress),
            self.smoother,
            self.parts,
            labels,
            progress,
        )


def plan(
    source: Source,
    *,
    base: ModelSource | None = None,
    order: int | None = None,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Plan:
    """Validate `options`, read `source`, `held_out` and `test`, and return the training plan."""
    if order is None:
        order = DEFAULT_ORDER if base is None else DEFAULT_SUBWORD_ORDER
    if base is not None:
        options |= {"vocabulary": vocabulary} if vocabulary else {}
        return _create_base_plan(source, as_model(base), order, (held_out, test), progress, options)
    adapt_options = pop_options(AdaptOptions, options)
    known_names = {
        option.name
        for option in (
            *VOCABULARY_OPTIONS,
            *get_option_specs(TokenOptions),
            *get_option_specs(SubwordOptions),
            *get_option_specs(FileOptions),
        )
    }
    reject_unknown_options(
        {name: None for name in options if name not in known_names}, "The context-aware model"
    )
    texts: dict[str, Any] = {"held_out": held_out, "test": test, "vocabulary": vocabulary}
    return AdaptivePlan.from_plan(
        training.plan(source, order, progress=progress, **texts, **options), order, adapt_options
    )


def _create_base_plan(
    source: Source,
    base: LanguageModel,
    order: int,
    evaluation_sources: tuple[Source | None, Source | None],
    progress: Progress,
    options: dict[str, Any],
) -> BaseModelPlan:
    """Read `source` and the held-out and test texts in the tokens of `base`, and return the plan."""
    if not isinstance(base, PretrainedModel):
        raise OptionError(
            f"`base` must be a pretrained model such as gpt2, not {base.title}. For that, use mix"
        )
    validate_order(order)
    file_names = {option.name for option in get_option_specs(FileOptions)}
    reject_unknown_options(
        {name: None for name in options if name not in file_names}, "Adapting a pretrained model"
    )
    options["shared_options"] = any(text is not None for text in evaluation_sources)
    corpus = read_corpus_for_model(base, source, progress, **options)
    options = {name: value for name, value in options.items() if name not in SELECTION_OPTIONS}
    held_out, test = (
        None
        if text is None
        else read_corpus_for_model(base, text, create_subrange(progress, 1, 1), **options)
        for text in evaluation_sources
    )
    is_counted, sentences = exclude_evaluation_documents(
        corpus, [*filter(None, (held_out, test))], create_subrange(progress, 1, 1)
    )
    return BaseModelPlan(
        corpus=corpus,
        is_counted=is_counted,
        sentences=sentences,
        order=order,
        smoother=load_smoother_class("kneser-ney")(),
        options=TrainingOptions(markers=False),
        held_out=held_out,
        test=test,
        word_list=None,
        precomputed_counts=None,
        subwords=0,
        base=base,
    )


@expand_signature(AdaptOptions, TokenOptions, SubwordOptions, FileOptions)
def adapt(
    source: Source,
    *,
    base: ModelSource | None = None,
    order: int | None = None,
    held_out: Source | None = None,
    test: Source | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
    min_count: int = 1,
    max_words: int | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> LanguageModel:
    """Train a Kneser-Ney model on `source`, combined with topics, word classes and caches.

    With `base`, a pretrained model such as "gpt2", count `source` in its tokens and interpolate the two
    instead. `order` is 5 by default, or 6 with `base`.

    The vocabulary is selected as in `train`. The weights are fitted on `held_out`, or else on a tenth of
    `source` that is held out. Neither `held_out` nor `test` is counted.
    """
    options |= {"base": base, "test": test, "vocabulary": vocabulary}
    options |= (
        {"min_count": min_count, "max_words": max_words} if min_count != 1 or max_words is not None else {}
    )
    training_plan = plan(
        source, order=order, held_out=held_out, progress=create_subrange(progress, 0, 0.1), **options
    )
    return training_plan.train(create_subrange(progress, 0.1, 1))
