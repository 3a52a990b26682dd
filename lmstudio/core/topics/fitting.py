"""Fits a mixture to a count matrix: the search for a start, followed by EM."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import IntArray
from lmstudio.core.errors import InputError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.memory import require_memory
from lmstudio.core.topics.convergence import Convergence, Trace
from lmstudio.core.topics.em import MixtureFit, Snapshot, run_em
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import NO_TOPIC
from lmstudio.core.topics.search.multistart import get_start_count, search_starts
from lmstudio.core.topics.topic_options import TopicOptions, check_topic_count


def fit_mixture(
    histograms: Histograms,
    k: int,
    options: TopicOptions | None = None,
    pins: IntArray | None = None,
    progress: Progress = ignore_progress,
    earlier: IntArray | None = None,
    *,
    neighbours: bool = False,
) -> MixtureFit:
    """Fit a mixture of `k` topics to `histograms`. An empty document is assigned NO_TOPIC.

    `pins` has each document's fixed topic, or NO_TOPIC. If `earlier` assignments are passed, they are the
    only start. `neighbours` enables neighbor smoothing without sentence vectors, at a cost quadratic in the
    number of documents. `progress` receives a `Snapshot` as its partial result.
    """
    options = options or TopicOptions()
    check_topic_count(k)
    # Sorting by content and using one BLAS thread make the result independent of input order and core count.
    order = histograms.sort_by_content(options.seed)
    if not len(order):
        raise InputError("no document has a word to cluster by")
    require_fitting_memory(histograms, k, options)
    progress("Ordering documents", 0)
    documents = histograms.select_rows(order)
    ordered_pins = np.full(len(order), NO_TOPIC) if pins is None else pins[order]
    initial_assignments = None if earlier is None else earlier[order]

    def restore_input_order[Found: Snapshot](snapshot: Found) -> Found:
        reordered = np.full((1 + len(snapshot.starts), len(histograms)), NO_TOPIC)
        reordered[:, order] = np.vstack([snapshot.assignments, snapshot.starts])
        return replace(snapshot, assignments=reordered[0], starts=reordered[1:])

    def report_progress(stage: str, fraction: float | None = None, partial: object = None) -> None:
        progress(stage, fraction, restore_input_order(partial) if isinstance(partial, Snapshot) else partial)

    if options.textbook:
        name = f"{options.start if initial_assignments is None else 'earlier'} start"
        if initial_assignments is None:
            permutation = np.random.default_rng(options.seed).permutation(len(order))
            initial_assignments = (order if options.start == "modulo" else permutation) % k
        convergence = Convergence((Trace(name),), 0, float(documents.lengths.sum()))
        initial_assignments = np.where(
            ordered_pins == NO_TOPIC, np.maximum(initial_assignments, 0), ordered_pins
        )
        start, search_fraction = Snapshot(initial_assignments, convergence, initial_assignments[None]), 0.0
    else:
        with threadpool_limits(1, "blas"):
            start, lambda_ = search_starts(
                documents,
                k,
                ordered_pins,
                initial_assignments,
                options,
                create_subrange(report_progress, 0, 0.9),
                neighbours,
            )
        options, search_fraction = replace(options, lambda_=lambda_), 0.9
    with threadpool_limits(1, "blas"):
        return restore_input_order(
            run_em(
                documents,
                k,
                start,
                ordered_pins,
                options,
                create_subrange(report_progress, search_fraction, 1),
            )
        )


def require_fitting_memory(histograms: Histograms, k: int, options: TopicOptions) -> None:
    """Raise LimitError unless the working matrices for `k` topics fit in memory."""
    row_count = len(histograms) + histograms.word_count
    bytes_per_cell = 48 + 8 * get_start_count(histograms, k, options)
    required_bytes = 40 * len(histograms.words) + row_count * (k + 28) * bytes_per_cell
    task = f"finding {k:,} topics"
    require_memory(
        task, len(histograms), "documents", required_bytes / len(histograms), "Or ask for fewer topics"
    )
