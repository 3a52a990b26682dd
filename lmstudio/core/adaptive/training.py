"""Training of the adaptive model.

The components are built without the tuning text, their weights are fitted on it, and the components are then
rebuilt on the whole corpus.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lmstudio.core.adaptive.adaptive_model import AdaptiveModel
from lmstudio.core.adaptive.class_model import (
    create_trivial_classes,
    extend_word_classes,
    fit_word_classes,
    train_class_models,
)
from lmstudio.core.adaptive.components import Components
from lmstudio.core.adaptive.exchange_clustering import WordNeighbors
from lmstudio.core.adaptive.history import BLOCK_SIZE
from lmstudio.core.adaptive.topic_fitting import fit_topics
from lmstudio.core.adaptive.weighting import BUCKET_COUNT, PRIOR_COUNT, ComponentWeights, fit_bucket_factors
from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.errors import OptionError
from lmstudio.core.models.data_splits import split_held_out
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.weight_tuning import TuningCurve, compute_perplexity, fit_weights
from lmstudio.core.ngram.counting import count_ngrams
from lmstudio.core.ngram.estimation import NgramStatistics, estimate_tables
from lmstudio.core.ngram.ngram_model import format_order
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.smoother import Smoother
from lmstudio.core.ngram.training import train_ngram_model
from lmstudio.core.ngram.training_text import TrainingText
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.runtime.threads import map_parallel, split_range
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import START, UNKNOWN

OPTIONAL_COMPONENTS = ("topics", "classes", "words", "pairs", "triples", "buckets")
_MAX_TUNING_BLOCKS = 24


@dataclass(frozen=True)
class WeightFit:
    """Fitted component weights, with their EM curves and a summary for the model's notes."""

    weighting: ComponentWeights
    curves: tuple[TuningCurve, ...]
    note: str


def fit_component_weights(
    components: Components,
    held_out: TokenStream,
    is_counted: BoolArray,
    excluded_components: Collection[str],
    progress: Progress,
) -> WeightFit:
    """Fit one base weight per component on `held_out`, and then the bucket factors.

    Only words marked in `is_counted` are scored, because unseen words would reward a large p(`<unk>`).
    """
    is_enabled = np.array([kind not in excluded_components for kind in components.kinds])
    # The prior gives the n-gram model half of the weight.
    base_weights = is_enabled / (2 * (is_enabled.sum() - 1))
    base_weights[0] = 0.5
    empty_factors = np.ones((0, BUCKET_COUNT, len(base_weights)))
    if not is_counted[held_out.tokens].any():
        return WeightFit(
            ComponentWeights(base_weights, empty_factors),
            (),
            "With no text to fit them on, the weights are fixed.",
        )

    probabilities, is_active, buckets = _score_held_out(
        components, held_out, is_counted, create_subrange(progress, 0, 0.3)
    )
    imputed_probabilities = np.where(is_active, probabilities, probabilities[:, :1])
    fitted_weights, curve = fit_weights(
        imputed_probabilities[:, is_enabled], create_subrange(progress, 0.3, 0.5)
    )
    base_weights[is_enabled] += (
        (fitted_weights - base_weights[is_enabled])
        * len(is_active)
        / (len(is_active) + PRIOR_COUNT * len(base_weights))
    )
    weighting, curves = ComponentWeights(base_weights, empty_factors), [curve]
    if "buckets" not in excluded_components:
        weighting, curve = fit_bucket_factors(
            base_weights, probabilities, buckets, is_active, create_subrange(progress, 0.5, 1)
        )
        curves.append(curve)
    mixture_probabilities = np.einsum(
        "ik,ik->i", weighting.compute_weights(buckets, is_active), probabilities
    )
    note = (
        f"EM fitted the weights on {len(mixture_probabilities):,} words. "
        f"Their perplexity is {compute_perplexity(mixture_probabilities):,.1f}, "
        f"against {compute_perplexity(probabilities[:, 0]):,.1f} under the n-gram model alone."
    )
    return WeightFit(weighting, tuple(curves), note)


def _score_held_out(
    components: Components, held_out: TokenStream, is_counted: BoolArray, progress: Progress
) -> tuple[FloatArray, BoolArray, IntArray]:
    """Score evenly spaced blocks of `held_out`, each conditioned on its actual history.

    Return the component probabilities, the mask of active components and the feature buckets.
    """
    ids = np.where(is_counted, np.arange(len(is_counted)), UNKNOWN).astype(np.int32)
    ids[START] = START
    stream, is_scored = held_out.remap_ids(ids), is_counted[held_out.tokens]

    def score_block(index_range: tuple[int, int]) -> tuple[FloatArray, BoolArray, IntArray]:
        scores, mask = components.score_block(stream, *index_range), is_scored[slice(*index_range)]
        return scores.probabilities[mask], scores.is_active[mask], scores.buckets.T[mask]

    block_ranges = [
        index_range
        for index_range in split_range(len(is_scored), BLOCK_SIZE)
        if is_scored[slice(*index_range)].any()
    ]
    block_ranges = block_ranges[:: -(-len(block_ranges) // _MAX_TUNING_BLOCKS)]
    block_results = map_parallel(score_block, block_ranges, progress, "Reading the tuning text")
    probabilities, is_active, buckets = map(np.concatenate, zip(*block_results, strict=True))
    return probabilities, is_active, np.ascontiguousarray(buckets.T)


@dataclass(frozen=True)
class AdaptOptions(Settings):
    topics: int | None = option(
        None, "How many topics to look for; by default more in a larger corpus, up to 32.", least=1, most=200
    )
    without: tuple[str, ...] = option(
        (),
        f"Parts to leave out, to see what they are worth: {', '.join(OPTIONAL_COMPONENTS)}.",
        label="Leave out",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.without, tuple) or not set(self.without) <= set(OPTIONAL_COMPONENTS):
            raise OptionError(
                f"`without` must be a list of names from {', '.join(OPTIONAL_COMPONENTS)}, "
                f"not {self.without!r}"
            )
        if self.topics and "topics" in self.without:
            raise OptionError(f"give `topics` ({self.topics}) or list topics in `without`, not both")


def train_adaptive_model(
    text: TrainingText,
    smoother: Smoother,
    options: AdaptOptions,
    labels: Sequence[str | None] = (),
    progress: Progress = ignore_progress,
) -> AdaptiveModel:
    """Train an adaptive model on `text`, with `smoother` for its n-gram and class models.

    `labels` has one entry per non-empty document, and is used only to name the topics.
    """
    task_name, token_count = f"A context-aware {format_order(text.order)} model", len(text.sentences.tokens)
    require_memory(
        task_name, token_count, "tokens", 150 + 24 * text.order, "A plain n-gram model needs less."
    )
    ngram = train_ngram_model(text, smoother, None, create_subrange(progress, 0, 0.15))

    def build_components(
        tables: ProbabilityTables,
        sentences: Sentences,
        tuning_components: Components | None,
        step_progress: Progress,
    ) -> Components:
        stream = text.encode(sentences)
        neighbors = WordNeighbors.from_counts(
            count_ngrams(stream, len(text.vocabulary), 2, True, create_subrange(step_progress, 0, 0.05))
        )
        if "classes" in options.without:
            class_maps = create_trivial_classes(neighbors)
        elif tuning_components:
            initial_classes = [model.classes for model in tuning_components.class_models]
            class_maps = extend_word_classes(
                neighbors, initial_classes, create_subrange(step_progress, 0.05, 0.45)
            )
        else:
            class_maps = fit_word_classes(neighbors, create_subrange(step_progress, 0.05, 0.45))
        class_models = train_class_models(
            stream, neighbors, class_maps, smoother, create_subrange(step_progress, 0.45, 0.8)
        )
        k = 1 if "topics" in options.without else options.topics
        document_labels = labels if sentences is text.sentences else ()
        topics = fit_topics(
            stream, text.vocabulary, k, document_labels, create_subrange(step_progress, 0.8, 1)
        )
        return Components(tables, class_models, topics)

    split = split_held_out(text.sentences) if text.held_out is None else None
    if split and (tuning_data := text.get_tuning_data(create_subrange(progress, 0.15, 0.15))):
        statistics = NgramStatistics.from_counts(
            tuning_data[0], ngram.uses_continuation_counts, text.vocabulary_size, True
        )
        tables = estimate_tables(
            statistics, ngram.rules, ngram.form, create_subrange(progress, 0.15, 0.17, "Tuning: ")
        )
        tuning_components = build_components(
            tables, split[0], None, create_subrange(progress, 0.17, 0.58, "Tuning: ")
        )
        is_counted = tuning_data[0].raw[0] > 0
        fit_result = fit_component_weights(
            tuning_components,
            text.encode(split[1]),
            is_counted,
            options.without,
            create_subrange(progress, 0.58, 0.68),
        )
        components = build_components(
            ngram.tables, text.sentences, tuning_components, create_subrange(progress, 0.68, 1)
        )
    else:
        components = build_components(
            ngram.tables, text.sentences, None, create_subrange(progress, 0.15, 0.85)
        )
        held_out = (
            text.encode(text.held_out) if text.held_out else TokenStream.from_tokens(np.empty(0, np.int32))
        )
        fit_result = fit_component_weights(
            components,
            held_out,
            ngram.count_tables[0].raw > 0,
            options.without,
            create_subrange(progress, 0.85, 1),
        )

    class_counts = ", ".join(f"{model.class_count:,}" for model in components.class_models)
    notes = [
        *ngram.notes,
        f"Topics: {len(components.topics.names)}. Word classes: {class_counts}.",
        fit_result.note,
    ]
    if options.without:
        notes.append(f"Left out: {', '.join(options.without)}.")
    return AdaptiveModel(
        title=f"Adaptive {format_order(text.order)}",
        vocabulary=ngram.vocabulary,
        tokenizer=ngram.tokenizer,
        markers=True,
        unknown_is_word=ngram.unknown_is_word,
        notes=tuple(notes),
        curves=fit_result.curves,
        ngram=ngram,
        class_models=components.class_models,
        topics=components.topics,
        weighting=fit_result.weighting,
    )
