"""Apply the reading options that act on a tokenized corpus: the metadata join and the filters."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.selection import select_documents
from lmstudio.core.errors import OptionError
from lmstudio.core.progress import Progress
from lmstudio.core.text.file_options import FileOptions
from lmstudio.core.text.metadata_join import MetadataTable
from lmstudio.core.text.shards import CorpusShard, filter_shards

_SPLITTING_OPTIONS = ("documents", "passage_words")
_NO_TABLE_MESSAGE = "is for a table, but the input is plain text or has no such column"
_UNUSED_OPTION_MESSAGES = {
    "text_column": _NO_TABLE_MESSAGE,
    "label_column": _NO_TABLE_MESSAGE,
    "header": "is for a table, but the input is not a table",
    "sheet": "is for a workbook, but the input is not a workbook",
    "encoding": "is for text files, but the input's format defines its encoding",
    "documents": "is for text files. Each table row is a document, which `passage_words` can split",
}


class CorpusPostprocessor:
    """Join and filter a corpus as `options` specify, and track the options that applied to no file.

    `reader_options` are the options that remain for the readers. If `strict`, an option that has no
    effect is an error.
    """

    def __init__(self, options: FileOptions, strict: bool) -> None:
        if strict and options.metadata_key and not options.metadata:
            raise OptionError("`metadata_key` names a column of the `metadata` table, and none was given")
        self.metadata_table = None
        if options.metadata:
            self.metadata_table = MetadataTable.from_path(
                options.metadata, options.metadata_key, options.label_column
            )
            if self.metadata_table.label_column:
                options = replace(options, label_column=None)
        self.reader_options, self._strict = options, strict
        self._unused_options = _UNUSED_OPTION_MESSAGES.keys() & options.non_default_values.keys()
        if options.label_column == "none":
            self._unused_options.remove("label_column")

    def record_used_options(self, files: pl.DataFrame) -> None:
        """Mark the options that applied to any of `files`, which are rows of `Corpus.files`."""
        is_table = files["columns"].is_not_null()
        masks = {
            **dict.fromkeys(("text_column", "label_column", "header"), is_table),
            "sheet": files["sheets"].is_not_null(),
            "encoding": files["encoding"].is_not_null(),
            "documents": ~is_table & files["reason"].is_null(),
        }
        self._unused_options -= {name for name, mask in masks.items() if mask.any()}

    def reject_unused_options(self, source_name: str, *used_options: str) -> None:
        """Raise `OptionError` for an option that is neither recorded as used nor in `used_options`."""
        for name, message in _UNUSED_OPTION_MESSAGES.items():
            if self._strict and name in self._unused_options and name not in used_options:
                raise OptionError(f"{source_name}: `{name}` {message}")

    def apply_options(self, corpus: Corpus) -> Corpus:
        """Return `corpus` joined with the metadata table and filtered by `where` and `leave_out`."""
        options = self.reader_options
        if splitting := {
            name: value for name, value in options.non_default_values.items() if name in _SPLITTING_OPTIONS
        }:
            corpus = replace(corpus, segmentation_options=corpus.segmentation_options | splitting)
        if self.metadata_table:
            corpus = self.metadata_table.join(
                corpus, require_match=self._strict, infer_labels=not options.label_column
            )
        return select_documents(
            corpus, options.where, options.leave_out, options.date_order, strict=self._strict
        )

    def apply_options_to_shards(
        self, shards: Iterator[CorpusShard], progress: Progress
    ) -> Iterator[CorpusShard]:
        """Apply the options with the same result and the same errors as on the unsharded corpus."""
        options = self.reader_options
        if options.metadata or options.where or options.leave_out:
            return filter_shards(shards, self.apply_options, progress)
        return map(lambda shard: replace(shard, corpus=self.apply_options(shard.corpus)), shards)  # noqa: C417
