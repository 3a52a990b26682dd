"""The interfaces that a plugin of the group `lmstudio.models` implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.progress import Progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_range

TOKENIZER = "tokenizer.json"


@stored("NetworkConfig", "start_id end_id context_length")
@dataclass(frozen=True)
class NetworkConfig:
    """The ids of the tokens that start and end a text, and the most tokens that the network reads at once."""

    start_id: int
    end_id: int
    context_length: int

    def validate(self) -> None:
        require_range(self, "start_id, end_id", (self.start_id, self.end_id), ge=0)
        require_range(self, "context_length", self.context_length, ge=2)


class Network(Protocol):
    """A causal network. The logits of the next token are `output_embeddings @ state`."""

    output_embeddings: FloatArray

    def compute_states(self, sequences: Sequence[IntArray]) -> list[FloatArray]:
        """Return the final hidden states of each of `sequences`, with a row after each id."""

    def compute_suffix_states(self, ids: IntArray, start: int) -> FloatArray:
        """Return the states after `ids[start]` and each later id, reusing earlier work on `ids[:start]`."""


class ModelPlugin(Protocol):
    """An installable model. `revision` identifies its weights, and `download_size` is in bytes.

    `source` is the hub id or the directory name that it comes from.
    """

    @property
    def title(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def revision(self) -> str: ...
    @property
    def download_size(self) -> int: ...

    def fetch(self, directory: Path, progress: Progress) -> NetworkConfig:
        """Fill the empty `directory` with `tokenizer.json` and whatever `open` needs."""

    def open(self, directory: Path) -> Network: ...
