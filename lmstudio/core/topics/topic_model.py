"""The topic model: everything needed to classify new text, without any training document."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import serialized, stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, TopicMixture
from lmstudio.core.topics.mixture_formulas import sample_document
from lmstudio.core.topics.noise_filter import detect_non_answers
from lmstudio.core.topics.outliers import OutlierThresholds
from lmstudio.core.topics.word_selection import WordForms

DEFAULT_DISTINCTIVENESS = 0.6
_WORDS_IN_NAME = 3


@stored("Topic", "id name given parent is_new is_edited")
@dataclass(frozen=True)
class Topic:
    """A topic, or a subtopic of the topic with the id `parent`. Ids are fixed, and unique across both levels.

    Unless `has_user_name`, `name` is generated. `is_new` marks a topic that was found among added documents,
    and `is_edited` a topic whose documents the user changed, or a subtopic that the user moved.
    """

    id: int
    name: str = ""
    has_user_name: bool = False
    parent: int | None = None
    is_new: bool = False
    is_edited: bool = False

    def without_generated_name(self) -> Topic:
        """Return a copy with a blank name, which is generated again, unless the user named the topic."""
        return self if self.has_user_name else replace(self, name="")

    @property
    def color_index(self) -> int:
        """An index into the palette."""
        return self.id - 1


@serialized("word count probability share")
@dataclass(frozen=True)
class TopicWord:
    """A word's expected `count` in a topic, its p(w|x), and the topic's `share` of its total count."""

    word: str
    count: float
    probability: float
    share: float


@stored("Meaning", "encoder revision")
@dataclass(frozen=True)
class EncoderReference:
    """Identifies the sentence encoder that produced a model's vectors."""

    encoder: str
    revision: str


@stored(
    "TopicModel",
    "name options vocabulary mixture topics forms meaning passage_words text_column "
    "skips_non_answers familiarity subtopics leaf_mixture",
)
@dataclass(frozen=True, eq=False)
class TopicModel:
    """A mixture with named topics. Column x is `topics[x]`, and the rows are `vocabulary` without markers.

    A topic has either no `subtopics` or at least two. The `leaves` are the subtopics and the topics without
    any. If there are subtopics, `leaf_mixture` has a column for each leaf, and a document belongs to its most
    probable leaf.

    The other fields specify how new text is processed: its word `forms`, its encoder, its passage length, and
    the thresholds for outliers.
    """

    export_kind: ClassVar[str] = "topic-model"

    name: str
    options: TokenOptions
    vocabulary: Vocabulary
    mixture: TopicMixture
    topics: tuple[Topic, ...]
    forms: WordForms | None = None
    encoder_reference: EncoderReference | None = None
    passage_words: int | None = None
    text_column: str | None = None
    skips_non_answers: bool = False
    outlier_thresholds: OutlierThresholds | None = None
    subtopics: tuple[Topic, ...] = ()
    leaf_mixture: TopicMixture | None = None

    def __repr__(self) -> str:
        return f"<TopicModel {self.title!r}: {self.summary}>"

    @property
    def title(self) -> str:
        return f"{self.name}, {self.size_text}"

    @property
    def size_text(self) -> str:
        subtopic_text = f", {format_count(len(self.subtopics), 'subtopic')}" if self.subtopics else ""
        return format_count(len(self.topics), "topic") + subtopic_text

    @property
    def nodes(self) -> tuple[Topic, ...]:
        """The topics, followed by the subtopics."""
        return self.topics + self.subtopics

    @cached_property
    def leaves(self) -> tuple[Topic, ...]:
        return list_leaves(self.topics, self.subtopics)

    @cached_property
    def leaf_parents(self) -> IntArray:
        """The index in `topics` of each leaf, followed by NO_TOPIC, so that index NO_TOPIC maps to itself."""
        return index_leaf_parents(self.topics, self.leaves)

    @cached_property
    def finest(self) -> TopicModel:
        """The flat model whose `topics` are the `leaves`."""
        if self.leaf_mixture is None:
            return self
        return replace(self, mixture=self.leaf_mixture, topics=self.leaves, subtopics=(), leaf_mixture=None)

    def with_tree(self, nodes: Sequence[Topic], leaf_mixture: TopicMixture) -> TopicModel:
        """Return a copy with the tree `nodes`, whose leaves are the columns of `leaf_mixture`."""
        topics, subtopics = partition_nodes(nodes)
        if not subtopics:
            return replace(self, topics=topics, mixture=leaf_mixture, subtopics=(), leaf_mixture=None)
        mixture = leaf_mixture.map_topics(index_leaf_parents(topics, list_leaves(topics, subtopics))[:-1])
        return replace(self, topics=topics, mixture=mixture, subtopics=subtopics, leaf_mixture=leaf_mixture)

    def map_nodes(self, function: Callable[[Topic], Topic]) -> TopicModel:
        """Return a copy with `function` applied to each of `nodes`. It must keep `id` and `parent`."""
        return replace(
            self, topics=tuple(map(function, self.topics)), subtopics=tuple(map(function, self.subtopics))
        )

    @property
    def summary(self) -> str:
        documents = self.mixture.document_counts.sum()
        return f"{len(self.mixture.word_counts):,} words, from {documents:,.0f} documents"

    @property
    def encoder(self) -> str | None:
        return self.encoder_reference.encoder if self.encoder_reference else None

    @property
    def language(self) -> str | None:
        """The comma-separated languages of lemmatization, or None."""
        return ", ".join(self.forms.languages) if self.forms else None

    def sample_document(self, rng: np.random.Generator, length: int | None = None) -> tuple[Topic, list[str]]:
        """Sample a topic from p(x), then `length` words from its p(w|x). The default is the mean length."""
        mixture = self.mixture
        length = length or max(round(mixture.word_counts.sum() / mixture.document_counts.sum()), 1)
        index, rows = sample_document(mixture.priors, mixture.word_probabilities, length, rng)
        return self.topics[index], self.vocabulary.words.gather(rows + len(MARKERS)).to_list()

    def get_topic_index(self, topic: int | str) -> int:
        """Return the mixture column of `topic`, an id or a name."""
        for index, candidate in enumerate(self.topics):
            if topic in (candidate.id, candidate.name):
                return index
        raise OptionError(f"there is no topic {topic!r}")

    def get_topic(self, topic: int | str) -> Topic:
        """Return the topic or subtopic with the id or name `topic`."""
        for node in self.nodes:
            if topic in (node.id, node.name):
                return node
        raise OptionError(f"there is no topic {topic!r}")

    def get_subtopics(self, topic: int | str) -> tuple[Topic, ...]:
        """Return the subtopics of `topic`, an id or a name."""
        parent_id = self.get_topic(topic).id
        return tuple(subtopic for subtopic in self.subtopics if subtopic.parent == parent_id)

    def get_leaf_indices(self, topic: int | str) -> IntArray:
        """Return the indices in `leaves` of the subtopics of `topic`, or of `topic` itself if it has none."""
        topic_id = self.get_topic(topic).id
        return np.flatnonzero([topic_id in (leaf.id, leaf.parent) for leaf in self.leaves])

    def sum_by_topic(self, leaf_values: FloatArray) -> FloatArray:
        """Sum the columns of `leaf_values`, one for each leaf, into one for each topic."""
        return np.add.reduceat(
            leaf_values, np.flatnonzero(np.diff(self.leaf_parents[:-1], prepend=-1)), axis=1
        )

    def lookup_rows(self, vocabulary: Vocabulary) -> IntArray:
        """Return the mixture row of each word of `vocabulary`, or a negative value if it has none."""
        if self.forms:
            return self.forms.lookup_rows(vocabulary)
        return self.vocabulary.get_ids(vocabulary.words) - len(MARKERS)

    def count_words(self, corpus: Corpus, progress: Progress = ignore_progress) -> Histograms:
        """Return the document-term matrix of `corpus` over the model's vocabulary."""
        rows = self.lookup_rows(corpus.sentences.vocabulary)
        counts = Histograms.from_sentences(corpus.sentences, progress).map_words(
            rows, len(self.mixture.word_counts)
        )
        return counts.clear_rows(detect_non_answers(corpus.documents["text"]) & self.skips_non_answers)

    def select_words(self, is_retained: BoolArray) -> TopicModel:
        """Return a copy with only the rows where `is_retained` is true, and with blank generated names."""
        words = self.vocabulary.words[len(MARKERS) :]
        leaf_mixture = self.leaf_mixture
        return replace(
            self,
            vocabulary=Vocabulary.from_words(words.filter(is_retained)),
            mixture=replace(self.mixture, word_counts=self.mixture.word_counts[is_retained]),
            leaf_mixture=leaf_mixture
            and replace(leaf_mixture, word_counts=leaf_mixture.word_counts[is_retained]),
            forms=self.forms and self.forms.select_words(is_retained),
        ).map_nodes(Topic.without_generated_name)

    def get_top_words(
        self, topic: int | str, count: int = 10, distinctiveness: float = DEFAULT_DISTINCTIVENESS
    ) -> list[TopicWord]:
        """Return the top `count` words of `topic`.

        A `distinctiveness` of 0 ranks by frequency, and 1 favors words that other topics rarely use.
        """
        if self.get_topic(topic) in self.subtopics:
            return self.finest.get_top_words(topic, count, distinctiveness)
        index = self.get_topic_index(topic)
        counts = self.mixture.word_counts[:, index]
        smoothed_total = counts.sum() + self.mixture.lambda_ * len(counts)
        return [
            TopicWord(
                self.vocabulary[row + len(MARKERS)],
                float(counts[row]),
                float((counts[row] + self.mixture.lambda_) / smoothed_total),
                float(counts[row] / self._word_totals[row]),
            )
            for row in self.rank_word_rows(index, count, distinctiveness)
        ]

    def rank_word_rows(
        self, index: int, count: int, distinctiveness: float = DEFAULT_DISTINCTIVENESS
    ) -> IntArray:
        """Return the rows of the `count` most relevant words of the topic at `index`."""
        candidate_rows = np.flatnonzero(self.mixture.word_counts[:, index] >= 0.5)
        relevance = self.compute_relevance(index, candidate_rows, distinctiveness)
        return candidate_rows[_select_top_indices(relevance.round(9), count)]

    def compute_relevance(
        self, index: int, rows: IntArray, distinctiveness: float = DEFAULT_DISTINCTIVENESS
    ) -> FloatArray:
        """Return log p(w|x) - distinctiveness * log p(w), up to a constant, for the words at `rows`.

        This is the relevance of Sievert and Shirley (2014) to the topic at `index`. A pseudocount is added to
        each word's total, so that very rare words do not rank first.
        """
        counts = self.mixture.word_counts[:, index]
        totals = self._word_totals[rows] + np.sqrt(counts.max())
        relevance: FloatArray = np.log(np.maximum(counts[rows], 1e-9)) - distinctiveness * np.log(
            np.maximum(totals, 1e-9)
        )
        return relevance

    def with_generated_names(self) -> TopicModel:
        """Return a copy in which each topic with a blank name has a unique name made from its top words."""
        used_names = {topic.name for topic in self.nodes}

        def name_topic(topic: Topic) -> Topic:
            if topic.name:
                return topic
            words = drop_affixed_forms(
                entry.word for entry in self.get_top_words(topic.id, 8 * _WORDS_IN_NAME)
            )
            # Textbook mode counts numbers and punctuation too.
            words.sort(key=lambda word: not any(map(str.isalpha, word)))
            name = ", ".join(words[:_WORDS_IN_NAME]) or "empty"
            while name in used_names:
                name = f"{name} ({topic.id})"
            used_names.add(name)
            return replace(topic, name=name)

        return self.map_nodes(name_topic)

    @cached_property
    def _word_totals(self) -> FloatArray:
        totals: FloatArray = self.mixture.word_counts.sum(axis=1)
        return totals

    def validate(self) -> None:
        topic_ids = [topic.id for topic in self.nodes]
        word_count = len(self.vocabulary) - len(MARKERS)
        require_range(self, "topics.id", topic_ids, gt=0)
        require_equal(self, "len(unique(topics.id))", len(set(topic_ids)), len(topic_ids))
        if self.subtopics or self.leaf_mixture:
            subtopic_count = sum(leaf in self.subtopics for leaf in self.leaves)
            require_equal(self, "count(subtopics with a parent)", subtopic_count, len(self.subtopics))
            leaf_shape = self.leaf_mixture and self.leaf_mixture.word_counts.shape
            require_equal(self, "leaf_mixture.word_counts.shape", leaf_shape, (word_count, len(self.leaves)))
            self.finest.validate()
        shape = (word_count, len(self.topics))
        require_equal(self, "mixture.word_counts.shape", self.mixture.word_counts.shape, shape)
        require_equal(
            self, "(meaning is None)", self.encoder_reference is None, self.mixture.vector_sums is None
        )
        if self.forms is not None:
            require_equal(self, "len(forms.lemmas)", len(self.forms.lemmas), word_count)
        if self.passage_words is not None:
            require_range(self, "passage_words", self.passage_words, gt=0)


def partition_nodes(nodes: Sequence[Topic]) -> tuple[tuple[Topic, ...], tuple[Topic, ...]]:
    """Return the topics of `nodes`, and their subtopics in the order of those topics."""
    topics = tuple(node for node in nodes if node.parent is None)
    return topics, tuple(node for topic in topics for node in nodes if node.parent == topic.id)


def list_leaves(topics: Sequence[Topic], subtopics: Sequence[Topic]) -> tuple[Topic, ...]:
    """Return `topics`, with each one that has `subtopics` replaced by them."""
    return tuple(
        leaf
        for topic in topics
        for leaf in [node for node in subtopics if node.parent == topic.id] or [topic]
    )


def index_leaf_parents(topics: Sequence[Topic], leaves: Sequence[Topic]) -> IntArray:
    """Return the index in `topics` of each of `leaves` or else of its parent, followed by NO_TOPIC."""
    indices: dict[int | None, int] = {topic.id: index for index, topic in enumerate(topics)}
    return np.array([*(indices[leaf.id if leaf.id in indices else leaf.parent] for leaf in leaves), NO_TOPIC])


def _select_top_indices(values: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` largest `values`, in descending order. The sort is stable."""
    indices = np.arange(len(values))
    if 0 < count < len(values):
        indices = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return indices[np.argsort(-values[indices], kind="stable")][:count]


def drop_affixed_forms(words: Iterable[str]) -> list[str]:
    """Return `words` without those that differ from an earlier one only by an affix: film, films."""
    retained: list[str] = []
    for word in words:
        pairs = (sorted((word.lower(), other.lower()), key=len) for other in retained)
        if not any(len(short) > 2 and short in long and len(long) - len(short) < 3 for short, long in pairs):
            retained.append(word)
    return retained
