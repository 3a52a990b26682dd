"""The probability of a word under a subword model (Pimentel and Meister 2024; Oh and Schuler 2024).

    p(word | h) = (product of p(token | all before)) * B(h word) / B(h)

B(h) is the total probability of the tokens that start a word, or end the text, after h. Without it, the
product would leave open whether the word has ended.
"""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.models.explanation import Explanation, Subword
from lmstudio.core.models.language_model import LanguageModel, as_predictor, get_boundary_mask
from lmstudio.core.models.prediction import get_top_words, get_word_rank
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.progress import Progress

_ALTERNATIVE_COUNT = 3


def compute_word_boundaries(
    model: LanguageModel, stream: TokenStream, starts: IntArray, stops: IntArray, progress: Progress
) -> FloatArray:
    """Return the rows B(h) and B(h word), for the words at the positions from `starts` up to `stops`.

    The first word of a text may have no space before it. The tokens that can start it are then all others.
    """
    positions, inverse = np.unique([starts, stops], return_inverse=True)
    masses = as_predictor(model).compute_boundary_masses(stream, positions, progress)[inverse.reshape(2, -1)]
    masses[0] = np.where(get_boundary_mask(model)[stream.tokens[starts]], masses[0], 1 - masses[0])
    # A model without smoothing can give both the word and B(h) a probability of 0.
    masses[0, masses[0] <= 0] = 1
    return masses


def explain_subwords(
    model: LanguageModel,
    stream: TokenStream,
    positions: IntArray,
    words: tuple[str, ...],
    boundaries: FloatArray,
    probability: float,
) -> Explanation:
    """Explain the `probability` of the last of `words`, whose tokens are at `positions` in `stream`."""
    subwords = []
    distributions = as_predictor(model).iter_distributions(stream, positions)
    for position, distribution in zip(positions.tolist(), distributions, strict=True):
        explanation = model.explain(stream, position)
        rank = get_word_rank(distribution, int(stream.tokens[position]))
        alternatives = tuple(get_top_words(model, distribution, _ALTERNATIVE_COUNT).iter_rows())
        derivation = explanation if explanation.steps or explanation.parts else None
        subwords.append(
            (
                explanation.order,
                Subword(explanation.word, explanation.probability, rank, alternatives, derivation),
            )
        )
    return Explanation(
        words[-1],
        words[:-1],
        probability,
        min(order for order, _ in subwords),
        "subwords",
        subwords=tuple(subword for _, subword in subwords),
        boundaries=(float(boundaries[0]), float(boundaries[1])),
    )
