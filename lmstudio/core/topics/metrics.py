"""Quality metrics for topics: agreement with labels, stability across starts, and cross-validation."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC, estimate_mixture
from lmstudio.core.topics.topic_options import WordOptions

_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class Agreement(ReadOnlyArrays):
    """A contingency table: `counts[x, v]` documents of topic index x have `values[v]`.

    A document with several values counts once for each. For `accuracy`, it is correct if it has its topic's
    entry in `majority_values`. `nmi` uses its first value. Documents with no topic or no value are excluded.
    """

    values: tuple[str, ...]
    counts: IntArray
    majority_values: tuple[str | None, ...]
    document_count: int
    nmi: float
    accuracy: float


def compute_agreement(assignments: IntArray, k: int, values: pl.Series) -> Agreement | None:
    """Compare `assignments` with `values`, a list of strings per document.

    Return None if no document has both a topic and a value.
    """
    pairs = (
        pl.DataFrame({"topic": assignments, "value": values})
        .with_row_index("document")
        .explode("value")
        .filter(pl.col("topic") != NO_TOPIC, pl.col("value").str.strip_chars() != "")
        .unique(maintain_order=True)
    )
    if pairs.is_empty():
        return None
    names = pairs["value"].unique().sort()
    topics, columns = pairs["topic"].to_numpy(), names.search_sorted(pairs["value"]).to_numpy()
    counts = build_contingency_table(topics, columns, (k, len(names)))
    majority_indices = counts.argmax(axis=1)
    is_first_value = pairs["document"].is_first_distinct().to_numpy()
    return Agreement(
        values=tuple(names),
        counts=counts,
        majority_values=tuple(
            names[int(best)] if row.any() else None
            for best, row in zip(majority_indices, counts, strict=True)
        ),
        document_count=int(is_first_value.sum()),
        nmi=compute_nmi(
            build_contingency_table(topics[is_first_value], columns[is_first_value], counts.shape)
        ),
        accuracy=float(counts.max(axis=1).sum() / is_first_value.sum()),
    )


def build_contingency_table(rows: IntArray, columns: IntArray, shape: tuple[int, ...]) -> IntArray:
    """Count the pairs (`rows[i]`, `columns[i]`) in a matrix of `shape`."""
    cells = rows.astype(np.int64) * shape[1] + columns.astype(np.int64)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def compute_nmi(counts: IntArray) -> float:
    """Return the normalized mutual information 2 I(A; B) / (H(A) + H(B)) of the table `counts`."""
    joint = counts / counts.sum()
    entropy_sum = _compute_entropy(joint.sum(axis=0)) + _compute_entropy(joint.sum(axis=1))
    return (
        min(max(2 * (entropy_sum - _compute_entropy(joint)) / entropy_sum, 0.0), 1.0)
        if entropy_sum > 1e-12
        else 1.0
    )


def _compute_entropy(probabilities: FloatArray) -> float:
    positive = probabilities[probabilities > 0]
    return float(-(positive * np.log(positive)).sum())


def compute_stability(assignments: IntArray, k: int, other_starts: IntArray) -> FloatArray:
    """Return each topic's mean Jaccard index with its best match in each of `other_starts`."""
    overlaps = []
    for other in other_starts:
        is_assigned = (assignments != NO_TOPIC) & (other != NO_TOPIC)
        intersection = build_contingency_table(
            assignments[is_assigned], other[is_assigned], (k, max(int(other.max()) + 1, 1))
        )
        union = intersection.sum(axis=1, keepdims=True) + intersection.sum(axis=0) - intersection
        overlaps.append((intersection / np.maximum(union, 1)).max(axis=1))
    means: FloatArray = np.mean(overlaps, axis=0)
    return means


@stored("Validation", "labels confusion folds")
@dataclass(frozen=True, eq=False)
class CrossValidation(ReadOnlyArrays):
    """Held-out results: `confusion[a, b]` documents of `labels[a]` were classified as `labels[b]`."""

    labels: tuple[str, ...]
    confusion: IntArray
    fold_count: int

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def untested_labels(self) -> tuple[str, ...]:
        """The labels with too few independent documents to both train on and hold out."""
        return tuple(label for label, row in zip(self.labels, self.confusion, strict=True) if not row.any())

    def validate(self) -> None:
        require_equal(self, "confusion.shape", self.confusion.shape, (len(self.labels),) * 2)
        require_range(self, "sum(confusion)", self.confusion.sum(), gt=0)


def cross_validate(
    histograms: Histograms,
    true_labels: IntArray,
    labels: tuple[str, ...],
    groups: IntArray,
    options: WordOptions,
    progress: Progress = ignore_progress,
) -> CrossValidation | None:
    """Classify each fold with the vocabulary and lambda of the others. Each of `groups` stays in one fold.

    A document is scored only if its label occurs in the training folds, since it could not be classified
    correctly otherwise. Return None unless at least two labels have scored documents.
    """
    order = histograms.sort_by_content(options.seed)
    order = order[true_labels[order] != NO_TOPIC]
    order = order[np.argsort(true_labels[order], kind="stable")]
    # Groups are assigned round-robin in label order, which stratifies the folds.
    _, first_indices, group_indices = np.unique(groups[order], return_index=True, return_inverse=True)
    fold_count = min(_FOLD_COUNT, len(first_indices))
    if fold_count < 2:
        return None
    fold_indices = first_indices.argsort().argsort()[group_indices] % fold_count
    predicted = np.empty(len(order), np.int64)
    is_scored = np.empty(len(order), bool)
    for fold in range(fold_count):
        progress("Cross-validating", fold / fold_count)
        train_rows, test_rows = order[fold_indices != fold], order[fold_indices == fold]
        train_histograms = histograms.select_rows(train_rows)
        is_seen = train_histograms.word_totals > 0
        mixture = estimate_mixture(
            train_histograms.select_words(is_seen), true_labels[train_rows], len(labels), options.lambda_
        )
        predicted[fold_indices == fold] = mixture.compute_log_joint(
            histograms.select_rows(test_rows).select_words(is_seen)
        ).argmax(axis=1)
        is_scored[fold_indices == fold] = np.isin(true_labels[test_rows], true_labels[train_rows])
    confusion = build_contingency_table(
        true_labels[order][is_scored], predicted[is_scored], (len(labels),) * 2
    )
    return CrossValidation(labels, confusion, fold_count) if confusion.any(axis=1).sum() >= 2 else None
