"""Explanation of an adaptive model's prediction: each component's weight, probability and history."""

import numpy as np

from lmstudio.core.adaptive.class_model import ClassModel
from lmstudio.core.adaptive.components import Components, ComponentScores
from lmstudio.core.adaptive.history import NgramCache, match_context
from lmstudio.core.arrays import BoolArray, FloatArray
from lmstudio.core.messages import format_count
from lmstudio.core.models.explanation import Explanation, Part
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN

_WEIGHTS_REMARK = (
    "The weights change from word to word. They depend on how well the n-gram model knows this context, on "
    "whether the text has used it lately, and on the kinds of the last two words; never on the word itself."
)
_MAX_EXAMPLE_WORDS = 3


def explain_components(
    ngram: LanguageModel,
    components: Components,
    kinds: list[str],
    weights: FloatArray,
    scores: ComponentScores,
    ngram_explanation: Explanation,
) -> Explanation:
    """Explain the first predicted token of `scores`, with one part for each of `kinds`.

    `ngram_explanation` is the n-gram component's explanation of the same token.
    """
    builder = _ExplanationBuilder(ngram, components, weights, scores, ngram_explanation)
    return builder.build_mixture(tuple(map(builder.build_part, kinds)), (_WEIGHTS_REMARK,))


class _ExplanationBuilder:
    def __init__(
        self,
        ngram: LanguageModel,
        components: Components,
        weights: FloatArray,
        scores: ComponentScores,
        ngram_explanation: Explanation,
    ) -> None:
        self._model, self._components, self._scores, self._ngram_explanation = (
            ngram,
            components,
            scores,
            ngram_explanation,
        )
        self._block = scores.block
        self._word = int(scores.block.words[0])
        self._history = scores.block.history
        frequencies = ngram.compute_frequencies()
        self._frequencies = ngram.get_unigram_probabilities() if frequencies is None else frequencies
        self._weights, self._probabilities = weights, scores.probabilities[0]

    def build_mixture(self, parts: tuple[Part, ...], remarks: tuple[str, ...] = ()) -> Explanation:
        ngram_explanation, probability = (
            self._ngram_explanation,
            sum(part.weight * part.probability for part in parts),
        )
        return Explanation(
            ngram_explanation.word,
            ngram_explanation.context,
            probability,
            ngram_explanation.order,
            "mixture",
            (),
            parts,
            remarks,
        )

    def build_part(self, kind: str) -> Part:
        mask = np.array(self._components.kinds) == kind
        weight, probability = float(self._weights[mask].sum()), float(self._probabilities[mask][0])
        if kind == "ngram":
            return Part(self._model.title, weight, probability, "", self._ngram_explanation)
        if kind in ("pairs", "triples"):
            note = self._format_cache_note(self._scores.caches[kind == "triples"])
            return Part(f"Recent {kind}", weight, probability, note)
        relative_weights, probabilities = (
            (self._weights[mask] / weight).tolist(),
            self._probabilities[mask].tolist(),
        )
        members = zip(
            self._components.class_models,
            self._scores.class_factors,
            relative_weights,
            probabilities,
            strict=True,
        )
        class_mixture = self.build_mixture(
            tuple(
                Part(
                    f"{class_model.class_count} classes",
                    relative_weight,
                    probability,
                    f"{factors.class_probability[0]:.3g} for its class "
                    f"({self._format_class_examples(class_model)}) × "
                    f"{(factors.topic_emission if kind == 'topical' else factors.cache_emission)[0]:.3g} "
                    "within it",
                )
                for class_model, factors, relative_weight, probability in members
            )
        )
        if kind == "words":
            return Part(
                "Recent words",
                weight,
                class_mixture.probability,
                self._format_occurrences(self._history == self._word),
                class_mixture,
            )
        name = "Topics and word classes" if len(self._components.topics.names) > 1 else "Word classes"
        return Part(name, weight, class_mixture.probability, self._format_topic_note(), class_mixture)

    def _format_class_examples(self, class_model: ClassModel) -> str:
        members = np.flatnonzero(class_model.classes == class_model.classes[self._word])
        top_words = members[np.argsort(-self._frequencies[members], kind="stable")[:_MAX_EXAMPLE_WORDS]]
        return " ".join(self._model.vocabulary[word] for word in top_words) + " …" * (
            len(members) > _MAX_EXAMPLE_WORDS
        )

    def _format_topic_note(self) -> str:
        posterior, names = self._scores.posteriors[0], self._components.topics.names
        if len(names) == 1:
            return ""
        if posterior.max() == posterior.min():
            return "nothing shows the topic yet"
        return f"this reads like {names[posterior.argmax()]} ({posterior.max():.0%})"

    def _format_cache_note(self, cache: NgramCache) -> str:
        block = self._block
        context_tokens = block.tokens[max(block.history_length - cache.order + 1, 0) : block.history_length]
        context = " ".join(
            self._model.vocabulary[token] for token in context_tokens[np.argmax(context_tokens != END) :]
        )
        if not cache.is_active[0]:
            return f"“{context}” has not come up lately"
        if not cache.counts[0]:
            return f"only other words have followed “{context}” lately"
        occurrences = self._format_occurrences(
            match_context(block, cache.order) & (self._history == self._word)
        )
        return f"{occurrences}, after “{context}”"

    def _format_occurrences(self, matches: BoolArray) -> str:
        indices = np.flatnonzero(matches & (self._block.history_weights > 0))
        if not len(indices):
            return "not seen lately"
        distance = 1 + int(np.count_nonzero(~np.isin(self._history[indices[-1] + 1 :], (START, END))))
        unit = self._model.options.kind.unit
        distance_text = f"{format_count(distance, unit)} ago"
        prefix = "an unknown word was " * (self._word == UNKNOWN and not self._model.unknown_is_word)
        return prefix + (
            f"seen {distance_text}"
            if len(indices) == 1
            else f"seen {len(indices)} times, last {distance_text}"
        )
