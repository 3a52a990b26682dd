"""The corpora, models, clusterings and codings that the panels share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from lmstudio.core.project import ITEM_KINDS, Item, ItemKind, Project
from lmstudio.gui.session.undo_store import RemovedValue

_UNDO_LIMIT = 30
# An item of these kinds names its corpus in `extras["corpus"]`, and is selected together with it.
_RESULT_KINDS: tuple[ItemKind, ...] = ("clustering", "coding")


def has_content(project: Project) -> bool:
    """Return whether `project` has any item, editor text or board."""
    return bool(project.items or project.editor_text or project.boards)


class Workspace(QObject):
    """The items of a project. Items are immutable: each change creates a new `Item` with the same id."""

    changed = Signal()  # an item was added, removed, modified or selected
    current_changed = Signal(str)  # the kind whose current item, or that item's value, changed
    removed = Signal(str)  # the id
    value_removed = Signal(object)  # the RemovedValue of a removed item, referenced only by the undo stack
    editor_text_changed = Signal()
    unsaved_changed = Signal()
    snapshot_requested = Signal()  # a change should be protected against a crash without delay
    restored = Signal()  # the whole workspace was replaced

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.undo_stack = QUndoStack(self, undoLimit=_UNDO_LIMIT)
        self._items: dict[str, Item] = {}
        self._current: dict[str, str] = {}
        self._editor_text = ""
        self.boards: dict[str, Any] = {}
        self._protected_paths: set[Path] = set()
        self.revision = self._saved_revision = 0

    def items(self, kind: ItemKind | None = None) -> list[Item]:
        return [item for item in self._items.values() if kind in (None, item.kind)]

    def get(self, item_id: str | None) -> Item | None:
        return self._items.get(item_id or "")

    def current(self, kind: ItemKind) -> Item | None:
        """Return None if there is no item of `kind`, or if the current corpus has no such result."""
        return self.get(self._current.get(kind))

    def set_current(self, item_id: str) -> None:
        """Select an item. A result also selects its corpus, and a corpus its latest result of each kind."""
        item, previous = self._items[item_id], dict(self._current)
        self._current[item.kind] = item_id
        if item.kind == "corpus":
            self._match_results_to_corpus()
        elif item.kind in _RESULT_KINDS and (source := self.get(item.extras.get("corpus"))):
            self._current["corpus"] = source.id
            self._match_results_to_corpus()
        if self._current != previous:
            self._emit_current_changed(previous)
            self.changed.emit()

    def add(
        self,
        kind: ItemKind,
        name: str,
        value: Any,
        subtitle: str = "",
        extras: dict[str, Any] | None = None,
        *,
        select: bool = True,
    ) -> Item:
        """Add an item, which becomes current if `select` is true. A duplicate `name` gets a number."""
        existing_names = {item.name for item in self.items(kind)}
        names = (name if number == 1 else f"{name} ({number})" for number in count(1))
        item = Item(
            uuid4().hex,
            kind,
            next(candidate for candidate in names if candidate not in existing_names),
            subtitle,
            value,
            extras or {},
        )
        self._insert_item(item, len(self._items), select=select)
        return item

    def update(self, item_id: str, *, undo: str = "", **fields: Any) -> None:
        """Replace `fields` of an item: name, subtitle, value or extras.

        A non-empty `undo` makes the change undoable, and is its caption in the Edit menu.
        """
        if not undo:
            self._replace_fields(item_id, fields)
            return
        previous_fields = {name: getattr(self._items[item_id], name) for name in fields}
        self.push_undoable(
            undo,
            lambda: self._replace_fields(item_id, fields),
            lambda: self._replace_fields(item_id, previous_fields),
        )

    def push_undoable(
        self, title: str, redo_callback: Callable[[], None], undo_callback: Callable[[], None]
    ) -> None:
        """Call `redo_callback`, and push a command named `title` whose undo calls `undo_callback`."""
        self.undo_stack.push(_UndoCommand(title, redo_callback, undo_callback))

    def rename(self, item_id: str, name: str) -> None:
        if name.strip() not in ("", self._items[item_id].name):
            self.update(item_id, undo="Rename", name=name.strip())

    def remove(self, item_id: str) -> None:
        def remove_item() -> None:
            item, index = self._pop_item(item_id)
            removed_value = RemovedValue(item.value)
            removed_items.append((replace(item, value=removed_value), index))
            self.value_removed.emit(removed_value)

        def restore_item() -> None:
            item, index = removed_items.pop()
            self._insert_item(replace(item, value=item.value.load_value()), index)

        removed_items: list[tuple[Item, int]] = []
        self.undo_stack.push(
            _UndoCommand(f"Remove {self._items[item_id].name}", remove_item, restore_item, removed_items)
        )

    def peek_removed_value(self) -> RemovedValue | None:
        """Return the value that the next undo would restore, or None if it would not undo a removal."""
        command = self.undo_stack.command(self.undo_stack.index() - 1)
        return (
            command.removed_items[0][0].value
            if isinstance(command, _UndoCommand) and command.removed_items
            else None
        )

    @property
    def editor_text(self) -> str:
        return self._editor_text

    def set_editor_text(self, text: str) -> None:
        if text != self._editor_text:
            self._editor_text = text
            self.mark_unsaved()
            self.editor_text_changed.emit()

    def set_board(self, name: str, state: Any) -> None:
        """Store the `state` of the board `name`. It must be immutable and serializable."""
        if state != self.boards.get(name):
            self.boards = self.boards | {name: state}
            self.mark_unsaved()

    def protect_paths(self, *paths: Path) -> None:
        """Add `paths` to the input files, which no export may overwrite."""
        self._protected_paths.update(paths)

    def create_input_lister(self) -> Callable[[], list[Path]]:
        """Return a function that lists the workspace's input files. It may be slow, so call it on a
        worker.
        """
        values, protected_paths = [item.value for item in self.items()], list(self._protected_paths)
        return lambda: [
            *protected_paths,
            *(path for value in values for path in getattr(value, "input_files", ())),
        ]

    @property
    def has_unsaved_changes(self) -> bool:
        return self.revision != self._saved_revision

    def mark_unsaved(self) -> None:
        self.revision += 1
        self.unsaved_changed.emit()

    def mark_saved(self, revision: int) -> None:
        """Record that `revision` was saved. Later revisions remain unsaved."""
        self._saved_revision = revision
        self.unsaved_changed.emit()

    def create_snapshot(self) -> Project:
        return Project(tuple(self._items.values()), self._editor_text, dict(self._current), self.boards)

    def restore(self, project: Project) -> None:
        """Replace the contents with those of `project`, and clear the undo history."""
        removed_ids = list(self._items)
        self.undo_stack.clear()
        self._protected_paths.clear()
        self._items = {item.id: item for item in project.items}
        self._current = {item.kind: item.id for item in project.items} | project.current
        self._match_results_to_corpus([kind for kind in _RESULT_KINDS if kind not in project.current])
        self._editor_text, self.boards = project.editor_text, project.boards
        self.revision += 1
        self.mark_saved(self.revision)
        for item_id in removed_ids:
            self.removed.emit(item_id)
        self.restored.emit()
        self.editor_text_changed.emit()
        for kind in ITEM_KINDS:
            self.current_changed.emit(kind)
        self.changed.emit()

    def _insert_item(self, item: Item, index: int, *, select: bool = True) -> None:
        items = self.items()
        items.insert(index, item)
        self._items = {entry.id: entry for entry in items}
        self.mark_unsaved()
        if select:
            self.set_current(item.id)
        else:
            self.changed.emit()

    def _match_results_to_corpus(self, kinds: Sequence[ItemKind] = _RESULT_KINDS) -> None:
        """Replace each selected result of other documents with the current corpus's latest, or with none.

        Topics from a file have no documents, so they stay selected.
        """
        corpus_id = self._current.get("corpus")
        for kind in kinds:
            result = self.current(kind)
            if corpus_id is None or (result and result.extras.get("corpus", corpus_id) == corpus_id):
                continue
            self._current.pop(kind, None)
            for item in self.items(kind):
                if item.extras.get("corpus") == corpus_id:
                    self._current[kind] = item.id

    def _emit_current_changed(self, previous: dict[str, str]) -> None:
        for kind in ITEM_KINDS:
            if self._current.get(kind) != previous.get(kind):
                self.current_changed.emit(kind)

    def _pop_item(self, item_id: str) -> tuple[Item, int]:
        index = list(self._items).index(item_id)
        item = self._items.pop(item_id)
        previous = dict(self._current)
        if previous.get(item.kind) == item_id:
            del self._current[item.kind]
            self._current |= {other.kind: other.id for other in self.items(item.kind)}
            if item.kind != "model":
                self._match_results_to_corpus()
        self.mark_unsaved()
        self.removed.emit(item_id)
        self._emit_current_changed(previous)
        self.changed.emit()
        return item, index

    def _replace_fields(self, item_id: str, fields: dict[str, Any]) -> None:
        item = self._items[item_id] = replace(self._items[item_id], **fields)
        # A subtitle is derived display text, so changing it does not modify the project.
        if fields.keys() != {"subtitle"}:
            self.mark_unsaved()
        if "value" in fields and self._current.get(item.kind) == item_id:
            self.current_changed.emit(item.kind)
        self.changed.emit()


class _UndoCommand(QUndoCommand):
    def __init__(
        self,
        title: str,
        redo_callback: Callable[[], None],
        undo_callback: Callable[[], None],
        removed_items: Sequence[tuple[Item, int]] = (),
    ) -> None:
        super().__init__(title)
        self._redo_callback, self._undo_callback, self.removed_items = (
            redo_callback,
            undo_callback,
            removed_items,
        )

    def redo(self) -> None:
        self._redo_callback()

    def undo(self) -> None:
        self._undo_callback()
