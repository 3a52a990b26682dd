"""States the results of a report's significance tests as sentences."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from lmstudio.core.comparison.comparison import Comparison
from lmstudio.core.comparison.significance import compute_log_likelihood
from lmstudio.core.messages import format_count

_MAX_FINDINGS_PER_COMPARISON = 6
_LISTED_SHARE_COUNT = 3
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def isolate_text(text: str) -> str:
    """Wrap right-to-left `text` in Unicode isolates, so that it cannot reorder the sentence around it."""
    return f"\u2068{text}\u2069" if _RIGHT_TO_LEFT.search(text) else text


def replace_isolates(text: str) -> str:
    """Replace the isolates in `text` with directional marks, for Word and for fonts that lack isolates.

    A left-to-right mark on each side keeps the neighbouring text in order, and a right-to-left mark keeps
    final punctuation with the isolated text.
    """
    return text.replace("\u2068", "\u200e").replace("\u2069", "\u200f\u200e")


def quote_text(text: str) -> str:
    return f"“{isolate_text(text)}”"


def join_phrases(phrases: Sequence[str]) -> str:
    """Join `phrases` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def format_largest_shares(shares: Sequence[tuple[str, float]]) -> str:
    """List the largest non-zero `shares`, which are (name, share) pairs."""
    largest = sorted(shares, key=lambda pair: -pair[1])[:_LISTED_SHARE_COUNT]
    return join_phrases([f"{quote_text(name)} ({share:.0%})" for name, share in largest if share])


def describe_comparisons(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the significant differences of `comparisons`, then a sentence for each one without any."""
    findings, null_results = list[str](), list[str]()
    for comparison in comparisons:
        if comparison.differs.any():
            findings += _describe_differences(comparison)
        else:
            prefix = f"{comparison.subject.capitalize()} by {isolate_text(comparison.grouping.title)}: "
            needs_prefix = comparison.is_temporal or comparison.unit == "word"
            null_results.append(prefix * needs_prefix + comparison.verdict)
    return findings + null_results


def _describe_differences(comparison: Comparison) -> list[str]:
    """Describe the largest significant differences of `comparison`, and count the others."""
    describe = _describe_peaks if comparison.is_temporal else _describe_marks
    ranked = sorted(describe(comparison), key=lambda finding: -finding[0])
    sentences = [sentence for _, sentence in ranked[:_MAX_FINDINGS_PER_COMPARISON]]
    if remaining_count := len(ranked) - len(sentences):
        sentences.append(
            f"The comparison of {comparison.subject} by {isolate_text(comparison.grouping.title)} shows "
            f"{format_count(remaining_count, 'smaller difference')} beyond chance."
        )
    return sentences


def _describe_marks(comparison: Comparison) -> Iterator[tuple[float, str]]:
    """Yield the difference in share and a sentence for each marked cell.

    A low share is omitted if its topic has a high one, of which it is the complement.
    """
    column = isolate_text(comparison.grouping.title)
    for value_index, topic_index in np.argwhere(comparison.marks).tolist():
        marks, shares = comparison.marks[:, topic_index], comparison.shares[:, topic_index]
        is_high = marks[value_index] > 0
        if not is_high and (marks > 0).any():
            continue
        is_extreme = np.count_nonzero(marks[value_index] * (shares - shares[value_index]) >= 0) == 1
        degree = ("most" if is_high else "least") if is_extreme else f"{'more' if is_high else 'less'} often"
        value = comparison.values[value_index]
        is_name = value[:1].isalpha() and len(value) > 3 and value.casefold() not in ("true", "false")
        group = isolate_text(value) if is_name else f"{column} {quote_text(value)}"
        difference, contrast = _format_contrast(comparison, topic_index, slice(value_index, value_index + 1))
        topic = quote_text(comparison.topics[topic_index].name)
        source = f" (by {column})" * is_name
        yield difference, f"{group} mentions {topic} {degree}: {contrast} elsewhere{source}."


def _describe_peaks(comparison: Comparison) -> Iterator[tuple[float, str]]:
    """Yield the difference in share and a sentence for each topic that changes over time.

    The sentence names the range of periods with a raised share that has the highest binomial likelihood.
    A new topic is omitted: it was formed from the added documents, so it changes by construction.
    """
    values = comparison.values
    starts, stops = np.triu_indices(len(values) + 1, 1)

    def sum_ranges(counts: Sequence[int]) -> np.ndarray:
        sums = np.cumulative_sum(np.asarray(counts, np.float64), include_initial=True)
        return np.asarray(sums[stops] - sums[starts])

    sizes, total_size = sum_ranges(comparison.totals.tolist()), comparison.totals.sum()
    is_new = np.array([topic.is_new for topic in comparison.topics])
    for topic_index in np.flatnonzero(comparison.differs & ~is_new).tolist():
        topic, topic_counts = (
            quote_text(comparison.topics[topic_index].name),
            comparison.counts[:, topic_index],
        )
        counts, total_count = sum_ranges(topic_counts.tolist()), topic_counts.sum()
        is_raised = counts * total_size > total_count * sizes
        if not is_raised.any():
            yield 0, f"{topic} changes over time, within the periods shown."
            continue
        likelihoods = compute_log_likelihood(counts, sizes)
        likelihoods += compute_log_likelihood(total_count - counts, total_size - sizes)
        best = np.where(is_raised, likelihoods, -np.inf).argmax()
        start, stop = int(starts[best]), int(stops[best])
        difference, contrast = _format_contrast(comparison, topic_index, slice(start, stop))
        first, last = values[start], values[stop - 1]
        period = f"in {first}" if first == last else f"from {first} to {last}"
        others = "later" if start == 0 else "earlier" if stop == len(values) else "at other times"
        yield difference, f"{topic} is most frequent {period}: {contrast} {others}."


def _format_contrast(comparison: Comparison, topic_index: int, value_range: slice) -> tuple[float, str]:
    """Return the absolute difference of a topic's shares in and outside `value_range`, and their text."""
    counts, totals = comparison.counts[:, topic_index], comparison.totals
    count, size = counts[value_range].sum(), totals[value_range].sum()
    share, other_share = count / size, (counts.sum() - count) / (totals.sum() - size)
    format_share, rate = comparison.share_formatter, " in 10,000 words" * (comparison.unit == "word")
    return abs(share - other_share), f"{format_share(share)}{rate}, against {format_share(other_share)}"
