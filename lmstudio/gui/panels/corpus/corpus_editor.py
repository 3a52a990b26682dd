"""Edits of the current corpus, each run as a background job and recorded as an undo step."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmstudio.api.corpora import combine
from lmstudio.core.arrays import BoolArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.dates import DATE_ORDERS, AmbiguousDatesError
from lmstudio.core.corpus.selection import find_boilerplate_files, select_documents
from lmstudio.core.errors import LmstudioError
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress
from lmstudio.core.project import Item
from lmstudio.core.text.corpus_updates import join_table, reread_files, try_join_table
from lmstudio.core.text.pipeline import Source, read_corpus
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.notice import Notice

_DATE_ORDER_CAPTIONS = dict(zip(DATE_ORDERS, ("Day first", "Month first"), strict=True))


class CorpusEditor:
    """Edits the workspace's current corpus, and reports errors and hints in `notice`."""

    def __init__(self, shell: Shell, notice: Notice) -> None:
        self._shell, self._notice = shell, notice

    def get_other_corpora(self) -> list[Item]:
        workspace = self._shell.workspace
        return [item for item in workspace.items("corpus") if item is not workspace.current("corpus")]

    def apply_options(self, options: dict[str, Any]) -> None:
        self._run_edit_job(
            "Apply Reading Options",
            lambda corpus, progress: read_corpus(corpus, progress=progress, **options),
        )

    def reload_files(self, names: list[str], options: dict[str, Any]) -> None:
        self._run_read_job(
            "Read Again", lambda corpus, **kwargs: reread_files(corpus, names, **kwargs), options
        )

    def add_source(self, source: Source | None) -> None:
        if source:
            self._run_read_job(
                "Add to the Corpus", lambda corpus, **kwargs: combine(corpus, source, **kwargs), {}
            )

    def add_corpus(self) -> None:
        names = {item.id: item.name for item in self.get_other_corpora()}
        item_id = self._shell.dialogs.choose("Add Another Corpus", "Add the documents of", names)
        if item := self._shell.workspace.get(item_id):
            self.add_source(item.value)

    def join_metadata_table(self) -> None:
        if paths := self._shell.dialogs.ask_open_paths("Join a Table"):
            self._run_read_job(
                "Join a Table",
                lambda corpus, progress, **options: join_table(corpus, paths[0], **options),
                {},
                on_done=self._show_join_summary,
            )

    def handle_drop(self, path: Path, metadata_key: str | None = None) -> None:
        """Join `path` as metadata if it is a table whose keys match the documents. Otherwise open it."""

        def handle_result(corpus: Corpus | None) -> None:
            if corpus:
                # Weak references, so that the hint's callback does not keep a removed corpus in memory.
                joined_corpus, undo_step = weakref.ref(corpus), weakref.ref(self._get_last_undo_step())
                self._show_join_summary(
                    corpus,
                    "Open it as a corpus",
                    lambda: self._undo_join_and_open(path, joined_corpus(), undo_step()),
                )
            else:
                self._shell.open_paths([path])

        def handle_error(error: LmstudioError) -> None:
            if answer := self._shell.dialogs.resolve_ambiguity(error, path.name):
                self.handle_drop(path, **answer)
            else:
                self._notice.show_hint(
                    f"{path.name} was not joined.",
                    "Open it as a corpus",
                    lambda: self._shell.open_paths([path]),
                )

        item = self._shell.workspace.current("corpus")
        if item is None or self._shell.jobs.is_running((self, item.id)):
            handle_result(None)
        else:
            self._run_edit_job(
                "Join a Table",
                lambda corpus, _: try_join_table(corpus, path, metadata_key),
                handle_error,
                handle_result,
            )

    def filter_documents(self, mask: BoolArray) -> None:
        """Exclude the documents for which `mask` is False, unless none would remain."""
        if not mask.any():
            self._notice.show_error("That would leave no document. To remove the corpus, use the sidebar.")
            return
        title = f"Leave Out {format_count(len(mask) - int(mask.sum()), 'Document')}"
        self._run_edit_job(
            title, lambda corpus, _: corpus.filter_documents(mask), on_done=self._warn_about_clusterings
        )

    def suggest_exclusions(self, corpus: Corpus) -> None:
        """Offer to exclude files of `corpus`, such as a README, that describe its directory."""
        if system_files := find_boilerplate_files(corpus):
            self._notice.show_hint(
                f"{', '.join(system_files[:3])} may be about the folder, and not meant as a document.",
                "Leave it out" if len(system_files) == 1 else "Leave them out",
                lambda: self._run_edit_job(
                    "Leave Out", lambda corpus, _: select_documents(corpus, leave_out=system_files)
                ),
            )

    def offer_error_resolution(self, error: LmstudioError) -> None:
        """Offer to select the date order if `error` is an AmbiguousDatesError."""
        if isinstance(error, AmbiguousDatesError):
            question = f"Does {error.example} have the day or the month first?"
            self._notice.show_hint(question, "Choose…", lambda: self._ask_for_date_order(question))

    def _run_read_job(
        self,
        title: str,
        read_function: Callable[..., Corpus],
        options: dict[str, Any],
        on_done: Callable[[Any], object] = lambda _: None,
    ) -> None:
        """Run an edit that reads files. If a column is ambiguous, ask for it and retry with new `options`."""

        def handle_error(error: LmstudioError) -> None:
            if answer := self._shell.dialogs.resolve_ambiguity(error, title):
                self._run_read_job(title, read_function, options | answer, on_done)
            else:
                self._notice.show_error(error)

        self._run_edit_job(
            title,
            lambda corpus, progress: read_function(corpus, progress=progress, **options),
            handle_error,
            on_done,
        )

    def _ask_for_date_order(self, question: str) -> None:
        if answer := self._shell.dialogs.ask(question, _DATE_ORDER_CAPTIONS):
            self._run_edit_job("Choose the Date Order", lambda corpus, _: replace(corpus, date_order=answer))

    def _warn_about_clusterings(self, corpus: Corpus) -> None:
        workspace = self._shell.workspace
        sources = (workspace.get(item.extras.get("corpus")) for item in workspace.items("clustering"))
        if any(source and source.value is corpus for source in sources):
            self._notice.show_hint(
                "Topics that were found earlier still hold what you left out, until you run them again."
            )

    def _show_join_summary(
        self, corpus: Corpus, action: str = "", on_action: Callable[[], object] | None = None
    ) -> None:
        self._notice.show_hint(": ".join(corpus.notes.row(-1)), action, on_action)

    def _get_last_undo_step(self) -> object:
        stack = self._shell.workspace.undo_stack
        return stack.command(stack.index() - 1)

    def _undo_join_and_open(self, path: Path, joined_corpus: Corpus | None, undo_step: object) -> None:
        """Open `path` as a corpus, first undoing the join if `undo_step` is still the last step."""
        item = self._shell.workspace.current("corpus")
        if item and item.value is joined_corpus and self._get_last_undo_step() is undo_step:
            self._shell.workspace.undo_stack.undo()
        self._shell.open_paths([path])

    def _run_edit_job(
        self,
        title: str,
        transform: Callable[[Corpus, Progress], Corpus | None],
        on_error: Callable[[LmstudioError], object] | None = None,
        on_done: Callable[[Any], object] = lambda _: None,
    ) -> None:
        """Apply `transform` to the current corpus in a job, and store the result as undo step `title`."""
        workspace, jobs = self._shell.workspace, self._shell.jobs
        if (item := workspace.current("corpus")) is None:
            return
        if jobs.is_running((self, item.id)):
            self._notice.show_hint("This corpus is still being changed. Wait for that, or cancel it.")
            return

        def store_corpus(corpus: Corpus | None) -> None:
            if corpus and corpus is not item.value:
                workspace.update(item.id, undo=title, value=corpus, subtitle=corpus.summary)
            on_done(corpus)

        self._notice.clear()
        jobs.run(
            title,
            lambda progress: transform(item.value, progress),
            store_corpus,
            on_error=on_error or self._notice.show_error,
            key=(self, item.id),
            items=[item.id],
        )
