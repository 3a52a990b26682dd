"""Class-based models, which predict the next word's class from earlier words and their classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.adaptive.exchange_clustering import WordNeighbors, run_exchange_clustering
from lmstudio.core.adaptive.history import MAX_FEATURE_DISTANCE, compute_lagged_tokens
from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.counting import NgramCounts
from lmstudio.core.ngram.estimation import NgramStatistics, estimate_tables
from lmstudio.core.ngram.ngram_model import count_predictable_words
from lmstudio.core.ngram.smoother import OrderCounts, Smoother
from lmstudio.core.ngram.trie import MISSING, Level, require_level
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.runtime.threads import map_ranges_parallel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_equal, require_range
from lmstudio.core.tokenization.vocabulary import MARKERS, START, UNKNOWN

_MAX_FEATURE_WORDS = 1 << 17  # An event must fit in one 64-bit key.
_SWEEP_COUNT = 4
_STAGE = "Counting word classes"


@stored("Clue", "distance classes")
@dataclass(frozen=True, eq=False)
class ContextFeature(ReadOnlyArrays):
    """One element of a class model's context: the class of the word `distance` tokens back.

    `classes` (int32) maps word ids to classes, which may be singletons.
    """

    distance: int
    classes: IntArray

    @cached_property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1


@stored("ClassModel", "classes clues contexts followers probabilities weights")
@dataclass(frozen=True, eq=False)
class ClassModel(ReadOnlyArrays):
    """p(class | features) by interpolated Kneser-Ney, which backs off by dropping the last feature.

    `contexts[n]` maps a context of n features and the next feature's value to the longer context. For
    contexts of n features, `successors[n]` lists the observed classes and `probabilities[n]` their values.
    Any other class has `weights[n]` times its probability given n - 1 features.
    """

    classes: IntArray
    features: tuple[ContextFeature, ...]
    contexts: tuple[Level, ...]
    successors: tuple[Level, ...]
    probabilities: tuple[FloatArray, ...]
    weights: tuple[FloatArray, ...]

    @property
    def class_count(self) -> int:
        return len(self.successors[0])

    def predict(self, lagged_tokens: Sequence[IntArray], target_classes: IntArray) -> FloatArray:
        """Return the probabilities of `target_classes`. `lagged_tokens[d]` has the words d tokens back."""
        result = self.probabilities[0][target_classes].astype(np.float64)
        context: IntArray = np.zeros(len(target_classes), np.int32)
        for n, feature in enumerate(self.features, 1):
            context = self.contexts[n - 1].find_nodes(
                context, feature.classes[lagged_tokens[feature.distance]]
            )
            node = self.successors[n].find_nodes(context, target_classes)
            _apply_feature(self.probabilities[n], self.weights[n], context, node, result)
        return result

    def validate(self) -> None:
        feature_count = len(self.features)
        require_equal(self, "len(contexts)", len(self.contexts), feature_count)
        require_equal(self, "len(followers)", len(self.successors), feature_count + 1)
        require_array(self, "classes", self.classes, np.int32, (self.classes.size,))
        require_range(self, "classes", self.classes, ge=0, lt=self.class_count)
        require_equal(self, "len(unique(classes))", len(np.unique(self.classes)), self.class_count)
        for index, feature in enumerate(self.features):
            require_range(self, f"clues[{index}].distance", feature.distance, gt=0, le=MAX_FEATURE_DISTANCE)
            require_equal(self, f"clues[{index}].classes.shape", feature.classes.shape, self.classes.shape)
        context_counts = [1, *map(len, self.contexts)]
        for name, levels in (("contexts", self.contexts), ("followers", self.successors)):
            for index, level in enumerate(levels):
                require_range(self, f"len({name}[{index}])", len(level), gt=0)
                require_level(self, f"{name}[{index}]", level, context_counts[index])
        for name, tables, sizes in (
            ("probabilities", self.probabilities, map(len, self.successors)),
            ("weights", self.weights, context_counts),
        ):
            require_equal(self, f"len({name})", len(tables), feature_count + 1)
            for index, (table, size) in enumerate(zip(tables, sizes, strict=True)):
                require_array(self, f"{name}[{index}]", table, np.float32, (size,))
                require_range(self, f"{name}[{index}]", table, ge=0, lt=1.001)


def train_class_model(
    lagged_tokens: Sequence[IntArray],
    classes: IntArray,
    features: tuple[ContextFeature, ...],
    smoother: Smoother,
    progress: Progress,
) -> ClassModel:
    """Train a model of `classes` given `features` on the text `lagged_tokens[0]`.

    `smoother` determines only the discounts.
    """
    class_count = int(classes.max()) + 1
    contexts, counts = _count_events(lagged_tokens, classes, features, create_subrange(progress, 0, 0.9))
    statistics = NgramStatistics.from_counts(counts, False, count_predictable_words(class_count, True), True)
    rules = [
        smoother.rule(OrderCounts(n + 1, count_table.used, statistics.vocabulary_size))
        for n, count_table in enumerate(statistics.count_tables)
    ]
    tables = estimate_tables(statistics, rules, "interpolated", lambda *_, **__: progress(_STAGE, 0.9))
    return ClassModel(classes, features, contexts, tables.trie, tables.probabilities, tables.weights)


def _count_events(
    lagged_tokens: Sequence[IntArray],
    classes: IntArray,
    features: Sequence[ContextFeature],
    progress: Progress,
) -> tuple[tuple[Level, ...], NgramCounts]:
    """Count (features, class) events by sorting packed keys, then dropping one feature at a time.

    Lower orders get Kneser-Ney continuation counts: the number of distinct longer events.
    """
    target = ContextFeature(0, classes)

    def compute_keys(start: int, stop: int) -> IntArray:
        keys = np.zeros(stop - start, np.int64)
        for feature in (*features, target):
            keys = keys * feature.class_count + feature.classes.take(
                lagged_tokens[feature.distance][start:stop]
            )
        return keys.compress(lagged_tokens[0][start:stop] != START)

    keys: IntArray = np.concatenate(
        map_ranges_parallel(compute_keys, len(lagged_tokens[0]), create_subrange(progress, 0, 0.2), _STAGE)
    )
    events: list[tuple[IntArray, IntArray, IntArray]] = []
    for feature in reversed(features):
        progress(_STAGE, 0.3)
        keys, event_counts = np.unique(keys, return_counts=True)
        progress(_STAGE, 0.3)
        context, successor = np.divmod(keys, target.class_count)
        events.append((context, successor.astype(np.int32), event_counts.astype(np.int32)))
        keys = context // feature.class_count * target.class_count + successor

    contexts, successors = [], [Level.create_unigrams(target.class_count)]
    raw: list[IntArray] = [np.bincount(keys, minlength=target.class_count).astype(np.int32)]
    suffixes: list[IntArray] = [np.zeros(target.class_count, np.int32)]
    parent_keys: IntArray = np.zeros(1, np.int64)
    for feature in features:
        progress(_STAGE, 0.6)
        context, successor, counts = events.pop()
        starts = np.append(np.flatnonzero(np.diff(context, prepend=-1)), len(context))
        prefix, value = np.divmod(context[starts[:-1]], feature.class_count)
        progress(_STAGE, 0.6)
        parents = np.searchsorted(parent_keys, prefix)
        children = lengths_to_offsets(np.bincount(parents, minlength=len(parent_keys)), np.int32)
        contexts.append(Level(children, value.astype(np.int32)))
        progress(_STAGE, 0.6)
        suffixes.append(successors[-1].find_nodes(np.repeat(parents, np.diff(starts)), successor))
        successors.append(Level(starts.astype(np.int32), successor))
        raw.append(counts)
        parent_keys = context[starts[:-1]]
    return tuple(contexts), NgramCounts(tuple(successors), tuple(raw), tuple(suffixes))


@kernel
def _apply_feature(
    stored_probabilities: FloatArray,
    weights: FloatArray,
    contexts: IntArray,
    nodes: IntArray,
    probabilities: FloatArray,
) -> None:
    """Update `probabilities` to p(c | features): the stored value, or weight * p(c | one feature fewer)."""
    for i in range(len(probabilities)):
        if nodes[i] != MISSING:
            probabilities[i] = stored_probabilities[nodes[i]]
        elif contexts[i] != MISSING:
            probabilities[i] *= weights[contexts[i]]


@dataclass(frozen=True)
class _ClassModelSpec:
    """The configuration of one class model.

    `class_count` applies to corpora of a million tokens or more. Words with at least `min_count` occurrences
    are clustered, and the rest share one class. If `min_count` is None, the most frequent words form
    singleton classes. A feature is a distance and the index of the spec whose classes it uses, or
    `_WORD_FEATURE`.
    """

    class_count: int
    min_count: int | None
    features: tuple[tuple[int, int], ...]


_WORD_FEATURE = -1
# Interpolation gains most from diverse models. The fourth is a skip-gram model.
_MODEL_SPECS = (
    _ClassModelSpec(45, 1, ((1, _WORD_FEATURE), (2, 1), (2, _WORD_FEATURE), (3, 1))),
    _ClassModelSpec(120, 1, ((1, 1), (2, 1), (3, 1))),
    _ClassModelSpec(240, 3, ((1, 2), (2, 2))),
    _ClassModelSpec(500, 1, ((1, 0), (1, _WORD_FEATURE), (3, _WORD_FEATURE))),
    _ClassModelSpec(3000, None, ((1, 2), (2, 0), (1, _WORD_FEATURE), (2, _WORD_FEATURE))),
)


def fit_word_classes(neighbors: WordNeighbors, progress: Progress) -> list[IntArray]:
    """Return a word-to-class map for each model spec, with fewer classes for a smaller corpus."""
    scale = min(neighbors.word_counts.sum() / 1e6, 1) ** 0.4
    class_counts = [
        min(round(spec.class_count * scale), len(_get_movable_words(neighbors, spec.min_count or 1)))
        for spec in _MODEL_SPECS
    ]
    return _refine_classes(
        neighbors,
        [neighbors.assign_by_frequency(max(size, 1)) for size in class_counts],
        _SWEEP_COUNT,
        progress,
    )


def extend_word_classes(
    neighbors: WordNeighbors, initial_classes: Sequence[IntArray], progress: Progress
) -> list[IntArray]:
    """Extend `initial_classes`, fitted on part of the corpus, to all words of `neighbors`.

    Class ids are preserved, because the fitted weights refer to them.
    """
    is_counted = neighbors.word_counts > 0
    return _refine_classes(
        neighbors,
        [
            np.where(is_counted, _fill_missing_classes(classes, neighbors), classes)
            for classes in initial_classes
        ],
        1,
        progress,
    )


def create_trivial_classes(neighbors: WordNeighbors) -> list[IntArray]:
    """Return a map for each model spec that puts all ordinary words in one class."""
    return [neighbors.assign_by_frequency(1)] * len(_MODEL_SPECS)


def train_class_models(
    stream: TokenStream,
    neighbors: WordNeighbors,
    class_maps: Sequence[IntArray],
    smoother: Smoother,
    progress: Progress,
) -> tuple[ClassModel, ...]:
    """Train a class model on `stream` for each model spec and its entry in `class_maps`."""
    word_map = neighbors.assign_by_frequency(
        min(len(_get_movable_words(neighbors, 2)) + 1, _MAX_FEATURE_WORDS)
    )
    feature_maps = [_fill_missing_classes(classes, neighbors) for classes in (*class_maps, word_map)]
    lagged_tokens, models = compute_lagged_tokens(stream.tokens), []
    for index, (spec, classes) in enumerate(zip(_MODEL_SPECS, class_maps, strict=True)):
        features = tuple(ContextFeature(distance, feature_maps[source]) for distance, source in spec.features)
        step_progress = create_subrange(progress, index / len(class_maps), (index + 1) / len(class_maps))
        models.append(train_class_model(lagged_tokens, classes, features, smoother, step_progress))
    return tuple(models)


def _refine_classes(
    neighbors: WordNeighbors, class_maps: list[IntArray], sweep_count: int, progress: Progress
) -> list[IntArray]:
    progress_bounds = np.cumsum([0, *(spec.class_count * bool(spec.min_count) for spec in _MODEL_SPECS)])
    for n, spec in enumerate(_MODEL_SPECS):
        if spec.min_count:
            step_progress = create_subrange(
                progress,
                progress_bounds[n] / progress_bounds[-1],
                progress_bounds[n + 1] / progress_bounds[-1],
            )
            class_maps[n] = run_exchange_clustering(
                neighbors,
                class_maps[n],
                _get_movable_words(neighbors, spec.min_count),
                sweep_count,
                step_progress,
            )
    return class_maps


def _get_movable_words(neighbors: WordNeighbors, min_count: int) -> IntArray:
    return neighbors.words_by_frequency[neighbors.word_counts[neighbors.words_by_frequency] >= min_count]


def _fill_missing_classes(classes: IntArray, neighbors: WordNeighbors) -> IntArray:
    """Return `classes` with unassigned words moved to the largest class, which holds the rare words."""
    is_missing = classes == UNKNOWN
    is_missing[UNKNOWN] = neighbors.word_counts[UNKNOWN] == 0
    class_sizes = np.bincount(classes[classes >= len(MARKERS)], minlength=1)
    return np.where(is_missing, np.int32(class_sizes.argmax()), classes)
