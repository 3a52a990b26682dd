"""Exports a language model in the formats of other toolkits: ARPA, KenLM binaries and SRILM counts."""

import gzip
from typing import BinaryIO

from lmstudio.core.models.language_model import LanguageModel
from lmstudio.core.ngram.formats.arpa_writer import iter_arpa_chunks
from lmstudio.core.ngram.formats.kenlm_writer import KenlmOptions, iter_kenlm_chunks
from lmstudio.core.ngram.model_tables import iter_srilm_counts
from lmstudio.core.progress import Progress


def write_arpa(model: LanguageModel, file: BinaryIO, progress: Progress) -> None:
    file.writelines(iter_arpa_chunks(model, lambda chunk: chunk, progress))


def write_gzip(model: LanguageModel, file: BinaryIO, progress: Progress) -> None:
    # A gzip file may have many members, so the chunks are compressed in parallel.
    file.writelines(iter_arpa_chunks(model, lambda chunk: gzip.compress(chunk, 2, mtime=0), progress))


def write_kenlm(
    model: LanguageModel, file: BinaryIO, progress: Progress, quantize: int | None = None
) -> None:
    file.writelines(iter_kenlm_chunks(model, KenlmOptions(quantize), progress))


def write_counts(model: LanguageModel, file: BinaryIO, progress: Progress) -> None:
    file.writelines(iter_srilm_counts(model, progress))
