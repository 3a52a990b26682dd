"""The components of the adaptive model, each a distribution over the vocabulary.

Their order is: the n-gram model; each class model with topic-based p(word | class); each class model with
cache-based p(word | class); the bigram cache; the trigram cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.adaptive.class_model import ClassModel
from lmstudio.core.adaptive.history import (
    DEFAULT_CONSTANTS,
    AdaptiveConstants,
    NgramCache,
    TokenBlock,
    compute_caches,
)
from lmstudio.core.adaptive.topic_tracking import TopicUnigrams, marginalize_topics
from lmstudio.core.adaptive.weighting import BUCKET_COUNT
from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.trie import MISSING, match_ngrams
from lmstudio.core.serialization.mapped_file import require_unmodified_files

# All components except the bigram and trigram caches.
UNCACHED_COMPONENTS = slice(-2)


@dataclass(frozen=True, eq=False)
class ClassFactors(ReadOnlyArrays):
    """p(class | features), and p(word | class) as estimated from the topics and from the cache."""

    class_probability: FloatArray
    topic_emission: FloatArray
    cache_emission: FloatArray

    @classmethod
    def from_counts(
        cls,
        class_probability: FloatArray,
        topic_emission: FloatArray,
        word_counts: FloatArray,
        class_counts: FloatArray,
        prior: float,
    ) -> ClassFactors:
        return cls(
            class_probability, topic_emission, (word_counts + prior * topic_emission) / (class_counts + prior)
        )


@dataclass(frozen=True, eq=False)
class ComponentScores(ReadOnlyArrays):
    """The score of each component at each predicted token of `block`.

    `buckets`, of shape (features, tokens), `is_active` and `posteriors` depend only on the history.
    """

    block: TokenBlock
    ngram: FloatArray
    orders: IntArray
    posteriors: FloatArray
    class_factors: tuple[ClassFactors, ...]
    caches: tuple[NgramCache, ...]
    buckets: IntArray

    @property
    def probabilities(self) -> FloatArray:
        """The probabilities, of shape (tokens, components)."""
        return np.stack(
            _list_components(self.ngram, self.class_factors, [cache.probabilities for cache in self.caches]),
            1,
        )

    @property
    def is_active(self) -> BoolArray:
        unconditional = [np.ones(len(self.ngram), bool)] * (1 + 2 * len(self.class_factors))
        return np.stack([*unconditional, *(cache.is_active for cache in self.caches)], 1)


@dataclass(frozen=True, eq=False)
class Components:
    tables: ProbabilityTables
    class_models: tuple[ClassModel, ...]
    topics: TopicUnigrams
    constants: AdaptiveConstants = DEFAULT_CONSTANTS

    @property
    def kinds(self) -> list[str]:
        """The kind of each component, in order."""
        model_count = len(self.class_models)
        return ["ngram", *["topical"] * model_count, *["words"] * model_count, "pairs", "triples"]

    @cached_property
    def _class_topic_tables(self) -> list[FloatArray]:
        return [self.topics.sum_by_class(model.classes) for model in self.class_models]

    def score_block(self, stream: TokenStream, start: int, stop: int) -> ComponentScores:
        """Score positions `start` to `stop` of `stream` under every component."""
        require_unmodified_files(self.topics.probabilities)
        block = TokenBlock.from_stream(stream, start, stop, self.constants)
        history_length, words = block.history_length, block.words
        context_length = min(history_length, len(self.tables.trie) - 1)
        ngram_tokens = block.tokens[history_length - context_length :]
        ngram, orders = self.tables.score(ngram_tokens)
        posteriors = self.topics.compute_posteriors(block)
        topic_probabilities = marginalize_topics(self.topics.probabilities, words, posteriors)
        word_counts, caches = compute_caches(block, len(self.topics.probabilities))
        lagged_tokens = [tokens[history_length:] for tokens in block.lagged_tokens]
        class_factors = []
        for model, table in zip(self.class_models, self._class_topic_tables, strict=True):
            classes = model.classes[block.tokens]
            target_classes, class_counts = (
                classes[history_length:],
                block.compute_decayed_counts(classes)[0][history_length:],
            )
            topic_emission = topic_probabilities / marginalize_topics(table, target_classes, posteriors)
            class_factors.append(
                ClassFactors.from_counts(
                    model.predict(lagged_tokens, target_classes),
                    topic_emission,
                    word_counts,
                    class_counts,
                    self.constants.topic_prior,
                )
            )
        features = [
            *(self.class_models[0].classes[tokens] for tokens in lagged_tokens[1:3]),
            *(_bucket_by_log2(self.constants.horizon * cache.context_counts) for cache in caches),
            _bucket_by_log2(np.minimum(block.document_offsets[history_length:], self.constants.horizon)),
            *(order_buckets[context_length:] for order_buckets in self._bucket_backoff_weights(ngram_tokens)),
        ]
        buckets = np.clip(np.stack(features, dtype=np.int64), 0, BUCKET_COUNT - 1).astype(np.uint8)
        return ComponentScores(
            block,
            ngram[context_length:],
            orders[context_length:],
            posteriors,
            tuple(class_factors),
            caches,
            buckets,
        )

    def compute_distributions(self, scores: ComponentScores) -> list[FloatArray]:
        """Return each component's distribution at the first predicted token of `scores`."""
        block, vocabulary_size = scores.block, len(self.topics.probabilities)
        history, posterior = block.history, scores.posteriors[0]
        context = history[max(len(history) - len(self.tables.trie) + 1, 0) :]
        ngram = self.tables.compute_distribution(self.tables.find_context_nodes(context))
        topic_probabilities = marginalize_topics(
            self.topics.probabilities, np.arange(vocabulary_size), posterior
        )
        word_counts = block.count_history_keys(history, vocabulary_size)
        class_factors = []
        for model, table in zip(self.class_models, self._class_topic_tables, strict=True):
            class_ids, classes = np.arange(model.class_count), model.classes
            class_probability = model.predict(
                [np.full(len(class_ids), tokens[block.history_length]) for tokens in block.lagged_tokens],
                class_ids,
            )
            topic_emission = topic_probabilities / marginalize_topics(table, class_ids, posterior).take(
                classes
            )
            class_counts = block.count_history_keys(classes[history], len(class_ids))
            class_factors.append(
                ClassFactors.from_counts(
                    class_probability.take(classes),
                    topic_emission,
                    word_counts,
                    class_counts.take(classes),
                    self.constants.topic_prior,
                )
            )
        return _list_components(
            ngram,
            class_factors,
            [cache.compute_distribution(block, vocabulary_size) for cache in scores.caches],
        )

    def _bucket_backoff_weights(self, tokens: IntArray) -> list[IntArray]:
        """Return each order's context weight at `tokens` in tenths, from 1; 0 marks an unseen context."""
        trie, buckets = self.tables.trie, list[IntArray]()
        contexts = match_ngrams(trie[: max(len(trie) - 1, 1)], tokens)
        for weights, nodes in zip(self.tables.weights[1:], contexts, strict=False):
            order_buckets = np.zeros(len(tokens), np.int64)
            seen_indices = np.flatnonzero(nodes[:-1] != MISSING)
            order_buckets[seen_indices + 1] = 1 + 10 * weights[nodes[seen_indices]]
            buckets.append(order_buckets)
        return buckets


def _list_components(
    ngram: FloatArray, class_factors: Sequence[ClassFactors], caches: list[FloatArray]
) -> list[FloatArray]:
    topic_emission = [factors.class_probability * factors.topic_emission for factors in class_factors]
    cache_emission = [factors.class_probability * factors.cache_emission for factors in class_factors]
    return [ngram, *topic_emission, *cache_emission, *caches]


def _bucket_by_log2(values: FloatArray | IntArray) -> IntArray:
    """Return the binary exponent of `values`, which is 0 for 0."""
    return np.frexp(values)[1]
