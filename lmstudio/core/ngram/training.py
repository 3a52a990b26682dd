"""Training of n-gram models, and plans that train, evaluate and compare smoothing methods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
import polars as pl

from lmstudio.core import messages, plugins
from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.models.data_splits import split_held_out
from lmstudio.core.models.evaluation import Evaluation, evaluate_sentences
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.ngram.counting import NgramCounts, count_words
from lmstudio.core.ngram.estimation import estimate_tables
from lmstudio.core.ngram.model_comparison import evaluate_with_union_perplexity
from lmstudio.core.ngram.ngram_model import NgramModel, format_order
from lmstudio.core.ngram.rules import FORM_NAMES, Form
from lmstudio.core.ngram.smoother import Smoother, TrainingContext
from lmstudio.core.ngram.training_options import TrainingOptions
from lmstudio.core.ngram.training_text import PrecountedText, TrainingText, build_full_vocabulary
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.serialization.validation import ValidationError, require_equal
from lmstudio.core.tokenization.bpe_training import train_bpe
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.subwords import SubwordTokenizer
from lmstudio.core.tokenization.tokenizer import RuleTokenizer, Tokenizer
from lmstudio.core.tokenization.vocabulary import Vocabulary


def train_ngram_model(
    text: TrainingText, smoother: Smoother, form: Form | None = None, progress: Progress = ignore_progress
) -> NgramModel:
    """Fit the rules of `smoother` to `text`, apply the cutoffs and estimate the model in `form`."""
    options = text.options
    training = TrainingContext(
        text, smoother, form or options.form or smoother.forms[0], create_subrange(progress, 0, 0.75)
    )
    fit_result = smoother.fit(training)
    try:
        require_equal(fit_result, "len(rules)", len(fit_result.rules), text.order)
        for rule in fit_result.rules:
            rule.validate()
    except ValidationError as error:
        raise OptionError(
            f"{smoother.title} returned a rule that is out of range for this text. {error}"
        ) from None
    if training.form == "backoff" and any(
        0 in rule.lambdas or rule.discounts[0] == 1 for rule in fit_result.rules
    ):
        raise OptionError(
            "in back-off form, a lambda of 0 or a discount of 1 gives seen words no probability"
        )
    statistics = fit_result.statistics.apply_cutoffs(options.cutoffs, create_subrange(progress, 0.75, 0.75))
    notes = [text.note, *training.notes, *fit_result.notes]
    if options.tune and not training.is_tuned:
        notes.append(f"{smoother.title} had nothing to tune.")
    elif text.held_out is not None and not training.is_tuned:
        notes.append("The held-out text was not used, since tuning was not asked for.")
    if dropped_count := sum(map(len, fit_result.statistics.trie)) - sum(map(len, statistics.trie)):
        notes.append(f"Cut-offs dropped {dropped_count:,} rare n-grams.")
    return NgramModel(
        title=f"{smoother.title} {format_order(text.order)}",
        vocabulary=text.vocabulary,
        tokenizer=text.tokenizer,
        markers=options.markers,
        unknown_is_word=text.unknown_is_word,
        notes=tuple(notes),
        curves=tuple(fit_result.curves),
        tables=estimate_tables(
            statistics, fit_result.rules, training.form, create_subrange(progress, 0.75, 1), text.single_use
        ),
        form=training.form,
        origin="trained",
        count_tables=statistics.count_tables,
        rules=tuple(fit_result.rules),
        uses_continuation_counts=smoother.uses_continuation_counts,
    )


@dataclass(frozen=True)
class Ranked:
    """One row of a comparison of methods."""

    method: str
    form: Form
    title: str
    evaluation: Evaluation
    size: int
    seconds: float

    def __repr__(self) -> str:
        return f"<{self.title}, {FORM_NAMES[self.form]}: {self.evaluation.perplexity_known or np.nan:,.2f}>"


@dataclass(frozen=True, eq=False)
class Plan:
    """The validated inputs and options of training.

    `sentences` has the documents marked in `is_counted`: those that are non-empty and not in the held-out or
    test text. With `precomputed_counts`, it has only their vocabulary. `subwords` is the size of the BPE
    vocabulary to train, or the text of a `tokenizer.json`; it applies if the corpus was read for subwords.
    """

    corpus: Corpus
    is_counted: BoolArray
    sentences: Sentences
    order: int
    smoother: Smoother
    options: TrainingOptions
    held_out: Corpus | None
    test: Corpus | None
    word_list: pl.Series | None
    precomputed_counts: NgramCounts | None
    subwords: int | str

    def __repr__(self) -> str:
        return f"<Plan: {self.smoother.title} {format_order(self.order)} on {self.corpus.name}>"

    @property
    def input_files(self) -> list[PathLike]:
        return [
            file
            for corpus in (self.corpus, self.held_out, self.test)
            if corpus
            for file in corpus.input_files
        ]

    def create_training_text(
        self, sentences: Sentences, order: int, progress: Progress = ignore_progress, single_use: bool = False
    ) -> TrainingText:
        tokenizer = self._create_tokenizer(sentences, create_subrange(progress, 0, 0))
        held_out = tokenizer.split_words(self.held_out.sentences) if self.held_out else None
        arguments = (
            tokenizer.split_words(sentences, create_subrange(progress, 0, 0)),
            tokenizer,
            order,
            self.options,
            held_out,
            self.word_list,
            progress,
            single_use,
        )
        if self.precomputed_counts and order > len(self.precomputed_counts.trie):
            raise OptionError(
                f"{self.corpus.name} go up to order {len(self.precomputed_counts.trie)}, not {order}"
            )
        return (
            PrecountedText(*arguments, precomputed_counts=self.precomputed_counts)
            if self.precomputed_counts
            else TrainingText(*arguments)
        )

    def _create_tokenizer(self, sentences: Sentences, progress: Progress) -> Tokenizer:
        if not self.corpus.options.uses_subwords:
            return RuleTokenizer(self.corpus.options)
        if isinstance(self.subwords, str):
            return SubwordTokenizer(self.corpus.options, self.subwords)
        progress("Learning subwords", 0)
        counts = count_words(sentences.tokens, len(sentences.vocabulary))
        return SubwordTokenizer(
            self.corpus.options, train_bpe(sentences.vocabulary.words, counts, self.subwords)
        )

    def build_model(self, sentences: Sentences, progress: Progress) -> LanguageModel:
        text = self.create_training_text(sentences, self.order, progress, single_use=True)
        return train_ngram_model(text, self.smoother, None, progress)

    def train(self, progress: Progress = ignore_progress) -> LanguageModel:
        """Train the model on all counted documents."""
        model = self.build_model(self.sentences, progress)
        notes = [f"Trained on {self.corpus.name}."]
        if excluded_count := np.count_nonzero(~self.is_counted & (self.corpus.document_lengths > 0)):
            documents = messages.format_count(int(excluded_count), "document")
            notes.append(f"Not counted, for being in the held-out or test text too: {documents}.")
        return replace(model, notes=(*notes, *model.notes))

    def evaluate(self, model: LanguageModel, progress: Progress = ignore_progress) -> Evaluation:
        """Evaluate `model` on the test text. Without one, retrain on 90% of the corpus and score the rest.

        With a limited vocabulary, `perplexity_union` is the perplexity over all words of the training text.
        """
        training_sentences, test, text_name = self.split_test_text(create_subrange(progress, 0, 0))
        if not self.test:
            model, progress = (
                self.build_model(training_sentences, create_subrange(progress, 0, 0.9)),
                create_subrange(progress, 0.9, 1),
            )
        return _evaluate_model(
            model, self._get_full_vocabulary(training_sentences), test, text_name, progress
        )

    def compare_methods(self, progress: Progress = ignore_progress) -> list[Ranked]:
        """Evaluate every method in its conventional forms on the same counts. Return the best first.

        `progress` receives the current ranking as `partial`.
        """
        training_sentences, test, text_name = self.split_test_text(create_subrange(progress, 0, 0))
        texts = {self.order: self.create_training_text(training_sentences, self.order)}
        texts[self.order].get_counts(create_subrange(progress, 0, 0.15))
        rows: list[Ranked] = []
        words = self._get_full_vocabulary(training_sentences)
        # The held-out method splits the token stream, so it cannot use precomputed counts.
        entries = [
            entry
            for entry in _iterate_methods(self.options.form)
            if not (self.precomputed_counts and entry[0] == "held-out")
        ]
        for index, (method, smoother, form) in enumerate(entries):
            progress(smoother.title, 0.15 + 0.85 * index / len(entries), tuple(rows))

            def report_stage(
                stage: str, fraction: float | None = None, partial: object = None, index: int = index
            ) -> None:
                progress(f"{entries[index][1].title}: {stage.lower()}", 0.15 + 0.85 * index / len(entries))

            order, start_time = smoother.only_order or self.order, perf_counter()
            if order not in texts:
                texts[order] = self.create_training_text(training_sentences, order)
            model = train_ngram_model(texts[order], smoother, form, report_stage)
            seconds = perf_counter() - start_time
            result = _evaluate_model(model, words, test, text_name, report_stage)
            rows.append(Ranked(method, form, model.title, result, model.size, seconds))
            del model
            rows.sort(key=lambda row: row.evaluation.perplexity_known or np.inf)
        return rows

    def by_order(self, highest: int, progress: Progress = ignore_progress) -> TuningCurve:
        """Return the perplexity on known words at each order up to `highest`."""
        training_sentences, test, text_name = self.split_test_text(create_subrange(progress, 0, 0))
        orders = [self.smoother.only_order] if self.smoother.only_order else list(range(1, highest + 1))
        perplexities = []
        for index, order in enumerate(orders):
            step_progress = create_subrange(
                progress, index / len(orders), (index + 1) / len(orders), f"Order {order}: "
            )
            model = train_ngram_model(
                self.create_training_text(training_sentences, order), self.smoother, None, step_progress
            )
            result = evaluate_sentences(model, model.tokenizer.split_words(test), text_name)
            perplexities.append(result.perplexity_known or result.perplexity)
        return TuningCurve("grid", "order", tuple(orders), tuple(perplexities))

    def require_testable(self) -> None:
        if self.precomputed_counts and not self.test:
            raise OptionError("no part of `counts` can be held back to test on. Give a text as `test`")

    def split_test_text(self, progress: Progress = ignore_progress) -> tuple[Sentences, Sentences, str]:
        """Return the training sentences, the test sentences and the display name of the latter."""
        if self.test:
            return self.sentences, self.test.sentences, self.test.name
        self.require_testable()
        parts = split_held_out(self.sentences, progress)
        if parts is None:
            raise InputError(
                f"{self.corpus.name}: one sentence is too little to hold any back. Give a text as `test`"
            )
        return *parts, f"a tenth of {self.corpus.name}, held back from training"

    def _get_full_vocabulary(self, training_sentences: Sentences) -> Vocabulary:
        return build_full_vocabulary(
            training_sentences, self.precomputed_counts.raw[0] if self.precomputed_counts else None
        )


def _evaluate_model(
    model: LanguageModel, words: Vocabulary, test: Sentences, text_name: str, progress: Progress
) -> Evaluation:
    """Evaluate `model` on `test`, which is in words. `words` is the vocabulary of the training text."""
    if model.options.uses_subwords:
        return evaluate_sentences(model, model.tokenizer.split_words(test), text_name, progress)
    return evaluate_with_union_perplexity(model, words, test, text_name, progress)


def load_smoothers() -> dict[str, type[Smoother]]:
    """Return the installed smoother classes that load without error, by method name."""
    return plugins.load_plugins("smoothing")[0]


def load_smoother_class(method: str) -> type[Smoother]:
    if method not in plugins.list_plugins("smoothing"):
        raise OptionError(
            f"the method must be one of {', '.join(plugins.list_plugins('smoothing'))}, not {method!r}"
        )
    smoother: type[Smoother] = plugins.load_plugin("smoothing", method)
    return smoother


def _iterate_methods(only_form: Form | None) -> Iterator[tuple[str, Smoother, Form]]:
    for method, smoother in load_smoothers().items():
        for form in smoother.forms:
            if smoother.smooths and only_form in (None, form):
                yield method, smoother(), form
