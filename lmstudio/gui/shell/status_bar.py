"""The status bar: the active panel's summary, transient messages and job progress."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from lmstudio.gui.session.jobs import Job
from lmstudio.gui.shell.menus import MenuId
from lmstudio.gui.shell.services import Shell
from lmstudio.gui.widgets.buttons import ActionButton
from lmstudio.gui.widgets.labels import ElidedLabel

_PROGRESS_STEPS = 1000
_MESSAGE_TIMEOUT_MS = 8000


class StatusBar(QStatusBar):
    """Shows the progress of the newest job, which the Cancel button stops."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(sizeGripEnabled=False)
        self._jobs, self._message = shell.jobs, ""
        self.summary, self.activity = ElidedLabel("", "muted"), ElidedLabel("", "muted")
        self.activity.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setAccessibleName("Progress")
        self.progress_bar.setFixedWidth(110)
        cancel_action = shell.menus.add(
            self, MenuId.EDIT, "&Cancel the Work", self._cancel_newest_job, "Esc", shell.jobs.get_visible_jobs
        )
        self.cancel_button = ActionButton(cancel_action, "Cancel", "link")
        self._message_timer = QTimer(self, singleShot=True, interval=_MESSAGE_TIMEOUT_MS)
        self.setContentsMargins(10, 0, 8, 0)
        self.setMinimumHeight(self.cancel_button.sizeHint().height() + 8)
        self.addPermanentWidget(self.summary, 1)
        self.addPermanentWidget(self.activity)
        self.addPermanentWidget(self.progress_bar)
        self.addPermanentWidget(self.cancel_button)
        for signal in (shell.jobs.changed, shell.jobs.progressed, self._message_timer.timeout):
            signal.connect(self._update_widgets)
        shell.status_posted.connect(self.show_message)
        self._update_widgets()

    def show_message(self, message: str) -> None:
        self._message = message
        self._message_timer.start()
        self._update_widgets()

    def _cancel_newest_job(self) -> None:
        self._jobs.cancel(self._jobs.get_visible_jobs()[-1])
        self.show_message("Cancelled")

    def _update_widgets(self) -> None:
        visible_jobs = self._jobs.get_visible_jobs()
        self.progress_bar.setVisible(bool(visible_jobs))
        self.cancel_button.setVisible(bool(visible_jobs))
        if not visible_jobs:
            self.activity.setText(self._message if self._message_timer.isActive() else "")
            return
        job = visible_jobs[-1]
        self.activity.setText(
            _describe_job(job) + (f" (and {len(visible_jobs) - 1} more)" if visible_jobs[1:] else "")
        )
        self.progress_bar.setMaximum(0 if job.fraction is None else _PROGRESS_STEPS)
        self.progress_bar.setValue(round(_PROGRESS_STEPS * min(job.fraction or 0, 1)))


def _describe_job(job: Job) -> str:
    stage = job.stage
    if not stage or job.title.startswith(stage):
        return job.title
    return f"{job.title}: {stage[0].lower() + stage[1:] if stage[1:2].islower() else stage}"
