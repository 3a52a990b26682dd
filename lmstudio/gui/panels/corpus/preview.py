"""The preview of one document's text and tokens, with controls to reload its file with other options."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QStandardItem, QStandardItemModel, QTextCursor
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QTabWidget, QTextEdit, QTreeView, QWidget

from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.document_table import DocumentPreview, extract_preview
from lmstudio.core.corpus.file_corrections import plan_correction
from lmstudio.core.text.decoding import SELECTABLE_ENCODINGS
from lmstudio.core.text.loading import preview_encodings
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.labels import ElidedLabel, Label
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.notice import replace_option_names
from lmstudio.gui.widgets.theme import get_theme
from lmstudio.gui.widgets.user_text import Utf16Offsets, format_tooltip

_OPTION_CAPTIONS = {"encoding": "Encoding", "sheet": "Sheet", "text_column": "Text", "label_column": "Label"}


class FileOptionsBar(QWidget):
    """Combo boxes for a file's encoding, sheet and columns. The parent lays out `apply_to_similar`."""

    reload_requested = Signal(object, object)  # file names, file options

    def __init__(self) -> None:
        super().__init__()
        self._files: pl.DataFrame | None = None
        self._file_info: dict[str, Any] = {}
        self._labels: dict[str, Label] = {}
        self.combo_boxes: dict[str, QComboBox] = {}
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for option, title in _OPTION_CAPTIONS.items():
            name = option.replace("_", " ")
            combo_box = QComboBox(placeholderText="choose", minimumContentsLength=6, maxVisibleItems=14)
            combo_box.setAccessibleName(name.capitalize())
            combo_box.setToolTip(format_tooltip(f"Read this file again with another {name}."))
            combo_box.setMinimumWidth(60)
            combo_box.setMaximumWidth(22 * self.fontMetrics().averageCharWidth())
            combo_box.activated.connect(lambda _, changed_option=option: self._request_reload(changed_option))
            self._labels[option], self.combo_boxes[option] = Label(title, "muted"), combo_box
            layout.addWidget(self._labels[option])
            layout.addWidget(combo_box, 1)
        self._encoding_model = QStandardItemModel(self)
        self._encoding_view = QTreeView(headerHidden=True, rootIsDecorated=False)
        self._encoding_view.setAllColumnsShowFocus(True)
        self.combo_boxes["encoding"].setModel(self._encoding_model)
        self.combo_boxes["encoding"].setView(self._encoding_view)
        self.apply_to_similar = QCheckBox("All alike")
        self.apply_to_similar.setToolTip(
            format_tooltip("Change every file that has the same encoding, sheets or columns.")
        )
        layout.addStretch()
        self.hide()

    @property
    def has_encoding_choice(self) -> bool:
        return bool(self._file_info.get("encoding")) or "`encoding`" in (self._file_info.get("reason") or "")

    def set_file(self, files: pl.DataFrame | None, file_info: dict[str, Any] | None) -> None:
        """Show the options of `file_info`, a row of the corpus table `files`."""
        self._files, self._file_info = files, file_info or {}
        # A table that was joined as metadata has no text column.
        has_text = self._file_info.get("text_column") or self._file_info.get("reason")
        columns, sheets = has_text and self._file_info["columns"], self._file_info.get("sheets") or ()
        self._set_choices(
            "encoding",
            (self._file_info["encoding"], *SELECTABLE_ENCODINGS) if self.has_encoding_choice else (),
        )
        self._set_choices("sheet", sheets if len(sheets) > 1 else ())
        self._set_choices("text_column", columns or ())
        self._set_choices("label_column", ("none", *columns) if columns else ())
        has_choices = any(combo_box.count() for combo_box in self.combo_boxes.values())
        self.apply_to_similar.setVisible(files is not None and files.height > 1 and has_choices)
        self.setVisible(has_choices)

    def show_previews(self, previews: dict[str, str]) -> None:
        """List `previews`, which maps each encoding to a decoded sample, most probable first."""
        if not previews:
            return
        self._set_choices("encoding", (*previews, self._file_info["encoding"]))
        for index, preview in enumerate(previews.values()):
            self._encoding_model.setItem(index, 1, QStandardItem(preview))
        self._encoding_view.resizeColumnToContents(0)
        self._encoding_view.setColumnWidth(
            0, self._encoding_view.columnWidth(0) + self.fontMetrics().height()
        )
        self._encoding_view.setMinimumWidth(
            self._encoding_view.columnWidth(0) + self._encoding_view.sizeHintForColumn(1) + 40
        )

    def _set_choices(self, option: str, choices: Iterable[str | None]) -> None:
        combo_box = self.combo_boxes[option]
        combo_box.clear()
        for choice in dict.fromkeys(filter(None, choices)):
            combo_box.addItem(choice, choice)
        combo_box.view().setMinimumWidth(min(combo_box.view().sizeHintForColumn(0) + 40, 600))
        combo_box.setVisible(combo_box.count() > 0)
        self._labels[option].setVisible(combo_box.count() > 0)
        self._select_current_value(option)

    def _select_current_value(self, option: str) -> None:
        # A file that was skipped because of its encoding has no current encoding.
        is_undecoded = (
            option == "encoding" and self._file_info.get("reason") and not self._file_info["columns"]
        )
        current_value = self._file_info.get(option) or ("none" if option == "label_column" else "")
        self.combo_boxes[option].setCurrentIndex(
            -1 if is_undecoded else self.combo_boxes[option].findData(current_value)
        )

    def _request_reload(self, changed_option: str) -> None:
        if self._files is None:
            return
        options = {
            option: combo_box.currentData()
            for option, combo_box in self.combo_boxes.items()
            if combo_box.currentData()
        }
        names, options = plan_correction(
            self._files,
            self._file_info,
            options,
            changed_option,
            include_similar=self.apply_to_similar.isChecked(),
        )
        self._select_current_value(changed_option)
        self.reload_requested.emit(names, options)


class PreviewCard(Card):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell, self._highlight_range = shell, (0, 0)
        self._corpus: Corpus | None = None
        self.text = _create_text_viewer("The text as extracted")
        self.tokens = _create_text_viewer("The tokens, a sentence a line")
        self.title = ElidedLabel("", "muted")
        self.note, self.file_options = Label("", "warning", wrap=True), FileOptionsBar()
        tabs = QTabWidget()
        tabs.setAccessibleName("Preview")
        tabs.addTab(self.text, "Text")
        tabs.addTab(self.tokens, "Tokens")
        self.body.addWidget(tabs, 1)
        self.body.addWidget(self.note)
        self.body.addLayout(row(self.title, None, self.file_options.apply_to_similar))
        self.body.addWidget(self.file_options)
        self._show_file_info(None)

    def set_corpus(self, corpus: Corpus | None) -> None:
        self._corpus = corpus
        self._shell.jobs.cancel_key(self)
        self._show_preview("", DocumentPreview("", ""))
        self._show_file_info(None)

    def show_entry(
        self, document: str | None, file: str | None, token_span: tuple[int, int] | None = None
    ) -> None:
        """Show `document`, or the reason that `file` was skipped if `document` is None.

        `token_span` is the index of the first token to highlight and the number of tokens.
        """
        if (corpus := self._corpus) is None:
            return
        document_index = corpus.documents["id"].index_of(document) if document is not None else None
        file = file if document_index is None else corpus.documents["file"][document_index]
        file_info = corpus.files.row(corpus.files["file"].index_of(file) or 0, named=True) if file else None
        self._show_file_info(file_info)
        if document_index is None:
            self._shell.jobs.cancel_key(self)
            reason = file_info and file_info["reason"]
            self._show_preview(
                file or "", DocumentPreview(replace_option_names(f"Skipped: {reason}") if reason else "", "")
            )
            return
        self._shell.jobs.run(
            "Showing the document",
            lambda progress: extract_preview(corpus, document_index, token_span, progress),
            lambda preview: self._show_preview(document or "", preview),
            key=self,
            quiet=True,
        )

    def restyle(self) -> None:
        selection = QTextEdit.ExtraSelection()
        cursor = QTextCursor(self.text.document())
        cursor.setPosition(self._highlight_range[0])
        self.text.setTextCursor(cursor)
        cursor.setPosition(self._highlight_range[1], QTextCursor.MoveMode.KeepAnchor)
        selection.cursor = cursor
        selection.format.setBackground(QColor(get_theme().selection))
        selection.format.setFontUnderline(True)
        self.text.setExtraSelections([selection])

    def _show_file_info(self, file_info: dict[str, Any] | None) -> None:
        """Show the note and options of `file_info`, a row of `Corpus.files`."""
        note = replace_option_names(file_info["note"]) if file_info and file_info["note"] else ""
        self.note.setText(note[:1].upper() + note[1:])
        self.note.setVisible(bool(note))
        self.file_options.set_file(self._corpus.files if self._corpus else None, file_info)
        self._shell.jobs.cancel_key(self.file_options)
        if file_info and self.file_options.has_encoding_choice and file_info["encoding"] != "ascii":
            self._shell.jobs.run(
                "Trying encodings",
                lambda progress: preview_encodings(file_info["path"], file_info["members"], progress),
                self.file_options.show_previews,
                on_error=lambda _: None,
                key=self.file_options,
                quiet=True,
            )

    def _show_preview(self, name: str, preview: DocumentPreview) -> None:
        self.title.setText(f"Part of {name}" if preview.is_truncated else name)
        self.text.setPlainText(preview.text)
        self.tokens.setPlainText(preview.tokens)
        offsets = Utf16Offsets(preview.text)
        self._highlight_range = offsets.to_qt(preview.highlight[0]), offsets.to_qt(preview.highlight[1])
        self.restyle()
        scroll_bar = self.text.verticalScrollBar()
        scroll_bar.setValue(
            scroll_bar.value() + self.text.cursorRect().top() - self.text.viewport().height() // 3
        )


def _create_text_viewer(name: str) -> QTextEdit:
    viewer = QTextEdit(readOnly=True, tabChangesFocus=True)
    viewer.setAcceptDrops(False)
    viewer.setAccessibleName(name)
    viewer.setFrameShape(QTextEdit.Shape.NoFrame)
    return viewer
