"""The context-aware model: p(w | history) = sum over components i of l_i(history) p_i(w | history)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lmstudio.core.adaptive.class_model import ClassModel
from lmstudio.core.adaptive.components import UNCACHED_COMPONENTS, Components, ComponentScores
from lmstudio.core.adaptive.explanation import explain_components
from lmstudio.core.adaptive.history import (
    BLOCK_SIZE,
    DEFAULT_CONSTANTS,
    MAX_FEATURE_DISTANCE,
    AdaptiveConstants,
    TokenBlock,
)
from lmstudio.core.adaptive.topic_tracking import TopicUnigrams
from lmstudio.core.adaptive.weighting import ComponentWeights
from lmstudio.core.arrays import FloatArray, are_valid_indices
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.models.language_model import (
    IncrementalScorer,
    LanguageModel,
    NgramConvertible,
    Predictor,
    Scores,
    TopicPosteriors,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.ngram_model import NgramModel
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.tokenization.vocabulary import END, START


@stored("AdaptiveModel", "ngram class_models topics weighting constants")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AdaptiveModel(LanguageModel, Predictor, NgramConvertible):
    """An interpolation of n-gram, class, topic and cache models with history-dependent weights."""

    ngram: NgramModel
    class_models: tuple[ClassModel, ...]
    topics: TopicUnigrams
    weighting: ComponentWeights
    constants: AdaptiveConstants = DEFAULT_CONSTANTS

    @cached_property
    def components(self) -> Components:
        return Components(self.ngram.tables, self.class_models, self.topics, self.constants)

    @property
    def order(self) -> int:
        return self.ngram.order

    @property
    def summary(self) -> str:
        return "context-aware"

    @property
    def size(self) -> int:
        return self.ngram.size + sum(len(level) for model in self.class_models for level in model.successors)

    @property
    def history_length(self) -> int:
        return self.constants.horizon + MAX_FEATURE_DISTANCE

    def compute_weights(self, estimates: ComponentScores) -> FloatArray:
        """Return the weight of each component at each token of `scores`."""
        return self.weighting.compute_weights(estimates.buckets, estimates.is_active)

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        probabilities, orders = np.empty(len(stream.tokens)), np.empty(len(stream.tokens), np.int8)
        uncached = np.empty(len(stream.tokens))

        def score_block(block: slice) -> None:
            estimates = self.components.score_block(stream, block.start, block.stop)
            weights, components = self.compute_weights(estimates), estimates.probabilities
            mixture_probabilities = np.einsum("ik,ik->i", weights, components)
            uncached[block] = np.einsum(
                "ik,ik->i", weights[:, UNCACHED_COMPONENTS], components[:, UNCACHED_COMPONENTS]
            )
            probabilities[block], orders[block] = (
                np.where(stream.tokens[block] == START, 1, mixture_probabilities),
                estimates.orders,
            )

        _map_blocks(score_block, stream, progress)
        return Scores(probabilities, orders, uncached)

    @cached_property
    def stepper(self) -> IncrementalScorer:
        """The incremental scorer, whose state is the token history within the horizon."""
        start_state = np.int32(START).tobytes()

        def advance(components: slice, state: bytes, word: int) -> tuple[float, bytes]:
            if word == START:
                return 0.0, state if state.endswith(start_state) else state + start_state
            state += np.int32(word).tobytes()
            tokens = np.frombuffer(state, np.int32)
            if not are_valid_indices(tokens, len(self.vocabulary)):
                return math.nan, state
            estimates = self.components.score_block(
                TokenStream.from_tokens(tokens), len(tokens) - 1, len(tokens)
            )
            probability = float(
                self.compute_weights(estimates)[0, components] @ estimates.probabilities[0, components]
            )
            return math.log10(probability), (state + start_state * (word == END))[
                -tokens.itemsize * self.history_length :
            ]

        return IncrementalScorer(
            start_state, partial(advance, slice(None)), partial(advance, UNCACHED_COMPONENTS)
        )

    def predict_distribution(self, stream: TokenStream, position: int) -> FloatArray:
        estimates = self.components.score_block(stream, position, position + 1)
        result = np.zeros(len(self.vocabulary))
        for weight, component_distribution in zip(
            self.compute_weights(estimates)[0], self.components.compute_distributions(estimates), strict=True
        ):
            result += weight * component_distribution
        return result

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        estimates = self.components.score_block(stream, position, position + 1)
        ngram_explanation = self.ngram.explain(stream, position)
        return explain_components(
            self.ngram,
            self.components,
            self.component_kinds,
            self.compute_weights(estimates)[0],
            estimates,
            ngram_explanation,
        )

    def compute_frequencies(self) -> FloatArray | None:
        return self.ngram.compute_frequencies()

    def get_unigram_probabilities(self) -> FloatArray:
        return self.ngram.get_unigram_probabilities()

    def compute_training_evidence(self, stream: TokenStream) -> FloatArray:
        return self.ngram.compute_training_evidence(stream)

    def flattened(self, progress: Progress = ignore_progress) -> NgramModel:
        return self.ngram

    def compute_token_weights(self, stream: TokenStream) -> FloatArray:
        """Return the total weight of each of `component_kinds` at each token of `stream`."""
        membership = np.array(
            [[kind == group_kind for group_kind in self.component_kinds] for kind in self.components.kinds],
            float,
        )
        result = np.empty((len(stream.tokens), len(self.component_kinds)))

        def compute_block_weights(block: slice) -> None:
            result[block] = np.einsum(
                "ik,kp->ip",
                self.compute_weights(self.components.score_block(stream, block.start, block.stop)),
                membership,
            )

        _map_blocks(compute_block_weights, stream)
        return result

    @property
    def component_kinds(self) -> list[str]:
        """The kinds of component that have a positive base weight."""
        return list(dict.fromkeys(np.array(self.components.kinds)[self.weighting.base_weights > 0].tolist()))

    def compute_topic_posteriors(self, stream: TokenStream) -> TopicPosteriors | None:
        if len(self.topics.names) < 2:
            return None
        posteriors = np.empty((len(stream.tokens), len(self.topics.names)), np.float32)

        def compute_block_posteriors(block: slice) -> None:
            posteriors[block] = self.topics.compute_posteriors(
                TokenBlock.from_stream(stream, block.start, block.stop, self.constants)
            )

        _map_blocks(compute_block_posteriors, stream)
        return TopicPosteriors(self.topics.names, posteriors)

    def validate(self) -> None:
        vocabulary_size = len(self.vocabulary)
        require_equal(self, "markers", self.markers, True)
        require_equal(self, "ngram.markers", self.ngram.markers, True)
        require_range(self, "len(class_models)", len(self.class_models), gt=0)
        require_equal(self, "len(ngram.vocabulary)", len(self.ngram.vocabulary), vocabulary_size)
        require_equal(self, "len(topics.probabilities)", len(self.topics.probabilities), vocabulary_size)
        for index, model in enumerate(self.class_models):
            require_equal(self, f"len(class_models[{index}].classes)", len(model.classes), vocabulary_size)
        require_equal(
            self, "len(weighting.overall)", len(self.weighting.base_weights), len(self.components.kinds)
        )


def _map_blocks(
    function: Callable[[slice], None], stream: TokenStream, progress: Progress = ignore_progress
) -> None:
    map_ranges_parallel(
        lambda *index_range: function(slice(*index_range)),
        len(stream.tokens),
        progress,
        "Scoring",
        BLOCK_SIZE,
    )
