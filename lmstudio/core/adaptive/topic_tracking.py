"""Online inference of the topic posterior, and the word probabilities that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmstudio.core.adaptive.history import TokenBlock
from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array, require_range
from lmstudio.core.tokenization.vocabulary import END


@stored("TopicWords", "names probabilities")
@dataclass(frozen=True, eq=False)
class TopicUnigrams(ReadOnlyArrays):
    """p(word | topic) as positive float32 values of shape (words, topics)."""

    names: tuple[str, ...]
    probabilities: FloatArray

    @cached_property
    def _log_probabilities(self) -> FloatArray:
        return np.log(self.probabilities)

    def compute_posteriors(self, block: TokenBlock) -> FloatArray:
        """Return p(topic | history) at each predicted token of `block`."""
        decay, likelihood_scale = block.constants.topic_decay, block.constants.topic_likelihood_scale
        posteriors = _compute_log_posteriors(
            block.tokens,
            block.document_offsets,
            block.history_length,
            self._log_probabilities,
            decay,
            likelihood_scale,
        )
        np.exp(posteriors, out=posteriors)
        posteriors /= np.einsum("ik->i", posteriors)[:, None]
        return posteriors

    def sum_by_class(self, classes: IntArray) -> FloatArray:
        """Return p(class | topic) for the word-to-class map `classes`."""
        table = np.stack([np.bincount(classes, topic) for topic in self.probabilities.T], 1).astype(
            np.float32
        )
        table.flags.writeable = False
        return table

    def validate(self) -> None:
        shape = (len(self.probabilities), len(self.names))
        require_array(self, "probabilities", self.probabilities, np.float32, shape)
        require_range(self, "probabilities.size", self.probabilities.size, gt=0)
        require_range(self, "probabilities", self.probabilities, gt=0, le=1)


def marginalize_topics(table: FloatArray, rows: IntArray, posteriors: FloatArray) -> FloatArray:
    """Return the sum over topics of p(topic) `table[row, topic]` for each of `rows`.

    `posteriors` is one distribution, or one per row.
    """
    return _sum_weighted_rows(
        table, rows.astype(np.int64), np.broadcast_to(posteriors, (len(rows), table.shape[1]))
    )


@kernel
def _sum_weighted_rows(table: FloatArray, rows: IntArray, posteriors: FloatArray) -> FloatArray:
    """Compute result[i] = sum over topics x of table[rows[i], x] posteriors[i, x]."""
    result = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for topic in range(table.shape[1]):
            total += table[rows[i], topic] * posteriors[i, topic]
        result[i] = total
    return result


@kernel
def _compute_log_posteriors(
    tokens: IntArray,
    document_offsets: IntArray,
    history_length: int,
    log_probabilities: FloatArray,
    decay: float,
    likelihood_scale: float,
) -> FloatArray:
    """Compute log p(topic | history) = likelihood_scale * sum of decay^age log p(word | topic) + const."""
    topic_count = log_probabilities.shape[1]
    result, log_likelihoods = np.empty((len(tokens) - history_length, topic_count)), np.zeros(topic_count)
    for index in range(len(tokens)):
        if document_offsets[index] == 0:
            log_likelihoods[:] = 0
        if index >= history_length:
            maximum = log_likelihoods[0]
            for topic in range(topic_count):
                maximum = max(maximum, log_likelihoods[topic])
            for topic in range(topic_count):
                result[index - history_length, topic] = likelihood_scale * (log_likelihoods[topic] - maximum)
        word = tokens[index]
        word_weight = 1.0 if word > END else 0.0
        for topic in range(topic_count):
            log_likelihoods[topic] = (
                decay * log_likelihoods[topic] + word_weight * log_probabilities[word, topic]
            )
    return result
