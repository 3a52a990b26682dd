"""Benchmark document search: precision against the cosine and BM25 alone, and the time of one query."""

import statistics

import numpy as np
import polars as pl

import lmstudio
from lmstudio.api.search import get_corpus_index
from lmstudio.core.topics.encoder_registry import encode_texts


def run(bench):
    directory = bench.data("coding")
    table = pl.read_ndjson(directory / "banking-3080.jsonl")
    queries = pl.read_csv(directory / "banking-3080.codebook.csv")["code"]
    corpus = lmstudio.from_texts(table["text"])
    index, _ = get_corpus_index(corpus, "english")
    rankers = {
        "lmstudio": lambda query: index.search(query).rows,
        "no encoder": lambda query: lmstudio.search_documents(corpus, query, top=10, encoder="none")["row"],
        "cosine": lambda query: np.argsort(
            -index.embeddings @ encode_texts(pl.Series([query]), index.encoder)[0]
        ),
        "BM25": lambda query: np.argsort(-index.compute_bm25(query)),
    }
    labels = table["expected_codes"]
    for name, rank_rows in rankers.items():
        hit_count = sum((labels.gather(rank_rows(query)[:10]) == query).sum() for query in queries)
        bench.report(f"precision at 10, banking-3080: {name}", f"{hit_count / 10 / len(queries):.3f}")
    # Encoding is not timed, so repeated texts keep the benchmark short without favoring the search.
    large_corpus = lmstudio.from_texts(table["text"].sample(20_000, with_replacement=True, seed=0))
    get_corpus_index(large_corpus, "english")
    seconds = [
        bench.call(
            lambda query=query: lmstudio.search_documents(large_corpus, query, encoder="english")
        ).seconds
        for query in queries
    ]
    summary = f"median {1000 * statistics.median(seconds):.0f} ms, maximum {1000 * max(seconds):.0f} ms"
    bench.report("a search in 20,000 encoded documents", summary)
