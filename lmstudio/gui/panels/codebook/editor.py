"""Creation and undoable editing of codings."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np

from lmstudio.api.coding import apply_codebook
from lmstudio.core.coding import editing
from lmstudio.core.coding.codebook import Decision, read_decisions
from lmstudio.core.coding.coding import Coding
from lmstudio.core.errors import LmstudioError
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.core.topics.encoder_registry import MissingEncoderError
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.encoder_notice import EncoderNotice
from lmstudio.gui.widgets.notice import Notice

CodingEdit = Callable[[Coding, Progress], Coding]
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]{2,7}$")


class CodingEditor:
    """Changes the current coding.

    A decision is stored in the workspace at once, so saving and undo always see it, and the model is refitted
    afterwards in a job. Any other edit runs in a job, and runs again if a decision was made meanwhile.
    """

    def __init__(self, shell: Shell) -> None:
        self._workspace, self._jobs = shell.workspace, shell.jobs
        self.notice, self.encoder_notice = Notice(), EncoderNotice(shell.jobs)
        self._fitted_state: tuple[object, object, tuple[Decision, ...]] | None = None

    def get_coding(self) -> Coding | None:
        item = self._workspace.current("coding")
        return item.value if item else None

    def create_coding(self, corpus_item: Item, build: Callable[[Progress], Coding]) -> None:
        """Run `build` in a job, and add its result as a coding of `corpus_item`."""

        def add_item(coding: Coding) -> None:
            # A job that ends after another corpus was selected must not change the selection.
            current_item = self._workspace.current("corpus")
            select = current_item is not None and current_item.id == corpus_item.id
            name = f"Codes in {_FILE_SUFFIX.sub('', corpus_item.name)}"
            extras = {"corpus": corpus_item.id}
            self._workspace.add("coding", name, coding, coding.summary, extras, select=select)

        self.notice.clear()
        self._jobs.run(
            "Coding",
            build,
            add_item,
            on_error=partial(self._show_error, lambda: self.create_coding(corpus_item, build)),
            key=(self, corpus_item.id),
            items=[corpus_item.id],
        )

    def code_corpus(self, corpus_item: Item, codebook: Any, **options: Any) -> None:
        """Apply `codebook`, in any form that `apply_codebook` accepts, to `corpus_item`."""
        self.create_coding(
            corpus_item,
            lambda progress: apply_codebook(corpus_item.value, codebook, progress=progress, **options),
        )

    def record_decision(self, row: int, code_ids: Iterable[int], *, audit: bool = False) -> None:
        if item := self._workspace.current("coding"):
            coding = (
                editing.audit_document(item.value, row, code_ids)
                if audit
                else editing.review_document(item.value, row, code_ids, refit=False)
            )
            self._store_coding(item.id, "Decision", coding)

    def skip_document(self, row: int) -> None:
        if item := self._workspace.current("coding"):
            self._store_coding(item.id, "Skip", editing.skip_document(item.value, row))

    def import_decisions(self, path: Path, *, audit: bool) -> None:
        def record_table(coding: Coding, progress: Progress) -> Coding:
            decisions = read_decisions(path, coding.codes, "audit" if audit else "reviewed")
            return editing.record_decisions(coding, decisions, audit=audit, progress=progress)

        self._workspace.protect_paths(path)
        self.edit_coding("Import Decisions", record_table)

    def recode_corpus(self, item_id: str) -> None:
        """Code the current state of the corpus of item `item_id` again, keeping the decisions."""
        if item := self._workspace.get(item_id):
            source = self._workspace.get(item.extras.get("corpus"))
            corpus = source.value if source else item.value.source_corpus or item.value.corpus
            self.edit_coding(
                "Code Again",
                lambda coding, progress: apply_codebook(corpus, coding, progress=progress),
                item_id,
            )

    def edit_coding(self, title: str, edit: CodingEdit, item_id: str = "") -> None:
        """Apply `edit` to the item `item_id`, or else to the current coding, as the undo step `title`."""
        if not (item := self._workspace.get(item_id) if item_id else self._workspace.current("coding")):
            return
        retry = partial(self.edit_coding, title, edit, item.id)

        def store_result(coding: Coding) -> None:
            if current_item := self._workspace.get(item.id):
                if _get_fit_state(current_item.value) == _get_fit_state(item.value):
                    self._store_coding(item.id, title, coding)
                else:
                    retry()

        self.notice.clear()
        self._jobs.run(
            "Updating the codes",
            partial(edit, item.value),
            store_result,
            on_error=partial(self._show_error, retry),
            items=[item.id],
        )

    def refit_if_stale(self) -> None:
        """Refit the current coding in a job, unless its scores are known to reflect its decisions."""
        item = self._workspace.current("coding")
        if not item or self._jobs.is_running(self) or self._fitted_state == _get_scored_state(item.value):
            return

        def store_fit(fitted: Coding) -> None:
            current_item = self._workspace.get(item.id)
            if current_item and (coding := current_item.value).evidence is fitted.evidence:
                if not np.allclose(coding.scores, fitted.scores, atol=1e-3):
                    coding = editing.transfer_fit(coding, fitted)
                self._fitted_state = ref(coding.evidence), id(coding.scores), fitted.decisions
                if coding is not current_item.value:
                    self._workspace.update(item.id, value=coding)
            self.refit_if_stale()

        work = partial(editing.refit_coding, item.value)
        self._jobs.run("Learning", work, store_fit, key=self, items=[item.id], quiet=True)

    def _store_coding(self, item_id: str, title: str, coding: Coding) -> None:
        self._workspace.update(item_id, undo=title, value=coding, subtitle=coding.summary)
        self._workspace.snapshot_requested.emit()

    def _show_error(self, retry: Callable[[], None], error: LmstudioError) -> None:
        if isinstance(error, MissingEncoderError):
            self.encoder_notice.show_required(error.status, retry)
        else:
            self.notice.show_error(error)


def _get_fit_state(coding: Coding) -> tuple[object, tuple[Decision, ...]]:
    """Return the inputs of the fit of `coding`, without a strong reference to its arrays."""
    return ref(coding.evidence), coding.decisions


def _get_scored_state(coding: Coding) -> tuple[object, object, tuple[Decision, ...]]:
    return ref(coding.evidence), id(coding.scores), coding.decisions
