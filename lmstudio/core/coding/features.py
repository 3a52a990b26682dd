"""The inputs of the coding model: distinct texts as vectors, and their similarity to each code's anchor."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays, lengths_to_offsets
from lmstudio.core.coding.codebook import Code
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.runtime.threads import split_range
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_array
from lmstudio.core.text.pipeline import read_texts
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import tokenize_texts
from lmstudio.core.tokenization.vocabulary import MARKERS, Vocabulary
from lmstudio.core.topics.encoder_registry import EncoderStatus, find_encoder_by_revision, load_encoder
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.noise_filter import mask_noise
from lmstudio.core.topics.preprocessing import vectorize_corpus
from lmstudio.core.topics.search.initialization import normalize_vectors
from lmstudio.core.topics.search.neighbors import NeighborGraph, build_neighbor_graph
from lmstudio.core.topics.topic_model import EncoderReference
from lmstudio.core.topics.topic_options import TopicOptions
from lmstudio.core.topics.vectorized_corpus import VectorizedCorpus
from lmstudio.core.topics.word_selection import find_stop_words, match_words

# An encoder truncates long input, so a text is encoded in windows of at most 600 characters.
_WINDOW_PATTERN = re.compile(r"(?s)\S.{0,599}(?=\s|$)|\S{1,600}")
# A list of short phrases is encoded phrase by phrase, since each would otherwise blur the others' tokens.
_PHRASE_PATTERN = re.compile(r"(?s)\S.*?(?:[,;.!?](?=\s)|[，；。、\n]|$)")
_MAX_MEAN_PHRASE_LENGTH, _MAX_LIST_LENGTH = 25, 300
# With an encoder, the weight of the TF-IDF cosine in a similarity. The embeddings' cosine has the rest.
_WORD_WEIGHT = 0.2
# A token's score for a code is reduced by this multiple of its distance from the token's best code.
_COMPETITION = 2.0
_ANCHOR_CENTERING = 0.8
# Neighbors are searched within random blocks of this many texts, which keeps the time linear.
_NEIGHBOR_BLOCK_SIZE = 6000
_ENCODING_BATCH_SIZE = 4096
# Token vectors stay in memory up to this size, so that editing the codebook needs no encoding.
_TOKEN_CACHE_BYTES = 400_000_000
_token_cache: dict[tuple[Path, bytes], tuple[FloatArray, FloatArray, IntArray]] = {}
_graphs: WeakKeyDictionary[EncodedTexts, NeighborGraph] = WeakKeyDictionary()


@stored("EncodedTexts", "texts encoder embeddings")
@dataclass(frozen=True, eq=False)
class EncodedTexts(ReadOnlyArrays):
    """Distinct `texts` in random order. `embeddings` has unit rows, or no columns without an encoder."""

    texts: pl.Series
    encoder_reference: EncoderReference | None
    embeddings: FloatArray

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def encoder_status(self) -> EncoderStatus | None:
        reference = self.encoder_reference
        return find_encoder_by_revision(reference.encoder, reference.revision) if reference else None

    @property
    def word_weight(self) -> float:
        return _WORD_WEIGHT if self.encoder_reference else 1.0

    @cached_property
    def vectorized(self) -> VectorizedCorpus:
        """The counts of all lemmas. No stop list applies, because a code may be named by a stop word.

        The tokenization is the default, so that a code's words match whatever the corpus's own options are.
        """
        corpus = read_texts(self.texts, None, name="the documents")
        options = TopicOptions(stop_words=("none",), encoder="none")
        return vectorize_corpus(corpus, options, ignore_progress, learning=True)

    @cached_property
    def idf(self) -> FloatArray:
        frequencies = np.maximum(self.vectorized.histograms.document_frequencies, 1)
        return np.log((len(self) + 2) / frequencies).astype(np.float32)

    @cached_property
    def mean_embedding(self) -> FloatArray:
        """The mean, shrunk toward 0 so that centering does not erase a corpus of one or two texts."""
        mean: FloatArray = self.embeddings.sum(axis=0) / np.float32(len(self) + 2)
        return mean

    @cached_property
    def features(self) -> Histograms:
        """TF-IDF weights and centered embeddings, scaled so that their concatenation has length 1."""
        counts = self.vectorized.histograms
        tf_idf = replace(counts, counts=np.log2(1 + counts.counts) * self.idf[counts.words]).normalize_rows()
        vectors = normalize_vectors(self.embeddings - self.mean_embedding)
        return replace(
            tf_idf,
            counts=tf_idf.counts * np.float32(self.word_weight**0.5),
            vectors=vectors * np.float32((1 - self.word_weight) ** 0.5),
        )

    def get_graph(self, progress: Progress) -> NeighborGraph:
        """Return the graph of each text's nearest neighbors, which is built on the first call."""
        if self not in _graphs:
            _graphs[self] = self._build_graph(progress)
        return _graphs[self]

    def _build_graph(self, progress: Progress) -> NeighborGraph:
        block_count = -(-len(self) // _NEIGHBOR_BLOCK_SIZE)
        edge_counts, neighbors, weights = [], [], []
        for rows in np.array_split(np.arange(len(self)), block_count):
            points = normalize_vectors(self.embeddings[rows] - self.mean_embedding)
            block_progress = create_subrange(progress, rows[0] / len(self), (rows[-1] + 1) / len(self))
            block = build_neighbor_graph(points, self.vectorized.histograms.select_rows(rows), block_progress)
            edge_counts.append(np.diff(block.offsets))
            neighbors.append(block.neighbors + np.uint32(rows[0]))
            weights.append(block.weights)
        offsets = lengths_to_offsets(np.concatenate(edge_counts))
        return NeighborGraph(offsets, np.concatenate(neighbors), np.concatenate(weights))

    @cached_property
    def _stop_words(self) -> tuple[str, ...]:
        return find_stop_words(self.vectorized.corpus, TopicOptions())

    def select_content_words(self, vocabulary: Vocabulary) -> BoolArray:
        """Return which words of `vocabulary` have letters and are not stop words."""
        return vocabulary.has_letters & ~match_words(vocabulary.words.str.to_lowercase(), self._stop_words)

    def lookup_word_columns(self, vocabulary: Vocabulary) -> IntArray:
        """Return the column of `features` for each word of `vocabulary`, or a negative number."""
        if self.vectorized.forms:
            return self.vectorized.forms.lookup_rows(vocabulary)
        return self.vectorized.vocabulary.get_ids(vocabulary.words) - len(MARKERS)

    def validate(self) -> None:
        require_array(self, "embeddings", self.embeddings, np.float32, (len(self), self.embeddings.shape[-1]))


@stored("CodeEvidence", "encoded codes anchors token_scores")
@dataclass(frozen=True, eq=False)
class CodeEvidence(ReadOnlyArrays):
    """All that the model knows before any decision.

    `anchors[k]` is the embedding of the name and description of `codes[k]`. `token_scores[t, k]` is the
    score of the token of text t that is most similar to code k.
    """

    encoded: EncodedTexts
    codes: tuple[Code, ...]
    anchors: FloatArray
    token_scores: FloatArray

    @cached_property
    def word_anchors(self) -> FloatArray:
        return compute_word_anchors(self.encoded, self.codes)

    @cached_property
    def anchor_similarities(self) -> FloatArray:
        """The cosine of each text's features with each code's anchor."""
        encoded, weight = self.encoded, self.encoded.word_weight
        center = (self.anchors.mean(axis=0) + encoded.mean_embedding) / 2
        vector_anchors = normalize_vectors(self.anchors - center).T * np.float32((1 - weight) ** 0.5)
        return multiply_features(
            encoded.features, self.word_anchors * np.float32(weight**0.5), vector_anchors
        )

    def validate(self) -> None:
        code_count, dimension = len(self.codes), self.encoded.embeddings.shape[-1]
        require_array(self, "anchors", self.anchors, np.float32, (code_count, dimension))
        require_array(self, "token_scores", self.token_scores, np.float32, (len(self.encoded), code_count))


def multiply_features(
    features: Histograms, word_weights: FloatArray, vector_weights: FloatArray
) -> FloatArray:
    """Return the product of the concatenated words and vectors of `features` with the stacked weights."""
    assert features.vectors is not None
    products: FloatArray = features.multiply(word_weights) + features.vectors @ vector_weights
    return products


def sum_features(features: Histograms, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the sums of the words and of the vectors of `features`, weighted by each column of `weights`."""
    assert features.vectors is not None
    return features.multiply_transposed(weights), features.vectors.T @ weights


def build_evidence(
    texts: pl.Series,
    codes: tuple[Code, ...],
    status: EncoderStatus | None,
    progress: Progress = ignore_progress,
    previous: EncodedTexts | None = None,
) -> CodeEvidence:
    """Encode `texts` and score them against `codes`. `previous` is the encoding of the same texts, if any."""
    if status is None:
        encoded = previous or EncodedTexts(texts, None, np.zeros((len(texts), 0), np.float32))
        return CodeEvidence(
            encoded, codes, np.zeros((len(codes), 0), np.float32), _score_words(encoded, codes)
        )
    progress("Opening the encoder", 0)
    anchors = load_encoder(status).encode([code.anchor_text for code in codes], ignore_progress)
    embeddings, token_scores = zip(*_score_batches(texts, anchors, status, progress), strict=True)
    reference = EncoderReference(status.name, status.revision)
    encoded = previous or EncodedTexts(texts, reference, np.concatenate(embeddings))
    return CodeEvidence(encoded, codes, anchors, np.concatenate(token_scores))


def compute_word_anchors(encoded: EncodedTexts, codes: Sequence[Code]) -> FloatArray:
    """Return the unit TF-IDF vectors of the words of `codes`, as a matrix of words by codes.

    Stop words count only in a code whose name has no other word.
    """
    anchors = np.zeros((len(codes), len(encoded.idf)), np.float32)
    texts = [text for code in codes for text in (code.name.replace("_", " "), code.description)]
    sentences = tokenize_texts(pl.Series(texts), TokenOptions())
    vocabulary, columns = sentences.vocabulary, encoded.lookup_word_columns(sentences.vocabulary)
    is_content = encoded.select_content_words(vocabulary)
    for index, tokens in enumerate(np.split(sentences.tokens, sentences.document_token_offsets[1:-1])):
        is_description = index % 2 == 1
        selected = columns[
            tokens[is_content[tokens]] if is_description or is_content[tokens].any() else tokens
        ]
        selected = selected[selected >= 0]
        anchors[index // 2, selected] = encoded.idf[selected]
    return normalize_vectors(anchors).T


def split_windows(text: str) -> list[re.Match[str]]:
    """Return the parts of `text` that are encoded separately."""
    phrases = list(_PHRASE_PATTERN.finditer(text)) if len(text) <= _MAX_LIST_LENGTH else []
    is_list = len(text) <= _MAX_MEAN_PHRASE_LENGTH * len(phrases)
    return phrases if is_list else list(_WINDOW_PATTERN.finditer(text))


def score_tokens(token_vectors: FloatArray, anchors: FloatArray) -> FloatArray:
    """Return each unit token vector's cosine with each code, less the competition of the other codes.

    Most of the anchors' mean is removed first, since what all codes share does not distinguish them.
    """
    return _apply_competition(
        token_vectors @ normalize_vectors(anchors - _ANCHOR_CENTERING * anchors.mean(axis=0)).T
    )


def _apply_competition(cosines: FloatArray) -> FloatArray:
    scores: FloatArray = np.maximum(
        cosines - _COMPETITION * (cosines.max(axis=1, keepdims=True) - cosines), 0
    )
    return scores


def _score_words(encoded: EncodedTexts, codes: Sequence[Code]) -> FloatArray:
    """Return the token scores without an encoder, where a token's vector is its one-hot word vector."""
    counts, word_scores = encoded.vectorized.histograms, compute_word_anchors(encoded, codes)
    is_match = word_scores.any(axis=1)[counts.words]
    rows = np.repeat(np.arange(len(counts)), np.diff(counts.starts))[is_match]
    scores = np.zeros((len(counts), len(codes)), np.float32)
    np.maximum.at(scores, rows, word_scores[counts.words[is_match]])
    return scores


def _score_batches(
    texts: pl.Series, anchors: FloatArray, status: EncoderStatus, progress: Progress
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the embeddings and token scores of consecutive batches of `texts`."""
    windows = [[match[0] for match in split_windows(text)] or [text] for text in mask_noise(texts)]
    window_offsets = lengths_to_offsets(np.array(list(map(len, windows))))
    flat_windows = [window for text_windows in windows for window in text_windows]
    bounds = np.unique(
        [*window_offsets.searchsorted(range(0, len(flat_windows), _ENCODING_BATCH_SIZE)), len(texts)]
    )
    for start, stop in pairwise(bounds):
        first, last = window_offsets[start], window_offsets[stop]
        batch_progress = create_subrange(progress, first / len(flat_windows), last / len(flat_windows))
        vectors, tokens, token_offsets = _encode_windows(flat_windows[first:last], status, batch_progress)
        scores = np.concatenate(
            [
                score_tokens(tokens[low:high].astype(np.float32), anchors)
                for low, high in split_range(len(tokens), 8192)
            ]
        )
        text_starts = window_offsets[start:stop] - first
        lengths = np.array([[len(window)] for window in flat_windows[first:last]], np.float32)
        yield (
            normalize_vectors(np.add.reduceat(vectors * lengths, text_starts)),
            np.maximum.reduceat(scores, token_offsets[text_starts]),
        )


def _encode_windows(
    windows: list[str], status: EncoderStatus, progress: Progress
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the vectors of `windows`, their token vectors, and each window's offset into the latter."""
    key = status.directory, hashlib.sha256("\0".join(windows).encode()).digest()
    if (result := _token_cache.pop(key, None)) is None:
        encoder = load_encoder(status)
        if hasattr(encoder, "encode_tokens"):
            result = encoder.encode_tokens(windows, progress)
        else:
            vectors = encoder.encode(windows, progress)
            result = vectors, vectors, np.arange(len(windows) + 1)
    _token_cache[key] = result
    while sum(tokens.nbytes for _, tokens, _ in list(_token_cache.values())) > _TOKEN_CACHE_BYTES:
        _token_cache.pop(next(iter(_token_cache)), None)
    return result
