"""The table of models and their evaluations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from lmstudio.core.models.evaluation import Evaluation
from lmstudio.core.models.language_model import (
    get_ngram_count,
)
from lmstudio.core.project import Item
from lmstudio.gui.widgets.table import DataTable
from lmstudio.gui.widgets.table_model import Column


def format_perplexity(value: float) -> str:
    if value == math.inf:
        return "infinite"
    return f"{value:,.1f}" if value < 1e7 else f"{value:.2e}"


SCORE_COLUMNS = [
    Column(
        "known",
        "Perplexity",
        format_perplexity,
        bold=True,
        tip="On the words that this model knows. Lower is better, among models with the same vocabulary.",
    ),
    Column("unknown", format=".1%", tip="The share of words that are not in this model's vocabulary."),
    Column(
        "all",
        "With unknown",
        format_perplexity,
        tip="Unknown words scored as <unk>. It rewards a large p(<unk>).",
    ),
    Column(
        "hits",
        "Hits by order",
        tip="The share of words whose longest match had each order: 3 is a trigram.",
    ),
    Column("size", "N-grams"),
    Column(
        "seconds", "Time", lambda seconds: f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
    ),
]
_COLUMNS = [
    Column("model"),
    *SCORE_COLUMNS,
    Column("on", "Measured on", muted=True, stretch=True),
]
_UNION_COLUMNS = [
    _COLUMNS[0],
    Column(
        "union",
        "Union perplexity",
        format_perplexity,
        bold=True,
        tip="Over the union of the vocabularies: a model divides its p(<unk>) among the words that it lacks.",
    ),
    replace(_COLUMNS[1], title="Own", bold=False),
    # The training time is omitted, so that the last column still fits.
    *(column for column in _COLUMNS[2:] if column.name != "seconds"),
]
_BITS_COLUMN = Column(
    "bits",
    "Bits per character",
    ".3f",
    tip="Comparable between models with different tokens, if they read the same characters.",
)
_BASE_COLUMN = Column(
    "base", "Base alone", format_perplexity, tip="The perplexity of the pretrained model on the same tokens."
)
UNION_NOTE = (
    "The vocabularies differ, and a smaller one lowers a model's own perplexity. Compare by union perplexity."
)


def get_score_cells(result: Evaluation | None) -> dict[str, object]:
    if result is None:
        return dict.fromkeys(("known", "union", "all", "unknown", "hits"))
    hit_rates = reversed(list(enumerate(result.hit_rates, 1)))
    hits = " · ".join(f"{order}: {rate:.0%}" for order, rate in hit_rates)
    return {
        "known": result.perplexity_known,
        "union": result.perplexity_union or result.perplexity_known,
        "all": result.perplexity,
        "unknown": result.unknown_rate,
        "hits": hits,
    }


def format_subtitle(summary: str, result: Evaluation | str) -> str:
    """Format a model's sidebar subtitle from its `summary` and the `result` that the table shows."""
    if isinstance(result, str) or not result.perplexity_known:
        return summary
    unknown = f"{result.unknown_rate:.0%} unknown"
    if result.is_mostly_unknown:
        return f"{summary} · {unknown}"
    kind = (
        "on training text"
        if result.overlap_warning
        else "own perplexity"
        if result.perplexity_union
        else "perplexity"
    )
    perplexity = f"{kind} {format_perplexity(result.perplexity_known)}"
    # The sidebar fits two fields. If vocabularies differ, the unknown rate replaces the summary.
    return f"{summary} · {perplexity}" if result.perplexity_union is None else f"{perplexity} · {unknown}"


def _describe_test_text(result: Evaluation) -> str:
    """Describe the test text of `result`. Any caution comes first, since the column can be elided."""
    caution = "mostly unknown words" if result.is_mostly_unknown else result.overlap_warning
    return ": ".join(filter(None, (caution, result.text_name)))


class ModelTable(DataTable):
    def __init__(self) -> None:
        super().__init__(
            "Models",
            _COLUMNS,
            multi_select=True,
            empty="Choose a corpus and press Train, or drop a model or an ARPA file.",
        )
        self.ids: list[str] = []
        self.shows_union = False

    def show_models(
        self,
        items: Sequence[Item],
        results: dict[str, Evaluation | str],
        bits: Sequence[float | None],
        current: Item | None,
    ) -> None:
        """List `items`. `results` maps each item's id to an evaluation or to a placeholder text.

        `bits` has each item's bits per character, or None where they cannot be compared.
        """
        rows = []
        for item, item_bits in zip(items, bits, strict=True):
            result = results[item.id]
            scores = get_score_cells(None if isinstance(result, str) else result)
            test_text = result if isinstance(result, str) else _describe_test_text(result)
            rows.append(
                {
                    "model": item.name,
                    **scores,
                    "base": None if isinstance(result, str) else result.base_perplexity,
                    "bits": item_bits,
                    "size": get_ngram_count(item.value),
                    "seconds": item.extras.get("seconds"),
                    "on": test_text,
                }
            )
        frame, ids = pl.DataFrame(rows, infer_schema_length=None), [item.id for item in items]
        evaluations = [result for result in results.values() if isinstance(result, Evaluation)]
        shows_union = len(evaluations) > 1 and any(result.perplexity_union for result in evaluations)
        if (ids, shows_union) != (self.ids, self.shows_union) or not frame.equals(self.frame):
            self.ids, self.shows_union = ids, shows_union
            columns = list(_UNION_COLUMNS if shows_union else _COLUMNS)
            if any(bits):
                columns.insert(2 + shows_union, _BITS_COLUMN)
            if any(result.base_perplexity for result in evaluations):
                columns.insert(2 + shows_union, _BASE_COLUMN)
            if any(bits) and not any(result.unknown for result in evaluations):
                # These would be zero and the perplexity again, and push the last column out of view.
                columns = [column for column in columns if column.name not in ("unknown", "all")]
            self.set_frame(frame if rows else None, columns)
        if current and ids.index(current.id) not in self.get_selected_rows():
            self.select_row(ids.index(current.id))
