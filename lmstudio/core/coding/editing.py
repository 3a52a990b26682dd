"""Creating a coding, recording decisions and editing the codebook. Each function returns a new Coding."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lmstudio.core.arrays import BoolArray, IntArray
from lmstudio.core.coding.codebook import (
    Code,
    CodingOptions,
    Decision,
    create_code,
    find_code_index,
    resolve_code_ids,
    validate_codes,
)
from lmstudio.core.coding.coding import NO_TEXT, Coding
from lmstudio.core.coding.features import build_evidence
from lmstudio.core.coding.model import CodingConvergence, fit_codes
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.topics.encoder_registry import EncoderStatus
from lmstudio.core.topics.noise_filter import detect_non_answers
from lmstudio.core.topics.passages import PassageSplit

# The current document and the next three keep their order in the review queue.
QUEUE_HEAD_LENGTH = 4
# A coding that is applied to another corpus contributes its decided texts and up to this many others.
_MAX_REFERENCE_TEXTS = 2000


def create_coding(
    documents: Corpus | PassageSplit,
    codes: tuple[Code, ...],
    options: CodingOptions,
    status: EncoderStatus | None,
    progress: Progress = ignore_progress,
    previous: Coding | None = None,
) -> Coding:
    """Code `documents` with the encoder `status`, or by their words if it is None.

    The texts and decisions of `previous`, which has the same `codes`, are fitted together with the new texts.
    """
    corpus = documents.passages if isinstance(documents, PassageSplit) else documents
    document_texts = corpus.documents["text"].str.strip_chars()
    has_text = document_texts.str.contains(r"[\p{L}\p{N}\p{So}]").to_numpy()
    if not (document_texts.str.contains(r"\p{L}").to_numpy() & ~_detect_ignored_answers(corpus, codes)).any():
        raise InputError(f"{corpus.name}: the documents are blank, numbers or non-answers: nothing to code")
    sorted_texts = document_texts.filter(has_text)
    if previous:
        reference_texts = previous.evidence.encoded.texts
        decided_texts = reference_texts.gather(
            [decision.row for decision in _index_decisions_by_text(previous)]
        )
        sorted_texts = pl.concat([sorted_texts, decided_texts, reference_texts.head(_MAX_REFERENCE_TEXTS)])
    sorted_texts = sorted_texts.unique().sort()
    # The shuffled order depends only on the set of texts, so the order of the input has no effect.
    texts = sorted_texts.gather(np.random.default_rng(0).permutation(len(sorted_texts)))
    evidence = build_evidence(texts, codes, status, create_subrange(progress, 0, 0.85))
    text_indices = _index_texts(corpus, codes, texts)
    coding = Coding(corpus, options, evidence, text_indices, evidence.token_scores, CodingConvergence(()))
    if isinstance(documents, PassageSplit):
        coding = replace(coding, source_corpus=documents.source_corpus, source_rows=documents.source_rows)
    progress("Counting words", 0.85)
    return refit_coding(
        _inherit_decisions(coding, previous) if previous else coding, create_subrange(progress, 0.9, 1)
    )


def record_decisions(
    coding: Coding,
    codes_by_document: Mapping[int, Iterable[int | str]] | Mapping[str, Iterable[int | str]],
    *,
    audit: bool = False,
    refit: bool = True,
    progress: Progress = ignore_progress,
) -> Coding:
    """Record a person's codes, by id or name, for documents given by row or id, and refit the model.

    With `audit`, the documents must be a random sample, and the model does not learn from them.
    Without `refit`, the result has the previous scores until it is passed to `refit_coding`.
    """
    decisions = dict(coding.decisions_by_row)
    for row, selection in zip(coding.find_rows(codes_by_document), codes_by_document.values(), strict=True):
        code_ids, previous = resolve_code_ids(coding.codes, selection), decisions.pop(row, None)
        document_id, is_blank = coding.corpus.documents["id"][row], coding.text_indices[row] == NO_TEXT
        if coding.options.single_code and len(code_ids) != 1:
            raise InputError(
                f"the id {document_id!r} has {len(code_ids)} codes, and `single_code` requires 1"
            )
        if audit and previous and not previous.is_audit and previous.code_ids != code_ids:
            raise InputError(f"the id {document_id!r} has different codes in the review and in the audit")
        if is_blank and not code_ids:
            continue
        # A correction keeps a document in the audit, since removing only errors would bias the sample.
        is_audit = previous.is_audit if previous else audit and not is_blank
        decisions[row] = Decision(row, code_ids, bool(is_audit))
    edited = replace(coding, decisions=tuple(decisions.values()), queue_head=_get_queue_head(coding))
    return refit_coding(edited, progress) if refit and not audit else edited


def review_document(
    coding: Coding,
    document: int | str,
    codes: Iterable[int | str],
    progress: Progress = ignore_progress,
    *,
    refit: bool = True,
) -> Coding:
    """Record the `codes` of one document; none means Other. The model learns from the decision.

    The review queue omits audited documents. Those that it has passed become reviews, so that the rest of the
    audit is still a random sample of the unreviewed documents.
    """
    (row,), priorities, decisions = coding.find_rows([document]), coding.review_priorities, coding.decisions
    if row in coding.review_rows[:1] and row not in coding.decisions_by_row:
        limit = priorities[coding.review_rows[~np.isin(coding.review_rows, coding.skipped_rows)]].max(
            initial=0
        )
        decisions = tuple(
            replace(decision, is_audit=False)
            if decision.is_audit and priorities[decision.row] > limit
            else decision
            for decision in decisions
        )
    if decisions != coding.decisions:
        coding = replace(coding, decisions=decisions, queue_head=_get_queue_head(coding))
    return record_decisions(coding, {row: codes}, refit=refit, progress=progress)


def audit_document(coding: Coding, document: int | str, codes: Iterable[int | str]) -> Coding:
    """Record the `codes` of a document from the front of `coding.audit_rows`."""
    return record_decisions(coding, {coding.find_rows([document])[0]: codes}, audit=True)


def add_examples(
    coding: Coding, code: int | str, document_ids: Iterable[str], progress: Progress = ignore_progress
) -> Coding:
    """Give `code` to documents, which keep their other codes. Those that the model gave stay unchecked.

    If a document was split, its passage with the highest probability of `code` is the example.
    """
    index, decisions = find_code_index(coding.codes, code), dict(coding.decisions_by_row)
    code_id, all_ids = coding.codes[index].id, np.array([entry.id for entry in coding.codes])
    documents = list[int | str](document_ids)
    if coding.source_corpus is not None:
        source_rows = {name: row for row, name in enumerate(coding.source_corpus.documents["id"])}
        for position, document in enumerate(documents):
            if len(rows := np.flatnonzero(coding.source_rows == source_rows.get(document, -1))):
                documents[position] = int(rows[coding.probabilities[rows, index].argmax()])
    for row in coding.find_rows(documents):
        old = decisions.get(row) or Decision(
            row, tuple(all_ids[coding.assignments[row]].tolist()), False, tuple(all_ids.tolist())
        )
        if coding.options.single_code:
            decisions[row] = Decision(
                row, (code_id,), old.is_audit, old.unchecked_ids if old.is_audit else ()
            )
            continue
        # Examples are not a random sample, so they do not complete an audit decision.
        unchecked_ids = tuple(other for other in old.unchecked_ids if other != code_id or old.is_audit)
        decisions[row] = replace(
            old, code_ids=tuple(sorted({*old.code_ids, code_id})), unchecked_ids=unchecked_ids
        )
    return refit_coding(replace(coding, decisions=tuple(decisions.values())), progress)


def skip_document(coding: Coding, document: int | str) -> Coding:
    """Move a document to the end of the review queue."""
    (row,) = coding.find_rows([document])
    return replace(
        coding,
        queue_head=tuple(other for other in _get_queue_head(coding) if other != row),
        skipped_rows=(*(other for other in coding.skipped_rows if other != row), row),
    )


def refit_coding(coding: Coding, progress: Progress = ignore_progress) -> Coding:
    """Fit the model to the decisions of `coding`."""
    with threadpool_limits(1, "blas"):
        fit = fit_codes(coding.evidence, coding.training_set, coding.options.single_code, progress)
    return replace(coding, scores=fit.scores, convergence=fit.convergence)


def transfer_fit(coding: Coding, fitted: Coding) -> Coding:
    """Return `coding` with the scores of `fitted`, which has the same evidence, and its own queue head."""
    return replace(
        coding, scores=fitted.scores, convergence=fitted.convergence, queue_head=_get_queue_head(coding)
    )


def add_code(
    coding: Coding, name: str, description: str = "", progress: Progress = ignore_progress
) -> Coding:
    """Append a code. Earlier decisions keep their codes, and count as unchecked for the new one."""
    code = create_code(max(code.id for code in coding.codes) + 1, name, description)

    def mark_unchecked(decision: Decision) -> Decision:
        return replace(decision, unchecked_ids=(*decision.unchecked_ids, code.id))

    return _replace_codes(coding, (*coding.codes, code), mark_unchecked, progress)


def edit_code(
    coding: Coding,
    code: int | str,
    name: str | None = None,
    description: str | None = None,
    progress: Progress = ignore_progress,
) -> Coding:
    """Change the `name` or the `description` of a code, which also moves its anchor."""
    old = coding.codes[find_code_index(coding.codes, code)]
    new = create_code(
        old.id, old.name if name is None else name, old.description if description is None else description
    )
    codes = tuple(new if entry is old else entry for entry in coding.codes)
    return _replace_codes(coding, codes, lambda decision: decision, progress)


def merge_codes(coding: Coding, codes: Iterable[int | str], progress: Progress = ignore_progress) -> Coding:
    """Merge `codes` into the first of them, whose description gains the others' names and descriptions."""
    merged = list(dict.fromkeys(coding.codes[find_code_index(coding.codes, code)] for code in codes))
    if len(merged) < 2:
        raise OptionError(f"merging requires at least 2 different codes, got {len(merged)}")
    parts = [part for code in merged for part in (code.name, code.description) if part]
    target = replace(merged[0], description=", ".join(parts[1:]))
    new_ids = {code.id: target.id for code in merged}

    def map_ids(decision: Decision) -> Decision:
        code_ids, unchecked_ids = (
            {new_ids.get(code_id, code_id) for code_id in ids}
            for ids in (decision.code_ids, decision.unchecked_ids)
        )
        return replace(
            decision, code_ids=tuple(sorted(code_ids)), unchecked_ids=tuple(sorted(unchecked_ids - code_ids))
        )

    retained = tuple(target if code is merged[0] else code for code in coding.codes if code not in merged[1:])
    return _replace_codes(coding, retained, map_ids, progress)


def remove_code(coding: Coding, code: int | str, progress: Progress = ignore_progress) -> Coding:
    """Remove a code from the codebook and from every decision.

    With `single_code`, the documents that a person gave this code become undecided.
    """
    removed = coding.codes[find_code_index(coding.codes, code)]

    def drop_id(decision: Decision) -> Decision | None:
        code_ids, unchecked_ids = (
            tuple(code_id for code_id in ids if code_id != removed.id)
            for ids in (decision.code_ids, decision.unchecked_ids)
        )
        is_void = coding.options.single_code and not code_ids
        return None if is_void else replace(decision, code_ids=code_ids, unchecked_ids=unchecked_ids)

    return _replace_codes(
        coding, tuple(entry for entry in coding.codes if entry is not removed), drop_id, progress
    )


def _get_queue_head(coding: Coding) -> tuple[int, ...]:
    return tuple(
        row for row in coding.review_rows[:QUEUE_HEAD_LENGTH].tolist() if row not in coding.skipped_rows
    )


def _replace_codes(
    coding: Coding,
    codes: tuple[Code, ...],
    convert: Callable[[Decision], Decision | None],
    progress: Progress,
) -> Coding:
    validate_codes(codes, coding.options)
    encoded, encoding_progress = coding.evidence.encoded, create_subrange(progress, 0, 0.9)
    evidence = build_evidence(encoded.texts, codes, encoded.encoder_status, encoding_progress, encoded)
    text_indices = _index_texts(coding.corpus, codes, encoded.texts)
    edited = replace(
        coding,
        evidence=evidence,
        # A decided non-answer keeps its text, so that its decision still trains the model.
        text_indices=np.where(
            np.isin(np.arange(len(text_indices)), list(coding.decisions_by_row)),
            coding.text_indices,
            text_indices,
        ),
        decisions=tuple(filter(None, map(convert, coding.decisions))),
        inherited_decisions=tuple(filter(None, map(convert, coding.inherited_decisions))),
        queue_head=(),
    )
    return refit_coding(edited, create_subrange(progress, 0.9, 1))


def _detect_ignored_answers(corpus: Corpus, codes: tuple[Code, ...]) -> BoolArray:
    """Return which documents are non-answers such as N/A, unless a code is named as one."""
    has_code = detect_non_answers(pl.Series([code.name for code in codes])).any()
    is_ignored: BoolArray = detect_non_answers(corpus.documents["text"]) & ~has_code
    return is_ignored


def _lookup_texts(queries: pl.Series, texts: pl.Series) -> IntArray:
    indices = pl.int_range(len(texts), eager=True)
    return queries.replace_strict(texts, indices, default=NO_TEXT, return_dtype=pl.Int64).to_numpy()


def _index_texts(corpus: Corpus, codes: tuple[Code, ...], texts: pl.Series) -> IntArray:
    indices = _lookup_texts(corpus.documents["text"].str.strip_chars(), texts)
    return np.where(_detect_ignored_answers(corpus, codes), NO_TEXT, indices)


def _index_decisions_by_text(coding: Coding) -> list[Decision]:
    """Return all decisions of `coding` as reviews whose `row` is a text index."""
    decisions = [
        replace(decision, row=int(coding.text_indices[decision.row]), is_audit=False)
        for decision in coding.decisions
    ]
    return [decision for decision in (*coding.inherited_decisions, *decisions) if decision.row != NO_TEXT]


def _inherit_decisions(coding: Coding, previous: Coding) -> Coding:
    """Transfer the decisions of `previous`. A document with the same id and text keeps its decision.

    An audit stays valid only if there is no new document; otherwise its decisions become reviews.
    """
    old_keys, new_keys = (entry.corpus.documents["id", "text"].rows() for entry in (previous, coding))
    new_rows, is_subset = {key: row for row, key in enumerate(new_keys)}, set(new_keys) <= set(old_keys)
    decisions = tuple(
        replace(decision, row=new_rows[old_keys[decision.row]], is_audit=decision.is_audit and is_subset)
        for decision in previous.decisions
        if old_keys[decision.row] in new_rows
    )
    absent = tuple(decision for decision in previous.decisions if old_keys[decision.row] not in new_rows)
    new_indices = _lookup_texts(previous.evidence.encoded.texts, coding.evidence.encoded.texts)
    inherited = tuple(
        replace(decision, row=int(new_indices[decision.row]))
        for decision in _index_decisions_by_text(replace(previous, decisions=absent))
    )
    return replace(coding, decisions=decisions, inherited_decisions=inherited)
