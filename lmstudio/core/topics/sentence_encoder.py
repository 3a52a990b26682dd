"""The protocols of a sentence encoder and of the plugin that provides one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress


class SentenceEncoder(Protocol):
    """An encoder may also have `encode_tokens(texts, progress)`, which helps to find several codes.

    It returns `encode(texts)`, the unit vectors of all tokens, and the `len(texts) + 1` offsets into those.
    """

    def encode(self, texts: Sequence[str], progress: Progress) -> FloatArray:
        """Return a float32 unit vector for each of `texts`."""

    def parts(self, text: str, starts: IntArray, ends: IntArray) -> FloatArray:
        """Return the additive contribution of each word `text[starts[i]:ends[i]]` to the vector of `text`.

        Return zeros if the vector cannot be decomposed.
        """


class EncoderPlugin(Protocol):
    """The target of an entry point in `lmstudio.encoders`. Each plugin has a dedicated directory.

    It may also have `languages`, the BCP 47 tags that its publisher lists. Only then can `auto` select it.
    """

    @property
    def description(self) -> str: ...

    @property
    def download_size(self) -> int:
        """The size of the download in bytes."""

    @property
    def revision(self) -> str:
        """An identifier that changes whenever the vectors would, such as a hash of all the model's files."""

    def fetch(self, folder: Path, progress: Progress) -> None:
        """Write the encoder's files to the empty directory `folder`. No other method may use the network."""

    def open(self, folder: Path) -> SentenceEncoder: ...
