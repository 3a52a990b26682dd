"""Linear interpolation of models: p(w|h) = sum of l_i p_i(w|h), over the union of their vocabularies."""

__lazy_modules__ = ["lmstudio.core.models.explanation", "lmstudio.core.ngram.flattening"]

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, cast

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray
from lmstudio.core.errors import OptionError
from lmstudio.core.models.explanation import Explanation, Part
from lmstudio.core.models.language_model import (
    IncrementalScorer,
    LanguageModel,
    NgramConvertible,
    Predictor,
    Scores,
    State,
    TopicPosteriors,
    as_ngram_convertible,
    as_predictor,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.union_vocabulary import UNKNOWN_SHARE, UnionVocabularyAdapter
from lmstudio.core.ngram.flattening import MixtureLeaf, flatten_mixture
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.tokenization.vocabulary import UNKNOWN, Vocabulary


@stored("Mixture", "models names weights unknown_share")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Mixture(LanguageModel, Predictor, NgramConvertible):
    """A weighted sum of language models.

    `unknown_share` is the fraction of p(`<unk>`) that a part with missing words retains: see
    `UnionVocabularyAdapter.from_model`.
    """

    models: tuple[LanguageModel, ...]
    names: tuple[str, ...]
    weights: tuple[float, ...]
    unknown_share: float | None = UNKNOWN_SHARE

    @classmethod
    def from_models(
        cls, models: Sequence[LanguageModel], names: Sequence[str], *extra_vocabularies: Vocabulary
    ) -> Mixture:
        """Mix `models` with equal weights, using the tokenizer of the first that is not imported."""
        if (
            any(model.options.uses_subwords for model in models)
            and len({model.tokenizer for model in models}) > 1
        ):
            raise OptionError(
                "a subword model can be mixed only with models that have the same tokenizer. "
                "To mix a pretrained model with counts, adapt it to your text"
            )
        if len({model.markers for model in models}) > 1:
            raise OptionError("a model with sentence markers cannot be mixed with one that has none")
        trained_models = [model for model in models if not model.is_imported] or models
        if len({model.options.kind.is_character_level for model in trained_models}) > 1:
            raise OptionError("a character model cannot be mixed with a word model")
        notes = []
        if any(model.tokenizer != models[0].tokenizer for model in models):
            notes.append(
                "The parts read text in different ways; "
                f"the mixture reads it as {trained_models[0].title} does."
            )
        vocabularies = [*(model.vocabulary for model in models), *extra_vocabularies]
        union = Vocabulary.from_words(pl.concat([vocabulary.words for vocabulary in vocabularies]))
        return cls(
            title="Mixture",
            vocabulary=union,
            tokenizer=trained_models[0].tokenizer,
            markers=models[0].markers,
            unknown_is_word=all(model.unknown_is_word for model in models),
            notes=tuple(notes),
            models=tuple(models),
            names=tuple(names),
            weights=(1 / len(models),) * len(models),
        )

    @cached_property
    def parts(self) -> tuple[UnionVocabularyAdapter, ...]:
        adapter_arguments = self.vocabulary, self.unknown_share, self.unknown_word_count
        return tuple(UnionVocabularyAdapter.from_model(model, *adapter_arguments) for model in self.models)

    @property
    def unknown_word_count(self) -> int:
        """The number of words that `<unk>` represents: 1 unless all parts assume a larger vocabulary."""
        remaining_counts = (
            model.unknown_word_count - len(self.vocabulary) + len(model.vocabulary) for model in self.models
        )
        return 1 if self.unknown_share is None else max(min(remaining_counts), 1)

    @property
    def order(self) -> int:
        return max(model.order for model in self.models)

    @property
    def summary(self) -> str:
        return "mixture " + " + ".join(f"{weight:.2f}" for weight in self.weights)

    @property
    def size(self) -> int:
        return sum(as_ngram_convertible(model).size for model in self.models)

    @property
    def is_imported(self) -> bool:
        return all(model.is_imported for model in self.models)

    @property
    def history_length(self) -> int:
        return max(model.history_length for model in self.models)

    def find_unsupported_model(self, capability: type) -> LanguageModel | None:
        return next(filter(None, (model.find_unsupported_model(capability) for model in self.models)), None)

    def score_parts(self, stream: TokenStream, progress: Progress = ignore_progress) -> list[Scores]:
        progress_fraction = 1 / len(self.parts)
        return [
            part.score_stream(
                stream, create_subrange(progress, i * progress_fraction, (i + 1) * progress_fraction)
            )
            for i, part in enumerate(self.parts)
        ]

    def combine_scores(self, parts: Sequence[Scores]) -> Scores:
        """Return the weighted sum of the scores in `parts`."""
        probabilities = sum(
            weight * part.probabilities for weight, part in zip(self.weights, parts, strict=True)
        )
        orders = np.stack([part.orders for part in parts]).max(axis=0)
        uncached = None
        if any(part.uncached is not None for part in parts):
            uncached = np.dot(self.weights, [part.get_uncached() for part in parts])
        # The weights sum to 1 only approximately, and `<s>` must keep a probability of exactly 1.
        is_certain = np.all([part.probabilities == 1 for part in parts], axis=0)
        return Scores(np.where(is_certain, 1.0, probabilities), orders, uncached)

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        return self.combine_scores(self.score_parts(stream, progress))

    @cached_property
    def stepper(self) -> IncrementalScorer:
        """The incremental scorer, whose state is the tuple of the parts' states."""
        parts, uncached_parts = [], []
        for weight, part in zip(self.weights, self.parts, strict=True):
            stepper, tables = part.model.stepper, (part.ids.data, (weight * part.factors).data)
            parts.append((stepper.advance, *tables))
            uncached_parts.append((stepper.advance_uncached or stepper.advance, *tables))

        def advance(parts: list[Any], state: tuple[State, ...], word: int) -> tuple[float, State]:
            probability, next_states = 0.0, []
            for (advance_part, ids, weights), part_state in zip(parts, state, strict=True):
                log10, part_state = advance_part(part_state, ids[word])
                probability += weights[word] * 10**log10
                next_states.append(part_state)
            return math.log10(probability) if probability else -math.inf, tuple(next_states)

        start = tuple(model.stepper.start for model in self.models)
        empty = tuple(model.stepper.empty for model in self.models)
        return IncrementalScorer(
            start, partial(advance, parts), partial(advance, uncached_parts), None if None in empty else empty
        )

    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        result = np.zeros(len(self.vocabulary))
        for weight, part in zip(self.weights, self.parts, strict=True):
            part_distribution = as_predictor(part.model).predict_distribution(
                stream.remap_ids(part.ids), position
            )
            result += weight * part_distribution[part.ids] * part.factors
        return result

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        word, parts = stream.tokens[position], []
        explanations = [part.model.explain(stream.remap_ids(part.ids), position) for part in self.parts]
        for name, weight, part, explanation in zip(
            self.names, self.weights, self.parts, explanations, strict=True
        ):
            factor = float(part.factors[word])
            reason = "lacks some of the mixture's words" if word == UNKNOWN else "lacks this word"
            note = "" if factor == 1 else f"{reason}, so it gives {factor:.3g} of its p(<unk>)"
            parts.append(Part(name, weight, explanation.probability * factor, note, explanation))
        context = stream.get_context(position, max(len(explanation.context) for explanation in explanations))
        return Explanation(
            self.vocabulary[word],
            tuple(self.vocabulary[token] for token in context),
            sum(part.weight * part.probability for part in parts),
            max(explanation.order for explanation in explanations),
            "mixture",
            parts=tuple(parts),
        )

    def compute_frequencies(self) -> FloatArray | None:
        frequencies = [values for model in self.models if (values := model.compute_frequencies()) is not None]
        return self._interpolate_unigrams(frequencies) if len(frequencies) == len(self.models) else None

    def get_unigram_probabilities(self) -> FloatArray:
        return self._interpolate_unigrams([model.get_unigram_probabilities() for model in self.models])

    def _interpolate_unigrams(self, distributions: Sequence[FloatArray]) -> FloatArray:
        """Return the weighted sum of `distributions`, one over each part's own vocabulary."""
        result = np.zeros(len(self.vocabulary))
        for weight, part, distribution in zip(self.weights, self.parts, distributions, strict=True):
            result += weight * distribution[part.ids] * part.factors
        return result

    def compute_token_weights(self, stream: TokenStream) -> FloatArray:
        return np.broadcast_to(self.weights, (len(stream.tokens), len(self.weights)))

    def compute_training_evidence(self, stream: TokenStream) -> FloatArray:
        overlap_evidence = (
            part.model.compute_training_evidence(stream.remap_ids(part.ids)) for part in self.parts
        )
        return reduce(np.maximum, overlap_evidence)

    def compute_topic_posteriors(self, stream: TokenStream) -> TopicPosteriors | None:
        posteriors = (part.model.compute_topic_posteriors(stream.remap_ids(part.ids)) for part in self.parts)
        return next(filter(None, posteriors), None)

    def collect_leaves(self, progress: Progress = ignore_progress) -> list[MixtureLeaf]:
        """Return the n-gram models of this mixture and of any nested mixtures."""
        leaves = []
        for weight, part in zip(self.weights, self.parts, strict=True):
            model = part.model
            part_leaves = (
                model.collect_leaves(progress)
                if isinstance(model, Mixture)
                else [MixtureLeaf.from_model(cast(NgramModel, model.flattened(progress)))]
            )
            leaves += [
                MixtureLeaf(leaf.model, leaf.ids[part.ids], weight * leaf.factors[part.ids] * part.factors)
                for leaf in part_leaves
            ]
        return leaves

    def flattened(self, progress: Progress = ignore_progress) -> NgramModel:
        self.require_unmodified()
        return flatten_mixture(self, self.collect_leaves(progress), progress)

    def validate(self) -> None:
        require_range(self, "len(models)", len(self.models), gt=0)
        require_equal(self, "len(names)", len(self.names), len(self.models))
        require_equal(self, "len(weights)", len(self.weights), len(self.models))
        require_range(self, "weights", self.weights, ge=0)
        require_range(self, "sum(weights)", sum(self.weights), gt=1 - 1e-6, lt=1 + 1e-6)
        if self.unknown_share is not None:
            require_range(self, "unknown_share", self.unknown_share, gt=0, lt=1)
        for index, part in enumerate(self.parts):
            require_equal(self, f"models[{index}].markers", part.model.markers, self.markers)
            shared_word_count = np.unique(part.ids).size
            require_equal(
                self, f"len(models[{index}].vocabulary)", len(part.model.vocabulary), shared_word_count
            )
