"""Score, explain, predict and generate text with a model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from lmstudio.api.line_scoring import compute_line_table
from lmstudio.api.model_loading import ModelSource, as_model
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.selection import redact_names
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.explanation.ladder_layout import ExplainedText
from lmstudio.core.explanation.scored_text import ScoredText
from lmstudio.core.explanation.stimuli import ScoredRows, StimulusOptions, score_rows
from lmstudio.core.files import PathLike
from lmstudio.core.models.corpus_scoring import read_corpus_for_model, read_shards_for_model
from lmstudio.core.models.evaluation import UnknownMode, validate_unknown_mode
from lmstudio.core.models.language_model import LanguageModel, as_predictor
from lmstudio.core.models.prediction import GenerationOptions, create_prompt, get_top_words, sample_word_ids
from lmstudio.core.models.token_stream import TokenStream
from lmstudio.core.models.vocabulary_matching import locate_typed_text
from lmstudio.core.ngram.mixture_weights import Mixed
from lmstudio.core.options import expand_signature, pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.file_types import detect_file_type
from lmstudio.core.text.pipeline import Source
from lmstudio.core.text.table_reading import is_table, read_table
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences

if TYPE_CHECKING:
    from lmstudio.core.topics.clustering import Clustering
    from lmstudio.core.topics.topic_model import TopicModel


def score_text(
    model: ModelSource,
    text: str,
    *,
    match: bool | None = None,
    entropy: bool = False,
    unknown: UnknownMode = "word",
    progress: Progress = ignore_progress,
) -> ScoredText:
    """Score the string `text` with `model`. `match` adapts its case and punctuation to the model's.

    An unknown word gets its share of p(`<unk>`), or all of it with `unknown="class"`.
    """
    validate_unknown_mode(unknown)
    scored = ScoredText.from_text(as_model(model), text, match, progress, unknown)
    return scored.with_entropy(progress) if entropy else scored


@expand_signature(StimulusOptions, TokenOptions, FileOptions)
def score(
    model: ModelSource,
    source: Source,
    *,
    unknown: str = "word",
    progress: Progress = ignore_progress,
    **options: Any,
) -> ScoredText | ScoredRows:
    """Score each word of a corpus or of files, or each row of a stimulus table.

    Both results have `table()`. An unknown word gets its share of p(`<unk>`), or all of it with
    `unknown="class"`.
    """
    unknown = validate_unknown_mode(unknown)
    model = as_model(model, create_subrange(progress, 0, 0.2))
    stimulus_options = pop_options(StimulusOptions, options)
    if stimulus_options.rows == "lines":
        if (
            not isinstance(source, str | os.PathLike)
            or stimulus_options.group_column
            or stimulus_options.entropy
        ):
            raise OptionError(
                "`rows=lines` requires a single file, and does not support `group_column` or `entropy`"
            )
        return compute_line_table(model, source, unknown, create_subrange(progress, 0.2, 1), **options)
    if is_table(source):
        options = vars(model.options) | options
        tokenizer = model.tokenizer.replace_options(**vars(pop_options(TokenOptions, options)))
        table = read_table(cast(Any, source), **options)
        files = (Path(source),) if isinstance(source, str | os.PathLike) else ()
        name, subrange = files[0].name if files else "the table", create_subrange(progress, 0.3, 1)
        return score_rows(model, name, files, table, stimulus_options, tokenizer, subrange, unknown)
    if stimulus_options != StimulusOptions(entropy=stimulus_options.entropy):
        raise OptionError("`rows` and `group_column` are for a stimulus table, but the source is a text")
    corpus = read_corpus_for_model(model, source, create_subrange(progress, 0.2, 0.5), **options)
    tokenizer = model.tokenizer.replace_options(**vars(corpus.options))
    located_tokens = tokenizer.locate_tokens(corpus.documents["text"], create_subrange(progress, 0.5, 0.8))
    scored = ScoredText.from_located_text(
        model, corpus.name, corpus.documents, located_tokens, create_subrange(progress, 0.8, 1), unknown
    )
    scored = scored.with_entropy(progress) if stimulus_options.entropy else scored
    notes = tuple(f"Skipped {path}: {reason}" for path, reason in redact_names(corpus).skipped.iter_rows())
    return replace(scored, input_files=corpus.input_files, notes=notes)


def explain(
    model: ModelSource, text: str, *, match: bool | None = None, unknown: UnknownMode = "word"
) -> ExplainedText:
    """Explain the probability of each word of `text`, read as complete sentences, and of each `</s>`."""
    scored = score_text(model, text, match=match, unknown=unknown)
    if not len(scored):
        raise InputError("there are no words to explain")
    explanations = []
    for word_index in range(len(scored)):
        explanations.append(scored.explain(word_index))
        if not np.isnan(scored.end_bits[word_index]):
            explanations.append(scored.explain_position(int(scored.end_positions[word_index])))
    return ExplainedText.from_explanations(explanations)


def predict(model: ModelSource, text: str = "", top: int = 10, *, match: bool | None = None) -> pl.DataFrame:
    """Return the `top` most probable words after the sentence prefix `text`. `top=0` returns every word."""
    if top < 0:
        raise OptionError(f"`top` must be 0 or more, not {top}")
    model = as_model(model)
    stream = create_prompt(_encode_text(model, text, match))
    return get_top_words(model, as_predictor(model).predict_distribution(stream, len(stream.tokens)), top)


@expand_signature(GenerationOptions)
def generate(
    model: ModelSource | TopicModel | Clustering,
    text: str = "",
    *,
    match: bool | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[str]:
    """Sample sentences from `model`, the first of which continues `text`.

    For a topic model or a clustering, return the texts from `draw_documents`.
    """
    if is_topic_model(model):
        return draw_documents(cast(Any, model), text, progress=progress, **options)["text"].to_list()
    generation_options = pop_options(GenerationOptions, options)
    reject_unknown_options(options, "generate")
    model = as_model(cast(ModelSource, model), progress)
    sentences = sample_word_ids(
        model, create_prompt(_encode_text(model, text, match)), generation_options, progress
    )
    lines = [model.tokenizer.detokenize(model.vocabulary[word] for word in words) for words in sentences]
    if not model.options.uses_subwords:
        return lines
    # A continuation keeps its leading space, since one without it completes the last word of `text`.
    prefix = " " * bool(text.strip() and lines[0][:1].isspace() and lines[0].strip())
    return [prefix * (index == 0) + " ".join(line.split()) for index, line in enumerate(lines)]


def tokenize_text(model: ModelSource, text: str, *, match: bool | None = None) -> list[list[str]]:
    """Return the tokens of each sentence of `text`, as `score_text` sees them, without sentence markers.

    A word that the model lacks keeps its spelling.
    """
    lines = _format_sentences(locate_typed_text(as_model(model), text, match).sentences).split("\n")
    return [line.split(" ") for line in lines[:-1]]


def tokenize_files(model: ModelSource, source: Source, **options: Any) -> Iterator[tuple[Corpus, str]]:
    """Yield each shard of `source` as `evaluate` reads it, with its tokens as text, a sentence a line."""
    for shard in read_shards_for_model(as_model(model), source, ignore_progress, **options):
        yield shard.corpus, _format_sentences(shard.corpus.sentences)


def _format_sentences(sentences: Sentences) -> str:
    """Join the tokens with spaces, and end each sentence with a line feed."""
    words = sentences.vocabulary.words
    ids = sentences.tokens.copy()
    ids[sentences.sentence_starts[1:] - 1] += len(words)
    return str(pl.concat([words + " ", words + "\n"]).gather(ids).str.join("").item())


def is_topic_model(model: object) -> bool:
    """Return whether `model` is a topic model, a clustering or the path of a topics file."""
    if isinstance(model, str | os.PathLike):
        return detect_file_type(model) == "topics"
    return not isinstance(model, LanguageModel | Mixed)


@expand_signature(GenerationOptions)
def draw_documents(
    topics: TopicModel | Clustering | PathLike,
    text: str = "",
    *,
    progress: Progress = ignore_progress,
    **options: Any,
) -> pl.DataFrame:
    """Sample documents from `topics`: for each, a `topic` from p(x), then its `text` from p(w|x)."""
    # Imported lazily, so that scoring does not load the topic modules.
    from lmstudio.api.topics import load_topics

    generation_options = pop_options(GenerationOptions, options)
    reject_unknown_options(options, "generate")
    if text or generation_options.temperature != 1:
        raise OptionError(
            "a topic model samples words independently, so it takes no text to continue and no `temperature`"
        )
    model: Any = (
        load_topics(topics) if isinstance(topics, str | os.PathLike) else getattr(topics, "model", topics)
    )
    rng, rows = np.random.default_rng(generation_options.seed), []
    for index in range(generation_options.sentences):
        progress("Generating", index / generation_options.sentences)
        topic, words = model.sample_document(rng)
        rows.append((topic.id, topic.name, " ".join(words[: generation_options.max_words])))
    return pl.DataFrame(rows, ["topic", "topic_name", "text"], orient="row")


def _encode_text(model: LanguageModel, text: str, match: bool | None) -> TokenStream:
    return model.encode(locate_typed_text(model, text, match).sentences)
