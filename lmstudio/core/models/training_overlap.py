"""Estimate the share of a text that a model was trained on, from the model's n-grams alone.

A sentence is covered if the model lists each of its n-grams. The evidence of a covered sentence is
-ln P(new text would be covered as far), so a new sentence reaches evidence e with probability exp(-e).
"""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.tokenization.vocabulary import START

NOT_COVERED = -1.0
_MIN_EVIDENCE = 4.0
# Below this, the model lists nearly every possible n-gram, and the evidence is mostly estimation error.
_MIN_EVIDENCE_PER_TOKEN = 0.05
_BLOCK_LENGTH, _MAX_BLOCKS = 512, 32


def sample_sentences(stream: TokenStream) -> tuple[IntArray, IntArray]:
    """Return the start index in `stream` and the length of evenly spaced sentences."""
    starts = np.flatnonzero(stream.tokens == START)
    lengths = np.diff(starts, append=len(stream.tokens))
    selected = starts % max(_BLOCK_LENGTH, len(stream.tokens) // _MAX_BLOCKS) < _BLOCK_LENGTH
    return starts[selected], lengths[selected]


def estimate_training_share(stream: TokenStream, evidence: FloatArray) -> float:
    """Return the share of `stream` that is training text, from the `evidence` of its sampled sentences."""
    lengths = sample_sentences(stream)[1] - 1
    is_new = evidence == NOT_COVERED
    # A repeated sentence has the same evidence each time, and counts once.
    if (
        not is_new.any()
        and np.unique(evidence).sum() >= _MIN_EVIDENCE
        and evidence.sum() >= _MIN_EVIDENCE_PER_TOKEN * lengths.sum()
    ):
        return 1.0
    training_length = lengths[evidence >= _MIN_EVIDENCE].sum()
    # A covered sentence with less evidence is undecided. The lower bound limits extrapolation from a few.
    return float(training_length / max(training_length + lengths[is_new].sum(), lengths.sum() / 2, 1))
