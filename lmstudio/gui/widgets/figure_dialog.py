"""The dialog that edits a figure's text, size, topics and colors before export."""

from io import BytesIO

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import (
    QApplication,
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
)

from lmstudio.charts import figures
from lmstudio.charts.figures import FigureOptions, FigureSubject
from lmstudio.charts.style import RENDER_LOCK
from lmstudio.gui.session.session import Session
from lmstudio.gui.widgets.buttons import create_button
from lmstudio.gui.widgets.labels import Label
from lmstudio.gui.widgets.layout import row
from lmstudio.gui.widgets.user_text import isolate_direction

_DEBOUNCE_MS = 250
_PREVIEW_WIDTH, _PREVIEW_HEIGHT = 620, 480
_TEXT_FIELDS = {"title": "Title", "x_label": "X axis", "y_label": "Y axis", "caption": "Caption"}


class FigureDialog(QDialog):
    """Edits the `FigureOptions` of `subject`, with a preview that is rendered in a job."""

    def __init__(self, session: Session, subject: FigureSubject) -> None:
        super().__init__(QApplication.activeWindow())
        self.setWindowTitle("Edit the Figure")
        self._jobs, self._subject, self._has_user_height = session.jobs, subject, False
        defaults = figures.resolve_figure_options(subject, FigureOptions())
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._start_preview)
        form = QFormLayout()
        self.text_fields = {name: QLineEdit(getattr(defaults, name)) for name in _TEXT_FIELDS}
        for name, field in self.text_fields.items():
            field.setCursorPosition(0)
            field.textChanged.connect(self._schedule_preview)
            form.addRow(_TEXT_FIELDS[name], field)
        width, height = defaults.size or (0, 0)
        self.width_box = self._create_size_box("Width", width)
        self.height_box = self._create_size_box("Height", height)
        self.width_box.valueChanged.connect(self._fit_height)
        self.height_box.valueChanged.connect(lambda: setattr(self, "_has_user_height", True))
        form.addRow("Size", row(self.width_box, Label("by"), self.height_box, None))
        self.greyscale = QCheckBox("Greyscale")
        self.greyscale.toggled.connect(self._schedule_preview)
        form.addRow("", self.greyscale)
        self.topic_list = QListWidget()
        self.topic_list.setSpacing(2)
        for topic in figures.list_figure_topics(subject):
            item = QListWidgetItem(isolate_direction(topic.name), self.topic_list)
            item.setData(Qt.ItemDataRole.UserRole, topic.id)
            item.setCheckState(_to_check_state(topic.id in (defaults.topics or ())))
        self.topic_list.itemChanged.connect(self._fit_height)
        form.addRow("Show", self.topic_list)
        select_all = create_button("All", lambda: self._set_all_checked(True))
        form.addRow("", row(select_all, create_button("None", lambda: self._set_all_checked(False)), None))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.export_button = buttons.addButton("Export…", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form.addRow(buttons)
        self.preview = Label("", "muted")
        self.preview.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.preview.setFixedSize(_PREVIEW_WIDTH, _PREVIEW_HEIGHT)
        layout = QHBoxLayout(self)
        layout.addLayout(form, 1)
        layout.addWidget(self.preview)
        self.export_button.setDefault(True)
        self.finished.connect(self._cancel_preview)
        self._schedule_preview()

    def get_options(self) -> FigureOptions:
        title, x_label, y_label, caption = (field.text() for field in self.text_fields.values())
        size = self.width_box.value(), self.height_box.value()
        return FigureOptions(
            title, x_label, y_label, caption, size, self._get_topic_ids(), self.greyscale.isChecked()
        )

    def _get_topic_ids(self) -> list[int]:
        items = map(self.topic_list.item, range(self.topic_list.count()))
        return [
            item.data(Qt.ItemDataRole.UserRole)
            for item in items
            if item.checkState() == Qt.CheckState.Checked
        ]

    def _create_size_box(self, name: str, centimeters: float) -> QDoubleSpinBox:
        box = QDoubleSpinBox(decimals=1, suffix=" cm")
        box.setAccessibleName(name)
        box.setRange(figures.MIN_CENTIMETERS, figures.MAX_CENTIMETERS)
        box.setValue(centimeters)
        box.valueChanged.connect(self._schedule_preview)
        return box

    def _set_all_checked(self, is_checked: bool) -> None:
        with QSignalBlocker(self.topic_list):
            for index in range(self.topic_list.count()):
                self.topic_list.item(index).setCheckState(_to_check_state(is_checked))
        self._fit_height()

    def _fit_height(self) -> None:
        """Fit the height to the width and the selected topics, unless the user has set it."""
        topic_ids = self._get_topic_ids()
        self.export_button.setEnabled(bool(topic_ids))
        if topic_ids and not self._has_user_height:
            height = figures.compute_figure_height(self._subject, topic_ids, self.width_box.value())
            with QSignalBlocker(self.height_box):
                self.height_box.setValue(height)
        self._schedule_preview()

    def _schedule_preview(self) -> None:
        self._timer.start()

    def _cancel_preview(self) -> None:
        self._timer.stop()
        self._jobs.cancel_key(id(self))

    def _start_preview(self) -> None:
        subject, options, scale = self._subject, self.get_options(), self.devicePixelRatioF()
        if not options.topics:
            self._cancel_preview()
            self.preview.setText("Select at least one topic.")
            return
        self._jobs.run(
            "Drawing",
            lambda _: _render_preview(subject, options, scale),
            lambda image: self.preview.setPixmap(QPixmap.fromImage(image)),
            key=id(self),
            quiet=True,
        )


def edit_figure(session: Session, subject: FigureSubject, file_stem: str) -> None:
    """Let the user edit the figure of `subject`, then export it."""
    from matplotlib.figure import Figure

    dialog = FigureDialog(session, subject)
    if session.dialogs.run(dialog):
        options = dialog.get_options()
        session.export(
            Figure, file_stem, first=".png", make=lambda _: figures.create_subject_figure(subject, options)
        )


def _to_check_state(is_checked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked


def _render_preview(subject: FigureSubject, options: FigureOptions, scale: float) -> QImage:
    buffer = BytesIO()
    with RENDER_LOCK:
        figure = figures.create_subject_figure(subject, options)
        width, height = figure.get_size_inches()
        figure.savefig(
            buffer, format="png", dpi=scale * min(_PREVIEW_WIDTH / width, _PREVIEW_HEIGHT / height)
        )
    image = QImage.fromData(buffer.getvalue())
    image.setDevicePixelRatio(scale)
    return image
