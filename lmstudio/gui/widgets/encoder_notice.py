"""The banner that offers to download a sentence encoder."""

from collections.abc import Callable

from lmstudio.api.encoders import fetch
from lmstudio.core.topics.encoder_registry import EncoderStatus, MissingEncoderError
from lmstudio.gui.session.jobs import Jobs
from lmstudio.gui.widgets.notice import Notice

_DOWNLOAD_NOTE = "It is downloaded once, and your text stays on this computer."


class EncoderNotice(Notice):
    """Offers to download a sentence encoder, and calls `on_installed` after the download.

    Nothing is downloaded until the user presses the button.
    """

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs

    def show_recommended(
        self, encoder: EncoderStatus, on_installed: Callable[[], object], noun: str = "topic"
    ) -> None:
        reason = f"A sentence encoder ({encoder.name}) should give better {noun}s here."
        self._offer_download(reason, encoder, on_installed)

    def show_required(self, encoder: EncoderStatus, on_installed: Callable[[], object]) -> None:
        if encoder.download_size:
            self._offer_download(
                f"This needs a sentence encoder ({encoder.name}) that is not installed.",
                encoder,
                on_installed,
            )
        else:
            self.show_error(MissingEncoderError(encoder))

    def _offer_download(
        self, reason: str, encoder: EncoderStatus, on_installed: Callable[[], object]
    ) -> None:
        def download_encoder() -> None:
            self._jobs.run(
                f"Downloading the {encoder.name} encoder ({encoder.size_text})",
                lambda progress: fetch(encoder.name, progress=progress),
                lambda _: on_installed(),
                on_error=lambda error: self.show_error(error, "Try again", download_encoder),
                on_cancelled=lambda: self._offer_download(reason, encoder, on_installed),
                key=self,
            )

        if not self._jobs.is_running(self):
            self.show_hint(f"{reason} {_DOWNLOAD_NOTE}", f"Download {encoder.size_text}", download_encoder)
