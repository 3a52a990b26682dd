"""Search documents by meaning and by words."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from lmstudio.api.topics import get_missing_encoder, read_topic_corpus
from lmstudio.core.arrays import IntArray
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.errors import OptionError
from lmstudio.core.options import expand_signature, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.pipeline import Source
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.topics.clustering import Clustering, get_document_row
from lmstudio.core.topics.document_search import SearchIndex
from lmstudio.core.topics.encoder_registry import EncoderStatus, find_encoder_by_revision
from lmstudio.core.topics.passages import PassageSplit, select_passage_length
from lmstudio.core.topics.preprocessing import encode_corpus, select_encoder
from lmstudio.core.topics.topic_options import TopicOptions

# An index does not refer to its corpus, so an entry is freed with its key.
_CLUSTERING_INDEX_CACHE = WeakKeyDictionary[Corpus, SearchIndex]()
_CORPUS_INDEX_CACHE = WeakKeyDictionary[Corpus, dict[str, tuple[SearchIndex, IntArray | None]]]()


@expand_signature(TokenOptions, FileOptions)
def search_documents(
    source: Source | Clustering,
    query: str = "",
    *,
    top: int | None = None,
    like: Iterable[int | str] | int | str = (),
    encoder: str = "auto",
    progress: Progress = ignore_progress,
    **options: Any,
) -> pl.DataFrame:
    """Return the documents of `source` that match `query`, or resemble those in `like`, best first.

    The columns are `row`, `id`, `score` and `text`; a long document has the score and text of its best
    passage. `top` returns that many of the best documents in place of the close matches. `like` has ids or
    rows. `encoder` is as for `cluster`. Pass a `Corpus` or a `Clustering` to reuse its index between calls.
    """
    examples = [like] if isinstance(like, int | str) else list(like)
    if bool(query.strip()) == bool(examples):
        raise OptionError("a search needs either a non-empty query or `like`, the id of a document")
    if top is not None and top < 1:
        raise OptionError(f"`top` must be at least 1, not {top}")
    if isinstance(source, Clustering):
        reject_unknown_options(options, "Searching a clustering")
    if isinstance(source, Clustering) and encoder == "auto":
        corpus, index, source_rows = source.corpus, get_search_index(source, progress), source.passage_sources
    else:
        source = source.corpus if isinstance(source, Clustering) else source
        if isinstance(source, Corpus) and not options:
            corpus = source
        else:
            topic_options = TopicOptions(encoder=encoder)
            corpus = read_topic_corpus(source, topic_options, options, create_subrange(progress, 0, 0.2))
        index, source_rows = get_corpus_index(corpus, encoder, create_subrange(progress, 0.2, 1))
    source_rows = np.arange(index.documents.height) if source_rows is None else source_rows
    example_rows = [get_document_row(corpus, example) for example in examples]
    example_passages = np.flatnonzero(np.isin(source_rows, example_rows))
    result = index.find_similar(example_passages) if examples else index.search(query)
    rows = source_rows[result.rows]
    table = pl.DataFrame(
        {
            "row": rows,
            "id": corpus.documents["id"].gather(rows),
            "score": result.scores,
            "text": index.documents["text"].gather(result.rows),
        }
    )
    table = table if top else table.filter(result.is_match)
    return table.unique("row", keep="first", maintain_order=True).slice(0, top)


def get_search_index(
    clustering: Clustering, progress: Progress = ignore_progress, *, encoder: EncoderStatus | None = None
) -> SearchIndex:
    """Return the cached index of `clustering.fitted`, with the clustering's embeddings if it has any.

    Otherwise `encoder` adds embeddings, which later calls reuse.
    """
    fitted, reference = clustering.fitted, clustering.model.encoder_reference
    index = _CLUSTERING_INDEX_CACHE.get(fitted.corpus) or SearchIndex.from_corpus(
        fitted.corpus, create_subrange(progress, 0, 0.1 if encoder else 1)
    )
    if reference and not get_missing_encoder(clustering.model):
        if index.embeddings is not fitted.vectors:
            status = find_encoder_by_revision(reference.encoder, reference.revision)
            index = replace(index, encoder=status, embeddings=fitted.vectors)
    elif encoder:
        embeddings = encode_corpus(fitted.corpus, encoder, create_subrange(progress, 0.1, 1))
        index = replace(index, encoder=encoder, embeddings=embeddings)
    _CLUSTERING_INDEX_CACHE[fitted.corpus] = index
    return index


def get_corpus_index(
    corpus: Corpus, encoder: str, progress: Progress = ignore_progress
) -> tuple[SearchIndex, IntArray | None]:
    """Return the cached index of `corpus` and, if it indexes passages, each passage's document row."""
    indices = _CORPUS_INDEX_CACHE.setdefault(corpus, {})
    if encoder not in indices:
        is_split = "passage_words" in corpus.segmentation_options
        passage_words = None if is_split else select_passage_length(corpus, 1)
        subrange = create_subrange(progress, 0, 0.1)
        split = PassageSplit.from_corpus(corpus, passage_words, subrange) if passage_words else None
        documents = split.passages if split else corpus
        index = SearchIndex.from_corpus(documents, create_subrange(progress, 0.1, 0.2))
        if status := select_encoder(documents, TopicOptions(encoder=encoder), ignore_progress):
            embeddings = encode_corpus(documents, status, create_subrange(progress, 0.2, 1))
            index = replace(index, encoder=status, embeddings=embeddings)
        indices[encoder] = index, split.source_rows if split else None
    return indices[encoder]
