"""Open files and text from drops, the clipboard, dialogs, the command line and the recent files menu."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QMimeData, QObject
from PySide6.QtGui import QGuiApplication, QKeySequence

import lmstudio
from lmstudio.core.errors import LmstudioError
from lmstudio.core.messages import SUBWORD_NOTE
from lmstudio.core.progress import Progress
from lmstudio.core.project import ItemKind
from lmstudio.gui.session.project_files import ProjectManager
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.notice import Notice
from lmstudio.gui.widgets.user_text import escape_mnemonics, isolate_direction

_MAX_RECENT_PATHS = 10
_MAX_PATHS_TO_SEPARATE = 8
# For each table that the Codebook panel reads, the kind of item that it applies to, and its description.
_CODING_TABLES: dict[str, tuple[ItemKind, str]] = {
    "codebook": ("corpus", "a codebook"),
    "decisions": ("coding", "a table of decisions"),
}


class RecentFiles(QObject):
    """The Open Recent menu. The list is stored only in the settings, so that all windows share it."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell = shell
        self.menu = shell.menus.get_menu(MenuId.FILE).addMenu("Open &Recent")
        self.menu.aboutToShow.connect(self._populate_menu)

    def get_paths(self) -> list[Path]:
        self._shell.settings.sync()
        try:
            return [Path(name) for name in json.loads(str(self._shell.settings.value("recent", "[]")))]
        except ValueError, TypeError:
            return []

    def add(self, path: Path) -> None:
        self._save_paths(list(dict.fromkeys([path.absolute(), *self.get_paths()]))[:_MAX_RECENT_PATHS])

    def _save_paths(self, paths: list[Path]) -> None:
        # JSON preserves file names that are not valid Unicode, which Qt's strings would corrupt.
        self._shell.settings.setValue("recent", json.dumps([str(path) for path in paths]))
        self._shell.settings.sync()

    def _populate_menu(self) -> None:
        self.menu.clear()
        paths = self.get_paths()
        for path in paths:
            action = self.menu.addAction(
                escape_mnemonics(f"{isolate_direction(path.name)}  —  {isolate_direction(str(path.parent))}")
            )
            action.triggered.connect(lambda _=False, path=path: self._shell.open_paths([path]))
        self.menu.addSeparator()
        clear_action = self.menu.addAction("Clear the List")
        clear_action.setEnabled(bool(paths))
        clear_action.triggered.connect(lambda: self._save_paths([]))


class FileOpener(QObject):
    """Opens inputs in jobs. The loaders are accessed through `lmstudio`, so they are imported on a worker."""

    def __init__(self, shell: Shell, projects: ProjectManager, notice: Notice) -> None:
        super().__init__(shell)
        self._shell, self._projects, self._notice = shell, projects, notice
        add, keys = shell.menus.add, QKeySequence.StandardKey
        self.open_files_action = add(self, "File", "&Open…", self._ask_for_files, keys.Open)
        self.open_directory_action = add(
            self, "File", "Open &Folder…", self._ask_for_directory, "Ctrl+Shift+O"
        )
        self.recent = RecentFiles(shell)
        self.sample_action = add(self, "File", "Open the Sa&mple", lambda: self._open_sample("english"))
        self.hebrew_sample_action = add(
            self, "File", "Open the &Hebrew Sample", lambda: self._open_sample("hebrew")
        )
        add(self, "File", "&Paste as a Corpus", self._paste_clipboard, "Ctrl+Shift+V")
        shell.open_requested.connect(self.open)
        projects.path_used.connect(self.recent.add)

    def open(self, paths: list[Path]) -> None:
        """Open `paths`. Text files form one corpus, and each model or clustering becomes a separate item."""

        def detect_kinds(progress: Progress) -> dict[Path, str]:
            from lmstudio.core.coding.codebook import detect_coding_table
            from lmstudio.core.text.file_types import detect_file_type

            kinds: dict[Path, str] = {}
            for path in paths:
                progress("")
                kinds[path] = (len(paths) <= 2 and detect_coding_table(path)) or detect_file_type(path)
            return kinds

        if paths:
            self._notice.clear()
            self._shell.jobs.run("Opening", detect_kinds, self._open_by_kind)

    def open_mime_data(self, data: QMimeData) -> None:
        """Open the files or the text in `data`, from a drop or the clipboard."""
        paths, text = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()], data.text()
        if (
            len(paths) == 1
            and self._shell.active_panel == "corpus"
            and self._shell.workspace.current("corpus")
        ):
            # The file may be a metadata table for the corpus. Otherwise the panel calls `open_paths`.
            self._shell.go_to("corpus", dropped=paths[0])
        elif paths:
            self.open(paths)
        elif text.strip():
            self._add_corpus(
                "Reading", lambda progress: lmstudio.from_texts(text, name="Pasted text", progress=progress)
            )
        else:
            self._notice.show_error("There is no text to paste. Copy some text, or some files, first")

    def _open_by_kind(self, kinds: dict[Path, str]) -> None:
        projects = [path for path, kind in kinds.items() if kind == "project"]
        if len(projects) > 1:
            self._notice.show_error("A window holds one project at a time. Choose one of them")
        elif projects:
            self._projects.open(projects[0], lambda: self._open_items(kinds))
        else:
            self._open_items(kinds)

    def _open_items(self, kinds: dict[Path, str]) -> None:
        def open_coding_tables() -> None:
            for path, kind in kinds.items():
                if kind in _CODING_TABLES:
                    self._open_coding_table(path, kind)

        if corpus_paths := [path for path, kind in kinds.items() if kind in ("corpus", "counts")]:
            self._read_corpus(corpus_paths, open_coding_tables)
        else:
            open_coding_tables()
        for path, kind in kinds.items():
            if kind == "model":
                self._load_item(path, "model", "load_model")
            elif kind == "topics":
                self._load_item(path, "clustering", "load_topics")

    def _open_coding_table(self, path: Path, kind: str) -> None:
        required_kind, description = _CODING_TABLES[kind]
        has_target = self._shell.workspace.current(required_kind) is not None
        if not has_target or self._shell.active_panel != "codebook":
            advice = "" if has_target else f" Open a {required_kind} first, and then drop it again."
            hint = f"{isolate_direction(path.name)} was recognized as {description}.{advice}"
            self._notice.show_hint(hint, "Read it as a corpus", lambda: self._read_corpus([path]))
        if has_target:
            self._shell.panel_requested.emit("codebook", {f"{kind}_path": path})

    def _load_item(self, path: Path, kind: ItemKind, loader_name: str) -> None:
        def on_loaded(value: Any) -> None:
            self._add_item(kind, path.name, value)
            self._shell.workspace.protect_paths(path)
            self.recent.add(path)
            if kind == "model" and SUBWORD_NOTE in value.notes:
                self._notice.show_hint(f"{isolate_direction(path.name)}: {SUBWORD_NOTE}")

        self._shell.jobs.run(
            f"Opening {path.name}",
            lambda progress: getattr(lmstudio, loader_name)(path, progress=progress),
            on_loaded,
        )

    def _read_corpus(
        self, paths: list[Path], on_done: Callable[[], object] = lambda: None, **options: Any
    ) -> None:
        def on_loaded(corpus: Any) -> None:
            item_id = self._add_item("corpus", corpus.name, corpus)
            on_done()
            if len(paths) == 1:
                self.recent.add(paths[0])
            elif len(paths) <= _MAX_PATHS_TO_SEPARATE:
                hint = f"The {len(paths)} were read as one corpus."
                self._notice.show_hint(
                    hint, "Open each on its own", lambda: self._reopen_separately(item_id, paths)
                )

        def on_error(error: LmstudioError) -> None:
            if answer := self._shell.dialogs.resolve_ambiguity(error, paths[0].name):
                self._read_corpus(paths, on_done, **options | answer)
            else:
                self._shell.jobs.failed.emit(error)

        title = f"Reading {paths[0].name}"
        self._shell.jobs.run(
            title,
            lambda progress: lmstudio.read(paths, progress=progress, **options),
            on_loaded,
            on_error=on_error,
        )

    def _reopen_separately(self, item_id: str, paths: list[Path]) -> None:
        if self._shell.workspace.get(item_id):
            self._shell.workspace.remove(item_id)
        for path in paths:
            self._read_corpus([path])

    def _open_sample(self, language: str) -> None:
        self._add_corpus("Reading the sample", lambda progress: lmstudio.sample(language, progress=progress))

    def _add_corpus(self, title: str, read: Callable[[Progress], Any]) -> None:
        self._notice.clear()
        self._shell.jobs.run(title, read, lambda corpus: self._add_item("corpus", corpus.name, corpus))

    def _add_item(self, kind: ItemKind, name: str, value: Any) -> str:
        item = self._shell.workspace.add(kind, name, value, value.summary)
        self._shell.show_item(item)
        return item.id

    def _paste_clipboard(self) -> None:
        self.open_mime_data(QGuiApplication.clipboard().mimeData() or QMimeData())

    def _ask_for_files(self) -> None:
        self.open(self._shell.dialogs.ask_open_paths("Open"))

    def _ask_for_directory(self) -> None:
        if directory := self._shell.dialogs.ask_directory("Open Folder"):
            self.open([directory])
