"""Score a stimulus table that has a word, a region or a sentence in each row.

The layout is inferred from the columns: whether the rows form running text, which text each row belongs to,
and in what order. The result has the input rows in their original order, with score columns appended.
"""

__lazy_modules__ = [
    "lmstudio.core.explanation.scored_text",
    "lmstudio.core.models.prediction",
    "lmstudio.core.text.cells",
    "lmstudio.core.text.columns",
]

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.messages import format_count
from lmstudio.core.models.evaluation import Evaluation, UnknownMode
from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.models.prediction import compute_entropies
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, create_subrange
from lmstudio.core.text.cells import restore_cell_types
from lmstudio.core.text.columns import AmbiguousTableError, Table
from lmstudio.core.tokenization.tokenizer import Tokenizer

_NUMBER_SUFFIX = r"[ _.-]*(id|no|nr|num|number|index|idx|pos|position)?"


def _compile_header(*patterns: str) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(patterns)})s?{_NUMBER_SUFFIX}", re.IGNORECASE)


_TEXT_ID_COLUMN = _compile_header(
    "sentence|sent|item|trial|story|passage|text|stimulus|doc|document|utt|utterance|id|משפט|פריט"
)
_CONDITION_COLUMN = _compile_header("condition|cond|version|תנאי")
_PARTICIPANT_COLUMN = _compile_header("participant|subject|subj")
_HYPOTHESIS_COLUMN = _compile_header("rank|hyp|hypothesis|hypotheses|n[ _-]?best|candidate|alternative|beam")
_RECOGNIZER_COLUMN = re.compile(
    r"(.*[ _.-])?(am|asr|ocr|acoustic|confidence|utt|utterance)([ _.-].*)?|score", re.I
)
_WORD_COLUMN = _compile_header("word|token|wordform|מילה|מלה")
_REGION_COLUMN = _compile_header("region|zone|segment|chunk|roi|aoi|ia|אזור")
_POSITION_COLUMN = _compile_header("position|pos|wnum|מיקום")
_SENTENCE_COLUMN = _compile_header("sentence|sent|transcript|transcription|answer|response|comment|משפט")


@dataclass(frozen=True)
class StimulusOptions(Settings):
    """Options for scoring a stimulus table."""

    rows: Literal["auto", "words", "sentences", "lines"] = option(
        "auto",
        "Whether a table's rows are the words or regions of a running text, or each a text of its own; "
        "or lines, for a total for each line of a plain text.",
    )
    group_column: str | None = option(
        None, "With a word in each row: the column whose value changes when a new text starts, or none."
    )
    entropy: bool = option(False, "Add how unsure the model was before each word, in bits.")


@dataclass(frozen=True, eq=False)
class StimulusLayout:
    """The inferred structure of a table, with a `description` for the user.

    `rows` has the columns `text`, which identifies the text of each row, and `place`, its position in that
    text. Rows that are equal in both are the same word.
    """

    is_running_text: bool
    rows: pl.DataFrame
    description: str


def infer_layout(table: pl.DataFrame, text_column: str, options: StimulusOptions) -> StimulusLayout:
    """Infer the layout of `table`. Raise an error if it is ambiguous and `options` do not decide it."""
    cells = table[text_column].fill_null("").str.strip_chars()
    label_columns = [name for name in table.columns if name != text_column]
    # Forward-fill, since a label is often entered only in the first row of its group.
    labels = (
        table.select(pl.col(label_columns).str.strip_chars().replace("", None).forward_fill())
        if label_columns
        else table
    )
    requested_groups = _resolve_group_column(table, options.group_column)
    repeating_columns = [
        name for name in label_columns if labels[name].n_unique() <= 0.6 * len(cells) or len(cells) < 3
    ]
    text_id_columns, condition_columns = (
        _find_columns(repeating_columns, *patterns)
        for patterns in ([_TEXT_ID_COLUMN], [_CONDITION_COLUMN, _HYPOTHESIS_COLUMN, _PARTICIPANT_COLUMN])
    )
    group_keys = [*text_id_columns, *condition_columns] if requested_groups is None else requested_groups
    run_counts = {name: len(labels[name].rle()) for name in group_keys}
    interleaved = [
        name for name in group_keys if run_counts[name] > max(0.6 * len(cells), labels[name].n_unique())
    ]
    position_column, numbered_layout = _find_position_column(table, text_column, group_keys), None
    if position_column:
        # Participant columns and labels that vary between words separate texts only as a last resort.
        primary = [
            *text_id_columns,
            *(
                name
                for name in _find_columns(condition_columns, _CONDITION_COLUMN)
                if name not in interleaved
            ),
        ]
        secondary = [name for name in condition_columns if name not in primary]
        candidates = (
            [primary + secondary[:extra_count] for extra_count in range(len(secondary) + 1)]
            if requested_groups is None
            else [requested_groups]
        )
        numbered_layout = next(
            filter(
                None,
                (_infer_numbered_layout(labels, cells, columns, position_column) for columns in candidates),
            ),
            None,
        )

    if options.rows == "auto":
        is_running_text = bool(requested_groups) or _is_running_text(
            labels, cells, text_column, group_keys, position_column, numbered_layout
        )
    else:
        is_running_text = options.rows == "words"
    row = pl.int_range(len(cells), eager=True)
    if not is_running_text:
        return StimulusLayout(
            False, pl.DataFrame({"text": row, "place": row}), "each row as a text of its own"
        )
    if numbered_layout:
        return numbered_layout
    if interleaved and options.rows == "auto" and requested_groups is None:
        raise _create_ambiguity_error(
            f"{interleaved[0]!r} changes from row to row, and no column numbers the words"
        )
    group_keys = group_keys if requested_groups else [name for name in group_keys if name not in interleaved]
    text = labels.select(pl.struct(group_keys).rle_id()).to_series() if group_keys else row * 0
    grouping = (
        f"with a new text where {' or '.join(group_keys)} changes" if group_keys else "as one running text"
    )
    return StimulusLayout(
        True, pl.DataFrame({"text": text, "place": row}), f"the rows in their order, {grouping}"
    )


def _is_running_text(
    labels: pl.DataFrame,
    cells: pl.Series,
    text_column: str,
    group_keys: list[str],
    position_column: str | None,
    numbered_layout: StimulusLayout | None,
) -> bool:
    """Return whether `cells` are parts of running text. Raise an error if that is ambiguous."""
    name, nonempty_cells = text_column.strip(), cells.filter(cells != "")
    has_single_words = (
        ~nonempty_cells.str.contains(r"\s") & (nonempty_cells.str.len_chars() <= 40)
    ).sum() >= 0.9 * len(nonempty_cells)
    is_word_or_region = bool(_WORD_COLUMN.fullmatch(name) or _REGION_COLUMN.fullmatch(name))
    ends_sentence = cells.str.contains(r"[.?!]\W*$")
    if _SENTENCE_COLUMN.fullmatch(name) or _HYPOTHESIS_COLUMN.fullmatch(name) or ends_sentence.all():
        return False
    if numbered_layout:
        return True
    if hypothesis_columns := _find_columns(labels.columns, _HYPOTHESIS_COLUMN, _RECOGNIZER_COLUMN):
        if is_word_or_region:
            raise _create_ambiguity_error(
                f"{name!r} suggests a running text, and {hypothesis_columns[0]!r} a list of alternatives"
            )
        return False
    if position_column and (has_single_words or is_word_or_region):
        raise _create_ambiguity_error(
            f"rows with the same {position_column!r} differ, and no column tells their texts apart"
        )
    if is_word_or_region or (has_single_words and any(group.lower() != "id" for group in group_keys)):
        return True
    if has_single_words and len(cells) > 1:
        raise _create_ambiguity_error(
            f"{name!r} has a word in each row, and no column shows whether they run on"
        )
    if not group_keys:
        return False
    keys = labels.select(pl.struct(group_keys).rle_id()).to_series()
    if keys.n_unique() > 0.6 * len(cells):
        return False
    for region in _find_columns(labels.columns, _REGION_COLUMN):
        if pl.DataFrame([keys.alias("a"), labels[region].alias("b")]).is_unique().all():
            return True
    is_last = keys.is_last_distinct()
    if ends_sentence.filter(is_last).all() and not ends_sentence.filter(~is_last).any():
        raise _create_ambiguity_error(f"only the last row of each {group_keys[0]!r} ends as a sentence does")
    return False


def _find_position_column(table: pl.DataFrame, text_column: str, group_keys: list[str]) -> str | None:
    """Return the column of `table` that numbers the words or regions, or None."""
    names = [name for name in table.columns if name != text_column and name not in group_keys]
    for name in _find_columns(names, _WORD_COLUMN, _POSITION_COLUMN, _REGION_COLUMN):
        numbers = table[name].str.strip_chars().cast(pl.Float64, strict=False)
        if not numbers.has_nulls() and numbers.n_unique() > 1:
            return name
    return None


def _infer_numbered_layout(
    labels: pl.DataFrame, cells: pl.Series, group_keys: list[str], position_column: str
) -> StimulusLayout | None:
    """Separate the texts by `group_keys`, or else where `position_column` restarts.

    Return None if neither gives a consistent layout.
    """
    position = labels[position_column].cast(pl.Float64)
    label = labels.select(pl.struct(group_keys).rank("dense")).to_series() if group_keys else position * 0
    restarts = ((position.diff() <= 0) | (label != label.shift())).fill_null(True)
    is_consecutive = (position.diff().filter(~restarts) == 1).all() and (
        position.filter(restarts) == position.min()
    ).all()
    group_text = f" for each {' and '.join(group_keys)}" if group_keys else ""
    candidates = [(label, f"the rows in the order of {position_column}, as one text{group_text}")]
    if is_consecutive and not (
        group_keys
        and _find_columns(labels.columns, _CONDITION_COLUMN, _HYPOTHESIS_COLUMN, _PARTICIPANT_COLUMN)
    ):
        candidates.append(
            (
                restarts.cum_sum(),
                f"the rows in their order, with a new text where {position_column} starts again",
            )
        )
    for text, description in candidates:
        rows = pl.DataFrame({"text": text, "place": position, "cell": cells})
        position_count = rows.n_unique(["text", "place"])
        if position_count == rows.n_unique() and text.n_unique() <= 0.6 * position_count:
            return StimulusLayout(True, rows.drop("cell"), description)
    return None


def _find_columns(names: list[str], *patterns: re.Pattern[str]) -> list[str]:
    """Return the `names` that match any of `patterns`, in pattern order."""
    return list(
        dict.fromkeys(name for pattern in patterns for name in names if pattern.fullmatch(name.strip()))
    )


def _resolve_group_column(table: pl.DataFrame, name: str | None) -> list[str] | None:
    """Return `[name]`, an empty list for "none", or None if `name` is not set."""
    if name is None or name in table.columns:
        return None if name is None else [name]
    if name.lower() != "none":
        raise OptionError(f"there is no column {name!r}; the columns are {', '.join(table.columns)}")
    return []


def _create_ambiguity_error(reason: str) -> AmbiguousTableError:
    error = AmbiguousTableError(
        f"{reason}. Give `rows=words` for running text, with `group_column` for the column that parts the "
        "texts, or `rows=sentences` to score each row on its own",
        ["words", "sentences"],
        "rows",
    )
    error.question = "Are the rows the words of a running text, or sentences that each stand alone?"
    return error


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """A stimulus table with score columns appended, and the evaluation of its text."""

    rows: pl.DataFrame
    evaluation: Evaluation
    notes: tuple[str, ...]
    input_files: tuple[Path, ...]
    cell_types: Sequence[str] = ()

    def table(self) -> pl.DataFrame:
        return self.rows

    def workbook_table(self) -> pl.DataFrame:
        """Return the rows with the number and date types of the source workbook restored."""
        if not self.cell_types:
            return self.rows
        input_columns = self.rows.columns[: len(self.cell_types)]
        rows = pl.select(file=pl.lit(""), part=pl.int_range(1, self.rows.height + 1))
        return restore_cell_types(
            self.rows,
            rows,
            pl.DataFrame({"file": "", "columns": [input_columns], "cell_types": [self.cell_types]}),
        )

    def __repr__(self) -> str:
        return f"<{format_count(self.rows.height, 'scored row')}: {self.evaluation!r}>"

    def _repr_html_(self) -> str:
        return self.rows._repr_html_()


def score_rows(
    model: LanguageModel,
    name: str,
    input_files: tuple[Path, ...],
    input_table: Table,
    options: StimulusOptions,
    tokenizer: Tokenizer,
    progress: Progress,
    unknown: UnknownMode = "word",
) -> ScoredRows:
    """Score each row of `input_table` as the sum over its tokens.

    A row that is a complete text includes its `</s>`.
    """
    table, text_column = input_table.cells, input_table.text_column
    cells = table[text_column].fill_null("").str.strip_chars()
    layout = infer_layout(table, text_column, options)
    is_running_text, end_marker_note = (
        layout.is_running_text,
        ", with its </s>" * (model.markers and not layout.is_running_text),
    )
    key = ["text", "place"]
    distinct = layout.rows.with_columns(cell=cells).unique(key).sort(key).with_row_index("row")
    cells = distinct["cell"]
    documents = distinct.group_by(id="text", maintain_order=True).agg(text=pl.col("cell").str.join(" "))
    located = tokenizer.locate_tokens(documents["text"], create_subrange(progress, 0, 0.5))
    if not len(located.starts):
        raise InputError(f"{name}: the column {text_column} has no words to score")
    scored = ScoredText.from_located_text(
        model, name, documents, located, create_subrange(progress, 0.5, 1), unknown
    )

    # Compute offsets in the cells joined by spaces. A space belongs to the following word.
    row_ends = np.cumsum(cells.str.len_chars().to_numpy().astype(np.int64) + 1) - 1
    lengths = documents["text"].str.len_chars().to_numpy().astype(np.int64) + 1
    row = np.searchsorted(
        row_ends, scored.located.ends + (np.cumsum(lengths) - lengths)[scored.document_indices]
    )
    words = pl.DataFrame(
        {
            "row": row,
            "bits": scored.bits
            if is_running_text
            else scored.token_bits + np.nan_to_num(scored.end_bits, posinf=np.inf),
            "tokens": scored.token_counts.astype(np.uint32),
            "predictions": scored.token_counts + (~np.isnan(scored.end_bits) & (not is_running_text)),
            "order": scored.orders,
            "unknown": scored.unknown,
            "frequency": scored.frequencies,
        }
    )
    if options.entropy:
        words = words.with_columns(
            entropy=compute_entropies(model, scored.stream, scored.positions, progress)
        )
    bits = pl.col("bits").sum()
    score_columns = words.group_by("row").agg(
        tokens=pl.col("tokens").sum(),
        probability=2**-bits,
        log10=-bits * np.log10(2),
        bits=bits,
        **(
            {"order": pl.col("order").min(), "unigram_frequency": pl.col("frequency").min()}
            if is_running_text
            else {"perplexity": 2 ** (bits / pl.col("predictions").sum())}
        ),
        unknown=pl.col("unknown").sum(),
        **({"entropy": pl.col("entropy").first()} if options.entropy else {}),
    )
    if scored.subwords:
        score_columns = score_columns.drop("unigram_frequency", *["order"] * (not model.order), strict=False)
    rows = layout.rows.join(distinct, key, "left", maintain_order="left").select(pl.col("row").cast(pl.Int64))
    score_columns = rows.join(score_columns, "row", "left", maintain_order="left").drop("row")
    existing_names = {column.lower() for column in table.columns}
    while existing_names & set(score_columns.columns):
        score_columns = score_columns.rename(
            lambda column: f"lm_{column}" if column in existing_names else column
        )
    return ScoredRows(
        table.hstack(score_columns),
        scored.evaluation,
        (f"Read {layout.description}{end_marker_note}.",),
        input_files,
        input_table.cell_types or (),
    )
