"""Next-word prediction: the most probable words, word ranks and sampling."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import FloatArray, IntArray, lengths_to_offsets
from lmstudio.core.models.language_model import (
    LanguageModel,
    as_predictor,
    get_boundary_mask,
)
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.vocabulary import END, START, UNKNOWN

_SENTENCE_END = re.compile(r"[.!?…。][\"'”’)\]]*$")


@dataclass(frozen=True)
class GenerationOptions(Settings):
    """Options for sampling text from a model."""

    seed: int = option(0, "The same seed gives the same text.", least=0)
    temperature: float = option(
        1.0, "Below 1 favours likely words, and 0 always takes the likeliest.", least=0
    )
    sentences: int = option(5, "How many sentences to write.", least=1, most=100_000)
    max_words: int = option(
        200, "Cut a sentence off at this many tokens.", label="Most words", least=1, most=100_000
    )


def get_top_words(model: LanguageModel, distribution: FloatArray, top: int = 10) -> pl.DataFrame:
    """Return the `top` most probable words of `distribution`, or all for 0. Ties keep vocabulary order."""
    candidates = np.flatnonzero(distribution > 0)
    if 0 < top < len(candidates):
        candidates = np.flatnonzero(distribution >= np.partition(distribution, -top)[-top])
    table = pl.DataFrame(
        {"word": model.vocabulary.words.gather(candidates), "probability": distribution[candidates]}
    )
    return table.sort("probability", descending=True, maintain_order=True).head(top or len(candidates))


def get_word_rank(distribution: FloatArray, word_id: int) -> int:
    """Return the 1-based rank of `word_id` in `distribution`. Equally probable words share a rank."""
    return 1 + int(np.count_nonzero(distribution > distribution[word_id]))


def compute_entropies(
    model: LanguageModel, stream: TokenStream, positions: IntArray, progress: Progress = ignore_progress
) -> FloatArray:
    """Return H = -sum_w p(w|h) log2 p(w|h) at each of the ascending `positions` in `stream`.

    Each distinct context costs a pass over the vocabulary of `model`.
    """
    first_positions: dict[object, int] = {}
    representatives = []
    for position in positions.tolist():
        context = (
            position
            if model.uses_document_history
            else stream.get_context(position, model.order - 1).tobytes()
        )
        representatives.append(first_positions.setdefault(context, position))
    distinct, inverse = np.unique(np.array(representatives, np.int64), return_inverse=True)
    entropies = np.empty(len(distinct))
    for index, distribution in enumerate(as_predictor(model).iter_distributions(stream, distinct)):
        progress("Working out entropies", index / len(distinct))
        terms = distribution * np.log2(np.maximum(distribution, 1e-300))
        entropies[index] = 0.0 - terms.sum() - (model.unknown_word_count - 1) * terms[UNKNOWN]
    return entropies[inverse]


def create_prompt(stream: TokenStream) -> TokenStream:
    """Return `stream` without its final `</s>`, or a single `<s>` if it is empty."""
    tokens = stream.tokens
    if len(tokens) == 0:
        return TokenStream.from_tokens(np.array([START]))
    return TokenStream.from_tokens(tokens[:-1] if tokens[-1] == END else tokens)


def sample_word_ids(
    model: LanguageModel,
    prompt: TokenStream,
    options: GenerationOptions,
    progress: Progress = ignore_progress,
) -> list[list[int]]:
    """Sample the word ids of each sentence from the full distribution. The first continues `prompt`."""
    rng = np.random.default_rng(options.seed)
    predictor, tokens = as_predictor(model), prompt.tokens
    sentences: list[list[int]] = []
    # A model that reads whole documents has no sentence marker, so punctuation ends its sentences.
    reads_documents, word_id = model.uses_document_history and not model.markers, None
    for sentence_index in range(options.sentences):
        sentences.append([])
        while len(sentences[-1]) < options.max_words:
            progress("Generating", sentence_index / options.sentences)
            if word_id is None:
                distribution = predictor.predict_distribution(TokenStream.from_tokens(tokens), len(tokens))
                word_id = _sample_word(distribution, options.temperature, rng)
            if word_id == END or (reads_documents and _starts_sentence(model, sentences[-1], word_id)):
                break
            tokens = np.append(
                tokens if model.uses_document_history else tokens[-model.order :], np.int32(word_id)
            )
            sentences[-1].append(word_id)
            word_id = None
        if word_id == END or not reads_documents:
            markers = [END, START] if model.markers or reads_documents else [START]
            tokens, word_id = np.append(tokens, np.array(markers, np.int32)), None
    return sentences


def generate_reference_text(model: LanguageModel, progress: Progress = ignore_progress) -> Sentences:
    """Sample a few thousand tokens from `model`, for comparing it with a modified copy."""
    options = GenerationOptions(sentences=200, max_words=30)
    samples = sample_word_ids(model, TokenStream.from_tokens(np.array([START])), options, progress)
    sentences = [words for words in samples if words] or [[UNKNOWN]]
    starts = lengths_to_offsets(np.array([len(words) for words in sentences]))
    tokens = np.concatenate(sentences).astype(np.int32)
    return Sentences(model.vocabulary, tokens, starts, np.array([0, len(sentences)]))


def _starts_sentence(model: LanguageModel, sentence: list[int], word_id: int) -> bool:
    """Return whether the subword `word_id` starts a word after a terminator, or a line after any text."""
    if not get_boundary_mask(model)[word_id]:
        return False
    text = model.tokenizer.detokenize(model.vocabulary[token] for token in sentence).strip()
    starts_line = "\n" in model.tokenizer.detokenize([model.vocabulary[word_id]])
    return bool(text and (starts_line or _SENTENCE_END.search(text)))


def _sample_word(distribution: FloatArray, temperature: float, rng: np.random.Generator) -> int:
    if temperature == 0:
        return int(distribution.argmax())
    if temperature != 1:
        distribution = (distribution / distribution.max()) ** (1 / temperature)
    # Sample a block and then a word within it: two short cumulative sums replace a long one.
    block_size = 512
    sums = np.cumsum(np.add.reduceat(distribution, np.arange(0, len(distribution), block_size)))
    block_start = block_size * int(np.searchsorted(sums, rng.random() * sums[-1], "right"))
    sums = np.cumsum(distribution[block_start : block_start + block_size])
    return block_start + int(np.searchsorted(sums, rng.random() * sums[-1], "right"))
