"""A BERT sentence encoder, run in 8-bit integers by CTranslate2."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import ctranslate2
import numpy as np
from safetensors.numpy import load
from tokenizers import Tokenizer

from lmstudio.core.arrays import FloatArray, IntArray, lengths_to_offsets
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.threads import THREAD_COUNT, map_parallel
from lmstudio.core.serialization.stored_names import create_instance, serialized

TOKENIZER = "tokenizer.json"
PIPELINE = "pipeline.json"
DENSE_WEIGHTS = "dense.safetensors"
# From token states (texts by tokens by dimensions) to a vector for each text.
POOLING_FUNCTIONS = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
}
ACTIVATIONS = {"Identity": np.positive, "Tanh": np.tanh}
_BATCH_TOKEN_COUNT = 512
# A text is cut to the larger of these limits first, to avoid tokenizing a whole book.
_MIN_CHARACTER_LIMIT = 4000
_MAX_CHARACTERS_PER_TOKEN = 15


@serialized("prompt lowercase pooling activations dimension")
@dataclass(frozen=True)
class EncoderPipeline:
    """The steps around the transformer. The defaults apply to an installed encoder with no PIPELINE file.

    `activations` has a key of ACTIVATIONS for each dense layer. `dimension` truncates the final vector.
    """

    prompt: str = ""
    lowercase: bool = False
    pooling: str = "mean"
    activations: Sequence[str] = ()
    dimension: int | None = None


class BertEncoder:
    def __init__(self, directory: Path) -> None:
        # Python opens the files, since the libraries fail on some paths under Windows.
        files = {path.name: path.read_bytes() for path in directory.iterdir()}
        tokenizer = Tokenizer.from_str(files.pop(TOKENIZER).decode())
        assert tokenizer.truncation
        max_length = tokenizer.truncation.max_length
        self._character_limit = max(_MIN_CHARACTER_LIMIT, _MAX_CHARACTERS_PER_TOKEN * max_length)
        self._tokenizer = tokenizer.compile()
        self._pipeline = create_instance(EncoderPipeline, json.loads(files.pop(PIPELINE, b"{}")))
        self._dense_weights = load(files.pop(DENSE_WEIGHTS)) if self._pipeline.activations else {}
        self._model = ctranslate2.Encoder(
            directory.name, files=files, inter_threads=THREAD_COUNT, intra_threads=1
        )

    def encode(self, texts: Sequence[str], progress: Progress) -> FloatArray:
        """Return a unit vector for each of `texts`."""
        return _normalize(np.array(self._map_states(self._pool_and_project, texts, progress)))

    def encode_tokens(
        self, texts: Sequence[str], progress: Progress
    ) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return `encode(texts)`, all tokens' unit vectors as float16, and each text's offset into them.

        If the text's vector is not a mean over tokens, it stands in as the only token.
        """

        def extract_vectors(states: FloatArray) -> Iterable[tuple[FloatArray, FloatArray]]:
            vectors = self._pool_and_project(states)
            has_tokens = self._is_mean_of_tokens and states.shape[1] > 2
            # The first and the last token are special tokens.
            tokens = states[:, 1:-1, : self._pipeline.dimension] if has_tokens else vectors[:, None]
            return zip(vectors, _normalize(tokens).astype(np.float16), strict=True)

        vectors, tokens = zip(*self._map_states(extract_vectors, texts, progress), strict=True)
        offsets = lengths_to_offsets(np.array(list(map(len, tokens))))
        return _normalize(np.array(vectors)), np.concatenate(tokens), offsets

    @property
    def _is_mean_of_tokens(self) -> bool:
        return self._pipeline.pooling == "mean" and not self._pipeline.activations

    def _map_states[Result](
        self, function: Callable[[FloatArray], Iterable[Result]], texts: Sequence[str], progress: Progress
    ) -> list[Result]:
        """Apply `function` to batches of token states, and return its result for each of `texts`.

        Only texts of equal length share a batch, so no result depends on padding.
        """
        by_length: dict[int, list[tuple[int, list[int]]]] = {}
        for row, text in enumerate(texts):
            if not row % 256:
                progress("Reading for meaning", 0)
            ids = self._tokenize(text)
            by_length.setdefault(len(ids), []).append((row, ids))
        batches = [
            group[start : start + size]
            for length, group in by_length.items()
            for size in [max(_BATCH_TOKEN_COUNT // length, 1)]
            for start in range(0, len(group), size)
        ]

        def encode_batch(batch: list[tuple[int, list[int]]]) -> Iterable[Result]:
            return function(self._compute_states([ids for _, ids in batch]))

        results = list(
            chain.from_iterable(map_parallel(encode_batch, batches, progress, "Reading for meaning"))
        )
        return [results[index] for index in np.argsort([row for batch in batches for row, _ in batch])]

    def parts(self, text: str, starts: IntArray, ends: IntArray) -> FloatArray:
        """Return each word's additive share of the vector: zeros, unless the vector is a mean over tokens."""
        states = self._compute_states([self._tokenize(text)])
        if not self._is_mean_of_tokens:
            return np.zeros((len(starts), self._pool_and_project(states).shape[1]), np.float32)
        states = states[0, :, : self._pipeline.dimension]
        prefix_sums = np.cumsum(states, axis=0) / np.linalg.norm(states.sum(axis=0))

        def sum_states_before(offsets: IntArray) -> FloatArray:
            offsets, inverse = np.unique(np.minimum(offsets, self._character_limit), return_inverse=True)
            lengths = [len(self._tokenize(text[:offset], strip=True)) for offset in offsets]
            # Each length includes the closing special token.
            sums: FloatArray = prefix_sums[np.minimum(np.array(lengths, np.int64), len(states)) - 2][inverse]
            return sums

        return sum_states_before(ends) - sum_states_before(starts)

    def _tokenize(self, text: str, strip: bool = False) -> list[int]:
        text = self._pipeline.prompt + text[: self._character_limit]
        text = text.rstrip() if strip else text
        ids: list[int] = self._tokenizer.encode(text.lower() if self._pipeline.lowercase else text).ids
        return ids

    def _compute_states(self, ids: list[list[int]]) -> FloatArray:
        """Return the last layer's states: texts by tokens by dimensions."""
        return np.array(self._model.forward_batch(ids).last_hidden_state)

    def _pool_and_project(self, states: FloatArray) -> FloatArray:
        vectors: FloatArray = POOLING_FUNCTIONS[self._pipeline.pooling](states)
        for index, activation in enumerate(self._pipeline.activations):
            weight, bias = (self._dense_weights[f"{index}.{name}"] for name in ("weight", "bias"))
            vectors = ACTIVATIONS[activation](vectors @ weight.T + bias)
        return vectors[:, : self._pipeline.dimension]


def _normalize(vectors: FloatArray) -> FloatArray:
    unit_vectors: FloatArray = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit_vectors
