"""Steps that the ARPA and KenLM readers share: building probability tables, and recognizing subwords."""

import logging
from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.messages import SUBWORD_NOTE
from lmstudio.core.models.unknown_words import MIN_PREDICTED_PROBABILITY
from lmstudio.core.ngram.ngram_model import count_predictable_words
from lmstudio.core.ngram.probability_tables import ProbabilityTables, downcast_to_float32
from lmstudio.core.ngram.trie import MISSING, compute_suffix_links
from lmstudio.core.ngram.trie_assembly import TrieAssembler
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.runtime.scratch import take_elements
from lmstudio.core.tokenization.options import SPACE_TOKEN
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN, Vocabulary

# A subword that starts a word, or a single byte, as lmstudio and SentencePiece spell them.
_SUBWORD_PATTERN, _MIN_SUBWORD_FRACTION = f"^{SPACE_TOKEN}.|^<0x[0-9A-F]{{2}}>$", 0.1
_SAMPLE_SIZE = 1000
_STAGE = "Building the tables"


@dataclass(frozen=True, eq=False)
class OrderValues:
    """The probabilities and back-off weights of one order, in the order of the file."""

    probabilities: FloatArray
    weights: FloatArray


def warn_if_subwords(vocabulary: Vocabulary, name: str) -> tuple[str, ...]:
    """Log a warning if the `vocabulary` of the file `name` has subwords, and return it as a model's notes."""
    words = vocabulary.words.gather_every(len(vocabulary) // _SAMPLE_SIZE + 1)
    if words.str.contains(_SUBWORD_PATTERN).sum() < _MIN_SUBWORD_FRACTION * len(words):
        return ()
    logging.getLogger(__name__).warning("%s: %s", name, SUBWORD_NOTE)
    return (SUBWORD_NOTE,)


def build_tables(
    assembler: TrieAssembler, unigram_ids: IntArray, values: list[OrderValues], progress: Progress
) -> ProbabilityTables:
    """Return the tables of `assembler.trie`. `values` is emptied, order by order, to free memory.

    A prefix or suffix that the file omits gets the probability weight(h) p(w|h'), and weight 1.
    """
    trie, order_values = assembler.trie, values.pop(0)
    unigrams = np.zeros(len(trie[0]))
    context_weights: FloatArray = np.ones(len(trie[0]))
    unigrams[UNKNOWN] = 1e-100
    unigrams[unigram_ids], context_weights[unigram_ids] = order_values.probabilities, order_values.weights
    unigrams[START] = 0
    unigrams[END] *= unigrams[END] > MIN_PREDICTED_PROBABILITY
    context_weights = downcast_to_float32(context_weights)
    probabilities = [downcast_to_float32(unigrams)]
    weights: list[FloatArray] = [np.zeros(1, np.float32)]
    added_nodes = [np.flatnonzero(sources == MISSING) for sources in assembler.source_rows]
    last_extended = max((n for n, nodes in enumerate(added_nodes) if len(nodes)), default=0)
    suffixes = compute_suffix_links(trie[: last_extended + 1], create_subrange(progress, 0, 0))
    for n in range(1, len(trie)):
        step_progress = create_subrange(progress, n / len(trie), (n + 1) / len(trie))
        order_values, sources, nodes = values.pop(0), assembler.source_rows[n], added_nodes[n]
        weights.append(context_weights)
        added_probabilities = context_weights[trie[n].find_parents(nodes)].astype(np.float64)
        if len(nodes):
            added_probabilities *= probabilities[-1][suffixes[n][nodes]]
        probabilities.append(
            _reorder_values(order_values.probabilities, sources, nodes, added_probabilities, step_progress)
        )
        if n + 1 < len(trie):
            context_weights = _reorder_values(
                order_values.weights,
                sources,
                nodes,
                np.ones(len(nodes)),
                create_subrange(step_progress, 1, 1),
            )
    size = count_predictable_words(len(trie[0]), markers=unigrams[END] > 0)
    return ProbabilityTables(trie, tuple(probabilities), tuple(weights), size)


def _reorder_values(
    values: FloatArray, sources: IntArray, added_nodes: IntArray, added_values: FloatArray, progress: Progress
) -> FloatArray:
    """Return `values[sources]` with `added_values` at `added_nodes`, as float32 if every value fits."""
    dtype = np.result_type(values, downcast_to_float32(added_values))
    result: FloatArray = take_elements(values.astype(dtype, copy=False), sources, progress, _STAGE)
    result[added_nodes] = added_values
    return result
