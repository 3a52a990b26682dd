"""Names each topic with phrases that are frequent in its documents and rare in those of its siblings."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.text.stop_lists import detect_corpus_languages
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.phrase_index import PhraseIndex
from lmstudio.core.topics.topic_model import Topic, TopicModel, drop_affixed_forms

# The sample has this many characters, shared equally among the leaves, from the start of each document.
_SAMPLE_CHARACTERS = 1_000_000
_MIN_LEAF_CHARACTERS = 12_000
_MAX_CHARACTERS = 1000
# For a subtopic, the weight of a word's contrast with the whole corpus. That with its siblings has weight 1.
_CORPUS_CONTRAST_WEIGHT = 0.3
# A word is shared if other topics have it in this fraction of their documents, and nearly as often.
_SHARED_RATE = 0.3
_SHARED_RATIO = 0.75
# Factors of a phrase's score: for each connector, and for a phrase that is never a noun.
_CONNECTOR_WEIGHT = 0.85
_MIN_NOUN_WEIGHT = 0.15
# From this noun score up, a phrase has the full weight: a noun often modifies another noun.
_FULL_NOUN_SCORE = 0.5
_MIN_JOINED_NOUN_SCORE = 0.3
_MIN_SECOND_SCORE = 0.38
_MAX_NAME_WORDS = 4
_MAX_CANDIDATES = 10
_CONJUNCTIONS = {
    "english": " and ",
    "hebrew": " ו",
    "arabic": " و",
    "japanese": "と",
    "french": " et ",
    "german": " und ",
    "spanish": " y ",
    "russian": " и ",
}


@dataclass(frozen=True)
class _LevelWeights:
    """How phrases are scored at one level of the tree. A topic needs a broader name than a subtopic."""

    # A word's score is the root of its contrast, times this power of its relevance.
    relevance_exponent: float
    # The weight of a phrase's words other than its best one.
    further_word_weight: float
    # A single word counts as a phrase of this cohesion.
    single_word_cohesion: float
    cohesion_exponent: float
    # A phrase whose best word is in less than this fraction of the documents is joined with a second phrase.
    min_coverage: float


_TOPIC_WEIGHTS = _LevelWeights(2, 0.5, 0.45, 0.8, 0.7)
_SUBTOPIC_WEIGHTS = _LevelWeights(1, 1, 0.3, 0.6, 0.5)


def name_topics(model: TopicModel, corpus: Corpus, leaf_assignments: IntArray) -> TopicModel:
    """Return `model` with a unique name for each topic and subtopic whose name is blank.

    A topic with no document in `corpus` is named by its top words, as is every topic of a textbook model.
    """
    if all(node.name for node in model.nodes) or not model.skips_non_answers:
        return model.with_generated_names()
    sample = _sample_documents(corpus, leaf_assignments, len(model.leaves))
    index, leaves = PhraseIndex.from_texts(sample["text"], model), sample["leaf"].to_numpy()
    conjunction = _CONJUNCTIONS.get(next(iter(detect_corpus_languages(corpus)), ""), " & ")
    used_names = {node.name.lower() for node in model.nodes}
    # Under each parent, no name starts with the first phrase of a sibling, or with the parent's name.
    used_phrases: set[tuple[int | None, int]] = set()

    def name_topic(topic: Topic) -> Topic:
        if topic.name:
            return topic
        is_member = np.isin(leaves, model.get_leaf_indices(topic.id))
        is_sibling = np.isin(leaves, model.get_leaf_indices(topic.parent or topic.id)) & ~is_member
        level, weights = (model.finest, _SUBTOPIC_WEIGHTS) if topic.parent else (model, _TOPIC_WEIGHTS)
        relevance = level.compute_relevance(level.get_topic_index(topic.id), index.word_rows)
        scores = _score_phrases(index, is_member, is_sibling, relevance, weights)
        for phrase in np.argsort(-scores, kind="stable")[: min(_MAX_CANDIDATES, np.count_nonzero(scores))]:
            if (topic.parent, phrase) in used_phrases:
                continue
            phrases = (phrase, *_select_second_phrase(index, phrase, scores, is_member, weights.min_coverage))
            spellings = drop_affixed_forms(index.get_spelling(part, is_member) for part in phrases)
            name = spellings[0] if conjunction in "".join(spellings) else conjunction.join(spellings)
            if name.lower() not in used_names:
                used_names.add(name.lower())
                used_phrases.add((topic.parent, phrase))
                if len(phrases) == 1:
                    used_phrases.add((topic.id, phrase))
                # A word with capitals of its own, such as iPod, keeps its first letter.
                return replace(topic, name=name[0].title() + name[1:] if name.split()[0].islower() else name)
        return topic

    return model.map_nodes(name_topic).with_generated_names()


def _sample_documents(corpus: Corpus, leaf_assignments: IntArray, leaf_count: int) -> pl.DataFrame:
    """Return the `text` and `leaf` of a sample of distinct documents, independently of their order."""
    size = max(_SAMPLE_CHARACTERS // leaf_count, _MIN_LEAF_CHARACTERS)
    return (
        corpus.documents.select(pl.col("text").str.head(_MAX_CHARACTERS), leaf=pl.Series(leaf_assignments))
        .filter(pl.col("leaf") != NO_TOPIC)
        .unique()
        .sort(pl.col("text").hash(), "leaf")
        .filter(pl.col("text").str.len_chars().cum_sum().over("leaf") < size + _MAX_CHARACTERS)
    )


def _score_phrases(
    index: PhraseIndex,
    is_member: BoolArray,
    is_sibling: BoolArray,
    relevance: FloatArray,
    weights: _LevelWeights,
) -> FloatArray:
    """Score each phrase as a name for the documents `is_member`. A score of 0 excludes it.

    The score is the sum of its words' scores, times a power of its cohesion: the fraction of its best word's
    documents that have the whole phrase. `relevance` has the logarithm of each word's relevance to the topic.
    """
    counts = index.count_documents(is_member)
    rates = counts / max(int(is_member.sum()), 1)

    def compute_contrasts(is_other: BoolArray) -> tuple[FloatArray, FloatArray]:
        other_rates = index.count_documents(is_other) / max(int(is_other.sum()), 1)
        return np.maximum(rates - other_rates, 0) * rates / np.maximum(rates + other_rates, 1e-9), other_rates

    contrasts, other_rates = compute_contrasts(~is_member)
    is_shared = other_rates > np.maximum(_SHARED_RATIO * rates, _SHARED_RATE)
    if is_sibling.any():
        contrasts = compute_contrasts(is_sibling)[0] + _CORPUS_CONTRAST_WEIGHT * contrasts
    relevance_factors = np.exp(weights.relevance_exponent * (relevance - relevance.max(initial=-np.inf)))
    contrasts = np.sqrt(contrasts[: len(relevance)]) * relevance_factors
    is_word = index.words >= 0
    word_contrasts, is_single = contrasts[index.words] * is_word, is_word.sum(axis=1) == 1
    best_words = np.take_along_axis(index.words, word_contrasts.argmax(axis=1)[:, None], axis=1)[:, 0]
    # A phrase of several words must recur, so one occurrence does not count.
    cohesion = np.where(
        is_single, weights.single_word_cohesion, np.maximum(counts - 1, 0) / np.maximum(counts[best_words], 1)
    )
    best_contrasts = word_contrasts.max(axis=1)
    contrast_sums = best_contrasts + weights.further_word_weight * (
        word_contrasts.sum(axis=1) - best_contrasts
    )
    scores: FloatArray = (
        contrast_sums * cohesion**weights.cohesion_exponent * _CONNECTOR_WEIGHT**index.connector_counts
    )
    scores *= _MIN_NOUN_WEIGHT + (1 - _MIN_NOUN_WEIGHT) * np.minimum(index.noun_scores / _FULL_NOUN_SCORE, 1)
    scores[(is_shared[index.words] & is_word).any(axis=1)] = 0
    return scores.round(9)


def _select_second_phrase(
    index: PhraseIndex, phrase: int, scores: FloatArray, is_member: BoolArray, coverage: float
) -> list[int]:
    """Return the best phrase for the documents that lack `phrase`, or none if it has `coverage`."""
    words = index.words[phrase][index.words[phrase] >= 0]
    is_covered = is_member & index.find_documents(words[scores[words].argmax()])
    is_joinable = (index.noun_scores >= _MIN_JOINED_NOUN_SCORE) & (index.connector_counts < 0.5)
    if not is_joinable[phrase] or is_covered.sum() >= coverage * is_member.sum():
        return []
    counts, covered_counts = index.count_documents(is_member), index.count_documents(is_covered)
    # Both phrases must have a document in common, which keeps a name in one language.
    is_allowed = (
        (counts > 1) & (covered_counts[index.words[:, 0]] > 0) & ~np.isin(index.words, words).any(axis=1)
    )
    is_allowed &= (index.words >= 0).sum(axis=1) + len(words) <= _MAX_NAME_WORDS
    is_allowed &= is_joinable
    second_scores = is_allowed * scores * (1 - covered_counts / np.maximum(counts, 1))
    return [int(second_scores.argmax())] * bool(second_scores.max() > _MIN_SECOND_SCORE * scores[phrase])
