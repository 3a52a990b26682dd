"""Tracing of one word's probability through the orders of an n-gram model.

Probabilities and weights come from the scorer's tables, so the steps recombine to the scored value. The
numerator and denominator of alpha are recomputed, as a check on the stored weight.
"""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from lmstudio.core.arrays import IntArray
from lmstudio.core.models.explanation import Discounting, Explanation, Step, Successor
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.ngram.estimation import OrderCountTable
from lmstudio.core.ngram.probability_tables import ProbabilityTables
from lmstudio.core.ngram.rules import ContextTerms, Form, KernelRule, Rule, compute_context_terms
from lmstudio.core.ngram.trie import MISSING, match_ngrams
from lmstudio.core.runtime.kernels import kernel
from lmstudio.core.tokenization.vocabulary import START, UNKNOWN, Vocabulary

_MAX_DISPLAYED_SUCCESSORS = 4
_CONTINUATION_REMARK = (
    "Kneser-Ney's lower counts are not raw counts. A shorter context matters most when the longer one is "
    "new, so it asks how many different words came before an n-gram, not how often it occurred: "
    "“francisco” is frequent, but follows little except “san”."
)
_NO_COUNTS_REMARKS = {
    "imported": "This model was imported from ARPA, which holds probabilities and weights but no counts.",
    "flattened": "This model was flattened from a mixture, so it has probabilities and weights but no "
    "counts.",
}
_PRUNED_REMARK = "This model was pruned: it keeps the values of the full model, with new back-off weights."


class TraceableModel(Protocol):
    """The attributes of an n-gram model that `trace_word` reads."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def markers(self) -> bool: ...
    @property
    def tables(self) -> ProbabilityTables: ...
    @property
    def form(self) -> Form: ...
    @property
    def origin(self) -> str: ...
    @property
    def count_tables(self) -> tuple[OrderCountTable, ...]: ...
    @property
    def rules(self) -> tuple[Rule, ...]: ...
    @property
    def uses_continuation_counts(self) -> bool: ...
    @property
    def order(self) -> int: ...
    @property
    def unknown_word_count(self) -> int: ...


def trace_word(model: TraceableModel, stream: TokenStream, position: int) -> Explanation:
    """Explain the probability of the token at `position` of `stream`, with one step per order used."""
    tables, word = model.tables, int(stream.tokens[position])
    context = stream.get_context(position, model.order - 1)
    if not model.markers:
        context = context[context != START]
    context_words = tuple(model.vocabulary[token] for token in context)
    contexts = tables.find_context_nodes(context)
    nodes = match_ngrams(tables.trie, np.append(context, word))[:, -1].tolist()

    steps = [Step(0, (), 1 / tables.vocabulary_size, 0.0, 1 / tables.vocabulary_size)]
    for n, node in enumerate(nodes[: len(contexts)]):
        step = Step(n + 1, context_words[len(context_words) - n :], 0.0, 1.0, steps[-1].probability)
        step = _with_counts(model, step, contexts[n], node)
        if contexts[n] != MISSING:
            step = _with_probabilities(model, step, contexts[: n + 1], node)
        steps.append(step)
    steps.reverse()
    steps = steps[: 1 + next(index for index, step in enumerate(steps) if step.weight == 0)]

    remarks = []
    if any(step.continuation for step in steps):
        remarks.append(_CONTINUATION_REMARK)
    if not model.rules:
        remarks.append(_NO_COUNTS_REMARKS.get(model.origin, _PRUNED_REMARK))
    order = max(n + 1 for n, node in enumerate(nodes) if node != MISSING)
    return Explanation(
        model.vocabulary[word],
        context_words,
        steps[0].probability,
        order,
        model.form,
        tuple(steps),
        (),
        tuple(remarks),
    )


def _with_counts(model: TraceableModel, step: Step, context: int, node: int) -> Step:
    """Return `step` with the counts of `context` and `node`, if `model` has counts."""
    if not model.count_tables:
        return step
    if context == MISSING:
        has_dropped = step.order > 2 and len(model.count_tables[step.order - 2].dropped) > 0
        return replace(
            step,
            count=0,
            context_count=0,
            successor_count=0,
            raw_count=0,
            raw_context_count=0,
            has_cutoff=has_dropped,
        )
    count_table = model.count_tables[step.order - 1]
    children = model.tables.trie[step.order - 1].get_children(context)
    dropped_raw, dropped_used, dropped_successors = (
        count_table.dropped[context].tolist() if len(count_table.dropped) else (0, 0, 0)
    )
    at_start = step.context[:1] == (model.vocabulary[START],)
    return replace(
        step,
        count=0 if node == MISSING else int(count_table.used[node]),
        raw_count=0 if node == MISSING else int(count_table.raw[node]),
        context_count=int(count_table.used[children].sum()) + dropped_used,
        raw_context_count=int(count_table.raw[children].sum()) + dropped_raw,
        successor_count=int(np.count_nonzero(count_table.used[children])) + dropped_successors,
        continuation=model.uses_continuation_counts and step.order < model.order and not at_start,
        has_cutoff=dropped_successors > 0,
    )


def _with_probabilities(model: TraceableModel, step: Step, contexts: list[int], node: int) -> Step:
    """Return `step` with its probability and weight. On entry it has the lower order's probability."""
    n, lower_probability = step.order - 1, step.probability
    children = model.tables.trie[n].get_children(contexts[-1])
    weight = float(model.tables.weights[n][contexts[-1]])
    probability = (
        weight * lower_probability if node == MISSING else float(model.tables.probabilities[n][node])
    )
    # Every word has a unigram entry, but in a trained model an unseen word's entry is only its part of the
    # reserved mass.
    is_stored = node != MISSING and not (model.rules and step.count == 0)
    step = replace(step, probability=probability, weight=weight, is_listed=is_stored, is_context_listed=True)
    terms = _get_context_terms(model, n, contexts[-1]) if model.rules and step.context_count else None
    if terms:
        step = replace(step, discounting=_describe_discounting(model.rules[n], step.count or 0, terms))
    if is_stored and model.form == "backoff":
        return replace(step, share=probability, weight=0.0)
    if is_stored:
        return replace(step, share=probability - weight * lower_probability)
    if node != MISSING:
        step = replace(step, weight=probability / lower_probability)
    if model.form == "backoff" and model.origin != "imported" and children.stop > children.start:
        return _with_backoff_terms(model, step, contexts, terms)
    return step


def _with_backoff_terms(
    model: TraceableModel, step: Step, contexts: list[int], terms: ContextTerms | None
) -> Step:
    """Return `step` with alpha's numerator g(h) and its denominator, the lower order's unseen mass.

    g(h) comes from `terms`, or from the stored probabilities if the model has no rules.
    """
    tables, n = model.tables, step.order - 1
    children = tables.trie[n].get_children(contexts[-1])
    words, probabilities = (
        tables.trie[n].words[children],
        tables.probabilities[n][children].astype(np.float64),
    )
    if n == 0:
        is_seen = model.count_tables[0].used > 0
        words, probabilities, lower_probabilities = (
            words[is_seen],
            probabilities[is_seen],
            np.full(len(is_seen), 1 / tables.vocabulary_size),
        )
        unseen_mass = 1 - len(words) / tables.vocabulary_size
    else:
        lower_probabilities = tables.compute_distribution(contexts[:-1])
        # Sum over the unseen words, because 1 minus the seen mass loses precision near 0.
        unseen_mass = float(
            np.delete(lower_probabilities, words).sum()
            + (model.unknown_word_count - 1) * lower_probabilities[UNKNOWN]
        )
    successors = tuple(
        Successor(
            model.vocabulary[words[index]],
            float(probabilities[index]),
            float(lower_probabilities[words[index]]),
        )
        for index in np.argsort(-probabilities, kind="stable")[:_MAX_DISPLAYED_SUCCESSORS]
    )
    reserved_mass = terms.reserved_mass if terms else max(1 - float(probabilities.sum()), 0.0)
    return replace(
        step,
        reserved_mass=reserved_mass,
        lower_order_unseen_mass=unseen_mass,
        term_count=len(words),
        top_successors=successors,
    )


def _get_context_terms(model: TraceableModel, n: int, context: int) -> ContextTerms:
    count_table, children = model.count_tables[n], model.tables.trie[n].get_children(context)
    _, dropped_total, dropped_successors = (
        count_table.dropped[context].tolist() if len(count_table.dropped) else (0, 0, 0)
    )
    backoff_vocabulary_size = model.tables.vocabulary_size if model.form == "backoff" else 0
    counts = count_table.used[children].astype(np.int64)
    return _compute_context_terms(
        model.rules[n].to_kernel_rule(), counts, dropped_total, dropped_successors, backoff_vocabulary_size
    )


@kernel
def _compute_context_terms(
    rule: KernelRule,
    counts: IntArray,
    dropped_total: int,
    dropped_successors: int,
    backoff_vocabulary_size: int,
) -> ContextTerms:
    """Compute the terms of p_d(w|h) = lambda (c - D_c) / denominator and g(h), as in training.

    This is a kernel because a context can have very many successors.
    """
    return compute_context_terms(rule, counts, dropped_total, dropped_successors, backoff_vocabulary_size)


def _describe_discounting(rule: Rule, count: int, terms: ContextTerms) -> Discounting:
    if math.isclose(terms.denominator, terms.nominal_denominator, rel_tol=1e-11):
        adjustment = ""
    elif terms.reserved_mass < 1e-12:
        adjustment = "scaled to sum to 1, since no word is unseen"
    else:
        adjustment = "1 is added, to leave something over"
    lambda_ = float(terms.lambda_) if rule.lambdas else None
    return Discounting(
        rule.get_discount(count), terms.denominator, lambda_, _format_bucket(rule, terms.bucket), adjustment
    )


def _format_bucket(rule: Rule, bucket: int) -> str:
    edges = rule.bucket_edges
    if not edges:
        return ""
    key = "average count" if rule.bucket_key == "average" else "count"
    if bucket == 0:
        return f"{key} under {edges[0]:.4g}"
    if bucket == len(edges):
        return f"{key} {edges[-1]:.4g} or more"
    return f"{key} from {edges[bucket - 1]:.4g} to under {edges[bucket]:.4g}"
