"""Benchmark reading and tokenization against scikit-learn and PDFium."""

import textwrap

import polars as pl
import pypdfium2
from harness import format_run
from sklearn.feature_extraction.text import CountVectorizer
from support.file_builders import build_pdf

import lmstudio
from lmstudio.core.text.pipeline import read_shards
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import locate_typed_tokens


def list_files(directory):
    return [path for path in sorted(directory.rglob("*")) if path.is_file()]


def run(bench):
    news = bench.data("20news")

    def vectorize():
        return (
            CountVectorizer().fit_transform(path.read_text("latin-1") for path in list_files(news)).shape[0]
        )

    def create_timer(function):
        return lambda: bench.call(function)

    run_lmstudio = create_timer(lambda: lmstudio.read(news).documents.height)
    bench.compare_speed(
        "20news: read and tokenise", run_lmstudio, "CountVectorizer", create_timer(vectorize), int.__eq__
    )

    articles = lmstudio.read(bench.data("bbc")).documents["text"].to_list()
    paragraphs = pl.DataFrame({"text": "\n".join(articles).split("\n")}).with_row_index("id")
    inputs = {"20news, given its encoding": (news, {"encoding": "latin-1"})}
    for suffix in ("csv", "xlsx", "parquet"):
        lmstudio.export(paragraphs, path := bench.scratch / f"paragraphs.{suffix}")
        inputs[f"{paragraphs.height:,} rows of {suffix}"] = path, {}
    for name, (path, options) in inputs.items():
        (measurement,) = bench.measure_medians(
            create_timer(lambda path=path, options=options: lmstudio.read(path, **options).documents.height)
        )
        bench.report(f"{name}: read and tokenise", format_run(measurement))

    long_path = bench.scratch / "long.txt"
    long_path.write_text("\n".join(articles) * 30, "utf-8")

    def create_token_counter(size):
        return create_timer(
            lambda: sum(len(shard.corpus.sentences.tokens) for shard in read_shards(long_path, size))
        )

    bench.compare_speed(
        "150 MB of prose: read in pieces",
        create_token_counter(32 << 20),
        "read whole",
        create_token_counter(None),
        int.__eq__,
    )

    directory = bench.scratch / "pdfs"
    directory.mkdir(exist_ok=True)
    for start in range(0, len(articles), 5):
        lines = textwrap.wrap(" ".join(articles[start : start + 5]), 95)
        (directory / f"{start}.pdf").write_bytes(
            build_pdf(*(lines[n : n + 55] for n in range(0, len(lines), 55)))
        )

    def extract():
        for path in list_files(directory):
            with pypdfium2.PdfDocument(path) as document:
                for page in document:
                    page.get_textpage().get_text_bounded()
        return len(list_files(directory))

    run_lmstudio = create_timer(lambda: lmstudio.read(directory).documents.height)
    bench.compare_speed(
        "445 PDFs: read and tokenise", run_lmstudio, "pypdfium2 alone", create_timer(extract), int.__eq__
    )

    words = " ".join(articles).split(" ")
    for count in (12, 20_000):
        (measurement,) = bench.measure_medians(
            create_timer(lambda n=count: locate_typed_tokens(" ".join(words[:n]), TokenOptions()))
        )
        bench.report(f"Tokenise {count:,} words in the editor", format_run(measurement))
