"""Adapt a pretrained model: count a text in its tokens, and fit the interpolation weights by EM."""

from dataclasses import dataclass, replace

import numpy as np

from lmstudio.core.adaptive.weighting import fit_bucket_factors
from lmstudio.core.arrays import lengths_to_offsets
from lmstudio.core.errors import InputError
from lmstudio.core.models.data_splits import split_held_out
from lmstudio.core.models.evaluation import Evaluation, evaluate_sentences
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.models.weight_tuning import TuningCurve, fit_weights
from lmstudio.core.neural.adapted_model import AdaptedModel, score_parts
from lmstudio.core.neural.document_model import join_sentences
from lmstudio.core.neural.longest_match import LongestMatchModel
from lmstudio.core.neural.pretrained_model import PretrainedModel
from lmstudio.core.ngram.ngram_model import NgramModel, format_order
from lmstudio.core.ngram.training import Plan, train_ngram_model
from lmstudio.core.ngram.training_text import TrainingText
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import END, START

# The base model scores a few hundred tokens a second, so it gets samples of the held-out text.
_SAMPLE_TOKEN_COUNT, _MAX_EXCERPT_LENGTH = 7000, 256
# A part that is useless on a small held-out text keeps this weight, so that the buckets can raise it.
_MIN_WEIGHT = 1e-3
# Weaker than the context-aware model's prior, since a repeated passage needs factors far from 1.
_PRIOR_COUNT = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class BaseModelPlan(Plan):
    """A plan to adapt `base`. Its corpora are already in the tokens of `base`."""

    base: PretrainedModel

    def build_model(self, sentences: Sentences, progress: Progress) -> LanguageModel:
        parts = (
            (sentences, self.held_out.sentences)
            if self.held_out
            else split_held_out(sentences, create_subrange(progress, 0, 0.02))
        )
        if parts is None:
            raise InputError(
                f"{self.corpus.name}: one sentence is too little to hold any back. Give a text as `held_out`"
            )
        ngram = self._count_documents(parts[0], create_subrange(progress, 0.02, 0.06))
        joined = join_sentences(self.base.encode(sample_excerpts(parts[1])))[0]
        scores = score_parts(
            self.base,
            LongestMatchModel(ngram),
            joined,
            create_subrange(progress, 0.06, 0.9, "Held-out text: "),
        )
        is_scored = ~np.isin(joined.tokens, (START, END))
        estimates, buckets = scores.estimates[is_scored], np.ascontiguousarray(scores.buckets[:, is_scored])
        weights, overall_curve = fit_weights(estimates, create_subrange(progress, 0.9, 0.93))
        weights = np.clip(weights, _MIN_WEIGHT, 1 - _MIN_WEIGHT)
        weighting, bucket_curve = fit_bucket_factors(
            weights,
            estimates,
            buckets,
            np.ones(estimates.shape, bool),
            create_subrange(progress, 0.93, 0.96),
            _PRIOR_COUNT,
        )
        if not self.held_out:
            del ngram
            ngram = self._count_documents(sentences, create_subrange(progress, 0.96, 1))
        perplexities = [*overall_curve.perplexities, *bucket_curve.perplexities[1:]]
        notes = (
            f"Counted {len(sentences.tokens):,} tokens of {self.base.title}.",
            f"EM fitted the weights on {len(estimates):,} held-out tokens. Overall, they are "
            f"{weights[0]:.2f} for {self.base.title}, {weights[1]:.2f} for the counts and "
            f"{weights[2]:.2f} for their longest match.",
            *ngram.notes[1:],
            *self.base.notes,
        )
        return AdaptedModel(
            title=f"{self.base.title} + {format_order(self.order)}",
            vocabulary=self.base.vocabulary,
            tokenizer=self.base.tokenizer,
            markers=False,
            notes=notes,
            curves=(TuningCurve.from_iterations("EM iteration: overall, then by bucket", perplexities),),
            base=self.base,
            ngram=ngram,
            weighting=weighting,
        )

    def evaluate(self, model: LanguageModel, progress: Progress = ignore_progress) -> Evaluation:
        """Evaluate `model` and its base on the test text, or else on excerpts of a tenth of the corpus."""
        training_sentences, test, text_name = self.split_test_text(create_subrange(progress, 0, 0))
        if not self.test:
            model = self.build_model(training_sentences, create_subrange(progress, 0, 0.5))
            progress, excerpts = create_subrange(progress, 0.5, 1), sample_excerpts(test)
            text_name = "excerpts of " * (len(excerpts.tokens) < len(test.tokens)) + text_name
            test = excerpts
        evaluation = evaluate_sentences(model, test, text_name, create_subrange(progress, 0, 0.99))
        base_evaluation = evaluate_sentences(self.base, test, text_name, create_subrange(progress, 0.99, 1))
        return replace(evaluation, base_perplexity=base_evaluation.perplexity)

    def _count_documents(self, sentences: Sentences, progress: Progress) -> NgramModel:
        """Train the n-gram part, with each document as one sequence."""
        starts = np.unique(sentences.document_token_offsets)
        documents = Sentences(sentences.vocabulary, sentences.tokens, starts, np.arange(len(starts)))
        text = TrainingText(documents, self.base.tokenizer, self.order, self.options, single_use=True)
        return train_ngram_model(text, self.smoother, None, progress)


def sample_excerpts(sentences: Sentences) -> Sentences:
    """Return all `sentences` if they are few, or else evenly spaced excerpts, each as a document.

    An excerpt starts at a sentence, and ends with its document or after `_MAX_EXCERPT_LENGTH` tokens.
    """
    if len(sentences.tokens) <= _SAMPLE_TOKEN_COUNT:
        return sentences
    document_offsets = np.unique(sentences.document_token_offsets)
    candidates = sentences.sentence_starts[:-1]
    documents = np.searchsorted(document_offsets, candidates, "right") - 1
    # Keep the first sentence in each block of a document, with blocks long enough to avoid most overlap.
    blocks = document_offsets[documents] + (candidates - document_offsets[documents]) // _MAX_EXCERPT_LENGTH
    starts = candidates[np.diff(blocks, prepend=-1) != 0]
    lengths = np.minimum(np.diff(starts, append=len(sentences.tokens)), _MAX_EXCERPT_LENGTH)
    count = min(len(starts), max(1, round(_SAMPLE_TOKEN_COUNT / lengths.mean())))
    selected = np.arange(count) * len(starts) // count
    offsets = lengths_to_offsets(lengths[selected])
    indices = np.arange(offsets[-1]) + np.repeat(starts[selected] - offsets[:-1], lengths[selected])
    return Sentences(sentences.vocabulary, sentences.tokens[indices], offsets, np.arange(count + 1))
