"""A pretrained causal model as a `LanguageModel`. It refers to its installed weights by their revision."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import cast
from weakref import WeakValueDictionary

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.errors import translate_os_errors
from lmstudio.core.models.explanation import Explanation
from lmstudio.core.models.language_model import Scores
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.neural.document_model import DocumentModel, join_sentences
from lmstudio.core.neural.evaluator import BOUNDARY_MASS, PROBABILITY, NetworkEvaluator, Window, create_window
from lmstudio.core.neural.network import TOKENIZER, NetworkConfig
from lmstudio.core.neural.registry import MissingModelError, ModelStatus, open_network, read_network_config
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_range
from lmstudio.core.tokenization.subwords import VERBATIM_OPTIONS, DocumentTokenizer
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN

DISPLAYED_CONTEXT_LENGTH = 5

# Models with the same weights share one copy, which is released with the last of them.
_evaluators: WeakValueDictionary[Path, NetworkEvaluator] = WeakValueDictionary()
_loading_lock = Lock()


@stored("PretrainedModel", "source config")
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PretrainedModel(DocumentModel):
    """A neural model. Its weights are loaded on first use, so it can be opened without them."""

    source: ModelStatus
    config: NetworkConfig

    @classmethod
    def from_status(cls, status: ModelStatus) -> PretrainedModel:
        """Return the installed model `status`, or raise MissingModelError."""
        config, path = read_network_config(status), status.directory / TOKENIZER
        with translate_os_errors(path, "read"):
            tokenizer = DocumentTokenizer(VERBATIM_OPTIONS, path.read_text(encoding="utf-8"))
        notes = (
            f"Pretrained: {status.source}, revision {status.revision:.8}.",
            f"It reads up to {config.context_length:,} tokens at once, and longer text in sliding windows.",
        )
        return cls(
            title=status.title,
            vocabulary=tokenizer.codec.vocabulary,
            tokenizer=tokenizer,
            markers=False,
            notes=notes,
            source=status,
            config=config,
        )

    @property
    def summary(self) -> str:
        return "pretrained" if self.source.installed else "pretrained, not installed"

    @property
    def history_length(self) -> int:
        return self.config.context_length

    @cached_property
    def _word_ids(self) -> IntArray:
        """The word id of each token id of the network."""
        word_ids = cast(DocumentTokenizer, self.tokenizer).codec.word_ids.copy()
        word_ids[self.config.end_id] = END
        return word_ids

    @cached_property
    def _network_ids(self) -> IntArray:
        """The network's token id for each word of the vocabulary."""
        network_ids = np.full(len(self.vocabulary), self.config.end_id, np.int32)
        word_ids, first_indices = np.unique(self._word_ids, return_index=True)
        network_ids[word_ids] = first_indices
        return network_ids

    @cached_property
    def _evaluator(self) -> NetworkEvaluator:
        if not self.source.installed:
            raise MissingModelError(self.source)
        with _loading_lock:
            if (evaluator := _evaluators.get(directory := self.source.directory)) is None:
                mask = cast(DocumentTokenizer, self.tokenizer).codec.boundary_mask[self._word_ids]
                evaluator = _evaluators[directory] = NetworkEvaluator(open_network(directory), mask)
        return evaluator

    def compute_statistics(self, joined: TokenStream, progress: Progress = ignore_progress) -> FloatArray:
        """Return the evaluator's statistics for each token of `joined`, a result of `join_sentences`."""
        ids, windows, first_indices = self._network_ids[joined.tokens], [], []
        for start, stop in pairwise(joined.document_starts.tolist()):
            index = start + 1
            while index < stop:
                window, offset = create_window(ids[start:stop], index - start, self.config)
                windows.append(window)
                first_indices.append(index)
                index = start + offset + len(window.ids)
        statistics = np.ones((len(ids), 3))
        if windows:
            progress(f"Loading {self.title}", 0)
            tables = self._evaluator.compute_statistics(windows, progress)
            for index, table in zip(first_indices, tables, strict=True):
                statistics[index : index + len(table)] = table
        return statistics

    def score_stream(self, stream: TokenStream, progress: Progress = ignore_progress) -> Scores:
        joined, indices = join_sentences(stream)
        is_token, probabilities = stream.tokens != START, np.ones(len(stream.tokens))
        probabilities[is_token] = self.compute_statistics(joined, progress)[
            indices[:-1][is_token], PROBABILITY
        ]
        return Scores(probabilities, np.zeros(len(probabilities), np.int8))

    def compute_boundary_masses(
        self, stream: TokenStream, positions: IntArray, progress: Progress
    ) -> FloatArray:
        joined, indices = join_sentences(stream)
        return self.compute_statistics(joined, progress)[:, BOUNDARY_MASS].take(indices[positions])

    def iter_distributions(self, stream: TokenStream, positions: IntArray) -> Iterator[FloatArray]:
        joined, indices = join_sentences(stream)
        ids, remaining = self._network_ids[joined.tokens], indices[positions]
        while len(remaining):
            window, offset = self._find_window(joined, ids, int(remaining[0]))
            count = np.searchsorted(remaining, offset + len(window.ids))
            for probabilities in self._evaluator.iter_distributions(window, remaining[:count] - offset):
                # The embedding matrix may have more rows than the tokenizer has tokens.
                token_count = len(self._word_ids)
                distribution = np.bincount(self._word_ids, probabilities[:token_count], len(self.vocabulary))
                distribution[UNKNOWN] += probabilities[token_count:].sum()
                yield distribution.astype(np.float64, copy=False)
            remaining = remaining[count:]

    def explain(self, stream: TokenStream, position: int) -> Explanation:
        joined, indices = join_sentences(stream)
        index = int(indices[position])
        window, offset = self._find_window(joined, self._network_ids[joined.tokens], index)
        (statistics,) = self._evaluator.compute_statistics([window], ignore_progress)
        return Explanation(
            self.vocabulary[stream.tokens[position]],
            tuple(
                self.vocabulary[word_id] for word_id in joined.get_context(index, DISPLAYED_CONTEXT_LENGTH)
            ),
            float(statistics[index - offset - window.first_target, PROBABILITY]),
            0,
            "neural",
        )

    def _find_window(self, joined: TokenStream, ids: IntArray, index: int) -> tuple[Window, int]:
        """Return the window that predicts `ids[index]`, and its offset. `ids` encodes `joined`."""
        document = int(np.searchsorted(joined.document_starts, index, "right")) - 1
        start, stop = joined.document_starts[document : document + 2].tolist()
        window, offset = create_window(ids[start:stop], index - start, self.config)
        return window, start + offset

    def validate(self) -> None:
        require_equal(self, "markers", self.markers, False)
        require_equal(self, "type(tokenizer)", type(self.tokenizer), DocumentTokenizer)
        codec = cast(DocumentTokenizer, self.tokenizer).codec
        require_equal(self, "len(vocabulary)", len(self.vocabulary), len(codec.vocabulary))
        require_range(
            self, "start_id, end_id", (self.config.start_id, self.config.end_id), lt=len(codec.word_ids)
        )
