"""The ingestion pipeline: from paths, a data frame or strings to a corpus.

`_read_file_shards` runs the stages in order:

1. find the files (`discovery`)
2. decode and parse them into batches of documents (`loading`)
3. split the documents into lines, paragraphs or passages (`splitting`), and tokenize them
4. join the metadata table and apply the filters (`postprocessing`)

Reading a whole corpus is the case of a single shard.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from lmstudio.core.corpus.corpus import FILES_SCHEMA, Corpus
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.files import PathLike
from lmstudio.core.messages import decode_system_name, deduplicate_names
from lmstudio.core.options import pop_options, reject_unknown_options
from lmstudio.core.progress import Progress, create_subrange, ignore_progress
from lmstudio.core.text.batching import create_document_table
from lmstudio.core.text.cells import Frame, is_frame, to_text_frame
from lmstudio.core.text.columns import Table, to_label_lists
from lmstudio.core.text.decoding import normalize_newlines
from lmstudio.core.text.discovery import InputFile, compute_common_depth, find_files, infer_directory_labels
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.loading import (
    DocumentBatch,
    create_no_documents_error,
    load_documents,
    prefix_error,
)
from lmstudio.core.text.postprocessing import CorpusPostprocessor
from lmstudio.core.text.shards import CorpusShard
from lmstudio.core.text.splitting import LongDocumentSplitter, split_documents
from lmstudio.core.text.streams import STANDARD_INPUT
from lmstudio.core.tokenization.options import TokenOptions

Paths = PathLike | Iterable[PathLike]
Source = Corpus | Paths | Frame

_PARSING_OPTIONS = {"encoding", "name_encoding", "text_column", "label_column", "sheet", "header"}


def read_corpus(
    source: Source, *, shared_options: bool = False, progress: Progress = ignore_progress, **options: Any
) -> Corpus:
    """Read `source` as one corpus. The arguments are those of `read_shards`."""
    (shard,) = read_shards(source, None, shared_options=shared_options, progress=progress, **options)
    return shard.corpus


def read_shards(
    source: Source,
    shard_bytes: int | None,
    *,
    shared_options: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Iterator[CorpusShard]:
    """Read `source` in shards of about `shard_bytes` of text. A corpus or a data frame is one shard.

    `options` are fields of `TokenOptions` and `FileOptions`; they override those of a `Corpus` source.
    If `shared_options`, they are for other sources too, so one that has no effect here is no error.
    """
    inherited_options = asdict(source.options) if isinstance(source, Corpus) else {}
    token_options, file_options = _parse_options(inherited_options | options)
    postprocessor = CorpusPostprocessor(file_options, strict=not shared_options)
    if isinstance(source, Corpus):
        if postprocessor.reader_options.non_default_values.keys() & _PARSING_OPTIONS and not shared_options:
            raise OptionError("`encoding` and the table options apply to files, but the source is a corpus")
        corpus = _resplit_corpus(source, token_options, file_options, progress)
    elif is_frame(source):
        postprocessor.reject_unused_options("the frame", "text_column", "label_column")
        corpus = _read_frame(source, token_options, postprocessor.reader_options, progress)
    else:
        return _read_file_shards(cast(Paths, source), token_options, postprocessor, shard_bytes, progress)
    return iter([CorpusShard(postprocessor.apply_options(corpus))])


def _parse_options(options: dict[str, Any]) -> tuple[TokenOptions, FileOptions]:
    parsed_options = pop_options(TokenOptions, options), pop_options(FileOptions, options)
    reject_unknown_options(options, "Reading")
    return parsed_options


def _read_file_shards(
    source: Paths,
    token_options: TokenOptions,
    postprocessor: CorpusPostprocessor,
    shard_bytes: int | None,
    progress: Progress,
) -> Iterator[CorpusShard]:
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    if not paths:
        raise InputError("`paths` is empty. Give a file or a directory")
    source_name, options = _describe_paths(paths), postprocessor.reader_options
    stages = _StageProgress(progress, is_sharded=bool(shard_bytes))
    with ExitStack() as archives:
        files, file_names = _find_files(paths, archives, postprocessor, create_subrange(progress, 0, 0))
        corpus_name = files[0].parts[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        tokenizer = _ShardTokenizer(corpus_name, source_name, token_options, postprocessor, stages)
        batches = load_documents(
            files,
            file_names,
            options,
            stages.report_loading,
            is_single_file=len(files) == 1,
            batch_bytes=shard_bytes,
            find_split_offset=tokenizer.splitter.find_split_offset,
        )
        shards = tokenizer.tokenize_batches(batches, len(files) == 1 and len(files[0].parts) == 1)
        yield from postprocessor.apply_options_to_shards(shards, create_subrange(progress, 1, 1))


def _describe_paths(paths: Sequence[Path]) -> str:
    names = ["standard input" if str(path) == STANDARD_INPUT else str(path) for path in paths[:3]]
    return decode_system_name(", ".join(names)) + " and others" * (len(paths) > 3)


def _find_files(
    paths: Sequence[Path], archives: ExitStack, postprocessor: CorpusPostprocessor, progress: Progress
) -> tuple[list[InputFile], pl.DataFrame]:
    """Return the files under `paths`, except the metadata table; and the `file` and `folder` of each."""
    groups = [
        find_files(path, archives, progress, postprocessor.reader_options.name_encoding) for path in paths
    ]
    if table := postprocessor.metadata_table:
        groups = [[file for file in group if not table.is_same_file(file)] for group in groups]
    if not any(groups):
        raise InputError(f"{_describe_paths(paths)}: the directory is empty")
    labels = [label for group in groups for label in infer_directory_labels(group, len(groups) > 1)]
    names = deduplicate_names(_compute_relative_names(paths, groups))
    file_names = pl.DataFrame([names, labels], {"file": pl.String, "folder": pl.String}, orient="col")
    return [file for group in groups for file in group], file_names


def _compute_relative_names(paths: Sequence[Path], groups: Sequence[list[InputFile]]) -> list[str]:
    """Return each file's path relative to the single input directory, or to the inputs' common parent."""
    if len(paths) == 1:
        return ["/".join(file.parts[1:] or file.parts) for file in groups[0]]
    parents = [Path(os.path.abspath(path)).parent.parts for path in paths]  # noqa: PTH100 - keeps links
    common_depth = compute_common_depth(parents)
    return [
        "/".join((*map(decode_system_name, parent[common_depth:]), *file.parts))
        for parent, group in zip(parents, groups, strict=True)
        for file in group
    ]


class _StageProgress:
    """Divide progress between the stages: half each for one shard, and by bytes read for several."""

    def __init__(self, progress: Progress, is_sharded: bool) -> None:
        self._progress, self._is_sharded, self._fraction = progress, is_sharded, 0.0

    def report_loading(self, stage: str, fraction: float | None = None, partial: object = None) -> None:
        self._fraction = (fraction or 0) * (1 if self._is_sharded else 0.5)
        self._progress(stage, self._fraction)

    def create_tokenizing_progress(self) -> Progress:
        return create_subrange(
            self._progress, *((self._fraction, self._fraction) if self._is_sharded else (0.5, 1))
        )


class _ShardTokenizer:
    """Split and tokenize consecutive batches, carrying over the state of a file that spans several."""

    def __init__(
        self,
        corpus_name: str,
        source_name: str,
        token_options: TokenOptions,
        postprocessor: CorpusPostprocessor,
        stages: _StageProgress,
    ) -> None:
        self.splitter = LongDocumentSplitter(token_options, postprocessor.reader_options)
        self._corpus_name, self._source_name, self._token_options = corpus_name, source_name, token_options
        self._postprocessor, self._stages = postprocessor, stages
        # The text to tokenize before a continued document, so that its sentence boundaries are unchanged.
        self._context = ""
        self._is_continuation, self._previous_part_count, self._token_count = False, 0, 0

    def tokenize_batches(self, batches: Iterator[DocumentBatch], is_file_path: bool) -> Iterator[CorpusShard]:
        """Yield a shard for each batch. `is_file_path` is true if the source is the path of one file."""
        # One batch of lookahead identifies the last shard. Popping from the queue frees each batch early.
        queue = [(next(batches), self.splitter.context)]
        if queue[0][0].documents.is_empty():
            if is_file_path:
                raise prefix_error(self._source_name, queue[0][0].errors[0])
            raise create_no_documents_error(self._source_name, queue[0][0])
        while queue:
            queue += [(batch, self.splitter.context) for batch in filter(None, [next(batches, None)])]
            if queue[-1][0].documents.is_empty():
                files = pl.concat(batch.files for batch, _ in queue)
                queue = [(replace(queue[0][0], files=files), "")]
            yield self._tokenize_batch(*queue.pop(0), is_last=not queue)

    def _tokenize_batch(self, batch: DocumentBatch, next_context: str, is_last: bool) -> CorpusShard:
        options, progress = self._postprocessor.reader_options, self._stages.create_tokenizing_progress()
        self._postprocessor.record_used_options(batch.files)
        if is_last:
            self._postprocessor.reject_unused_options(self._source_name)
        documents, metadata = split_documents(
            batch.documents,
            batch.metadata,
            options,
            create_subrange(progress, 0, 0.2),
            self._previous_part_count,
            batch.is_truncated,
        )
        texts = documents["text"]
        if self._context:
            documents = documents.with_columns(texts.clone().scatter(0, self._context + texts[0]))
        corpus = Corpus.from_documents(
            self._corpus_name,
            self._token_options,
            documents,
            metadata,
            batch.files,
            create_subrange(progress, 0.2, 1),
        )
        if self._context:
            sentences = self.splitter.remove_context(self._context, corpus.sentences)
            corpus = replace(corpus, sentences=sentences, documents=corpus.documents.with_columns(texts))
        self._token_count += len(corpus.sentences.tokens)
        if is_last and not self._token_count:
            raise InputError(f"{self._source_name}: the input is empty: it has no tokens")
        shard = CorpusShard(corpus, self._is_continuation, is_last)
        self._is_continuation = batch.is_truncated and options.documents == "files"
        self._context = next_context if self._is_continuation else ""
        self._previous_part_count = (documents["part"][-1] or 0) if batch.is_truncated else 0
        return shard


def _resplit_corpus(
    corpus: Corpus, token_options: TokenOptions, file_options: FileOptions, progress: Progress
) -> Corpus:
    """Return `corpus` split as `file_options` specify, and tokenized with `token_options`."""
    if file_options.documents == "files" and not file_options.passage_words:
        return corpus.retokenize(token_options, progress)
    tables = split_documents(
        corpus.documents, corpus.metadata, file_options, create_subrange(progress, 0, 0.6)
    )
    return replace(corpus, options=token_options).with_documents(
        *tables, corpus.files, create_subrange(progress, 0.6, 1)
    )


def _read_frame(
    frame: object, token_options: TokenOptions, file_options: FileOptions, progress: Progress
) -> Corpus:
    try:
        table = Table.from_frame(to_text_frame(frame), file_options)
    except InputError as error:
        raise prefix_error("the frame", error) from None
    row_numbers = pl.int_range(1, table.cells.height + 1, eager=True)
    ids = row_numbers.cast(pl.String) if table.ids is None else table.ids
    documents = create_document_table(ids, table.texts, table.labels, None, row_numbers)
    tables = split_documents(documents, table.cells, file_options, create_subrange(progress, 0, 0))
    return Corpus.from_documents("table", token_options, *tables, pl.DataFrame(schema=FILES_SCHEMA), progress)


def read_texts(
    texts: Iterable[str | None],
    labels: Iterable[object] | None = None,
    *,
    name: str = "text",
    progress: Progress = ignore_progress,
    **options: Any,
) -> Corpus:
    """Return a corpus with one document for each of `texts`, which may also be a string or a data frame."""
    token_options, file_options = _parse_options(options)
    postprocessor = CorpusPostprocessor(file_options, strict=True)
    postprocessor.reject_unused_options(name, "documents")
    if is_frame(texts):
        table = Table.from_frame(to_text_frame(texts), FileOptions())
        texts = table.texts
    if is_frame(labels):
        labels = to_text_frame(labels).to_series().replace("", None)
    strings = [texts] if isinstance(texts, str) else list(texts)
    if not all(text is None or isinstance(text, str) for text in strings):
        raise InputError("each text must be a string")
    encoded_texts = [normalize_newlines(text or "").encode(errors="replace") for text in strings]
    text_column = pl.Series(encoded_texts, dtype=pl.Binary).cast(pl.String)
    del encoded_texts
    label_names = [
        None if label is None else str(label)
        for label in ([None] * len(strings) if labels is None else labels)
    ]
    if len(label_names) != len(strings):
        raise InputError(f"there are {len(strings):,} texts and {len(label_names):,} labels")
    ids = pl.int_range(1, len(strings) + 1, eager=True).cast(pl.String)
    documents = create_document_table(
        ids, text_column, to_label_lists(pl.Series(label_names, dtype=pl.String)), None, None
    )
    tables = split_documents(documents, pl.DataFrame(), file_options, create_subrange(progress, 0, 0))
    corpus = Corpus.from_documents(name, token_options, *tables, pl.DataFrame(schema=FILES_SCHEMA), progress)
    return postprocessor.apply_options(corpus)
