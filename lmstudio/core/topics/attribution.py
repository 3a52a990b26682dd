"""Decomposes a document's margin over its runner-up topic into one term per word."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens
from lmstudio.core.tokenization.vocabulary import MARKERS
from lmstudio.core.topics.clustering import Clustering, get_document_row
from lmstudio.core.topics.mixture import NO_TOPIC, e_step
from lmstudio.core.topics.noise_filter import mask_noise
from lmstudio.core.topics.result_tables import find_runners_up
from lmstudio.core.topics.sentence_encoder import SentenceEncoder
from lmstudio.core.topics.topic_model import Topic, TopicModel

RESIDUAL_LABEL = "meaning of the rest"


@dataclass(frozen=True, eq=False)
class Why(ReadOnlyArrays):
    """The attribution of a margin: `terms[i]` = log p(w|topic) - log p(w|runner_up) for w = `words[i]`.

    `words[i]` is at `text[starts[i]:ends[i]]`. Only words in the model's vocabulary are listed. `prior_term`
    is the log ratio of the priors, and `posterior` is indexed like the model's topics. If all other topics
    are empty, `runner_up` is `topic` and every term is 0. A topic with subtopics is represented by the
    text's own subtopic, or its most probable one.

    With an encoder, each term includes its word's contribution to kappa e . (mu_topic - mu_runner_up), and
    `rest_term` is the remainder. `is_outlier` marks a new text that fits no topic.
    """

    text: str
    topic: Topic
    runner_up: Topic
    words: tuple[str, ...]
    starts: IntArray
    ends: IntArray
    terms: FloatArray
    prior_term: float
    posterior: FloatArray
    log_probability: float
    rest_term: float = 0.0
    is_outlier: bool = False

    @property
    def lead(self) -> float:
        return float(self.prior_term + self.terms.sum() + self.rest_term) / max(len(self.terms), 1)

    def __repr__(self) -> str:
        return (
            f"<Why {self.topic.name!r} rather than {self.runner_up.name!r}: a lead of {self.lead:.2f} a word>"
        )


def attribute_text(
    model: TopicModel,
    text: str,
    topic: int | str | None,
    vector: FloatArray | None = None,
    encoder: SentenceEncoder | None = None,
) -> Why:
    """Attribute the margin of `text` for `topic`, or for its most probable topic if that is None.

    Without `encoder`, the whole contribution of `vector` is in `rest_term`.
    """
    located, mixture = locate_typed_tokens(text, model.options), model.finest.mixture
    rows = model.lookup_rows(located.sentences.vocabulary)[located.sentences.tokens]
    token_indices = np.flatnonzero(rows >= 0)
    rows, starts, ends = rows[token_indices], located.starts[token_indices], located.ends[token_indices]
    log_word_probabilities, log_priors = mixture.log_word_probabilities, np.log(mixture.priors)
    distinct, counts = np.unique(rows, return_counts=True)
    word_log_joint = (log_priors + (counts[:, None] * log_word_probabilities[distinct]).sum(axis=0))[None]
    embedding_terms = mixture.compute_embedding_terms(None if vector is None else vector[None])
    log_joint = word_log_joint + embedding_terms
    candidates = np.arange(len(model.leaves)) if topic is None else model.get_leaf_indices(topic)
    topic_index = int(candidates[log_joint[0, candidates].argmax()])
    runner_up_index = int(find_runners_up(log_joint, np.array([topic_index]), model)[0])
    topic_log_joint = np.log(model.mixture.priors) + counts @ model.mixture.log_word_probabilities[distinct]
    word_embedding_terms = np.zeros(len(rows))
    if encoder and len(rows):
        masked_text = mask_noise(pl.Series([text.encode(errors="replace").decode()]))[0]
        by_topic = mixture.compute_embedding_terms(encoder.parts(masked_text, starts, ends))
        word_embedding_terms = by_topic[:, topic_index] - by_topic[:, runner_up_index]
    return Why(
        text=text,
        topic=model.topics[model.leaf_parents[topic_index]],
        runner_up=model.topics[model.leaf_parents[runner_up_index]],
        words=tuple(model.vocabulary.words.gather(rows + len(MARKERS))),
        starts=starts,
        ends=ends,
        terms=log_word_probabilities[rows, topic_index]
        - log_word_probabilities[rows, runner_up_index]
        + word_embedding_terms,
        prior_term=float(log_priors[topic_index] - log_priors[runner_up_index]),
        posterior=model.sum_by_topic(e_step(log_joint)[0])[0],
        log_probability=float(e_step(topic_log_joint[None])[1][0]),
        rest_term=float(
            embedding_terms[0, topic_index] - embedding_terms[0, runner_up_index] - word_embedding_terms.sum()
        ),
    )


def attribute_document(
    clustering: Clustering, document: int | str, encoder: SentenceEncoder | None = None
) -> Why | None:
    """Attribute the margin of `document` in `clustering`. Return None if it has no topic."""
    row = get_document_row(clustering.corpus, document)
    topic_index, vectors = clustering.leaf_assignments[row], clustering.histograms.vectors
    if topic_index == NO_TOPIC:
        return None
    text, vector = clustering.corpus.documents["text"][row], None if vectors is None else vectors[row]
    attribution = attribute_text(
        clustering.model, text, clustering.model.leaves[topic_index].id, vector, encoder
    )
    return replace(attribution, posterior=attribution.posterior * clustering.membership[row])
