"""The interfaces of language models, by capability.

Every `LanguageModel` scores text, in batches or word by word. A `Predictor` also computes the distribution of
the next word, and an `NgramConvertible` also lists its n-grams. A mixture has the capabilities that all of
its parts have.
"""

__lazy_modules__ = ["lmstudio.core.models.explanation", "lmstudio.core.tokenization.subwords"]

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.models.line_encoding import EncodedLines, LineEncoder
from lmstudio.core.models.log_sums import sum_log10
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.training_overlap import NOT_COVERED, sample_sentences
from lmstudio.core.models.unknown_words import (
    OUT_OF_VOCABULARY,
    WordIdCache,
    compute_unknown_divisor,
    divide_unknown_probabilities,
)
from lmstudio.core.models.weight_tuning import TuningCurve
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.mapped_file import MappedFile, find_mapped_files
from lmstudio.core.serialization.stored_names import serialized
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.subwords import SubwordTokenizer
from lmstudio.core.tokenization.tokenizer import Tokenizer
from lmstudio.core.tokenization.vocabulary import UNKNOWN, Vocabulary

State = Hashable


ARPA_UNSUPPORTED_MESSAGE = (
    "ARPA cannot hold a context-aware model, whose probabilities depend on the whole text so far."
)


@dataclass(frozen=True)
class IncrementalScorer:
    """Word-by-word scoring: `advance(state, word_id)` returns the log10 probability and the next state.

    After `</s>` or `<s>`, the next state is the start of a sentence. A marker that is never predicted has
    log10 probability 0, and a state from another model gives NaN. A model with caches also has
    `advance_uncached`, which omits their terms: see `Scores`. `empty` is the state with no context, not even
    `<s>`, if the model has one.
    """

    start: State
    advance: Callable[[Any, int], tuple[float, State]]
    advance_uncached: Callable[[Any, int], tuple[float, State]] | None = None
    empty: State | None = None


class WordScore(NamedTuple):
    """One token's log10 probability and longest matching order."""

    word: str
    log10: float
    order: int
    unknown: bool


@dataclass(frozen=True, eq=False)
class Scores(ReadOnlyArrays):
    """The probability (float64) and the longest matching order of each token. For `<s>`, they are 1 and 0.

    `uncached` has the probabilities without the terms of n-gram caches, if the model has any. A cache records
    that some unknown word occurred but not which, so one particular unknown word gets no part of it.
    """

    probabilities: FloatArray
    orders: IntArray
    uncached: FloatArray | None = None

    def get_uncached(self) -> FloatArray:
        return self.probabilities if self.uncached is None else self.uncached


@dataclass(frozen=True, eq=False)
class TopicPosteriors(ReadOnlyArrays):
    """p(topic | preceding text) for each token of a stream, with shape (tokens, topics)."""

    names: tuple[str, ...]
    posteriors: FloatArray


@serialized("title vocabulary tokenizer markers unknown_is_word notes curves")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LanguageModel(ReadOnlyArrays, ABC):
    """A model that scores the tokens of its `tokenizer`.

    `notes` describe the decisions and fallbacks of training, and `curves` record the tuning.

    `unknown_is_word` is set if the training text contains `<unk>`, as Penn Treebank does.
    A literal `<unk>` is then a word like any other, and does not count as unknown.
    """

    export_kind: ClassVar[str] = "model"

    title: str
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    markers: bool
    unknown_is_word: bool = False
    notes: tuple[str, ...] = ()
    curves: tuple[TuningCurve, ...] = ()

    @property
    def options(self) -> TokenOptions:
        """The options under which files are read for this model."""
        return self.tokenizer.options

    @property
    def order(self) -> int:
        """The length of the longest n-gram that the model can match, or 0 if it matches none."""
        return 0

    @property
    @abstractmethod
    def summary(self) -> str:
        """A short description of the model type, such as "back-off"."""

    @property
    def is_imported(self) -> bool:
        """Whether the model comes from another tool, so that its tokenization is inferred."""
        return False

    @property
    def history_length(self) -> int:
        """The number of preceding tokens of the document that are used; 0 for a plain n-gram model."""
        return 0

    @property
    def uses_document_history(self) -> bool:
        return self.history_length > 0

    @property
    def unknown_word_count(self) -> int:
        """The number of words with the probability of `<unk>`: above 1 for an assumed vocabulary size."""
        return 1

    @cached_property
    def unknown_divisor(self) -> float:
        """N in p(w | h) = p(`<unk>` | h) / N, such that no unknown word outranks a known unigram."""
        return compute_unknown_divisor(
            self.get_unigram_probabilities(), self.unknown_word_count, self.options.kind.is_character_level
        )

    def compute_word_probabilities(self, scores: Scores, unknown_positions: IntArray) -> FloatArray:
        """Return `scores.probabilities`, with one word's share of p(`<unk>`) at `unknown_positions`."""
        if not len(unknown_positions):
            return scores.probabilities
        return divide_unknown_probabilities(
            scores.probabilities, scores.get_uncached(), unknown_positions, self.unknown_divisor
        )

    @abstractmethod
    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        """Return the scores of all tokens in `stream`."""

    @abstractmethod
    def explain(self, stream: TokenStream, position: int) -> Explanation:
        """Return the derivation of the probability of the token at `position` in `stream`."""

    def compute_frequencies(self) -> FloatArray | None:
        """Return each word's relative frequency in the training text, or None if there are no counts."""
        return None

    @abstractmethod
    def get_unigram_probabilities(self) -> FloatArray:
        """Return each word's probability with an empty context."""

    def flattened(self, progress: Progress = ignore_progress) -> LanguageModel:
        """Return an n-gram model with the two tables that ARPA holds. It needs an `NgramConvertible`."""
        raise _create_capability_error(self, NgramConvertible)

    def find_unsupported_model(self, capability: type) -> LanguageModel | None:
        """Return this model or a part of it that lacks `capability`, or None if it is supported."""
        return None if isinstance(self, capability) else self

    def compute_token_weights(self, stream: TokenStream) -> FloatArray:
        """Return the back-off or mixture weights of each token of `stream`, in NaN-padded rows."""
        return np.empty((len(stream.tokens), 0))

    def compute_training_evidence(self, stream: TokenStream) -> FloatArray:
        """Return the evidence that each sampled sentence is training text: see `training_overlap`."""
        return np.full(len(sample_sentences(stream)[0]), NOT_COVERED)

    def compute_topic_posteriors(self, stream: TokenStream) -> TopicPosteriors | None:
        """Return the topic posteriors along `stream`, or None if the model has no topics."""
        return None

    def score(self, line: str) -> float:
        """Return the total log10 probability of `line`, as one sentence including `</s>`."""
        encoded, _, probabilities = self._score_line(line)
        return float(sum_log10(probabilities, encoded.stream.document_starts)[0])

    def score_words(self, line: str) -> list[WordScore]:
        """Return the score of each token of `line`, as one sentence including `</s>`."""
        encoded, scores, probabilities = self._score_line(line)
        tokens = encoded.stream.tokens.tolist()
        words = [self._words[token] for token in tokens]
        for position, index in zip(
            encoded.unknown_positions.tolist(), encoded.unknown_ids.tolist(), strict=True
        ):
            words[position] = encoded.unknown_words[index]
        log10s = [math.log10(value) if value else -math.inf for value in probabilities.tolist()]
        rows = zip(words, log10s, scores.orders.tolist(), [token == UNKNOWN for token in tokens], strict=True)
        return list(map(WordScore._make, rows))[1:]

    def _score_line(self, line: str) -> tuple[EncodedLines, Scores, FloatArray]:
        if not isinstance(line, str):
            raise OptionError(
                f"`line` must be a string, not {type(line).__name__}. For many, use score_lines"
            )
        encoded = self.encode_lines([line], self.tokenizer)
        scores = self.score_stream(encoded.stream)
        return encoded, scores, self.compute_word_probabilities(scores, encoded.unknown_positions)

    @cached_property
    def _words(self) -> list[str]:
        return self.vocabulary.words.to_list()

    def __contains__(self, word: str) -> bool:
        """Return whether `word`, after the tokenizer's normalization, is in the vocabulary."""
        return self._word_id_cache[word] > UNKNOWN

    def start(self, *, marker: bool = True) -> State:
        """Return the hashable state before the first word of a text: after `<s>` if `marker` is set."""
        self.require_unmodified()
        state = self.stepper.start if marker else self.stepper.empty
        if state is None:
            raise OptionError(f"{self.title} always starts after its start marker, so `marker` must be True")
        return state

    @cached_property
    def _word_id_cache(self) -> WordIdCache:
        return WordIdCache(self.vocabulary, self.tokenizer)

    @cached_property
    def step(self) -> Callable[[State, str], tuple[float, State]]:
        """`step(state, word)` returns log10 p(word | state) and the next state. `</s>` ends a sentence."""
        advance, word_ids = self.stepper.advance, self._word_id_cache
        advance_uncached = self.stepper.advance_uncached or advance
        log10_divisor = math.log10(self.unknown_divisor)

        def score_word(state: State, word: str) -> tuple[float, State]:
            word_id = word_ids[word]
            if word_id != OUT_OF_VOCABULARY:
                return advance(state, word_id)
            log10, state = advance_uncached(state, UNKNOWN)
            return log10 - log10_divisor, state

        return score_word

    @cached_property
    @abstractmethod
    def stepper(self) -> IncrementalScorer: ...

    def require_unmodified(self) -> None:
        """Raise InputError if another program has modified a file that backs the model's arrays."""
        for mapped_file in self._mapped_files:
            mapped_file.require_unmodified()

    @cached_property
    def _mapped_files(self) -> list[MappedFile]:
        """The backing files. Scanning all arrays would cost about 100 `step` calls."""
        return find_mapped_files(self)

    def encode(self, sentences: Sentences) -> TokenStream:
        """Return `sentences` as a stream of this model's word ids."""
        self.require_unmodified()
        return TokenStream.from_sentences(sentences, self.vocabulary, self.markers)

    def encode_lines(
        self, lines: Sequence[str | None], tokenizer: Tokenizer, progress: Progress = ignore_progress
    ) -> EncodedLines:
        """Encode each of `lines` as one sentence. `tokenizer` may differ from the model's in its options."""
        self.require_unmodified()
        if not (encoder := self._line_encoders.get(tokenizer.options)):
            encoder = LineEncoder(tokenizer, self.vocabulary, self.markers)
            encoder = self._line_encoders.setdefault(tokenizer.options, encoder)
        return encoder.encode(lines, progress)

    @cached_property
    def _line_encoders(self) -> dict[TokenOptions, LineEncoder]:
        return {}

    def __repr__(self) -> str:
        return f"<{self.title}: {', '.join([self.summary, *format_sizes(self)])}>"


class Predictor(ABC):
    """The capability that prediction, sampling, ranks and entropy need."""

    @abstractmethod
    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        """Return each word's probability, given the tokens before `position` (at most the stream's end)."""

    def iter_distributions(self, stream: TokenStream, positions: IntArray) -> Iterator[FloatArray]:
        """Yield the distribution at each of the ascending `positions`."""
        return (self.predict_distribution(stream, position) for position in positions.tolist())

    def compute_boundary_masses(
        self, stream: TokenStream, positions: IntArray, progress: Progress
    ) -> FloatArray:
        """Return B(h) at the ascending `positions`: the probability that a word starts or the text ends."""
        mask, masses = get_boundary_mask(cast(LanguageModel, self)).astype(float), np.empty(len(positions))
        for index, distribution in enumerate(self.iter_distributions(stream, positions)):
            progress("Finding word boundaries", index / len(positions))
            masses[index] = np.einsum("i,i", distribution, mask)
        return masses


class NgramConvertible(ABC):
    """The capability that ARPA export and pruning need. An implementation overrides `flattened`."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of n-grams listed."""


def as_predictor(model: LanguageModel) -> Predictor:
    """Return `model`, or raise OptionError if it cannot predict."""
    _require_capability(model, Predictor)
    return cast(Predictor, model)


def as_ngram_convertible(model: LanguageModel) -> NgramConvertible:
    """Return `model`, or raise OptionError if it cannot list its n-grams."""
    if unsupported_model := model.find_unsupported_model(NgramConvertible):
        # This raises the model's own error, which may name the cause.
        unsupported_model.flattened()
    return cast(NgramConvertible, model)


def get_boundary_mask(model: LanguageModel) -> BoolArray:
    """Return a mask of the tokens of the subword model `model` that start a word or end the text."""
    return cast(SubwordTokenizer, model.tokenizer).codec.boundary_mask


def get_ngram_count(model: LanguageModel) -> int | None:
    """Return the number of n-grams that `model` lists, or None if it cannot list them."""
    return None if model.find_unsupported_model(NgramConvertible) else cast(NgramConvertible, model).size


def format_sizes(model: LanguageModel) -> list[str]:
    """Format the vocabulary size of `model`, and its n-gram count if it has one."""
    ngram_count = get_ngram_count(model)
    return [
        format_count(len(model.vocabulary), "subword" if model.options.uses_subwords else "word"),
        *([format_count(ngram_count, "n-gram")] if ngram_count else []),
    ]


def _require_capability(model: LanguageModel, capability: type) -> None:
    if unsupported_model := model.find_unsupported_model(capability):
        raise _create_capability_error(unsupported_model, capability)


def _create_capability_error(model: LanguageModel, capability: type) -> OptionError:
    operation = "predict the next word" if capability is Predictor else "be converted to n-gram tables"
    return OptionError(f"{model.title} cannot {operation}")


def require_static(model: LanguageModel) -> None:
    """Raise OptionError if `model` uses the document history, which ARPA cannot represent."""
    if model.uses_document_history:
        _require_capability(model, NgramConvertible)
        raise OptionError(
            f"{ARPA_UNSUPPORTED_MESSAGE} Save it as .lmmodel, or export its n-gram part with `static`"
        )
