"""Extension of a model to a larger vocabulary, by dividing p(`<unk>`) among the missing words."""

from dataclasses import dataclass

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.models.evaluation import Evaluation, compute_evaluation
from lmstudio.core.models.language_model import LanguageModel, Scores
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.tokenization.vocabulary import UNKNOWN, Vocabulary

UNKNOWN_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class UnionVocabularyAdapter(ReadOnlyArrays):
    """A view of `model` over a union vocabulary.

    For each word of the union, `ids` has the model's word id and `factors` the multiplier of its probability.
    """

    model: LanguageModel
    ids: IntArray
    factors: FloatArray

    @classmethod
    def from_model(
        cls, model: LanguageModel, union: Vocabulary, unknown_share: float | None, unknown_word_count: int
    ) -> UnionVocabularyAdapter:
        """Extend `model` to `union`, dividing all but `unknown_share` of p(`<unk>`) among missing words.

        If `unknown_share` is None, `<unk>` gets the same probability as each missing word. With an assumed
        vocabulary size, p(`<unk>`) is already the probability of each one. The retained mass is divided among
        the `unknown_word_count` words that are also missing from `union`.
        """
        ids = model.vocabulary.get_ids(union.words)
        unknown_mass, missing_count = model.unknown_word_count, len(union) - len(model.vocabulary)
        if unknown_share is None:
            retained_mass = unknown_mass / (missing_count + 1)
        else:
            retained_mass = (
                unknown_mass - missing_count if unknown_mass > missing_count else unknown_mass * unknown_share
            )
        factors = np.where(ids == UNKNOWN, (unknown_mass - retained_mass) / max(missing_count, 1), 1.0)
        factors[UNKNOWN] = retained_mass / unknown_word_count
        return cls(model, ids, factors)

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        scores = self.model.score_stream(stream.remap_ids(self.ids), progress)
        factors = self.factors[stream.tokens]
        uncached = None if scores.uncached is None else scores.uncached * factors
        return Scores(scores.probabilities * factors, scores.orders, uncached)

    def evaluate_scores(
        self, stream: TokenStream, scores: Scores, is_unknown: BoolArray, text_name: str
    ) -> Evaluation:
        return compute_evaluation(self.model, stream.remap_ids(self.ids), scores, is_unknown, text_name)
